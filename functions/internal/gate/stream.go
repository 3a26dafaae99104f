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

// A Pace says what happens when a client reads more slowly than events come.
type Pace int

const (
	// NeverWait is for a turn, which holds its session and must go on.
	NeverWait Pace = iota
	// WaitForClient is for events that are already stored.
	WaitForClient
)

const (
	// Past this backlog partial events are dropped. The whole text follows in any case.
	maxPartialBacklog = 256 << 10
	// Past this one the stream is cut, and the client picks it up from the store.
	maxBacklog = 24 << 20
)

// ErrTooSlow ends a stream whose client has fallen too far behind.
var ErrTooSlow = errors.New("the stream was read too slowly")

// dataFrame is a bare data line: ADK's JavaScript client drops a frame that starts with anything else.
func dataFrame(data []byte) []byte { return slices.Concat([]byte("data: "), data, []byte("\n\n")) }

// writeFrame starts the stream if need be. Until then, a failure can still have its own status.
func (g *Gate) writeFrame(frame []byte) error {
	if !g.streaming {
		g.streaming = true
		g.SetHeader("X-Accel-Buffering", "no")
		g.begin(http.StatusOK, "text/event-stream")
	}
	if err := g.write(frame); err != nil {
		return err
	}
	g.Flush()
	return nil
}

// Stream sends events as they come, and a comment after each keepAlive of silence.
// It returns only when they have ended, whatever the client does.
func (g *Gate) Stream(ctx context.Context, source Events, pace Pace, keepAlive time.Duration) error {
	queue := newBacklog(pace, g)
	done := make(chan error, 1)
	go func() { done <- queue.fill(ctx, source) }()
	silence := time.NewTimer(keepAlive)
	defer silence.Stop()
	send := func(frame []byte) {
		if g.writeFrame(frame) != nil {
			queue.abandon()
		}
		silence.Reset(keepAlive)
	}
	flush := func() {
		for frame := queue.take(); frame != nil; frame = queue.take() {
			send(frame)
			queue.written()
		}
	}
	for {
		select {
		case <-queue.ready:
			flush()
		case <-silence.C:
			send([]byte(": keep-alive\n\n"))
		case err := <-done:
			membudget.Sending(ctx)
			flush()
			if err == nil && !g.streaming {
				send(nil)
			}
			return err
		}
	}
}

// A backlog holds the frames that a client has yet to read, up to a bound.
type backlog struct {
	pace  Pace
	gate  *Gate
	ready chan struct{}

	mu sync.Mutex
	// shrunk is signalled when the client has less left to read.
	shrunk sync.Cond
	frames [][]byte
	// size is that of the frames, and writing that of the one that was last taken, until it is written.
	size, writing int
	abandoned     bool
	overrun       bool
}

func newBacklog(pace Pace, gate *Gate) *backlog {
	b := &backlog{pace: pace, gate: gate, ready: make(chan struct{}, 1)}
	b.shrunk.L = &b.mu
	return b
}

func (b *backlog) fill(ctx context.Context, source Events) (err error) {
	defer func() {
		// net/http recovers only on its own goroutine.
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
		// The source stays at this event until it is written, and so its claim covers the frame.
		membudget.Sending(ctx)
		stillReads := b.awaitClient()
		if !stillReads {
			return nil
		}
	}
	if b.overrun {
		return ErrTooSlow
	}
	return nil
}

// add queues an event, if the client is still being served.
func (b *backlog) add(ctx context.Context, event *sessionstore.Event) error {
	frame, err := b.frameOf(event)
	if err != nil {
		return err
	}
	fits := event.Partial || b.pace == WaitForClient || b.fits(ctx, len(frame))
	b.mu.Lock()
	defer b.mu.Unlock()
	if !fits {
		b.overrun = true
	}
	if b.abandoned || b.overrun {
		return nil
	}
	if !event.Partial || b.size <= maxPartialBacklog {
		b.frames, b.size = append(b.frames, frame), b.size+len(frame)
		select {
		case b.ready <- struct{}{}:
		default:
		}
	}
	return nil
}

func (b *backlog) frameOf(event *sessionstore.Event) ([]byte, error) {
	encode := func() ([]byte, error) {
		data, err := b.gate.audience.encodeEvent(event)
		return dataFrame(data), err
	}
	if b.pace == NeverWait {
		return encode()
	}
	return b.gate.encode(encode)
}

// awaitClient waits until the client has little left to read, and reports whether it is still there.
func (b *backlog) awaitClient() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.size+b.writing > maxPartialBacklog {
		b.shrunk.Wait()
	}
	return !b.abandoned
}

// fits reports whether one more frame may wait. One with none ahead of it always may.
func (b *backlog) fits(ctx context.Context, frameBytes int) bool {
	b.mu.Lock()
	waiting, served := b.size, !b.abandoned && !b.overrun
	b.mu.Unlock()
	if waiting == 0 || !served {
		return true
	}
	return waiting+frameBytes <= maxBacklog && findRoom(ctx, waiting)
}

// take returns the oldest frame, or nil.
func (b *backlog) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.frames) == 0 {
		return nil
	}
	frame := b.frames[0]
	b.frames[0], b.frames, b.size = nil, b.frames[1:], b.size-len(frame)
	b.writing = len(frame)
	return frame
}

// written says that the frame that was last taken is no longer held.
func (b *backlog) written() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writing = 0
	b.shrunk.Signal()
}

func (b *backlog) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandoned, b.frames, b.size = true, nil, 0
	b.shrunk.Signal()
}
