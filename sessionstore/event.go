package sessionstore

import (
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/conversation"
)

// The authors that are not agents.
const (
	// UserAuthor writes the user's messages, and changes made from outside a turn. It is "user".
	UserAuthor = conversation.UserAuthor
	// SystemAuthor writes the events that say why a turn ended early.
	SystemAuthor = "system"
)

// Values of Event.ErrorCode that a Store writes.
const (
	// CodeCancelled ends a turn that was cancelled.
	CodeCancelled = "CANCELLED"
	// CodeInterrupted ends a turn that stopped midway and was not resumed before the next.
	CodeInterrupted = "INTERRUPTED"
)

// An Event is one entry in a session's log: a message, a tool call or result, a
// change of state, or several of these. As JSON it has the shape of ADK's Event.
//
// Numbers in the arguments and results of calls come back as json.Number.
type Event struct {
	// ID is unique in the session. A Store fills it in if it is empty.
	ID string `json:"-"`
	// Seq is the event's place in the log, from 1. A Store sets it.
	Seq int64 `json:"-"`
	// Time is kept to the microsecond. A Store fills it in if it is zero.
	Time time.Time `json:"-"`
	// InvocationID is shared by the events of one turn.
	InvocationID string `json:"-"`
	// Partial marks a piece of a streamed reply, which is shown and never stored.
	Partial bool `json:"-"`

	// Author is UserAuthor, SystemAuthor or the name of an agent.
	Author string `json:"author"`
	// Branch is a dotted path that keeps the histories of parallel agents apart.
	Branch  string         `json:"branch,omitempty"`
	Content *genai.Content `json:"content,omitempty"`
	// Delta is the event's change to the state. Its temp: keys are never stored.
	Delta   Delta   `json:"delta,omitempty"`
	Actions Actions `json:"actions,omitzero"`
	// Artifacts are saved with the event.
	Artifacts []Artifact `json:"-"`
	// RewindBefore is set on the event that Rewind appends, and Summary on that of Turn.Summarize. Only an import can give either.
	RewindBefore string   `json:"rewindBefore,omitempty"`
	Summary      *Summary `json:"summary,omitempty"`
	// Confirmations holds, by the id of each call that waits for approval, what the user is asked.
	Confirmations map[string]Confirmation `json:"confirmations,omitempty"`
	// LongRunningToolIDs lists the calls that the client will answer in a later turn.
	LongRunningToolIDs []string `json:"longRunningToolIds,omitempty"`

	ErrorCode    string `json:"errorCode,omitempty"`
	ErrorMessage string `json:"errorMessage,omitempty"`

	ModelVersion string                                      `json:"modelVersion,omitempty"`
	FinishReason genai.FinishReason                          `json:"finishReason,omitempty"`
	Usage        *genai.GenerateContentResponseUsageMetadata `json:"usage,omitempty"`
	Grounding    *genai.GroundingMetadata                    `json:"grounding,omitempty"`

	// Metadata is ADK's customMetadata. The keys "seq" and "stateOps" are reserved.
	Metadata map[string]json.RawMessage `json:"metadata,omitempty"`

	// mirror holds what the adds, appends and deletes left in session scope, for ADK's clients. An event that is read back may lack a long value.
	mirror State
	// foreign holds the members of an imported event that Hearth has no field for.
	foreign []jsonx.Member
}

// Actions are an event's effects on the flow of its turn.
type Actions struct {
	// TransferToAgent names the agent that takes over.
	TransferToAgent string `json:"transferToAgent,omitempty"`
	// Escalate ends the loop that the agent runs in.
	Escalate bool `json:"escalate,omitempty"`
	// SkipSummarization makes a tool's result the agent's last word.
	SkipSummarization bool `json:"skipSummarization,omitempty"`
}

// A Confirmation is the question, and later the answer, about a call that needs approval.
type Confirmation struct {
	Hint      string          `json:"hint"`
	Confirmed bool            `json:"confirmed"`
	Payload   json.RawMessage `json:"payload,omitempty"`
}

// Text joins the event's text parts, without thoughts.
func (e *Event) Text() string {
	var text strings.Builder
	for _, part := range e.parts() {
		if part != nil && !part.Thought {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

// Calls returns the tool calls that the event makes.
func (e *Event) Calls() []*genai.FunctionCall {
	var calls []*genai.FunctionCall
	for _, part := range e.parts() {
		if part != nil && part.FunctionCall != nil {
			calls = append(calls, part.FunctionCall)
		}
	}
	return calls
}

// Results returns the tool results that the event carries.
func (e *Event) Results() []*genai.FunctionResponse {
	var results []*genai.FunctionResponse
	for _, part := range e.parts() {
		if part != nil && part.FunctionResponse != nil {
			results = append(results, part.FunctionResponse)
		}
	}
	return results
}

// Final reports whether the event is an agent's answer, and not a step toward one.
func (e *Event) Final() bool {
	if e.InTool() && len(e.LongRunningToolIDs) == 0 {
		return false
	}
	if e.Actions.SkipSummarization || len(e.LongRunningToolIDs) > 0 {
		return true
	}
	return !e.Partial && e.Author != UserAuthor && len(e.parts()) > 0 && len(e.Calls()) == 0 && len(e.Results()) == 0
}

// InTool reports whether the event is of an agent that runs as another's tool, and so is not said to the user.
func (e *Event) InTool() bool { return branch.ToolScope(e.Branch) != "" }

func (e *Event) parts() []*genai.Part {
	if e.Content == nil {
		return nil
	}
	return e.Content.Parts
}

// opensTurn reports whether the event is a message from the user.
func (e *Event) opensTurn() bool { return conversation.OpensTurn(e.Author, e.Content) }
