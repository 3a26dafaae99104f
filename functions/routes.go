package functions

import (
	"net/http"
	"slices"
	"strings"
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
