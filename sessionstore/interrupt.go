package sessionstore

import (
	"context"
	"slices"
	"sync"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/record"
)

// This file lets a newer message interrupt a turn.
//
// A request with Interrupt takes nothing by force. It waits like any other, and the turn ahead sees it
// waiting and gives way at a safe point. If the request gives up first, the turn goes on.
// It has a claim in the head's queue even behind a turn of its own process, so that a burst keeps its order across processes.

// interrupters holds, for each session, this process's requests that wait with Interrupt, oldest first.
type interrupters struct {
	mu      sync.Mutex
	waiting map[Key][]*admission
}

func (in *interrupters) add(a *admission) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.waiting == nil {
		in.waiting = map[Key][]*admission{}
	}
	in.waiting[a.Session] = append(in.waiting[a.Session], a)
}

func (in *interrupters) remove(a *admission) {
	in.mu.Lock()
	defer in.mu.Unlock()
	rest := slices.DeleteFunc(in.waiting[a.Session], func(other *admission) bool { return other == a })
	in.waiting[a.Session] = rest
	if len(rest) == 0 {
		delete(in.waiting, a.Session)
	}
}

// latest returns the interrupterName of the last to come, or "" if no request waits to interrupt.
func (in *interrupters) latest(key Key) string {
	in.mu.Lock()
	defer in.mu.Unlock()
	waiting := in.waiting[key]
	if len(waiting) == 0 {
		return ""
	}
	return waiting[len(waiting)-1].interrupterName()
}

// own reports whether a place in the head's queue is that of one of them.
func (in *interrupters) own(key Key, c claim) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.waiting[key], func(a *admission) bool { return a.owns(c) })
}

// interrupts reports whether the request asks the turns ahead of it to give way.
func (a *admission) interrupts() bool {
	return a.interrupting || a.OnBusy == Interrupt && !a.wouldBeRefused
}

// interrupterName is the same for the requests that share an idempotency key, so that a double send does not interrupt itself.
func (a *admission) interrupterName() string {
	if a.IdempotencyKey == "" {
		return a.owner
	}
	return record.Digest([]byte(a.IdempotencyKey))
}

// startInterrupting is called once the request knows that it must wait, and is no repeat.
func (a *admission) startInterrupting() {
	if a.interrupting || !a.interrupts() {
		return
	}
	a.interrupting = true
	a.store.interrupters.add(a)
	a.store.alertTurn(a.Session)
}

func (a *admission) stopInterrupting() {
	if a.interrupting {
		a.interrupting = false
		a.store.interrupters.remove(a)
	}
}

// interrupterWaits reports whether any request waits to interrupt. The head's queue has only live claims by now.
func (a *admission) interrupterWaits(c *change) bool {
	elsewhere := slices.ContainsFunc(c.head.Queue, func(waiter claim) bool { return waiter.Interrupts != "" })
	return elsewhere || a.store.interrupters.latest(a.Session) != ""
}

// disarmRepeats is for a request whose turn opens. Its repeats in other processes have nothing left to interrupt for.
func (a *admission) disarmRepeats(c *change) {
	for i, waiter := range c.head.Queue {
		if waiter.Interrupts == a.interrupterName() {
			c.head.Queue[i].Interrupts = ""
		}
	}
}

// noteInterrupters looks for a request that interrupts, and if there is one, ends the contexts of UntilInterrupted.
func (t *Turn) noteInterrupters(h head) {
	asked := slices.ContainsFunc(h.Queue, func(waiter claim) bool { return t.yieldsTo(waiter.Interrupts) && waiter.isLive(t.store.now()) })
	t.mu.Lock()
	t.askedToYield = asked
	t.mu.Unlock()
	t.cancelIfInterrupted()
}

func (t *Turn) cancelIfInterrupted() {
	if !inside.Of(t).Interrupted() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cancel := range t.interruptible {
		cancel(ErrInterrupted)
	}
}

// Interrupted reports whether a request with Interrupt waits for the session. The turn should then store
// the results of its running tools, and End as Interrupted. One in another process shows within about a second.
func (t turnInside) Interrupted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.askedToYield || t.yieldsTo(t.store.interrupters.latest(t.snap.key))
}

func (t *Turn) yieldsTo(name string) bool { return name != "" && name != t.interrupterName }

// UntilInterrupted returns a context for work that can be dropped. It ends with ErrInterrupted once Interrupted is true.
func (t turnInside) UntilInterrupted(parent context.Context) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	t.mu.Lock()
	if t.interruptible == nil {
		t.interruptible = map[context.Context]context.CancelCauseFunc{}
	}
	t.interruptible[ctx] = cancel
	t.mu.Unlock()
	t.cancelIfInterrupted()
	return ctx, func() {
		cancel(nil)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.interruptible, ctx)
	}
}
