package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func importOf(t *testing.T, members string) *sessionsImport {
	const file = `{
  "id": "early",
  "context": {
    "crate": {
      "shelf": "B"
    }
  },
  "events": [{"invocation_id": "i1", "author": "user", "options": {}, "content": {"role": "user", "parts": [{"text": "Hi"}]}}],
  %s
}`
	dir := t.TempDir()
	path := filepath.Join(dir, "early.session.json")
	if err := os.WriteFile(path, fmt.Appendf(nil, file, members), 0o600); err != nil {
		t.Fatal(err)
	}
	return &sessionsImport{File: path, App: "yard", User: "ada", Into: "sqlite://" + filepath.Join(dir, "store.db")}
}

func TestImportOfAnEarlyFile(t *testing.T) {
	for artifacts, want := range map[string]string{
		`{}`: "",
		`{"note": {"text": "one"}, "plan": [{"text": "old"}, {"inline_data": {"mime_type": "text/csv", "data": "YQ=="}}]}`: "text/csv",
	} {
		command := importOf(t, `"artifacts": `+artifacts)
		if err := command.Run(); err != nil {
			t.Fatal(err)
		}
		database, release, err := openStore(t.Context(), command.Into)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { release() })
		store := sessionstore.New(database, sessionstore.Options{})
		session, err := store.Get(t.Context(), sessionstore.Key{App: "yard", User: "ada", ID: "early"})
		if err != nil {
			t.Fatal(err)
		}
		apitest.Equal(t, "events", len(session.Events), 1)
		apitest.Equal(t, "state", string(session.State["crate"]), `{"shelf":"B"}`)
		if want == "" {
			continue
		}
		plan, err := store.Artifact(t.Context(), session.Key, "plan", 1)
		if err != nil {
			t.Fatal(err)
		}
		apitest.Equal(t, "the plan's second version", plan.Type(), want)
	}
}

func TestImportSaysWhatItLeavesOut(t *testing.T) {
	for members, want := range map[string]string{
		`"past_events": [ ], "pending_events": {}, "artifacts": null, "last_update_time": 1`: "",
		`"event_logs": [{"event_id": "e"}], "current_agent_name": "clerk"`:                   "These were left out, since a session has no place for them: event_logs, current_agent_name",
		`"state": {"a": 1}`: "These were left out, since a session has no place for them: context",
		`"artifacts": {"user:photo": [{"text": "a"}, {"text": "b"}]}`: "Its 1 user: artifacts were left out, since other sessions share them.",
	} {
		sessions, err := importOf(t, members).readSessions()
		if err != nil {
			t.Fatal(err)
		}
		apitest.Equal(t, members, strings.Join(sessions[0].warnings(), "\n"), want)
	}
}

func TestImportRefusesArtifactsThatItCannotRead(t *testing.T) {
	for artifacts, want := range map[string]string{
		`{"plan": {"bytes": "YQ=="}}`: `artifacts: "plan": want a part`,
		`{"plan": null}`:              `artifacts: "plan": want a part`,
		`{"plan": 3}`:                 "want an object",
		`"none"`:                      "artifacts: want an array",
	} {
		_, err := importOf(t, `"artifacts": `+artifacts).readSessions()
		apitest.Contains(t, artifacts, fmt.Sprint(err), want)
	}
}
