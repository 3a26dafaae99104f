// Package openai is a model on any OpenAI-compatible server: Ollama, llama.cpp, vLLM, LiteLLM, or OpenAI itself.
//
// Such servers differ, and an address does not say which one is behind it. A
// [Model] sends what they all take. Where there is no such form, it learns from
// the server's refusal, sends the request again, and remembers.
package openai

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/internal/provider/openaiapi"
)

// This file takes one call to a model from start to end. It builds a chat (request.go), sends it (transport.go)
// and returns the reply (response.go). If the server refuses the chat, it learns what to change (learn.go) and sends it again.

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
	name string
	// origin identifies the server and the model, in the notes that are stored with its replies.
	origin  string
	key     string
	service sdk.ChatCompletionService
	learned *learned
}

// New returns the named model, with or without Prefix. It connects on first use.
func New(name string, config Config) (*Model, error) {
	server, err := openaiapi.Find(config.BaseURL, config.APIKey)
	if err != nil {
		return nil, err
	}
	name = strings.TrimPrefix(name, Prefix)
	if name == "" {
		return nil, errors.New("give the model's name after " + Prefix)
	}
	options := append(server.Options(), config.Options...)
	return &Model{
		name:    name,
		origin:  originOf(server.BaseURL, name),
		key:     server.Key,
		service: sdk.NewChatCompletionService(options...),
		learned: &learned{quirks: quirks{}},
	}, nil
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
func (m *Model) Name() string { return Prefix + m.name }

var errStopped = errors.New("the caller stopped reading")

// Generate implements [agent.Model].
func (m *Model) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		show := func(piece *agent.ModelResponse) error {
			if !request.Stream {
				return nil
			}
			wantsMore := yield(piece, nil)
			if !wantsMore {
				return errStopped
			}
			return nil
		}
		response, err := m.complete(ctx, request, show)
		switch {
		case errors.Is(err, errStopped):
			// The caller has left its loop, so nothing more may be yielded.
		case err == nil:
			yield(response, nil)
		case ctx.Err() != nil:
			yield(nil, ctx.Err())
		case errors.Is(err, modelrules.ErrReplyTooLarge):
			yield(nil, modelrules.ErrReplyTooLarge)
		case errors.Is(err, membudget.ErrFull):
			yield(nil, err)
		default:
			yield(nil, m.modelError(err))
		}
	}
}

// complete sends the request. It changes it and sends it again, for as long as a refusal says what to change.
func (m *Model) complete(ctx context.Context, request *agent.ModelRequest, show func(*agent.ModelResponse) error) (*agent.ModelResponse, error) {
	chat, release, err := m.firstChat(ctx, request)
	if err != nil {
		return nil, err
	}
	defer release()

	var tried []lesson
	for {
		reply := newReply(m.origin, request, show)
		err := m.send(ctx, chat, reply)
		if err == nil {
			m.remember(ctx, tried, "")
			return reply.response()
		}
		refused, isRefusal := errors.AsType[*refusal](err)
		if !isRefusal {
			return nil, err
		}
		if malformedCallWords.MatchString(refused.message) {
			return malformedCallResponse(), nil
		}

		lessons := chat.lessonsIn(refused.message)
		next := m.amend(request, chat, lessons)
		if next == nil || reply.shown {
			m.remember(ctx, tried, refused.message)
			return nil, refused
		}
		chat.markDoubtful(lessons, refused.message)
		tried = append(tried, lessons...)
		chat = next
	}
}

// firstChat builds a request with the quirks that are already known. It is charged to the memory budget until release is called.
func (m *Model) firstChat(ctx context.Context, request *agent.ModelRequest) (first *chat, release func(), err error) {
	_, release, err = membudget.Encode(ctx, func() ([]byte, error) {
		known := m.learned.copy()
		made, err := m.newChat(request, known)
		if err != nil {
			return nil, &refusal{status: http.StatusBadRequest, message: err.Error()}
		}
		first = made
		return made.body, nil
	})
	return first, release, err
}

// amend returns the chat with the lessons applied, or nil if they change nothing in it.
func (m *Model) amend(request *agent.ModelRequest, refused *chat, lessons []lesson) *chat {
	if len(lessons) == 0 {
		return nil
	}
	quirks := refused.quirks.with(lessons)
	amended, err := m.newChat(request, quirks)
	if err != nil || bytes.Equal(amended.body, refused.body) {
		return nil
	}
	return amended
}

// modelError wraps a failure for the agent. It leaves out the key, and the URL that a transport's error holds.
func (m *Model) modelError(err error) error {
	failure := &agent.ModelError{Model: m.Name(), Err: err}
	if refused, ok := errors.AsType[*refusal](err); ok {
		failure.Status = refused.status
		failure.RetryAfter = refused.retryAfter
		failure.Err = refused.withoutKey(m.key)
	} else if transport, ok := errors.AsType[*url.Error](err); ok {
		failure.Err = transport.Err
	}
	return failure
}
