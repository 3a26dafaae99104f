package functions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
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
	// A client that takes longer than this over a body, or over one chunk of a response, is given up on.
	readTimeout  = 2 * time.Minute
	writeTimeout = 30 * time.Second
	writeChunk   = 256 << 10
)

// An exchange is one request and its response.
type exchange struct {
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	caller Caller
	// status is zero until the response has begun.
	status    int
	streaming bool
	// broken says that the response stopped midway, and must not look complete.
	broken bool
}

func (x *exchange) pathValue(name string) string {
	value, _ := url.PathUnescape(x.r.PathValue(name)) // It came from EscapedPath, so it is well formed.
	return value
}

func (x *exchange) user() sessionstore.User {
	return sessionstore.User{App: x.pathValue("app"), ID: x.pathValue("user")}
}

func (x *exchange) session() sessionstore.Key {
	return sessionstore.Key{App: x.pathValue("app"), User: x.pathValue("user"), ID: x.pathValue("session")}
}

// number reads a query parameter that counts something.
func (x *exchange) number(name string) (n int, given bool, err error) {
	text := x.r.URL.Query().Get(name)
	if text == "" {
		return 0, false, nil
	}
	if n, err = strconv.Atoi(text); err != nil || n < 0 {
		return 0, false, badInput("%s is %.40q and must be a whole number, 0 or more", name, text)
	}
	return n, true, nil
}

// size reads a query parameter that says how many items to return. It is 0 if it is not given.
func (x *exchange) size(name string) (int, error) {
	n, given, err := x.number(name)
	if given && n == 0 {
		return 0, badInput("%s must be 1 or more", name)
	}
	return n, err
}

const nextPageHeader = "X-Next-Page-Token"

func (x *exchange) announceNextPage(token string) {
	if token != "" {
		x.w.Header().Set(nextPageHeader, token)
	}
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

// reply sends v as JSON, with status 200.
func (x *exchange) reply(v any) error { return x.send(http.StatusOK, v) }

// send sets no Content-Length. A long response is then chunked, which Cloud Run
// does not cap at 32 MiB, and the request is not over until the handler returns.
func (x *exchange) send(status int, v any) error {
	data, err := jsonx.Marshal(v)
	if err != nil {
		return err
	}
	x.begin(status, "application/json")
	_ = x.write(data) // The client has gone, and there is nobody to tell.
	return nil
}

func (x *exchange) begin(status int, contentType string) {
	header := x.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	x.w.WriteHeader(status)
	x.status = status
}

func (x *exchange) write(data []byte) error {
	control := http.NewResponseController(x.w)
	for len(data) > 0 {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		n, err := x.w.Write(data[:min(len(data), writeChunk)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// fail reports an error in the way that is still open: as the response, or as the last frame of a stream.
func (x *exchange) fail(e *apiError) {
	switch {
	case x.streaming:
		if frame, err := dataFrame(e.body()); err == nil {
			_ = x.writeFrame(frame)
		}
	case x.status == 0:
		if e.retryAfter > 0 {
			x.w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(e.retryAfter.Seconds()))))
		}
		_ = x.send(e.status, e.body())
	default:
		x.broken = true
	}
}
