package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/retry"
)

// A claim is a lease on a session or a place in its queue. It lapses unless its
// owner renews it. Clocks decide only when to give up on an owner: one that is
// wrongly taken for dead finds its next commit refused.
type claim struct {
	Owner   string        `json:"owner"`
	Renewed time.Time     `json:"renewed"`
	Term    time.Duration `json:"term"`
}

// An claimWatcher judges claims over the course of a wait. It also counts a term on
// its own clock, so that an owner whose clock ran ahead holds nothing longer.
type claimWatcher map[string]sighting

type sighting struct {
	renewed, firstSeen time.Time
}

func (o claimWatcher) isLive(c claim, now time.Time) bool {
	if c.Owner == "" || !now.Before(c.Renewed.Add(c.Term)) {
		return false
	}
	seen, ok := o[c.Owner]
	if !ok || !seen.renewed.Equal(c.Renewed) {
		seen = sighting{c.Renewed, now}
		o[c.Owner] = seen
	}
	return now.Sub(seen.firstSeen) < c.Term
}

// checkLease is the fence: it stops the turn unless the head still names it as the holder.
func (t *Turn) checkLease(h head) error {
	var err error
	switch {
	case !h.visible() || h.Incarnation != t.incarnation:
		err = notFound(t.latest().key)
	case h.Turn.Lease.Owner == t.owner && h.Cancelled == t.invocation:
		// A cancel is waiting for the results that the turn has, so its work stops and its commits go on.
		t.stop(ErrCancelled)
		return nil
	case h.Turn.Lease.Owner == t.owner:
		return nil
	case h.Cancelled == t.invocation:
		err = ErrCancelled
	default:
		err = ErrLeaseLost
	}
	t.release(err)
	return err
}

// renewLease renews the lease a third of the way through. In between it reads the
// head, which costs less than a write, so that a cancel from another instance is
// felt within about a second. Errors can wait: the next look or commit meets them again.
func (t *Turn) renewLease(ctx context.Context) {
	defer close(t.renewerDone)
	renewAfter := t.store.lease / 3
	interval := min(renewAfter, max(t.store.lease/15, 250*time.Millisecond))
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-t.checkNow:
		}
		select {
		case <-ctx.Done():
			return
		case t.commitLock <- struct{}{}:
		}
		if snap := t.latest(); t.store.now().Sub(snap.head.Turn.Lease.Renewed) > renewAfter-interval/2 {
			_, _ = t.update(ctx, func(*change) error { return nil })
		} else if h, err := t.store.loadHead(ctx, snap.key); err == nil {
			_ = t.checkLease(h)
		}
		<-t.commitLock
	}
}

// alertTurn makes a turn that runs in this process look at its lease now.
func (s *Store) alertTurn(key Key) {
	if turn, ok := s.running.Load(key); ok {
		select {
		case turn.(*Turn).checkNow <- struct{}{}:
		default:
		}
	}
}

// Turns wait in two lines. Within a process they wait in arrival order, and only
// the first looks at the store. That one holds a claim in the head's queue, so
// a busy process cannot keep the session from the others.

// queueTerm is how long a dead waiter can hold up the queue.
func (s *Store) queueTerm() time.Duration { return min(s.lease, 3*time.Second) }

func (a *admission) busy() error { return &BusyError{RetryAfter: time.Second} }

// awaitLocalTurns waits for this process's earlier turns on the session.
func (a *admission) awaitLocalTurns(ctx context.Context) error {
	if a.sessionPlace.AtFront() {
		return nil
	}
	if a.OnBusy == Reject {
		return a.busy()
	}
	return waitParked(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithDeadlineCause(ctx, a.deadline, a.busy())
		defer cancel()
		return a.sessionPlace.Wait(ctx)
	})
}

// awaitSameKey waits for this process's earlier requests with the same idempotency key.
func (a *admission) awaitSameKey(ctx context.Context) error {
	if a.keyPlace.AtFront() {
		return nil
	}
	return waitParked(ctx, a.keyPlace.Wait)
}

// waitParked waits for other turns, and meanwhile leaves them the room that storing the message will take.
func waitParked(ctx context.Context, wait func(context.Context) error) error {
	if err := membudget.Park(ctx, func() error { return wait(ctx) }); err != nil {
		return err
	}
	return membudget.Resume(ctx)
}

// mustWait reports whether a live claim comes before this request's.
func (a *admission) mustWait(h head, now time.Time) bool {
	blocked := a.watcher.isLive(h.Turn.Lease, now)
	for _, waiter := range h.Queue {
		if waiter.Owner == a.owner {
			break
		}
		blocked = a.watcher.isLive(waiter, now) || blocked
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

// awaitOtherInstances polls the head alone, until there is a reason to try again.
func (a *admission) awaitOtherInstances(ctx context.Context) error {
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
	_, _ = a.store.update(ctx, a.Session, loadOptions{}, func(c *change) error {
		i := slices.IndexFunc(c.head.Queue, func(q claim) bool { return q.Owner == a.owner })
		if i < 0 {
			return errUnchanged
		}
		c.head.Queue = slices.Delete(c.head.Queue, i, i+1)
		return nil
	})
}

// cancelGrace is how long a cancel waits for results that a turn holds. A runner stores them within a quarter of that.
const cancelGrace = time.Second

// Cancel ends the session's running turn, wherever it runs, and reports whether
// there was one. The session is free when it returns: the turn can commit nothing
// more, and its context ends when it next looks at its lease.
//
// If the turn is running several calls, some may have returned. It is then asked
// to stop, and given up to a second to store their results.
func (s *Store) Cancel(ctx context.Context, key Key) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	x := &cancellation{store: s, key: key, id: rand.Text()}
	defer s.alertTurn(key)
	u, err := x.update(ctx, x.endOrAsk)
	if err != nil {
		return false, err
	}
	if len(u.placed) > 0 {
		return x.first, nil
	}
	first := u.snap.head.Turn.Canceller == x.id
	if !x.stillRunning(u.snap.head) {
		return first, nil
	}
	// The turn is stopping now, so see it through even if the caller leaves.
	ctx = context.WithoutCancel(ctx)
	s.alertTurn(key)
	x.awaitEnd(ctx)
	_, err = x.update(ctx, x.force)
	return first && err == nil, err
}

// A cancellation ends one turn: the one that is the session's latest at its first look.
type cancellation struct {
	store      *Store
	key        Key
	id         string
	invocation string
	// first says that no other cancel had reached the turn before this one.
	first bool
}

// update does not wait for room, which the very turn that it stops may hold.
func (x *cancellation) update(ctx context.Context, step func(*change) error) (*update, error) {
	done := membudget.Urgent(ctx)
	defer done()
	return x.store.update(ctx, x.key, loadOptions{pages: 1}, step)
}

func (x *cancellation) stillRunning(h head) bool {
	return h.visible() && h.Turn.running() && h.Turn.Invocation == x.invocation
}

// endOrAsk ends the turn, or asks it to end if it may hold results.
func (x *cancellation) endOrAsk(c *change) error {
	if !c.head.visible() {
		return notFound(x.key)
	}
	if x.invocation == "" {
		x.invocation = c.head.Turn.Invocation
	}
	if !x.stillRunning(c.head) {
		return errUnchanged
	}
	canceller := cmp.Or(c.head.Turn.Canceller, x.id)
	x.first = canceller == x.id
	holderLives := (claimWatcher{}).isLive(c.head.Turn.Lease, c.now)
	if !holderLives || !c.head.runsSeveralCalls() {
		return c.endTurn(Cancelled)
	}
	c.head.Cancelled, c.head.Turn.Canceller = x.invocation, canceller
	return nil
}

// awaitEnd returns when the turn has ended, or has had its time.
func (x *cancellation) awaitEnd(ctx context.Context) {
	ctx, release := context.WithTimeout(ctx, cancelGrace)
	defer release()
	pacer := retry.NewPacer(10*time.Millisecond, 100*time.Millisecond)
	for pacer.Pause(ctx) == nil {
		h, err := x.store.loadHead(ctx, x.key)
		if err != nil || !x.stillRunning(h) {
			return
		}
	}
}

func (x *cancellation) force(c *change) error {
	if !x.stillRunning(c.head) {
		return errUnchanged
	}
	return c.endTurn(Cancelled)
}

// runsSeveralCalls reports whether the running turn has two calls open that began together.
func (h head) runsSeveralCalls() bool {
	together := map[int64]bool{}
	for _, call := range h.Open {
		if call.Invocation != h.Turn.Invocation {
			continue
		}
		if together[call.Seq] {
			return true
		}
		together[call.Seq] = true
	}
	return false
}
