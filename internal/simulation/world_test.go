package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

const lease = 3 * time.Second

// Two sessions share a user and all share an app, so that every scope has rivals.
var sessions = []sessionstore.Key{
	{App: "sim", User: "u1", ID: "a"}, {App: "sim", User: "u1", ID: "b"}, {App: "sim", User: "u2", ID: "c"},
}

// A world is one seed's run: its settings, its instances, and the evidence of what happened.
type world struct {
	t     *testing.T
	seed  int
	start time.Time
	// database and witness are free of faults and take no time.
	database backend.Backend
	witness  *sessionstore.Store

	shape   shape
	maxSkew time.Duration
	// oneIn is how many crossings of a boundary there are to a fault.
	oneIn int
	// background counts the clients and the commits that are still on their way.
	background sync.WaitGroup

	mu        sync.Mutex
	instances []*instance
	calm      bool
	struck    map[strike]int
	turns     int
	// trace holds nothing that differs between two runs of a seed, such as an id.
	trace []string
	evidence
}

func newWorld(t *testing.T, seed int, database backend.Backend) *world {
	w := &world{
		t: t, seed: seed, start: time.Now(), struck: map[strike]int{},
		database: database, witness: sessionstore.New(database, sessionstore.Options{}),
	}
	dice := w.dice("world")
	w.shape, w.oneIn = oneOf(dice, shapes...), oneOf(dice, 10, 25, 60, 200)
	w.maxSkew = oneOf(dice, time.Millisecond, lease/5, lease/5, 2*lease)
	w.note("world", "%s, a fault in %d, skew up to %v", w.shape.name, w.oneIn, w.maxSkew)
	for slot := range 2 + dice.IntN(3) {
		w.instances = append(w.instances, w.newInstance(slot, 0))
	}
	return w
}

// dice depend on the seed and the names alone. Goroutines that wake at one instant
// run in no fixed order, so they could not share a generator.
func (w *world) dice(names ...any) *rand.Rand {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, names...)
	return rand.New(rand.NewPCG(uint64(w.seed), hash.Sum64()))
}

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// upTo is drawn to the nanosecond, so that no two sleepers wake together.
func upTo(dice *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(1 + dice.Int64N(int64(longest)))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) note(who, format string, args ...any) {
	line := fmt.Sprintf("%013.9f %s: %s", time.Since(w.start).Seconds(), who, fmt.Sprintf(format, args...))
	w.locked(func() { w.trace = append(w.trace, line) })
}

type actorKey struct{}

// as names the work that ctx belongs to, for its dice and for the trace.
func as(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

func actorOf(ctx context.Context) string { return fmt.Sprint(ctx.Value(actorKey{})) }

// A database runs a backend's calls outside the bubble, so that a real driver keeps
// its own clock and goroutines. The fake clock stands still while it does.
type database struct {
	backend.Backend
	ctx  context.Context
	mu   sync.Mutex
	work chan func()
	done chan struct{}
}

func newDatabase(t *testing.T, b backend.Backend) *database {
	d := &database{Backend: b, ctx: t.Context(), work: make(chan func()), done: make(chan struct{})}
	go func() {
		for call := range d.work {
			call()
			d.done <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(d.work) })
	return d
}

func (d *database) outside(call func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.work <- call
	<-d.done
}

func (d *database) Load(_ context.Context, query backend.Query) (result backend.Result, err error) {
	d.outside(func() { result, err = d.Backend.Load(d.ctx, query) })
	return result, err
}

func (d *database) Commit(_ context.Context, writes []backend.Write) (versions []backend.Version, err error) {
	d.outside(func() { versions, err = d.Backend.Commit(d.ctx, writes) })
	return versions, err
}
