package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// A Turn is a message to send.
type Turn struct {
	App     string             `json:"appName"`
	User    string             `json:"userId"`
	Session string             `json:"sessionId"`
	Message *genai.Content     `json:"newMessage"`
	Ops     sessionstore.Delta `json:"stateOps,omitempty"`
	Stream  bool               `json:"streaming"`
	Create  bool               `json:"createSession"`
}

// retryFor is long enough for a server to restart, and for the lease that it left behind to expire.
const retryFor = 30 * time.Second

// Run streams a turn's events to show, each stored one exactly once. If the
// connection or the server fails, it sends the turn again under the same key.
func (c Client) Run(ctx context.Context, turn Turn, show func(*sessionstore.Event)) error {
	header := http.Header{"Idempotency-Key": {uuid.NewString()}}
	var lastShown int64
	showOnce := func(event *sessionstore.Event) {
		if event.Partial || event.Seq > lastShown {
			lastShown = max(lastShown, event.Seq)
			show(event)
		}
	}
	attempt := func() (struct{}, error) {
		err := c.stream(ctx, turn, header, showOnce)
		return struct{}{}, markPermanent(err)
	}
	_, err := backoff.Retry(ctx, attempt, backoff.WithMaxElapsedTime(retryFor))
	return err
}

// markPermanent keeps backoff.Retry from repeating a request that the server has refused for good.
func markPermanent(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok && !failure.temporary() {
		return backoff.Permanent(err)
	}
	return err
}

// temporary reports whether the same request may succeed later.
func (e *Error) temporary() bool {
	switch e.Code {
	case "unavailable", "overloaded", "shutting_down", "lease_lost", "reader_too_slow":
		return true
	}
	return e.Code == "" && e.Status >= http.StatusInternalServerError
}

func (c Client) stream(ctx context.Context, turn Turn, header http.Header, show func(*sessionstore.Event)) error {
	response, err := c.Send(ctx, http.MethodPost, "/run_sse", turn, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return ReadEvents(response.Body, show)
}

// ReadEvents calls show with each event of a stream. If the stream ends in an error frame, it returns that as an *Error.
func ReadEvents(stream io.Reader, show func(*sessionstore.Event)) error {
	lines := bufio.NewReader(stream)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		data, ok := bytes.CutPrefix(line, []byte("data: "))
		if !ok {
			continue
		}
		if failure := errorFrame(data); failure != nil {
			return failure
		}
		event := new(sessionstore.Event)
		if err := json.Unmarshal(data, event); err != nil {
			return err
		}
		show(event)
	}
}

// errorFrame returns the error that a frame holds, or nil if the frame is not an error.
func errorFrame(data []byte) *Error {
	failure := &Error{Status: http.StatusOK}
	if err := json.Unmarshal(data, failure); err != nil {
		return nil
	}
	if failure.Text == "" {
		return nil
	}
	return failure
}
