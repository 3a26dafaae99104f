package functions

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/cors"
	"golang.org/x/time/rate"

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

func forbidden(text string) error {
	return &apiError{status: http.StatusForbidden, code: "forbidden", text: text}
}

// trackedUsers bounds the limiter's memory. The user who has been quiet longest is forgotten first.
const trackedUsers = 10_000

// A limiter gives each end user a number of requests a minute, on this instance.
type limiter struct {
	perMinute int
	users     *lru.Cache[string, *rate.Limiter]
}

func newLimiter(perMinute int) (limiter, error) {
	users, err := lru.New[string, *rate.Limiter](trackedUsers)
	return limiter{perMinute, users}, err
}

func (l limiter) admit(caller Caller) error {
	if caller.Trusted || l.perMinute <= 0 {
		return nil
	}
	interval := time.Minute / time.Duration(l.perMinute)
	l.users.ContainsOrAdd(caller.User, rate.NewLimiter(rate.Every(interval), l.perMinute))
	if bucket, ok := l.users.Get(caller.User); !ok || bucket.Allow() {
		return nil
	}
	return &apiError{status: http.StatusTooManyRequests, code: "rate_limited", retryAfter: interval,
		text: fmt.Sprintf("Each user may send %d requests a minute.", l.perMinute)}
}

// checkLocal guards a server that has no authentication from the pages in its
// user's browser. A foreign Origin is such a page, and a foreign Host is one that
// has pointed its own name at this machine. An address cannot be pointed elsewhere.
func (h *Handler) checkLocal(r *http.Request) error {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if host != "localhost" && !strings.HasSuffix(host, ".localhost") && net.ParseIP(host) == nil &&
		!slices.ContainsFunc(h.config.Hosts, func(known string) bool { return strings.EqualFold(known, host) }) {
		return forbidden(fmt.Sprintf("This server has no authentication, and does not answer to the name %.100q. Add it to --hosts, or choose an --auth.", host))
	}
	origin := r.Header.Get("Origin")
	if origin == "" || origin == "http://"+r.Host || origin == "https://"+r.Host || slices.Contains(h.config.Origins, origin) {
		return nil
	}
	return forbidden(fmt.Sprintf("This server does not answer pages of %.100q. Add that to --cors-origins.", origin))
}

func withCORS(next http.Handler, origins []string) (http.Handler, error) {
	if len(origins) == 0 {
		return next, nil
	}
	for _, origin := range origins {
		u, err := url.Parse(origin)
		if err != nil || u.Host == "" || origin != strings.ToLower(u.Scheme+"://"+u.Host) || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("the CORS origin %q must be like https://app.example.com: in lower case, with no path and no *", origin)
		}
	}
	return cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete},
		AllowedHeaders: []string{"Authorization", "Content-Type", idempotencyHeader, "Traceparent"},
		ExposedHeaders: []string{"Retry-After", nextPageHeader},
		MaxAge:         3600,
	}).Handler(next), nil
}
