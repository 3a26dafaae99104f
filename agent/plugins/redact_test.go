package plugins_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/agent/plugins"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// eventFrom reads an event in ADK's shape, with the card in place of each CARD.
func eventFrom(t *testing.T, text string) *sessionstore.Event {
	t.Helper()
	event := &sessionstore.Event{}
	must(t, json.Unmarshal([]byte(strings.ReplaceAll(text, "CARD", card)), event))
	return event
}

func TestEachFieldOfAnEventIsRedactedOnce(t *testing.T) {
	part := func(text string) string { return `{"content":{"parts":[` + text + `]}}` }
	for text, want := range map[string]string{
		part(`{"text":"a CARD"},{"text":"b CARD","thought":true}`):                                                              `[{"text":"a [REDACTED]"},{"text":"b [REDACTED]","thought":true}]`,
		part(`{"text":"a 4111 1111"},{"text":" 1111 "},{"text":"1111 b"}`):                                                      `[{"text":"a [REDACTED]"},{"text":"[REDACTED]"},{"text":"[REDACTED] b"}]`,
		part(`{"text":"room 12"},{"text":"CARD"}`):                                                                              `[{"text":"room 12"},{"text":"[REDACTED]"}]`,
		part(`{"functionCall":{"id":"c","name":"f","args":{"a":[1,{"n":CARD}]}}}`):                                              `"args":{"a":[1,{"n":"[REDACTED]"}]}`,
		part(`{"functionCall":{"name":"f","args":{"n":4.111111111111111e15}}}`):                                                 `"args":{"n":"[REDACTED]"}`,
		part(`{"functionResponse":{"response":{"CARD":1,"` + otherCard + `":2}}}`):                                              `{"[REDACTED 2]":2,"[REDACTED]":1}`,
		part(`{"executableCode":{"code":"x=CARD"}},{"codeExecutionResult":{"output":"CARD"}}`):                                  `"code":"x=[REDACTED]"`,
		part(`{"toolCall":{"args":{"q":"CARD"}}},{"toolResponse":{"response":{"r":"CARD"}}}`):                                   `"r":"[REDACTED]"`,
		part(`{"fileData":{"displayName":"CARD.png","fileUri":"gs://b/CARD"}}`):                                                 `"[REDACTED].png"`,
		part(`{"audioTranscription":{"text":"CARD","words":[{"word":"CARD"}]}}`):                                                `{"text":"[REDACTED]"}`,
		part(`{"text":"a","partMetadata":{"mine":"CARD","hearth/gemini":"api"}}`):                                               `{"hearth/gemini":"api","mine":"[REDACTED]"}`,
		part(`{"text":"a","partMetadata":{"hearth/openai":{"origin":"o","id":"c","call":{"raw":"CARD"},"message":{"x":"y"}}}}`): `{"id":"c","message":{"x":"y"},"origin":"o"}`,
		part(`{"text":"CARD","partMetadata":{"hearth/openai":{"origin":"o","message":{"r":["41111111","11111111"]}}}}`):         `{"hearth/openai":{"origin":"o"}}`,

		`{"errorMessage":"no card CARD"}`:                                                                                     `"no card [REDACTED]"`,
		`{"customMetadata":{"CARD":{"n":"CARD"}}}`:                                                                            `{"[REDACTED]":{"n":"[REDACTED]"}}`,
		`{"customMetadata":{"twice":{"n":"CARD","n":1}}}`:                                                                     `"twice":{"n":1}`,
		`{"actions":{"stateDelta":{"user:CARD":CARD,"temp:n":"\u0034111111111111111"}}}`:                                      `{"temp:n":"[REDACTED]","user:[REDACTED]":"[REDACTED]"}`,
		`{"customMetadata":{"stateOps":[{"op":"append","key":"l","value":CARD}]}}`:                                            `"value":"[REDACTED]"`,
		`{"customMetadata":{"stateOps":[{"op":"add","key":"n","value":CARD},{"op":"add","key":"n","value":5}]}}`:              `"value":0},{"op":"add","key":"n","value":5}`,
		`{"actions":{"requestedToolConfirmations":{"c":{"hint":"Charge CARD?","payload":[CARD]}}}}`:                           `"Charge [REDACTED]?"`,
		`{"actions":{"compaction":{"compactedContent":{"parts":[{"text":"has CARD"}]}}}}`:                                     `"has [REDACTED]"`,
		`{"groundingMetadata":{"webSearchQueries":["CARD"],"groundingSupports":[{"segment":{"endIndex":16,"text":"CARD"}}]}}`: `{"endIndex":16,"text":"[REDACTED]"}`,
	} {
		event := eventFrom(t, text)
		before := toJSON(event)
		once := screened(t, plugins.Redact(), event)
		apitest.Contains(t, "the event", toJSON(once), want)
		wantNoCard(t, "the event", toJSON(once))
		apitest.Equal(t, "the event after a second pass", toJSON(screened(t, plugins.Redact(), once)), toJSON(once))
		apitest.Equal(t, "the original", toJSON(event), before)
	}
}

func TestFilesOfTextAreRedactedAndOthersAreNot(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("n," + card)
	must(t, err)
	for _, test := range []struct{ mimeType, data, want string }{
		{"text/csv", "n," + card, "n,[REDACTED]"},
		{"Text/CSV; charset=utf-16", wide, "n,[REDACTED]"},
		{"text/plain", "caf\xe9 " + card, "caf\xe9 [REDACTED]"},
		{"application/json", `["` + card + `"]`, `["[REDACTED]"]`},
		{"application/pdf", card, card},
		{"application/zip", "\x00" + card, "\x00" + card},
	} {
		file := genai.NewPartFromBytes([]byte(test.data), test.mimeType)
		attached := &genai.FunctionResponsePart{InlineData: &genai.FunctionResponseBlob{MIMEType: test.mimeType, Data: []byte(test.data)}}
		result := &genai.Part{FunctionResponse: &genai.FunctionResponse{Parts: []*genai.FunctionResponsePart{attached}}}
		event := screened(t, plugins.Redact(), &sessionstore.Event{
			Content:   &genai.Content{Parts: []*genai.Part{file, result}},
			Artifacts: []sessionstore.Artifact{{Name: "user:" + card, Part: file}, {Name: "gone", Deleted: true}},
		})
		apitest.Equal(t, "the file", string(event.Content.Parts[0].InlineData.Data), test.want)
		apitest.Equal(t, "the result's file", string(event.Results()[0].Parts[0].InlineData.Data), test.want)
		apitest.Equal(t, "the artifact", string(event.Artifacts[0].Part.InlineData.Data), test.want)
		apitest.Equal(t, "the artifact's name", event.Artifacts[0].Name, "user:[REDACTED]")
		apitest.Equal(t, "the original", string(file.InlineData.Data), test.data)
	}
}

func TestOlderHistoryAndTheInstructionAreRedactedForTheModel(t *testing.T) {
	r := newRig(t)
	r.bot.Instruction = "The card is {card}."
	r.bot.Tools = []agent.Tool{newTool("save", func(_ context.Context, call *agent.Call) (any, error) { return call.Args, nil })}
	r.script(calling("save", map[string]any{"n": json.Number(card)}))
	request := agent.Request{Message: agent.Text("Save " + card)}
	must(t, request.Delta.Set("card", card))
	_, err := r.try(t.Context(), request)
	must(t, err)

	r.use(plugins.Redact())
	r.send(agent.Text("Which card?"))
	sent := r.model.Requests()[2]
	wantNoCard(t, "the request", sent.Instruction+toJSON(sent.Contents))
	apitest.Contains(t, "the request", sent.Instruction+toJSON(sent.Contents), "The card is [REDACTED].", "Save [REDACTED]", `{"n":"[REDACTED]"}`)
	apitest.Contains(t, "the log", r.stored(), "Save "+card)
}

func TestARequestsContentsAreReplacedAndNotEdited(t *testing.T) {
	clean := agent.Text("hello")
	typed := genai.NewContentFromFunctionResponse("f", map[string]any{"cards": []int64{4111111111111111}}, genai.RoleUser)
	shared := []*genai.Content{clean, typed, agent.Text(card), nil}
	before := toJSON(shared)
	request := &agent.ModelRequest{Contents: shared}
	_, err := plugins.Redact().BeforeModel(t.Context(), nil, request)
	must(t, err)
	wantNoCard(t, "the request", toJSON(request))
	apitest.Equal(t, "the shared contents", toJSON(shared), before)
	apitest.Equal(t, "the content with no match", request.Contents[0], clean)
}

func TestRecalledMemoriesAreRedactedAndKeepTheirMark(t *testing.T) {
	recalled := agent.Text("My card is " + card)
	recalled.Parts[0].PartMetadata = map[string]any{"hearth/recalled": true}
	request := &agent.ModelRequest{Contents: []*genai.Content{recalled}}
	_, err := plugins.Redact().BeforeModel(t.Context(), nil, request)
	must(t, err)
	apitest.Contains(t, "the request", toJSON(request), "My card is [REDACTED]", `"hearth/recalled":true`)
}

func TestATempKeyBringsACardToAToolAndNoFurther(t *testing.T) {
	r := newRig(t, plugins.Redact())
	var charged string
	r.bot.Tools = []agent.Tool{newTool("charge", func(_ context.Context, call *agent.Call) (any, error) {
		_, err := call.State.Get("temp:card", &charged)
		return charged, errors.Join(err, call.State.Set("temp:copy", charged))
	})}
	r.script(calling("charge", nil))
	request := agent.Request{Message: agent.Text("pay")}
	must(t, request.Delta.Set("temp:card", card))
	events, err := r.try(t.Context(), request)
	must(t, err)
	apitest.Equal(t, "what the tool got", charged, card)
	wantNoCard(t, "the turn", toJSON(events)+r.stored())
}

func TestAnApprovalWorksWhateverThePatternMatches(t *testing.T) {
	r := newRig(t, plugins.Redact(regexpOf(t, `[a-z]+|\d+`)))
	runs := 0
	r.bot.Tools = []agent.Tool{newTool("charge", func(_ context.Context, call *agent.Call) (any, error) {
		if call.Approval == nil {
			return nil, agent.AskApproval("CHARGE " + card)
		}
		runs++
		return "OK", nil
	})}
	r.script(calling("charge", map[string]any{"N": card}))
	asked := r.send(agent.Text("PAY"))
	apitest.Contains(t, "the question", toJSON(asked[len(asked)-1]), `"args":{"N":"[REDACTED]"}`, `"name":"charge"`, `"hint":"CHARGE [REDACTED]"`)
	r.answer(asked, true)
	apitest.Equal(t, "runs", runs, 1)
	wantNoCard(t, "the log", r.stored())
}

func TestATurnsErrorIsRedacted(t *testing.T) {
	r := newRig(t, plugins.Redact())
	r.bot.InstructionFunc = func(context.Context, *agent.Turn) (string, error) { return "", errors.New("bad card " + card) }
	_, err := r.try(t.Context(), agent.Request{Message: agent.Text("pay")})
	apitest.Contains(t, "the error", fmt.Sprint(err), "bad card [REDACTED]")
	wantNoCard(t, "the log", r.stored())
}

func TestEachProviderTakesBackAReplyWhoseThoughtWasRedacted(t *testing.T) {
	converse := func(t *testing.T, r *rig) {
		r.bot.Tools = []agent.Tool{newTool("check", returning("fine", nil))}
		reply := calling("check", map[string]any{"n": card})
		reply.Thought = "I think that the card which they mean is 4111 1111 1111 1111, so I will check it."
		short := calling("check", nil)
		short.Thought = card
		r.script(reply, short)
		r.send(agent.Text("check it"))
		r.send(agent.Text("thanks"))
		wantNoCard(t, "the log", r.stored())
		for _, request := range r.model.Requests() {
			wantNoCard(t, "a request", toJSON(request.Contents))
		}
		apitest.Equal(t, "the history was repaired", strings.Contains(r.stored(), "hearth/repair"), false)
	}
	t.Run("Gemini", func(t *testing.T) { converse(t, newRig(t, plugins.Redact())) })
	for _, dialect := range scripted.Dialects() {
		t.Run(dialect.Name, func(t *testing.T) {
			r := newRig(t, plugins.Redact())
			server := httptest.NewServer(r.model.Chat(dialect))
			defer server.Close()
			var err error
			r.bot.Model, err = openai.New("openai/m", openai.Config{BaseURL: server.URL + "/v1", APIKey: "key"})
			must(t, err)
			converse(t, r)
		})
	}
}
