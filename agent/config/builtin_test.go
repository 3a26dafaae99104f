package config_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// A chat is a session with an agent from YAML, whose model is the stand-in for Gemini on Vertex AI.
type chat struct {
	*testing.T
	model  *scripted.Server
	runner *agent.Runner
}

// newChat has the model give these replies in order, and then its default ones.
func newChat(t *testing.T, text string, replies ...*scripted.Reply) *chat {
	t.Helper()
	model := scripted.New()
	queue := make(chan *scripted.Reply, len(replies))
	for _, reply := range replies {
		queue <- reply
	}
	close(queue)
	model.Respond(func(context.Context, *scripted.Request) *scripted.Reply { return <-queue })
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	client, err := gemini.NewClient(t.Context(), gemini.Config{Vertex: true, APIKey: "key", BaseURL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	apps, err := config.Loader{Models: client.Models()}.Load(fstest.MapFS{"app/root_agent.yaml": {Data: []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return &chat{t, model, &agent.Runner{Agent: apps["app"], Store: sessionstore.New(memstore.New(), sessionstore.Options{})}}
}

func (c *chat) send(message *genai.Content) []*sessionstore.Event {
	c.Helper()
	var events []*sessionstore.Event
	request := agent.Request{Session: sessionstore.Key{App: "app", User: "u", ID: "s"}, CreateSession: true, Message: message}
	for event, err := range c.runner.Run(c.Context(), request) {
		if err != nil {
			c.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}

func calling(name string, args map[string]any) *scripted.Reply {
	return &scripted.Reply{Calls: []scripted.Call{{Name: name, Args: args}}}
}

func toJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func functionNames(t *testing.T, tools []agent.Tool) string {
	var names []string
	for _, tool := range tools {
		functions, err := tool.Functions(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, function := range functions {
			names = append(names, function.Name)
		}
	}
	return strings.Join(names, " ")
}

const withTools = "name: a\ninstruction: b\ntools:\n"

func TestADKsToolsLoadByNameAndByPath(t *testing.T) {
	for name, paths := range map[string][]string{
		"url_context":           {"url_context_tool.url_context", "url_context_tool.UrlContextTool"},
		"enterprise_web_search": {"enterprise_search_tool.enterprise_web_search_tool"},
		"google_maps_grounding": {"google_maps_grounding_tool.google_maps_grounding"},
		"google_search":         {"google_search_tool.google_search", "google_search_tool.GoogleSearchTool"},
		"get_user_choice":       {"get_user_choice_tool.get_user_choice_tool"},
		"load_web_page":         {"load_web_page.load_web_page"},
		"load_memory":           {"load_memory_tool.load_memory_tool"},
		"load_artifacts":        {"load_artifacts_tool.load_artifacts_tool"},
		"exit_loop":             {"exit_loop_tool.exit_loop"},
	} {
		spellings := []string{name, "google.adk.tools." + name}
		for _, path := range paths {
			spellings = append(spellings, "google.adk.tools."+path)
		}
		for _, spelling := range spellings {
			a, err := load(config.Loader{}, withTools+"- name: "+spelling)
			if err != nil {
				t.Fatal(err)
			}
			apitest.Equal(t, spelling, functionNames(t, a.Tools), name)
		}
	}
	a, err := load(config.Loader{}, withTools+`
- name: google.adk.tools.agent_tool.AgentTool
  args: {agent: {name: inner, instruction: c}}
- name: google.adk.tools.mcp_tool.mcp_toolset.McpToolset
  args: {streamable_http_connection_params: {url: "http://127.0.0.1/mcp"}}`)
	if err != nil {
		t.Fatal(err)
	}
	apitest.Equal(t, "the agent tool", functionNames(t, a.Tools[:1]), "inner")
	apitest.Contains(t, "the toolset", fmt.Sprintf("%T", a.Tools[1]), "mcp.")
}

func TestVertexAISearchsArgsReachGemini(t *testing.T) {
	c := newChat(t, withTools+`
- name: VertexAiSearchTool
  args:
    search_engine_id: projects/p/engines/e
    data_store_specs: [{data_store: projects/p/dataStores/d, filter: "year > 2020"}]
    filter: 'lang: ANY("en")'
    max_results: 4
    bypass_multi_tools_limit: True`)
	c.send(agent.Text("hello"))
	apitest.Equal(t, "the tools", toJSON(c.model.Requests()[0].Tools), toJSON([]*genai.Tool{{Retrieval: &genai.Retrieval{
		VertexAISearch: &genai.VertexAISearch{
			Engine: "projects/p/engines/e", Filter: `lang: ANY("en")`, MaxResults: new(int32(4)),
			DataStoreSpecs: []*genai.VertexAISearchDataStoreSpec{{DataStore: "projects/p/dataStores/d", Filter: "year > 2020"}},
		},
	}}}))
}

func TestAnAgentSearchesSeveralDataStores(t *testing.T) {
	c := newChat(t, withTools+`
- {name: VertexAiSearchTool, args: {data_store_id: projects/p/dataStores/manuals}}
- {name: VertexAiSearchTool, args: {data_store_id: projects/p/dataStores/x, name: laws, description: Search the laws.}}
- {name: VertexAiSearchTool, args: {data_store_id: projects/p/dataStores/tickets}}`,
		calling("vertex_ai_search_2", map[string]any{"query": "lamp"}))
	c.send(agent.Text("hello"))
	offer, search := c.model.Requests()[0], c.model.Requests()[1]
	apitest.Contains(t, "the functions", toJSON(offer.Tools), "documents in manuals", `"Search the laws.","name":"laws"`, "documents in tickets")
	apitest.Equal(t, "the store", search.Tools[0].Retrieval.VertexAISearch.Datastore, "projects/p/dataStores/tickets")
}

func TestGetUserChoiceWaitsForTheClient(t *testing.T) {
	c := newChat(t, withTools+"- get_user_choice",
		calling("get_user_choice", map[string]any{"options": []string{}}),
		calling("get_user_choice", map[string]any{"options": []string{"tea", "coffee"}}),
		&scripted.Reply{Text: "Tea it is."})
	events := c.send(agent.Text("a drink"))
	apitest.Contains(t, "no options", toJSON(events[1].Results()), "options is empty")
	apitest.Equal(t, "model calls before the answer", c.model.Count(), 2)
	question := events[2]
	call := question.Calls()[0]
	apitest.Equal(t, "what is awaited", toJSON(question.LongRunningToolIDs), toJSON([]string{call.ID}))

	choice := &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: map[string]any{"result": "tea"}}
	events = c.send(genai.NewContentFromParts([]*genai.Part{{FunctionResponse: choice}}, genai.RoleUser))
	apitest.Equal(t, "what the model got", toJSON(c.model.Requests()[2].Results[0].Response), `{"result":"tea"}`)
	apitest.Equal(t, "the answer", events[len(events)-1].Text(), "Tea it is.")
}

func TestExamplesFollowTheInstruction(t *testing.T) {
	c := newChat(t, withTools+`
- url_context
- name: ExampleTool
  args:
    examples:
      - input: {role: user, parts: [{text: Roll a die.}]}
        output:
          - {role: model, parts: [{function_call: {name: roll, args: {sides: 6}}}]}
          - {role: user, parts: [{functionResponse: {name: roll, response: {result: 4}}}]}
          - {role: model, parts: [{text: You rolled 4.}]}
      - input: {parts: [{text: "What is {this}?"}]}
        output: {parts: [{text: Braces.}]}
      - {input: Bye, output: Goodbye}`)
	c.send(agent.Text("hello"))
	request := c.model.Requests()[0]
	apitest.Equal(t, "the tools", toJSON(request.Tools), `[{"urlContext":{}}]`)
	apitest.Contains(t, "the instruction", request.Instruction, "b\n\n<EXAMPLES>", `
Example 1
user: Roll a die.
(model calls the tool roll with {"sides":6})
(the tool roll returns {"result":4})
model: You rolled 4.

Example 2
user: What is {this}?
model: Braces.

Example 3
user: Bye
model: Goodbye
</EXAMPLES>`)
}

func TestALongRunningToolLeavesTheRegisteredFunctionAlone(t *testing.T) {
	ask := agent.NewTool("ask_manager", "", func(context.Context, *agent.Call, struct{}) (string, error) { return "pending", nil })
	loader := config.Loader{Tools: map[string]agent.Tool{"my.tools.ask": ask}}
	a, err := load(loader, withTools+"- {name: LongRunningFunctionTool, args: {func: my.tools.ask}}")
	if err != nil {
		t.Fatal(err)
	}
	built := a.Tools[0].(*agent.Function)
	apitest.Equal(t, "name and kinds", fmt.Sprintln(built.Name, built.LongRunning, ask.LongRunning), "ask_manager true false\n")
}

func TestAnInputSchemaIsTheArgumentsOfAnAgentTool(t *testing.T) {
	c := newChat(t, withTools+`
- name: AgentTool
  args:
    agent:
      name: quoter
      instruction: Quote.
      input_schema: {type: object, properties: {item: {type: string}, count: {type: integer}}, required: [item]}`,
		calling("quoter", map[string]any{"count": 2}),
		calling("quoter", map[string]any{"item": "lamp", "count": 2}),
		&scripted.Reply{Text: "EUR 18"})
	c.send(agent.Text("two lamps"))
	requests := c.model.Requests()
	apitest.Contains(t, "the function", toJSON(requests[0].Function("quoter")), `"count":{"type":"integer"}`, `"required":["item"]`)
	apitest.Contains(t, "a call that does not fit", toJSON(requests[1].Results), "bad arguments", "item")
	apitest.Equal(t, "the inner request", requests[2].Agent+" "+requests[2].User, `quoter {"count":2,"item":"lamp"}`)
	apitest.Equal(t, "the result", toJSON(requests[3].Results[0].Response), `{"result":"EUR 18"}`)
}

func TestAnInputSchemaMayBeNamed(t *testing.T) {
	loader := config.Loader{Schemas: map[string]json.RawMessage{"my.Order": json.RawMessage(`{"type":"object"}`)}}
	a, err := load(loader, "name: a\ninstruction: b\ninput_schema: {name: my.Order}")
	if err != nil {
		t.Fatal(err)
	}
	apitest.Equal(t, "the schema", string(a.InputSchema), `{"type":"object"}`)
}

func TestEachFormOfAStaticInstruction(t *testing.T) {
	const text, file = `{"text":"Keep {x}."}`, `{"fileData":{"fileUri":"gs://b/a.pdf","mimeType":"application/pdf"}}`
	for written, parts := range map[string]string{
		`Keep {x}.`:           text,
		`{text: "Keep {x}."}`: text,
		`{role: system, parts: [{text: "Keep {x}."}]}`:                                       text,
		`["Keep {x}.", {file_data: {file_uri: "gs://b/a.pdf", mime_type: application/pdf}}]`: text + "," + file,
		`{uri: "gs://b/a.pdf", mimeType: application/pdf}`:                                   file,
		`{parts: [{inline_data: {mime_type: image/png, data: "-_8"}}]}`:                      `{"inlineData":{"data":"+/8=","mimeType":"image/png"}}`,
	} {
		a, err := load(config.Loader{}, "name: a\nstatic_instruction: "+written)
		if err != nil {
			t.Fatal(err)
		}
		apitest.Equal(t, written, toJSON(a.StaticInstruction), `{"parts":[`+parts+`],"role":"user"}`)
	}
}

func TestAStaticInstructionIsSentAsItIsWritten(t *testing.T) {
	c := newChat(t, "name: a\nstatic_instruction: Keep {x}.\ninstruction: Be brief.\ntools: [load_artifacts]")
	c.send(agent.Text("hello"))
	request := c.model.Requests()[0]
	apitest.Contains(t, "the system instruction", request.Instruction, "Keep {x}.")
	apitest.Contains(t, "the history", toJSON(request.Contents), "Be brief.")
	apitest.Contains(t, "the tools", toJSON(request.Tools), `"name":"load_artifacts"`)
}

func TestEmptyKeysAreAbsentOnes(t *testing.T) {
	for _, empty := range []string{"", "false", "{}", "[]"} {
		a, err := load(config.Loader{}, fmt.Sprintf("name: a\ninstruction: b\nstatic_instruction: %s\ninput_schema: %[1]s\nmodel_code: %[1]s", empty))
		if err != nil || a.StaticInstruction != nil || a.InputSchema != nil {
			t.Errorf("%q gave %+v, %v", empty, a, err)
		}
	}
}
