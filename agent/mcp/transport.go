package mcp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/agent/internal/headers"
)

const maxMessageBytes = 16 << 20

// newTransport returns the transport for one connection.
func newTransport(config Config, filled headers.Filled) (sdk.Transport, error) {
	if config.URL == "" {
		return sievedTransport{commandTransport{config}}, nil
	}
	home, err := url.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	server := httpServer{home: home, headers: filled}
	if config.SSE {
		return sievedTransport{sseTransport{url: config.URL, server: server, maxSilence: config.ReadTimeout}}, nil
	}
	client := newClient(streamableRequests{server: server, keepSession: config.KeepSession})
	// With no standing stream, nothing runs between requests.
	return &sdk.StreamableClientTransport{
		Endpoint:             config.URL,
		DisableStandaloneSSE: true,
		MaxEventSize:         maxMessageBytes,
		HTTPClient:           client,
	}, nil
}

func newClient(transport http.RoundTripper) *http.Client {
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: noRedirects}
}

// An httpServer is the one origin that a connection's requests, and so its credentials, may go to.
type httpServer struct {
	home    *url.URL
	headers headers.Filled
}

func (s httpServer) send(ctx context.Context, request *http.Request) (*http.Response, error) {
	if origin(request.URL) != origin(s.home) {
		if request.Body != nil {
			_ = request.Body.Close() // It is in memory.
		}
		return nil, errors.New("it asked for messages at another origin, where none are sent")
	}
	request = request.Clone(ctx)
	maps.Copy(request.Header, s.headers.Header())
	return http.DefaultTransport.RoundTrip(request)
}

func origin(u *url.URL) string {
	defaultPort := "80"
	if u.Scheme == "https" {
		defaultPort = "443"
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), defaultPort)
}

// streamableRequests sends the requests of the streamable HTTP transport, and bounds each reply.
type streamableRequests struct {
	server      httpServer
	keepSession bool
}

func (s streamableRequests) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.keepSession && request.Method == http.MethodDelete {
		return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
	}
	response, err := s.server.send(request.Context(), request)
	if err != nil {
		return nil, err
	}
	sessionUnknown := response.StatusCode == http.StatusNotFound && request.Header.Get("Mcp-Session-Id") != ""
	if sessionUnknown {
		// Many servers add a JSON-RPC error, which the SDK would take for an answer to the call.
		_ = response.Body.Close() // Nothing was read.
		response.Body = http.NoBody
		return response, nil
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	if isListing(request.Context()) {
		sieveBody(response)
	}
	return response, nil
}
