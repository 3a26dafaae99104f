package storetest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hearth/hearth/sessionstore/backend"
)

// A tap is an instance's connection, on which a test can count reads and step into commits.
type tap struct {
	db    backend.Backend
	reads atomic.Int64
	hook  atomic.Pointer[hook]
}

// A countingTap is the tap of a backend that is a ConditionalCounter.
type countingTap struct{ *tap }

func (countingTap) CountsOnCondition() {}

// A hook stands in for a commit. send makes the real one.
type hook func(send commitFunc) ([]backend.Version, error)

type commitFunc func() ([]backend.Version, error)

// errCrash ends an operation at once, since a Store does not retry an error that it does not know.
var errCrash = errors.New("the instance crashed")

func (t *tap) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result, err := t.db.Load(ctx, query)
	t.reads.Add(int64(len(result.Records)))
	for _, records := range result.Scans {
		t.reads.Add(int64(len(records)))
	}
	return result, err
}

func (t *tap) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	if h := t.hook.Load(); h != nil {
		// A commit that is on its way does not stop when its caller gives up.
		return (*h)(func() ([]backend.Version, error) { return t.db.Commit(context.WithoutCancel(ctx), writes) })
	}
	return t.db.Commit(ctx, writes)
}

func (t *tap) Close() error { return nil }

// intercept passes the commits from now on to f, numbered from 0.
func (t *tap) intercept(f func(n int, send commitFunc) ([]backend.Version, error)) {
	var count atomic.Int64
	h := hook(func(send commitFunc) ([]backend.Version, error) { return f(int(count.Add(1)-1), send) })
	t.hook.Store(&h)
}

// beforeCommit calls f just before the commit with the given number is sent.
func (t *tap) beforeCommit(at int, f func()) {
	t.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
		if n == at {
			f()
		}
		return send()
	})
}

// crashAfter lets some commits through and no more.
func (t *tap) crashAfter(commits int) {
	t.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
		if n >= commits {
			return nil, errCrash
		}
		return send()
	})
}

// nextCommit returns a channel that is closed once a commit has been applied.
func (t *tap) nextCommit() <-chan struct{} {
	applied := make(chan struct{})
	signal := sync.OnceFunc(func() { close(applied) })
	t.intercept(func(_ int, send commitFunc) ([]backend.Version, error) {
		versions, err := send()
		if err == nil {
			signal()
		}
		return versions, err
	})
	return applied
}
