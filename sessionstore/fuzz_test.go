package sessionstore_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var fuzzed = sessionstore.Key{App: "a", User: "u", ID: "s"}

// An event that is read is either refused as input, or stored and sent back in a form that reads the same again.
func FuzzEventJSON(f *testing.F) {
	f.Add(`{"author":"user","timestamp":1.5,"content":{"parts":[{"text":"a","other":1},{"inline_data":{"data":"-_8"}}]},"x":[1]}`)
	f.Add(`{"author":"b","actions":{"stateDelta":{"a":null},"artifactDelta":{"f":1},"compaction":{"compactedContent":{}}},"customMetadata":{"stateOps":[{"op":"add","key":"n","value":1}]}}`)
	f.Add(`{"author":"b","longRunningToolIds":["c"],"content":{"parts":[{"functionCall":{"id":"c","name":"adk_request_confirmation","args":{"originalFunctionCall":{}}}}]}}`)
	f.Add(`{"author":"b","actions":{"compaction":{"startTimestamp":"1960-01-01T00:00:00Z","endTimestamp":"9999-01-01T00:00:00Z"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var event, again sessionstore.Event
		if event.UnmarshalJSON([]byte(text)) != nil {
			return
		}
		session, err := sessionstore.New(memstore.New(), sessionstore.Options{}).Create(t.Context(), fuzzed, sessionstore.Seed{Events: []*sessionstore.Event{&event}})
		if errors.Is(err, sessionstore.ErrInvalid) || event.Partial {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		sent, err := session.Events[0].MarshalJSON()
		if err := errors.Join(err, again.UnmarshalJSON(sent)); err != nil || again.Text() != event.Text() || len(again.Delta) != len(session.Events[0].Delta) {
			t.Fatalf("%s was sent back as %s: %v", text, sent, err)
		}
	})
}

func FuzzPageTokens(f *testing.F) {
	store := sessionstore.New(memstore.New(), sessionstore.Options{})
	for range 2 {
		if _, err := store.Create(f.Context(), sessionstore.Key{App: "a", User: "u"}, sessionstore.Seed{}); err != nil {
			f.Fatal(err)
		}
	}
	_, token, _ := store.List(f.Context(), fuzzed.Owner(), sessionstore.Page{Size: 1})
	f.Add(token)
	f.Fuzz(func(t *testing.T, token string) {
		sessions, _, err := store.List(t.Context(), sessionstore.User{App: "a", ID: "other"}, sessionstore.Page{Token: token})
		if len(sessions) > 0 || err != nil && !errors.Is(err, sessionstore.ErrInvalid) {
			t.Fatalf("%q gave %d of another user's sessions, and %v", token, len(sessions), err)
		}
	})
}

// Damage to any record may be an error, but never a panic or a hang.
func FuzzStoredRecords(f *testing.F) {
	for i := range uint8(8) {
		f.Add(i, uint16(40), uint8(1), []byte("9"))
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint16, cut uint8, insert []byte) {
		ctx, db := t.Context(), memstore.New()
		store := sessionstore.New(db, sessionstore.Options{MaxWait: time.Millisecond})
		message := genai.NewContentFromText("hello", genai.RoleUser)
		_, err := store.Create(ctx, fuzzed, sessionstore.Seed{State: sessionstore.State{"a": []byte("1"), "user:b": []byte("2")}, Events: []*sessionstore.Event{
			{Author: "user", InvocationID: "i", Content: message}, {Author: "user", InvocationID: "j", Content: message}, {Author: "user", RewindBefore: "j"},
			{Author: "user", Summary: &sessionstore.Summary{Content: message, Through: 1}},
		}, Artifacts: []sessionstore.Artifact{{Name: "f", Part: message.Parts[0]}}})
		found, loadErr := db.Load(ctx, backend.Query{Scans: []backend.Scan{{Partition: backend.Partition{App: "a", User: "u"}, From: "A", To: "zz", Limit: 100}}})
		if err := errors.Join(err, loadErr); err != nil {
			t.Fatal(err)
		}
		r := found.Scans[0][int(which)%len(found.Scans[0])]
		from := int(at) % len(r.Data)
		damaged := slices.Concat(r.Data[:from], insert, r.Data[min(len(r.Data), from+int(cut)):])
		if _, err := db.Commit(ctx, []backend.Write{{Key: r.Key, If: backend.Any, Data: damaged, Rank: r.Rank, Due: r.Due}}); err != nil {
			return
		}

		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, _ = store.Get(ctx, fuzzed, sessionstore.Current(), sessionstore.Recent(2))
		_, _ = store.Artifact(ctx, fuzzed, "f", sessionstore.Latest)
		if turn, err := store.Begin(ctx, sessionstore.TurnRequest{Session: fuzzed, Message: message}); err == nil {
			_, _ = turn.End(sessionstore.Completed, sessionstore.Step{})
		}
		_, _ = store.Rewind(ctx, fuzzed, "i")
		_, _ = store.Fork(ctx, fuzzed, "", "")
	})
}

// A pattern protects each key that it gives with some text for its stars. Without a star or a dot, it protects no other.
func FuzzProtectedKeys(f *testing.F) {
	f.Add("plan_*", "a\nb")
	f.Add(`user:(tier)+\*|`, "")
	f.Add("user:tier", "user:tiers")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		store := sessionstore.New(memstore.New(), sessionstore.Options{ProtectedKeys: []string{pattern}})
		pattern = strings.TrimSpace(pattern)
		if pattern == "" || !utf8.ValidString(pattern) {
			return
		}
		if key := strings.ReplaceAll(pattern, "*", text); !store.Protects(key) {
			t.Fatalf("%q does not protect %q", pattern, key)
		}
		isPlain := !strings.ContainsAny(pattern+text, "*.")
		if isPlain && text != pattern && store.Protects(text) {
			t.Fatalf("%q protects %q", pattern, text)
		}
	})
}
