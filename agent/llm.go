package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/agent/internal/provider"
	"github.com/hearth/hearth/sessionstore"
)

// An LLM is an agent that asks a model, runs the tools that it calls, and asks
// again until it answers. Its fields must not change once it is in use.
type LLM struct {
	Name        string
	Description string
	Model       Model
	// Instruction is a template, filled from state before each model call: {key},
	// {user:key}, {key.field}, {artifact.name}, and {key?} if the key may be missing. {{key}} gives {key}.
	Instruction string
	// InstructionFunc, if not nil, gives text to follow Instruction. It is asked before each model call, and is not a template.
	InstructionFunc func(ctx context.Context, turn *Turn) (string, error)
	// StaticInstruction, if not nil, is never filled in, so a provider can cache it. Its text is then the system
	// instruction and its files open the history. Instruction and InstructionFunc go just before the new message.
	StaticInstruction *genai.Content
	Tools             []Tool
	// SubAgents are those that the model may transfer to. The next message then goes to the agent that has the conversation.
	SubAgents []Agent
	// These keep a sub-agent from transferring on. With the first, the next message does not come to it.
	NoTransferToParent, NoTransferToPeers bool
	// InputSchema, if set, is the JSON Schema of an object. AsTool offers the agent with those arguments, which it is sent as JSON.
	InputSchema json.RawMessage
	// OutputSchema, if set, is the JSON Schema that the final answer must fit. OutputKey then takes the parsed value.
	OutputSchema json.RawMessage
	// OutputKey, if set, is the state key that takes the agent's final answer.
	OutputKey string
	// Config holds generation settings. It may be nil.
	Config *genai.GenerateContentConfig
	// OmitHistory shows the model the current turn only.
	OmitHistory bool

	BeforeAgent, AfterAgent []Callback
	BeforeModel             []BeforeModelCallback
	AfterModel              []AfterModelCallback
	BeforeTool              []BeforeToolCallback
	AfterTool               []AfterToolCallback
}

// Describe implements Agent.
func (a *LLM) Describe() Info { return Info{a.Name, a.Description, a.SubAgents} }

// Validate checks the agent's own settings. See the function Validate.
func (a *LLM) Validate() error {
	if a.Model == nil {
		return errors.New("it has no model")
	}
	if a.OutputKey != "" {
		var probe sessionstore.Delta
		probe.Delete(a.OutputKey)
		if _, err := (sessionstore.State{}).With(probe); err != nil {
			return fmt.Errorf("the output key: %w", err)
		}
	}
	if a.OutputSchema != nil {
		if _, err := resolveSchema(a.OutputSchema); err != nil {
			return fmt.Errorf("the output schema: %w", err)
		}
	}
	if a.InputSchema != nil {
		if err := checkInputSchema(a.InputSchema); err != nil {
			return fmt.Errorf("the input schema: %w", err)
		}
	}
	var known toolbox
	for _, tool := range a.Tools {
		if tool == nil {
			return errors.New("a tool is nil")
		}
		if function, ok := tool.(*Function); ok {
			if err := known.add(function); err != nil {
				return err
			}
		}
	}
	return nil
}

// Run implements Agent.
func (a *LLM) Run(ctx context.Context, inv *Invocation) error {
	if inv.path == "" && inv.progress.Stage < started && len(a.SubAgents) > 0 {
		if speaker := a.lastSpeaker(inv.attempt.turn.Window()); speaker != a.Name {
			inv.progress = agentProgress{Stage: started, Transfer: speaker, Relay: true}
		}
	}
	if inv.progress.Relay {
		return inv.transfer(ctx)
	}
	answer := func(event *sessionstore.Event) error { return a.holdAnswer(inv, event) }
	return inv.withCallbacks(ctx, a.BeforeAgent, a.AfterAgent, answer, func() error { return a.converse(ctx, inv) })
}

// holdAnswer holds an answer that a callback gave in the agent's place.
func (a *LLM) holdAnswer(inv *Invocation, event *sessionstore.Event) error {
	if text := event.Text(); text != "" {
		if err := a.setOutput(inv, text); err != nil {
			return err
		}
	}
	return inv.hold(event)
}

func (a *LLM) converse(ctx context.Context, inv *Invocation) error {
	if inv.replyIndex() < 0 {
		// If the step names a reply, an earlier turn of this work was cut short, and the store has closed its calls.
		inv.progress.ReplyID = ""
	}
	due, err := inv.dueCalls(ctx)
	for first := true; err == nil && inv.progress.Stage < answered; first, due = false, nil {
		switch busy := inv.progress.ReplyID != "" || len(due) > 0; {
		case !busy && inv.progress.mustPause():
			return ErrPaused
		case !busy && inv.progress.NoAnswerCode != "":
			return inv.endUnanswered(&sessionstore.Event{ErrorCode: inv.progress.NoAnswerCode, ErrorMessage: unsetKeyMessage})
		case !busy && inv.progress.Transfer != "":
			return inv.transfer(ctx)
		}
		err = a.round(ctx, inv, due, first)
	}
	return err
}

// round runs the calls that are due or open, or else asks the model and runs those that it makes.
func (a *LLM) round(ctx context.Context, inv *Invocation, due []*Call, first bool) error {
	// Run approved calls even during a shutdown, so that the user need not answer twice.
	if err := inv.attempt.stopReason(ctx); err != nil && len(due) == 0 {
		return err
	}
	tools, err := a.listTools(ctx, inv)
	if err != nil {
		return err
	}
	if len(due) > 0 {
		return a.runDue(ctx, inv, tools, due)
	}
	resumed := first && inv.progress.ReplyID != ""
	if !resumed {
		if err := a.askModel(ctx, inv, tools); err != nil || inv.progress.ReplyID == "" {
			return err
		}
	}
	calls, err := inv.openCalls()
	if err != nil {
		return err
	}
	for _, call := range calls {
		call.mayHaveRun = resumed
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return a.runCalls(ctx, inv, tools, calls)
}

// takeReply asks the model. It holds an answer, and commits a reply that calls tools.
func (a *LLM) askModel(ctx context.Context, inv *Invocation, tools toolbox) error {
	prompt, err := a.newPrompt(ctx, inv, tools)
	if err != nil {
		return err
	}
	response, err := prompt.reply(ctx)
	if err != nil {
		return err
	}
	event := eventOf(response)
	isAnswer := len(event.Calls()) == 0 && len(inv.progress.Waits) == 0
	if isAnswer && a.OutputSchema != nil && event.Content != nil && !history.IsBlockReason(event.ErrorCode) {
		if response, err = a.enforceSchema(ctx, prompt, response); err != nil {
			return err
		}
		event = eventOf(response)
	}
	prompt.noteRepair(event)
	switch {
	case len(event.Calls()) > 0:
		return inv.commitCalls(ctx, event, tools)
	case !isAnswer:
		inv.progress.Idle = true
		return inv.hold(event)
	}
	inv.citeSources(event)
	if err := a.setOutputFromReply(inv, event); err != nil {
		return err
	}
	if event.ErrorCode != "" {
		return inv.endUnanswered(event)
	}
	inv.progress.Stage = answered
	return inv.hold(event)
}

// eventOf makes an event of a response, and gives each call an id that is its own within the reply.
func eventOf(response *ModelResponse) *sessionstore.Event {
	event := &sessionstore.Event{
		ModelVersion: response.ModelVersion, FinishReason: response.FinishReason, Usage: response.Usage,
		Grounding: response.Grounding, ErrorCode: response.ErrorCode, ErrorMessage: response.ErrorMessage,
	}
	if response.Content == nil || len(response.Content.Parts) == 0 {
		return event
	}
	event.Content = &genai.Content{Role: genai.RoleModel, Parts: slices.Clone(response.Content.Parts)}
	ids := map[string]bool{"": true}
	for i, part := range event.Content.Parts {
		if part == nil || part.FunctionCall == nil {
			continue
		}
		if ids[part.FunctionCall.ID] {
			named, call := *part, *part.FunctionCall
			call.ID, named.FunctionCall = "adk-"+uuid.NewString(), &call
			event.Content.Parts[i] = &named
		}
		ids[part.FunctionCall.ID] = true
	}
	return event
}

func (inv *Invocation) commitCalls(ctx context.Context, event *sessionstore.Event, tools toolbox) error {
	// A reply that is dropped here is asked for again. A call that is stored and not run is in doubt for ever.
	if err := inv.attempt.stopReason(ctx); err != nil {
		return err
	}
	for _, call := range event.Calls() {
		if function := tools.find(call.Name); function != nil && function.LongRunning {
			event.LongRunningToolIDs = append(event.LongRunningToolIDs, call.ID)
		}
	}
	event.ID = uuid.NewString()
	inv.progress.ReplyID = event.ID
	return inv.commit(event)
}

// citeSources gives an answer the sources of the results that led to it.
func (inv *Invocation) citeSources(answer *sessionstore.Event) {
	for _, event := range inv.attempt.turn.Events() {
		if event.Grounding != nil && inv.wrote(event) && len(event.Results()) > 0 {
			answer.Grounding = withSources(answer.Grounding, event.Grounding)
		}
	}
}

// ErrNoAnswer is what Invocation.Run returns when a model's reply was blocked, empty, malformed or
// cut off, and asking again did not help. An event with an ErrorCode has said so. Return it: the
// turn then ends without an error, and no later step runs on an output key's old value.
var ErrNoAnswer = errors.New("the model gave no whole answer")

// endUnanswered commits the event that says why an agent has no answer, and stops what would have followed.
func (inv *Invocation) endUnanswered(event *sessionstore.Event) error {
	inv.progress.Stage, inv.progress.NoAnswerCode = finished, event.ErrorCode
	if err := inv.commit(event); err != nil {
		return err
	}
	return noAnswer(event.ErrorCode)
}

// A noAnswerError is ErrNoAnswer with its cause.
type noAnswerError struct{ code string }

func noAnswer(code string) error { return noAnswerError{code} }

func (e noAnswerError) Error() string { return fmt.Sprintf("%v (%s)", ErrNoAnswer, e.code) }

func (e noAnswerError) Unwrap() error { return ErrNoAnswer }

// causeOfNoAnswer returns an event that says why there is no answer, for a turn that has none: the cause came before a pause.
func causeOfNoAnswer(err error) *sessionstore.Event {
	cause, _ := errors.AsType[noAnswerError](err)
	return &sessionstore.Event{ErrorCode: cmp.Or(cause.code, provider.CodeEmpty), ErrorMessage: unsetKeyMessage}
}
