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
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/sessionstore"
)

// This file is the LLM agent and its loop: ask the model, run the tools that it calls,
// and ask again. It ends with what happens when the model gives no usable answer.
// The loop's steps are in prompt.go, model.go and calls.go.

// An LLM is an agent that asks a model, runs the tools that it calls, and asks
// again until it answers. Its fields must not change once it is in use.
type LLM struct {
	Name        string
	Description string
	Model       Model
	// Instruction is a template, filled from state before each model call: {key},
	// {user:key}, {key.field}, {artifact.name}, and {key?} if the key may be missing. {{key}} gives {key}.
	// {$app}, {$user}, {$session}, {$today} and {$now} come from the request and the clock.
	Instruction string
	// InstructionFunc, if not nil, gives text to follow Instruction. It is called before each
	// model call, and its text is not a template.
	InstructionFunc func(ctx context.Context, turn *Turn) (string, error)
	// StaticInstruction, if not nil, is never filled in, so a provider can cache it. Its text is then the system
	// instruction and its files open the history. Instruction and InstructionFunc go just before the new message.
	StaticInstruction *genai.Content
	Tools             []Tool
	// SubAgents are the agents that the model may transfer to. After a transfer, the user's
	// next message goes to the agent that has the conversation.
	SubAgents []Agent
	// NoTransferToParent and NoTransferToPeers limit where a sub-agent may transfer to.
	// An agent with NoTransferToParent is not given the user's next message.
	NoTransferToParent, NoTransferToPeers bool
	// InputSchema, if set, is the JSON Schema of an object. AsTool offers the agent with those
	// arguments, and sends them to it as JSON.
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
func (a *LLM) Describe() Info {
	return Info{Name: a.Name, Description: a.Description, SubAgents: a.SubAgents}
}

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
	if speaker := a.speakerToRelayTo(inv); speaker != "" {
		inv.progress = agentProgress{Stage: started, Transfer: speaker, Relay: true}
	}
	if inv.progress.Relay {
		return inv.transfer(ctx)
	}
	holdAnswer := func(event *sessionstore.Event) error { return a.holdCallbackAnswer(inv, event) }
	body := func() error { return a.converse(ctx, inv) }
	return inv.withCallbacks(ctx, a.BeforeAgent, a.AfterAgent, holdAnswer, body)
}

// speakerToRelayTo names the agent to which an earlier turn transferred the conversation, or is empty.
// A new message starts at the root, which then only passes it on.
func (a *LLM) speakerToRelayTo(inv *Invocation) string {
	startsTurn := inv.path == "" && inv.progress.Stage < started
	if !startsTurn || len(a.SubAgents) == 0 {
		return ""
	}
	speaker := a.lastSpeaker(inv.attempt.turn.Window())
	if speaker == a.Name {
		return ""
	}
	return speaker
}

// holdCallbackAnswer holds an answer that a callback gave in the agent's place.
func (a *LLM) holdCallbackAnswer(inv *Invocation, event *sessionstore.Event) error {
	if a.OutputKey != "" && event.Text() != "" {
		if err := a.setOutput(inv, event.Text()); err != nil {
			return err
		}
	}
	return inv.hold(event)
}

// converse runs rounds until the agent answers, pauses, transfers or gives up.
func (a *LLM) converse(ctx context.Context, inv *Invocation) error {
	progress := &inv.progress
	if progress.ReplyID != "" && inv.replyIndex() < 0 {
		// The reply is from an earlier turn of this work. That turn was cut short, and the store has closed its calls.
		progress.ReplyID = ""
	}
	var due []*Call
	if progress.waiting() {
		var err error
		due, err = inv.takeDueCalls(ctx)
		if err != nil {
			return err
		}
	}

	for first := true; progress.Stage < answered; first = false {
		hasCallsToRun := progress.ReplyID != "" || len(due) > 0
		if !hasCallsToRun {
			switch {
			case progress.mustPause():
				return ErrPaused
			case progress.NoAnswerCode != "":
				return inv.endUnanswered(&sessionstore.Event{ErrorCode: progress.NoAnswerCode, ErrorMessage: unsetKeyMessage})
			case progress.Transfer != "":
				return inv.transfer(ctx)
			}
		}
		if err := a.round(ctx, inv, due, first); err != nil {
			return err
		}
		due = nil
	}
	return nil
}

// round does one of three things. It runs the calls that are due, whose wait has ended. Or it
// takes up the calls that an earlier attempt left open. Or it asks the model, and runs its calls.
func (a *LLM) round(ctx context.Context, inv *Invocation, due []*Call, first bool) error {
	// Run approved calls even during a shutdown, so that the user need not answer twice.
	if len(due) == 0 {
		if err := inv.stopReason(ctx); err != nil {
			return err
		}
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
		if err := a.askModel(ctx, inv, tools); err != nil {
			return err
		}
		if inv.progress.ReplyID == "" {
			return nil // The model called no tool.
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

// transferTargets returns the agents that this one may transfer to: its sub-agents and,
// if its parent is an LLM, that parent and the parent's other sub-agents.
func (a *LLM) transferTargets(root Agent) []Agent {
	targets := slices.Clone(a.SubAgents)
	path := pathTo(root, a.Name)
	if len(path) < 2 {
		return targets
	}
	parent, ok := path[len(path)-2].(*LLM)
	if !ok {
		return targets
	}
	if !a.NoTransferToParent {
		targets = append(targets, parent)
	}
	if !a.NoTransferToPeers {
		for _, peer := range parent.SubAgents {
			if peer.Describe().Name != a.Name {
				targets = append(targets, peer)
			}
		}
	}
	return targets
}

// pathTo returns the agents from root down to the named one, both included, or nil if there is none of that name.
func pathTo(root Agent, name string) []Agent {
	info := root.Describe()
	if info.Name == name {
		return []Agent{root}
	}
	for _, sub := range info.SubAgents {
		if below := pathTo(sub, name); below != nil {
			return append([]Agent{root}, below...)
		}
	}
	return nil
}

// askModel gets one reply from the model. It commits a reply that calls tools, and holds an answer.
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

	isAnswer := len(event.Calls()) == 0 && !inv.progress.waiting()
	mustFitSchema := isAnswer && a.OutputSchema != nil
	if mustFitSchema && event.Content != nil && !history.IsBlockReason(event.ErrorCode) {
		response, err = a.enforceSchema(ctx, prompt, response)
		if err != nil {
			return err
		}
		event = eventOf(response)
	}
	prompt.noteRepair(event)

	if len(event.Calls()) > 0 {
		return inv.commitCalls(ctx, event, tools)
	}
	if !isAnswer {
		// The model has only commented while a long-running call goes on.
		inv.progress.Idle = true
		return inv.hold(event)
	}
	return a.holdAnswer(inv, event)
}

// eventOf makes an event of a response. A call whose id is missing, or is used twice in the reply, gets a new id.
func eventOf(response *ModelResponse) *sessionstore.Event {
	event := &sessionstore.Event{
		ModelVersion: response.ModelVersion,
		FinishReason: response.FinishReason,
		Usage:        response.Usage,
		Grounding:    response.Grounding,
		ErrorCode:    response.ErrorCode,
		ErrorMessage: response.ErrorMessage,
	}
	if response.Content == nil || len(response.Content.Parts) == 0 {
		return event
	}
	event.Content = &genai.Content{Role: genai.RoleModel, Parts: slices.Clone(response.Content.Parts)}
	usedIDs := map[string]bool{"": true}
	for i, part := range event.Content.Parts {
		if part == nil || part.FunctionCall == nil {
			continue
		}
		if usedIDs[part.FunctionCall.ID] {
			call := *part.FunctionCall
			call.ID = newCallID()
			copied := *part
			copied.FunctionCall = &call
			event.Content.Parts[i] = &copied
		}
		usedIDs[part.FunctionCall.ID] = true
	}
	return event
}

func newCallID() string { return "adk-" + uuid.NewString() }

// commitCalls stores a reply that calls tools, before any of them runs.
func (inv *Invocation) commitCalls(ctx context.Context, event *sessionstore.Event, tools toolbox) error {
	// If the turn is stopping, drop the reply, which a resume asks for again. If its calls
	// were stored and not run, no resume could tell whether they had taken effect.
	if err := inv.stopReason(ctx); err != nil {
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

// holdAnswer ends the agent's work with the model's last reply.
func (a *LLM) holdAnswer(inv *Invocation, answer *sessionstore.Event) error {
	inv.citeSources(answer)
	if a.OutputKey != "" {
		if err := a.setOutputFromReply(inv, answer); err != nil {
			return err
		}
	}
	if answer.ErrorCode != "" {
		return inv.endUnanswered(answer)
	}
	inv.progress.Stage = answered
	return inv.hold(answer)
}

// citeSources adds to an answer the sources of the tool results that the agent got in this turn.
func (inv *Invocation) citeSources(answer *sessionstore.Event) {
	for _, event := range inv.attempt.turn.Events() {
		if event.Grounding != nil && inv.wrote(event) && len(event.Results()) > 0 {
			answer.Grounding = withSources(answer.Grounding, event.Grounding)
		}
	}
}

// ErrNoAnswer is what Invocation.Run returns when a model's reply was blocked, empty, malformed or cut off,
// and asking again did not help. An event with an ErrorCode has already reported the cause. Return the error:
// the turn then ends without an error, and no later agent runs on the old value of an output key.
var ErrNoAnswer = errors.New("the model gave no whole answer")

// endUnanswered commits the event that says why the agent has no answer, and returns ErrNoAnswer.
func (inv *Invocation) endUnanswered(event *sessionstore.Event) error {
	inv.progress.Stage = finished
	inv.progress.NoAnswerCode = event.ErrorCode
	if err := inv.commit(event); err != nil {
		return err
	}
	return noAnswer(event.ErrorCode)
}

// A noAnswerError is ErrNoAnswer with its cause.
type noAnswerError struct{ code string }

func noAnswer(code string) error { return noAnswerError{code: code} }

func (e noAnswerError) Error() string { return fmt.Sprintf("%v (%s)", ErrNoAnswer, e.code) }

func (e noAnswerError) Unwrap() error { return ErrNoAnswer }

// causeOfNoAnswer makes an event that says why there is no answer. It is for a turn
// that has no such event because the cause came in an earlier turn, before a pause.
func causeOfNoAnswer(err error) *sessionstore.Event {
	cause, _ := errors.AsType[noAnswerError](err)
	return &sessionstore.Event{ErrorCode: cmp.Or(cause.code, modelrules.CodeEmpty), ErrorMessage: unsetKeyMessage}
}
