package openaiapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// This file posts to a server with net/http alone. It tries again when OpenAI's SDK would, so a server is treated alike by both.
// Its pauses are not quite the SDK's: it pauses even if the server asks for a wait of 0.

const (
	defaultTries = 3
	firstPause   = 500 * time.Millisecond
	// longestWait is the most that a server may ask for. If it wants more, the call fails at once.
	longestWait  = 2 * time.Minute
	maxRedirects = 10
	// maxDiscardedBytes is how much of an error is worth reading to save its connection.
	maxDiscardedBytes = 64 << 10
)

var errRedirect = errors.New("the server redirects to another address, or in a circle: check OPENAI_BASE_URL")

// An Endpoint is one path of a server. Only tests change its exported fields.
type Endpoint struct {
	// Tries is the most that one Post makes. It must not be 0, which means no limit.
	Tries uint
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper

	server Server
	url    *url.URL
}

// Chats returns the server's endpoint for chat completions.
func (s Server) Chats() Endpoint { return s.endpoint("chat/completions") }

// Embeddings returns the server's endpoint for embeddings.
func (s Server) Embeddings() Endpoint { return s.endpoint("embeddings") }

func (s Server) endpoint(path string) Endpoint {
	directory := *s.BaseURL
	directory.Path = strings.TrimSuffix(directory.Path, "/") + "/"
	address := directory.ResolveReference(&url.URL{Path: path})
	return Endpoint{Tries: defaultTries, server: s, url: address}
}

// Post is a [Post].
func (e Endpoint) Post(ctx context.Context, body []byte, watch Watch) (*http.Response, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstPause
	pauses.Multiplier = 2
	try := func() (*http.Response, error) { return e.try(ctx, body, watch) }
	response, err := backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxTries(e.Tries), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err() // Retry gives the context's cause, which callers cannot recognise.
	}
	if permanent, ok := errors.AsType[*backoff.PermanentError](err); ok {
		return nil, permanent.Err // Retry leaves the mark on the error of a last try.
	}
	return response, err
}

// try sends the body once. Its error tells backoff.Retry whether to try again, and when.
func (e Endpoint) try(ctx context.Context, body []byte, watch Watch) (*http.Response, error) {
	request, err := e.newRequest(ctx, body)
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	response, err := e.send(request, watch)
	if errors.Is(err, errRedirect) {
		return nil, backoff.Permanent(errRedirect) // Leave out the address, which is the server's to word.
	}
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	// Read the body only so that the connection can be used again.
	_, _ = io.CopyN(io.Discard, response.Body, maxDiscardedBytes)
	_ = response.Body.Close()

	refusal := statusError(response.StatusCode)
	wait := RetryAfter(response.Header)
	if !mayPass(response) || wait > longestWait {
		return nil, backoff.Permanent(refusal)
	}
	if wait > 0 {
		return nil, fmt.Errorf("%w (%w)", refusal, &backoff.RetryAfterError{Duration: wait})
	}
	return nil, refusal
}

func (e Endpoint) newRequest(ctx context.Context, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "hearth")
	if e.server.Key != "" {
		request.Header.Set("Authorization", "Bearer "+e.server.Key)
	}
	return request, nil
}

func (e Endpoint) send(request *http.Request, watch Watch) (*http.Response, error) {
	client := &http.Client{Transport: e.Transport, CheckRedirect: e.checkRedirect}
	if watch == nil {
		return client.Do(request)
	}
	return watch(request, client.Do)
}

// checkRedirect keeps the key and the conversation from going to any server but the one that was named.
func (e Endpoint) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if originOf(next.URL) != originOf(e.url) || len(earlier) >= maxRedirects {
		return errRedirect
	}
	return nil
}

func originOf(address *url.URL) string {
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	port := cmp.Or(address.Port(), defaultPorts[address.Scheme])
	return address.Scheme + "://" + strings.ToLower(address.Hostname()) + ":" + port
}

// statusError has none of the response's body, which may quote the key or a user's words.
func statusError(status int) error {
	return fmt.Errorf("the OpenAI-compatible server answered %d %s", status, http.StatusText(status))
}

// mayPass reports whether the same request may get another answer.
func mayPass(response *http.Response) bool {
	switch response.Header.Get("X-Should-Retry") {
	case "true":
		return true
	case "false":
		return false
	}
	switch response.StatusCode {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return response.StatusCode >= http.StatusInternalServerError
}
