package storetest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// A view is the state that one of two sessions of a user shows.
type view struct {
	Session int64 `json:"n"`
	User    int64 `json:"user:n"`
	App     int64 `json:"app:n"`
}

// counters is the whole database, as the model sees it.
type counters struct {
	seq, session [2]int64
	user, app    int64
}

// A call changes a key of one session or, with no kind, reads that session.
type call struct {
	session int
	kind    sessionstore.OpKind
	key     string
	n       int64
}

type reply struct {
	seq  int64
	view view
}

var counterModel = porcupine.Model{
	Init: func() any { return counters{} },
	Step: func(state, input, output any) (bool, any) {
		s, c, got := state.(counters), input.(call), output.(reply)
		if c.kind == "" {
			return got == reply{s.seq[c.session], view{s.session[c.session], s.user, s.app}}, s
		}
		value := map[string]*int64{"n": &s.session[c.session], "user:n": &s.user, "app:n": &s.app}[c.key]
		switch c.kind {
		case sessionstore.OpAdd:
			*value += c.n
		case sessionstore.OpSet:
			*value = c.n
		default:
			*value = 0
		}
		s.seq[c.session]++
		return got.seq == s.seq[c.session], s
	},
}

func randomCall(random *rand.Rand) call {
	kinds := []sessionstore.OpKind{"", "", "", sessionstore.OpAdd, sessionstore.OpAdd, sessionstore.OpAdd, sessionstore.OpSet, sessionstore.OpDelete}
	keys := []string{"n", "user:n", "app:n", "app:n"}
	return call{random.IntN(2), kinds[random.IntN(len(kinds))], keys[random.IntN(len(keys))], 1 + random.Int64N(1000)}
}

func sessionKey(i int) sessionstore.Key {
	return sessionstore.Key{App: "app", User: "ada", ID: fmt.Sprint(i)}
}

func (c call) make(ctx context.Context, store *sessionstore.Store) (reply, error) {
	if c.kind != "" {
		op := sessionstore.Op{Kind: c.kind, Key: c.key, Value: fmt.Append(nil, c.n)}
		event, err := store.Append(ctx, sessionKey(c.session), &sessionstore.Event{Author: "user", Delta: sessionstore.Delta{op}})
		if err != nil {
			return reply{}, err
		}
		return reply{seq: event.Seq}, nil
	}
	session, err := store.Get(ctx, sessionKey(c.session))
	if err != nil {
		return reply{}, err
	}
	got := reply{seq: int64(len(session.Events))}
	return got, jsonx.Convert(session.State, &got.view)
}

// unsteady loses the reply to every seventh commit, and yields so that calls overlap in memory too.
type unsteady struct {
	backend.Backend
	commits atomic.Int64
}

func (u *unsteady) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	runtime.Gosched()
	versions, err := u.Backend.Commit(ctx, writes)
	if u.commits.Add(1)%7 == 0 {
		return nil, backend.ErrUnavailable
	}
	return versions, err
}

func checkLinearizable(t *testing.T, connect func() backend.Backend, callsEach int) {
	var stores [2]*sessionstore.Store
	for i := range stores {
		stores[i] = sessionstore.New(&unsteady{Backend: connect()}, sessionstore.Options{})
		if _, err := stores[i].Create(t.Context(), sessionKey(i), sessionstore.Seed{}); err != nil {
			t.Fatal(err)
		}
	}
	var clock atomic.Int64
	var clients sync.WaitGroup
	histories := make([][]porcupine.Operation, 4)
	for client := range histories {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(uint64(client), 1))
			for range callsEach {
				c, start := randomCall(random), clock.Add(1)
				got, err := c.make(t.Context(), stores[client%2])
				if err != nil {
					t.Errorf("%+v: %v", c, err)
					return
				}
				histories[client] = append(histories[client],
					porcupine.Operation{ClientId: client, Input: c, Call: start, Output: got, Return: clock.Add(1)})
			}
		})
	}
	clients.Wait()
	history := slices.Concat(histories...)
	if !porcupine.CheckOperations(counterModel, history) {
		t.Fatalf("no order of these calls explains their replies:\n%+v", history)
	}

	read := slices.IndexFunc(history, func(op porcupine.Operation) bool { return op.Input.(call).kind == "" })
	wrong := history[read].Output.(reply)
	wrong.view.App = -1
	history[read].Output = wrong
	if porcupine.CheckOperations(counterModel, history) {
		t.Error("the model accepts a read of a value that nobody wrote")
	}
}

func TestHistoriesAreLinearizableInMemory(t *testing.T) {
	db := memstore.New()
	checkLinearizable(t, func() backend.Backend { return db }, 150)
}

func TestHistoriesAreLinearizableOnFirestore(t *testing.T) {
	cloud := emulator.New(t)
	cloud.NeedFirestore(t)
	checkLinearizable(t, cloud.Backend, 30)
}
