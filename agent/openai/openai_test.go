package openai_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/apitest"
	"github.com/hearth/hearth/sessionstore"
)

type message struct {
	Role    string
	Content json.RawMessage
	Calls   []struct{ ID string } `json:"tool_calls"`
	Answers string                `json:"tool_call_id"`
}

// checkOrder refuses what OpenAI, or a strict chat template, refuses.
func checkOrder(messages []message) error {
	var open []string
	last := ""
	for _, m := range messages {
		switch at := slices.Index(open, m.Answers); {
		case m.Role == "tool" && at >= 0:
			open = slices.Delete(open, at, at+1)
		case m.Role == "tool" || len(open) > 0:
			return errors.New("calls and results do not pair up")
		case m.Role == last:
			return errors.New("roles must alternate")
		}
		for _, call := range m.Calls {
			if open = append(open, call.ID); call.ID == "" || len(call.ID) > 40 {
				return errors.New("a bad call id")
			}
		}
		last = m.Role
	}
	return nil
}

// serve answers with each reply in turn: a status, a whole body, or the deltas of a stream, a line each.
func serve(t *testing.T, replies ...string) (*openai.Model, *[]string) {
	var bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request struct {
			Messages []message
			Stream   bool
		}
		apitest.Equal(t, "the request", errors.Join(json.Unmarshal(body, &request), checkOrder(request.Messages)), nil)
		reply := replies[len(bodies)]
		bodies = append(bodies, string(body))
		w.Header().Set("Content-Type", "application/json")
		if status, err := strconv.Atoi(reply); err == nil {
			w.WriteHeader(status)
			fmt.Fprint(w, `{"error":{"message":"no, sk-secret"}}`)
			return
		} else if !request.Stream {
			fmt.Fprintf(w, `{"model":"m","choices":[%s]}`, reply)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for i, choice := range strings.Split(reply, "\n") {
			fmt.Fprintf(w, "data: {\"id\":\"%d\",\"model\":\"m\",\"choices\":[%s]}\n\n", i, choice)
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	}))
	t.Cleanup(server.Close)
	model, err := openai.New("openai/m", openai.Config{BaseURL: server.URL, APIKey: "sk-secret", Options: []option.RequestOption{option.WithMaxRetries(0)}})
	if err != nil {
		t.Fatal(err)
	}
	return model, &bodies
}

func TestASessionMovesBetweenModels(t *testing.T) {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if len(r.Results) > 0 {
			return &scripted.Reply{Text: "two"}
		}
		return &scripted.Reply{Thought: "hush", Calls: []scripted.Call{{Name: "calculator", Args: map[string]any{"expression": "1+1"}}}}
	})
	gemini, err := cloud.Models()("")
	apitest.Equal(t, "Gemini", err, nil)
	local, bodies := serve(t,
		`{"delta":{"tool_calls":[{"index":0,"id":"x7","type":"function","function":{"name":"calculator","arguments":"{\"expres"}}]}}
{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"sion\":\"2*3\"}"}}]},"finish_reason":"tool_calls"}`,
		`{"delta":{"content":"si"}}
{"delta":{"content":"x"},"finish_reason":"stop"}`)
	store := cloud.Store()
	say := func(model agent.Model, parts ...*genai.Part) string {
		bot := &agent.LLM{Name: "bot", Model: model, Tools: []agent.Tool{tools.Calculator()}, Config: &genai.GenerateContentConfig{Temperature: new(float32(0.2))}}
		request := agent.Request{Session: sessionstore.Key{App: "a", User: "u", ID: "s"}, CreateSession: true, Stream: model == local, Message: &genai.Content{Parts: parts}}
		var events []*sessionstore.Event
		for event, err := range (&agent.Runner{Agent: bot, Store: store}).Run(t.Context(), request) {
			if events = append(events, event); err != nil {
				t.Fatal(err)
			}
		}
		return apitest.Outline(events)
	}
	apitest.Equal(t, "Gemini", say(gemini, genai.NewPartFromText("1+1?")), "call:calculator result:calculator bot:two")
	apitest.Equal(t, "the other", say(local, genai.NewPartFromText("2*3?"), genai.NewPartFromBytes([]byte("png"), "image/png")),
		"call:calculator result:calculator bot:si bot:x bot:six")
	apitest.Contains(t, "its request", (*bodies)[1], `"temperature":0.2`, "data:image/png;base64,cG5n", `"content":"two"`, `{\"result\":6}`)
	apitest.Equal(t, "a thought was sent", strings.Contains((*bodies)[1], "hush"), false)
	apitest.Equal(t, "Gemini again", say(gemini, genai.NewPartFromText("1+1?")), "call:calculator result:calculator bot:two")
}

func TestFailuresAreToldApart(t *testing.T) {
	for reply, want := range map[string]string{
		"429":                         "429 Too Many Requests",
		"401":                         "401 Unauthorized: check OPENAI_API_KEY",
		`{"delta":{"content":"cut"}}`: "ended before",
		`{"message":{"content":"cut"},"finish_reason":"length"}`:                                            "MAX_TOKENS",
		`{"message":{"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{"}}]}}`: "MALFORMED_FUNCTION_CALL",
		"": "EMPTY_RESPONSE",
	} {
		model, _ := serve(t, reply)
		got := ""
		for response, err := range model.Generate(t.Context(), &agent.ModelRequest{Contents: []*genai.Content{agent.Text("a"), agent.Text("b")}, Stream: strings.Contains(reply, "delta")}) {
			if failure, ok := errors.AsType[*agent.ModelError](err); ok {
				got = failure.Error()
			} else {
				got = response.ErrorCode
			}
		}
		apitest.Contains(t, reply, got, want)
	}
}
