package functions

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/drain"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

// This file builds the Handler and holds what every request goes through, whatever its route.
// Start at Handler.serve, which is the whole life of a request.

// Config says what a Handler serves.
type Config struct {
	// Apps maps the name of each app to its root agent.
	Apps  map[string]agent.Agent
	Store *sessionstore.Store
	// Memory is long-term memory, on the same Store. It may be nil.
	Memory    *memorybank.Keeper
	Limits    agent.Limits
	Summaries agent.Summaries
	// Plugins apply to every app. They may be nil.
	Plugins *agent.Plugins
	// InitialState seeds every new session. The request's own state goes on top.
	// A user: or app: key is set only if it is missing.
	InitialState sessionstore.State

	// Queue wakes a worker when a run is due. If it is nil, the handler keeps timers, and so works between requests.
	Queue runs.Queue
	// Deliver, if not nil, is given the news of runs and approvals: see runs.Config.
	Deliver func(context.Context, sessionstore.Delivery) error

	// Authenticate identifies callers. If it is nil, anyone may act for any user. To keep other
	// sites out, the handler then accepts only a Host that is localhost, an IP address or in Hosts,
	// and only an Origin that is its own or in Origins.
	Authenticate Authenticator
	// Hosts are more names that a server with no Authenticate answers to.
	Hosts []string
	// Origins are the pages that may call from a browser, such as https://app.example.com. With none, CORS is off.
	Origins []string
	// RateLimit is how many requests each end user may send to this instance in a minute. Zero means no limit.
	RateLimit int
	// Routes are endpoints of your own.
	Routes []Route
	// Role says which routes are served. The default is all of them.
	Role Role

	// Flush, if not nil, runs before the last request in flight ends, while the instance still has its CPU.
	Flush func(context.Context)
	// KeepAlive is how long a stream may be silent before a comment is sent. The default is 5 seconds.
	KeepAlive time.Duration
	// Logger is never given conversation text. The default is slog.Default.
	Logger *slog.Logger
}

const defaultKeepAlive = 5 * time.Second

// A Handler is the HTTP API.
type Handler struct {
	config Config
	store  *sessionstore.Store
	memory *memorybank.Keeper
	runs   *runs.Dispatcher
	log    *slog.Logger
	// runners has the Runner of each app, by name. SetApps replaces the whole map.
	runners atomic.Pointer[map[string]*agent.Runner]
	// mux finds the route of a request, after CORS if that is on.
	mux     http.Handler
	limiter rateLimiter
	// budget is the instance's RAM, which large requests share.
	budget *membudget.Pool
	// working counts the requests and jobs in flight, less those that only have Config.Flush left to run.
	working atomic.Int64
	drain   *drain.Drain
}

// New checks the configuration and returns its handler.
func New(config Config) (*Handler, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.KeepAlive = cmp.Or(config.KeepAlive, defaultKeepAlive)
	h := &Handler{
		config: config,
		store:  config.Store,
		memory: config.Memory,
		log:    cmp.Or(config.Logger, slog.Default()),
		budget: membudget.NewPool(),
		drain:  drain.New(agent.ErrSuspended),
	}
	dispatching := runs.Config{
		Store:   h.store,
		Runner:  func(app string) *agent.Runner { return (*h.runners.Load())[app] },
		Queue:   config.Queue,
		Deliver: config.Deliver,
		Logger:  h.log,
	}
	inside.Of(&dispatching).Enter = h.enterJob
	h.runs = runs.New(dispatching)
	err := h.SetApps(config.Apps)
	if err != nil {
		return nil, err
	}
	h.limiter, err = newRateLimiter(config.RateLimit)
	if err != nil {
		return nil, err
	}
	mux, err := h.newMux()
	if err != nil {
		return nil, err
	}
	h.mux, err = withCORS(mux, config.Origins)
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (c Config) check() error {
	if c.Store == nil {
		return errors.New("the handler needs a Store")
	}
	if c.Role != "" && c.Role != RoleAPI && c.Role != RoleWorker {
		return fmt.Errorf("the role is %q; use %s or %s", c.Role, RoleAPI, RoleWorker)
	}
	if _, err := (sessionstore.State{}).With(c.InitialState.Delta()); err != nil {
		return fmt.Errorf("the initial state: %w", err)
	}
	for _, own := range c.Routes {
		if err := own.check(); err != nil {
			return fmt.Errorf("the route %q: %w", own.Method+" "+own.Path, err)
		}
	}
	if c.Limits.UserTokensPerDay > 0 {
		return inside.Of(c.Store).CheckCountsUsage()
	}
	return nil
}

// SetApps replaces the apps. If any new app is not valid, the old ones stay. Running turns keep their agents.
func (h *Handler) SetApps(apps map[string]agent.Agent) error {
	runners := map[string]*agent.Runner{}
	for app, root := range apps {
		if err := checkApp(app, root); err != nil {
			return fmt.Errorf("app %q: %w", app, err)
		}
		runners[app] = h.newRunner(root)
	}
	h.runners.Store(&runners)
	return nil
}

func (h *Handler) newRunner(root agent.Agent) *agent.Runner {
	return &agent.Runner{
		Agent:     root,
		Store:     h.store,
		Memory:    h.memory,
		Limits:    h.config.Limits,
		Summaries: h.config.Summaries,
		Logger:    h.log,
		Waker:     h.runs,
		Plugins:   h.config.Plugins,
	}
}

func checkApp(name string, root agent.Agent) error {
	// The store checks an app's name only as part of a user, so make one up.
	anyUser := sessionstore.User{App: name, ID: "-"}
	if err := anyUser.Validate(); err != nil {
		return err
	}
	return agent.Validate(root)
}

// runner returns the Runner of an app, or a 404.
func (h *Handler) runner(app string) (*agent.Runner, error) {
	runners := *h.runners.Load()
	if runner := runners[app]; runner != nil {
		return runner, nil
	}
	return nil, &apiError{
		status: http.StatusNotFound,
		code:   "app_not_found",
		text:   fmt.Sprintf("App not found: %.256q. GET /list-apps names the apps.", app),
	}
}

// ServeHTTP implements http.Handler. When it returns, nothing that the request started is still running,
// but for the timer of a run that it stored, if there is no Config.Queue.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Give the mux the path still escaped: it would take an id of "/" for the end of the path.
	// exchange.pathValue unescapes each id.
	escaped := *r.URL
	escaped.Path = r.URL.EscapedPath()
	escaped.RawPath = ""
	routed := *r
	routed.URL = &escaped
	h.mux.ServeHTTP(w, &routed)
}

// handlerFor returns what the mux calls for a route.
func (h *Handler) handlerFor(r route) http.Handler {
	name := cmp.Or(strings.TrimSpace(r.method+" "+r.path), "unknown")
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { h.serve(w, request, r, name) })
}

// serve takes one request through its route, whose name goes in the span and the log line.
// The deferred steps run once the reply is written, and their order matters: wait for a late
// summary, leave the instance, then close the memory account.
func (h *Handler) serve(w http.ResponseWriter, request *http.Request, r route, name string) {
	start := time.Now()
	ctx := propagation.TraceContext{}.Extract(request.Context(), propagation.HeaderCarrier(request.Header))
	ctx, release := h.drain.WithAbort(ctx)
	defer release()
	ctx, span := observe.Request.Start(ctx, name)

	requestID := newRequestID()
	span.Note("request.id", requestID)
	ctx = observe.ForRequest(ctx, requestID)

	ex := &exchange{ctx: ctx, request: request, requestID: requestID, gate: gate.New(w, request)}
	ex.gate.SetHeader(requestIDHeader, requestID)
	closeAccount := ex.openAccount(h.budget)
	defer closeAccount()

	// finish tells the client of an error, if there is one, and records how the request went.
	finish := func(err error) {
		outcome := h.report(ctx, ex, name, start, err)
		span.End(outcome)
		if ex.gate.Broken() {
			// Have net/http drop the connection, so that half a reply does not look complete.
			panic(http.ErrAbortHandler)
		}
	}

	leave, err := h.enter(ctx)
	if err != nil {
		finish(err)
		return
	}
	defer leave()
	defer ex.awaitSummary()

	err = h.callRoute(ex, r)
	finish(err)
}

// newRequestID returns an id that is short enough to read out to a help desk.
func newRequestID() string { return rand.Text()[:16] }

// callRoute applies the route's access rule, and then calls its function.
func (h *Handler) callRoute(ex *exchange, r route) error {
	if err := h.authorize(ex, r.access); err != nil {
		return err
	}
	if ex.caller.Trusted {
		ex.gate.Trust()
	}
	return r.serve(ex)
}

// report sends err to the client, unless it is nil, and writes the request's log line.
// It returns the outcome for the span: "ok", or the code of the error.
func (h *Handler) report(ctx context.Context, ex *exchange, routeName string, start time.Time, err error) string {
	outcome := observe.OK
	level := slog.LevelDebug
	attrs := []slog.Attr{slog.String("route", routeName), slog.String("requestId", ex.requestID)}
	if err != nil {
		response := toAPIError(err)
		ex.gate.Fail(response.failure(ex.requestID))
		outcome = response.code
		if response.status >= http.StatusInternalServerError {
			level = slog.LevelError
			attrs = append(attrs, slog.String("error", err.Error()))
		}
	}
	attrs = append(attrs,
		slog.String("outcome", outcome),
		slog.Int("status", ex.gate.Status()),
		slog.Duration("took", time.Since(start)),
	)
	h.log.LogAttrs(ctx, level, "request", attrs...)
	return outcome
}

// Shutdown stops the handler within the 10 seconds that Cloud Run allows after
// SIGTERM. New requests get 503. Running turns have a few seconds to finish, then
// stop at a point that a retry can resume from, and release their sessions. It
// returns once every request and run has ended, or when ctx does.
func (h *Handler) Shutdown(ctx context.Context) error {
	var both errgroup.Group
	both.Go(func() error { return h.drain.Run(ctx) })
	both.Go(func() error { return h.runs.Shutdown(ctx) })
	return both.Wait()
}

// enter counts a request as in flight until it calls leave, or refuses it if a shutdown has begun.
func (h *Handler) enter(ctx context.Context) (leave func(), err error) {
	if !h.drain.Enter() {
		return nil, agent.ErrSuspended
	}
	endWork := h.countWork(ctx)
	return func() {
		defer h.drain.Leave() // Shutdown waits for the flush too.
		endWork()
	}, nil
}

// countWork counts a request or a job until it calls end. The last to end runs Config.Flush, since the platform may then freeze the instance.
func (h *Handler) countWork(ctx context.Context) (end func()) {
	h.working.Add(1)
	return func() {
		stillWorking := h.working.Add(-1)
		if stillWorking == 0 && h.config.Flush != nil {
			h.config.Flush(context.WithoutCancel(ctx))
		}
	}
}

// detach returns a context for work that must go on if the client disconnects.
// Only the timeout or a shutdown ends it.
func (h *Handler) detach(ex *exchange, timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ex.ctx), timeout)
	ctx, release := h.drain.WithAbort(ctx)
	return ctx, func() {
		release()
		cancel()
	}
}
