package openaichat_test

import (
	"fmt"
	"sync"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

var limited = &genai.GenerateContentConfig{MaxOutputTokens: 300, Temperature: new(float32(1.9))}

func TestAFaultInAValueIsReportedAndNotLearnedFrom(t *testing.T) {
	image := byUser(genai.NewPartFromBytes([]byte("?"), "image/png"))
	for _, message := range []string{
		"'max_tokens' or 'max_completion_tokens' is too large: 300. This model's maximum context length is 4096 tokens",
		"Invalid 'temperature': decimal above maximum value. Expected a value <= 1, but got 1.9 instead.",
		"Invalid 'max_tokens': integer above maximum value. Expected a value <= 256, but got 300 instead.",
		"You uploaded an unsupported image.",
		"unknown variant `file`, expected `text`", // The request has none.
	} {
		server := canned(t, refusing(message))
		failure := generate(t.Context(), server.model(), agent.ModelRequest{Config: limited, Contents: []*genai.Content{image}}).failure(t)
		apitest.Contains(t, "the error", failure.Error(), message)
		apitest.Equal(t, "requests after "+message, server.count(), 1)
	}
}

func TestARefusedFieldIsKnownInManyWordings(t *testing.T) {
	for _, message := range []string{
		"max_tokens is no longer supported",
		"`max_tokens` is deprecated for this model.",
		"this model does not accept max_tokens",
		"'max_tokens' cannot be used with this model",
		"Unknown key max_tokens",
		"max_tokens: use the newer limit instead",
	} {
		server := canned(t, refusing(message), plainReply)
		apitest.Equal(t, message, generate(t.Context(), server.model(), agent.ModelRequest{Config: limited}).err, nil)
		apitest.Equal(t, "the limit after "+message, server.lastField("max_completion_tokens"), "300")
	}
}

func TestTheLimitIsNeverLeftOut(t *testing.T) {
	server, _ := standIn(t, scripted.Dialect{Refuses: []string{"max_tokens", "max_completion_tokens"}}, &scripted.Reply{Text: "ok"})
	failure := generate(t.Context(), server.model(), agent.ModelRequest{Config: limited}).failure(t)
	apitest.Contains(t, "the error", failure.Error(), "'max_completion_tokens' is not supported")
}

func TestAChangeThatDidNotHelpIsForgotten(t *testing.T) {
	complaint := refusing("Unsupported parameter: 'temperature'")
	server := canned(t, complaint, complaint, plainReply)
	model := server.model()
	apitest.Equal(t, "the status", generate(t.Context(), model, agent.ModelRequest{Config: limited}).failure(t).Status, 400)
	ask(t, model, agent.ModelRequest{Config: limited})
	apitest.Equal(t, "the temperature", server.lastField("temperature"), "1.9")
}

func TestAChangeIsKeptThoughTheRequestFailsForAnotherReason(t *testing.T) {
	server, script := standIn(t, scripted.Mistral, &scripted.Reply{Text: "ok"})
	script.Refuse(scripted.ContextWindow(1))
	model := server.model()
	for range 2 {
		apitest.Contains(t, "the error", generate(t.Context(), model, agent.ModelRequest{Stream: true}).failure(t).Error(), "too large")
	}
	apitest.Equal(t, "requests", server.count(), 3)
}

func TestWordsQuotedFromAUserTeachNothing(t *testing.T) {
	const address = "http://example.com/is not a multimodal model"
	server := canned(t, refusing("Could not fetch "+address), plainReply)
	model := server.model()
	ask(t, model, agent.ModelRequest{Contents: []*genai.Content{byUser(genai.NewPartFromURI(address, "image/png"))}})
	ask(t, model, agent.ModelRequest{Contents: []*genai.Content{byUser(genai.NewPartFromBytes([]byte("png"), "image/png"))}})
	apitest.Contains(t, "another user's request", server.last(), "data:image/png")
}

func TestAQuotedRequestChangesNoOtherRequest(t *testing.T) {
	config := &genai.GenerateContentConfig{
		MaxOutputTokens: 300, Temperature: new(float32(0.5)), ThinkingConfig: &genai.ThinkingConfig{ThinkingLevel: genai.ThinkingLevelLow},
	}
	for address, complaint := range map[string]string{
		"http://example.com/a.temperature":             "Unsupported image at http://example.com/a.temperature",
		"http://example.com/MAX_TOKENS":                "Unsupported image at http://example.com/max_tokens",
		"http://example.com/does not support thinking": "Could not fetch http://example.com/does not support thinking",
		`http://example.com/part type: "file`:          `Could not fetch http://example.com/part type: "file`,
		"http://example.com/a.png":                     "{'type': 'value_error', 'input': {'messages': [{'role': 'user'}], 'reasoning_effort': 'low'}}",
	} {
		pdf := genai.NewPartFromBytes([]byte("pdf"), "application/pdf")
		other := agent.ModelRequest{Config: config, Contents: []*genai.Content{byUser(pdf)}}
		server := canned(t, plainReply, refusing(complaint), plainReply)
		model := server.model()
		ask(t, model, other)
		ask(t, model, agent.ModelRequest{Config: config, Contents: []*genai.Content{byUser(pdf, genai.NewPartFromURI(address, "image/png"))}})
		ask(t, model, other)
		apitest.Equal(t, "another user's request after "+complaint, server.last(), server.bodies[0])
	}
}

func TestAnInstructionThatNamesASettingDoesNotStopLearning(t *testing.T) {
	server := canned(t, refusing("Unsupported parameter: 'temperature'"), plainReply)
	model := server.model()
	request := agent.ModelRequest{Config: limited, Instruction: "Tell the temperature."}
	ask(t, model, request)
	ask(t, model, request)
	lacks(t, "the later request", server.bodies[2], `"temperature"`)
}

// withAttached is a history whose reply has a field that the server never gave, as an imported one may.
func withAttached(t *testing.T, server *testServer, name string) []*genai.Content {
	history := afterReply(t, ask(t, server.model(), agent.ModelRequest{}).Content)
	note := history[1].Parts[0].PartMetadata["hearth/openai"].(map[string]any)
	note["message"] = map[string]any{name: 1}
	return history
}

var replyWithField = whole(`{"content":"a","vendor":1}`)

func TestAFieldOfAMessageIsNotTakenForASetting(t *testing.T) {
	server := canned(t, replyWithField, refusing("messages.1.temperature: Extra inputs are not permitted"), plainReply)
	model := server.model()
	ask(t, model, agent.ModelRequest{Config: limited, Contents: withAttached(t, server, "temperature")})
	ask(t, model, agent.ModelRequest{Config: limited})
	apitest.Equal(t, "another user's temperature", server.lastField("temperature"), "1.9")
}

func TestWhatIsLearnedIsBounded(t *testing.T) {
	const fields = 150
	var bodies []string
	for i := range fields {
		bodies = append(bodies, replyWithField, refusing(fmt.Sprintf("unknown field 'f%d'", i)), plainReply)
	}
	server := canned(t, bodies...)
	model := server.model()
	var history []*genai.Content
	for i := range fields {
		history = withAttached(t, server, fmt.Sprint("f", i))
		ask(t, model, agent.ModelRequest{Contents: history})
	}
	ask(t, model, agent.ModelRequest{Contents: history})
	apitest.Contains(t, "the last field, which was not remembered", server.last(), `"f149"`)
}

func TestATemplateWithNoSystemRoleGetsTheInstruction(t *testing.T) {
	server := canned(t, refusing("System role not supported"), plainReply)
	ask(t, server.model(), agent.ModelRequest{Instruction: "Be brief."})
	apitest.Equal(t, "the messages", server.lastField("messages"), `[{"content":"Be brief.\n\nhi","role":"user"}]`)
}

func TestAGatewayThatRefusesItsOwnIDsGetsPlainOnes(t *testing.T) {
	server := canned(t, whole(piece("", "tool:0", "f", "{}")), refusing("Tool call id was tool:0 but must be a-z, A-Z, 0-9, with a length of 9."), plainReply)
	ask(t, server.model(), agent.ModelRequest{Contents: afterReply(t, ask(t, server.model(), agent.ModelRequest{}).Content)})
	lacks(t, "the second try", server.last(), "tool:0")
}

func TestA500ThatIsAboutTheRequestIsNotRepeated(t *testing.T) {
	server, _ := standIn(t, scripted.LlamaCpp, &scripted.Reply{Text: "ok"})
	request := agent.ModelRequest{Contents: []*genai.Content{byUser(genai.NewPartFromBytes([]byte("png"), "image/png"))}}
	withSDK, err := openai.New("m", openai.Config{BaseURL: server.url})
	apitest.Equal(t, "the model", err, nil)
	ask(t, withSDK, request)
	apitest.Equal(t, "requests through the SDK", server.count(), 2)
	ask(t, newModel(t, "m", server.url, func(*openaiapi.Endpoint) {}), request)
	apitest.Equal(t, "requests with those of the plain client", server.count(), 4)
}

func TestCallsLearnAtTheSameTime(t *testing.T) {
	server, _ := standIn(t, scripted.OpenAI, &scripted.Reply{Text: "ok"})
	model := server.model()
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() {
			apitest.Equal(t, "a call", generate(t.Context(), model, agent.ModelRequest{Config: limited}).err, nil)
		})
	}
	calls.Wait()
	apitest.Equal(t, "the limit", server.lastField("max_completion_tokens"), "300")
}
