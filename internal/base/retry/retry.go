// Package retry paces repeated attempts and polls.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Jitter is how far a pause strays from its schedule, as a share of it. A
// simulation sets it to zero, so that a seed alone decides a run.
var Jitter = 0.5

// A Pacer makes pauses that grow.
type Pacer struct {
	schedule backoff.ExponentialBackOff
}

// NewPacer returns a Pacer whose pauses grow from first to longest.
func NewPacer(first, longest time.Duration) *Pacer {
	return &Pacer{schedule: backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          1.6,
		RandomizationFactor: Jitter,
	}}
}

// Pause waits for the next interval, or returns the cause of ctx's end.
func (p *Pacer) Pause(ctx context.Context) error {
	timer := time.NewTimer(p.schedule.NextBackOff())
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Reset makes the next pause the shortest again.
func (p *Pacer) Reset() { p.schedule.Reset() }
