package sessionstore

import (
	"context"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/retry"
)

// Turns wait in two lines. Within a process they wait in arrival order, and only
// the first looks at the store. That one holds a claim in the head's queue, so
// a busy process cannot keep the session from the others.

// queueTerm is how long a dead waiter can hold up the queue.
func (s *Store) queueTerm() time.Duration { return min(s.lease, 3*time.Second) }

func (a *admission) busy() error { return &BusyError{RetryAfter: time.Second} }

// awaitPlace waits for this process's earlier turns on the session.
func (a *admission) awaitPlace(ctx context.Context) error {
	if a.place.AtFront() {
		return nil
	}
	if a.OnBusy == Reject {
		return a.busy()
	}
	return standBy(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithDeadlineCause(ctx, a.deadline, a.busy())
		defer cancel()
		return a.place.Wait(ctx)
	})
}

// awaitTwin waits for this process's earlier requests with the same idempotency key.
func (a *admission) awaitTwin(ctx context.Context) error {
	if a.twin.AtFront() {
		return nil
	}
	return standBy(ctx, a.twin.Wait)
}

// standBy waits for other turns, and meanwhile leaves them the room that storing the message will take.
func standBy(ctx context.Context, wait func(context.Context) error) error {
	if err := membudget.Park(ctx, func() error { return wait(ctx) }); err != nil {
		return err
	}
	return membudget.Resume(ctx)
}

// mustWait reports whether a live claim comes before this request's.
func (a *admission) mustWait(h head, now time.Time) bool {
	blocked := a.observer.live(h.Turn.Lease, now)
	for _, waiter := range h.Queue {
		if waiter.Owner == a.owner {
			break
		}
		blocked = a.observer.live(waiter, now) || blocked
	}
	return blocked
}

func (a *admission) queueClaimFresh(h head, now time.Time) bool {
	return slices.ContainsFunc(h.Queue, func(q claim) bool { return q.Owner == a.owner && now.Sub(q.Renewed) < q.Term/3 })
}

func (a *admission) joinQueue(c *change) error {
	if a.OnBusy == Reject || time.Now().After(a.deadline) {
		return a.busy()
	}
	a.queued = true
	if a.queueClaimFresh(c.head, c.now) {
		return errUnchanged
	}
	own := claim{a.owner, c.now, a.store.queueTerm()}
	if i := slices.IndexFunc(c.head.Queue, func(q claim) bool { return q.Owner == a.owner }); i >= 0 {
		c.head.Queue[i] = own
	} else {
		c.head.Queue = append(c.head.Queue, own)
	}
	return nil
}

// awaitSession polls the head alone, until there is a reason to try again.
func (a *admission) awaitSession(ctx context.Context) error {
	for pacer := retry.NewPacer(10*time.Millisecond, min(200*time.Millisecond, a.store.queueTerm()/5)); ; {
		if err := pacer.Pause(ctx); err != nil {
			return err
		}
		h, err := a.store.loadHead(ctx, a.Session)
		if err != nil {
			return err
		}
		if now := a.store.now(); !a.mustWait(h, now) || !a.queueClaimFresh(h, now) || time.Now().After(a.deadline) {
			return nil
		}
	}
}

// leaveQueue spares those behind a wait. If it fails, the claim lapses by itself.
func (a *admission) leaveQueue(ctx context.Context) {
	if !a.queued {
		return
	}
	a.queued = false
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = a.store.update(ctx, a.Session, reach{}, func(c *change) error {
		i := slices.IndexFunc(c.head.Queue, func(q claim) bool { return q.Owner == a.owner })
		if i < 0 {
			return errUnchanged
		}
		c.head.Queue = slices.Delete(c.head.Queue, i, i+1)
		return nil
	})
}
