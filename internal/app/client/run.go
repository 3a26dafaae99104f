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

// retryFor outlasts a server's restart and the lease that it left behind.
const retryFor = 30 * time.Second

// Run streams a turn's events to show, each stored one exactly once. If the
// connection or the server fails, it sends the turn again under the same key.
func (c Client) Run(ctx context.Context, turn Turn, show func(*sessionstore.Event)) error {
	header := http.Header{"Idempotency-Key": {uuid.NewString()}}
	var shown int64
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := c.stream(ctx, turn, header, func(event *sessionstore.Event) {
			if event.Partial || event.Seq > shown {
				shown = max(shown, event.Seq)
				show(event)
			}
		})
		if failure, ok := errors.AsType[*Error](err); ok && !failure.passing() {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(retryFor))
	return err
}

func (e *Error) passing() bool {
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

// ReadEvents passes on the events of a stream, and returns its error frame as an *Error.
func ReadEvents(stream io.Reader, show func(*sessionstore.Event)) error {
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data, ok := bytes.CutPrefix(line, []byte("data: "))
		if !ok {
			continue
		}
		if failure := (&Error{Status: http.StatusOK}); json.Unmarshal(data, failure) == nil && failure.Text != "" {
			return failure
		}
		event := new(sessionstore.Event)
		if err := json.Unmarshal(data, event); err != nil {
			return err
		}
		show(event)
	}
}
