// Package gate is the only way from a route to its client. It keeps the
// http.ResponseWriter to itself and sends only a [Value], a stream of events or a
// [Failure], each less what an end user may not see.
package gate

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

// A Gate sends one response.
type Gate struct {
	w        http.ResponseWriter
	r        *http.Request
	audience audience
	// account carries the request's part of the budget.
	account context.Context
	// status is zero until the response has begun.
	status    int
	streaming bool
	broken    bool
	heldBytes int

	mayEndEarly atomic.Bool
}

// New returns the gate of a request. It takes the client for an end user until Trust is called.
func New(w http.ResponseWriter, r *http.Request) *Gate {
	return &Gate{w: w, r: r, account: r.Context()}
}

// ChargeTo names the context whose account pays for what is sent.
func (g *Gate) ChargeTo(ctx context.Context) { g.account = ctx }

// Trust lets the client see everything.
func (g *Gate) Trust() { g.audience.trusted = true }

// Status is that of the response, or zero if it has not begun.
func (g *Gate) Status() int { return g.status }

// Broken reports whether the response stopped midway. The handler must then drop the connection, or it would look complete.
func (g *Gate) Broken() bool { return g.broken }

// SetHeader sets a header of the response.
func (g *Gate) SetHeader(name, value string) { g.w.Header().Set(name, value) }

// SetReadDeadline bounds the wait for more of the request's body. The zero time lifts the bound.
func (g *Gate) SetReadDeadline(deadline time.Time) {
	_ = http.NewResponseController(g.w).SetReadDeadline(deadline) // Not every ResponseWriter has deadlines.
}

// LimitedBody returns the request's body, which fails with an *http.MaxBytesError past the limit.
func (g *Gate) LimitedBody(limit int64) io.Reader { return http.MaxBytesReader(g.w, g.r.Body, limit) }

// Send sends a value as JSON. A long one goes out as it is read, in chunks, which Cloud Run does not cap at 32 MiB.
func (g *Gate) Send(status int, value Value) error {
	d := &document{gate: g, status: status}
	if err := value.write(d); err != nil {
		return err
	}
	return d.close()
}

// A Failure is an error as a client is told of it.
type Failure struct {
	Status int
	Code   string
	Text   string
	// EndUserText, if it is set, stands in for a Text that could quote a hidden value.
	EndUserText string
	RetryAfter  time.Duration
}

// errorBody has the text twice, because ADK Python's clients read detail and its JavaScript client reads error.
type errorBody struct {
	Detail string `json:"detail"`
	Error  string `json:"error"`
	Code   string `json:"code"`
}

// Fail reports a failure in the way that is still open: as the response, as the
// last frame of a stream, or by leaving the response Broken.
func (g *Gate) Fail(failure Failure) {
	body, _ := jsonx.Marshal(g.audience.failure(failure)) // Strings always encode.
	// If a write fails the client has gone, and there is nobody to tell.
	switch {
	case g.streaming:
		_ = g.writeFrame(dataFrame(body))
	case g.status == 0:
		if failure.RetryAfter > 0 {
			g.SetHeader("Retry-After", strconv.Itoa(int(math.Ceil(failure.RetryAfter.Seconds()))))
		}
		_ = g.Send(failure.Status, Value{func(d *document) error { return d.raw(body) }})
	default:
		g.broken = true
	}
}

// An audience decides what a client is shown. The zero audience is an end user, who sees no app: or temp: value.
type audience struct {
	trusted bool
}

// What an end user is told in place of the error of a model or an agent. A provider
// can quote the instruction, and an agent's code whatever it was working on.
const (
	ModelFailed  = "The model failed."
	AgentFailed  = "The agent failed."
	limitReached = "The turn reached a limit on its time, its model calls or the size of its data."
)

var endUserNotices = map[string]string{
	agent.CodeModelError: ModelFailed, agent.CodeModelRejected: ModelFailed,
	agent.CodeAgentError: AgentFailed, agent.CodeLimit: limitReached,
}

func (a audience) failure(failure Failure) errorBody {
	text := failure.Text
	if !a.trusted && failure.EndUserText != "" {
		text = failure.EndUserText
	}
	return errorBody{Detail: text, Error: text, Code: failure.Code}
}

func (a audience) state(state sessionstore.State) sessionstore.State {
	if a.trusted {
		return state
	}
	return state.In(enduser.Scopes()...)
}

func (a audience) encodeEvent(event *sessionstore.Event) ([]byte, error) {
	if a.trusted {
		return event.MarshalJSON()
	}
	visible := enduser.WithoutHiddenReadings(event).In(enduser.Scopes()...)
	if notice, ok := endUserNotices[event.ErrorCode]; ok {
		visible.ErrorMessage = notice
	}
	return visible.MarshalJSON()
}

const (
	// A client has writeTimeout to take each writeChunk of a reply. That is generous, because
	// the system wakes a blocked write only when a good part of its send buffer has drained.
	writeChunk   = 256 << 10
	writeTimeout = 30 * time.Second
)

// ErrClientLeft means that a response could not be written.
var ErrClientLeft = errors.New("the client has gone")

func (g *Gate) begin(status int, contentType string) {
	g.SetHeader("Content-Type", contentType)
	g.SetHeader("X-Content-Type-Options", "nosniff")
	g.SetHeader("Cache-Control", "no-store")
	g.refuseNextRequest()
	g.w.WriteHeader(status)
	g.status = status
}

// encode waits for other large requests that encode. It does not fail when the request's context ends, since a turn goes on.
func (g *Gate) encode(encode func() ([]byte, error)) ([]byte, error) {
	return membudget.OneAtATime(context.WithoutCancel(g.account), encode)
}

// write gives the client writeTimeout for each writeChunk.
func (g *Gate) write(data []byte) error {
	defer g.stopClock()
	for len(data) > 0 {
		g.startClock()
		n, err := g.w.Write(data[:min(len(data), writeChunk)])
		if err != nil {
			return ErrClientLeft
		}
		data = data[n:]
	}
	return nil
}

// Flush sends what has been written. If the connection is broken, the next write fails.
func (g *Gate) Flush() {
	g.startClock()
	defer g.stopClock()
	_ = http.NewResponseController(g.w).Flush()
}

// Leave bounds the last write, which net/http makes once the handler has returned. It must be the handler's last step.
func (g *Gate) Leave() { g.startClock() }

func (g *Gate) startClock() {
	_ = http.NewResponseController(g.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Not every ResponseWriter has deadlines.
}

// stopClock follows each write, since HTTP/2 resets a stream at its deadline even if nothing is being written.
func (g *Gate) stopClock() { _ = http.NewResponseController(g.w).SetWriteDeadline(time.Time{}) }

// MayEndEarly says whether the handler may have work left once the response is all written. Any goroutine may call it.
func (g *Gate) MayEndEarly(may bool) { g.mayEndEarly.Store(may) }

// refuseNextRequest keeps the client from sending its next request on this connection, where it would wait for the handler.
func (g *Gate) refuseNextRequest() {
	if g.mayEndEarly.Load() && g.r.ProtoMajor == 1 {
		g.SetHeader("Connection", "close")
	}
}

// stateLength lets the client tell where a reply ends, even if End cannot reach the connection.
// Other replies state none, so that their request is not over until the handler returns.
func (g *Gate) stateLength(length int) {
	if g.mayEndEarly.Load() {
		g.SetHeader("Content-Length", strconv.Itoa(length))
	}
}

// End does what net/http does only when a handler returns. Over HTTP/2 it can do no more than flush.
func (g *Gate) End() {
	g.Flush()
	header := g.w.Header()
	hasLength := header.Get("Content-Length") != ""
	// Middleware that compresses has bytes of its own to add.
	compressed := header.Get("Content-Encoding") != ""
	if hasLength || compressed {
		return
	}
	conn, _, err := http.NewResponseController(g.w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	// An HTTP/1.0 body ends with its connection, and a broken one must not look complete.
	if g.r.ProtoAtLeast(1, 1) && !g.broken {
		const lastChunk = "0\r\n\r\n"
		_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
		_, _ = io.WriteString(conn, lastChunk)
	}
}
