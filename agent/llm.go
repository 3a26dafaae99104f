package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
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
	if inv.path == "" && inv.step.Stage < started && len(a.SubAgents) > 0 {
		if speaker := a.lastSpeaker(inv.run.turn.Window()); speaker != a.Name {
			inv.step = step{Stage: started, Transfer: speaker, Relay: true}
		}
	}
	if inv.step.Relay {
		return inv.transfer(ctx)
	}
	answer := func(event *sessionstore.Event) error { return a.holdAnswer(inv, event) }
	return inv.withCallbacks(ctx, a.BeforeAgent, a.AfterAgent, answer, func() error { return a.converse(ctx, inv) })
}

func (a *LLM) converse(ctx context.Context, inv *Invocation) error {
	if inv.replyAt() < 0 {
		// If the step names a reply, an earlier turn of this work was cut short, and the store has closed its calls.
		inv.step.Calls = ""
	}
	due, err := inv.dueCalls(ctx)
	for first := true; err == nil && inv.step.Stage < answered; first, due = false, nil {
		switch busy := inv.step.Calls != "" || len(due) > 0; {
		case !busy && inv.step.blocked():
			return ErrPaused
		case !busy && inv.step.Unanswered != "":
			return inv.endUnanswered(&sessionstore.Event{ErrorCode: inv.step.Unanswered, ErrorMessage: unsetKeyMessage})
		case !busy && inv.step.Transfer != "":
			return inv.transfer(ctx)
		}
		err = a.round(ctx, inv, due, first)
	}
	return err
}

// round runs the calls that are due or open, or else asks the model and runs those that it makes.
func (a *LLM) round(ctx context.Context, inv *Invocation, due []*Call, first bool) error {
	// Run approved calls even during a shutdown, so that the user need not answer twice.
	if err := inv.run.proceed(ctx); err != nil && len(due) == 0 {
		return err
	}
	tools, err := a.toolbox(ctx, inv)
	if err != nil {
		return err
	}
	if len(due) > 0 {
		return a.runDue(ctx, inv, tools, due)
	}
	resumed := first && inv.step.Calls != ""
	if !resumed {
		if err := a.takeReply(ctx, inv, tools); err != nil || inv.step.Calls == "" {
			return err
		}
	}
	calls, err := inv.openCalls()
	if err != nil {
		return err
	}
	for _, call := range calls {
		call.inDoubt = resumed
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return a.runCalls(ctx, inv, tools, calls)
}

// runDue runs the calls whose wait the turn's message has ended.
func (a *LLM) runDue(ctx context.Context, inv *Invocation, tools toolbox, due []*Call) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := inv.startApproved(tools, due); err != nil {
		return err
	}
	return a.runCalls(ctx, inv, tools, due)
}

func (a *LLM) toolbox(ctx context.Context, inv *Invocation) (toolbox, error) {
	tools, err := openToolbox(ctx, &inv.Turn, a.Tools)
	targets := a.transferTargets(inv.root)
	if err != nil || len(targets) == 0 {
		return tools, err
	}
	transfer, err := transferTool(targets)
	if err == nil {
		err = tools.add(transfer)
	}
	return tools, err
}

// takeReply asks the model. It holds an answer, and commits a reply that calls tools.
func (a *LLM) takeReply(ctx context.Context, inv *Invocation, tools toolbox) error {
	prompt, err := a.prompt(ctx, inv, tools)
	if err != nil {
		return err
	}
	response, err := prompt.reply(ctx)
	if err != nil {
		return err
	}
	event := eventOf(response)
	isAnswer := len(event.Calls()) == 0 && len(inv.step.Waits) == 0
	if isAnswer && a.OutputSchema != nil && event.Content != nil && !history.Blocks(event.ErrorCode) {
		if response, err = a.mendOutput(ctx, prompt, response); err != nil {
			return err
		}
		event = eventOf(response)
	}
	prompt.noteRepair(event)
	switch {
	case len(event.Calls()) > 0:
		return inv.commitCalls(ctx, event, tools)
	case !isAnswer:
		inv.step.Idle = true
		return inv.hold(event)
	}
	inv.citeSources(event)
	if err := a.keepReply(inv, event); err != nil {
		return err
	}
	if event.ErrorCode != "" {
		return inv.endUnanswered(event)
	}
	inv.step.Stage = answered
	return inv.hold(event)
}

func (inv *Invocation) commitCalls(ctx context.Context, event *sessionstore.Event, tools toolbox) error {
	// A reply that is dropped here is asked for again. A call that is stored and not run is in doubt for ever.
	if err := inv.run.proceed(ctx); err != nil {
		return err
	}
	for _, call := range event.Calls() {
		if function := tools.find(call.Name); function != nil && function.LongRunning {
			event.LongRunningToolIDs = append(event.LongRunningToolIDs, call.ID)
		}
	}
	event.ID = uuid.NewString()
	inv.step.Calls = event.ID
	return inv.commit(event)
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
