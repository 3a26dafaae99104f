package sessionstore

import (
	"context"

	"github.com/hearth/hearth/internal/base/membudget"
)

// repeat serves a request whose key is known: it replays, follows, and at last may resume.
func (a *admission) repeat(ctx context.Context, snap *snapshot) (*Turn, error) {
	first, incarnation := snap.receipt, snap.head.Incarnation
	a.replayed = first.Seq
	for {
		if snap.head.Incarnation != incarnation || !snap.head.visible() {
			return nil, notFound(a.Session)
		}
		turn := snap.head.Turn
		ours := turn.Lease.Owner == a.owner
		if ours {
			membudget.Lead(ctx)
		}
		resumable := turn.Invocation == first.Invocation && turn.resumable()
		if err := a.replay(ctx, snap, first.Invocation, resumable); err != nil {
			return nil, err
		}
		var err error
		switch {
		case !resumable:
			return nil, ErrReplayed
		case ours:
			return a.resume(ctx, snap)
		case a.observer.live(turn.Lease, a.store.now()):
			snap, err = a.awaitOriginal(ctx, snap.head.Seq)
		default:
			snap, err = a.takeOver(ctx, snap)
		}
		if err != nil {
			return nil, err
		}
	}
}

// awaitOriginal waits for news, after a seq, of the turn that the request repeats.
func (a *admission) awaitOriginal(ctx context.Context, seq int64) (*snapshot, error) {
	err := membudget.Park(ctx, func() error { return a.store.awaitProgress(ctx, a.Session, seq, a.observer) })
	if err != nil {
		return nil, err
	}
	return a.store.load(ctx, a.Session, a.reach)
}

// takeOver tries for the lease of a turn that has stopped. It goes ahead of the
// queue, since any turn that came first would make this one impossible to finish.
func (a *admission) takeOver(ctx context.Context, snap *snapshot) (*snapshot, error) {
	u := &update{store: a.store, snap: snap}
	err := u.run(ctx, func(c *change) error {
		turn := &c.head.Turn
		if turn.Invocation != snap.receipt.Invocation || !turn.resumable() || a.observer.live(turn.Lease, c.now) {
			return errUnchanged
		}
		turn.Outcome, turn.Lease = "", a.lease(c.now)
		return nil
	})
	return u.snap, err
}

func (a *admission) resume(ctx context.Context, snap *snapshot) (*Turn, error) {
	own, err := a.store.turnEvents(ctx, snap, snap.head.Turn.Invocation, snap.head.Turn.First)
	if err != nil {
		return nil, err
	}
	return a.newTurn(ctx, snap, own, true)
}

// replay passes on the turn's events that it has not yet. It leaves out the
// notice of a failure that a resume has overtaken, or is about to.
func (a *admission) replay(ctx context.Context, snap *snapshot, invocation string, resumable bool) error {
	if a.Replay == nil {
		return nil
	}
	events, err := a.store.turnEvents(ctx, snap, invocation, a.replayed+1)
	if err != nil {
		return err
	}
	a.replayed = snap.head.Seq
	completed := snap.head.Turn.Invocation == invocation && (snap.head.Turn.Outcome == Completed || snap.head.Turn.Outcome == Paused)
	mirrors := &mirrorReader{store: a.store, snap: snap}
	for i, event := range events {
		if event.Author == SystemAuthor && (resumable || completed || i < len(events)-1) {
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

// turnEvents reads an invocation's events from a seq on. Turns never interleave,
// so they end where the next one opens.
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
	// They are read in batches, and all held.
	if err := membudget.Claim(ctx, membudget.Blobs, blobBytes); err != nil {
		return nil, err
	}
	return s.resolve(ctx, snap, own)
}
