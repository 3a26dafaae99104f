// Package functions serves agents over HTTP, with the REST API of Google's Agent
// Development Kit. The handler keeps nothing between requests, so it suits Cloud
// Run and Cloud Functions: any instance can take any request.
package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// Config says what a Handler serves.
type Config struct {
	// Apps maps the name of each app to its root agent.
	Apps  map[string]agent.Agent
	Store *sessionstore.Store
	// Memory is long-term memory, on the same Store. It may be nil.
	Memory    *memorybank.Keeper
	Limits    agent.Limits
	Summaries agent.Summaries
	// InitialState seeds every new session. The request's own state goes on top.
	InitialState sessionstore.State

	// Authenticate identifies callers. If it is nil anyone may act for any user, and
	// so requests are refused whose Host or Origin is not this machine's, or listed below.
	Authenticate Authenticator
	// Hosts are more names that a server with no Authenticate answers to.
	Hosts []string
	// Origins are the pages that may call from a browser, such as https://app.example.com. With none, CORS is off.
	Origins []string
	// RateLimit is how many requests each end user may send to this instance in a minute. Zero means no limit.
	RateLimit int
	Role      Role

	// Flush, if not nil, runs before the last request in flight ends, while the instance still has its CPU.
	Flush func(context.Context)
	// KeepAlive is how long a stream may be silent before a comment is sent. The default is 5 seconds.
	KeepAlive time.Duration
	// Logger is never given conversation text. The default is slog.Default.
	Logger *slog.Logger
}

// A Handler is the HTTP API.
type Handler struct {
	config  Config
	store   *sessionstore.Store
	memory  *memorybank.Keeper
	log     *slog.Logger
	runners atomic.Pointer[map[string]*agent.Runner]
	mux     http.Handler
	limiter limiter
	room    *membudget.Pool
	working atomic.Int64
	drain   *drain
}

// New checks the configuration and returns its handler.
func New(config Config) (*Handler, error) {
	if config.Store == nil {
		return nil, errors.New("the handler needs a Store")
	}
	if config.Role != "" && config.Role != RoleAPI && config.Role != RoleWorker {
		return nil, fmt.Errorf("the role is %q; use %s or %s", config.Role, RoleAPI, RoleWorker)
	}
	if _, err := (sessionstore.State{}).With(config.InitialState.Delta()); err != nil {
		return nil, fmt.Errorf("the initial state: %w", err)
	}
	config.KeepAlive = cmp.Or(config.KeepAlive, 5*time.Second)
	h := &Handler{
		config: config, store: config.Store, memory: config.Memory, log: cmp.Or(config.Logger, slog.Default()),
		room: membudget.NewPool(), drain: newDrain(),
	}
	err := h.SetApps(config.Apps)
	if err != nil {
		return nil, err
	}
	if h.limiter, err = newLimiter(config.RateLimit); err != nil {
		return nil, err
	}
	if h.mux, err = withCORS(h.newMux(), config.Origins); err != nil {
		return nil, err
	}
	return h, nil
}

// SetApps replaces the apps, unless one is not valid. Running turns keep their agents.
func (h *Handler) SetApps(apps map[string]agent.Agent) error {
	runners := map[string]*agent.Runner{}
	for app, root := range apps {
		if err := cmp.Or((sessionstore.User{App: app, ID: "-"}).Validate(), agent.Validate(root)); err != nil {
			return fmt.Errorf("app %q: %w", app, err)
		}
		runners[app] = &agent.Runner{
			Agent: root, Store: h.store, Memory: h.memory, Limits: h.config.Limits, Summaries: h.config.Summaries, Logger: h.log,
		}
	}
	h.runners.Store(&runners)
	return nil
}

func (h *Handler) runner(app string) (*agent.Runner, error) {
	if runner := (*h.runners.Load())[app]; runner != nil {
		return runner, nil
	}
	return nil, &apiError{status: http.StatusNotFound, code: "app_not_found",
		text: fmt.Sprintf("App not found: %.256q. GET /list-apps names the apps.", app)}
}

// ServeHTTP implements http.Handler. When it returns, nothing that the request started is still running.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The mux is given the path still escaped, since it would take an id of "/" for the end of the path.
	routed, url := *r, *r.URL
	url.Path, url.RawPath = r.URL.EscapedPath(), ""
	routed.URL = &url
	h.mux.ServeHTTP(w, &routed)
}

// serve wraps a route in what every request gets: the drain, its access rule, the error body, a span and a log line.
func (h *Handler) serve(r route) http.Handler {
	name := cmp.Or(strings.TrimSpace(r.method+" "+r.path), "unknown")
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		start := time.Now()
		ctx, release := h.drain.bind(propagation.TraceContext{}.Extract(request.Context(), propagation.HeaderCarrier(request.Header)))
		defer release()
		ctx, work := observe.Request.Start(ctx, name)
		x := &exchange{ctx: ctx, r: request, out: gate.New(w, request)}
		closeShare := h.openShare(x)
		defer closeShare()
		leave, err := h.enter(ctx)
		if err == nil {
			defer leave()
			defer x.awaitSummary()
			err = h.serveAdmitted(x, r)
		}
		level, outcome := slog.LevelDebug, observe.OK
		attrs := []slog.Attr{slog.String("route", name)}
		if err != nil {
			failure := explain(err)
			x.out.Fail(failure.told())
			if outcome = failure.code; failure.status >= http.StatusInternalServerError {
				level, attrs = slog.LevelError, append(attrs, slog.String("error", err.Error()))
			}
		}
		h.log.LogAttrs(ctx, level, "request", append(attrs,
			slog.String("outcome", outcome), slog.Int("status", x.out.Status()), slog.Duration("took", time.Since(start)))...)
		work.End(outcome)
		if x.out.Broken() {
			panic(http.ErrAbortHandler)
		}
	})
}

func (h *Handler) serveAdmitted(x *exchange, r route) error {
	if err := h.admit(x, r.access); err != nil {
		return err
	}
	if x.caller.Trusted {
		x.out.Trust()
	}
	return r.serve(x)
}
