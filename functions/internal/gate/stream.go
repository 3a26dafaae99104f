package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/sessionstore"
)

// This file sends events as server-sent events, with two goroutines. One reads the source
// and encodes each event into a backlog (backlog.fill). The request's own goroutine takes
// frames from the backlog and writes them (Gate.Stream). So a slow client cannot hold up a turn.

// A Pace says what happens when a client reads more slowly than events come.
type Pace int

const (
	// NeverWait lets the backlog grow, and cuts off a client that falls too far behind.
	// It is for a turn, which holds its session and must go on.
	NeverWait Pace = iota
	// WaitForClient reads the source no faster than the client reads. It is for events that are already stored.
	WaitForClient
)

const (
	// Past smallBacklogBytes, partial events are dropped: the stored event repeats their text.
	// It is also how far WaitForClient reads ahead.
	smallBacklogBytes = 256 << 10
	// Past maxBacklogBytes, the stream is cut. The client can read the rest from the store.
	maxBacklogBytes = 24 << 20
)

// ErrTooSlow ends a stream whose client has fallen too far behind.
var ErrTooSlow = errors.New("the stream was read too slowly")

const keepAliveFrame = ": keep-alive\n\n"

// Stream sends events as they come, and a comment after each keepAlive of silence.
// It returns only when it has stopped reading the source. With NeverWait that is at
// the source's end, even if the client has gone.
func (g *Gate) Stream(ctx context.Context, source Events, pace Pace, keepAlive time.Duration) error {
	queue := newBacklog(pace, g)
	sourceEnded := make(chan error, 1)
	go func() { sourceEnded <- queue.fill(ctx, source) }()

	silence := time.NewTimer(keepAlive)
	defer silence.Stop()
	send := func(frame []byte) {
		if err := g.writeFrame(frame); err != nil {
			queue.abandon()
		}
		silence.Reset(keepAlive)
	}
	sendQueued := func() {
		for frame := queue.take(); frame != nil; frame = queue.take() {
			send(frame)
			queue.markWritten()
		}
	}
	for {
		select {
		case <-queue.ready:
			sendQueued()
		case <-silence.C:
			send([]byte(keepAliveFrame))
		case err := <-sourceEnded:
			membudget.Sending(ctx)
			sendQueued()
			if err != nil {
				return err
			}
			if !g.streaming {
				send(nil) // A stream with no events still needs its headers.
			}
			return nil
		}
	}
}

// writeFrame sends one frame at once. The first frame begins the response, so
// a failure before it can still have its own status.
func (g *Gate) writeFrame(frame []byte) error {
	if !g.streaming {
		g.streaming = true
		g.SetHeader("X-Accel-Buffering", "no")
		g.writeHeader(http.StatusOK, "text/event-stream")
	}
	if err := g.write(frame); err != nil {
		return err
	}
	g.flush()
	return nil
}

// dataFrame returns a frame with only a data line. ADK's JavaScript client drops a frame that starts with anything else.
func dataFrame(data []byte) []byte { return slices.Concat([]byte("data: "), data, []byte("\n\n")) }

// A backlog is the bounded queue of frames that a client has yet to be sent.
type backlog struct {
	pace Pace
	gate *Gate
	// ready tells Stream that there are frames to take.
	ready chan struct{}

	mu sync.Mutex
	// shrunk is signalled when the client has less left to read.
	shrunk sync.Cond
	frames [][]byte
	// queuedBytes is the size of frames.
	queuedBytes int
	// writingBytes is the size of the frame that has been taken and is not yet written.
	writingBytes int
	// clientLeft says that a write failed, and overflowed that an event did not fit. After either, nothing more is queued.
	clientLeft bool
	overflowed bool
}

func newBacklog(pace Pace, gate *Gate) *backlog {
	b := &backlog{pace: pace, gate: gate, ready: make(chan struct{}, 1)}
	b.shrunk.L = &b.mu
	return b
}

// fill reads the source into the backlog, and returns the error that should end the stream.
func (b *backlog) fill(ctx context.Context, source Events) (err error) {
	defer func() {
		// Turn a panic into an error: net/http recovers only on its own goroutine.
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	for event, err := range source {
		if err != nil {
			return err
		}
		if err := b.add(ctx, event); err != nil {
			return err
		}
		if b.pace == NeverWait {
			continue
		}
		// Keep the source at this event until its frame is written. The memory
		// that the source is charged for the event then covers the frame too.
		membudget.Sending(ctx)
		stillThere := b.awaitClient()
		if !stillThere {
			return nil
		}
	}
	if b.overflowed {
		return ErrTooSlow
	}
	return nil
}

// add queues an event, unless the client has gone or is too far behind.
func (b *backlog) add(ctx context.Context, event *sessionstore.Event) error {
	frame, err := b.frameOf(event)
	if err != nil {
		return err
	}
	// Only a turn's stored events can overflow. Partial events are dropped instead, and WaitForClient waits.
	canOverflow := b.pace == NeverWait && !event.Partial
	overflows := canOverflow && !b.fits(ctx, len(frame))

	b.mu.Lock()
	defer b.mu.Unlock()
	if overflows {
		b.overflowed = true
	}
	if b.stopped() {
		return nil
	}
	if event.Partial && b.queuedBytes > smallBacklogBytes {
		return nil
	}
	b.frames = append(b.frames, frame)
	b.queuedBytes += len(frame)
	select {
	case b.ready <- struct{}{}:
	default: // Stream has been told already.
	}
	return nil
}

// stopped reports whether the backlog takes no more frames. The caller holds b.mu.
func (b *backlog) stopped() bool { return b.clientLeft || b.overflowed }

// frameOf filters and encodes an event. A running turn does not wait for other requests to encode theirs.
func (b *backlog) frameOf(event *sessionstore.Event) ([]byte, error) {
	encode := func() ([]byte, error) {
		data, err := b.gate.audience.encodeEvent(event)
		if err != nil {
			return nil, err
		}
		return dataFrame(data), nil
	}
	if b.pace == NeverWait {
		return encode()
	}
	return b.gate.encodeInTurn(encode)
}

// fits reports whether one more frame may be queued, and charges the memory budget for the frames ahead of it.
func (b *backlog) fits(ctx context.Context, frameBytes int) bool {
	b.mu.Lock()
	queuedBytes := b.queuedBytes
	stopped := b.stopped()
	b.mu.Unlock()
	if stopped {
		return true // The frame will be dropped, so it needs no memory.
	}
	if queuedBytes == 0 {
		return true // The client is not behind, however large this frame is.
	}
	if queuedBytes+frameBytes > maxBacklogBytes {
		return false
	}
	return reserveMemory(ctx, queuedBytes)
}

// awaitClient waits until the client has little left to read, and reports whether the client is still there.
func (b *backlog) awaitClient() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.queuedBytes+b.writingBytes > smallBacklogBytes {
		b.shrunk.Wait()
	}
	return !b.clientLeft
}

// take removes and returns the oldest frame, or returns nil if there is none.
func (b *backlog) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.frames) == 0 {
		return nil
	}
	frame := b.frames[0]
	b.frames[0] = nil // Let the frame be collected once it is written.
	b.frames = b.frames[1:]
	b.queuedBytes -= len(frame)
	b.writingBytes = len(frame)
	return frame
}

// markWritten notes that the frame from the last take has left memory.
func (b *backlog) markWritten() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writingBytes = 0
	b.shrunk.Signal()
}

// abandon drops every frame, because the client has gone.
func (b *backlog) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clientLeft = true
	b.frames = nil
	b.queuedBytes = 0
	b.shrunk.Signal()
}
