package openaichat_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/internal/provider/openaichat"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

const testKey = "sk-secret-key"

// A testServer keeps the bodies that it was sent.
type testServer struct {
	t   *testing.T
	url string

	mu     sync.Mutex
	bodies []string
}

func listen(t *testing.T, handler http.Handler) *testServer {
	s := &testServer{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.bodies = append(s.bodies, string(body))
		s.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/v1"
	return s
}

// standIn serves a dialect, which always gives the same reply.
func standIn(t *testing.T, dialect scripted.Dialect, reply *scripted.Reply) (*testServer, *scripted.Server) {
	script := scripted.New()
	script.Respond(func(context.Context, *scripted.Request) *scripted.Reply { return reply })
	return listen(t, script.Chat(dialect)), script
}

// canned answers with each body in turn, and then with the last again. One may begin with a status, as "400 {…}".
func canned(t *testing.T, bodies ...string) *testServer {
	var s *testServer
	s = listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		body := bodies[min(s.count(), len(bodies))-1]
		var status int
		if _, err := fmt.Sscanf(body, "%3d ", &status); err == nil {
			w.WriteHeader(status)
			body = body[len("400 "):]
		}
		fmt.Fprint(w, body)
	}))
	return s
}

func whole(message string) string {
	return `{"model":"m","choices":[{"message":` + message + `,"finish_reason":"stop"}]}`
}

var plainReply = whole(`{"content":"ok"}`)

func event(choice string) string { return `data: {"choices":[` + choice + "]}\n\n" }

// stream is a stream of deltas that ends well.
func stream(deltas ...string) string {
	var body strings.Builder
	for _, delta := range deltas {
		body.WriteString(event(`{"delta":` + delta + `}`))
	}
	return body.String() + event(`{"delta":{},"finish_reason":"stop"}`) + "data: [DONE]\n\n"
}

func refusing(message string) string {
	return `400 {"error":{"message":` + apitest.Quote(message) + `}}`
}

// model returns a Model that has learned nothing, as a new instance has.
func (s *testServer) model() *openaichat.Model { return s.named("m") }

// named returns a Model that makes one try of each request.
func (s *testServer) named(name string) *openaichat.Model {
	return newModel(s.t, name, s.url, func(endpoint *openaiapi.Endpoint) { endpoint.Tries = 1 })
}

func newModel(t *testing.T, name, url string, adjust func(*openaiapi.Endpoint)) *openaichat.Model {
	server, err := openaiapi.Find(url, testKey)
	if err != nil {
		t.Fatal(err)
	}
	endpoint := server.Chats()
	adjust(&endpoint)
	model, err := openaichat.New(name, server, endpoint.Post)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func (s *testServer) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.bodies)
}

func (s *testServer) last() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bodies[len(s.bodies)-1]
}

// lastField is one field of the last request, as JSON.
func (s *testServer) lastField(name string) string {
	var fields map[string]json.RawMessage
	apitest.Equal(s.t, "the request", json.Unmarshal([]byte(s.last()), &fields), nil)
	return string(fields[name])
}

// An outcome is all that one call yielded.
type outcome struct {
	*agent.ModelResponse
	shownThought, shownAnswer string
	err                       error
}

func generate(ctx context.Context, model agent.Model, request agent.ModelRequest) outcome {
	if request.Contents == nil {
		request.Contents = []*genai.Content{agent.Text("hi")}
	}
	var result outcome
	var thought, answer strings.Builder
	for response, err := range model.Generate(ctx, &request) {
		switch {
		case err != nil:
			result.err = err
		case !response.Partial:
			result.ModelResponse = response
		case response.Content.Parts[0].Thought:
			thought.WriteString(response.Content.Parts[0].Text)
		default:
			answer.WriteString(response.Content.Parts[0].Text)
		}
	}
	result.shownThought, result.shownAnswer = thought.String(), answer.String()
	return result
}

// ask makes a call that must succeed.
func ask(t *testing.T, model agent.Model, request agent.ModelRequest) outcome {
	t.Helper()
	result := generate(t.Context(), model, request)
	if result.err != nil {
		t.Fatal(result.err)
	}
	return result
}

// failure returns the ModelError of a call that must fail.
func (o outcome) failure(t *testing.T) *agent.ModelError {
	t.Helper()
	failure, ok := errors.AsType[*agent.ModelError](o.err)
	if !ok {
		t.Fatalf("got %v, and no ModelError", o.err)
	}
	return failure
}

// outline sums a response up, as in `(hm) yes f#id{"n":1} !MAX_TOKENS`.
func (o outcome) outline() string {
	var items []string
	var parts []*genai.Part
	if o.Content != nil {
		parts = o.Content.Parts
	}
	for _, part := range parts {
		switch call := part.FunctionCall; {
		case call != nil:
			items = append(items, call.Name+"#"+call.ID+toJSON(call.Args))
		case part.Thought:
			items = append(items, "("+part.Text+")")
		default:
			items = append(items, part.Text)
		}
	}
	if o.ErrorCode != "" {
		items = append(items, "!"+o.ErrorCode)
	}
	return strings.Join(items, " ")
}

func toJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// afterReply is a history with a reply as a store gives it back, and then the results of its calls or a new message.
func afterReply(t *testing.T, reply *genai.Content) []*genai.Content {
	stored := throughStore(t, reply)
	next := &genai.Content{Role: genai.RoleUser}
	for _, part := range stored.Parts {
		if call := part.FunctionCall; call != nil {
			next.Parts = append(next.Parts, resultPart(call.ID, call.Name))
		}
	}
	if len(next.Parts) == 0 {
		next = agent.Text("more")
	}
	return []*genai.Content{agent.Text("hi"), stored, next}
}

func throughStore(t *testing.T, reply *genai.Content) *genai.Content {
	var stored *genai.Content
	apitest.Equal(t, "the stored reply", jsonx.Convert(reply, &stored), nil)
	return stored
}

func callPart(id, name string) *genai.Part {
	return &genai.Part{FunctionCall: &genai.FunctionCall{ID: id, Name: name}}
}

func resultPart(id, name string) *genai.Part {
	return &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: id, Name: name, Response: map[string]any{"from": name}}}
}

func byModel(parts ...*genai.Part) *genai.Content {
	return genai.NewContentFromParts(parts, genai.RoleModel)
}

func byUser(parts ...*genai.Part) *genai.Content {
	return genai.NewContentFromParts(parts, genai.RoleUser)
}

func lacks(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s has %s: %s", what, part, text)
		}
	}
}

// eachDialect runs a test on each dialect, streamed and not.
func eachDialect(t *testing.T, test func(t *testing.T, dialect scripted.Dialect, streamed bool)) {
	for _, dialect := range scripted.Dialects() {
		t.Run(dialect.Name, func(t *testing.T) { test(t, dialect, false) })
		t.Run(dialect.Name+" streamed", func(t *testing.T) { test(t, dialect, true) })
	}
}

func hidesThoughts(dialect scripted.Dialect) bool {
	return dialect.Name == scripted.OpenAI.Name || dialect.Name == scripted.GeminiCompatible.Name
}

func thinksInTags(dialect scripted.Dialect) bool { return dialect.Name == scripted.VLLM.Name }
