// Package console is the web page of hearth dev, and the read-only routes that it needs beyond the public API.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/observe"
)

//go:embed static
var static embed.FS

// policy lets the page run its own files and nothing else.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Info is what the page is told about the server.
type Info struct {
	Scripted bool `json:"scripted"`
	// Setup says which services are real and which are stand-ins.
	Setup []string `json:"setup"`
	// Suggestions are messages to offer, by app.
	Suggestions map[string][]string `json:"suggestions"`
	// Problem is why the agents' files were not reloaded.
	Problem string `json:"problem"`
}

// Wrap serves the console beside an API, and traces the API's turns.
func Wrap(api http.Handler, info func() Info) http.Handler {
	files, _ := fs.Sub(static, "static") // The name is valid.
	traces := &traces{}
	own := http.NewServeMux()
	own.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "index.html") })
	own.Handle("GET /console/", http.StripPrefix("/console", http.FileServerFS(files)))
	own.HandleFunc("GET /dev/info", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, info()) })
	own.HandleFunc("GET /dev/traces/{invocation}", func(w http.ResponseWriter, r *http.Request) {
		sendJSON(w, traces.find(r.PathValue("invocation")))
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		if path == "/run" || path == "/run_sse" {
			info() // Reload changed files, so that a turn sent just after an edit gets the new agents.
			traced := observe.Watch(r.Context(), &trace{all: traces, start: time.Now()})
			api.ServeHTTP(w, r.WithContext(traced))
			return
		}
		if !isConsolePath(path) {
			api.ServeHTTP(w, r)
			return
		}
		if !admit(api, w, r) {
			return
		}
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		own.ServeHTTP(w, r)
	})
}

func isConsolePath(path string) bool {
	return path == "/" || path == "/dev/info" || strings.HasPrefix(path, "/console/") || strings.HasPrefix(path, "/dev/traces/")
}

// admit applies the API's rules for hosts and origins to a request, by trying its headers on /list-apps.
// If the API refuses, admit sends that refusal to w and returns false.
func admit(api http.Handler, w http.ResponseWriter, r *http.Request) bool {
	probe := r.Clone(r.Context())
	probe.Method = http.MethodGet
	probe.URL = &url.URL{Path: "/list-apps"}
	answer := httptest.NewRecorder()
	api.ServeHTTP(answer, probe)
	if answer.Code != http.StatusOK {
		api.ServeHTTP(w, probe)
		return false
	}
	return true
}

func sendJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // This fails only if the client has gone.
}
