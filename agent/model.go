package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/provider"
	"github.com/hearth/hearth/internal/base/observe"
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

func ignorePartial(*ModelResponse) error { return nil }

// askOnce makes one call whose pieces nobody is shown.
func askOnce(ctx context.Context, model Model, request *ModelRequest) (*ModelResponse, error) {
	return observeCall(ctx, model, request, ignorePartial)
}

var errReplyTooLarge = fmt.Errorf("%w: %w", ErrLimit, provider.ErrReplyTooLarge)

// observeCall passes each partial response to show, and returns the whole one.
func observeCall(ctx context.Context, model Model, request *ModelRequest, show func(*ModelResponse) error) (_ *ModelResponse, err error) {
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
