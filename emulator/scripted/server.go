package scripted

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/appname"
)

const (
	keptRequests = 100
	// maxBody protects the stand-in's memory. It is not Gemini's limit.
	maxBody = 128 << 20
)

var (
	route = regexp.MustCompile(`^/v1(?:alpha|beta|beta1)?/` +
		`((?:projects/[^/]+/locations/[^/]+/)?publishers/google/)?models/([^/:]+):(generateContent|streamGenerateContent)$`)
	retiredOnVertex       = regexp.MustCompile(`^gemini-(1\.|2\.0-|2\.5-(pro|flash|flash-lite)$)`)
	retiredOnDeveloperAPI = regexp.MustCompile(`^gemini-(1\.|2\.0-|3-pro-preview$)`)
)

// A Server is the stand-in. It requires an API key or a bearer token, and accepts any.
// Its methods are safe for concurrent use.
type Server struct {
	scripts []*Script

	mu              sync.Mutex
	respond         func(context.Context, *Request) *Reply
	checks          []Check
	faults          []*activeFault
	requests        []*Request
	count           int
	bindsSignatures bool
}

// New returns a server that tries the scripts in order.
func New(scripts ...*Script) *Server { return &Server{scripts: slices.Clone(scripts)} }

// Respond sets a function that answers valid requests. It may be called
// concurrently. When it returns nil, the scripts answer.
func (s *Server) Respond(respond func(context.Context, *Request) *Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.respond = respond
}

// Requests returns the last 100 requests, oldest first, including those that were
// refused as invalid or hit by a fault.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Count is the number of requests so far, including those that Requests has dropped.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

func (s *Server) record(request *Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if len(s.requests) == keptRequests {
		s.requests = slices.Delete(s.requests, 0, 1)
	}
	s.requests = append(s.requests, request)
}

// ServeHTTP answers one call of either API.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, status, message := admit(r)
	if request == nil {
		writeError(w, status, message)
		return
	}
	request.signer = s.signerFor(request)
	if refusal := s.readAndCheck(request, http.MaxBytesReader(w, r.Body, maxBody)); refusal != nil {
		request.Refusal = refusal
		s.record(request)
		writeError(w, refusal.Status, refusal.Message)
		return
	}
	s.record(request)

	fault := s.nextFault()
	if !wait(r.Context(), fault.Delay) {
		return
	}
	if fault.Status != 0 && (!request.Stream || fault.AfterChunks == 0) {
		writeError(w, fault.Status, "injected fault", fault.errorDetails()...)
		return
	}
	if fault.Endless {
		writeEndless(r.Context(), w, request, fault)
		return
	}
	chunks, err := s.answer(r.Context(), request, fault)
	switch {
	case err != nil:
		// Answer 400, because a client would retry a 500 and the rule would fail again.
		writeError(w, http.StatusBadRequest, err.Error())
	case request.Stream:
		writeStream(r.Context(), w, chunks, fault)
	default:
		writeWhole(w, chunks[0], fault)
	}
}

// readAndCheck fills the request from its body. It returns a refusal if the request is malformed or fails a Check.
func (s *Server) readAndCheck(request *Request, body io.Reader) *Refusal {
	data, err := io.ReadAll(body)
	if err != nil {
		return invalidArgument("%v", err)
	}
	if err := request.read(data); err != nil {
		return invalidArgument("%v", err)
	}
	return s.check(request)
}

// admit checks everything except the body. It returns a request, or else a status and its reason.
func admit(r *http.Request) (request *Request, status int, message string) {
	path := route.FindStringSubmatch(r.URL.Path)
	if path == nil || r.Method != http.MethodPost {
		return nil, http.StatusNotFound, "only POST to a model's generateContent and streamGenerateContent is served"
	}
	request = &Request{Vertex: path[1] != "", Model: path[2], Stream: path[3] == "streamGenerateContent"}
	request.app = appname.Of(r)
	retired, anonymous := retiredOnDeveloperAPI, http.StatusForbidden
	if request.Vertex {
		retired, anonymous = retiredOnVertex, http.StatusUnauthorized
	}
	key := cmp.Or(r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key"))
	switch {
	case key == "" && !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "):
		return nil, anonymous, "the request has no API key or bearer token"
	case retired.MatchString(request.Model):
		return nil, http.StatusNotFound, fmt.Sprintf("model %s is retired", request.Model)
	case request.Stream && r.URL.Query().Get("alt") != "sse":
		return nil, http.StatusBadRequest, "only streams with alt=sse are served"
	}
	return request, 0, ""
}

func (s *Server) answer(ctx context.Context, request *Request, fault Fault) ([][]byte, error) {
	if fault.Block {
		return encodeChunks([]chunk{blockedChunk(request)})
	}
	if fault.Empty {
		return encodeChunks(new(Reply).chunks(request))
	}
	if fault.MalformedCall {
		malformed := Reply{FinishReason: genai.FinishReasonMalformedFunctionCall}
		return encodeChunks(malformed.chunks(request))
	}
	reply, err := s.reply(ctx, request)
	if err != nil {
		return nil, err
	}
	return encodeChunks(reply.chunks(request))
}

func (s *Server) reply(ctx context.Context, request *Request) (*Reply, error) {
	s.mu.Lock()
	respond, scripts := s.respond, s.scripts
	s.mu.Unlock()
	if respond != nil {
		if reply := respond(ctx, request); reply != nil {
			return reply, nil
		}
	}
	if request.Agent == summarizer {
		return summaryReply(request), nil
	}
	asksForFacts := request.Agent == extractor
	for _, rule := range rulesFor(request, scripts) {
		// A rule for any agent would answer with chat, which a bank cannot use.
		if asksForFacts && rule.agent != extractor {
			continue
		}
		if step, values := rule.match(request); step != nil {
			return step.render(request, values)
		}
	}
	if asksForFacts {
		return factsReply(request)
	}
	return defaultReply(request), nil
}

func writeWhole(w http.ResponseWriter, body []byte, fault Fault) {
	w.Header().Set("Content-Type", "application/json")
	if fault.breaksReply() {
		body = body[:len(body)/2]
	}
	send(w, "%s", body)
	if fault.Cut {
		panic(http.ErrAbortHandler)
	}
}

func writeStream(ctx context.Context, w http.ResponseWriter, chunks [][]byte, fault Fault) {
	w.Header().Set("Content-Type", "text/event-stream")
	if fault.breaksReply() {
		chunks = chunks[:max(0, min(fault.AfterChunks, len(chunks)-1))]
	}
	if fault.Status != 0 {
		chunks = append(chunks, errorBody(fault.Status, "injected fault", fault.errorDetails()...))
	}
	send(w, "")
	for i, chunk := range chunks {
		if i > 0 && !wait(ctx, fault.ChunkDelay) {
			return
		}
		if fault.KeepAlives {
			send(w, ": still here\r\n\r\nretry: 3000\r\nevent: message\r\nid: %d\r\n", i)
		}
		send(w, "data: %s\r\n\r\n", chunk)
	}
	if fault.Cut {
		panic(http.ErrAbortHandler)
	}
}

// writeEndless writes text until the client leaves: as chunks, or else as one string that is never closed.
func writeEndless(ctx context.Context, w http.ResponseWriter, request *Request, fault Fault) {
	piece := strings.Repeat("And so on. ", 6000)
	if request.Stream {
		w.Header().Set("Content-Type", "text/event-stream")
		piece = "data: " + toJSON(newChunk(wirePart{Text: &piece})) + "\r\n\r\n"
	} else {
		w.Header().Set("Content-Type", "application/json")
		send(w, `{"candidates":[{"content":{"role":"model","parts":[{"text":"`)
	}
	for ctx.Err() == nil && wait(ctx, fault.ChunkDelay) {
		send(w, "%s", piece)
	}
}

// send writes at once. It fails only if the client has gone, which needs no action.
func send(w http.ResponseWriter, format string, args ...any) {
	_, _ = fmt.Fprintf(w, format, args...)
	_ = http.NewResponseController(w).Flush()
}

var statusNames = map[int]string{
	http.StatusBadRequest:          "INVALID_ARGUMENT",
	http.StatusUnauthorized:        "UNAUTHENTICATED",
	http.StatusForbidden:           "PERMISSION_DENIED",
	http.StatusNotFound:            "NOT_FOUND",
	http.StatusTooManyRequests:     "RESOURCE_EXHAUSTED",
	http.StatusInternalServerError: "INTERNAL",
	http.StatusServiceUnavailable:  "UNAVAILABLE",
	http.StatusGatewayTimeout:      "DEADLINE_EXCEEDED",
}

func errorBody(status int, message string, details ...map[string]any) []byte {
	failure := map[string]any{
		"code": status, "status": cmp.Or(statusNames[status], "UNKNOWN"), "message": "scripted model: " + message,
	}
	if len(details) > 0 {
		failure["details"] = details
	}
	return []byte(toJSON(map[string]any{"error": failure}))
}

func writeError(w http.ResponseWriter, status int, message string, details ...map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	send(w, "%s", errorBody(status, message, details...))
}

// wait reports whether the client is still there after the delay.
func wait(ctx context.Context, delay time.Duration) bool {
	if delay <= 0 {
		return true
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}

// SetScripts replaces the rules.
func (s *Server) SetScripts(scripts ...*Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts = scripts
}
