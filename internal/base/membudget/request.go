package membudget

import (
	"context"
	"errors"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// FreeBytes is what any request may hold without asking.
const FreeBytes = 256 << 10

// TestATurnHoldsNoMoreThanItIsCharged, in package functions, holds these to what a turn really takes.
const (
	// workingCopies is how many times data is held at the worst moment of decoding, storing or sending it.
	workingCopies = 6
	// restingCopies are those that last while a request waits for its session or its client: the data decoded,
	// the data encoded, and what a file gains as base64.
	restingCopies = 3
	// settledCopies are those that last while a model answers: the data itself, and the request to the model.
	settledCopies = 2
	// Decoded, each JSON value takes this much beyond its text, and a key more. An object is a map with eight slots.
	bytesPerValue  = 64
	bytesPerKey    = 32
	bytesPerObject = 320
)

const patience = 30 * time.Second

// ErrFull means that a request found no room in time.
var ErrFull = errors.New("the instance is busy with other large requests")

// A Use is a kind of data. A request is charged for its peak of each.
type Use int

// The uses.
const (
	Body Use = iota
	Pages
	Blobs
	// Reply is encoded JSON that is held for the client. It is not copied again.
	Reply
	// Values is the Overhead of decoded JSON. Unlike text, it is never held more than twice.
	Values
	// BlobValues are the Values that came in Blobs, and go with them.
	BlobValues
	// stateKeys is what the keys of stored state take beyond their text.
	stateKeys
	uses
)

// holdings are the bytes that a request has, each counted once.
type holdings struct {
	working [uses]int64
	settled int64
	// prompts are the requests to models that are under way.
	prompts int64
	// resting says that the request has claimed nothing since it began to wait for its session or its client.
	resting bool
}

func (h *holdings) dropBlobs() { h.working[Blobs], h.working[BlobValues] = 0, 0 }

// cost is the memory that the holdings take, less what is free.
func (h holdings) cost() int64 {
	working := h.working[Body] + h.working[Pages] + h.working[Blobs]
	copies := int64(workingCopies)
	if h.resting {
		copies = restingCopies
	}
	// A prompt repeats the settled data, with an instruction and tools. Only one that is much larger costs more.
	settled := max(h.settled, h.prompts-FreeBytes) + h.working[Values] + h.working[BlobValues] + h.working[stateKeys] + h.working[Reply]
	return copies*max(working-FreeBytes, 0) + settledCopies*max(settled-FreeBytes, 0)
}

// SetUser says whose share the request counts against.
// A request that took room before its user was known fails here if that is over
// the share. It cannot wait, since it would keep the room meanwhile.
func SetUser(ctx context.Context, user string) error {
	a := accountOf(ctx)
	if a == nil {
		return nil
	}
	return a.pool.assign(a, user)
}

// Arrive waits until so many bytes of a body may be held. They are charged as they come, so
// stating a length takes nothing. Only when the lobby is full does a body wait for room
// for all that it may have, because half-read bodies would otherwise wait for each other.
func Arrive(ctx context.Context, bytes, atMost int) error {
	a := accountOf(ctx)
	if a == nil || a.pool.enterLobby(a, int64(bytes)) {
		return nil
	}
	return Claim(ctx, Body, max(bytes, atMost))
}

// Arrived waits until a whole body of this size may be decoded. It replaces what Arrive charged.
func Arrived(ctx context.Context, bytes int) error {
	return grow(ctx, func(h *holdings) { h.working[Body] = int64(bytes) })
}

// Queue says that the request is in line for a session's turn, so those that are parked may be behind it.
func Queue(ctx context.Context) {
	if a := accountOf(ctx); a != nil {
		a.pool.queue(a)
	}
}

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

// Lead says that the request has a session's turn, and so a lease that a wait for room could cost it.
func Lead(ctx context.Context) {
	if a := accountOf(ctx); a != nil {
		a.pool.lead(a)
	}
}

// Claim waits until the request may work on so many bytes, as they are stored or sent.
func Claim(ctx context.Context, use Use, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return grow(ctx, func(h *holdings) {
		h.working[use] = max(h.working[use], int64(bytes))
		if use != Reply {
			h.resting = false
		}
	})
}

// Overhead is what JSON takes beyond its text, once it is decoded into maps and structs.
func Overhead(json jsonx.Counts) int {
	return json.Values*bytesPerValue + json.Keys*bytesPerKey + json.Objects*bytesPerObject
}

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

// Settle says that the request keeps what it has claimed, but has finished decoding and storing it.
func Settle(ctx context.Context) {
	shrink(ctx, func(h *holdings) {
		for _, bytes := range h.working {
			h.settled += bytes
		}
		clear(h.working[:])
	})
}

// Release says that the request no longer holds what it has claimed since it last settled.
func Release(ctx context.Context) {
	shrink(ctx, func(h *holdings) { clear(h.working[:]) })
}

// Encode returns a request to a model, which is charged until release is called.
func Encode(ctx context.Context, encode func() ([]byte, error)) (prompt []byte, release func(), err error) {
	prompt, err = OneAtATime(ctx, encode)
	if err != nil {
		return nil, nil, err
	}
	size := int64(len(prompt))
	if err := grow(ctx, func(h *holdings) { h.prompts += size }); err != nil {
		return nil, nil, err
	}
	return prompt, func() { shrink(ctx, func(h *holdings) { h.prompts -= size }) }, nil
}

// OneAtATime lets large requests encode in turn, since the copies that it briefly takes may not be charged.
func OneAtATime(ctx context.Context, encode func() ([]byte, error)) ([]byte, error) {
	a := accountOf(ctx)
	if a == nil || Charged(ctx) == 0 {
		return encode()
	}
	select {
	case a.pool.encoder <- struct{}{}:
		defer func() { <-a.pool.encoder }()
		return encode()
	case <-ctx.Done():
		return nil, ctx.Err()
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

// Charged is how much memory the request is taken to hold, beyond what is free.
func Charged(ctx context.Context) int64 {
	a := accountOf(ctx)
	if a == nil {
		return 0
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	return a.holdings.cost() + a.arriving
}

// grow makes a change that may need more room, and waits for that.
func grow(ctx context.Context, change func(*holdings)) error {
	a := accountOf(ctx)
	if a == nil {
		return nil
	}
	w := a.pool.ask(a, change)
	if w == nil {
		return nil
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case <-w.served:
		return nil
	case <-timeout.C:
		return a.pool.giveUp(w, ErrFull)
	case <-ctx.Done():
		return a.pool.giveUp(w, ctx.Err())
	}
}

// shrink makes a change that gives room back.
func shrink(ctx context.Context, change func(*holdings)) {
	if a := accountOf(ctx); a != nil {
		a.pool.giveBack(a, change)
	}
}
