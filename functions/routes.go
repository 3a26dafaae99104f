package functions

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/observe"
)

const (
	userPath    = "/apps/{app}/users/{user}"
	sessionPath = userPath + "/sessions/{session}"
)

type route struct {
	method, path string
	access       access
	serve        func(*exchange) error
}

func (h *Handler) routes() []route {
	return []route{
		{"GET", "/health", open, h.health},
		{"GET", "/version", signedIn, h.version},
		{"GET", "/openapi.json", signedIn, h.describe},
		{"GET", "/list-apps", signedIn, h.listApps},

		{"POST", "/run", bodyOwner, h.run},
		{"POST", "/run_sse", bodyOwner, h.runStream},
		{"GET", sessionPath + "/stream", pathOwner, h.follow},
		{"POST", sessionPath + "/cancel", pathOwner, h.cancel},

		{"GET", userPath + "/sessions", pathOwner, h.listSessions},
		{"POST", userPath + "/sessions", pathOwner, h.createSession},
		{"POST", sessionPath, pathOwner, h.createSessionWithID},
		{"GET", sessionPath, pathOwner, h.getSession},
		{"PATCH", sessionPath, pathOwner, h.patchSession},
		{"DELETE", sessionPath, pathOwner, h.deleteSession},

		{"POST", sessionPath + "/rewind", pathOwner, h.rewind},
		{"POST", sessionPath + "/fork", pathOwner, h.fork},
		{"GET", sessionPath + "/export", pathOwner, h.exportSession},

		{"GET", sessionPath + "/artifacts", pathOwner, h.listArtifacts},
		{"POST", sessionPath + "/artifacts", pathOwner, h.saveArtifact},
		{"GET", sessionPath + "/artifacts/{name...}", pathOwner, h.getArtifact},
		{"DELETE", sessionPath + "/artifacts/{name...}", pathOwner, h.deleteArtifact},

		{"POST", sessionPath + "/end", pathOwner, h.withMemory(h.endSession)},
		{"PATCH", userPath + "/memory", pathOwner, h.withMemory(h.addToMemory)},
		{"GET", userPath + "/memory", pathOwner, h.withMemory(h.getMemories)},
		{"DELETE", userPath + "/memory/{memory}", pathOwner, h.withMemory(h.forgetMemory)},
		{"GET", userPath + "/export", pathOwner, h.exportUser},
		{"DELETE", userPath, pathOwner, h.eraseUser},

		{"POST", "/tasks/save-memory", task, h.withMemory(h.saveMemory)},
		{"POST", "/tasks/sweep", task, h.withMemory(h.sweep)},
	}
}

func (h *Handler) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range h.routes() {
		if !h.config.Role.serves(r.access) {
			continue
		}
		mux.Handle(r.method+" "+r.path, h.serve(r))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		allow := strings.Join(slices.Sorted(slices.Values(allowed)), ", ")
		mux.Handle(path, h.serve(route{path: path, access: open, serve: func(x *exchange) error {
			x.out.SetHeader("Allow", allow)
			return &apiError{status: http.StatusMethodNotAllowed, code: "method_not_allowed", text: "This route takes " + allow}
		}}))
	}
	mux.Handle("/", h.serve(route{access: open, serve: func(*exchange) error {
		return &apiError{status: http.StatusNotFound, code: "no_such_route", text: "Not Found"}
	}}))
	return mux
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

// enter admits a request to the instance. The last one to leave flushes, since the instance may then be frozen.
func (h *Handler) enter(ctx context.Context) (leave func(), err error) {
	if !h.drain.enter() {
		return nil, agent.ErrSuspended
	}
	h.working.Add(1)
	return func() {
		defer h.drain.leave()
		if h.working.Add(-1) == 0 && h.config.Flush != nil {
			h.config.Flush(context.WithoutCancel(ctx))
		}
	}, nil
}
