package functions

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A pace says what happens when a client reads more slowly than events come.
type pace int

const (
	// neverWait is for a turn, which holds its session and must go on.
	neverWait pace = iota
	waitForClient
)

const (
	// Past this backlog partial events are dropped. The whole text follows in any case.
	maxPartialBacklog = 256 << 10
	// Past this one the stream is cut, and the client picks it up from the store.
	maxBacklog = 24 << 20
)

var errTooSlow = &apiError{status: http.StatusRequestTimeout, code: "reader_too_slow",
	text: "The stream was read too slowly. The turn is stored: GET the session's /stream?after=SEQ for the rest."}

// dataFrame is a bare data line: ADK's JavaScript client drops a frame that starts with anything else.
func dataFrame(v any) ([]byte, error) {
	data, err := jsonx.Marshal(v)
	return slices.Concat([]byte("data: "), data, []byte("\n\n")), err
}

// writeFrame starts the stream if need be. Until then, a failure can still have its own status.
func (x *exchange) writeFrame(frame []byte) error {
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("X-Accel-Buffering", "no")
		x.begin(http.StatusOK, "text/event-stream")
	}
	if err := x.write(frame); err != nil {
		return err
	}
	_ = http.NewResponseController(x.w).Flush() // A broken connection fails the next write.
	return nil
}

// stream sends events as they come. It returns only when they have ended, whatever the client does.
func (h *Handler) stream(x *exchange, source events, pace pace) error {
	queue := newBacklog(pace)
	done := make(chan error, 1)
	go func() { done <- queue.fill(source) }()
	silence := time.NewTimer(h.config.KeepAlive)
	defer silence.Stop()
	send := func(frame []byte) {
		if x.writeFrame(frame) != nil {
			queue.abandon()
		}
		silence.Reset(h.config.KeepAlive)
	}
	flush := func() {
		for frame := queue.take(); frame != nil; frame = queue.take() {
			send(frame)
		}
	}
	for {
		select {
		case <-queue.ready:
			flush()
		case <-silence.C:
			send([]byte(": keep-alive\n\n"))
		case err := <-done:
			if flush(); err == nil && !x.streaming {
				send(nil)
			}
			return err
		}
	}
}

// A backlog holds the frames that a client has yet to read, up to a bound.
type backlog struct {
	pace  pace
	ready chan struct{}

	mu        sync.Mutex
	room      sync.Cond
	frames    [][]byte
	size      int
	abandoned bool
	overrun   bool
}

func newBacklog(pace pace) *backlog {
	b := &backlog{pace: pace, ready: make(chan struct{}, 1)}
	b.room.L = &b.mu
	return b
}

func (b *backlog) fill(source events) (err error) {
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
		if wanted, err := b.add(event); err != nil {
			return err
		} else if !wanted && b.pace == waitForClient {
			return nil
		}
	}
	if b.overrun {
		return errTooSlow
	}
	return nil
}

// add queues an event, and reports whether the client is still being served.
func (b *backlog) add(event *sessionstore.Event) (bool, error) {
	frame, err := dataFrame(event)
	if err != nil {
		return false, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.pace == waitForClient && b.size > maxPartialBacklog {
		b.room.Wait()
	}
	if !event.Partial && b.size > 0 && b.size+len(frame) > maxBacklog {
		b.overrun = true
	}
	if b.abandoned || b.overrun {
		return false, nil
	}
	if !event.Partial || b.size <= maxPartialBacklog {
		b.frames, b.size = append(b.frames, frame), b.size+len(frame)
		select {
		case b.ready <- struct{}{}:
		default:
		}
	}
	return true, nil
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
	b.room.Signal()
	return frame
}

func (b *backlog) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandoned, b.frames, b.size = true, nil, 0
	b.room.Signal()
}
