package functions

import (
	"context"
	"sync"
	"time"

	"github.com/hearth/hearth/agent"
)

// This file lets an instance stop without losing work. It counts the requests in flight, and
// Shutdown winds them down in three stages: refuse new requests at once, suspend turns
// after suspendAfter, and cancel whatever is left after abortAfter.

const (
	// After suspendAfter no model call or tool starts. Those that are running may still finish.
	suspendAfter = 4 * time.Second
	// abortAfter leaves time to commit before SIGKILL comes, at 10 seconds.
	abortAfter = 7500 * time.Millisecond
)

// Shutdown stops the handler within the 10 seconds that Cloud Run allows after
// SIGTERM. New requests get 503. Running turns have a few seconds to finish, then
// stop at a point that a retry can resume from, and release their sessions. It
// returns once every request has ended, or when ctx does.
func (h *Handler) Shutdown(ctx context.Context) error { return h.drain.run(ctx) }

// enter counts a request as in flight until it calls leave, or refuses it if a shutdown has begun.
// The last request to leave runs Config.Flush, since the platform may then freeze the instance.
func (h *Handler) enter(ctx context.Context) (leave func(), err error) {
	if !h.drain.enter() {
		return nil, agent.ErrSuspended
	}
	h.working.Add(1)
	return func() {
		defer h.drain.leave() // Shutdown waits for the flush too.
		stillWorking := h.working.Add(-1)
		if stillWorking == 0 && h.config.Flush != nil {
			h.config.Flush(context.WithoutCancel(ctx))
		}
	}, nil
}

// detach returns a context for work that must go on if the client disconnects.
// Only the timeout or a shutdown ends it.
func (h *Handler) detach(ex *exchange, timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ex.ctx), timeout)
	ctx, release := h.drain.withAbort(ctx)
	return ctx, func() {
		release()
		cancel()
	}
}

// A drain counts the requests in flight, and signals each stage of a shutdown to them.
type drain struct {
	// suspend closes suspended, which each turn is given as its agent.Request.Suspend.
	suspended chan struct{}
	suspend   func()
	// abort ends aborted, and with it every context from withAbort.
	aborted context.Context
	abort   context.CancelCauseFunc

	mu       sync.Mutex
	stopping bool
	inFlight int
	// drained is closed once the handler is stopping and no request is in flight.
	drained chan struct{}
}

func newDrain() *drain {
	d := &drain{suspended: make(chan struct{}), drained: make(chan struct{})}
	d.suspend = sync.OnceFunc(func() { close(d.suspended) })
	d.aborted, d.abort = context.WithCancelCause(context.Background())
	return d
}

// enter counts a request, which must later call leave. It returns false if the handler is stopping.
func (d *drain) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopping {
		return false
	}
	d.inFlight++
	return true
}

func (d *drain) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inFlight--
	if d.stopping && d.inFlight == 0 {
		close(d.drained)
	}
}

// withAbort returns a context that also ends when a shutdown runs out of time, and a function that releases it.
func (d *drain) withAbort(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stopWatching := context.AfterFunc(d.aborted, func() { cancel(agent.ErrSuspended) })
	return ctx, func() {
		stopWatching()
		cancel(nil)
	}
}

// run goes through the stages of a shutdown, until no request is in flight or ctx ends.
func (d *drain) run(ctx context.Context) error {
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

func (d *drain) refuseNewRequests() {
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
