package sessionstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func notesOf(bytes int) sessionstore.State { return sessionstore.State{"notes": []byte(text(bytes))} }

func (s *site) format() string {
	first, _, _ := bytes.Cut(s.stored("head.chat").Data, []byte("\n"))
	return string(first)
}

func sameState(a, b sessionstore.State) bool {
	return slices.EqualFunc(a.Delta(), b.Delta(), func(x, y sessionstore.Op) bool { return x.Key == y.Key && bytes.Equal(x.Value, y.Value) })
}

func TestATurnWritesNoStateThatItLeavesAlone(t *testing.T) {
	writtenWith := func(state sessionstore.State, ops ...sessionstore.Op) int {
		s := newSite(t, memstore.New())
		s.create(chat, state)
		s.say(ops...)
		return s.measure(func() { s.say(ops...) }).bytesWritten
	}
	add := sessionstore.Op{Kind: sessionstore.OpAdd, Key: "n", Value: []byte("1")}
	for _, ops := range [][]sessionstore.Op{nil, {add}} {
		small, large := writtenWith(nil, ops...), writtenWith(notesOf(700_000), ops...)
		if large > small+300 {
			t.Errorf("with %v, a turn wrote %d bytes beside a large state, and %d beside none", ops, large, small)
		}
	}
}

func TestOnlyAStateOf32KiBOrMoreLeavesFormat1(t *testing.T) {
	const around = len(`{"notes":}`)
	s := newSite(t, memstore.New())
	s.say(set("notes", text(32<<10-around-1)), set("user:notes", text(100_000)))
	apitest.Equal(t, "a byte under", s.format(), "hearth/1")
	s.say(set("notes", text(32<<10-around)))
	apitest.Equal(t, "at the limit", s.format(), "hearth/2")
	s.say(set("notes", text(32<<10-around-1)))
	apitest.Equal(t, "once it has shrunk", s.format(), "hearth/1")
	apitest.Equal(t, "the record of the state", s.stored("s.chat.state").Version, backend.Absent)
	apitest.Equal(t, "the notes", len(newSite(t, s.db).get(chat).State["notes"]), 32<<10-around-1)
}

func TestALargeHeadOfAnEarlierReleaseStaysUntilItsNextEvent(t *testing.T) {
	s := newSite(t, memstore.New())
	earlier := newSite(t, s.db)
	earlier.Store = sessionstore.New(largeHeads(s.db), sessionstore.Options{})
	earlier.create(chat, notesOf(100_000))
	earlier.say()
	_, _, err := s.AddRun(t.Context(), sessionstore.RunRequest{Session: chat, Message: saying("later").Message, Cron: "0 9 * * *"})
	s.ok(err)
	apitest.Equal(t, "after a commit with no event", s.format(), "hearth/1")
	s.say()
	apitest.Equal(t, "after a turn", s.format(), "hearth/2")
	apitest.Equal(t, "the notes", len(newSite(t, s.db).get(chat).State["notes"]), 100_000)
}

func TestAMissingOrWrongStateIsReportedAndNeverTakenForEmpty(t *testing.T) {
	for _, data := range []string{"", "hearth/1\n{\"state\":{}}"} {
		s := newSite(t, memstore.New())
		s.create(chat, notesOf(100_000))
		write := backend.Write{Key: s.stored("s.chat.state").Key, If: backend.Any, Data: []byte(data)}
		if data == "" {
			write.Op = backend.Delete
		}
		_, err := s.db.Commit(t.Context(), []backend.Write{write})
		s.ok(err)
		cold := newSite(t, s.db)
		_, getErr := cold.Get(t.Context(), chat)
		_, beginErr := cold.Begin(t.Context(), saying("hello"))
		_, _, listErr := cold.List(t.Context(), chat.Owner(), sessionstore.Page{})
		for _, err := range []error{getErr, beginErr, listErr} {
			apitest.Equal(t, fmt.Sprint("ErrFormat in ", err), errors.Is(err, sessionstore.ErrFormat), true)
		}
		s.ok(cold.Delete(t.Context(), chat))
	}
}

// Each step is taken by one of two instances, which keep states, and is checked by both and by a new one.
func TestAStateIsTheSameOnEitherSideOfTheLimit(t *testing.T) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		t.Parallel()
		db := kind.Open(t)
		sites := []*site{newSite(t, db), newSite(t, db)}
		dice := rand.New(rand.NewPCG(1, 2))
		want := notesOf(40_000)
		sites[0].create(chat, want)
		before := map[string]sessionstore.State{}
		var invocations []string
		for step := range 40 {
			s := sites[dice.IntN(2)]
			key := []string{"notes", "a", "b"}[dice.IntN(3)]
			op := set(key, text([]int{5, 6, 1500, 3000, 20_000, 40_000}[dice.IntN(6)]))
			if dice.IntN(4) == 0 {
				op = sessionstore.Op{Kind: sessionstore.OpDelete, Key: key}
			}
			if step%8 == 7 {
				target := invocations[dice.IntN(len(invocations))]
				_, err := s.Rewind(t.Context(), chat, target)
				s.ok(err)
				want = before[target]
			} else {
				turn, began := s.turn(saying("hello"), answer("hi", op))
				apitest.Equal(t, fmt.Sprint("the state that step ", step, " began with is right"), sameState(began, want), true)
				invocations = append(invocations, turn.InvocationID())
				before[turn.InvocationID()] = want
				var err error
				want, err = maps.Clone(want).With(sessionstore.Delta{op})
				s.ok(err)
			}
			listed, _, err := s.List(t.Context(), chat.Owner(), sessionstore.Page{})
			s.ok(err)
			read, err := newSite(t, db).Get(t.Context(), chat, sessionstore.Recent(0))
			s.ok(err)
			apitest.Equal(t, fmt.Sprint("the list and a read are right after step ", step), sameState(listed[0].State, want) && sameState(read.State, want), true)
		}
		fork, err := sites[0].Fork(t.Context(), chat, invocations[0], "fork")
		sites[0].ok(err)
		apitest.Equal(t, "the fork's state is right", sameState(sites[1].get(fork.Key).State, notesOf(40_000)), true)
	})
}

// mixedSessions stores sessions of three kinds: small, with a state apart, and with a large head. It returns their states' sizes, latest first.
func mixedSessions(t *testing.T, db backend.Backend, dice *rand.Rand) (ids []string, sizes map[string]int) {
	stores := []*sessionstore.Store{sessionstore.New(db, sessionstore.Options{}), sessionstore.New(largeHeads(db), sessionstore.Options{})}
	sizes = map[string]int{}
	for i := range 14 {
		id := fmt.Sprint("s", i)
		sizes[id] = []int{10, 300_000, 300_000, 700_000}[dice.IntN(4)]
		_, err := stores[dice.IntN(2)].Create(t.Context(), sessionstore.Key{App: chat.App, User: chat.User, ID: id}, sessionstore.Seed{State: notesOf(sizes[id])})
		apitest.Equal(t, "creating", err, nil)
		ids = slices.Insert(ids, 0, id)
	}
	return ids, sizes
}

func TestListsHaveSessionsOfBothFormatsInOneOrder(t *testing.T) {
	t.Parallel()
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		if kind.Name == "vertex" {
			return // It has one format.
		}
		t.Parallel()
		s := newSite(t, kind.Open(t))
		want, sizes := mixedSessions(t, s.db, rand.New(rand.NewPCG(3, 4)))
		for _, size := range []int{0, 1, 4, 9} {
			var ids []string
			page := sessionstore.Page{Size: size}
			for {
				sessions, next, err := inside.Of(s).StreamList(t.Context(), chat.Owner(), page)
				s.ok(err)
				for session, err := range sessions {
					s.ok(err)
					apitest.Equal(t, "the state of "+session.Key.ID, len(session.State["notes"]), sizes[session.Key.ID])
					ids = append(ids, session.Key.ID)
				}
				if next == "" {
					break
				}
				apitest.Equal(t, "sessions short of whole pages", len(ids)%size, 0)
				page.Token = next
			}
			apitest.Equal(t, fmt.Sprint("in pages of ", size), fmt.Sprint(ids), fmt.Sprint(want))
		}
	})
}

func TestAListFollowsAStateThatChangesAfterItsHeadWasRead(t *testing.T) {
	for name, change := range map[string]struct {
		act  func(*site)
		want string
	}{
		"rewritten": {func(s *site) { s.say(set("notes", text(50_000))) }, "[50000]"},
		"shrunk":    {func(s *site) { s.say(set("notes", text(5))) }, "[5]"},
		"deleted":   {func(s *site) { s.ok(s.Delete(s.Context(), chat)) }, "[]"},
	} {
		other := newSite(t, memstore.New())
		other.create(chat, notesOf(40_000))
		once := sync.OnceFunc(func() { change.act(other) })
		s := newSite(t, meddler{other.db, func(backend.Query) { once() }})
		sessions, _, err := s.List(t.Context(), chat.Owner(), sessionstore.Page{})
		s.ok(err)
		var sizes []int
		for _, session := range sessions {
			sizes = append(sizes, len(session.State["notes"]))
		}
		apitest.Equal(t, name, fmt.Sprint(sizes), change.want)
	}
}

func TestAnInstanceKeepsALargeStateForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memstore.New())
		newSite(t, s.db).create(chat, notesOf(700_000))
		readsState := func() bool { return s.measure(func() { s.get(chat) }).bytesRead > 700_000 }
		apitest.Equal(t, "a first read has the state's record", readsState(), true)
		time.Sleep(9 * time.Minute)
		apitest.Equal(t, "a second has", readsState(), false)
		time.Sleep(2 * time.Minute)
		apitest.Equal(t, "a late one has", readsState(), true)
	})
}
