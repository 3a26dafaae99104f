package functions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/sessionstore"
)

// An exchange is one request and its response.
type exchange struct {
	ctx    context.Context
	r      *http.Request
	out    *gate.Gate
	caller Caller
	// lateSummary, if it is set, waits for a summary that outlasts the request's turn.
	lateSummary func()
}

const idempotencyHeader = "Idempotency-Key"

const nextPageHeader = "X-Next-Page-Token"

// openShare opens a request's share of the room. Call closeShare as the handler returns.
func (h *Handler) openShare(x *exchange) (closeShare func()) {
	ctx, release := h.room.Open(x.ctx)
	x.ctx = ctx
	x.out.ChargeTo(ctx)
	// An end user who names another is refused before anything is charged.
	_ = membudget.SetUser(x.ctx, x.user().ID) // It holds nothing yet, so this cannot fail.
	if x.r.ContentLength != 0 {
		// net/http waits for a body that the route has not read before it sends the reply.
		x.out.SetReadDeadline(time.Now().Add(maxLag))
	}
	return func() {
		release()
		x.out.Leave()
	}
}

// reply sends a value with status 200.
func (x *exchange) reply(value gate.Value) error { return x.out.Send(http.StatusOK, value) }

func (x *exchange) announceNextPage(token string) {
	if token != "" {
		x.out.SetHeader(nextPageHeader, token)
	}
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

const (
	maxBodyBytes = 16 << 20
	// A decoded value takes far more room than its text, so they are counted too.
	maxBodyValues = 1_000_000
	// A million objects would take 700 MB, and a million keys of state 300 MB.
	maxBodyObjects = 100_000
	maxBodyKeys    = 400_000
	// bodyChunk is how much of a large body is charged and read at a time.
	bodyChunk = 256 << 10
	// A body must keep arriving at minBytesPerSecond, and may fall behind that by maxLag.
	minBytesPerSecond = 16 << 10
	maxLag            = 10 * time.Second
)

var (
	errBodyTooLarge = fmt.Errorf("%w: the request body is over the limit of %d bytes (16 MiB)", sessionstore.ErrTooLarge, maxBodyBytes)
	errBodyTooSlow  = &apiError{status: http.StatusRequestTimeout, code: "body_too_slow",
		text: "The request body must keep arriving, at 16 KiB a second or more."}
)

// stateChange is the part of a body that changes state.
type stateChange struct {
	StateDelta sessionstore.State `json:"stateDelta"`
	StateOps   sessionstore.Delta `json:"stateOps"`
}

func (c stateChange) delta() sessionstore.Delta {
	return slices.Concat(c.StateDelta.Delta(), c.StateOps)
}

func (x *exchange) decode(v any) error {
	data, err := x.body()
	if err != nil {
		return err
	}
	if err := decode(data, v); err != nil {
		return err
	}
	if run, isRun := v.(*runBody); isRun {
		return x.chargeToUser(run.UserID)
	}
	return nil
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

// body returns the request's body, which is "{}" if there is none.
func (x *exchange) body() ([]byte, error) {
	if x.r.ContentLength > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	chunks, err := x.readChunks()
	if err != nil {
		x.out.SetReadDeadline(time.Now()) // Or the refusal would wait for the rest of the body.
		return nil, err
	}
	size := 0
	for _, chunk := range chunks {
		size += len(chunk)
	}
	if err := membudget.Arrived(x.ctx, size); err != nil {
		return nil, err
	}
	data := bytes.Join(chunks, nil)
	if len(bytes.TrimSpace(data)) == 0 {
		return []byte("{}"), nil
	}
	counts := jsonx.Count(data)
	if err := x.checkCounts(counts); err != nil {
		return nil, err
	}
	return data, membudget.Claim(x.ctx, membudget.Values, membudget.Overhead(counts))
}

// readChunks reads the whole body as UTF-8. Each chunk but the first waits for room.
func (x *exchange) readChunks() ([][]byte, error) {
	body := textfile.Reader(&pacedBody{gate: x.out, source: x.out.LimitedBody(maxBodyBytes), slack: maxLag})
	first, err := io.ReadAll(io.LimitReader(body, membudget.FreeBytes))
	if err != nil {
		return nil, explainRead(err)
	}
	chunks := [][]byte{first}
	if len(first) < membudget.FreeBytes {
		return chunks, nil
	}
	if err := x.chargeToUser(userNamedIn(first)); err != nil {
		return nil, err
	}
	atMost := int(x.r.ContentLength)
	if atMost < 0 {
		atMost = maxBodyBytes
	}
	for size := len(first) + bodyChunk; ; size += bodyChunk {
		if err := membudget.Arrive(x.ctx, size, atMost+bodyChunk); err != nil {
			return nil, err
		}
		chunk, err := readChunk(body)
		chunks = append(chunks, chunk)
		if errors.Is(err, io.EOF) {
			return chunks, nil
		}
		if err != nil {
			return nil, explainRead(err)
		}
	}
}

// readChunk is not io.ReadFull, which reports a body that ends and one that breaks off with the same error.
func readChunk(body io.Reader) ([]byte, error) {
	chunk := make([]byte, bodyChunk)
	for size := 0; size < len(chunk); {
		n, err := body.Read(chunk[size:])
		size += n
		if err != nil {
			return chunk[:size], err
		}
	}
	return chunk, nil
}

func explainRead(err error) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return errBodyTooLarge
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errBodyTooSlow
	}
	return badInput("reading the request body: %v", err)
}

func (x *exchange) checkCounts(counts jsonx.Counts) error {
	if counts.Values > maxBodyValues {
		return fmt.Errorf("%w: the request body has over %d JSON values", sessionstore.ErrTooLarge, maxBodyValues)
	}
	// A long session has more objects and keys than any message, and only a trusted caller imports one.
	mayImport := x.caller.Trusted && x.user().ID != ""
	if !mayImport && (counts.Objects > maxBodyObjects || counts.Keys > maxBodyKeys) {
		return fmt.Errorf("%w: the request body has over %d JSON objects or %d keys", sessionstore.ErrTooLarge, maxBodyObjects, maxBodyKeys)
	}
	return nil
}

// chargeToUser counts the request against the end user who sent it, or else the user whom its path or its body names.
func (x *exchange) chargeToUser(inBody string) error {
	return membudget.SetUser(x.ctx, cmp.Or(x.caller.User, x.user().ID, inBody))
}

// userNamedIn returns the userId of a body that has only begun, or "" if that comes later.
func userNamedIn(start []byte) string {
	var body struct {
		UserID string `json:"userId"`
	}
	// It fails where the text breaks off, and keeps what came before.
	_, _ = jsonx.DecodeADK(bytes.ToValidUTF8(start, nil), &body)
	return body.UserID
}

// A pacedBody fails once its client has fallen too far behind. Only the time spent
// waiting for the client counts, and a quick start earns no time for later.
type pacedBody struct {
	gate   *gate.Gate
	source io.Reader
	// slack is how long the next read may take.
	slack time.Duration
}

func (b *pacedBody) Read(into []byte) (int, error) {
	if b.slack <= 0 {
		return 0, os.ErrDeadlineExceeded
	}
	start := time.Now()
	b.gate.SetReadDeadline(start.Add(b.slack))
	n, err := b.source.Read(into)
	b.gate.SetReadDeadline(time.Time{})
	earned := time.Duration(n) * time.Second / minBytesPerSecond
	b.slack = min(b.slack-time.Since(start)+earned, maxLag)
	return n, err
}
