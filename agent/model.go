package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/appname"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the interface that a model implements, and the way from a prompt to a usable
// reply. prompt.reply asks again after an empty or malformed reply, prompt.call runs the
// callbacks around one request, and attempt.callModel makes and counts each call.

// A Model is a language model. Implementations are safe for concurrent use.
type Model interface {
	// Name is the name that the provider knows the model by.
	Name() string
	// Generate yields one whole response, last. If the request asks to stream, partial
	// responses with only the new text come before it.
	//
	// Generate retries transient failures itself, leaves the request unchanged, and stops at
	// its first error. That error is a *ModelError, unless ctx ended or the reply outgrew 16 MiB.
	// The error's Status and the provider's message decide whether the agent tries again with a plainer history.
	Generate(ctx context.Context, request *ModelRequest) iter.Seq2[*ModelResponse, error]
}

// Models finds a model by name. The empty name asks for the default one.
type Models func(name string) (Model, error)

// A ModelRequest is one call to a model.
type ModelRequest struct {
	// Agent names the agent that is asking. It is not sent to the model.
	Agent string `json:"agent"`
	// Instruction is the system instruction, with its templates filled.
	Instruction string `json:"instruction,omitempty"`
	// Contents is the history, oldest first. The items are shared with the turn:
	// to change one, replace it. The memories of PreloadMemory are an item with the user's role,
	// whose one part has the key "hearth/recalled" in its PartMetadata.
	Contents []*genai.Content `json:"contents"`
	// Tools are the functions that the model may call.
	Tools []ToolSpec `json:"tools,omitempty"`
	// Config holds generation settings. It may be nil.
	Config *genai.GenerateContentConfig `json:"config,omitempty"`
	// Stream asks for partial responses.
	Stream bool `json:"stream,omitempty"`
}

// A ToolSpec describes a function to a model.
type ToolSpec struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Parameters is the JSON Schema of the arguments object. It may be empty.
	Parameters json.RawMessage `json:"parameters,omitempty"`
}

// A ModelResponse is a model's reply, or a piece of one.
type ModelResponse struct {
	// Content has the role "model". It is nil if the reply was blocked or empty.
	Content *genai.Content
	// Partial marks a piece of a streamed reply. Pieces are shown, never stored.
	Partial      bool
	ModelVersion string
	FinishReason genai.FinishReason
	Usage        *genai.GenerateContentResponseUsageMetadata
	Grounding    *genai.GroundingMetadata
	// ErrorCode and ErrorMessage say why a reply is blocked, empty or cut short.
	ErrorCode    string
	ErrorMessage string
}

// A ModelError is a model failure that outlasted the retries.
type ModelError struct {
	Model string
	// Status is the provider's HTTP status, or 0 if there was none.
	Status int
	Err    error
	// RetryAfter is how long the provider asked callers to wait, or 0 if it did not say.
	RetryAfter time.Duration
}

func (e *ModelError) Error() string { return fmt.Sprintf("model %s: %v", e.Model, e.Err) }

func (e *ModelError) Unwrap() error { return e.Err }

// wording returns the provider's own message.
func (e *ModelError) wording() string { return fmt.Sprint(e.Err) }

// A modelCall is one request to a model, and what came of it.
type modelCall struct {
	// request is nil if the call failed before it reached the model.
	request  *ModelRequest
	response *ModelResponse
	err      error
	// replaced says that a before-model callback gave the response.
	replaced bool
}

// maxAsks is how many times a model is asked for one reply.
const maxAsks = 3

const (
	malformedHint = "Your last reply could not be read. If you call a tool, call one that is on offer, with arguments that are valid JSON."
	emptyHint     = "Your last reply was empty. Answer now."
)

// retryHints holds the ErrorCodes of replies that are worth asking for again, each with what to tell the
// model on the last try. A reply that ran out of tokens or was blocked is not here, since it would only recur.
var retryHints = map[string]string{
	modelrules.CodeEmpty:                            emptyHint,
	string(genai.FinishReasonOther):                 emptyHint,
	string(genai.FinishReasonMalformedFunctionCall): malformedHint,
	string(genai.FinishReasonMalformedResponse):     malformedHint,
	string(genai.FinishReasonUnexpectedToolCall):    malformedHint,
}

// reply asks the model until its reply is usable, or until asking again is pointless.
// Of the whole replies, the after-model callbacks see only the last.
func (p prompt) reply(ctx context.Context) (*ModelResponse, error) {
	attempt := p.inv.attempt
	if err := attempt.countModelCall(); err != nil {
		return nil, err
	}
	last := p.sendRepairing(ctx, mayAskAgain)
	for asksLeft := maxAsks - 1; asksLeft > 0; asksLeft-- {
		hint, again := p.retryHint(last)
		if !again {
			break
		}
		if err := attempt.stopReason(ctx); err != nil {
			return nil, err
		}
		if err := attempt.countModelCall(); err != nil {
			break // The reply's ErrorCode tells the user more than ErrLimit would.
		}
		if asksLeft > 1 {
			last = p.sendRepairing(ctx, mayAskAgain)
		} else {
			// Change the request, because at temperature 0 the same request gets the same reply.
			last = p.withHint(hint).sendRepairing(ctx, lastAsk)
		}
	}
	return p.inv.finishCall(ctx, last, p.agent.AfterModel)
}

// finishCall lets a plugin answer in place of a model that failed, and passes the response through the after-model callbacks.
func (t *Turn) finishCall(ctx context.Context, call modelCall, own []AfterModelCallback) (*ModelResponse, error) {
	if call.replaced {
		return call.response, nil
	}
	if call.err != nil {
		answer, err := t.answerModelError(ctx, call)
		if err != nil {
			return nil, err
		}
		call.response = answer
	}
	return t.afterModel(ctx, call.response, own)
}

// retryHint reports whether a call's reply is worth asking for again, and returns its entry in retryHints.
func (p prompt) retryHint(last modelCall) (hint string, again bool) {
	if last.err != nil || last.replaced || hasCalls(last.response) {
		return "", false
	}
	code := last.response.ErrorCode
	// "OTHER" is both a reason to finish and a reason to block a prompt. Only the first is worth another try.
	blockedPrompt := last.response.FinishReason == "" && code == string(genai.BlockedReasonOther)
	if p.mayBeSilent(last.response) || blockedPrompt {
		return "", false
	}
	hint, again = retryHints[code]
	return hint, again
}

func hasCalls(response *ModelResponse) bool {
	reply := sessionstore.Event{Content: response.Content}
	return len(reply.Calls()) > 0
}

// mayBeSilent reports whether a reply is empty while a long-running call goes on, which is allowed.
func (p prompt) mayBeSilent(response *ModelResponse) bool {
	return p.inv.progress.waiting() && response.ErrorCode == modelrules.CodeEmpty
}

func (p prompt) withHint(hint string) prompt {
	p.instruction += "\n\n" + hint
	return p
}

// send makes one call, and shows its partial responses to the client. If the client has seen pieces of
// a reply that was then dropped, send shows none, because they would read as more of that reply.
func (p prompt) send(ctx context.Context, layout history.Layout) modelCall {
	if *p.streamed {
		return p.call(ctx, layout, ignorePartial)
	}
	return p.call(ctx, layout, func(partial *ModelResponse) error {
		partial, err := p.inv.afterModel(ctx, partial, p.agent.AfterModel)
		if err != nil {
			return err
		}
		event := eventOf(partial)
		if event.Content == nil {
			return nil
		}
		event.Partial = true
		*p.streamed = true
		return p.inv.showPartial(event)
	})
}

// call builds a request, passes it through the before-model callbacks, and sends it. Every request
// of a prompt passes the callbacks, retries included, because one may remove what must not be sent.
func (p prompt) call(ctx context.Context, layout history.Layout, show func(*ModelResponse) error) modelCall {
	request, err := p.request(ctx, layout)
	if err != nil {
		return modelCall{err: err}
	}
	if call, done := p.inv.beforeModel(ctx, request, p.agent.BeforeModel); done {
		return call
	}
	// A summary is written while the turn waits for its model. An evaluation leaves it to the turn's end, which keeps the calls in one order.
	if !tap.IsOn(ctx) {
		p.inv.attempt.summary.startIfDue()
	}
	response, err := p.callUnlessInterrupted(ctx, request, show)
	if err != nil {
		return modelCall{request: request, err: err}
	}
	return modelCall{request: request, response: markIfEmpty(response)}
}

// callUnlessInterrupted calls the model, and drops the call if a newer message interrupts the turn.
func (p prompt) callUnlessInterrupted(ctx context.Context, request *ModelRequest, show func(*ModelResponse) error) (*ModelResponse, error) {
	if p.inv.nested() {
		return p.inv.attempt.callModel(ctx, p.agent.Model, request, show)
	}
	ctx, release := inside.Of(p.inv.attempt.turn).UntilInterrupted(ctx)
	defer release()
	response, err := p.inv.attempt.callModel(ctx, p.agent.Model, request, show)
	if err != nil && errors.Is(context.Cause(ctx), sessionstore.ErrInterrupted) {
		return nil, sessionstore.ErrInterrupted
	}
	return response, err
}

// markIfEmpty gives the ErrorCode of an empty reply to a response that has no code, and holds only thoughts and white space.
func markIfEmpty(response *ModelResponse) *ModelResponse {
	if response.ErrorCode != "" {
		return response
	}
	if response.Content != nil && slices.ContainsFunc(response.Content.Parts, saysSomething) {
		return response
	}
	empty := *response
	empty.Content = nil
	empty.ErrorCode = modelrules.CodeEmpty
	empty.ErrorMessage = "The model gave an empty reply."
	return &empty
}

// saysSomething reports whether a part is more than a thought or white space.
func saysSomething(part *genai.Part) bool {
	if part == nil {
		return false
	}
	if part.FunctionCall != nil {
		return true
	}
	if part.Thought {
		return false
	}
	hasText := strings.TrimSpace(part.Text) != ""
	hasFile := part.InlineData != nil || part.FileData != nil
	hasCode := part.ExecutableCode != nil || part.CodeExecutionResult != nil
	return hasText || hasFile || hasCode
}

// beforeModel runs the plugins' before-model hooks and then an agent's own callbacks.
// done says that one of them has failed or has answered, so that the model is not to be called.
func (t *Turn) beforeModel(ctx context.Context, request *ModelRequest, own []BeforeModelCallback) (call modelCall, done bool) {
	for _, callback := range slices.Concat(t.attempt.runner.plugins().beforeModel, own) {
		response, err := callback(ctx, t, request)
		if err != nil {
			return modelCall{err: fmt.Errorf("before-model callback of %s: %w", t.Agent, err)}, true
		}
		if response != nil {
			return modelCall{request: request, response: response, replaced: true}, true
		}
	}
	if handler, ok := tap.From[interceptor](ctx); ok {
		handler.SeeChanges(t.State.pendingChanges().delta)
	}
	return modelCall{}, false
}

// afterModel runs the plugins' after-model hooks and then an agent's own callbacks. It returns the response or its replacement.
func (t *Turn) afterModel(ctx context.Context, response *ModelResponse, own []AfterModelCallback) (*ModelResponse, error) {
	for _, callback := range slices.Concat(t.attempt.runner.plugins().afterModel, own) {
		replacement, err := callback(ctx, t, response)
		if err != nil {
			return nil, fmt.Errorf("after-model callback of %s: %w", t.Agent, err)
		}
		if replacement != nil {
			return replacement, nil
		}
	}
	return response, nil
}

func ignorePartial(*ModelResponse) error { return nil }

// askOnce makes one call with no repair, no streaming and no callbacks but the plugins' before-model hooks.
func (t *Turn) askOnce(ctx context.Context, model Model, request *ModelRequest) modelCall {
	if call, done := t.beforeModel(ctx, request, nil); done {
		return call
	}
	response, err := t.attempt.callModel(ctx, model, request, ignorePartial)
	return modelCall{request: request, response: response, err: err}
}

var errReplyTooLarge = fmt.Errorf("%w: %w", ErrLimit, modelrules.ErrReplyTooLarge)

// callModel sends one request, unless the user's budget is spent, and traces and counts it.
// It passes each partial response to show, and returns the whole one.
func (a *attempt) callModel(ctx context.Context, model Model, request *ModelRequest,
	show func(*ModelResponse) error,
) (*ModelResponse, error) {
	if err := inside.Of(a.turn).CheckBudget(); err != nil {
		return nil, err
	}
	ctx = appname.With(ctx, a.request.Session.App)
	return callAndCount(ctx, model, request, show, inside.Of(a.turn).CountUsage)
}

// callAndCount sends one request, traces it, and passes what it used to count.
func callAndCount(ctx context.Context, model Model, request *ModelRequest,
	show func(*ModelResponse) error, count func(sessionstore.Usage),
) (*ModelResponse, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	ctx, work := observe.Model.Start(ctx, model.Name())
	work.Note("gen_ai.agent.name", request.Agent)
	observe.Show(ctx, request)

	streamedBytes := 0
	response, err := generateUnlessTapped(ctx, model, request, func(partial *ModelResponse) error {
		// Enforce the limit here too, since a Model that the app implements may have none.
		streamedBytes += textBytes(partial.Content)
		if streamedBytes > modelrules.MaxReplyBytes {
			return errReplyTooLarge
		}
		return show(partial)
	})

	spend := func(usage sessionstore.Usage) {
		count(usage)
		observe.Show(ctx, observe.Spent{Agent: request.Agent, Input: usage.InputTokens, Output: usage.OutputTokens, Estimated: usage.EstimatedTokens})
	}
	switch {
	case err == nil && reportsTokens(response):
		counts := tokenCountsOf(response.Usage)
		work.Tokens(counts)
		spend(usageOf(counts))
	case err == nil:
		spend(estimatedUsage(request, estimatedTokens(response.Content)))
	case streamedBytes > 0 || ctx.Err() != nil || errors.Is(err, errReplyTooLarge):
		// The provider bills a call that is cut off. If it were free, a user could cancel each answer at its last word.
		spend(estimatedUsage(request, streamedBytes/textBytesPerToken))
	}
	work.End(observe.Outcome(err))
	return response, err
}

// generateUnlessTapped is generate, but lets an evaluation record the call or answer it.
func generateUnlessTapped(ctx context.Context, model Model, request *ModelRequest, show func(*ModelResponse) error) (*ModelResponse, error) {
	handler, ok := tap.From[interceptor](ctx)
	if !ok {
		return generate(ctx, model, request, show)
	}
	send := func() (*ModelResponse, error) { return generate(ctx, model, request, show) }
	return handler.Generate(ctx, model.Name(), request, send)
}

// generate passes each of a call's partial responses to show, and returns the whole one.
func generate(ctx context.Context, model Model, request *ModelRequest, show func(*ModelResponse) error) (*ModelResponse, error) {
	for response, err := range model.Generate(ctx, request) {
		if errors.Is(err, modelrules.ErrReplyTooLarge) {
			return nil, errReplyTooLarge
		}
		if err != nil {
			return nil, err
		}
		if !response.Partial {
			return response, nil
		}
		if err := show(response); err != nil {
			return nil, err
		}
		// Check ctx here: if the rest of the reply has arrived already, the Model will not look at it again.
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
	return nil, &ModelError{Model: model.Name(), Err: errors.New("it ended without a whole response")}
}

// reportsTokens is false for the zeros of a server that does not count, since no prompt is empty.
func reportsTokens(response *ModelResponse) bool {
	return response.Usage != nil && tokenCountsOf(response.Usage) != observe.TokenCounts{}
}

func tokenCountsOf(reported *genai.GenerateContentResponseUsageMetadata) observe.TokenCounts {
	return observe.TokenCounts{
		Input:   max(reported.PromptTokenCount, 0),
		Output:  max(reported.CandidatesTokenCount+reported.ThoughtsTokenCount, 0),
		Cached:  max(reported.CachedContentTokenCount, 0),
		ToolUse: max(reported.ToolUsePromptTokenCount, 0),
	}
}

func usageOf(counts observe.TokenCounts) sessionstore.Usage {
	return sessionstore.Usage{
		ModelCalls:   1,
		InputTokens:  int64(counts.Input) + int64(counts.ToolUse),
		OutputTokens: int64(counts.Output),
		CachedTokens: int64(counts.Cached),
	}
}

// textBytes returns the size of a content's text, thoughts included.
func textBytes(content *genai.Content) int {
	if content == nil {
		return 0
	}
	size := 0
	for _, part := range content.Parts {
		if part != nil {
			size += len(part.Text)
		}
	}
	return size
}

func textOf(content *genai.Content) string { return history.TextOf(content) }
