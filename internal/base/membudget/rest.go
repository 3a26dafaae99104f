package membudget

import "context"

// Park runs wait, which waits for another request's turn. Meanwhile the request is charged only for
// what it still holds, and none waits for it to finish. It must have let go of the blobs and the state that it has read.
//
// It is ErrFull if there is no room even for that. To wait with the pass could stop the very turn that it waits for.
func Park(ctx context.Context, wait func() error) error {
	a := accountOf(ctx)
	if a == nil {
		return wait()
	}
	if err := a.pool.park(a); err != nil {
		return err
	}
	defer a.pool.unpark(a)
	return wait()
}

// Resume waits until a request that was parked may work on its data again.
func Resume(ctx context.Context) error {
	return grow(ctx, func(h *holdings) { h.resting = false })
}

// Queue says that the request is in line for a session's turn, so those that are parked may be behind it.
func Queue(ctx context.Context) {
	if a := accountOf(ctx); a != nil {
		a.pool.queue(a)
	}
}

// Lead says that the request has a session's turn, and so a lease that a wait for room could cost it.
func Lead(ctx context.Context) {
	if a := accountOf(ctx); a != nil {
		a.pool.lead(a)
	}
}

// Sending says that the request is about to wait for its client. Until its next Claim it is charged only for what it still holds.
func Sending(ctx context.Context) {
	shrink(ctx, func(h *holdings) {
		// The body is not worked on again, whatever else is read for the reply.
		h.settled += h.working[Body]
		h.working[Body] = 0
		h.resting = true
	})
}

// Sent gives back the room of the blobs that were last claimed, if Sending has passed them on. Any other reader may have kept them.
func Sent(ctx context.Context) {
	shrink(ctx, func(h *holdings) {
		if h.resting {
			h.dropBlobs()
		}
	})
}
