package openaiapi

import (
	"context"
	"net/http"
)

// A Post sends JSON to one path of a server, and tries again after a failure that may pass.
// It returns a successful response with its body unread. watch may be nil.
type Post func(ctx context.Context, body []byte, watch Watch) (*http.Response, error)

// A Watch makes each try of a Post, by calling send. It can steer the next try through the response's
// headers: Retry-After-Ms says how long to wait, and X-Should-Retry whether to try at all.
type Watch = func(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error)
