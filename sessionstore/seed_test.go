package sessionstore_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func importFile(t *testing.T, file string) (*sessionstore.Store, *sessionstore.Session) {
	t.Helper()
	var read sessionstore.Session
	if err := json.Unmarshal([]byte(file), &read); err != nil {
		t.Fatal(err)
	}
	store := sessionstore.New(memstore.New(), sessionstore.Options{})
	created, err := store.Create(t.Context(), sessionstore.Key{App: "yard", User: "ada", ID: read.Key.ID}, read.Seed())
	if err != nil {
		t.Fatal(err)
	}
	return store, created
}

func TestASeedComparesValuesByMeaning(t *testing.T) {
	const file = `{
  "state": {
    "untouched": {
      "rows": [1, 2]
    },
    "crate": %s
  },
  "artifacts": {},
  "events": [{"author": "clerk", "actions": {"state_delta": {"crate": %s}}}]
}`
	for _, c := range []struct {
		inState, inEvent string
		events           int
	}{
		{`{"a": 1, "b": [ {"c": null} ]}`, `{"b":[{"c":null}],"a":1}`, 1},
		{`"caf\u00e9 \u003c\/"`, `"café </"`, 1},
		{`[1.0, 1e2, 0.10, 1e-07]`, `[1, 100, 0.1, 0.0000001]`, 1},
		{`9007199254740993`, `9007199254740992`, 2},
		{`[1,2]`, `[2,1]`, 2},
		{`{"a":null}`, `{"b":null}`, 2},
		{`"1"`, `1`, 2},
		{`1`, `{}`, 2},
	} {
		_, session := importFile(t, fmt.Sprintf(file, c.inState, c.inEvent))
		apitest.Equal(t, "events for "+c.inState, len(session.Events), c.events)
		apitest.Equal(t, "the map that no event set", string(session.State["untouched"]), `{"rows":[1,2]}`)
		if c.events == 2 {
			apitest.Equal(t, "the file's last value", string(session.State["crate"]), c.inState)
		}
	}
}

func TestAnEarlyFileHasItsStateUnderContext(t *testing.T) {
	store, session := importFile(t, `{"session_id": "early", "context": {"yard": "north", "shelf": "B"}, "artifacts": {}, "events": [
{"invocation_id": "i1", "author": "user", "options": {}, "content": {"role": "user", "parts": [{"text": "Move it."}]}},
{"invocation_id": "i1", "author": "clerk", "content": {"role": "model", "parts": [{"function_call": {"name": "move"}}]}},
{"invocation_id": "i1", "author": "clerk", "options": {"update_context": {"shelf": "B"}},
 "content": {"role": "user", "parts": [{"function_response": {"name": "move", "response": {}}}]}}]}`)
	apitest.Equal(t, "id", session.Key.ID, "early")
	apitest.Equal(t, "events", len(session.Events), 3)
	apitest.Equal(t, "state", fmt.Sprintf("%s", session.State), `map[shelf:"B" yard:"north"]`)
	fork, err := store.Fork(t.Context(), session.Key, "i1", "")
	if err != nil {
		t.Fatal(err)
	}
	apitest.Equal(t, "state before the move", fmt.Sprintf("%s", fork.State), `map[yard:"north"]`)
}

func TestContextDoesNotReplaceState(t *testing.T) {
	for file, want := range map[string]string{
		`{"state": {"a": 1}, "context": {"b": 2}}`: "map[a:1]",
		`{"state": {}, "context": {"b": 2}}`:       "map[b:2]",
		`{"state": {}, "context": "a note"}`:       "map[]",
	} {
		_, session := importFile(t, file)
		apitest.Equal(t, file, fmt.Sprintf("%s", session.State), want)
	}
}
