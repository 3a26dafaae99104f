// Package budget keeps the large bodies and stored data that requests hold at once within an instance's memory.
package budget

import (
	"context"
	"errors"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// freeBytes is what any request may hold without asking.
	freeBytes = 256 << 10
	// copies is about how many times a turn holds its data, as it is decoded, stored and sent to the model.
	copies       = 24
	assumedLimit = 400 << 20
	patience     = 30 * time.Second
)

// ErrFull means that a request waited too long for room.
var ErrFull = errors.New("the instance is busy with other large requests")

// A Pool is the room that one server's requests share.
type Pool struct {
	room *semaphore.Weighted
	// pass lets one request at a time go past the room, so that the largest fits and no two wait for each other.
	pass chan struct{}
}

// NewPool sizes a pool by GOMEMLIMIT or, without that, for an instance of 512 MiB.
func NewPool() *Pool {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		limit = assumedLimit
	}
	return &Pool{semaphore.NewWeighted(limit / copies), make(chan struct{}, 1)}
}

// A Use is a kind of data. A request is charged for its peak of each.
type Use int

// The uses.
const (
	Body Use = iota
	Pages
	Blobs
	// Reply is encoded JSON that is held for the client.
	Reply
	uses
)

type account struct {
	*Pool
	mu     sync.Mutex
	peaks  [uses]int64
	held   int64
	passed bool
}

type accountKey struct{}

// Open gives a request its account. Call release when the request ends.
func (p *Pool) Open(ctx context.Context) (_ context.Context, release func()) {
	a := &account{Pool: p}
	return context.WithValue(ctx, accountKey{}, a), func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.room.Release(a.held); a.passed {
			<-a.pass
		}
		a.held, a.passed = 0, true // Whatever outlives the request is not charged.
	}
}

// Claim waits until the request may hold so many bytes. With no account, it always may.
func Claim(ctx context.Context, use Use, bytes int) error {
	a, ok := ctx.Value(accountKey{}).(*account)
	if !ok {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.peaks[use] = max(a.peaks[use], int64(bytes))
	more := a.peaks[Body] + a.peaks[Pages] + a.peaks[Blobs] - freeBytes - a.held
	for start := time.Now(); !a.passed && more > 0; {
		if a.room.TryAcquire(more) {
			a.held += more
			break
		} else if time.Since(start) > patience {
			return ErrFull
		}
		select {
		case a.pass <- struct{}{}:
			a.passed = true
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
