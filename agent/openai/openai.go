// Package openai is a model on any OpenAI-compatible server: Ollama, llama.cpp, vLLM, LiteLLM, or OpenAI itself.
//
// Such servers differ, and an address does not say which one is behind it. A
// [Model] sends what they all take. Where there is no such form, it learns from
// the server's refusal, sends the request again, and remembers.
package openai

import (
	"context"
	"iter"
	"strings"

	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/internal/provider/openaichat"
	"github.com/hearth/hearth/internal/provider/openaisdk"
)

// Prefix is "openai/". It starts the name of such a model in YAML and in flags.
const Prefix = openaiapi.Prefix

// Config says which server to use.
type Config struct {
	// BaseURL, such as http://127.0.0.1:11434/v1, defaults to OPENAI_BASE_URL, and APIKey to OPENAI_API_KEY.
	BaseURL, APIKey string
	// Options go to the SDK, which by default tries a call three times.
	Options []option.RequestOption
}

// A Model is one model on one server.
type Model struct {
	chat openaichat.Model
}

// New returns the named model, with or without Prefix. It connects on first use.
func New(name string, config Config) (*Model, error) {
	server, err := openaiapi.Find(config.BaseURL, config.APIKey)
	if err != nil {
		return nil, err
	}
	options := append(openaisdk.Options(server), config.Options...)
	chat, err := openaichat.New(name, server, openaisdk.Chats(options))
	if err != nil {
		return nil, err
	}
	return &Model{chat: *chat}, nil
}

// Models returns a finder for which a name with Prefix is a model on the server that the environment names.
// It passes any other name to others.
func Models(others agent.Models) agent.Models {
	return func(name string) (agent.Model, error) {
		if !strings.HasPrefix(name, Prefix) {
			return others(name)
		}
		model, err := New(name, Config{})
		if err != nil {
			return nil, err
		}
		return model, nil
	}
}

// Name implements [agent.Model].
func (m *Model) Name() string { return m.chat.Name() }

// Generate implements [agent.Model].
func (m *Model) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return m.chat.Generate(ctx, request)
}

// CheckConfig says what the model cannot do with generation settings. It returns
// the names, as in YAML, of those that are never sent, such as top_k or
// thinking_config.thinking_budget. The error is for one that fails every call.
func (m *Model) CheckConfig(config *genai.GenerateContentConfig) (ignored []string, err error) {
	return m.chat.CheckConfig(config)
}
