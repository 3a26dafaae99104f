package simulation

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has what an instance keeps between requests: guesses at sessions, and large states.

// CountsOnCondition lets a turn under a budget begin on a guess too.
func (in *instance) CountsOnCondition() {}

// loadTorn reads a query's keys and its scans at different instants, in either order. Only a turn that begins on a guess allows that.
func (in *instance) loadTorn(ctx context.Context, query backend.Query) (backend.Result, error) {
	in.count(guessed)
	dice := in.dice(actorOf(ctx).name, "tear", time.Now().UnixNano())
	began := in.ledger.now()
	first, firstErr := in.ledger.database.Load(ctx, query)
	time.Sleep(upTo(dice, oneOf(dice, time.Millisecond, 10*time.Millisecond, time.Second)))
	second, secondErr := in.ledger.database.Load(ctx, query)
	if firstErr != nil || secondErr != nil {
		return backend.Result{}, backend.ErrUnavailable
	}
	if oneIn(dice, 2) {
		first, second = second, first
	}
	torn := in.ledger.now() != began
	if torn {
		in.count(readTorn)
	}
	return backend.Result{Records: first.Records, Scans: second.Scans, OneInstant: !torn}, nil
}

// ballast returns the initial state of a seed's sessions. It may be kept apart from the start, or from a few marks on.
func (w *world) ballast() sessionstore.State {
	const apartFrom = 32 << 10
	size := oneOf(w.dice("ballast"), 0, 0, 0, 0, apartFrom-100, apartFrom)
	if size == 0 {
		return nil
	}
	return sessionstore.State{"ballast": json.RawMessage(`"` + strings.Repeat("x", size) + `"`)}
}

// A view is the shared counts that a turn was shown.
type view struct {
	by         *request
	invocation string
	counts     map[sessionstore.Scope]int
	at         tick
}

// viewer is a toolset with no tools. It is asked before each call of the model, and notes the state.
type viewer struct{}

func (viewer) Functions(ctx context.Context, turn *agent.Turn) ([]*agent.Function, error) {
	by := actorOf(ctx)
	v := view{by: by.request, invocation: turn.InvocationID, counts: map[sessionstore.Scope]int{}}
	for _, scope := range []sessionstore.Scope{sessionstore.UserScope, sessionstore.AppScope} {
		var count int
		if _, err := turn.State.Get(countKey(scope), &count); err != nil {
			return nil, err
		}
		v.counts[scope] = count
	}
	// Take the time after the reads, which may have waited for a commit, and so through an erase.
	v.at = by.instance.ledger.now()
	by.instance.locked(func() { by.instance.views = append(by.instance.views, v) })
	return nil, nil
}

// checkViews wants a turn to see every shared mark that was made before its request was sent, or with an earlier event of its session.
func (w *world) checkViews() {
	for _, v := range w.views {
		for _, l := range w.ledger.lives {
			for _, t := range l.turns {
				isOwn := t.message.InvocationID == v.invocation && int(t.message.Seq) > l.inherited
				if isOwn {
					w.checkView(v, l, l.storedAt[t.message.Seq-1])
				}
			}
		}
	}
}

func (w *world) checkView(v view, l *life, opened tick) {
	since := v.by.from
	if earlier := l.seqAt(opened - 1); earlier > 0 {
		since = max(since, l.storedAt[earlier-1])
	}
	user := l.key.Owner()
	sharers := map[sessionstore.Scope]func(*life) bool{sessionstore.AppScope: func(*life) bool { return true }}
	erased := w.ledger.lastErased(user, v.at)
	if w.ledger.erasureAt(user, v.at) == nil {
		sharers[sessionstore.UserScope] = func(other *life) bool { return other.key.Owner() == user && other.born > erased }
	}
	for scope, shares := range sharers {
		least := 0
		for _, label := range w.marksUpTo(since, shares) {
			if _, counted := scopesOf(label); slices.Contains(counted, scope) {
				least++
			}
		}
		if v.counts[scope] < least {
			w.t.Errorf("%s: %s saw the %s count %d, which was %d by tick %d", neverStale, v.by.name, scope.Name(), v.counts[scope], least, since)
		}
	}
}
