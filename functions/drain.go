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
