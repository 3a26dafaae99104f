package openaichat_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestAServersOwnIDGoesBackUnchanged(t *testing.T) {
	server := canned(t, whole(piece("", "Qm4Tz81Kp", "f", "{}")))
	history := afterReply(t, ask(t, server.model(), agent.ModelRequest{}).Content)
	again := ask(t, server.model(), agent.ModelRequest{Contents: history})
	apitest.Contains(t, "the request", server.last(), `"id":"Qm4Tz81Kp"`, `"tool_call_id":"Qm4Tz81Kp"`)

	// The session must not have one id twice, but the server gets its own.
	apitest.Equal(t, "a call with the same id", again.outline(), "f#{}")
	again.Content.Parts[0].FunctionCall.ID = "adk-1"
	ask(t, server.model(), agent.ModelRequest{Contents: append(history, afterReply(t, again.Content)[1:]...)})
	apitest.Equal(t, "uses of the id", strings.Count(server.last(), "Qm4Tz81Kp"), 4)
}

func TestOtherIDsTakeAFormThatAllServersTake(t *testing.T) {
	history := []*genai.Content{agent.Text("hi")}
	for _, ids := range [][2]string{
		{"call_Qm4Tz81Kp", "adk-6f1c2a9e-5d0b-4c57-9a43-0d7e8b1f2c3d4e5f"}, {"", ""}, {"same", "same"}, {"same", "call_Qm4Tz81Kp"},
	} {
		history = append(history, byModel(callPart(ids[0], "f"), callPart(ids[1], "g")), byUser(resultPart(ids[0], "f"), resultPart(ids[1], "g")))
	}
	server, script := standIn(t, scripted.Mistral, &scripted.Reply{Text: "ok"})
	for range 2 {
		ask(t, server.model(), agent.ModelRequest{Contents: history})
	}
	apitest.Equal(t, "requests", server.count(), 2)
	apitest.Equal(t, "the request of another instance", server.last(), server.bodies[0])

	distinct := map[string]bool{}
	for _, content := range script.Requests()[0].Contents {
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				distinct[result.ID] = true
				apitest.Equal(t, "the call that a result answers", any(result.Name), result.Response["from"])
			}
		}
	}
	apitest.Equal(t, "distinct ids", len(distinct), 8)
	apitest.Equal(t, "the id that was stored with a prefix", distinct["Qm4Tz81Kp"], true)
}

func TestToolNamesAreMappedAndMappedBack(t *testing.T) {
	script := scripted.New()
	script.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		reply := &scripted.Reply{}
		for _, function := range r.Tools[0].FunctionDeclarations {
			reply.Calls = append(reply.Calls, scripted.Call{Name: function.Name})
		}
		return reply
	})
	server := listen(t, script.Chat(scripted.OpenAI))
	request := agent.ModelRequest{Tools: []agent.ToolSpec{{Name: "crm.find"}, {Name: "crm:find"}, {Name: "crm_find"}, {Name: strings.Repeat("n", 128)}}}
	for range 2 {
		reply := ask(t, server.model(), request).Content
		for i, tool := range request.Tools {
			apitest.Equal(t, "the name", reply.Parts[i].FunctionCall.Name, tool.Name)
		}
		request.Contents = afterReply(t, reply)
	}
}

func TestOddHistoriesSuitEveryDialect(t *testing.T) {
	text := genai.NewPartFromText
	call, result := byModel(callPart("1", "f")), byUser(resultPart("1", "f"))
	for name, c := range map[string]struct {
		history []*genai.Content
		roles   string
	}{
		"a message after a result":  {[]*genai.Content{agent.Text("a"), call, result, agent.Text("b")}, "user assistant tool assistant user"},
		"a message beside a result": {[]*genai.Content{agent.Text("a"), call, byUser(text("b"), resultPart("1", "f"))}, "user assistant tool assistant user"},
		"two of each in a row":      {[]*genai.Content{agent.Text("a"), agent.Text("b"), byModel(text("c")), call, result}, "user assistant tool"},
		"a reply first and last":    {[]*genai.Content{byModel(text("a")), agent.Text("b"), byModel(text("c"))}, "user assistant user assistant user"},
		"a reply of thought alone":  {[]*genai.Content{agent.Text("a"), byModel(&genai.Part{Text: "hush", Thought: true}), nil, agent.Text("b")}, "user"},
		"a result with no call":     {[]*genai.Content{agent.Text("a"), result}, "user"},
		"nothing":                   {[]*genai.Content{}, "user"},
	} {
		for _, dialect := range scripted.Dialects() {
			server, _ := standIn(t, dialect, &scripted.Reply{Text: "ok"})
			ask(t, server.model(), agent.ModelRequest{Instruction: "Be brief.", Contents: c.history})
			var roles []string
			for _, match := range regexp.MustCompile(`"role":"(\w+)"`).FindAllStringSubmatch(server.last(), -1) {
				roles = append(roles, match[1])
			}
			apitest.Equal(t, name+" on "+dialect.Name, strings.Join(roles, " "), "system "+c.roles)
		}
	}
}

func TestFilesAreSentOrDescribed(t *testing.T) {
	result := resultPart("1", "f")
	result.FunctionResponse.Parts = []*genai.FunctionResponsePart{genai.NewFunctionResponsePartFromBytes([]byte("png"), "image/png")}
	history := []*genai.Content{
		byUser(genai.NewPartFromBytes([]byte("pdf"), "application/pdf"), genai.NewPartFromBytes([]byte("a note"), "text/plain"), genai.NewPartFromURI("gs://b/film", "video/mp4")),
		byModel(callPart("1", "f")), byUser(result),
	}
	for _, dialect := range scripted.Dialects() {
		server, _ := standIn(t, dialect, &scripted.Reply{Text: "ok"})
		model := server.model()
		ask(t, model, agent.ModelRequest{Contents: history})
		image, pdf := "data:image/png;base64,cG5n", "data:application/pdf;base64,cGRm"
		if dialect.NoImages {
			image = "[A file of type image/png, which this model cannot read]"
		}
		if dialect.NoPDFs {
			pdf = "[A file of type application/pdf, which this model cannot read]"
		}
		apitest.Contains(t, dialect.Name, server.last(), image, pdf, "a note", "[A file at gs://b/film,")

		before := server.count()
		ask(t, model, agent.ModelRequest{Contents: history})
		apitest.Equal(t, dialect.Name+"'s requests the second time", server.count()-before, 1)
	}
}

func TestSchemasAreMadeOnesThatServersTake(t *testing.T) {
	for _, c := range []struct {
		dialect      scripted.Dialect
		schema, want string
	}{
		{scripted.OpenAI, ``, `{"properties":{},"type":"object"}`},
		{
			scripted.OpenAI, `{"type":"object","properties":{"items":{"type":["array","null"]},"n":{"maximum":12345678901234567890}}}`,
			`{"properties":{"items":{"items":{},"type":["array","null"]},"n":{"maximum":12345678901234567890}},"type":"object"}`,
		},
		{
			scripted.OpenAI, `{"oneOf":[{"properties":{"k":{"const":1}},"required":["k"]},{"properties":{"k":{"const":2},"b":{}}}]}`,
			`{"properties":{"b":{},"k":{"anyOf":[{"const":1},{"const":2}]}},"type":"object"}`,
		},
		{
			scripted.OpenAI, `{"$ref":"#/$defs/A","$defs":{"A":{"properties":{"a":{}},"required":["a"]}}}`,
			`"properties":{"a":{}},"required":["a"],"type":"object"}`,
		},
		{
			scripted.LlamaCpp, `{"properties":{"a":{"description":"d","anyOf":[{"type":"null"},{"$ref":"#/$defs/S"}]}},"required":["a"],"$defs":{"S":{"type":"string","pattern":"x+"}}}`,
			`{"properties":{"a":{"description":"d","type":"string"}},"required":["a"],"type":"object"}`,
		},
		{
			scripted.LlamaCpp, `{"properties":{"a":{"$ref":"#/$defs/N"}},"$defs":{"N":{"pattern":"x","properties":{"l":{"$ref":"#/$defs/N"},"r":{"$ref":"#/$defs/N"}}}}}`,
			`{"l":{"type":"object"},"r":{"type":"object"}}`,
		},
	} {
		server, _ := standIn(t, c.dialect, &scripted.Reply{Text: "ok"})
		ask(t, server.model(), agent.ModelRequest{Tools: []agent.ToolSpec{{Name: "f", Parameters: []byte(c.schema)}}})
		apitest.Contains(t, c.schema, server.lastField("tools"), c.want)
	}
}

func TestEachDialectGetsTheSettingsThatItTakes(t *testing.T) {
	config := &genai.GenerateContentConfig{
		MaxOutputTokens: 300, Temperature: new(float32(0.2)), Seed: new(int32(7)),
		ThinkingConfig: &genai.ThinkingConfig{ThinkingLevel: genai.ThinkingLevelLow},
	}
	const all = "map[max_tokens:300 reasoning_effort:low seed:7 temperature:0.2]"
	wants := map[string]string{
		"OpenAI": "map[max_completion_tokens:300 reasoning_effort:low seed:7]",
		"Ollama": all, "vLLM": all, "llama.cpp": all, "OpenRouter": all,
		"Mistral":  "map[max_tokens:300 random_seed:7 temperature:0.2]",
		"DeepSeek": "map[max_tokens:300 reasoning_effort:low temperature:0.2]",
		"Gemini":   "map[max_tokens:300 reasoning_effort:low temperature:0.2]",
	}
	for _, dialect := range scripted.Dialects() {
		server, script := standIn(t, dialect, &scripted.Reply{Text: "ok"})
		model := server.model()
		ask(t, model, agent.ModelRequest{Config: config})
		before := server.count()
		ask(t, model, agent.ModelRequest{Config: config})
		apitest.Equal(t, dialect.Name+"'s requests the second time", server.count()-before, 1)
		apitest.Equal(t, dialect.Name, fmt.Sprint(script.Requests()[before].Config), wants[dialect.Name])
	}
}

func TestARefusedEffortGivesWayToTheNearest(t *testing.T) {
	server, _ := standIn(t, scripted.Ollama, &scripted.Reply{Text: "ok"})
	model := server.model()
	for _, c := range [][2]string{{"MINIMAL", `"low"`}, {"MEDIUM", `"medium"`}, {"XHIGH", `"high"`}} {
		ask(t, model, agent.ModelRequest{Config: &genai.GenerateContentConfig{ThinkingConfig: &genai.ThinkingConfig{ThinkingLevel: genai.ThinkingLevel(c[0])}}})
		apitest.Equal(t, c[0], server.lastField("reasoning_effort"), c[1])
	}
}

func TestEachDialectIsAskedForJSON(t *testing.T) {
	for _, dialect := range scripted.Dialects() {
		server, _ := standIn(t, dialect, &scripted.Reply{Text: "{}"})
		ask(t, server.model(), agent.ModelRequest{Config: &genai.GenerateContentConfig{ResponseMIMEType: "application/json"}})
		apitest.Equal(t, dialect.Name, server.lastField("response_format"), `{"type":"json_object"}`)

		ask(t, server.model(), agent.ModelRequest{Config: &genai.GenerateContentConfig{ResponseJsonSchema: map[string]any{"title": "Menu"}}})
		kind, schemaPlace := "json_schema", "response_format"
		if dialect.NoJSONSchema {
			kind, schemaPlace = "json_object", "messages"
		}
		apitest.Contains(t, dialect.Name, server.lastField("response_format"), kind)
		apitest.Contains(t, dialect.Name, server.lastField(schemaPlace), "Menu")
	}
}

func TestTheCallersOptionsAndInstructionAreSent(t *testing.T) {
	server := canned(t, plainReply)
	model, err := openai.New("m", openai.Config{BaseURL: server.url, Options: []option.RequestOption{option.WithJSONSet("top_k", 5)}})
	apitest.Equal(t, "the model", err, nil)
	ask(t, model, agent.ModelRequest{Instruction: "One.", Config: &genai.GenerateContentConfig{SystemInstruction: agent.Text("Two.")}})
	apitest.Contains(t, "the request", server.last(), `"top_k":5`, `One.\n\nTwo.`)
}

func TestCheckConfigNamesWhatIsNotSent(t *testing.T) {
	model := canned(t, plainReply).model()
	ignored, err := model.CheckConfig(&genai.GenerateContentConfig{
		Temperature: new(float32(0)), TopK: new(float32(4)), CandidateCount: 1, ResponseMIMEType: "text/x.enum", SafetySettings: []*genai.SafetySetting{{}},
		ThinkingConfig: &genai.ThinkingConfig{ThinkingLevel: genai.ThinkingLevelLow, ThinkingBudget: new(int32(0))},
	})
	apitest.Equal(t, "the names", fmt.Sprint(ignored, err), "[top_k response_mime_type safety_settings thinking_config.thinking_budget] <nil>")
	ignored, err = model.CheckConfig(nil)
	apitest.Equal(t, "no settings", fmt.Sprint(ignored, err), "[] <nil>")

	for want, config := range map[string]*genai.GenerateContentConfig{
		"response_schema": {ResponseSchema: &genai.Schema{}},
		"google_search":   {Tools: []*genai.Tool{{GoogleSearch: &genai.GoogleSearch{}}}},
	} {
		_, err := model.CheckConfig(config)
		apitest.Contains(t, "the check", fmt.Sprint(err), want)
		apitest.Contains(t, "a call", generate(t.Context(), model, agent.ModelRequest{Config: config}).failure(t).Error(), want)
	}
}
