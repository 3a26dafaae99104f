package budget

import (
	"context"
	"time"
)

// bytesPerStateKey is for a key of stored state, which is in several maps on its way to a client.
const bytesPerStateKey = 160

// ClaimStateKeys waits until the request may decode stored state with so many keys.
func ClaimStateKeys(ctx context.Context, keys int) error {
	a := accountOf(ctx)
	if keys == 0 || a == nil {
		return nil
	}
	bytes := int64(keys) * bytesPerStateKey
	a.pool.mu.Lock()
	leads, urgent, hasSpare := a.leads, a.urgent, a.hasSpare
	a.pool.mu.Unlock()
	switch {
	case leads:
		return nil // It claimed them to get its turn, and a wait for more could cost it its lease.
	case hasSpare, urgent && bytes <= FreeBytes:
		return nil
	case urgent:
		return a.pool.takeSpare(ctx, a)
	}
	return grow(ctx, func(h *holdings) { h.working[stateKeys] = max(h.working[stateKeys], bytes) })
}

// Urgent says that the request is brief and stops others, so it must not wait for the room that
// they hold. Such requests are not charged for a large state, and decode one in turn.
func Urgent(ctx context.Context) {
	a := accountOf(ctx)
	if a == nil {
		return
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.urgent = true
}

// takeSpare waits for the spare, which the account keeps until it is closed.
func (p *Pool) takeSpare(ctx context.Context, a *account) error {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case p.spare <- struct{}{}:
	case <-timeout.C:
		return ErrFull
	case <-ctx.Done():
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a.hasSpare = true
	if a.closed {
		p.returnSpare(a)
	}
	return nil
}

func (p *Pool) returnSpare(a *account) {
	if a.hasSpare {
		a.hasSpare = false
		<-p.spare
	}
}
