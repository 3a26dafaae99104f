package gemini_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

const dummy = "skip_thought_signature_validator"

// sentSignatures lists the signatures of the last request's model parts.
func sentSignatures(server *scripted.Server) []string {
	var signatures []string
	for _, content := range (rig{Server: server}).last().Contents {
		for _, part := range content.Parts {
			if content.Role == genai.RoleModel {
				signatures = append(signatures, string(part.ThoughtSignature))
			}
		}
	}
	return signatures
}

// stored is the content as another instance reads it.
func stored(t *testing.T, content *genai.Content) (read *genai.Content) {
	t.Helper()
	if err := json.Unmarshal([]byte(toJSON(t, content)), &read); err != nil {
		t.Fatal(err)
	}
	return read
}

func TestSignaturesGoOnlyToTheirOwnBackend(t *testing.T) {
	server := scripted.New()
	server.BindSignatures(true)
	api, vertex := newModel(t, server, false), newModel(t, server, true)
	sibling := func(name string) *gemini.Model {
		model, err := api.Client().Model(name)
		if err != nil {
			t.Fatal(err)
		}
		return model
	}
	gemma := sibling("gemma-4-31b-it")
	for name, test := range map[string]struct {
		from, to *gemini.Model
		want     []string
	}{
		"API to Vertex": {api, vertex, []string{"", dummy}},
		"Vertex to API": {vertex, api, []string{"", dummy}},
		"to Gemma":      {api, gemma, []string{"", ""}},
		"from Gemma":    {gemma, api, []string{"", dummy}},
		"another Gemini": {api, sibling("gemini-3.5-flash"),
			[]string{"scripted text signature of the Developer API", "scripted call signature of the Developer API"}},
	} {
		t.Run(name, func(t *testing.T) {
			from := rig{Server: server, model: test.from}
			from.say(scripted.Reply{Text: "hello"})
			answer := stored(t, from.ask(t, hi()).must(t).Content)
			from.say(scripted.Reply{Calls: []scripted.Call{{Name: "a"}}})
			calls := stored(t, from.ask(t, hi(), answer, hi()).must(t).Content)

			rig{model: test.to}.ask(t, hi(), answer, hi(), calls, resultsFor(calls)).must(t)
			equal(t, sentSignatures(server), test.want)
		})
	}
}

func TestAnotherProvidersStepIsSentPlain(t *testing.T) {
	everyWay(t, func(t *testing.T, r rig) {
		note := map[string]any{modelrules.OpenAIKey: map[string]any{}}
		call := &genai.FunctionCall{ID: "Qm4Tz81Kp", Name: "a"}
		onlyThought := genai.NewContentFromParts([]*genai.Part{
			{Text: "hm", Thought: true, ThoughtSignature: []byte("x"), PartMetadata: map[string]any{modelrules.GeminiKey: "elsewhere"}},
		}, genai.RoleModel)
		step := genai.NewContentFromParts([]*genai.Part{
			{Text: "reasoning", Thought: true, PartMetadata: note}, {PartMetadata: note}, {FunctionCall: call, PartMetadata: note},
		}, genai.RoleModel)
		r.ask(t, hi(), onlyThought, hi(), step, resultsFor(step)).must(t)
		equal(t, len(r.last().Contents), 4)
		equal(t, r.last().Contents[2].Parts, []*genai.Part{{FunctionCall: call, ThoughtSignature: []byte(dummy)}})
	})
}

func TestSignedThoughtGoesBack(t *testing.T) {
	everyWay(t, func(t *testing.T, r rig) {
		noted := &genai.Part{Text: "hm", Thought: true, ThoughtSignature: []byte("1"), PartMetadata: r.note()}
		unnoted := &genai.Part{Text: "ah", Thought: true, ThoughtSignature: []byte("2")}
		r.ask(t, hi(), genai.NewContentFromParts([]*genai.Part{noted, unnoted}, genai.RoleModel), hi()).must(t)
		equal(t, sentSignatures(r.Server), []string{"1", "2"})
	})
}

func TestRefInAResultIsSentAsText(t *testing.T) {
	picture := []*genai.FunctionResponsePart{{InlineData: &genai.FunctionResponseBlob{DisplayName: "cat.png", Data: []byte{1}}}}
	everyWay(t, func(t *testing.T, r rig) {
		r.Refuse(scripted.RefInResponse())
		for want, result := range map[string]map[string]any{
			`{"name":"crate","schema":"{\"items\":[{\"$ref\":\"#/a\"}],\"max\":9007199254740993}"}`: {
				"name": "crate", "schema": json.RawMessage(`{"items":[{"$ref":"#/a"}],"max":9007199254740993}`),
			},
			`{"result":"{\"$ref\":\"#/a\",\"b\":1}"}`: {"$ref": "#/a", "b": 1},
			`{"word":"$ref"}`:                         {"word": "$ref"},
			`{"photo":{"$ref":"cat.png"}}`:            {"photo": map[string]string{"$ref": "cat.png"}},
		} {
			calls := genai.NewContentFromFunctionCall("a", nil, genai.RoleModel)
			response := &genai.FunctionResponse{Name: "a", Response: result, Parts: picture}
			r.ask(t, hi(), calls, user(&genai.Part{FunctionResponse: response})).must(t)
			equal(t, toJSON(t, r.last().Results[0].Response), want)
		}
	})
}

func TestSchemasAreRewrittenOnlyForVertex(t *testing.T) {
	schema := json.RawMessage(`{"properties":{"tags":{"items":true,"type":["null","array"]}},"type":"object"}`)
	everyWay(t, func(t *testing.T, r rig) {
		r.Refuse(scripted.VertexSchemas())
		generate(t, r.model, &agent.ModelRequest{
			Contents: genai.Text("hi"), Stream: r.stream, Tools: []agent.ToolSpec{{Name: "a", Parameters: schema}},
		}).must(t)
		equal(t, toJSON(t, r.last().Function("a").ParametersJsonSchema) != string(schema), r.vertex)

		generate(t, r.model, &agent.ModelRequest{
			Contents: genai.Text("hi"), Stream: r.stream,
			Config: &genai.GenerateContentConfig{ResponseMIMEType: "application/json", ResponseJsonSchema: schema},
		}).must(t)
		sent := toJSON(t, r.last().Config["responseJsonSchema"])
		equal(t, []bool{strings.Contains(sent, "tags"), sent != string(schema)}, []bool{true, r.vertex})
		equal(t, r.last().Config["responseMimeType"], "application/json")
	})
}

func TestPropertiesKeepTheirOrder(t *testing.T) {
	const schema = `{"type":"object","properties":{"reasoning":{"type":"string"},"answer":{"type":"string"}}}`
	var sent []byte
	model := offlineModel(t, func(request *http.Request) *http.Response {
		sent, _ = io.ReadAll(request.Body)
		return responseOf(http.StatusOK, strings.NewReader(stopChunk))
	})
	generate(t, model, &agent.ModelRequest{
		Contents: genai.Text("hi"),
		Tools:    []agent.ToolSpec{{Name: "a", Parameters: json.RawMessage(schema)}},
		Config:   &genai.GenerateContentConfig{ResponseJsonSchema: json.RawMessage(schema)},
	}).must(t)
	equal(t, strings.Count(string(sent), schema), 2)
}
