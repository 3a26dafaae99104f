package openaichat_test

import (
	"testing"

	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestAnOptionMayAmendTheBody(t *testing.T) {
	server := canned(t, whole(`{"content":"ok"}`))
	model, err := openai.New("m", openai.Config{BaseURL: server.url, Options: []option.RequestOption{option.WithJSONSet("top_k", 7)}})
	apitest.Equal(t, "the error", err, nil)
	ask(t, model, agent.ModelRequest{Contents: []*genai.Content{agent.Text("hello")}})
	apitest.Contains(t, "the body", server.last(), `"top_k":7`, "hello")
}

func TestBinaryDataThatIsCalledTextDoesNotGrowSixfold(t *testing.T) {
	server := canned(t, whole(`{"content":"ok"}`))
	zeros := genai.NewPartFromBytes(make([]byte, 3<<20), "text/plain")
	ask(t, server.model(), agent.ModelRequest{Contents: []*genai.Content{byUser(zeros)}})
	apitest.Contains(t, "the body", server.last(), "[A file of type text/plain, which this model cannot read]")
}
