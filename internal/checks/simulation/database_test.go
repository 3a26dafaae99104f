package simulation

import (
	"context"
	"sync"
	"testing"

	"github.com/hearth/hearth/sessionstore/backend"
)

// A database runs a backend's calls outside the bubble, so that a real driver keeps
// its own clock and goroutines. The fake clock stands still while it does.
type database struct {
	backend.Backend
	ctx  context.Context
	mu   sync.Mutex
	work chan func()
	done chan struct{}
}

func newDatabase(t *testing.T, b backend.Backend) *database {
	d := &database{Backend: b, ctx: t.Context(), work: make(chan func()), done: make(chan struct{})}
	go func() {
		for call := range d.work {
			call()
			d.done <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(d.work) })
	return d
}

func (d *database) outside(call func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.work <- call
	<-d.done
}

func (d *database) Load(_ context.Context, query backend.Query) (result backend.Result, err error) {
	d.outside(func() { result, err = d.Backend.Load(d.ctx, query) })
	return result, err
}

func (d *database) Commit(_ context.Context, writes []backend.Write) (versions []backend.Version, err error) {
	d.outside(func() { versions, err = d.Backend.Commit(d.ctx, writes) })
	return versions, err
}
