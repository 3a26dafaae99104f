package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore"
)

// To run these tests, serve a chat model on loopback, as CONTRIBUTING.md shows.
func realModelURL(t *testing.T) string {
	t.Helper()
	baseURL := os.Getenv("HEARTH_TEST_CHAT_URL")
	if baseURL == "" {
		t.Skip("this test is opt-in: set HEARTH_TEST_CHAT_URL to an OpenAI-compatible server")
	}
	return baseURL
}

func TestARealModelHoldsAConversationAcrossARestart(t *testing.T) {
	baseURL := realModelURL(t)
	agents := writeFiles(t, map[string]string{"chat/root_agent.yaml": `
name: friend
model: openai/local
instruction: Answer in one short sentence.
generate_content_config: {temperature: 0, max_output_tokens: 60}
`})
	store, key := teststores.SQLiteURL(t), sessionstore.Key{App: "chat", User: "u", ID: "s"}
	var answer *sessionstore.Event
	for _, text := range []string{"My cat is called Pepper.", "What is the name of my cat?"} {
		server := launch(t, command(t, binary(t, "cmd/hearth"), []string{"OPENAI_BASE_URL=" + baseURL}, "serve", "--agents", agents, "--store", store), freePort(t))
		events := server.Do("POST", "/run_sse", apitest.RunBody(key, text, `"streaming":true`)).OK().Events()
		if len(events) < 3 {
			t.Fatalf("%d events are no stream", len(events))
		}
		pieces := ""
		for _, event := range events[:len(events)-1] {
			pieces += event.Text()
		}
		answer = events[len(events)-1]
		apitest.Equal(t, "the pieces", pieces, answer.Text())
		t.Logf("%s → %s (%d pieces)", text, answer.Text(), len(events)-1)
		server.kill()
	}
	apitest.Contains(t, "the answer after the restart", answer.Text(), "Pepper")
}

const (
	friendAgent = `
name: friend
model: openai/local
instruction: Answer in one short sentence.
generate_content_config: {temperature: 0, max_output_tokens: 100}
`
	// parcelAgent takes the URL of its tool.
	parcelAgent = `
name: tracker
model: openai/local
instruction: You track parcels.
generate_content_config: {temperature: 0, max_output_tokens: 100}
tools:
  - name: HttpTool
    args:
      name: find_parcel
      description: Find where a parcel is.
      url: %s
      parameters: {type: object, properties: {number: {type: string}}, required: [number]}
`
	// A very small model calls a tool only when the message names it.
	parcelQuestion = "Use find_parcel to tell me where parcel 4711 is."
)

func TestARealModelAnswersFromAToolsResult(t *testing.T) {
	for _, streaming := range []bool{false, true} {
		t.Run(fmt.Sprint("streaming=", streaming), func(t *testing.T) {
			parcels := serveParcels(t, `{"city": "Lisbon"}`)
			chat := startRealChat(t, fmt.Sprintf(parcelAgent, parcels.url), streaming)

			turn := chat.say(parcelQuestion)
			apitest.Contains(t, "the answer", turn.answer, "Lisbon")
			apitest.Equal(t, "the tool's calls", parcels.calls.Load(), 1)
			apitest.Equal(t, "the refused calls", turn.refused, 0)
		})
	}
}

func TestARealModelSurvivesAToolResultLargerThanItsContext(t *testing.T) {
	scans := strings.Repeat("Scanned at the sorting centre. ", 1800)
	for _, streaming := range []bool{false, true} {
		t.Run(fmt.Sprint("streaming=", streaming), func(t *testing.T) {
			parcels := serveParcels(t, `{"city": "Lisbon", "scans": "`+scans+`"}`)
			chat := startRealChat(t, fmt.Sprintf(parcelAgent, parcels.url), streaming)

			turn := chat.say(parcelQuestion)
			checkRepaired(t, turn)
			apitest.Contains(t, "the answer, from the start of the result", turn.answer, "Lisbon")
			apitest.Equal(t, "the tool's calls", parcels.calls.Load(), 1)

			next := chat.say("Thank you!")
			apitest.Equal(t, "the next turn's refused calls", next.refused, 0)
		})
	}
}

func TestARealModelSurvivesAConversationLongerThanItsContext(t *testing.T) {
	chat := startRealChat(t, friendAgent, true)
	// Each message is about 550 tokens, so the fourth passes a context of 2,048.
	diary := strings.Repeat("We walked along the river and then we went home. ", 48)

	var turn realTurn
	for _, name := range []string{"Pepper", "Ginger", "Olive", "Maple", "Cocoa", "Hazel"} {
		turn = chat.say(diary + "My new cat is called " + name + ". What is the name of my new cat?")
		apitest.Contains(t, "the answer", turn.answer, name)
		if turn.refused > 0 {
			break
		}
	}
	checkRepaired(t, turn)

	next := chat.say("Thank you!")
	apitest.Equal(t, "the next turn's refused calls", next.refused, 0)
}

// checkRepaired checks that a turn met a refusal, and needed few tries to get past it.
func checkRepaired(t *testing.T, turn realTurn) {
	t.Helper()
	if turn.refused == 0 {
		t.Fatal("the model refused nothing: serve it with a context of 2,048 tokens")
	}
	if turn.refused > 10 {
		t.Errorf("%d calls were refused, want at most 10", turn.refused)
	}
}

// A parcelService is the server behind find_parcel.
type parcelService struct {
	url   string
	calls atomic.Int64
}

// serveParcels starts a service that knows one parcel.
func serveParcels(t *testing.T, result string) *parcelService {
	parcels := new(parcelService)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parcels.calls.Add(1)
		var args struct{ Number string }
		if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
			t.Errorf("the tool's arguments: %v", err)
		}
		apitest.Equal(t, "the parcel's number", args.Number, "4711")
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, result)
	}))
	t.Cleanup(server.Close)
	parcels.url = server.URL
	return parcels
}

// A realChat is one session with an agent on the real model.
type realChat struct {
	t         *testing.T
	agents    string
	store     string
	streaming bool
	// proxyURL leads to the model, and counts in refused the calls that it turns down.
	proxyURL string
	refused  atomic.Int64
}

// A realTurn is what came of one message.
type realTurn struct {
	answer  string
	refused int64
}

func startRealChat(t *testing.T, agentYAML string, streaming bool) *realChat {
	t.Helper()
	model, err := url.Parse(realModelURL(t))
	if err != nil {
		t.Fatal(err)
	}
	chat := &realChat{
		t:         t,
		agents:    writeFiles(t, map[string]string{"chat/root_agent.yaml": agentYAML}),
		store:     teststores.SQLiteURL(t),
		streaming: streaming,
	}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(model) },
		ModifyResponse: func(response *http.Response) error {
			t.Logf("the model gave %s to a request of %d bytes", response.Status, response.Request.ContentLength)
			if response.StatusCode != http.StatusOK {
				chat.refused.Add(1)
			}
			return nil
		},
	})
	t.Cleanup(proxy.Close)
	chat.proxyURL = proxy.URL
	return chat
}

// say runs a turn, which must end in an answer. Each turn has a new process, so it knows only what was stored.
func (c *realChat) say(text string) realTurn {
	t := c.t
	t.Helper()
	env := []string{"OPENAI_BASE_URL=" + c.proxyURL}
	cmd := command(t, binary(t, "cmd/hearth"), env, "serve", "--agents", c.agents, "--store", c.store)
	server := launch(t, cmd, freePort(t))
	defer server.kill()

	key := sessionstore.Key{App: "chat", User: "u", ID: "s"}
	body := apitest.RunBody(key, text, fmt.Sprintf(`"streaming":%t`, c.streaming))
	events := server.Do("POST", "/run_sse", body).OK().Events()

	turn := realTurn{refused: c.refused.Swap(0)}
	pieces := ""
	for _, event := range events {
		switch {
		case event.ErrorCode != "":
			t.Errorf("the turn has the error %s: %s", event.ErrorCode, event.ErrorMessage)
		case event.Partial:
			pieces += event.Text()
		case event.Final() && event.Text() != "":
			turn.answer = event.Text()
		}
	}
	t.Logf("answered %q after %d refused calls", turn.answer, turn.refused)
	if turn.answer == "" {
		t.Fatalf("the turn has no answer: %.500s", apitest.Outline(events))
	}
	if c.streaming {
		apitest.Contains(t, "the pieces", pieces, turn.answer)
	}
	return turn
}
