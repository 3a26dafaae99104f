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
	"github.com/hearth/hearth/agent/internal/provider"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore"
)

// A Model is a language model. Implementations are safe for concurrent use.
type Model interface {
	// Name is the name that the provider knows the model by.
	Name() string
	// Generate yields one whole response, last. If the request asks to stream,
	// partial responses with only the new text come before it. Generate retries
	// passing failures itself, leaves the request unchanged, and stops at its
	// first error, which is a *ModelError unless ctx ended or the reply outgrew
	// 16 MiB. Its Status and the provider's words in it decide whether the agent
	// tries again with a plainer history.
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
	// to change one, replace it.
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
	// RetryAfter is how long the provider asked to be left alone, or 0 if it did not say.
	RetryAfter time.Duration
}

func (e *ModelError) Error() string { return fmt.Sprintf("model %s: %v", e.Model, e.Err) }

func (e *ModelError) Unwrap() error { return e.Err }

// wording is the provider's own message.
func (e *ModelError) wording() string { return fmt.Sprint(e.Err) }

// An attempt is one request, and what came of it.
type modelCall struct {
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

// hints holds the codes of the replies that may come out well another time, with what to tell the model at the last try.
// A reply that ran out of tokens or was blocked would only do so again.
var retryHints = map[string]string{
	provider.CodeEmpty:                              emptyHint,
	string(genai.FinishReasonOther):                 emptyHint,
	string(genai.FinishReasonMalformedFunctionCall): malformedHint,
	string(genai.FinishReasonMalformedResponse):     malformedHint,
	string(genai.FinishReasonUnexpectedToolCall):    malformedHint,
}

// reply asks the model until its reply is sound, or asking again is of no use. The after-model callbacks see the one that stands.
func (p prompt) reply(ctx context.Context) (*ModelResponse, error) {
	if err := p.inv.attempt.countModelCall(); err != nil {
		return nil, err
	}
	last := p.sendRepairing(ctx, true)
	for ask := 2; ask <= maxAsks; ask++ {
		hint, again := p.retryHint(last)
		if !again {
			break
		}
		if err := p.inv.attempt.stopReason(ctx); err != nil {
			return nil, err
		}
		if err := p.inv.attempt.countModelCall(); err != nil {
			break // The reply's own code says more than the limit would.
		}
		if ask < maxAsks {
			last = p.sendRepairing(ctx, true)
			continue
		}
		// At temperature 0 the same request gets the same reply.
		last = p.withHint(hint).sendRepairing(ctx, false)
	}
	if last.err != nil || last.replaced {
		return last.response, last.err
	}
	return p.agent.afterModel(ctx, p.inv, last.response)
}

// hintFor reports whether an attempt's reply is worth asking for again.
func (p prompt) retryHint(last modelCall) (hint string, again bool) {
	if last.err != nil || last.replaced || hasCalls(last.response) {
		return "", false
	}
	code := last.response.ErrorCode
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

// mayBeSilent allows an empty reply while a long-running tool works.
func (p prompt) mayBeSilent(response *ModelResponse) bool {
	return len(p.inv.progress.Waits) > 0 && response.ErrorCode == provider.CodeEmpty
}

func (p prompt) withHint(hint string) prompt {
	p.instruction += "\n\n" + hint
	return p
}

// send makes one call, and shows its partial responses unless they would run on from those of a reply that was dropped.
func (p prompt) send(ctx context.Context, contents []*genai.Content) modelCall {
	if *p.streamed {
		return p.call(ctx, contents, ignorePartial)
	}
	return p.call(ctx, contents, func(partial *ModelResponse) error {
		partial, err := p.agent.afterModel(ctx, p.inv, partial)
		if err != nil {
			return err
		}
		if event := eventOf(partial); event.Content != nil {
			event.Partial = true
			*p.streamed = true
			p.inv.showPartial(event)
		}
		return nil
	})
}

// call passes every request through the before-model callbacks, since one may take out what must not be sent.
func (p prompt) call(ctx context.Context, contents []*genai.Content, show func(*ModelResponse) error) modelCall {
	request, err := p.request(ctx, contents)
	if err != nil {
		return modelCall{err: err}
	}
	for _, callback := range p.agent.BeforeModel {
		response, err := callback(ctx, &p.inv.Turn, request)
		if err != nil {
			return modelCall{err: fmt.Errorf("before-model callback of %s: %w", p.agent.Name, err)}
		}
		if response != nil {
			return modelCall{request: request, response: response, replaced: true}
		}
	}
	p.inv.attempt.summary.startIfDue()
	response, err := callModel(ctx, p.agent.Model, request, show)
	if err != nil {
		return modelCall{request: request, err: err}
	}
	return modelCall{request: request, response: markIfEmpty(response)}
}

// namedIfEmpty gives the code of an empty reply to one that has none and holds only thoughts and white space.
func markIfEmpty(response *ModelResponse) *ModelResponse {
	saysSomething := func(part *genai.Part) bool {
		if part == nil || part.Thought && part.FunctionCall == nil {
			return false
		}
		return strings.TrimSpace(part.Text) != "" || part.FunctionCall != nil || part.InlineData != nil || part.FileData != nil ||
			part.ExecutableCode != nil || part.CodeExecutionResult != nil
	}
	if response.ErrorCode != "" || response.Content != nil && slices.ContainsFunc(response.Content.Parts, saysSomething) {
		return response
	}
	empty := *response
	empty.Content, empty.ErrorCode, empty.ErrorMessage = nil, provider.CodeEmpty, "The model gave an empty reply."
	return &empty
}

func (a *LLM) afterModel(ctx context.Context, inv *Invocation, response *ModelResponse) (*ModelResponse, error) {
	for _, callback := range a.AfterModel {
		replacement, err := callback(ctx, &inv.Turn, response)
		if err != nil {
			return nil, fmt.Errorf("after-model callback of %s: %w", a.Name, err)
		}
		if replacement != nil {
			return replacement, nil
		}
	}
	return response, nil
}

func ignorePartial(*ModelResponse) error { return nil }

// askOnce makes one call whose pieces nobody is shown.
func askOnce(ctx context.Context, model Model, request *ModelRequest) (*ModelResponse, error) {
	return callModel(ctx, model, request, ignorePartial)
}

var errReplyTooLarge = fmt.Errorf("%w: %w", ErrLimit, provider.ErrReplyTooLarge)

// observeCall passes each partial response to show, and returns the whole one.
func callModel(ctx context.Context, model Model, request *ModelRequest, show func(*ModelResponse) error) (_ *ModelResponse, err error) {
	ctx, work := observe.Model.Start(ctx, model.Name())
	defer func() { work.End(observe.Outcome(err)) }()
	work.Note("gen_ai.agent.name", request.Agent)
	observe.Show(ctx, request)
	streamed := 0
	for response, err := range model.Generate(ctx, request) {
		if errors.Is(err, provider.ErrReplyTooLarge) {
			return nil, errReplyTooLarge
		}
		if err != nil {
			return nil, err
		}
		if !response.Partial {
			if usage := response.Usage; usage != nil {
				work.Tokens(usage.PromptTokenCount, usage.CandidatesTokenCount+usage.ThoughtsTokenCount)
			}
			return response, nil
		}
		// A Model of the program's own may have no limit of its own.
		streamed += textBytes(response.Content)
		if streamed > provider.MaxReplyBytes {
			return nil, errReplyTooLarge
		}
		if err := show(response); err != nil {
			return nil, err
		}
		// The rest of the reply may have arrived already, and the model would not look at ctx again.
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
	return nil, &ModelError{Model: model.Name(), Err: errors.New("it ended without a whole response")}
}

// textBytes counts thoughts too.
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
