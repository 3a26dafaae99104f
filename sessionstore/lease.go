package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/retry"
)

// This file decides who holds a session: the lease, the queue of those who wait for it, and the cancel that ends it.

// A claim is a lease on a session, a place in its queue, or a saver's hold on a stretch. It lapses unless
// its owner renews it. Clocks decide only when to give up on an owner, and never what is correct:
// an owner that is wrongly taken for dead finds its next commit refused.
type claim struct {
	Owner   string        `json:"owner"`
	Renewed time.Time     `json:"renewed"`
	Term    time.Duration `json:"term"`
	// Interrupts is set on the place in the queue of a request with Interrupt. It is that request's interrupterName.
	// A release without this field drops it, and the request then only waits.
	Interrupts string `json:"interrupts,omitempty"`
}

// isLive reports whether the claim has an owner, and has not lapsed by its owner's clock.
func (c claim) isLive(now time.Time) bool {
	return c.Owner != "" && c.Term > 0 && now.Before(c.Renewed.Add(c.Term))
}

// A claimWatcher judges claims over the course of a wait, and remembers by owner when it first saw each renewal.
// It counts the term on its own clock too, so that an owner whose clock ran ahead holds nothing for longer.
type claimWatcher map[string]sighting

type sighting struct {
	renewed, firstSeen time.Time
}

// isLive reports whether a claim still holds, by its owner's clock and by this process's.
func (w claimWatcher) isLive(c claim, now time.Time) bool {
	if !c.isLive(now) {
		return false
	}
	seen, ok := w[c.Owner]
	if !ok || !seen.renewed.Equal(c.Renewed) {
		seen = sighting{renewed: c.Renewed, firstSeen: now}
		w[c.Owner] = seen
	}
	return now.Sub(seen.firstSeen) < c.Term
}

// checkLease is the fence. It stops the turn, and returns the reason, unless the head still names it as the holder.
//
// Turn.update calls it on the head that each commit is conditional on, so a turn that was replaced can write nothing.
func (t *Turn) checkLease(h head) error {
	if err := t.whyLost(h); err != nil {
		t.release(err)
		return err
	}
	if h.Cancelled == t.invocation {
		// Stop the work but allow commits: the cancel is waiting for the results that the turn already has.
		t.stop(ErrCancelled)
	}
	t.noteInterrupters(h)
	return nil
}

// whyLost returns nil if the turn still holds the session.
func (t *Turn) whyLost(h head) error {
	switch {
	case !h.isSession(t.incarnation):
		return notFound(t.latest().key)
	case h.Turn.Lease.Owner == t.owner:
		return nil
	case h.Cancelled == t.invocation:
		return ErrCancelled
	}
	return ErrLeaseLost
}

// renewLease runs in the background for as long as the turn does. It renews the lease a third of the way
// through its term. In between it only looks at the head and the user's spending, which costs less than a write, so that
// a cancel from another instance is noticed within about a second.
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
		// Renew at the tick that is nearest to renewAfter, and not at the first one past it.
		t.renewOrCheck(ctx, renewAfter-interval/2)
		t.unlockCommits()
	}
}

// renewOrCheck renews the lease if it is older than maxAge, and otherwise checks it.
// It drops errors: a lost lease has stopped the turn already, and the next look or commit meets any other again.
func (t *Turn) renewOrCheck(ctx context.Context, maxAge time.Duration) {
	snap := t.latest()
	age := t.store.now().Sub(snap.head.Turn.Lease.Renewed)
	if age > maxAge {
		_, _ = t.update(ctx, func(*change) error { return nil })
		return
	}
	if t.poller == nil || t.poller.began != snap.head.version {
		t.poller = t.store.newPoller(snap.key, snap.head)
	}
	h, err := t.loadHeadAndSpending(ctx)
	if err != nil {
		return
	}
	_ = t.checkLease(h)
}

// alertTurn makes the session's turn check its lease now, if it runs in this process.
func (s *Store) alertTurn(key Key) {
	turn, ok := s.running.Load(key)
	if !ok {
		return
	}
	select {
	case turn.(*Turn).checkNow <- struct{}{}:
	default: // A check is already pending.
	}
}

// Waiting for a busy session.
//
// A turn waits in two queues. Within a process, turns wait in the order that they came, and only the first
// looks at the store. That one also holds a claim in the head's queue, so that a busy process cannot
// keep the session from the others.

// queueTerm is how long a dead waiter can hold up the head's queue.
func (s *Store) queueTerm() time.Duration { return min(s.lease, 3*time.Second) }

// awaitLocalTurns waits for this process's earlier turns on the session.
func (a *admission) awaitLocalTurns(ctx context.Context) error {
	if a.sessionPlace.AtFront() {
		return nil
	}
	if a.OnBusy == Reject {
		return busy()
	}
	return waitParked(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithDeadlineCause(ctx, a.deadline, busy())
		defer cancel()
		if a.interrupting {
			return a.awaitFrontOrRenewal(ctx)
		}
		return a.sessionPlace.Wait(ctx)
	})
}

var errRenewalDue = errors.New("the claim must be renewed")

// awaitFrontOrRenewal is the wait of a request that has a claim in the head's queue to keep alive meanwhile.
func (a *admission) awaitFrontOrRenewal(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, a.store.queueTerm()/3, errRenewalDue)
	defer cancel()
	err := a.sessionPlace.Wait(ctx)
	if errors.Is(err, errRenewalDue) {
		return nil
	}
	return err
}

// awaitSameKey waits for this process's earlier requests with the same idempotency key.
func (a *admission) awaitSameKey(ctx context.Context) error {
	if a.keyPlace.AtFront() {
		return nil
	}
	return waitParked(ctx, a.keyPlace.Wait)
}

// waitParked waits for other turns. Meanwhile they may use the memory that was reserved for storing this request's message.
func waitParked(ctx context.Context, wait func(context.Context) error) error {
	if err := membudget.Park(ctx, func() error { return wait(ctx) }); err != nil {
		return err
	}
	return membudget.Resume(ctx)
}

// mustWait reports whether a live claim comes before this request's: the lease, a run's claim to be resumed, or an earlier place in the queue.
func (a *admission) mustWait(h head, now time.Time) bool {
	blocked := a.watcher.isLive(h.Turn.Lease, now)
	waitsForResume := h.Turn.OfRun && a.OnBusy != Interrupt
	if waitsForResume && a.watcher.isLive(h.Turn.resumeClaim(a.store.lease/3), now) {
		blocked = true
	}
	for _, waiter := range h.Queue {
		// A request of this process that waits behind this one lends it its place, or each would wait for the other.
		if a.owns(waiter) || a.store.interrupters.own(a.Session, waiter) {
			break
		}
		// Look at every claim ahead, so that the watcher counts their terms side by side.
		if a.watcher.isLive(waiter, now) {
			blocked = true
		}
	}
	return blocked
}

// queueClaimFresh reports whether the request has a claim in the head's queue that needs no renewal yet.
func (a *admission) queueClaimFresh(h head, now time.Time) bool {
	return slices.ContainsFunc(h.Queue, func(waiter claim) bool {
		return a.owns(waiter) && now.Sub(waiter.Renewed) < waiter.Term/3
	})
}

func (a *admission) pastDeadline() bool { return time.Now().After(a.deadline) }

// joinQueue adds or renews the request's claim in the head's queue.
func (a *admission) joinQueue(c *change) error {
	if a.OnBusy == Reject || a.pastDeadline() {
		return busy()
	}
	a.queued = true
	if a.queueClaimFresh(c.head, c.now) {
		return errUnchanged
	}
	own := claim{Owner: a.owner, Renewed: c.now, Term: a.store.queueTerm()}
	if a.interrupts() {
		own.Interrupts = a.interrupterName()
	}
	i := slices.IndexFunc(c.head.Queue, a.owns)
	if i < 0 {
		c.head.Queue = append(c.head.Queue, own)
	} else {
		c.head.Queue[i] = own
	}
	return nil
}

// awaitOtherInstances polls the head alone, until there is a reason to try again.
func (a *admission) awaitOtherInstances(ctx context.Context) error {
	pacer := retry.NewPacer(10*time.Millisecond, min(200*time.Millisecond, a.store.queueTerm()/5))
	poller := a.store.newPoller(a.Session, head{})
	for {
		if err := pacer.Pause(ctx); err != nil {
			return err
		}
		h, _, err := poller.look(ctx)
		if err != nil {
			return err
		}
		now := a.store.now()
		if h.Turn.OfRun {
			a.wakeStoppedRun(h.Turn, now)
		}
		mayGo := !a.mustWait(h, now)
		mustRenew := !a.queueClaimFresh(h, now)
		if mayGo || mustRenew || a.pastDeadline() {
			return nil
		}
	}
}

// leaveQueue takes the request's claim out of the head's queue, so that those behind need not wait for it to lapse.
func (a *admission) leaveQueue(ctx context.Context) {
	if !a.queued {
		return
	}
	a.queued = false
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If this fails, the claim lapses by itself.
	_, _ = a.store.update(ctx, a.Session, loadOptions{}, func(c *change) error {
		i := slices.IndexFunc(c.head.Queue, a.owns)
		if i < 0 {
			return errUnchanged
		}
		c.head.Queue = slices.Delete(c.head.Queue, i, i+1)
		return nil
	})
}

// Cancelling a turn.

// cancelGrace is how long a cancel waits for a turn to store the results that it has. A runner needs a quarter of that.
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
	endedAtOnce := len(u.placed) > 0
	if endedAtOnce {
		return x.first, nil
	}
	askedFirst := u.snap.head.Turn.Canceller == x.id
	if !x.stillRunning(u.snap.head) {
		return askedFirst, nil
	}
	if err := x.seeThrough(ctx); err != nil {
		return false, err
	}
	return askedFirst, nil
}

// A cancellation is one call of Cancel. It ends the turn that is the session's latest at its first look, and no later one.
type cancellation struct {
	store *Store
	key   Key
	// id tells this cancel from others that race with it.
	id string
	// invocation names the turn to end. It is empty until the first look.
	invocation string
	// first says that no other cancel had reached the turn before this one.
	first bool
}

// update commits a step without waiting for memory, which the very turn that it stops may hold.
func (x *cancellation) update(ctx context.Context, step stepFunc) (*update, error) {
	done := membudget.Urgent(ctx)
	defer done()
	return x.store.update(ctx, x.key, loadOptions{pages: 1}, step)
}

func (x *cancellation) stillRunning(h head) bool {
	return h.visible() && h.Turn.running() && h.Turn.Invocation == x.invocation
}

// endOrAsk ends the turn. If the turn may hold results that it has not stored, it only asks it to end.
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
	mayHoldResults := c.head.Turn.Lease.isLive(c.now) && c.head.runsSeveralCalls()
	if !mayHoldResults {
		return c.endTurn(Cancelled)
	}
	c.head.Cancelled = x.invocation
	c.head.Turn.Canceller = canceller
	return nil
}

// seeThrough ends a turn that has been asked to end. The turn is stopping now, so it goes on even if the caller leaves.
func (x *cancellation) seeThrough(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	x.store.alertTurn(x.key)
	x.awaitEnd(ctx)
	_, err := x.update(ctx, x.force)
	return err
}

// awaitEnd returns when the turn has ended, or cancelGrace has passed.
func (x *cancellation) awaitEnd(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	pacer := retry.NewPacer(10*time.Millisecond, 100*time.Millisecond)
	for {
		if err := pacer.Pause(ctx); err != nil {
			return
		}
		h, err := x.store.loadHead(ctx, x.key)
		if err != nil {
			return
		}
		if !x.stillRunning(h) {
			return
		}
	}
}

// force ends the turn if it has not ended by itself.
func (x *cancellation) force(c *change) error {
	if !x.stillRunning(c.head) {
		return errUnchanged
	}
	return c.endTurn(Cancelled)
}

// runsSeveralCalls reports whether the running turn has two open calls from one reply of the model.
func (h head) runsSeveralCalls() bool {
	seenSeqs := map[int64]bool{}
	for _, call := range h.Open {
		if call.Invocation != h.Turn.Invocation {
			continue
		}
		if seenSeqs[call.Seq] {
			return true
		}
		seenSeqs[call.Seq] = true
	}
	return false
}
