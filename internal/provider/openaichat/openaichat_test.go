package openaichat_test

import (
	"context"
	"iter"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

const longThought = "There are two sums to work out, and the calculator can do both."

// twoSums calls a tool twice at once, then once more, and then answers.
func twoSums(_ context.Context, r *scripted.Request) *scripted.Reply {
	sum := func(expression string) scripted.Call {
		return scripted.Call{Name: "calculator", Args: map[string]any{"expression": expression}}
	}
	switch len(r.Results) {
	case 0:
		return &scripted.Reply{Thought: longThought, Calls: []scripted.Call{sum("1+1"), sum("2*3")}}
	case 2:
		return &scripted.Reply{Calls: []scripted.Call{sum(toJSON(r.Results[0].Response["result"]) + "+" + toJSON(r.Results[1].Response["result"]))}}
	}
	return &scripted.Reply{Thought: "Done.", Text: "It is " + toJSON(r.Results[0].Response["result"])}
}

const twoSumsOutline = "call:calculator call:calculator result:calculator result:calculator call:calculator result:calculator bot:It is 8"

// say runs a turn, and returns the events that it stored.
func say(t *testing.T, store *sessionstore.Store, model agent.Model, streamed bool, parts ...*genai.Part) []*sessionstore.Event {
	t.Helper()
	bot := &agent.LLM{Name: "bot", Model: model, Tools: []agent.Tool{tools.Calculator()}, OutputKey: "answer"}
	request := agent.Request{
		Session: sessionstore.Key{App: "a", User: "u", ID: "s"}, CreateSession: true, Stream: streamed, Message: &genai.Content{Parts: parts},
	}
	var events []*sessionstore.Event
	for event, err := range (&agent.Runner{Agent: bot, Store: store}).Run(t.Context(), request) {
		if err != nil {
			t.Fatal(err)
		}
		if !event.Partial {
			events = append(events, event)
		}
	}
	return events
}

func TestAToolLoopOnEachDialect(t *testing.T) {
	eachDialect(t, func(t *testing.T, dialect scripted.Dialect, streamed bool) {
		cloud := emulator.New(t, emulator.Options{InMemory: true})
		cloud.Gemini.Respond(twoSums)
		server := listen(t, cloud.Gemini.Chat(dialect))
		for range 2 {
			events := say(t, cloud.Store(), eachCallOnANewInstance{server}, streamed, genai.NewPartFromText("sums?"))
			apitest.Equal(t, "the turn", apitest.Outline(events), twoSumsOutline)
			apitest.Contains(t, "the output key", toJSON(events[len(events)-1]), `"answer":"It is 8"`)
		}
		goesBack := !hidesThoughts(dialect) && !thinksInTags(dialect)
		apitest.Equal(t, "the stored thought went back", strings.Contains(server.last(), longThought), goesBack)
	})
}

// eachCallOnANewInstance is a model that remembers nothing from one step to the next.
type eachCallOnANewInstance struct{ server *testServer }

func (m eachCallOnANewInstance) Name() string { return m.server.model().Name() }

func (m eachCallOnANewInstance) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return m.server.model().Generate(ctx, request)
}

func TestASessionMovesBetweenGeminiAndEachDialect(t *testing.T) {
	eachDialect(t, func(t *testing.T, dialect scripted.Dialect, streamed bool) {
		cloud := emulator.New(t, emulator.Options{InMemory: true})
		cloud.Gemini.Respond(twoSums)
		gemini, err := cloud.Models()("")
		apitest.Equal(t, "Gemini", err, nil)
		server := listen(t, cloud.Gemini.Chat(dialect))
		for _, model := range []agent.Model{gemini, server.model(), gemini, server.model()} {
			events := say(t, cloud.Store(), model, streamed, genai.NewPartFromText("sums?"), genai.NewPartFromBytes([]byte("png"), "image/png"))
			apitest.Equal(t, "the turn on "+model.Name(), apitest.Outline(events), twoSumsOutline)
		}
		lacks(t, "the first request after Gemini's turn", server.bodies[0], longThought)
		lacks(t, "the last request", server.last(), "hearth/")
	})
}

func TestEachDialectCarriesOnAnothersToolLoop(t *testing.T) {
	reply := &scripted.Reply{Thought: longThought, Calls: []scripted.Call{{Name: "f"}, {Name: "g"}}}
	for _, first := range scripted.Dialects() {
		origin, _ := standIn(t, first, reply)
		history := afterReply(t, ask(t, origin.model(), agent.ModelRequest{}).Content)
		for _, second := range scripted.Dialects() {
			t.Run(first.Name+" to "+second.Name, func(t *testing.T) {
				server, _ := standIn(t, second, &scripted.Reply{Text: "ok"})
				apitest.Equal(t, "the reply", ask(t, server.model(), agent.ModelRequest{Contents: history}).outline(), "ok")
				lacks(t, "the request", server.last(), longThought)
			})
		}
	}
}

func TestGeminiAndEachDialectCarryOnEachOthersToolLoop(t *testing.T) {
	for _, dialect := range scripted.Dialects() {
		cloud := emulator.New(t, emulator.Options{InMemory: true})
		cloud.Gemini.Respond(twoSums)
		gemini, err := cloud.Models()("")
		apitest.Equal(t, "Gemini", err, nil)
		other := listen(t, cloud.Gemini.Chat(dialect)).model()
		for _, models := range [][2]agent.Model{{gemini, other}, {other, gemini}} {
			history := afterReply(t, ask(t, models[0], agent.ModelRequest{}).Content)
			apitest.Contains(t, dialect.Name, ask(t, models[1], agent.ModelRequest{Contents: history}).outline(), "calculator#")
		}
	}
}

func TestAnotherInstanceSendsBackWhatTheServerAttached(t *testing.T) {
	eachDialect(t, func(t *testing.T, dialect scripted.Dialect, streamed bool) {
		server, script := standIn(t, dialect, &scripted.Reply{Thought: longThought, Text: "Wait.", Calls: []scripted.Call{{Name: "f"}, {Name: "g"}}})
		first := ask(t, server.model(), agent.ModelRequest{Stream: streamed})
		isHidden := hidesThoughts(dialect)
		if !isHidden {
			apitest.Equal(t, "copies of the thought that are stored", strings.Count(toJSON(first.Content), longThought), 1)
		}

		ask(t, server.model(), agent.ModelRequest{Contents: afterReply(t, first.Content)})
		requests := script.Requests()
		last := requests[len(requests)-1]
		wasRefused := slices.ContainsFunc(requests, func(r *scripted.Request) bool { return r.Refusal != nil && len(r.Results) > 0 })
		apitest.Equal(t, "a refusal", wasRefused, false)
		goesBack := !isHidden && !thinksInTags(dialect)
		apitest.Equal(t, "the thought went back", last.Contents[1].Parts[0].Text == longThought, goesBack)
		calls := first.Content.Parts[len(first.Content.Parts)-2:]
		for i, call := range calls {
			apitest.Equal(t, "the id", last.Results[i].ID, call.FunctionCall.ID)
			apitest.Contains(t, "the call's metadata", toJSON(call.PartMetadata), "hearth/openai")
		}
		lacks(t, "the request", server.last(), "skip_thought_signature_validator")
	})
}

func TestStoppingEarlyEndsTheCall(t *testing.T) {
	server := canned(t, stream(`{"content":"a"}`, `{"content":"b"}`))
	seen := 0
	for range server.model().Generate(t.Context(), &agent.ModelRequest{Stream: true}) {
		seen++
		break
	}
	apitest.Equal(t, "responses", seen, 1)
}
