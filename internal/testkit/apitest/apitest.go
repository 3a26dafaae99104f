// Package apitest calls Hearth's HTTP API from tests, with JSON written as text.
package apitest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

// An API is a server under test.
type API struct {
	T   testing.TB
	URL string
	// Header goes with every request.
	Header http.Header
}

// With returns the API with one more header.
func (a API) With(name, value string) API {
	a.Header = a.Header.Clone()
	if a.Header == nil {
		a.Header = http.Header{}
	}
	a.Header.Set(name, value)
	return a
}

// Keyed returns the API with an idempotency key.
func (a API) Keyed(key string) API { return a.With("Idempotency-Key", key) }

// Open sends a request and leaves the response's body to the caller.
func (a API) Open(ctx context.Context, method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = a.With("Content-Type", "application/json").Header
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return http.DefaultClient.Do(request)
}

// Try sends a request that may not be answered.
func (a API) Try(method, path, body string) (Response, error) {
	response, err := a.Open(a.T.Context(), method, path, body)
	if err != nil {
		return Response{T: a.T}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return Response{T: a.T, Status: response.StatusCode, Header: response.Header, Body: string(data)}, err
}

// Do sends a request that must be answered. It may be called from any goroutine.
func (a API) Do(method, path, body string) Response {
	a.T.Helper()
	response, err := a.Try(method, path, body)
	if err != nil {
		a.T.Errorf("%s %s: %v", method, path, err)
	}
	return response
}

// Say runs a turn, creating the session if need be. extra holds more members of the body.
func (a API) Say(key sessionstore.Key, text string, extra ...string) Response {
	a.T.Helper()
	return a.Do("POST", "/run", RunBody(key, text, extra...))
}

// Session reads a session that must exist.
func (a API) Session(key sessionstore.Key) *sessionstore.Session {
	a.T.Helper()
	return a.Do("GET", client.SessionPath(key), "").Session()
}

// RunBody returns the body that Say sends.
func RunBody(key sessionstore.Key, text string, extra ...string) string {
	return fmt.Sprintf(`{"appName":%s,"userId":%s,"sessionId":%s,"createSession":true,`+
		`"newMessage":{"role":"user","parts":[{"text":%s}]}%s}`,
		Quote(key.App), Quote(key.User), Quote(key.ID), Quote(text), strings.Join(append([]string{""}, extra...), ","))
}

// Quote returns text as a JSON string.
func Quote(text string) string {
	data, _ := json.Marshal(text) // A string always encodes.
	return string(data)
}

// A Response is a whole response.
type Response struct {
	T      testing.TB
	Status int
	Header http.Header
	Body   string
}

// OK checks for status 200.
func (r Response) OK() Response {
	r.T.Helper()
	if r.Status != http.StatusOK {
		r.T.Errorf("status %d, want 200: %.500s", r.Status, r.Body)
	}
	return r
}

// Fails checks for an error body with a status, a code, and a text that mentions something.
func (r Response) Fails(status int, code, mention string) Response {
	r.T.Helper()
	var body struct{ Detail, Error, Code string }
	err := json.Unmarshal([]byte(r.Body), &body)
	wellFormed := err == nil && body.Detail == body.Error
	asWanted := r.Status == status && body.Code == code && strings.Contains(body.Error, mention)
	if !wellFormed || !asWanted {
		r.T.Errorf("got %d %.500s, want %d %s about %q", r.Status, r.Body, status, code, mention)
	}
	return r
}

// Decode reads a successful JSON body.
func (r Response) Decode(v any) {
	r.T.Helper()
	if err := json.Unmarshal([]byte(r.OK().Body), v); err != nil {
		r.T.Errorf("%v in %.500s", err, r.Body)
	}
}

// Session reads a session.
func (r Response) Session() *sessionstore.Session {
	r.T.Helper()
	session := new(sessionstore.Session)
	r.Decode(session)
	return session
}

// Events reads the events of a JSON array or of a stream.
func (r Response) Events() []*sessionstore.Event {
	r.T.Helper()
	var events []*sessionstore.Event
	if r.Header.Get("Content-Type") != "text/event-stream" {
		r.Decode(&events)
		return events
	}
	collect := func(event *sessionstore.Event) { events = append(events, event) }
	if err := client.ReadEvents(strings.NewReader(r.Body), collect); err != nil {
		r.T.Errorf("the stream failed: %v", err)
	}
	return events
}

// Answer returns the text of the last answer among the events.
func (r Response) Answer() string {
	r.T.Helper()
	answer := ""
	for _, event := range r.Events() {
		if event.Final() {
			answer = event.Text()
		}
	}
	return answer
}

// Outline sums events up, as in "user:hello call:pay result:pay bot:done !CANCELLED state".
func Outline(events []*sessionstore.Event) string {
	var items []string
	for _, event := range events {
		before := len(items)
		if text := event.Text(); text != "" {
			items = append(items, event.Author+":"+text)
		}
		for _, call := range event.Calls() {
			items = append(items, "call:"+call.Name)
		}
		for _, result := range event.Results() {
			items = append(items, "result:"+result.Name)
		}
		if event.ErrorCode != "" {
			items = append(items, "!"+event.ErrorCode)
		}
		if len(items) == before {
			items = append(items, "state")
		}
	}
	return strings.Join(items, " ")
}

// Equal checks one value.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %.600v\nwant %.600v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Contains checks that a text has each of some parts.
func Contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %.1000s", what, part, text)
		}
	}
}
