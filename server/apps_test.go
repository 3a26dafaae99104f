package server_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/server"
)

func TestTheProgramsLoggerIsWarnedOfAgentsInGoAndInYAML(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(os.CopyFS(dir, fstest.MapFS{"writer/root_agent.yaml": {Data: []byte("name: a\noutput_key: draft\ninstruction: Mend {{draft}}")}}))
	model, err := openai.New("openai/local", openai.Config{BaseURL: "http://127.0.0.1", APIKey: "key"})
	must(err)
	inner := &agent.LLM{
		Name: "inner", Model: model, Tools: []agent.Tool{agent.GoogleSearch()}, Config: &genai.GenerateContentConfig{TopK: new(float32(3))},
	}
	var log bytes.Buffer
	program := server.Program{
		Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Models: func(string) (agent.Model, error) { return model, nil },
		Apps: func(agent.Models) (server.Apps, error) {
			return server.Apps{"shop": &agent.Sequence{Name: "steps", Agents: []agent.Agent{inner}}}, nil
		},
	}
	settings, err := server.ParseSettings([]string{"--store", "memory:", "--agents", dir})
	must(err)
	service, err := program.Open(t.Context(), settings)
	must(err)
	must(service.Close(t.Context()))
	apitest.Equal(t, "warnings", strings.Count(log.String(), "\n"), 3)
	apitest.Contains(t, "the log", log.String(),
		`top_k cannot be sent to the model openai/local, and is ignored" app=shop agent=inner`,
		"google_search will fail on the model openai/local", "root_agent.yaml:3: instruction: {{draft}}")
}
