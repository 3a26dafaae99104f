package mcp_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// An sseServer is the SDK's. It wants a token, and counts its streams.
type sseServer struct {
	handler      atomic.Pointer[sdk.SSEHandler]
	opened, open atomic.Int32
}

func newSSEServer() *sseServer {
	s := &sseServer{}
	s.forgetSessions()
	return s
}

func (s *sseServer) forgetSessions() {
	type job struct {
		Seconds int `json:"seconds,omitempty"`
		MiB     int `json:"mib,omitempty"`
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "work"}, func(ctx context.Context, _ *sdk.CallToolRequest, in job) (*sdk.CallToolResult, any, error) {
		select {
		case <-time.After(time.Duration(in.Seconds) * time.Second):
		case <-ctx.Done():
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "done" + strings.Repeat(".", in.MiB<<20)}}}, nil, nil
	})
	s.handler.Store(sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return server }, nil))
}

func (s *sseServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer secret-ada" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if r.Method == http.MethodGet {
		s.opened.Add(1)
		s.open.Add(1)
		defer s.open.Add(-1)
	}
	s.handler.Load().ServeHTTP(w, r)
}

func sseBot(t *testing.T, url, more string) *bot {
	b := newBot(t, overSSE(url+"/sse", `headers: {Authorization: "Bearer {temp:token}"}, `+more))
	b.state = map[string]string{"temp:token": "secret-ada"}
	return b
}

func TestAnSSEStreamOutlivesItsTurnAndIsOpenedAgain(t *testing.T) {
	server := newSSEServer()
	listener := httptest.NewServer(server)
	t.Cleanup(listener.Close)
	b := sseBot(t, listener.URL, "")
	for range 2 {
		apitest.Equal(t, "work", b.say("work"), "done")
	}
	apitest.Equal(t, "streams", server.opened.Load(), 1)
	server.forgetSessions()
	apitest.Equal(t, "after the server forgot the session", b.say("work"), "done")
	apitest.Equal(t, "streams", server.opened.Load(), 2)

	listener.CloseClientConnections()
	b.say("work") // It may be sent before the break is noticed.
	apitest.Equal(t, "after the stream broke", b.say("work"), "done")
}

func TestAnSSEStreamIsBoundedByMessage(t *testing.T) {
	server := newSSEServer()
	b := sseBot(t, serve(t, server), "")
	for range 3 {
		apitest.Equal(t, "a large result", strings.HasPrefix(b.say(`work {"mib":6}`), "done..."), true)
	}
	apitest.Equal(t, "streams", server.opened.Load(), 1)
	apitest.Contains(t, "too large a result", b.say(`work {"mib":17}`), "may or may not")
	apitest.Equal(t, "afterwards", b.say("work"), "done")
}

func TestAnIdleSSEStreamIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newSSEServer()
		b := sseBot(t, serveInMemory(t, server), "")
		apitest.Equal(t, "work", b.say("work"), "done")
		time.Sleep(4 * time.Minute)
		apitest.Equal(t, "streams after four minutes", server.open.Load(), 1)
		time.Sleep(2 * time.Minute)
		apitest.Equal(t, "streams after six", server.open.Load(), 0)
		apitest.Equal(t, "afterwards", b.say("work"), "done")
	})
}

func TestTheReadTimeoutBoundsACallAndASilentStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newSSEServer()
		b := sseBot(t, serveInMemory(t, server), "timeout: 5, sse_read_timeout: 20")
		apitest.Equal(t, "work", b.say("work"), "done")
		time.Sleep(19 * time.Second)
		apitest.Equal(t, "a long call after a long silence", b.say(`work {"seconds":15}`), "done")
		time.Sleep(21 * time.Second)
		apitest.Equal(t, "streams after a longer silence", server.open.Load(), 0)
		apitest.Equal(t, "afterwards", b.say("work"), "done")
		apitest.Contains(t, "too long a call", b.say(`work {"seconds":25}`), "timed out after 20s")
		time.Sleep(time.Minute)
	})
}

// The read timeout is the shorter one here, so it is the silence that ends each wait.
func TestAnSSEServerThatFallsSilentHasTimedOut(t *testing.T) {
	for step, server := range map[string]func() http.Handler{
		"the endpoint":  func() http.Handler { return http.HandlerFunc(emptyStream) },
		"the handshake": func() http.Handler { return ignoring("initialize", newSSEServer()) },
		"the listing":   func() http.Handler { return ignoring("tools/list", newSSEServer()) },
	} {
		t.Run(step, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := sseBot(t, serveInMemory(t, server()), "timeout: 30, sse_read_timeout: 2")
				apitest.Contains(t, "answer", b.say("work"), "the MCP server: it timed out after 2s")
			})
		})
	}
}

func emptyStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

// ignoring accepts each message with the method, and never answers it.
func ignoring(method string, server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		message, _ := io.ReadAll(r.Body)
		if strings.Contains(string(message), `"method":"`+method+`"`) {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(message))
		server.ServeHTTP(w, r)
	})
}

func TestAnSSEServerCannotSendRequestsElsewhere(t *testing.T) {
	var strays atomic.Int32
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	for want, handler := range map[string]http.Handler{
		"another origin":     listing().overSSE(elsewhere + "/messages?session=hush"),
		"Temporary Redirect": http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect),
	} {
		answer := sseBot(t, serve(t, handler), "").say("hello")
		apitest.Contains(t, "answer", answer, want)
		apitest.Equal(t, "the endpoint is told", strings.Contains(answer, "hush"), false)
	}
	apitest.Equal(t, "requests elsewhere", strays.Load(), 0)
}
