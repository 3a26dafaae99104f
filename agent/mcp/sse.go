package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// An sseTransport wraps the SDK's transport, to report a timeout when silence ended the stream.
// The SDK reports every end of a stream alike, as EOF.
type sseTransport struct {
	url        string
	server     httpServer
	maxSilence time.Duration
}

func (t sseTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	requests := &sseRequests{server: t.server, maxSilence: t.maxSilence}
	transport := &sdk.SSEClientTransport{Endpoint: t.url, MaxEventSize: maxMessageBytes, HTTPClient: newClient(requests)}
	connection, err := transport.Connect(ctx)
	if err != nil {
		return nil, requests.cause(err)
	}
	return sseConnection{Connection: connection, requests: requests}, nil
}

type sseConnection struct {
	sdk.Connection
	requests *sseRequests
}

func (c sseConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if err != nil {
		return nil, c.requests.cause(err)
	}
	return message, nil
}

// A timeoutError says that the server gave no answer within the limit.
type timeoutError struct{ limit time.Duration }

func (e timeoutError) Error() string { return fmt.Sprintf("it timed out after %v", e.limit) }

// sseRequests sends the requests of one HTTP+SSE connection: a GET for the stream, and then a POST for each message.
// The stream has no bound on its length, since the SDK bounds each message in it.
type sseRequests struct {
	server httpServer
	// maxSilence is 0 for no limit. Otherwise the silence timer ends the stream. The timer is set before the first POST.
	maxSilence time.Duration
	silence    *time.Timer
	fellSilent atomic.Bool
}

// cause returns why the stream ended, given the SDK's error for it.
func (s *sseRequests) cause(err error) error {
	if s.fellSilent.Load() {
		return timeoutError{limit: s.maxSilence}
	}
	return err
}

func (s *sseRequests) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return s.openStream(request)
	}
	// Give the server the whole time for its answer, however long the stream was idle before.
	s.restartSilence()
	response, err := s.server.send(request.Context(), request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusNotFound {
		_ = response.Body.Close() // Nothing was read.
		return nil, sdk.ErrSessionMissing
	}
	return response, nil
}

func (s *sseRequests) openStream(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	response, err := s.server.send(ctx, request)
	if err != nil {
		cancel()
		return nil, err
	}
	if s.maxSilence > 0 {
		s.silence = time.AfterFunc(s.maxSilence, func() {
			s.fellSilent.Store(true)
			cancel()
		})
	}
	response.Body = watchedStream{body: response.Body, heard: s.restartSilence, cancel: cancel}
	return response, nil
}

func (s *sseRequests) restartSilence() {
	if s.silence != nil {
		s.silence.Reset(s.maxSilence)
	}
}

// A watchedStream reports each time that the server sends something.
type watchedStream struct {
	body   io.ReadCloser
	heard  func()
	cancel context.CancelFunc
}

func (w watchedStream) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if n > 0 {
		w.heard()
	}
	return n, err
}

func (w watchedStream) Close() error {
	w.cancel()
	return w.body.Close()
}
