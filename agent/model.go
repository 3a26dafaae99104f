package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"google.golang.org/genai"
)

// A Model is a language model. Implementations are safe for concurrent use.
type Model interface {
	// Name is the name that the provider knows the model by.
	Name() string
	// Generate yields one whole response, last. If the request asks to stream,
	// partial responses with only the new text come before it. Generate retries
	// passing failures itself, leaves the request unchanged, and stops at its
	// first error, which is a *ModelError unless ctx ended.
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
}

func (e *ModelError) Error() string { return fmt.Sprintf("model %s: %v", e.Model, e.Err) }

func (e *ModelError) Unwrap() error { return e.Err }
