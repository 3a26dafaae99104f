package main

// This file counts a store's traffic: at the emulator's proxy, or around a backend that has none.

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/sessionstore/backend"
)

// count runs some work, and returns its traffic to Firestore. That includes what a server goes on to do after its reply.
func (r *rig) count(work func() error) (proxy.Counts, error) {
	r.cloud.Proxy.Reset()
	err := work()
	return r.settledCounts(), err
}

// countTrips is count with a steady figure for RoundTrips, which are those that the work waited for.
//
// It holds each call for far longer than a server takes to send the next. So calls that are sent together always
// overlap, and are one trip. A call that is sent after another's reply never overlaps it, and is a second trip.
func (r *rig) countTrips(work func() error) (proxy.Counts, error) {
	r.settledCounts()
	restore := r.cloud.Proxy.Inject(proxy.Fault{Delay: 100 * time.Millisecond})
	defer restore()
	trips := 0
	counts, err := r.count(func() error {
		err := work()
		trips = r.cloud.Proxy.Counts().RoundTrips
		restore()
		return err
	})
	counts.RoundTrips = trips
	return counts, err
}

// settledCounts returns the proxy's counts once they have stood still for a moment.
func (r *rig) settledCounts() proxy.Counts {
	for {
		before := r.cloud.Proxy.Counts()
		time.Sleep(30 * time.Millisecond)
		if r.cloud.Proxy.Counts() == before {
			return before
		}
	}
}

func kilobytes(bytes int) float64 { return float64(bytes) / 1000 }

// A trafficCounter counts reads as Firestore bills them: one for each record, and one for a scan that finds none.
type trafficCounter struct {
	backend.Backend
	calls, reads, writes atomic.Int64
}

func (c *trafficCounter) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result, err := c.Backend.Load(ctx, query)
	c.calls.Add(1)
	c.reads.Add(int64(len(result.Records)))
	for _, records := range result.Scans {
		c.reads.Add(int64(max(len(records), 1)))
	}
	return result, err
}

func (c *trafficCounter) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	c.calls.Add(1)
	c.writes.Add(int64(len(writes)))
	return c.Backend.Commit(ctx, writes)
}

// measure runs a function, and returns its traffic. It takes each call for a round trip.
func (c *trafficCounter) measure(f func()) proxy.Counts {
	c.calls.Store(0)
	c.reads.Store(0)
	c.writes.Store(0)
	f()
	return proxy.Counts{RoundTrips: int(c.calls.Load()), Reads: int(c.reads.Load()), Writes: int(c.writes.Load())}
}
