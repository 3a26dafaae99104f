package sessionstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

const roundTrip = 10 * time.Millisecond

// A distant backend takes a round trip of the fake clock for each call, so that calls which overlap count as one.
type distant struct {
	backend.Backend
	// loadsAfter says when in its round trip a load reads. A commit is applied halfway.
	loadsAfter time.Duration
	// loadErr fails each load, and lostReplies is how many commits have yet to lose their reply.
	loadErr     atomic.Pointer[error]
	lostReplies atomic.Int64
	// stalls picks the loads that take nine seconds more.
	stalls func(backend.Query) bool
}

func (d *distant) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	time.Sleep(d.loadsAfter)
	defer time.Sleep(roundTrip - d.loadsAfter)
	if d.stalls != nil && d.stalls(query) {
		select {
		case <-time.After(9 * time.Second):
		case <-ctx.Done():
			return backend.Result{}, ctx.Err()
		}
	}
	if err := d.loadErr.Load(); err != nil {
		return backend.Result{}, *err
	}
	return d.Backend.Load(ctx, query)
}

func (d *distant) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	time.Sleep(roundTrip / 2)
	defer time.Sleep(roundTrip / 2)
	versions, err := d.Backend.Commit(ctx, writes)
	if d.lostReplies.Add(-1) >= 0 {
		return nil, backend.ErrUnavailable
	}
	return versions, err
}

// onTwoSites runs a test twice: with a read that comes before the commit that it is sent with, and with one that comes after.
func onTwoSites(t *testing.T, test func(t *testing.T, here, there *site)) {
	for _, loadsAfter := range []time.Duration{roundTrip / 4, roundTrip * 3 / 4} {
		synctest.Test(t, func(t *testing.T) {
			db := &distant{Backend: memstore.New(), loadsAfter: loadsAfter}
			test(t, newSite(t, db), newSite(t, db))
		})
	}
}

func tripsOf(f func()) int {
	start := time.Now()
	f()
	return int(time.Since(start) / roundTrip)
}

func (s *site) tripsOfTurn(request sessionstore.TurnRequest) int {
	return tripsOf(func() { s.turn(request, answer("hi")) })
}

func keyed(key string) sessionstore.TurnRequest {
	request := saying("hello")
	request.IdempotencyKey = key
	return request
}

func budgeted(tokens int64) sessionstore.TurnRequest {
	request := saying("hello")
	request.TokensPerDay = tokens
	return request
}

func changing(ops ...sessionstore.Op) sessionstore.TurnRequest {
	request := saying("hello")
	request.Delta = ops
	return request
}

func textsOf(events []*sessionstore.Event) string {
	var texts []string
	for _, event := range events {
		texts = append(texts, event.Text())
	}
	return strings.Join(texts, " ")
}

func TestTheRoundTripsOfATurn(t *testing.T) {
	onTwoSites(t, func(t *testing.T, here, there *site) {
		expect := func(what string, on *site, request sessionstore.TurnRequest, want int) {
			t.Helper()
			apitest.Equal(t, what, on.tripsOfTurn(request), want)
		}
		here.create(chat, nil)
		expect("after a create", here, saying("hello"), 2)
		expect("after a turn", here, saying("hello"), 2)
		expect("with a key", here, keyed("k"), 2)
		expect("with a change to user: state", here, changing(set("user:a", "1"), set("b", "1")), 2)
		expect("with a change to app: state", here, changing(set("app:a", "1")), 3)
		expect("on a cold instance", there, saying("hello"), 3)
		expect("on a wrong guess", here, saying("hello"), 3)
		expect("first under a budget", here, budgeted(1000), 3)
		expect("again under a budget", here, budgeted(1000), 2)
		expect("and again", here, budgeted(1000), 2)
		time.Sleep(11 * time.Minute)
		expect("after a long pause", here, saying("hello"), 3)

		here.ok(here.Delete(t.Context(), chat))
		here.create(chat, notesOf(700_000))
		expect("with a large state", here, saying("hello"), 2)
		expect("with a large state, on another instance", there, saying("hello"), 4)
		expect("with a large state that it has read, on a wrong guess", here, saying("hello"), 3)

		withTool := tripsOf(func() {
			turn, err := here.Begin(t.Context(), saying("hello"))
			here.ok(err)
			for _, step := range []string{"the call", "its result"} {
				_, err = turn.Commit(answer(step))
				here.ok(err)
			}
			_, err = turn.End(sessionstore.Completed, answer("hi"))
			here.ok(err)
		})
		apitest.Equal(t, "with a tool", withTool, 4)
	})
}

func TestAWindowOfManyPagesAddsNoRoundTrips(t *testing.T) {
	onTwoSites(t, func(t *testing.T, here, there *site) {
		here.create(chat, nil)
		for i := range 130 {
			var turn *sessionstore.Turn
			trips := tripsOf(func() { turn, _ = here.turn(saying("more"), answer(strings.Repeat("x", 5000))) })
			apitest.Equal(t, fmt.Sprint("round trips of turn ", i), trips, 2)
			apitest.Equal(t, "events in its window", len(turn.Window()), min(2*i, sessionstore.DefaultWindow))
			for j, event := range turn.Window() {
				apitest.Equal(t, "an event's place", event.Seq, int64(2*i-len(turn.Window())+j+1))
			}
		}
		for _, s := range []*site{there, here} {
			var turn *sessionstore.Turn
			trips := tripsOf(func() { turn, _ = s.turn(saying("more"), answer("no")) })
			apitest.Equal(t, "round trips with no guess, or a wrong one", trips, 3)
			apitest.Equal(t, "events in the window", len(turn.Window()), sessionstore.DefaultWindow)
		}
	})
}

func TestAWarmTurnSeesWhatOtherInstancesHaveChanged(t *testing.T) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		t.Parallel()
		connect := kind.Start(t)
		here, there := newSite(t, connect()), newSite(t, connect())
		other := sessionstore.Key{App: chat.App, User: chat.User, ID: "other"}
		there.create(other, nil)
		here.say()
		add := sessionstore.Op{Kind: sessionstore.OpAdd, Key: "app:n", Value: []byte("1")}
		for i, change := range []struct {
			in sessionstore.Key
			op sessionstore.Op
		}{{other, set("user:n", "1")}, {other, add}, {other, add}, {chat, set("n", "1")}, {other, set("user:n", "2")}, {other, set("app:n", "7")}} {
			_, err := there.Append(t.Context(), change.in, &sessionstore.Event{Author: "user", Delta: sessionstore.Delta{change.op}})
			there.ok(err)
			request := saying("hello")
			if i == 4 {
				request = changing(set("user:own", "1"))
			}
			_, began := here.turn(request, answer("hi"))
			apitest.Equal(t, fmt.Sprint("the state after change ", i), fmt.Sprintf("%s", began), fmt.Sprintf("%s", there.get(chat).State))
		}
		there.turn(saying("elsewhere"), answer("there"))
		turn, _ := here.turn(saying("hello"), answer("hi"))
		apitest.Equal(t, "the window ends with the other instance's turn", strings.HasSuffix(textsOf(turn.Window()), "elsewhere there"), true)
	})
}

func TestAnEraseElsewhereLeavesNothingInUse(t *testing.T) {
	for _, stateBytes := range []int{100, 100_000} {
		onTwoSites(t, func(t *testing.T, here, there *site) {
			here.turn(saying("my secret"), answer("noted", set("notes", text(stateBytes)), set("user:name", `"Ada"`)))
			there.ok(there.Erase(t.Context(), chat.Owner(), nil))

			request := saying("hello")
			request.Create = false
			_, err := here.Begin(t.Context(), request)
			apitest.Equal(t, "the session is not found", errors.Is(err, sessionstore.ErrNotFound), true)
			apitest.Equal(t, "its head", here.stored("head.chat").Version, backend.Absent)

			here.turn(saying("my secret"), answer("noted", set("notes", text(stateBytes)), set("user:name", `"Ada"`)))
			there.ok(there.Erase(t.Context(), chat.Owner(), nil))
			there.create(chat, nil)
			turn, began := here.turn(changing(set("user:new", "1")), answer("hi"))
			apitest.Equal(t, "a new session's state", fmt.Sprintf("%s", began), "map[user:new:1]")
			apitest.Equal(t, "its window", textsOf(turn.Window()), "")
			apitest.Equal(t, "its log", textsOf(there.get(chat).Events), "hello hi")
		})
	}
}

func TestAGuessRepeatsNoRequest(t *testing.T) {
	onTwoSites(t, func(t *testing.T, here, there *site) {
		there.turn(keyed("first"), answer("hi"))
		here.turn(keyed("second"), answer("hi"))
		_, err := here.Begin(t.Context(), keyed("first"))
		apitest.Equal(t, "a repeat is replayed", err, sessionstore.ErrReplayed)

		here.say()
		here.db.(*distant).lostReplies.Store(1)
		here.turn(saying("lost"), answer("found"))
		apitest.Equal(t, "the log", textsOf(there.get(chat).Events), "hello hi hello hi hello hi lost found")
	})
}

func TestAGuessLetsNoTurnPastItsBudget(t *testing.T) {
	elsewhere := budgeted(1000)
	elsewhere.Session.ID = "other"
	for name, spend := range map[string]func(here, there *site){
		"by its own turns": func(here, _ *site) {
			here.turn(budgeted(20), answer("hi"))
			here.turn(budgeted(20), answer("hi"))
		},
		"after its last turn": func(here, there *site) {
			here.turn(budgeted(20), answer("hi"))
			there.turn(elsewhere, answer("hi"))
		},
		"by a turn from before an erase": func(here, there *site) {
			late, err := there.Begin(there.Context(), elsewhere)
			there.ok(err)
			here.ok(here.Erase(here.Context(), chat.Owner(), nil))
			here.turn(budgeted(20), answer("hi"))
			inside.Of(late).CountUsage(sessionstore.Usage{InputTokens: 10})
			_, _ = late.End(sessionstore.Completed, answer("too late"))
			there.ok(inside.Of(late).StoreUsage(there.Context()))
		},
		"during its last turn": func(here, there *site) {
			turn, err := here.Begin(here.Context(), budgeted(20))
			here.ok(err)
			there.turn(elsewhere, answer("hi"))
			inside.Of(turn).CountUsage(sessionstore.Usage{InputTokens: 10})
			_, err = turn.End(sessionstore.Completed, answer("hi"))
			here.ok(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onTwoSites(t, func(t *testing.T, here, there *site) {
				spend(here, there)
				before := here.stored("head.chat").Version
				_, err := here.Begin(t.Context(), budgeted(20))
				apitest.Equal(t, "the turn is refused", errors.Is(err, sessionstore.ErrBudget), true)
				apitest.Equal(t, "the head's version", here.stored("head.chat").Version, before)
				time.Sleep(24 * time.Hour)
				here.turn(budgeted(20), answer("a new day"))
			})
		})
	}
}

func TestAWarmTurnWhoseReadFailsFreesItsSessionAndCanBeResumed(t *testing.T) {
	onTwoSites(t, func(t *testing.T, here, there *site) {
		here.say()
		db, refusal := here.db.(*distant), errors.New("no access")
		db.loadErr.Store(&refusal)
		_, err := here.Begin(t.Context(), keyed("k"))
		apitest.Equal(t, "the error", err, refusal)
		db.loadErr.Store(nil)
		var turn *sessionstore.Turn
		trips := tripsOf(func() { turn, _ = there.turn(keyed("k"), answer("at last")) })
		apitest.Equal(t, "it is resumed with no wait for a lease", turn.Resumed() && trips < 5, true)
		apitest.Equal(t, "the log", textsOf(there.get(chat).Events), "hello hi hello at last")
	})
}

func TestASlowReadBesideTheFirstCommitLosesNoLease(t *testing.T) {
	for _, warm := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			db := &distant{Backend: memstore.New()}
			short := sessionstore.Options{Lease: 6 * time.Second}
			here, there := newSite(t, db), newSite(t, db.Backend)
			here.Store = sessionstore.New(db, short)
			for range 60 {
				here.turn(saying("more"), answer(strings.Repeat("x", 5000), set("app:a", "1")))
			}
			if !warm {
				here.Store = sessionstore.New(db, short)
			}
			readsAWindow := func(scan backend.Scan) bool { return strings.Contains(scan.From, ".log.") && scan.Limit > 1 }
			db.stalls = func(query backend.Query) bool { return slices.ContainsFunc(query.Scans, readsAWindow) }
			rivalDone := make(chan struct{})
			time.AfterFunc(map[bool]time.Duration{true: time.Second, false: 10 * time.Second}[warm], func() {
				defer close(rivalDone)
				there.turn(saying("second"), answer("two"))
			})
			turn, began := here.turn(saying("first"), answer("one"))
			<-rivalDone
			apitest.Equal(t, "the state", fmt.Sprintf("%s", began), "map[app:a:1]")
			apitest.Equal(t, "events in the window", len(turn.Window()), 120)
			apitest.Equal(t, "the end of the log", textsOf(there.get(chat).Events[120:]), "first one second two")
		})
	}
}

func TestAWarmTurnReadsNoMoreThanAColdOne(t *testing.T) {
	many := func(count, bytes int) (events []*sessionstore.Event) {
		for range count {
			events = append(events, answer(strings.Repeat("x", bytes)).Events...)
		}
		return events
	}
	for name, grow := range map[string]func(*site){
		"after an import": func(s *site) {
			_, err := s.Create(t.Context(), chat, sessionstore.Seed{Events: many(3000, 100)})
			s.ok(err)
		},
		"after a long turn": func(s *site) {
			s.say()
			turn, err := s.Begin(t.Context(), saying("go on"))
			s.ok(err)
			for _, event := range many(60, 60_000) {
				_, err = turn.Commit(sessionstore.Step{Events: []*sessionstore.Event{event}})
				s.ok(err)
			}
			_, err = turn.End(sessionstore.Completed, answer("done"))
			s.ok(err)
		},
	} {
		warm := newSite(t, memstore.New())
		cold := newSite(t, warm.db)
		grow(warm)
		byWarm, byCold := warm.measure(func() { warm.say() }), cold.measure(func() { cold.say() })
		if byWarm.bytesRead > byCold.bytesRead*5/4 {
			t.Errorf("%s a warm turn read %d bytes, and a cold one %d", name, byWarm.bytesRead, byCold.bytesRead)
		}
	}
}

func TestAWarmTurnThatHasItsLeaseWaitsForNoMemory(t *testing.T) {
	onTwoSites(t, func(t *testing.T, here, there *site) {
		here.say()
		grown := sessionstore.State{}
		for i := range 20_000 {
			grown[fmt.Sprint("user:k", i)] = []byte("1")
		}
		there.create(sessionstore.Key{App: chat.App, User: chat.User, ID: "other"}, grown)
		pool := membudget.NewPool()
		asAda := func() context.Context {
			ctx, end := pool.Open(t.Context())
			t.Cleanup(end)
			here.ok(membudget.SetUser(ctx, chat.User))
			return ctx
		}
		const wholeShare = 18<<20 + 200<<10
		here.ok(membudget.Claim(asAda(), membudget.Body, wholeShare))
		trips := tripsOf(func() {
			turn, err := here.Begin(asAda(), saying("hello"))
			here.ok(err)
			_, err = turn.End(sessionstore.Completed, answer("hi"))
			here.ok(err)
		})
		apitest.Equal(t, "round trips", trips, 2)
	})
}

func TestWhatAnInstanceKeepsIsBounded(t *testing.T) {
	onTwoSites(t, func(t *testing.T, here, _ *site) {
		in := func(i int) sessionstore.TurnRequest {
			request := saying("hello")
			request.Session.ID = fmt.Sprint(i)
			return request
		}
		for i := range 30 {
			here.create(in(i).Session, notesOf(700_000))
		}
		apitest.Equal(t, "round trips in the last session", here.tripsOfTurn(in(29)), 2)
		apitest.Equal(t, "round trips in the first, of which nothing is kept", here.tripsOfTurn(in(0)), 4)
	})
}
