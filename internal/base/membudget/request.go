package membudget

import (
	"context"
	"errors"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file has the calls that a request makes, in the order that a turn makes them. Each call changes
// the request's holdings, through grow if that may cost more and so wait, or else through shrink.

// FreeBytes is what any request may hold without asking.
const FreeBytes = 256 << 10

// These figures turn holdings into a cost. TestATurnHoldsNoMoreThanItIsCharged, in package
// functions, checks them against what a turn really takes.
const (
	// workingCopies is how many copies of the data exist at the worst moment of decoding, storing or sending it.
	workingCopies = 6
	// idleCopies is how many remain while a request waits for its session or its client: the decoded
	// data, the encoded data, and what a file gains as base64.
	idleCopies = 3
	// settledCopies is how many remain while a model answers: the data itself, and the request to the model.
	settledCopies = 2

	// Decoded JSON takes this much beyond its text. An object becomes a map with eight slots.
	bytesPerValue  = 64
	bytesPerKey    = 32
	bytesPerObject = 320
)

// maxWait is how long a request waits for room before it fails with ErrFull.
const maxWait = 30 * time.Second

// ErrFull means that a request found no room in time.
var ErrFull = errors.New("the instance is busy with other large requests")

// A Use is a kind of data. For each kind, a request is charged for the most that it has claimed.
type Use int

// The uses.
const (
	// Body is the body of the request.
	Body Use = iota
	// Pages are records that the request reads from the store, such as pages of a log.
	Pages
	// Blobs are the large values that are stored outside the pages.
	Blobs
	// Reply is encoded JSON that is held for the client. It is not copied again.
	Reply
	// Values is the Overhead of decoded JSON. Unlike text, it is never held more than twice.
	Values
	// BlobValues are the Values that were decoded from Blobs. They are released with the Blobs.
	BlobValues
	// stateKeys is what the keys of stored state take beyond their text.
	stateKeys

	numUses
)

// holdings are the bytes that a request has reported, each counted once.
type holdings struct {
	// working is the data that the request is still decoding, storing or sending.
	working [numUses]int64
	// settled is the data that it only keeps.
	settled int64
	// prompts is the size of its requests to models that are under way.
	prompts int64
	// idle says that it has begun to wait for its session or its client, and has claimed nothing since.
	idle bool
}

func (h *holdings) dropBlobs() {
	h.working[Blobs] = 0
	h.working[BlobValues] = 0
}

// cost is the memory that the holdings take with all their copies, less what is free.
func (h holdings) cost() int64 {
	text := h.working[Body] + h.working[Pages] + h.working[Blobs]
	textCopies := int64(workingCopies)
	if h.idle {
		textCopies = idleCopies
	}

	// A prompt repeats the settled data, and adds an instruction and tools. So it costs more only if it is much larger.
	heldTwice := max(h.settled, h.prompts-FreeBytes)
	heldTwice += h.working[Values] + h.working[BlobValues] + h.working[stateKeys] + h.working[Reply]

	return textCopies*max(text-FreeBytes, 0) + settledCopies*max(heldTwice-FreeBytes, 0)
}

// SetUser says whose share the request counts against.
//
// It returns ErrFull if the room that the request has already taken does not fit that user's
// share. It does not wait, because the request would keep that room meanwhile.
func SetUser(ctx context.Context, user string) error {
	a := accountOf(ctx)
	if a == nil {
		return nil
	}
	return a.pool.setUser(a, user)
}

// Arrive waits until the request may hold the first bytes of a body whose whole size is up to atMost.
//
// The bytes are charged to the lobby as they come, so a client takes nothing by stating a length.
// If the lobby is full, the request waits for room for the whole body, because half-read
// bodies would otherwise wait for each other.
func Arrive(ctx context.Context, bytes, atMost int) error {
	a := accountOf(ctx)
	if a == nil {
		return nil
	}
	if a.pool.enterLobby(a, int64(bytes)) {
		return nil
	}
	return Claim(ctx, Body, max(bytes, atMost))
}

// Arrived waits until a whole body of this size may be decoded. It replaces what Arrive charged.
func Arrived(ctx context.Context, bytes int) error {
	return grow(ctx, func(h *holdings) { h.working[Body] = int64(bytes) })
}

// Queue says that the request has joined the line for a session, so parked requests may be waiting for it.
func Queue(ctx context.Context) {
	if a := accountOf(ctx); a != nil {
		a.pool.queue(a)
	}
}

// Park calls wait, which waits for another request's turn. Meanwhile the request is charged only for
// idle copies, and the pool does not count on it to finish and free its room. The caller must have
// dropped the blobs and the state that it has read.
//
// Park returns ErrFull if the request would have to wait with the overdraft, because the turn
// that it waits for might need the overdraft to finish.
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
	return grow(ctx, func(h *holdings) { h.idle = false })
}

// Lead says that the request holds a session's lease, which it could lose by waiting for room.
func Lead(ctx context.Context) {
	if a := accountOf(ctx); a != nil {
		a.pool.lead(a)
	}
}

// Claim waits until the request may work on so many bytes of one kind, measured as they are stored or sent.
// Claims of the same kind do not add up: the largest counts.
func Claim(ctx context.Context, use Use, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return grow(ctx, func(h *holdings) {
		h.working[use] = max(h.working[use], int64(bytes))
		if use != Reply {
			h.idle = false
		}
	})
}

// Overhead is what JSON takes beyond its text, once it is decoded into maps and structs.
func Overhead(json jsonx.Counts) int {
	return json.Values*bytesPerValue + json.Keys*bytesPerKey + json.Objects*bytesPerObject
}

// bytesPerStateKey is what one key of stored state takes. The key is in several maps on its way to a client.
const bytesPerStateKey = 160

// ClaimStateKeys waits until the request may decode stored state with so many keys.
func ClaimStateKeys(ctx context.Context, keys int) error {
	a := accountOf(ctx)
	if keys == 0 || a == nil {
		return nil
	}
	a.pool.mu.Lock()
	hasLease, urgent, hasUrgentSlot := a.hasLease, a.urgent, a.hasUrgentSlot
	a.pool.mu.Unlock()

	if hasLease {
		// The request claimed the keys before it got the lease, and could lose the lease by waiting for more.
		return nil
	}
	bytes := int64(keys) * bytesPerStateKey
	if hasUrgentSlot {
		return nil
	}
	if urgent && bytes <= FreeBytes {
		return nil
	}
	if urgent {
		return a.pool.takeUrgentSlot(ctx, a)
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

// Encode calls encode to build a request to a model, and charges for the result until release is called.
func Encode(ctx context.Context, encode func() ([]byte, error)) (prompt []byte, release func(), err error) {
	prompt, err = OneAtATime(ctx, encode)
	if err != nil {
		return nil, nil, err
	}
	size := int64(len(prompt))
	if err := grow(ctx, func(h *holdings) { h.prompts += size }); err != nil {
		return nil, nil, err
	}
	release = func() {
		shrink(ctx, func(h *holdings) { h.prompts -= size })
	}
	return prompt, release, nil
}

// OneAtATime calls encode. Large requests take turns at this, because encoding briefly makes
// copies that may not be charged.
func OneAtATime(ctx context.Context, encode func() ([]byte, error)) ([]byte, error) {
	a := accountOf(ctx)
	if a == nil || Charged(ctx) == 0 {
		return encode()
	}
	select {
	case a.pool.encoderSlot <- struct{}{}:
		defer func() { <-a.pool.encoderSlot }()
		return encode()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Sending says that the request is about to wait for its client. Until its next Claim, it is
// charged only for idle copies.
func Sending(ctx context.Context) {
	shrink(ctx, func(h *holdings) {
		// The body is not worked on again, whatever else is read for the reply.
		h.settled += h.working[Body]
		h.working[Body] = 0
		h.idle = true
	})
}

// Sent gives back the room of the blobs that were last claimed. It does nothing unless Sending was
// called since that claim, because a reader that does not send the blobs may still hold them.
func Sent(ctx context.Context) {
	shrink(ctx, func(h *holdings) {
		if h.idle {
			h.dropBlobs()
		}
	})
}

// Urgent says that, until done is called, the request does brief work that stops other requests, such
// as a cancel. It must not wait for the room that they hold, so it is not charged for a large state.
// Instead, only one urgent request at a time may decode a large state.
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
	return a.holdings.cost() + a.inLobby
}

// grow changes the request's holdings in a way that may cost more, and waits until there is room for that.
func grow(ctx context.Context, change func(*holdings)) error {
	a := accountOf(ctx)
	if a == nil {
		return nil
	}
	w := a.pool.ask(a, change)
	if w == nil {
		return nil
	}
	timeout := time.NewTimer(maxWait)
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

// shrink changes the request's holdings in a way that needs no more room. It never waits.
func shrink(ctx context.Context, change func(*holdings)) {
	if a := accountOf(ctx); a != nil {
		a.pool.giveBack(a, change)
	}
}
