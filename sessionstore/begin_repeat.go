package sessionstore

import (
	"context"
	"errors"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
)

// This file serves a request that repeats an idempotency key.

// serveRepeat serves a request whose idempotency key has a receipt. It replays the events of the
// original turn, follows that turn while it runs, and takes it over if it stops midway.
func (a *admission) serveRepeat(ctx context.Context, snap *snapshot) (*Turn, error) {
	// A repeat starts no new turn, so it holds up nobody.
	a.releaseKey()
	a.sessionPlace.Leave()
	a.leaveQueue(ctx)

	original := snap.receipt
	incarnation := snap.head.Incarnation
	a.replayed = original.Seq
	for snap.head.isSession(incarnation) {
		turn := snap.head.Turn
		tookOver := a.owns(turn.Lease)
		if tookOver {
			membudget.Lead(ctx)
		}
		resumable := turn.Invocation == original.Invocation && turn.resumable()
		if err := a.replay(ctx, snap, original.Invocation, resumable); err != nil {
			return nil, err
		}
		if !resumable {
			return nil, ErrReplayed
		}
		if tookOver {
			return a.resume(ctx, snap)
		}
		var err error
		if a.watcher.isLive(turn.Lease, a.store.now()) {
			snap, err = a.awaitOriginal(ctx, a.store.newPoller(a.Session, snap.head))
		} else {
			snap, err = a.takeOver(ctx, snap)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, notFound(a.Session)
}

// awaitOriginal waits until the original turn stores another event, or stops. It returns the session as it then is.
func (a *admission) awaitOriginal(ctx context.Context, poller *headPoller) (*snapshot, error) {
	err := membudget.Park(ctx, func() error { return poller.awaitProgress(ctx, a.watcher) })
	if err != nil {
		return nil, err
	}
	return a.store.load(ctx, a.Session, a.options)
}

// takeOver tries to take the lease of an original turn that has stopped. It does not
// queue: any turn that went first would supersede the original, which could then never finish.
func (a *admission) takeOver(ctx context.Context, snap *snapshot) (*snapshot, error) {
	u := &update{store: a.store, snap: snap}
	err := u.run(ctx, func(c *change) error {
		turn := &c.head.Turn
		resumable := turn.Invocation == snap.receipt.Invocation && turn.resumable()
		if !resumable || a.watcher.isLive(turn.Lease, c.now) {
			return errUnchanged
		}
		turn.Outcome = ""
		turn.Lease = a.newLease(c.now)
		return nil
	})
	return u.snap, err
}

// resume returns the original turn, whose lease this request has taken, with the events that it has stored so far.
func (a *admission) resume(ctx context.Context, snap *snapshot) (*Turn, error) {
	events, err := a.store.wholeTurn(ctx, snap, snap.head.Turn.Invocation, snap.head.Turn.First)
	if err != nil {
		return nil, err
	}
	return a.newTurn(ctx, snap, events, true)
}

// wholeTurn is turnEvents from a turn's message on, so it finds at least that.
func (s *Store) wholeTurn(ctx context.Context, snap *snapshot, invocation string, first int64) ([]*Event, error) {
	events, err := s.turnEvents(ctx, snap, invocation, first)
	if err == nil && len(events) == 0 {
		return nil, record.Damaged(snap.key.headRecord(), errors.New("the log has no event of one of its turns"))
	}
	return events, err
}

// replay passes the original turn's new events to Replay.
// It leaves out the notice of a failure that a resume has got past, or is about to.
func (a *admission) replay(ctx context.Context, snap *snapshot, invocation string, resumable bool) error {
	if a.Replay == nil {
		return nil
	}
	events, err := a.store.turnEvents(ctx, snap, invocation, a.replayed+1)
	if err != nil {
		return err
	}
	a.replayed = snap.head.Seq
	turn := snap.head.Turn
	endedWell := turn.Invocation == invocation && (turn.Outcome == Completed || turn.Outcome == Paused)
	mirrors := &mirrorReader{store: a.store, snap: snap}
	for i, event := range events {
		isLast := i == len(events)-1
		failureStands := isLast && !resumable && !endedWell
		if event.Author == SystemAuthor && !failureStands {
			continue
		}
		event, err := mirrors.withAllValues(ctx, event)
		if err != nil {
			return err
		}
		if err := a.Replay(event); err != nil {
			return err
		}
	}
	return nil
}

// turnEvents reads an invocation's events from a seq on. Turns never interleave, so it stops where the next turn opens.
func (s *Store) turnEvents(ctx context.Context, snap *snapshot, invocation string, from int64) ([]*Event, error) {
	var own []*entry
	blobBytes := 0
	for e, err := range s.entries(ctx, snap, from, snap.head.Seq) {
		if err != nil {
			return nil, err
		}
		if e.Invocation == invocation {
			own = append(own, e)
			blobBytes += e.blobBytes()
		} else if e.OpensTurn {
			break
		}
	}
	// Reserve for all the blobs at once: they are read in batches, but the caller keeps them all.
	if err := membudget.Claim(ctx, membudget.Blobs, blobBytes); err != nil {
		return nil, err
	}
	return s.readEvents(ctx, snap, own)
}
