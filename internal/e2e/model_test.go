package e2e

import (
	"os"
	"testing"

	"github.com/hearth/hearth/internal/apitest"
	"github.com/hearth/hearth/internal/teststores"
	"github.com/hearth/hearth/sessionstore"
)

// To run this, serve a chat model on loopback, as CONTRIBUTING.md shows.
func TestARealModelHoldsAConversationAcrossARestart(t *testing.T) {
	url := os.Getenv("HEARTH_TEST_CHAT_URL")
	if url == "" {
		t.Skip("this test is opt-in: set HEARTH_TEST_CHAT_URL to an OpenAI-compatible server")
	}
	agents := writeFiles(t, map[string]string{"chat/root_agent.yaml": `
name: friend
model: openai/local
instruction: Answer in one short sentence.
generate_content_config: {temperature: 0, max_output_tokens: 60}
`})
	store, key := teststores.SQLiteURL(t), sessionstore.Key{App: "chat", User: "u", ID: "s"}
	var answer *sessionstore.Event
	for _, text := range []string{"My cat is called Pepper.", "What is the name of my cat?"} {
		server := launch(t, command(t, binary(t, "cmd/hearth"), []string{"OPENAI_BASE_URL=" + url}, "serve", "--agents", agents, "--store", store), freePort(t))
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
