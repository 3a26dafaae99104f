package functions

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
)

const (
	userPath    = "/apps/{app}/users/{user}"
	sessionPath = userPath + "/sessions/{session}"
)

type route struct {
	method, path string
	serve        func(*exchange) error
}

func (h *Handler) routes() []route {
	return []route{
		{"GET", "/health", h.health},
		{"GET", "/version", h.version},
		{"GET", "/list-apps", h.listApps},

		{"POST", "/run", h.run},
		{"POST", "/run_sse", h.runStream},
		{"GET", sessionPath + "/stream", h.follow},
		{"POST", sessionPath + "/cancel", h.cancel},

		{"GET", userPath + "/sessions", h.listSessions},
		{"POST", userPath + "/sessions", h.createSession},
		{"POST", sessionPath, h.createSessionWithID},
		{"GET", sessionPath, h.getSession},
		{"PATCH", sessionPath, h.patchSession},
		{"DELETE", sessionPath, h.deleteSession},
	}
}

func (h *Handler) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range h.routes() {
		mux.Handle(r.method+" "+r.path, h.serve(r))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		allow := strings.Join(slices.Sorted(slices.Values(allowed)), ", ")
		mux.Handle(path, h.serve(route{path: path, serve: func(x *exchange) error {
			x.w.Header().Set("Allow", allow)
			return &apiError{status: http.StatusMethodNotAllowed, code: "method_not_allowed", text: "This route takes " + allow}
		}}))
	}
	mux.Handle("/", h.serve(route{serve: func(*exchange) error {
		return &apiError{status: http.StatusNotFound, code: "no_such_route", text: "Not Found"}
	}}))
	return mux
}

// serve wraps a route in what every request gets: the drain, the error body and a log line.
func (h *Handler) serve(r route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		start := time.Now()
		ctx, release := h.drain.bind(request.Context())
		defer release()
		x := &exchange{ctx: ctx, w: w, r: request}
		err := agent.ErrSuspended
		if h.drain.enter() {
			defer h.drain.leave()
			err = r.serve(x)
		}
		attrs := []slog.Attr{slog.String("route", fmt.Sprint(request.Method, " ", r.path))}
		level := slog.LevelDebug
		if err != nil {
			failure := explain(err)
			x.fail(failure)
			attrs = append(attrs, slog.String("code", failure.code))
			if failure.status >= http.StatusInternalServerError {
				level, attrs = slog.LevelError, append(attrs, slog.String("error", err.Error()))
			}
		}
		h.log.LogAttrs(ctx, level, "request", append(attrs, slog.Int("status", x.status), slog.Duration("took", time.Since(start)))...)
	})
}
