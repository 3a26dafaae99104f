package membudget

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

// Urgent says that, until done is called, the request does brief work which stops others, and so must
// not wait for the room that they hold. Such work is not charged for a large state, and decodes one in turn.
func Urgent(ctx context.Context) (done func()) {
	a := accountOf(ctx)
	if a == nil {
		return func() {}
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.urgent = true
	return func() { a.pool.endUrgency(a) }
}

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
	return nil
}

func (p *Pool) endUrgency(a *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.hasSpare {
		<-p.spare
	}
	a.urgent, a.hasSpare = false, false
}
