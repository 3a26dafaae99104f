// Package appname carries, in the context of a model call, the name of the app that makes it.
// No provider is told. It lets the scripted model tell apart two apps whose agents have the same names.
package appname

import (
	"context"
	"net/http"
	"net/url"
)

type key struct{}

// With returns a context whose model calls are those of an app.
func With(ctx context.Context, app string) context.Context { return context.WithValue(ctx, key{}, app) }

const header = "Hearth-App"

// A Transport sends the name that each request's context has.
type Transport struct{ Base http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	app, _ := request.Context().Value(key{}).(string)
	named := request.Clone(request.Context())
	named.Header.Set(header, url.PathEscape(app))
	return t.Base.RoundTrip(named)
}

// Of returns the name that a Transport sent with a request, or "" if it sent none.
func Of(request *http.Request) string {
	app, _ := url.PathUnescape(request.Header.Get(header)) // A malformed name is no name.
	return app
}
