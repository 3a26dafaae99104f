package sessionstore_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// note returns an event that appends a note of the given size, and counts it.
func (b *notebook) note(label any, size int) *sessionstore.Event {
	event := &sessionstore.Event{Author: "bot"}
	b.ok(event.Delta.Append("notes", fmt.Sprint(label, strings.Repeat(".", size))))
	event.Delta.Add("count", 1)
	return event
}

func (b *notebook) request(text string) sessionstore.TurnRequest {
	return sessionstore.TurnRequest{Session: b.key, Message: genai.NewContentFromText(text, genai.RoleUser), IdempotencyKey: text, Window: 2}
}

// turn runs one that commits the events, and returns them as its client got them.
func (b *notebook) turn(text string, events ...*sessionstore.Event) []*sessionstore.Event {
	b.Helper()
	turn, err := b.store.Begin(b.Context(), b.request(text))
	b.ok(err)
	sent, err := turn.End(sessionstore.Completed, sessionstore.Step{Events: events})
	b.ok(err)
	return sent
}

// fold returns the state that an ADK client makes of the events.
func (b *notebook) fold(events ...*sessionstore.Event) sessionstore.State {
	state := sessionstore.State{}
	for _, event := range events {
		var adk struct {
			Actions struct{ StateDelta sessionstore.State }
		}
		b.ok(json.Unmarshal(b.encode(event), &adk))
		maps.Copy(state, adk.Actions.StateDelta)
	}
	maps.DeleteFunc(state, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return state
}

// same compares values as JSON, which is too long to print.
func (b *notebook) same(what string, got, want any) {
	b.Helper()
	gotJSON, wantJSON := b.encode(got), b.encode(want)
	if string(gotJSON) != string(wantJSON) {
		b.Errorf("%s: got %d bytes, %.200s, want %d bytes, %.200s", what, len(gotJSON), gotJSON, len(wantJSON), wantJSON)
	}
}

// foldsToItsState checks a session as Get returns it.
func (b *notebook) foldsToItsState(what string, key sessionstore.Key, filters ...sessionstore.Filter) {
	b.Helper()
	session := b.get(key, filters...)
	b.same(what, b.fold(session.Events...), session.State)
}

// storedBytes is the size of a session's records.
func (b *notebook) storedBytes(key sessionstore.Key) int {
	partition := backend.Partition{App: key.App, User: key.User}
	result, err := b.db.Load(b.Context(), backend.Query{
		Keys:  []backend.Key{{Partition: partition, ID: "head." + key.ID}},
		Scans: []backend.Scan{record.Prefix(partition, "s."+key.ID+".", 10_000)},
	})
	b.ok(err)
	size := len(result.Records[0].Data)
	if size == 0 || len(result.Scans[0]) == 0 {
		b.Fatal("the session's records were not found")
	}
	for _, r := range result.Scans[0] {
		size += len(r.Data)
	}
	return size
}

func TestASessionGrowsAsItsListDoes(t *testing.T) {
	onEveryStore(t, func(b *notebook) {
		var stored, sent [2]int
		for half := range 2 {
			var reply []*sessionstore.Event
			for i := 200 * half; i < 200*(half+1); i++ {
				reply = b.turn(fmt.Sprint("turn ", i), b.note(i, 1000))
			}
			session := b.get(b.key)
			b.same("the last turn's reply", b.fold(reply...), session.State)
			stored[half], sent[half] = b.storedBytes(b.key), len(b.encode(session))
		}
		fork := b.fork("")
		forked := b.storedBytes(fork)
		b.Logf("at 200 and 400 turns, %v bytes are stored and %v are read; a fork stores %d", stored, sent, forked)
		if stored[1] > 3e6 || sent[1] > 3e6 || forked > stored[1] {
			b.Error("the session or its fork is too large")
		}
		if stored[1] > stored[0]*21/10 || sent[1] > sent[0]*21/10 {
			b.Error("twice the turns take more than twice the room")
		}
		b.foldsToItsState("the fork", fork)
	})
}

func TestEveryReadOfALongListFoldsToTheState(t *testing.T) {
	onEveryStore(t, func(b *notebook) {
		var invocations []string
		for i := range 4 {
			sent := b.turn(fmt.Sprint("turn ", i), b.note(i, 5000))
			invocations = append(invocations, sent[0].InvocationID)
		}
		b.turn("no note", &sessionstore.Event{Author: "bot"})
		whole := b.get(b.key)
		b.foldsToItsState("all events", b.key)
		b.foldsToItsState("the latest events", b.key, sessionstore.Recent(3))
		b.same("a long list is left out, and a counter is not", b.fold(whole.Events[:2]...), map[string]int{"count": 1})
		b.foldsToItsState("a fork", b.fork(invocations[2]))

		var exported sessionstore.Session
		b.ok(json.Unmarshal(b.encode(whole), &exported))
		imported := b.create(exported.Seed())
		b.same("an import's state", b.get(imported).State, whole.State)
		b.foldsToItsState("an import", imported)

		_, err := b.store.Rewind(b.Context(), b.key, invocations[2])
		b.ok(err)
		b.same("the count after a rewind", b.get(b.key).State["count"], 2)
		b.foldsToItsState("after a rewind", b.key)
		b.foldsToItsState("without what was rewound", b.key, sessionstore.Current())

		removal := &sessionstore.Event{Author: "bot"}
		removal.Delta.Delete("notes")
		b.turn("remove", b.note("last", 5000), removal)
		b.foldsToItsState("after a delete", b.key)
	})
}

func TestManySmallChangesInOneEventFoldToTheState(t *testing.T) {
	onEveryStore(t, func(b *notebook) {
		adds, deletes := b.note("one", 1), &sessionstore.Event{Author: "bot"}
		for i := range 1000 {
			adds.Delta.Add(fmt.Sprint("counter ", i), 1)
			deletes.Delta.Delete(fmt.Sprint("counter ", i))
		}
		b.turn("add", adds)
		b.foldsToItsState("after the adds", b.key)
		b.turn("delete", deletes)
		b.foldsToItsState("after the deletes", b.key)
	})
}

func TestARepeatGetsTheWholeListAsItWasThen(t *testing.T) {
	onEveryStore(t, func(b *notebook) {
		first := b.turn("first", b.note(1, 5000), b.note(2, 5000))
		patch := b.note("patch", 5000)
		patch.ID = "chosen"
		appended, err := b.store.Append(b.Context(), b.key, patch)
		b.ok(err)
		b.same("an append's reply", b.fold(appended), b.get(b.key).State)
		second := b.turn("second", b.note(3, 5000))

		for text, want := range map[string][]*sessionstore.Event{"first": first, "second": second} {
			var replayed []*sessionstore.Event
			request := b.request(text)
			request.Replay = func(event *sessionstore.Event) error {
				replayed = append(replayed, event)
				return nil
			}
			_, err := b.store.Begin(b.Context(), request)
			apitest.Equal(b, "it is replayed", errors.Is(err, sessionstore.ErrReplayed), true)
			b.same("the replay of "+text, replayed, want)
		}
		again, err := b.store.Append(b.Context(), b.key, patch)
		b.ok(err)
		b.same("a repeated append", again, appended)
	})
}

func TestAFollowerGetsTheWholeList(t *testing.T) {
	t.Run("that it holds", func(t *testing.T) { followAList(t, 5000) })
	t.Run("that is too long to hold", func(t *testing.T) { followAList(t, 150_000) })
}

func followAList(t *testing.T, noteBytes int) {
	onEveryStore(t, func(b *notebook) {
		b.turn("earlier", b.note(1, noteBytes), b.note(2, noteBytes))
		turn, err := b.store.Begin(b.Context(), b.request("running"))
		b.ok(err)
		next, stop := iter.Pull2(b.store.Follow(b.Context(), b.key, 0))
		defer stop()
		take := func(n int) (events []*sessionstore.Event) {
			for range n {
				event, err, _ := next()
				b.ok(err)
				events = append(events, event)
			}
			return events
		}
		b.same("what it has missed", b.fold(take(4)...), b.get(b.key).State)

		sent, err := turn.End(sessionstore.Completed, sessionstore.Step{Events: []*sessionstore.Event{b.note(3, 5000), b.note(4, 5000)}})
		b.ok(err)
		b.turn("later", b.note(5, 5000))
		b.same("what follows", take(2), sent)
	})
}
