package mcp

import (
	"context"
	"io"
	"net/http"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// sseRequests sends the requests of one HTTP+SSE connection: a GET for the stream, and then a POST for each message.
// The stream has no bound on its length, since the SDK bounds each message in it.
type sseRequests struct {
	server httpServer
	// maxSilence is 0 for no limit. Otherwise silence ends the stream, and is set before the first POST.
	maxSilence time.Duration
	silence    *time.Timer
}

func (s *sseRequests) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return s.openStream(request)
	}
	// The server gets the whole time for its answer, however long it had nothing to say.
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
		s.silence = time.AfterFunc(s.maxSilence, cancel)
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
