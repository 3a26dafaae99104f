package gemini

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file takes one call to a model from start to end: Generate makes attempts, and each attempt
// builds the request (request.go), sends it through the SDK, and gathers the reply (reply.go).

var (
	errUnfinished = errors.New("the stream ended before the reply was finished")
	errStopped    = errors.New("the caller stopped reading")
)

// A Model is one Gemini model.
type Model struct {
	client  *Client
	name    string
	backend backend
}

var _ agent.Model = (*Model)(nil)

// Name returns the model's id.
func (m *Model) Name() string { return m.name }

// Client returns the client that the model is on.
func (m *Model) Client() *Client { return m.client }

// Generate implements [agent.Model]. A failure is retried only while nothing has
// been yielded, since a second attempt would not continue the first one's text.
func (m *Model) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		show := func(partial *agent.ModelResponse) bool { return yield(partial, nil) }
		response, err := m.call(ctx, request, show)
		if !errors.Is(err, errStopped) {
			yield(response, err)
		}
	}
}

// call makes attempts until one gives a whole response, or until another would be of no use.
func (m *Model) call(ctx context.Context, request *agent.ModelRequest, show func(*agent.ModelResponse) bool) (*agent.ModelResponse, error) {
	retries := newRetrier(m.client.retry)
	for {
		try := attempt{model: m, show: show, exchange: exchange{stream: request.Stream}}
		response, err := try.run(ctx, request)
		switch {
		case err == nil:
			return response, nil
		case errors.Is(err, errStopped), errors.Is(err, membudget.ErrFull):
			return nil, err
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, modelrules.ErrReplyTooLarge):
			return nil, modelrules.ErrReplyTooLarge
		}

		failed := readFailure(err, &try.exchange)
		pause, again := retries.pauseAfter(ctx, failed)
		if !again || !try.mayRepeat() {
			return nil, &agent.ModelError{Model: m.name, Status: failed.status, Err: m.client.redact(err), RetryAfter: failed.wait}
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// An attempt is one call to Gemini.
type attempt struct {
	model    *Model
	exchange exchange
	// show gives the caller a partial response. It reports false if the caller has stopped reading.
	show func(*agent.ModelResponse) bool
	// shown says that the caller has been given a partial response.
	shown bool
}

// mayRepeat reports false if the caller has seen a part of the reply, or if the SDK refused to send the request.
func (a *attempt) mayRepeat() bool { return a.exchange.requests > 0 && !a.shown }

// run sends the request once, and returns the whole response.
func (a *attempt) run(ctx context.Context, request *agent.ModelRequest) (*agent.ModelResponse, error) {
	config, body, err := prepareRequest(request, a.model.backend)
	if err != nil {
		return nil, fmt.Errorf("the request is not JSON: %w", err)
	}
	contents, release, err := membudget.Encode(ctx, func() ([]byte, error) {
		prepared := prepareContents(request.Contents, a.model.backend)
		return encodeContents(prepared)
	})
	if errors.Is(err, membudget.ErrFull) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("the request is not JSON: %w", err)
	}
	defer release()
	body.contents = contents
	a.hookBody(config, body)

	// Give the SDK a placeholder for the contents. The hook replaces it.
	placeholder := genai.Text("-")
	ctx = a.exchange.attachTo(ctx)
	models := a.model.client.sdk.Models
	if request.Stream {
		chunks := models.GenerateContentStream(ctx, a.model.name, placeholder, config)
		return a.readStream(chunks)
	}
	whole, err := models.GenerateContent(ctx, a.model.name, placeholder, config)
	if err != nil {
		return nil, err
	}
	return a.readWhole(whole)
}

// hookBody sets the hook that puts the body into the request that the SDK builds. The caller's own hook runs after it.
func (a *attempt) hookBody(config *genai.GenerateContentConfig, body *body) {
	callersHook := config.HTTPOptions.ExtrasRequestProvider
	if callersHook == nil {
		// Give the SDK a marker, which the transport replaces with the contents.
		// This is skipped if the caller has a hook, because that must see the real contents.
		a.exchange.splice = newSplice(body.contents)
		body.contents = a.exchange.splice.marker
	}
	config.HTTPOptions.ExtrasRequestProvider = func(built map[string]any) map[string]any {
		body.insertInto(built)
		if callersHook != nil {
			return callersHook(built)
		}
		return built
	}
}

// readWhole returns the response for a reply that was not streamed.
func (a *attempt) readWhole(whole *genai.GenerateContentResponse) (*agent.ModelResponse, error) {
	var reply reply
	if _, err := reply.add(whole); err != nil {
		return nil, err
	}
	return reply.response(a.model.backend), nil
}

// readStream shows the caller the text of each chunk as it comes, and then returns the whole response.
func (a *attempt) readStream(chunks iter.Seq2[*genai.GenerateContentResponse, error]) (*agent.ModelResponse, error) {
	var reply reply
	for chunk, err := range chunks {
		if err != nil {
			return nil, err
		}
		partial, err := reply.add(chunk)
		if err != nil {
			return nil, err
		}
		if partial == nil {
			continue
		}
		a.shown = true
		wantsMore := a.show(partial)
		if !wantsMore {
			return nil, errStopped
		}
	}
	if !reply.finished() {
		return nil, errUnfinished
	}
	return reply.response(a.model.backend), nil
}
