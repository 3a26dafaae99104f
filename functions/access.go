package functions

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hearth/hearth/sessionstore"
)

// A Caller is whoever sent a request. The zero Caller may do nothing.
type Caller struct {
	// User is the id of an end user, who may act only as that user. End users
	// cannot write app: keys or import events, and are sent no app: or temp: value.
	User string
	// Trusted marks a backend of your own, which may act for any user.
	Trusted bool
}

// An Authenticator identifies the caller of a request. The text of its error is
// sent with a 401, unless the error wraps sessionstore.ErrUnavailable, which gives a 503.
type Authenticator func(*http.Request) (Caller, error)

// TrustPlatform is the Authenticator for a service that only checked callers can
// reach, as with Cloud Run's IAM. It checks nothing itself.
func TrustPlatform(*http.Request) (Caller, error) { return Caller{Trusted: true}, nil }

// A Role says which routes a handler serves. /health is in all of them.
type Role string

// The roles. The zero Role serves everything.
const (
	// RoleAPI serves all but /tasks.
	RoleAPI Role = "api"
	// RoleWorker serves only /tasks, so that those who may call it reach no user's data.
	RoleWorker Role = "worker"
)

// An access is a route's rule. The zero access lets nobody in.
type access int

const (
	open access = iota + 1
	// signedIn is for a route that holds nothing of any user.
	signedIn
	// pathOwner is for the user whom the path names.
	pathOwner
	// bodyOwner is for the user whom the body names. The route calls actAs once it has read that.
	bodyOwner
	task
)

func (r Role) serves(rule access) bool {
	return rule == open || r == "" || (r == RoleWorker) == (rule == task)
}

func forbidden(text string) error {
	return &apiError{status: http.StatusForbidden, code: "forbidden", text: text}
}

// admit applies a route's rule, before anything is read or written.
func (h *Handler) admit(x *exchange, rule access) error {
	if h.config.Authenticate == nil {
		x.caller = Caller{Trusted: true}
		return h.checkLocal(x.r)
	}
	if rule == open {
		return nil
	}
	var err error
	if x.caller, err = h.config.Authenticate(x.r); errors.Is(err, sessionstore.ErrUnavailable) {
		return err
	} else if err == nil && x.caller == (Caller{}) {
		err = errors.New("the caller is not known")
	}
	if err != nil {
		x.caller = Caller{}
		x.out.SetHeader("WWW-Authenticate", "Bearer")
		return &apiError{status: http.StatusUnauthorized, code: "unauthenticated", text: sentence(err.Error())}
	}
	if err := h.limiter.admit(x.caller); err != nil {
		return err
	}
	switch {
	case rule == signedIn, rule == bodyOwner, rule == task && x.caller.Trusted:
		return nil
	case rule == pathOwner:
		return h.actAs(x, x.user())
	}
	return forbidden("This route is not for end users.")
}

func (h *Handler) actAs(x *exchange, user sessionstore.User) error {
	switch {
	case x.caller.Trusted:
		return nil
	case x.caller.User != user.ID:
		return forbidden("You are signed in as another user.")
	}
	// A trusted caller may still need the data of an app that is no longer served.
	_, err := h.runner(user.App)
	return err
}

// checkWrite refuses what an end user may not change.
func (x *exchange) checkWrite(delta sessionstore.Delta) error {
	if ops := delta.In(sessionstore.AppScope); len(ops) > 0 && !x.caller.Trusted {
		return forbidden(fmt.Sprintf("End users may not change %.80q, which belongs to the app.", ops[0].Key))
	}
	return nil
}
