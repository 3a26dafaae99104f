package functions

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

// An exchange is one request and its response.
type exchange struct {
	ctx    context.Context
	r      *http.Request
	out    *gate.Gate
	caller Caller
	// lateSummary, if it is set, waits for a summary that outlasts the request's turn.
	lateSummary func()
}

func (x *exchange) pathValue(name string) string {
	value, _ := url.PathUnescape(x.r.PathValue(name)) // It came from EscapedPath, so it is well formed.
	return value
}

func (x *exchange) user() sessionstore.User {
	return sessionstore.User{App: x.pathValue("app"), ID: x.pathValue("user")}
}

func (x *exchange) session() sessionstore.Key {
	return sessionstore.Key{App: x.pathValue("app"), User: x.pathValue("user"), ID: x.pathValue("session")}
}

// number reads a query parameter that counts something.
func (x *exchange) number(name string) (n int, given bool, err error) {
	text := x.r.URL.Query().Get(name)
	if text == "" {
		return 0, false, nil
	}
	if n, err = strconv.Atoi(text); err != nil || n < 0 {
		return 0, false, badInput("%s is %.40q and must be a whole number, 0 or more", name, text)
	}
	return n, true, nil
}

// size reads a query parameter that says how many items to return. It is 0 if it is not given.
func (x *exchange) size(name string) (int, error) {
	n, given, err := x.number(name)
	if given && n == 0 {
		return 0, badInput("%s must be 1 or more", name)
	}
	return n, err
}

const nextPageHeader = "X-Next-Page-Token"

func (x *exchange) announceNextPage(token string) {
	if token != "" {
		x.out.SetHeader(nextPageHeader, token)
	}
}

// reply sends a value with status 200.
func (x *exchange) reply(value gate.Value) error { return x.out.Send(http.StatusOK, value) }
