package sessionstore_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func memoryNotebook(t *testing.T, state sessionstore.State) *notebook {
	b := &notebook{T: t, db: memstore.New()}
	b.store = sessionstore.New(b.db, sessionstore.Options{})
	b.key = b.create(sessionstore.Seed{State: state})
	return b
}

func TestWhateverDecodesAStateIsChargedForItsKeys(t *testing.T) {
	const keys = 5000
	state := sessionstore.State{}
	for i := range keys {
		for _, prefix := range []string{"k", "user:k", "app:k"} {
			state[fmt.Sprint(prefix, i)] = []byte("1")
		}
	}
	uses := map[string]func(context.Context, *notebook) error{
		"Get": func(ctx context.Context, b *notebook) error {
			_, err := b.store.Get(ctx, b.key)
			return err
		},
		"List": func(ctx context.Context, b *notebook) error {
			_, _, err := b.store.List(ctx, b.key.Owner(), sessionstore.Page{})
			return err
		},
		"UserState": func(ctx context.Context, b *notebook) error {
			_, err := b.store.UserState(ctx, b.key.Owner())
			return err
		},
		"InitialState": func(ctx context.Context, b *notebook) error {
			_, err := b.store.InitialState(ctx, b.key)
			return err
		},
		"Get, with app: keys alone": func(ctx context.Context, b *notebook) error {
			other := sessionstore.Key{App: b.key.App, User: "another", ID: "s"}
			_, err := b.store.Create(b.Context(), other, sessionstore.Seed{})
			b.ok(err)
			_, err = b.store.Get(ctx, other)
			return err
		},
		"Append": func(ctx context.Context, b *notebook) error {
			_, err := b.store.Append(ctx, b.key, &sessionstore.Event{Author: "user"})
			return err
		},
	}
	for name, use := range uses {
		t.Run(name, func(t *testing.T) {
			b := memoryNotebook(t, state)
			ctx, release := membudget.NewPool().Open(t.Context())
			defer release()
			b.ok(use(ctx, b))
			if charged := membudget.Charged(ctx); charged < keys*200 {
				t.Errorf("it is charged %d bytes for %d keys", charged, keys)
			}
		})
	}
}

// A crowd is one user's requests, on an instance of 512 MiB, to a session with as many keys as fit.
type crowd struct {
	*notebook
	pool *membudget.Pool
	all  sync.WaitGroup
}

func inCrowd(t *testing.T, test func(*crowd)) {
	synctest.Test(t, func(t *testing.T) {
		state := sessionstore.State{}
		for i := range 65_000 {
			state[fmt.Sprintf("k%x", i)] = []byte("1")
		}
		c := &crowd{notebook: memoryNotebook(t, state), pool: membudget.NewPool()}
		defer c.all.Wait()
		test(c)
	})
}

func (c *crowd) request() (context.Context, func()) {
	ctx, release := c.pool.Open(c.Context())
	c.ok(membudget.SetUser(ctx, c.key.User))
	return ctx, release
}

// start returns once the request has ended or waits.
func (c *crowd) start(name string, work func(context.Context) error) {
	ctx, release := c.request()
	c.all.Go(func() {
		defer release()
		if err := work(ctx); err != nil {
			c.Errorf("%s: %v", name, err)
		}
	})
	synctest.Wait()
}

func (c *crowd) begin(ctx context.Context, idempotencyKey string) (*sessionstore.Turn, error) {
	message := genai.NewContentFromText("hi", genai.RoleUser)
	return c.store.Begin(ctx, sessionstore.TurnRequest{Session: c.key, Message: message, IdempotencyKey: idempotencyKey})
}

// startTurn starts a turn that ends once done is closed.
func (c *crowd) startTurn(key string, done <-chan struct{}) {
	c.start("the turn "+key, func(ctx context.Context) error {
		turn, err := c.begin(ctx, key)
		if err != nil {
			return err
		}
		<-done
		_, err = turn.End(sessionstore.Completed, sessionstore.Step{})
		return err
	})
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWhateverWaitsOnAStateOfManyKeysLetsGoOfIt(t *testing.T) {
	inCrowd(t, func(c *crowd) {
		done := make(chan struct{})
		c.startTurn("first", done)
		before := liveHeap()
		c.startTurn("", done)
		const each = 6
		for i := range each {
			c.startTurn(fmt.Sprint("queued ", i), done)
			c.start("a repeat", func(ctx context.Context) error {
				_, err := c.begin(ctx, "first")
				if errors.Is(err, sessionstore.ErrReplayed) {
					return nil
				}
				return err
			})
			c.start("a follower", func(ctx context.Context) error {
				for _, err := range c.store.Follow(ctx, c.key, 0) {
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
		if held := liveHeap() - before; held > each*2<<20 {
			c.Errorf("the requests that wait hold %d bytes", held)
		}
		ctx, release := c.request()
		_, err := c.store.Get(ctx, c.key)
		release()
		close(done)
		c.ok(err)
	})
}

func TestWhateverIsParkedATurnInLineGetsRoomForItsState(t *testing.T) {
	inCrowd(t, func(c *crowd) {
		done := make(chan struct{})
		defer close(done)
		// At rest, these leave less of the user's share than the state takes.
		for _, size := range []int{16 << 20, 8 << 20, 4 << 20, 2 << 20, 2 << 20} {
			c.start("a large message", func(ctx context.Context) error {
				if err := membudget.Arrived(ctx, size); err != nil {
					return err
				}
				return membudget.Park(ctx, func() error {
					<-done
					return nil
				})
			})
		}
		ctx, release := c.request()
		defer release()
		turn, err := c.begin(ctx, "")
		c.ok(err)
		_, err = turn.End(sessionstore.Completed, sessionstore.Step{})
		c.ok(err)
	})
}

func TestWhateverFillsAUsersShareTheyCanStopAndRemoveASession(t *testing.T) {
	inCrowd(t, func(c *crowd) {
		_, err := c.begin(c.Context(), "")
		c.ok(err)
		hog, release := c.request()
		defer release()
		c.ok(membudget.Arrived(hog, 32<<20))
		for range 2 {
			c.start("a cancel", func(ctx context.Context) error {
				_, err := c.store.Cancel(ctx, c.key)
				return err
			})
		}
		c.all.Wait()
		c.start("a delete", func(ctx context.Context) error { return c.store.Delete(ctx, c.key) })
		c.start("an erase", func(ctx context.Context) error { return c.store.Erase(ctx, c.key.Owner(), nil) })
		c.all.Wait()
	})
}

func TestATurnDoesNotHoldAWholeListForEachAppend(t *testing.T) {
	const listBytes = 100_000
	b := memoryNotebook(t, sessionstore.State{"notes": []byte(`["` + strings.Repeat("x", listBytes) + `"]`)})
	turn, err := b.store.Begin(t.Context(), sessionstore.TurnRequest{Session: b.key, Message: genai.NewContentFromText("hi", genai.RoleUser)})
	b.ok(err)
	event := &sessionstore.Event{Author: "clerk"}
	b.ok(event.Delta.Append("notes", "short"))
	sent, err := turn.End(sessionstore.Completed, sessionstore.Step{Events: []*sessionstore.Event{event}})
	b.ok(err)
	if size := len(b.encode(sent[0])); size < listBytes {
		t.Errorf("the event for the client has %d bytes, and so lacks the list", size)
	}
	if size := len(b.encode(turn.Events()[1])); size > listBytes {
		t.Errorf("the turn's own copy has %d bytes", size)
	}
}
