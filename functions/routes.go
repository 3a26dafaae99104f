package functions

import (
	"net/http"
	"slices"
	"strings"
)

// This file is the table of routes, and the mux that is built from it.
// The package comment says how to add a route.

const (
	userPath    = "/apps/{app}/users/{user}"
	sessionPath = userPath + "/sessions/{session}"
)

// A route is one operation of the API.
type route struct {
	method, path string
	access       accessRule
	// serve answers a request that has passed the access rule. It either replies
	// through the exchange or returns an error, which Handler.report sends.
	serve func(*exchange) error
}

func (h *Handler) routes() []route {
	return []route{
		{"GET", "/health", anyone, h.health},
		{"GET", "/version", signedIn, h.version},
		{"GET", "/openapi.json", signedIn, h.openAPI},
		{"GET", "/list-apps", signedIn, h.listApps},

		{"POST", "/run", bodyOwner, h.run},
		{"POST", "/run_sse", bodyOwner, h.runSSE},
		{"GET", sessionPath + "/stream", pathOwner, h.follow},
		{"POST", sessionPath + "/cancel", pathOwner, h.cancel},

		{"POST", sessionPath + "/runs", pathOwner, h.createRun},
		{"GET", sessionPath + "/runs", pathOwner, h.listRuns},
		{"GET", sessionPath + "/runs/{run}", pathOwner, h.getRun},
		{"DELETE", sessionPath + "/runs/{run}", pathOwner, h.cancelRun},
		{"GET", userPath + "/runs", pathOwner, h.listRuns},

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

		{"POST", sessionPath + "/end", pathOwner, h.needsMemory(h.endSession)},
		{"PATCH", userPath + "/memory", pathOwner, h.needsMemory(h.addToMemory)},
		{"GET", userPath + "/memory", pathOwner, h.needsMemory(h.getMemories)},
		{"DELETE", userPath + "/memory/{memory}", pathOwner, h.needsMemory(h.forgetMemory)},
		{"GET", userPath + "/export", pathOwner, h.exportUser},
		{"DELETE", userPath, pathOwner, h.eraseUser},

		{"POST", "/tasks/save-memory", task, h.needsMemory(h.saveMemory)},
		{"POST", "/tasks/sweep", task, h.sweep},
		{"POST", "/tasks/run", task, h.runJob},
	}
}

// newMux returns a mux with the routes of the handler's role. The mux's own 404 and 405
// are plain text, so it gets two more kinds of route that answer those in JSON.
func (h *Handler) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methodsByPath := map[string][]string{}
	for _, r := range h.routes() {
		if !h.config.Role.serves(r.access) {
			continue
		}
		mux.Handle(r.method+" "+r.path, h.handlerFor(r))
		methodsByPath[r.path] = append(methodsByPath[r.path], r.method)
	}
	for path, methods := range methodsByPath {
		mux.Handle(path, h.handlerFor(route{path: path, access: anyone, serve: wrongMethod(methods)}))
	}
	mux.Handle("/", h.handlerFor(route{access: anyone, serve: noSuchRoute}))
	return mux
}

// wrongMethod answers a request to a known path whose method is not among the allowed ones.
func wrongMethod(allowed []string) func(*exchange) error {
	allow := strings.Join(slices.Sorted(slices.Values(allowed)), ", ")
	return func(ex *exchange) error {
		ex.gate.SetHeader("Allow", allow)
		return &apiError{status: http.StatusMethodNotAllowed, code: "method_not_allowed", text: "This route takes " + allow}
	}
}

func noSuchRoute(*exchange) error {
	return &apiError{status: http.StatusNotFound, code: "no_such_route", text: "Not Found"}
}
