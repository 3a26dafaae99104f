package sessionstore

import (
	"context"
	"time"
)

// keepLease renews the lease a third of the way through. In between it reads the
// head, which costs less than a write, so that a cancel from another instance is
// felt within about a second. Errors can wait: the next look or commit meets them again.
func (t *Turn) keepLease(ctx context.Context) {
	defer close(t.keeperDone)
	renewAfter := t.store.lease / 3
	interval := min(renewAfter, max(t.store.lease/15, 250*time.Millisecond))
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-t.alert:
		}
		select {
		case <-ctx.Done():
			return
		case t.writer <- struct{}{}:
		}
		if snap := t.latest(); t.store.now().Sub(snap.head.Turn.Lease.Renewed) > renewAfter-interval/2 {
			_, _ = t.update(ctx, func(*change) error { return nil })
		} else if h, err := t.store.loadHead(ctx, snap.key); err == nil {
			_ = t.verify(h)
		}
		<-t.writer
	}
}
