package functions

import (
	"context"
	"sync"
	"time"

	"github.com/hearth/hearth/agent"
)

const (
	// After suspendAfter no model call or tool starts, and those that are running may still finish.
	suspendAfter = 4 * time.Second
	// abortAfter leaves time to commit before SIGKILL comes, at 10 seconds.
	abortAfter = 7500 * time.Millisecond
)

// Shutdown stops the handler within the 10 seconds that Cloud Run allows after
// SIGTERM. New requests get 503. Running turns have a few seconds to finish, then
// stop at a point that a retry can resume from, and release their sessions. It
// returns once every request has ended, or when ctx does.
func (h *Handler) Shutdown(ctx context.Context) error { return h.drain.run(ctx) }

// enter admits a request to the instance. The last one to leave flushes, since the instance may then be frozen.
func (h *Handler) enter(ctx context.Context) (leave func(), err error) {
	if !h.drain.enter() {
		return nil, agent.ErrSuspended
	}
	h.working.Add(1)
	return func() {
		defer h.drain.leave()
		if h.working.Add(-1) == 0 && h.config.Flush != nil {
			h.config.Flush(context.WithoutCancel(ctx))
		}
	}, nil
}

// detach returns a context for work that a client's leaving should not stop.
func (h *Handler) detach(x *exchange, timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), timeout)
	ctx, release := h.drain.bind(ctx)
	return ctx, func() {
		release()
		cancel()
	}
}

// A drain counts the requests in flight, and winds them down in stages.
type drain struct {
	suspended chan struct{}
	suspend   func()
	aborted   context.Context
	abort     context.CancelCauseFunc

	mu       sync.Mutex
	closed   bool
	inFlight int
	idle     chan struct{}
}

func newDrain() *drain {
	d := &drain{suspended: make(chan struct{}), idle: make(chan struct{})}
	d.suspend = sync.OnceFunc(func() { close(d.suspended) })
	d.aborted, d.abort = context.WithCancelCause(context.Background())
	return d
}

// enter admits a request, which must then leave, unless the handler is stopping.
func (d *drain) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.inFlight++
	}
	return !d.closed
}

func (d *drain) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.inFlight--; d.inFlight == 0 && d.closed {
		close(d.idle)
	}
}

// bind returns a context that also ends when the drain runs out of time.
func (d *drain) bind(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	unbind := context.AfterFunc(d.aborted, func() { cancel(agent.ErrSuspended) })
	return ctx, func() {
		unbind()
		cancel(nil)
	}
}

func (d *drain) run(ctx context.Context) error {
	d.mu.Lock()
	if !d.closed && d.inFlight == 0 {
		close(d.idle)
	}
	d.closed = true
	d.mu.Unlock()
	defer time.AfterFunc(suspendAfter, d.suspend).Stop()
	defer time.AfterFunc(abortAfter, func() { d.abort(nil) }).Stop()
	select {
	case <-d.idle:
		return nil
	case <-ctx.Done():
		d.abort(nil)
		return ctx.Err()
	}
}
