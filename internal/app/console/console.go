// Package console is the web page of hearth dev, and the few routes that it needs beyond the public API.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"

	"github.com/hearth/hearth/internal/app/console/traces"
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

// Config says what a console is served beside.
type Config struct {
	API http.Handler
	// Info also reloads the agents' files, if they have changed.
	Info   func() Info
	Traces *traces.Keeper
}

// Wrap serves the console beside an API.
func Wrap(config Config) http.Handler {
	own := ownRoutes(config)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := own.Handler(r); pattern == "" {
			serveAPI(config, w, r)
			return
		}
		if !admit(config.API, w, r) {
			return
		}
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		own.ServeHTTP(w, r)
	})
}

func ownRoutes(config Config) *http.ServeMux {
	files, _ := fs.Sub(static, "static") // The name is valid.
	own := http.NewServeMux()
	own.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "index.html") })
	own.Handle("GET /console/", http.StripPrefix("/console", http.FileServerFS(files)))
	own.HandleFunc("GET /dev/info", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, http.StatusOK, config.Info()) })
	own.HandleFunc("GET /dev/traces/{invocation}", func(w http.ResponseWriter, r *http.Request) {
		sendJSON(w, http.StatusOK, config.Traces.Find(r.PathValue("invocation")))
	})
	own.HandleFunc("POST /dev/eval-case", convertToEvalCase)
	return own
}

// serveAPI passes a request on, and does what the console must do before or after it.
func serveAPI(config Config, w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/run" || r.URL.Path == "/run_sse" {
		config.Info() // Reload changed files, so that a turn sent just after an edit gets the new agents.
	}
	if r.Method != http.MethodDelete {
		config.API.ServeHTTP(w, r)
		return
	}
	serveDelete(config, w, r)
}

// deletion matches the path of a user or of a session, as it is escaped.
var deletion = regexp.MustCompile(`^/apps/([^/]+)/users/([^/]+)(?:/sessions/([^/]+))?$`)

// serveDelete passes a DELETE on. If that erases a user or deletes a session, their traces go before the client has its answer.
func serveDelete(config Config, w http.ResponseWriter, r *http.Request) {
	ids := deletion.FindStringSubmatch(r.URL.EscapedPath())
	if ids == nil {
		config.API.ServeHTTP(w, r)
		return
	}
	answer := httptest.NewRecorder()
	config.API.ServeHTTP(answer, r)
	if answer.Code == http.StatusOK || answer.Code == http.StatusAccepted {
		config.Traces.Delete(unescape(ids[1]), unescape(ids[2]), unescape(ids[3]))
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // This fails only if the client has gone.
}

func unescape(segment string) string {
	id, _ := url.PathUnescape(segment) // The server has parsed the path already.
	return id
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

func sendJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // This fails only if the client has gone.
}
