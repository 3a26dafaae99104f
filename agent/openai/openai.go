// Package openai is a model on any OpenAI-compatible server: Ollama, llama.cpp, vLLM, LiteLLM, or OpenAI itself.
package openai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/openaiapi"
)

// Prefix starts the name of such a model in YAML and in flags.
const Prefix = "openai/"

// Config says which server to use.
type Config struct {
	// BaseURL, such as http://127.0.0.1:11434/v1, defaults to OPENAI_BASE_URL, and APIKey to OPENAI_API_KEY.
	BaseURL, APIKey string
	// Options go to the SDK, which by default tries a call three times.
	Options []option.RequestOption
}

// A Model is one model on one server.
type Model struct {
	name    string
	service sdk.ChatCompletionService
}

// New returns the named model, with or without Prefix. It connects on first use.
func New(name string, config Config) (*Model, error) {
	options, err := openaiapi.Options(config.BaseURL, config.APIKey)
	if name = strings.TrimPrefix(name, Prefix); err != nil {
		return nil, err
	} else if name == "" {
		return nil, errors.New("give the model's name after " + Prefix)
	}
	return &Model{name, sdk.NewChatCompletionService(append(options, config.Options...)...)}, nil
}

// Models finds the names that start with Prefix on the server in the environment, and asks others for the rest.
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
func (m *Model) Name() string { return Prefix + m.name }

// Generate implements [agent.Model].
func (m *Model) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		params, err := m.params(request)
		if err != nil {
			yield(nil, &agent.ModelError{Model: m.Name(), Status: http.StatusBadRequest, Err: err})
			return
		}
		var whole *sdk.ChatCompletion
		if request.Stream {
			whole, err = m.stream(ctx, params, yield)
		} else {
			whole, err = m.service.New(ctx, params)
		}
		switch {
		case errors.Is(err, errStopped):
		case err == nil:
			yield(responseOf(whole), nil)
		case ctx.Err() != nil:
			yield(nil, ctx.Err())
		default:
			yield(nil, m.failure(err))
		}
	}
}

var errStopped = errors.New("the caller stopped reading")

func (m *Model) stream(ctx context.Context, params sdk.ChatCompletionNewParams, yield func(*agent.ModelResponse, error) bool) (*sdk.ChatCompletion, error) {
	params.StreamOptions.IncludeUsage = sdk.Bool(true)
	stream := m.service.NewStreaming(ctx, params)
	defer stream.Close()
	var whole sdk.ChatCompletionAccumulator
	finished := false
	for stream.Next() {
		chunk := stream.Current()
		chunk.ID = "" // Some servers give each chunk its own, which the accumulator would refuse.
		if !whole.AddChunk(chunk) {
			return nil, errors.New("the stream's chunks do not fit together")
		}
		for _, choice := range chunk.Choices {
			finished = finished || choice.FinishReason != ""
			piece := &agent.ModelResponse{Partial: true, ModelVersion: chunk.Model, Content: genai.NewContentFromText(choice.Delta.Content, genai.RoleModel)}
			if choice.Delta.Content != "" && !yield(piece, nil) {
				return nil, errStopped
			}
		}
	}
	if stream.Err() == nil && !finished {
		return nil, errors.New("the stream ended before the reply was finished")
	}
	return &whole.ChatCompletion, stream.Err()
}

// failure leaves out the SDK's own text, which has the URL, and what a server says of a bad key, which may quote it.
func (m *Model) failure(err error) error {
	failure := &agent.ModelError{Model: m.Name(), Err: err}
	if refusal, ok := errors.AsType[*sdk.Error](err); ok {
		if failure.Status = refusal.StatusCode; failure.Status == http.StatusUnauthorized {
			refusal.Message = "check OPENAI_API_KEY"
		}
		failure.Err = fmt.Errorf("%d %s: %s", failure.Status, http.StatusText(failure.Status), refusal.Message)
	} else if transport, ok := errors.AsType[*url.Error](err); ok {
		failure.Err = transport.Err
	}
	return failure
}

var finishReasons = map[string]genai.FinishReason{"length": genai.FinishReasonMaxTokens, "content_filter": genai.FinishReasonSafety}

func responseOf(whole *sdk.ChatCompletion) *agent.ModelResponse {
	choice := append(whole.Choices, sdk.ChatCompletionChoice{})[0]
	response := &agent.ModelResponse{
		ModelVersion: whole.Model, FinishReason: cmp.Or(finishReasons[choice.FinishReason], genai.FinishReasonStop),
		Usage: &genai.GenerateContentResponseUsageMetadata{
			PromptTokenCount: int32(whole.Usage.PromptTokens), CandidatesTokenCount: int32(whole.Usage.CompletionTokens), TotalTokenCount: int32(whole.Usage.TotalTokens),
		},
	}
	var parts []*genai.Part
	if text := cmp.Or(choice.Message.Content, choice.Message.Refusal); text != "" {
		parts = append(parts, &genai.Part{Text: text})
	}
	calls, err := callsOf(choice.Message)
	if parts = append(parts, calls...); len(parts) > 0 {
		response.Content = genai.NewContentFromParts(parts, genai.RoleModel)
	}
	switch {
	case response.FinishReason != genai.FinishReasonStop:
		response.ErrorCode, response.ErrorMessage = string(response.FinishReason), "The reply was cut short."
	case err != nil:
		response.ErrorCode, response.ErrorMessage = string(genai.FinishReasonMalformedFunctionCall), err.Error()
	case len(parts) == 0:
		response.ErrorCode, response.ErrorMessage = "EMPTY_RESPONSE", "The model gave an empty reply."
	}
	return response
}

// callsOf returns no call if any is malformed, since the rest may depend on it.
func callsOf(message sdk.ChatCompletionMessage) (parts []*genai.Part, err error) {
	for _, made := range message.ToolCalls {
		call := &genai.FunctionCall{Name: made.Function.Name}
		if made.ID != "" {
			call.ID = "call_" + strings.TrimPrefix(made.ID, "call_") // That tells package gemini that the call is not its own.
		}
		if call.Name == "" || jsonx.Unmarshal([]byte(cmp.Or(strings.TrimSpace(made.Function.Arguments), "{}")), &call.Args) != nil {
			return nil, fmt.Errorf("the model's call of %q lacks a name, or arguments that are a JSON object", call.Name)
		}
		parts = append(parts, &genai.Part{FunctionCall: call})
	}
	return parts, nil
}
