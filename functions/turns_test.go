package functions_test

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestStateDeltaReachesTheSameTurn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start()
		for route, lang := range map[string]string{"/run": "fi", "/run_sse": "sv"} {
			response := api.Do("POST", route, apitest.RunBody(chat, "hi", `"stateDelta":{"lang":"`+lang+`","temp:token":"hush"}`))
			apitest.Equal(t, route, apitest.Outline(response.Events()), "clerk:heard hi")
			apitest.Contains(t, "instruction", w.lastRequest().Instruction, "Reply in "+lang+".")
			stored := api.Do("GET", chatPath, "")
			apitest.Equal(t, "state", stateOf(t, stored.Session()), `{"lang":"`+lang+`"}`)
			apitest.Equal(t, "the credential shows", strings.Contains(response.Body+stored.Body, "hush"), false)
		}
	})
}

func TestRunTakesSnakeCaseAndIgnoresUnknownKeys(t *testing.T) {
	api := inMemory(t).start()
	body := `{"app_name":"shop","user_id":"u1","session_id":"s1","create_session":true,"streaming":true,"state_delta":null,"function_call_event_id":"x",
		"new_message":{"role":"user","parts":[{"text":"use order"},{"inline_data":{"mime_type":"image/png","data":"-_8"}}]}}`
	apitest.Equal(t, "events", apitest.Outline(api.Do("POST", "/run", body).Events()), "call:order result:order clerk:done")
	apitest.Contains(t, "session", api.Do("GET", chatPath, "").Body, `"data":"+/8="`)
}

func TestStreamSendsPiecesAndThenTheWhole(t *testing.T) {
	api := inMemory(t).start()
	response := api.Do("POST", "/run_sse", apitest.RunBody(chat, "one two three four five six seven eight", `"streaming":true`))
	for frame := range strings.SplitSeq(strings.TrimSuffix(response.Body, "\n\n"), "\n\n") {
		if !strings.HasPrefix(frame, "data: {") || strings.Contains(frame, "\n") {
			t.Errorf("not a bare data frame: %q", frame)
		}
	}
	events, pieces := response.Events(), ""
	for _, event := range events[:len(events)-1] {
		apitest.Equal(t, "partial", event.Partial, true)
		pieces += event.Text()
	}
	apitest.Equal(t, "the pieces", pieces, response.Answer())
	apitest.Equal(t, "several pieces", len(events) > 2, true)
	apitest.Equal(t, "stored events", len(api.Session(chat).Events), 2)
}

func TestLargeImageComesBackIntact(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		image := make([]byte, 3<<19)
		_, _ = rand.NewChaCha8([32]byte{}).Read(image)
		part := `{"inlineData":{"mimeType":"image/png","data":"` + base64.StdEncoding.EncodeToString(image) + `"}},`
		w.start().Do("POST", "/run", strings.Replace(apitest.RunBody(chat, "look"), `"parts":[`, `"parts":[`+part, 1)).OK()
		other := w.start()
		other.Say(chat, "again").OK()
		apitest.Equal(t, "stored", bytes.Equal(other.Session(chat).Events[0].Content.Parts[0].InlineData.Data, image), true)
		apitest.Equal(t, "in the next turn", bytes.Equal(w.lastRequest().Contents[0].Parts[0].InlineData.Data, image), true)
	})
}

func TestEndlessToolCallsStopAtTheLimit(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start(func(s *setup) { s.Limits.MaxModelCalls = 2 })
		apitest.Equal(t, "events", apitest.Outline(api.Say(chat, "for ever use order").Events()),
			"call:order result:order call:order result:order !LIMIT_EXCEEDED")
		apitest.Equal(t, "the next turn", api.Say(chat, "hi").Answer(), "heard hi")
	})
}

func TestModelFailureLeavesTheSessionUsable(t *testing.T) {
	w := inMemory(t)
	api := w.start()
	w.cloud.Gemini.Inject(scripted.Fault{Status: 429})
	limited := api.Keyed("k").Do("POST", "/run_sse", apitest.RunBody(chat, "hi")).Fails(429, "model_rate_limited", "429")
	apitest.Equal(t, "Retry-After", limited.Header.Get("Retry-After"), "5")
	w.cloud.Gemini.ClearFaults()
	w.cloud.Gemini.Inject(scripted.Fault{Status: 503})
	api.Keyed("k").Say(chat, "hi").Fails(502, "model_failed", "503")
	w.cloud.Gemini.ClearFaults()
	for range 2 {
		apitest.Equal(t, "the retry", apitest.Outline(api.Keyed("k").Say(chat, "hi").Events()), "clerk:heard hi")
	}

	w.cloud.Gemini.Inject(scripted.Fault{Cut: true, AfterChunks: 1, Times: 1})
	cut := api.Do("POST", "/run_sse", apitest.RunBody(chat, "one two three four five six seven", `"streaming":true`)).OK()
	frames := strings.Split(strings.TrimSpace(cut.Body), "\n\n")
	apitest.Contains(t, "the last frame", frames[len(frames)-1], `data: {"detail":`, `"code":"model_failed"`)
	apitest.Equal(t, "the next turn", api.Say(chat, "hi").Answer(), "heard hi")
}

func TestMissingTemplateKeyFailsTheTurnByName(t *testing.T) {
	w := inMemory(t)
	api := w.start(func(s *setup) { s.Apps["shop"].(*agent.LLM).Instruction = "Greet {user:name}." })
	api.Say(chat, "hi").Fails(500, "missing_state_key", "user:name")
	api.Do("PATCH", client.SessionPath(chat), `{"stateDelta":{"user:name":"Ada"}}`).OK()
	apitest.Equal(t, "the next turn", api.Say(chat, "hello").OK().Status, 200)
}
