package storetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// patience bounds a wait for something that must happen. Only a failing test meets it.
const patience = 3 * time.Minute

// lease is long enough that a turn's keeper seldom looks, unless it is alerted.
const lease = 10 * time.Minute

var epoch = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

// A world is one test's app, in a database that it shares with other tests.
type world struct {
	*testing.T
	ctx context.Context
	db  backend.Backend
	// key names the test's main session, which does not exist yet.
	key  ss.Key
	a, b *instance
	// elapsed is the clock. It barely moves by itself, so nothing lapses on a slow machine.
	elapsed atomic.Int64
}

func newWorld(t *testing.T, db backend.Backend) *world {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	w := &world{T: t, ctx: ctx, db: db, key: ss.Key{App: "app-" + rand.Text(), User: "ada", ID: "main"}}
	w.a, w.b = w.instance(ss.Options{}), w.instance(ss.Options{})
	return w
}

// run checks something as a subtest, in an app of its own.
func (w *world) run(name string, check func(*world)) {
	w.Run(name, func(t *testing.T) { check(newWorld(t, w.db)) })
}

func (w *world) now() time.Time {
	return epoch.Add(time.Duration(w.elapsed.Add(int64(10 * time.Microsecond))))
}

func (w *world) advance(d time.Duration) { w.elapsed.Add(int64(d)) }

// An instance is a Store with its own connection to the database.
type instance struct {
	*ss.Store
	*tap
}

func (w *world) instance(options ss.Options) *instance {
	options.Lease = cmp.Or(options.Lease, lease)
	options.MaxWait = cmp.Or(options.MaxWait, patience)
	if options.Now == nil {
		options.Now = w.now
	}
	connection := &tap{db: w.db}
	if _, counts := w.db.(backend.ConditionalCounter); counts {
		return &instance{ss.New(countingTap{connection}, options), connection}
	}
	return &instance{ss.New(connection, options), connection}
}

// later returns an instance to which every lease so far has lapsed, while its holder notices nothing.
func (w *world) later() *instance {
	return w.instance(ss.Options{Now: func() time.Time { return w.now().Add(2 * lease) }})
}

// either alternates between the two instances.
func (w *world) either(i int) *instance { return []*instance{w.a, w.b}[i%2] }

// session names another session of the same user.
func (w *world) session(id string) ss.Key { return ss.Key{App: w.key.App, User: w.key.User, ID: id} }

// sessionOf names a session of another user of the app.
func (w *world) sessionOf(user string) ss.Key {
	return ss.Key{App: w.key.App, User: user, ID: w.key.ID}
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatalf("unexpected error: %v", err)
	}
}

// fails checks an error's kind, and that its text names the cause.
func (w *world) fails(err, kind error, mentions ...string) {
	w.Helper()
	if !errors.Is(err, kind) {
		w.Fatalf("the error is %v, want %v", err, kind)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			w.Fatalf("the error %q does not mention %q", err, text)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

func (w *world) create(key ss.Key, state string) {
	w.Helper()
	w.ok(errOf(w.a.Create(w.ctx, key, ss.Seed{State: parseState(state)})))
}

// add appends an event through one instance. get reads through the other.
func (w *world) add(key ss.Key, event *ss.Event) *ss.Event {
	w.Helper()
	stored, err := w.a.Append(w.ctx, key, event)
	w.ok(err)
	return stored
}

func (w *world) get(key ss.Key, filters ...ss.Filter) *ss.Session {
	w.Helper()
	session, err := w.b.Get(w.ctx, key, filters...)
	w.ok(err)
	return session
}

func (w *world) list(user ss.User, page ss.Page) (ids []string, next string) {
	w.Helper()
	sessions, next, err := w.b.List(w.ctx, user, page)
	w.ok(err)
	for _, session := range sessions {
		ids = append(ids, session.Key.ID)
	}
	return ids, next
}

// hasState compares a session's values, byte for byte, with those of a JSON object.
func (w *world) hasState(key ss.Key, want string) {
	w.Helper()
	w.equal("state", texts(w.get(key, ss.Recent(0)).State), texts(parseState(want)))
}

// hasLog compares the main session's events, as describe spells them, and checks their numbers.
func (w *world) hasLog(want ...string) {
	w.Helper()
	events := w.get(w.key).Events
	w.equal("log", describe(events), want)
	for i, event := range events {
		w.equal("seq", event.Seq, int64(i+1))
	}
}

// isGone checks that the main session can be neither read nor listed.
func (w *world) isGone() {
	w.Helper()
	w.fails(errOf(w.b.Get(w.ctx, w.key)), ss.ErrNotFound)
	ids, _ := w.list(w.key.Owner(), ss.Page{})
	w.equal("listed sessions", ids, []string{})
}

// records is allRecords without the usage, which outlasts the sessions.
func (w *world) records(user string) []backend.Record {
	w.Helper()
	return slices.DeleteFunc(w.allRecords(user), func(r backend.Record) bool { return strings.HasPrefix(r.Key.ID, "usage") })
}

// allRecords returns everything in the partition of a user or, with no user, of the app.
func (w *world) allRecords(user string) []backend.Record {
	w.Helper()
	scan := backend.Scan{Partition: backend.Partition{App: w.key.App, User: user}, From: "A", To: "zz", Limit: 10000}
	result, err := w.db.Load(w.ctx, backend.Query{Scans: []backend.Scan{scan}})
	w.ok(err)
	return result.Scans[0]
}

// hasOnlyEmptySession checks that the main session's user has nothing but its head and its place in the app's list.
func (w *world) hasOnlyEmptySession() {
	w.Helper()
	isListing := func(r backend.Record) bool { return strings.HasSuffix(r.Key.ID, ".listing") }
	w.equal("records", len(slices.DeleteFunc(w.records(w.key.User), isListing)), 1)
}

// request asks for a turn on the main session, creating it if need be.
func (w *world) request(text string) ss.TurnRequest {
	return ss.TurnRequest{Session: w.key, Message: says(ss.UserAuthor, text).Content, Create: true}
}

// begin starts a turn, which is ended with the test if not before.
func (w *world) begin(on *instance, request ss.TurnRequest) *ss.Turn {
	w.Helper()
	turn, err := on.Begin(w.ctx, request)
	w.ok(err)
	w.Cleanup(func() { _, _ = turn.End(ss.Suspended, ss.Step{}) })
	return turn
}

func (w *world) commit(turn *ss.Turn, events ...*ss.Event) {
	w.Helper()
	w.ok(errOf(turn.Commit(ss.Step{Events: events})))
}

func (w *world) end(turn *ss.Turn, outcome ss.Outcome, events ...*ss.Event) {
	w.Helper()
	w.ok(errOf(turn.End(outcome, ss.Step{Events: events})))
}

// converse runs a whole turn, which answers a text with "re " and that text.
func converse(ctx context.Context, on *instance, request ss.TurnRequest) error {
	turn, err := on.Begin(ctx, request)
	if err != nil {
		return err
	}
	return errOf(turn.End(ss.Completed, step(says("bot", "re "+request.Message.Parts[0].Text))))
}

// race runs n functions at once and returns their errors.
func race(n int, f func(i int) error) []error {
	errs := make([]error, n)
	var racers sync.WaitGroup
	for i := range n {
		racers.Go(func() { errs[i] = f(i) })
	}
	racers.Wait()
	return errs
}

// background starts f, and returns a function that waits for its result.
func (w *world) background(f func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	wait = sync.OnceValue(func() error { return <-done })
	w.Cleanup(func() { _ = wait() })
	return wait
}

func receive[T any](w *world, from <-chan T) (value T) {
	w.Helper()
	select {
	case value = <-from:
	case <-w.ctx.Done():
		w.Fatal("gave up waiting")
	}
	return value
}
