package functions

import (
	"context"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

const (
	// A client that takes longer than this over one chunk of a response is given up on.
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

// setReadDeadline bounds the wait for more of the request's body. The zero time lifts the bound.
func (x *exchange) setReadDeadline(deadline time.Time) {
	_ = http.NewResponseController(x.w).SetReadDeadline(deadline) // Not every ResponseWriter has deadlines.
}

// limitedBody returns the request's body, which fails with an *http.MaxBytesError past the limit.
func (x *exchange) limitedBody(limit int64) io.Reader {
	return http.MaxBytesReader(x.w, x.r.Body, limit)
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
