// Package drain lets an instance stop without losing work. It counts the requests in flight, and winds them down
// in three stages: refuse new ones at once, suspend turns after suspendAfter, and cancel whatever is left after abortAfter.
package drain

import (
	"context"
	"sync"
	"time"
)

const (
	// After suspendAfter no model call or tool starts. Those that are running may still finish.
	suspendAfter = 4 * time.Second
	// abortAfter leaves time to commit before SIGKILL comes, at 10 seconds.
	abortAfter = 7500 * time.Millisecond
)

// A Drain counts the requests in flight, and signals each stage of a shutdown to them.
type Drain struct {
	// suspend closes suspended, which each turn is given as its agent.Request.Suspend.
	suspended chan struct{}
	suspend   func()
	// abort ends aborted, and with it every context from WithAbort.
	aborted context.Context
	abort   context.CancelCauseFunc
	cause   error

	mu       sync.Mutex
	stopping bool
	inFlight int
	// drained is closed once the instance is stopping and no request is in flight.
	drained chan struct{}
}

// New returns a Drain. cause is why the contexts of WithAbort end.
func New(cause error) *Drain {
	d := &Drain{cause: cause, suspended: make(chan struct{}), drained: make(chan struct{})}
	d.suspend = sync.OnceFunc(func() { close(d.suspended) })
	d.aborted, d.abort = context.WithCancelCause(context.Background())
	return d
}

// Enter counts a request, which must later call Leave. It returns false if the instance is stopping.
func (d *Drain) Enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopping {
		return false
	}
	d.inFlight++
	return true
}

// Leave ends what Enter began.
func (d *Drain) Leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inFlight--
	if d.stopping && d.inFlight == 0 {
		close(d.drained)
	}
}

// WithAbort returns a context that also ends when a shutdown runs out of time, and a function that releases it.
func (d *Drain) WithAbort(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stopWatching := context.AfterFunc(d.aborted, func() { cancel(d.cause) })
	return ctx, func() {
		stopWatching()
		cancel(nil)
	}
}

// Run goes through the stages of a shutdown, until no request is in flight or ctx ends.
func (d *Drain) Run(ctx context.Context) error {
	d.refuseNewRequests()
	suspendTimer := time.AfterFunc(suspendAfter, d.suspend)
	defer suspendTimer.Stop()
	abortTimer := time.AfterFunc(abortAfter, func() { d.abort(nil) })
	defer abortTimer.Stop()
	select {
	case <-d.drained:
		return nil
	case <-ctx.Done():
		d.abort(nil)
		return ctx.Err()
	}
}

func (d *Drain) refuseNewRequests() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopping {
		return
	}
	d.stopping = true
	if d.inFlight == 0 {
		close(d.drained)
	}
}

// Suspended is closed when turns should stop at their next safe point.
func (d *Drain) Suspended() <-chan struct{} { return d.suspended }

// Stopping reports whether Run has been called.
func (d *Drain) Stopping() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stopping
}
