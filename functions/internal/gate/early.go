package gate

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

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
