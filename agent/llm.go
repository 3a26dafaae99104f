package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/genai"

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
	Tools       []Tool
	// OutputKey, if set, is the state key that takes the agent's final answer.
	OutputKey string
	// Config holds generation settings. It may be nil.
	Config *genai.GenerateContentConfig
	// OmitHistory shows the model the current turn only.
	OmitHistory bool

	BeforeAgent, AfterAgent []AgentCallback
	BeforeModel             []BeforeModelCallback
	AfterModel              []AfterModelCallback
	BeforeTool              []BeforeToolCallback
	AfterTool               []AfterToolCallback
}

// Describe implements Agent.
func (a *LLM) Describe() Info { return Info{Name: a.Name, Description: a.Description} }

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
	answer := func(event *sessionstore.Event) error { return a.holdAnswer(inv, event) }
	return inv.withCallbacks(ctx, a.BeforeAgent, a.AfterAgent, answer, func() error { return a.converse(ctx, inv) })
}

func (a *LLM) converse(ctx context.Context, inv *Invocation) error {
	for resumed := true; inv.step.Stage < answered; resumed = false {
		if err := inv.run.proceed(ctx); err != nil {
			return err
		}
		tools, err := openToolbox(ctx, &inv.Turn, a.Tools)
		if err != nil {
			return err
		}
		if resumed = resumed && inv.step.Calls != ""; !resumed {
			if err := a.takeReply(ctx, inv, tools); err != nil {
				return err
			}
		}
		if inv.step.Calls != "" {
			if err := a.runCalls(ctx, inv, tools, resumed); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeReply asks the model. It holds an answer, and commits a reply that calls tools.
func (a *LLM) takeReply(ctx context.Context, inv *Invocation, tools toolbox) error {
	if err := inv.run.countModelCall(); err != nil {
		return err
	}
	request, err := a.request(ctx, inv, tools)
	if err != nil {
		return err
	}
	response, err := a.generate(ctx, inv, request)
	if err != nil {
		return err
	}
	event := eventOf(response)
	if len(event.Calls()) == 0 {
		inv.step.Stage = answered
		return a.holdAnswer(inv, event)
	}
	// A reply that is dropped here is asked for again. A call that is stored and not run is in doubt for ever.
	if err := inv.run.proceed(ctx); err != nil {
		return err
	}
	event.ID = uuid.NewString()
	inv.step.Calls = event.ID
	return inv.commit(event)
}

func (a *LLM) holdAnswer(inv *Invocation, event *sessionstore.Event) error {
	if text := event.Text(); a.OutputKey != "" && text != "" {
		if err := inv.State.Set(a.OutputKey, text); err != nil {
			return fmt.Errorf("the output key of %s: %w", a.Name, err)
		}
	}
	return inv.hold(event)
}

func (a *LLM) request(ctx context.Context, inv *Invocation, tools toolbox) (*ModelRequest, error) {
	instruction, err := render(a.Instruction, func(key string) (json.RawMessage, error) { return inv.slotValue(ctx, key) })
	if err != nil {
		return nil, fmt.Errorf("agent %s: %w", a.Name, err)
	}
	history, summary := inv.run.turn.Events(), (*sessionstore.Summary)(nil)
	if !a.OmitHistory {
		history, summary = inv.History(), inv.run.turn.Summary()
		inv.run.noteReader(a.Model)
	}
	request := &ModelRequest{
		Agent: a.Name, Instruction: strings.TrimSpace(fmt.Sprintf("You are the agent %q.\n\n%s", a.Name, instruction)),
		Contents: contentsOf(summary, history, a.Name, inv.branch), Tools: tools.specs(), Stream: inv.run.request.Stream,
	}
	if a.Config != nil {
		config := *a.Config
		request.Config = &config
	}
	for _, tool := range a.Tools {
		if preparer, ok := tool.(RequestPreparer); ok {
			if err := preparer.PrepareRequest(ctx, &inv.Turn, request); err != nil {
				return nil, err
			}
		}
	}
	return request, nil
}

// generate calls the model between its callbacks, shows the partial responses and returns the whole one.
func (a *LLM) generate(ctx context.Context, inv *Invocation, request *ModelRequest) (*ModelResponse, error) {
	for _, callback := range a.BeforeModel {
		if response, err := callback(ctx, &inv.Turn, request); err != nil {
			return nil, fmt.Errorf("before-model callback of %s: %w", a.Name, err)
		} else if response != nil {
			return response, nil
		}
	}
	return observeCall(ctx, a.Model, request, func(response *ModelResponse) (*ModelResponse, error) {
		partial := response.Partial
		response, err := a.afterModel(ctx, inv, response)
		if err == nil && partial {
			if event := eventOf(response); event.Content != nil {
				event.Partial = true
				inv.show(event)
			}
		}
		return response, err
	})
}

func (a *LLM) afterModel(ctx context.Context, inv *Invocation, response *ModelResponse) (*ModelResponse, error) {
	for _, callback := range a.AfterModel {
		if replacement, err := callback(ctx, &inv.Turn, response); err != nil {
			return nil, fmt.Errorf("after-model callback of %s: %w", a.Name, err)
		} else if replacement != nil {
			return replacement, nil
		}
	}
	return response, nil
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
