package tools_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// run has an agent call the tool in a real turn. It returns the result and the stored state, as JSON.
func run(t *testing.T, tool *agent.Function, state, args string) (result, stored string) {
	t.Helper()
	call := &genai.FunctionCall{Name: tool.Name}
	var initial sessionstore.State
	must(t, jsonx.Unmarshal([]byte(args), &call.Args))
	must(t, jsonx.Unmarshal([]byte(state), &initial))
	reply := func(_ context.Context, _ *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
		part := &genai.Part{FunctionCall: call}
		if len(request.Contents) > 1 {
			part = &genai.Part{Text: "done"}
		}
		return &agent.ModelResponse{Content: &genai.Content{Parts: []*genai.Part{part}}}, nil
	}
	runner := &agent.Runner{
		Agent: &agent.LLM{Name: "a", Tools: []agent.Tool{tool}, BeforeModel: []agent.BeforeModelCallback{reply}},
		Store: sessionstore.New(memstore.New(), sessionstore.Options{}),
	}
	key := sessionstore.Key{App: "app", User: "u", ID: "s"}
	for event, err := range runner.Run(t.Context(), agent.Request{
		Session: key, Message: agent.Text("go"), CreateSession: true, Delta: initial.Delta(),
	}) {
		must(t, err)
		for _, response := range event.Results() {
			result = encode(t, response.Response)
		}
	}
	session, err := runner.Store.Get(t.Context(), key)
	must(t, err)
	return result, encode(t, session.State)
}

func encode(t *testing.T, v any) string {
	t.Helper()
	data, err := jsonx.Marshal(v)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestResultsAndState(t *testing.T) {
	const profile = `{"n":9007199254740993,"temp:token":"secret","user:x":null}`
	for _, c := range []struct {
		tool                        *agent.Function
		state, args, result, stored string
	}{
		{tools.GetSessionState(), profile, `{}`, `{"state":{"n":9007199254740993,"user:x":null}}`, ""},
		{tools.GetSessionState(), profile, `{"key":"user:x"}`, `{"key":"user:x","value":null}`, ""},
		{tools.GetSessionState(), profile, `{"key":"temp:token"}`, `{"error":"there is no key \"temp:token\"","known_keys":["n","user:x"]}`, ""},
		{tools.GetSessionState(), `{}`, `{"key":"x"}`, `{"error":"there is no key \"x\"","known_keys":[]}`, ""},
		{tools.Remember(), `{}`, `{"key":"user:pets","value":["cat"]}`, `{"key":"user:pets","value":["cat"]}`, `{"user:pets":["cat"]}`},
		{tools.Remember(), `{}`, `{"key":"app:price","value":0}`, `{"key":"user:app:price","value":0}`, `{"user:app:price":0}`},
		{tools.Remember(), `{}`, `{"key":" ","value":1}`, `{"error":"the key is empty"}`, `{}`},
		{tools.SaveNote(), `{"research_notes":[1]}`, `{"title":"t","content":"c","source":"s"}`, `{"saved":"t"}`,
			`{"research_notes":[1,{"title":"t","content":"c","source":"s"}]}`},
		{tools.GetNotes(), `{}`, `{}`, `{"count":0,"notes":[]}`, ""},
		{tools.GetNotes(), `{"research_notes":["plain"]}`, `{}`, `{"count":1,"notes":["plain"]}`, ""},
		{tools.Calculator(), `{}`, `{"expression":"0.1+0.2"}`, `{"result":0.3}`, ""},
		{tools.Calculator(), `{}`, `{"expression":"1/0"}`, `{"error":"division by zero"}`, ""},
	} {
		result, stored := run(t, c.tool, c.state, c.args)
		if result != c.result || c.stored != "" && stored != c.stored {
			t.Errorf("%s(%s) = %s, leaving %s; want %s, leaving %s", c.tool.Name, c.args, result, stored, c.result, c.stored)
		}
		if !c.tool.Idempotent {
			t.Errorf("%s is not idempotent", c.tool.Name)
		}
	}
}

func TestNotesOfAnotherTypeAreLeftAlone(t *testing.T) {
	const state = `{"research_notes":"text"}`
	for tool, args := range map[*agent.Function]string{tools.SaveNote(): `{"title":"t","content":"c"}`, tools.GetNotes(): `{}`} {
		if result, stored := run(t, tool, state, args); !strings.HasPrefix(result, `{"error":`) || stored != state {
			t.Errorf("%s = %s, leaving %s", tool.Name, result, stored)
		}
	}
}
