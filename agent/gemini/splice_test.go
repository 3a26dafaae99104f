package gemini_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestContentsFollowARedirectAndAreShownToAHook(t *testing.T) {
	var sent, shown string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		sent = string(body)
		fmt.Fprint(w, `{"candidates":[{"content":{"parts":[{"text":"ok"}]},"finishReason":"STOP"}]}`)
	}))
	defer server.Close()
	model, err := gemini.New(t.Context(), "", gemini.Config{APIKey: "unused", BaseURL: server.URL})
	apitest.Equal(t, "the error", err, nil)
	hook := func(body map[string]any) map[string]any {
		shown = fmt.Sprintf("%s", body["contents"])
		return body
	}
	long := strings.Repeat("hello", 20_000) // It is sent in pieces, and a short text whole.
	for text, options := range map[string]*genai.HTTPOptions{"hi": nil, long: nil, "hello": {ExtrasRequestProvider: hook}} {
		sent = ""
		request := &agent.ModelRequest{Contents: []*genai.Content{agent.Text(text)}, Config: &genai.GenerateContentConfig{HTTPOptions: options}}
		for _, err := range model.Generate(t.Context(), request) {
			apitest.Equal(t, "the error", err, nil)
		}
		apitest.Contains(t, "the body", sent, `"contents":[{"parts":[{"text":"`+text+`"}]`)
	}
	apitest.Contains(t, "what the hook saw", shown, "hello")
}
