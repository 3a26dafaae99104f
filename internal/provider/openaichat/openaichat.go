// Package openaichat is a model on any OpenAI-compatible server. It does all but the sending,
// which is left to an [openaiapi.Post]. Package agent/openai is its public face.
package openaichat

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/internal/provider/openaiapi"
)

// This file takes one call to a model from start to end. It builds a chat (request.go), sends it (transport.go)
// and returns the reply (response.go). If the server refuses the chat, it learns what to change (learn.go) and sends it again.

// A Model is one model on one server.
type Model struct {
	name string
	// origin identifies the server and the model, in the notes that are stored with its replies.
	origin   string
	key      string
	postChat openaiapi.Post
	learned  *learned
}

// New returns the named model, with or without its prefix. postChat must reach the server's chat completions.
func New(name string, server openaiapi.Server, postChat openaiapi.Post) (*Model, error) {
	name = strings.TrimPrefix(name, openaiapi.Prefix)
	if name == "" {
		return nil, errors.New("give the model's name after " + openaiapi.Prefix)
	}
	return &Model{
		name:     name,
		origin:   originOf(server.BaseURL, name),
		key:      server.Key,
		postChat: postChat,
		learned:  &learned{quirks: quirks{}},
	}, nil
}

// Models returns a finder for which a name with the prefix is a model on the server that the environment names.
// It passes any other name to others. Unlike the finder of agent/openai, it links no SDK.
func Models(others agent.Models) agent.Models {
	return func(name string) (agent.Model, error) {
		if !strings.HasPrefix(name, openaiapi.Prefix) {
			return others(name)
		}
		server, err := openaiapi.Find("", "")
		if err != nil {
			return nil, err
		}
		model, err := New(name, server, server.Chats().Post)
		if err != nil {
			return nil, err
		}
		return model, nil
	}
}

// Name implements [agent.Model].
func (m *Model) Name() string { return openaiapi.Prefix + m.name }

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
