package gemini

import (
	"bufio"
	"context"
	"io"
	"net/http"

	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file is the HTTP transport beneath the SDK. It limits what one attempt may send and read,
// and keeps the status and the Retry-After header of an error.

const (
	// maxBodyBytes bounds a whole reply, or one event of a stream, as it is on the wire.
	// It leaves room for escapes and base64 around the largest content.
	maxBodyBytes = 2 * modelrules.MaxReplyBytes
	// maxErrorBytes is how much of an error's body is read.
	maxErrorBytes = 64 << 10
	// maxContinuations bounds the billed requests that the SDK adds by itself to finish one reply.
	maxContinuations = 256
)

// An exchange is the HTTP traffic of one attempt. The SDK reads bodies without a limit and drops
// an error's headers, so the transport handles both, and finds the exchange in the request's context.
type exchange struct {
	stream bool
	// splice is nil if the SDK was given the contents themselves.
	splice *splice
	// requests counts those that have been sent.
	requests int
	// pendingBytes counts what has been read since the SDK last had a chunk to hand on.
	// Without a stream, that is all the bodies of the reply.
	pendingBytes int
	// failedStatus and retryAfter are from the last response, if it was an error.
	failedStatus int
	retryAfter   string
}

func (x *exchange) overflowed() bool { return x.pendingBytes > maxBodyBytes }

type exchangeKey struct{}

func (x *exchange) attachTo(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

// withExchanges returns a copy of the client that serves exchanges. Other calls pass through it unchanged.
func withExchanges(client *http.Client) *http.Client {
	wrapped := *client
	wrapped.Transport = exchangeTransport{next: client.Transport}
	return &wrapped
}

type exchangeTransport struct{ next http.RoundTripper }

func (t exchangeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next := t.next
	if next == nil {
		next = http.DefaultTransport
	}
	x, found := request.Context().Value(exchangeKey{}).(*exchange)
	if !found {
		return next.RoundTrip(request)
	}
	return x.roundTrip(next, request)
}

// roundTrip sends one of the exchange's requests, unless the exchange is over its limits.
func (x *exchange) roundTrip(next http.RoundTripper, request *http.Request) (*http.Response, error) {
	x.failedStatus = 0
	x.retryAfter = ""
	if x.requests > maxContinuations || x.overflowed() {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, modelrules.ErrReplyTooLarge
	}

	x.requests++
	request, err := x.splice.into(request)
	if err != nil {
		return nil, err
	}
	response, err := next.RoundTrip(request)
	if err != nil {
		return nil, err
	}

	body := replacedBody{Closer: response.Body}
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		x.failedStatus = response.StatusCode
		x.retryAfter = response.Header.Get("Retry-After")
		body.Reader = io.LimitReader(response.Body, maxErrorBytes)
	case x.stream:
		body.Reader = &eventReader{source: bufio.NewReader(response.Body), exchange: x}
	default:
		body.Reader = &wholeReader{source: response.Body, exchange: x}
	}
	response.Body = body
	return response, nil
}

// A replacedBody reads a response's body through another reader, and closes the original.
type replacedBody struct {
	io.Reader
	io.Closer
}

// A wholeReader fails once the bodies of a reply pass maxBodyBytes together.
type wholeReader struct {
	source   io.Reader
	exchange *exchange
}

func (r *wholeReader) Read(into []byte) (int, error) {
	n, err := r.source.Read(into)
	r.exchange.pendingBytes += n
	if r.exchange.overflowed() {
		return n, modelrules.ErrReplyTooLarge
	}
	return n, err
}
