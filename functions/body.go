package functions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hearth/hearth/internal/budget"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/textfile"
	"github.com/hearth/hearth/sessionstore"
)

const (
	maxBodyBytes = 16 << 20
	// A decoded value takes far more room than its text, so they are counted too.
	maxBodyValues = 1_000_000
	bytesPerValue = 16
	// A client that takes longer than this over a body is given up on.
	readTimeout = 2 * time.Minute
)

// openShare opens a request's share of the room. Settle gives it back.
func (h *Handler) openShare(x *exchange) (settle func()) {
	x.ctx, settle = h.room.Open(x.ctx)
	return settle
}

// body returns the request's body, which is "{}" if there is none.
func (x *exchange) body() ([]byte, error) {
	tooLarge := fmt.Errorf("%w: the request body is over the limit of %d bytes (16 MiB)", sessionstore.ErrTooLarge, maxBodyBytes)
	if x.r.ContentLength > maxBodyBytes {
		return nil, tooLarge
	}
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // Not every ResponseWriter has deadlines.
	data, err := io.ReadAll(textfile.Reader(&charged{ctx: x.ctx, body: http.MaxBytesReader(x.w, x.r.Body, maxBodyBytes), expected: int(x.r.ContentLength)}))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if errors.Is(err, budget.ErrFull) {
		return nil, err
	} else if err != nil {
		return nil, badInput("reading the request body: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	if len(bytes.TrimSpace(data)) == 0 {
		return []byte("{}"), nil
	}
	_, values := jsonx.Measure(data)
	if values > maxBodyValues {
		return nil, fmt.Errorf("%w: the request body has over %d JSON values", sessionstore.ErrTooLarge, maxBodyValues)
	}
	return data, budget.Claim(x.ctx, budget.Body, len(data)+values*bytesPerValue)
}

// A charged body waits for room as it arrives. Its stated length is claimed only
// once a fair part has come, so that a client cannot take the room by stating one.
type charged struct {
	ctx            context.Context
	body           io.Reader
	read, expected int
}

func (c *charged) Read(p []byte) (int, error) {
	if c.read > writeChunk {
		if err := budget.Claim(c.ctx, budget.Body, max(c.read, c.expected)); err != nil {
			return 0, err
		}
	}
	n, err := c.body.Read(p)
	c.read += n
	return n, err
}

func (x *exchange) decode(v any) error {
	data, err := x.body()
	if err != nil {
		return err
	}
	return decode(data, v)
}

// decode does as ADK Python: it passes over an unknown key at the top, and refuses one further in.
func decode(data []byte, v any) error {
	unknown, err := jsonx.DecodeADK(data, v)
	if err != nil {
		return badInput("request body: %v", err)
	}
	for _, member := range unknown {
		if len(member.Path) > 1 {
			return badInput("request body: %.200s is not a known field", member.Path)
		}
	}
	return nil
}
