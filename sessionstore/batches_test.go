package sessionstore_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var batched = sessionstore.Key{App: "a", User: "u", ID: "s"}

func TestALogOfMixedSizesReadsInOrderFromAnySeq(t *testing.T) {
	t.Parallel()
	store, random := sessionstore.New(memstore.New(), sessionstore.Options{}), rand.New(rand.NewPCG(1, 2))
	var seed sessionstore.Seed
	for _, run := range []struct{ events, bytes int }{{30, 10}, {70, 60_000}, {700, 10}, {3, 100_000}, {300, 9000}, {20, 60_000}, {120, 10}} {
		for range run.events {
			text := strings.Repeat("x", run.bytes)
			seed.Events = append(seed.Events, &sessionstore.Event{
				ID: fmt.Sprint(len(seed.Events) + 1), Author: "bot", Content: genai.NewContentFromText(text, genai.RoleModel),
			})
		}
	}
	if _, err := store.Create(t.Context(), batched, seed); err != nil {
		t.Fatal(err)
	}
	sameEvent := func(a, b *sessionstore.Event) bool { return a.ID == b.ID && a.Text() == b.Text() }
	for _, after := range append(random.Perm(len(seed.Events))[:2], 57) {
		session, err := store.Get(t.Context(), batched, sessionstore.After(int64(after)))
		if err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(session.Events, seed.Events[after:], sameEvent) {
			t.Errorf("after %d: got %d events, which are not the %d that follow", after, len(session.Events), len(seed.Events)-after)
		}
	}
}

// A flaky backend calls a function before each commit, which may fail it.
type flaky struct {
	backend.Backend
	commits      int
	beforeCommit func(n int) error
}

func (f *flaky) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	f.commits++
	if err := f.beforeCommit(f.commits); err != nil {
		return nil, err
	}
	return f.Backend.Commit(ctx, writes)
}

// largeSource creates a session whose fork takes several commits. The pieces of its first event do not fit one.
func largeSource(t *testing.T, store *sessionstore.Store) {
	seed := sessionstore.Seed{State: sessionstore.State{"initial": []byte("1")}}
	for i, size := range []int{4_000_000, 1_100_000, 10} {
		content := genai.NewContentFromText(strings.Repeat("x", size), genai.RoleModel)
		seed.Events = append(seed.Events, &sessionstore.Event{ID: fmt.Sprint(i), Author: "bot", Content: content})
	}
	seed.Artifacts = []sessionstore.Artifact{{Name: "a", Seq: 1, Part: genai.NewPartFromText("x")}}
	if _, err := store.Create(t.Context(), batched, seed); err != nil {
		t.Fatal(err)
	}
}

func TestAForkIsWholeWhateverHappensBetweenItsCommits(t *testing.T) {
	t.Parallel()
	database := memstore.New()
	largeSource(t, sessionstore.New(database, sessionstore.Options{}))
	sweeper := sessionstore.New(database, sessionstore.Options{Now: func() time.Time { return time.Now().Add(time.Hour) }})
	for name, trouble := range map[string]struct {
		at     int
		strike func(fork sessionstore.Key) error
	}{
		"the first commit fails after its pieces are written": {2, func(sessionstore.Key) error { return backend.ErrUnavailable }},
		"it is cleared away as abandoned": {5, func(fork sessionstore.Key) error {
			_, err := sweeper.Create(t.Context(), fork, sessionstore.Seed{})
			return errors.Join(err, sweeper.Delete(t.Context(), fork))
		}},
	} {
		fork := sessionstore.Key{App: batched.App, User: batched.User, ID: name}
		troubled := &flaky{Backend: database, beforeCommit: func(n int) error {
			if n == trouble.at {
				return trouble.strike(fork)
			}
			return nil
		}}
		store := sessionstore.New(troubled, sessionstore.Options{})
		session, err := store.Fork(t.Context(), batched, "", fork.ID)
		if err != nil || troubled.commits <= trouble.at {
			t.Fatalf("%s: %v after %d commits", name, err, troubled.commits)
		}
		names, err := store.ArtifactNames(t.Context(), fork)
		got := fmt.Sprintf("%s %d %v %v", session.State["initial"], len(session.Events), names, err)
		if want := "1 3 [a] <nil>"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAForkWhoseSourceGoesMidwayLeavesNothing(t *testing.T) {
	t.Parallel()
	database := memstore.New()
	other := sessionstore.New(database, sessionstore.Options{})
	largeSource(t, other)
	troubled := &flaky{Backend: database, beforeCommit: func(n int) error {
		if n == 4 {
			return other.Delete(t.Context(), batched)
		}
		return nil
	}}
	_, err := sessionstore.New(troubled, sessionstore.Options{}).Fork(t.Context(), batched, "", "copy")
	if !errors.Is(err, sessionstore.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
	for key, err := range other.Keys(t.Context(), batched.Owner()) {
		t.Errorf("%v is left (%v)", key, err)
	}
}
