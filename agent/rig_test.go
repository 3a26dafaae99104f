package agent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var session = sessionstore.Key{App: "shop", User: "u1", ID: "s1"}

// A rig is a Runner whose agent, bot, reaches the scripted model through Google's SDK.
type rig struct {
	*testing.T
	backend backend.Backend
	model   *scripted.Server
	bot     *agent.LLM
	runner  *agent.Runner
}

func newRig(t *testing.T, b backend.Backend, model *scripted.Server, cfg gemini.Config) *rig {
	cfg.APIKey, cfg.Retry.Attempts = "key", 1
	client, err := gemini.New(t.Context(), "", cfg)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, backend: b, model: model, bot: &agent.LLM{Name: "bot", Model: client}}
	r.runner = &agent.Runner{Agent: r.bot, Store: r.newStore(), Logger: slog.New(slog.DiscardHandler)}
	r.script()
	return r
}

func onEveryStore(t *testing.T, test func(*rig)) {
	teststores.Each(t, func(t *testing.T, kind teststores.Kind) {
		model := scripted.New()
		server := httptest.NewServer(model)
		t.Cleanup(server.Close)
		test(newRig(t, kind.Open(t), model, gemini.Config{BaseURL: server.URL}))
	})
}

// inBubble runs a test in memory on a fake clock. It fails if a goroutine is left.
func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		model := scripted.New()
		cfg := gemini.Config{BaseURL: "http://127.0.0.1", HTTPClient: &http.Client{Transport: inProcess{model}}}
		test(newRig(t, memstore.New(), model, cfg))
	})
}

// inProcess stands in for the network, which a fake clock cannot wait for.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (r *rig) newStore() *sessionstore.Store {
	return sessionstore.New(r.backend, sessionstore.Options{})
}

// script has the model give these replies in order, and then say "done".
func (r *rig) script(replies ...*scripted.Reply) {
	queue := make(chan *scripted.Reply, len(replies))
	for _, reply := range replies {
		queue <- reply
	}
	r.model.Respond(func(context.Context, *scripted.Request) *scripted.Reply {
		select {
		case reply := <-queue:
			return reply
		default:
			return &scripted.Reply{Text: "done"}
		}
	})
}

// calling is a reply that calls tools, each written as its name and perhaps its JSON arguments.
func calling(calls ...string) *scripted.Reply {
	reply := &scripted.Reply{}
	for _, call := range calls {
		name, text, hasArgs := strings.Cut(call, " ")
		var args map[string]any
		if err := jsonx.Unmarshal([]byte(text), &args); hasArgs && err != nil {
			panic(err)
		}
		reply.Calls = append(reply.Calls, scripted.Call{Name: name, Args: args})
	}
	return reply
}

// tool gives the bot a tool that takes no arguments.
func (r *rig) tool(name string, run func(context.Context, *agent.Call) (any, error), options ...agent.ToolOption) {
	r.bot.Tools = append(r.bot.Tools, agent.NewTool(name, "",
		func(ctx context.Context, call *agent.Call, _ struct{}) (any, error) { return run(ctx, call) }, options...))
}

// ask makes a request whose text is also its idempotency key. sets alternates keys and values.
func ask(text string, sets ...any) agent.Request {
	request := agent.Request{Session: session, Message: agent.Text(text), IdempotencyKey: text, CreateSession: true}
	for i := 0; i < len(sets); i += 2 {
		if err := request.Delta.Set(sets[i].(string), sets[i+1]); err != nil {
			panic(err)
		}
	}
	return request
}

func (r *rig) try(ctx context.Context, request agent.Request) (events []*sessionstore.Event, last error) {
	for event, err := range r.runner.Run(ctx, request) {
		if last != nil {
			r.Errorf("Run went on after the error %v", last)
		}
		last = err
		if err == nil {
			events = append(events, event)
		}
	}
	return events, last
}

func (r *rig) run(request agent.Request) []*sessionstore.Event {
	r.Helper()
	events, err := r.try(r.Context(), request)
	if err != nil {
		r.Fatal(err)
	}
	return events
}

// fail runs a turn that must end with the target error, whose text must hold the phrases.
func (r *rig) fail(request agent.Request, target error, phrases ...string) []*sessionstore.Event {
	r.Helper()
	events, err := r.try(r.Context(), request)
	if err == nil || target != nil && !errors.Is(err, target) {
		r.Fatalf("got the error %v, want %v %q", err, target, phrases)
	}
	r.wantIn(err.Error(), phrases...)
	return events
}

// stored reads the session as another instance would.
func (r *rig) stored() *sessionstore.Session {
	r.Helper()
	stored, err := r.newStore().Get(r.Context(), session)
	if err != nil {
		r.Fatal(err)
	}
	return stored
}

func (r *rig) lastRequest() *scripted.Request {
	requests := r.model.Requests()
	return requests[len(requests)-1]
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (r *rig) wantIn(text string, phrases ...string) {
	r.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			r.Errorf("%q does not say %q", text, phrase)
		}
	}
}

func (r *rig) wantState(want string) {
	r.Helper()
	r.equal("the state", toJSON(r.stored().State), want)
}

func (r *rig) wantEvents(events []*sessionstore.Event, want ...string) {
	r.Helper()
	var got []string
	for _, event := range events {
		got = append(got, strings.TrimSpace(event.Author+": "+describe(event.Content)+event.ErrorCode))
	}
	r.equal("the events", got, want)
}

func (r *rig) wantLog(want ...string) {
	r.Helper()
	r.wantEvents(r.stored().Events, want...)
}

// wantHistory checks what the model was last sent.
func (r *rig) wantHistory(want ...string) {
	r.Helper()
	var got []string
	for _, content := range r.lastRequest().Contents {
		got = append(got, describe(content))
	}
	r.equal("the history", got, want)
}

func describe(content *genai.Content) string {
	if content == nil {
		return ""
	}
	var parts []string
	for _, part := range content.Parts {
		result := part.FunctionResponse
		switch {
		case part.FunctionCall != nil:
			parts = append(parts, part.FunctionCall.Name+"()")
		case result != nil && cmp.Equal(result.Response, sessionstore.InterruptedResult()):
			parts = append(parts, result.Name+" interrupted")
		case result != nil:
			parts = append(parts, result.Name+"="+toJSON(result.Response))
		default:
			parts = append(parts, part.Text)
		}
	}
	return strings.Join(parts, ", ")
}

func toJSON(value any) string {
	data, err := jsonx.Marshal(value)
	if err != nil {
		return fmt.Sprint("not JSON: ", err)
	}
	return string(data)
}

func said(text string) *genai.Content { return genai.NewContentFromText(text, genai.RoleModel) }
