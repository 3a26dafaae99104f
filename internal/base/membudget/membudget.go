// Package membudget keeps the large bodies and stored data that requests hold at once within an instance's memory.
//
// A request has an account, which travels in its context. With no account, nothing is charged and nothing waits.
// A large turn goes through these steps:
//
//	Arrive   for each piece of its body, charged once
//	Arrived  before the body is decoded, charged for the copies that decoding and storing make
//	Queue    when it joins the line for its session
//	Park     while it waits for its session, and then Resume
//	Lead     once it has the session
//	Claim    before stored data is read, charged like the body
//	Settle   when those copies are gone, and the turn only waits
//	Encode   for each request to a model
//
// A large read goes through these, for each batch of stored data:
//
//	Claim    before the batch is read
//	Sending  while it waits for its client, charged for what it still holds
//	Sent     when the batch is gone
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

// An account is one request's part of a pool, whose mutex guards it.
type account struct {
	pool *Pool
	// user is empty until it is known.
	user     string
	holdings holdings
	// charged is what it has of the pool's room, and arriving what it has of the lobby.
	charged, arriving int64
	// queued says that it has joined a session's line, so others may be parked behind it.
	queued bool
	// parked says that it waits for another request's turn, and leads that it has its own.
	parked, leads bool
	// urgent says that it never waits for room, and hasSpare that it has the pool's spare instead.
	urgent, hasSpare bool
	closed           bool
}

type accountKey struct{}

func accountOf(ctx context.Context) *account {
	a, _ := ctx.Value(accountKey{}).(*account)
	return a
}

// Open gives a request its account. Call release when the request ends.
func (p *Pool) Open(ctx context.Context) (_ context.Context, release func()) {
	a := &account{pool: p}
	return context.WithValue(ctx, accountKey{}, a), func() { p.close(a) }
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
