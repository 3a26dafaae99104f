package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

func identity(name string) string { return fmt.Sprintf("You are the agent %q.\n\n", name) }

// A prompt is all that an agent asks its model for one reply. Each request made of it shows some of its view.
type prompt struct {
	agent       *LLM
	inv         *Invocation
	instruction string
	tools       []ToolSpec
	view        history.View
	// amend, if not nil, has the last say in each request, before the callbacks.
	amend func(*ModelRequest)
	// streamed says that pieces of a reply have been shown. Copies of the prompt share it.
	streamed *bool
}

func (a *LLM) prompt(ctx context.Context, inv *Invocation, tools toolbox) (prompt, error) {
	instruction, err := a.instruction(ctx, inv)
	if err != nil {
		return prompt{}, fmt.Errorf("agent %s: %w", a.Name, err)
	}
	p := prompt{agent: a, inv: inv, instruction: instruction, tools: tools.specs(), view: a.view(inv), streamed: new(bool)}
	if a.StaticInstruction != nil {
		p.makeStatic(a.StaticInstruction)
	}
	p.view.Overhead = overheadOf(&ModelRequest{Instruction: p.instruction, Tools: p.tools, Config: a.Config})
	p.noteReader()
	if slices.ContainsFunc(a.Tools, isLoadArtifacts) {
		p.view.Loaded, err = inv.filesAskedFor(ctx, p.view)
	}
	return p, err
}

func (a *LLM) instruction(ctx context.Context, inv *Invocation) (string, error) {
	instruction, err := inv.Render(ctx, a.Instruction)
	if err != nil || a.InstructionFunc == nil {
		return instruction, err
	}
	computed, err := a.InstructionFunc(ctx, &inv.Turn)
	return strings.TrimSpace(instruction + "\n\n" + computed), err
}

// makeStatic moves the instruction that may change to just before the message, so that all before that can be cached.
func (p *prompt) makeStatic(static *genai.Content) {
	if strings.TrimSpace(p.instruction) != "" {
		p.view.Preface = []*genai.Part{{Text: "Your instruction continues here:\n" + p.instruction}}
	}
	var texts []string
	for _, part := range static.Parts {
		switch {
		case part == nil:
		case part.InlineData != nil || part.FileData != nil:
			p.view.Opening = append(p.view.Opening, part)
		case part.Text != "":
			texts = append(texts, part.Text)
		}
	}
	p.instruction = strings.Join(texts, "\n\n")
}

// view returns what the agent may read of the log.
func (a *LLM) view(inv *Invocation) history.View {
	r := inv.run
	reader := history.Reader{Agent: a.Name, Branch: inv.branch, Apart: inv.apart}
	if branch.ToolScope(inv.branch) != "" {
		events := slices.Concat(r.toolSteps, inv.History())
		return history.InTool(reader, inv.Message, r.shown(events))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	window := r.shown(r.turn.Window())
	events := r.shown(r.turn.Events())
	if a.OmitHistory {
		return history.FromSeq(reader, cmp.Or(r.progress.From, events[0].Seq), window, events)
	}
	return history.Session(reader, r.turn.Summary(), window, events)
}

// shown keeps from an end user's model the app: values that it read for a backend.
// Those can be in this very turn, if a backend began it.
func (r *run) shown(events []*sessionstore.Event) []*sessionstore.Event {
	if !r.request.EndUser {
		return events
	}
	var shown []*sessionstore.Event
	for _, event := range events {
		shown = append(shown, enduser.WithoutHiddenReadings(event))
	}
	return shown
}

// noteReader tells the turn which model reads the session's history, for the summary.
func (p prompt) noteReader() {
	if p.agent.OmitHistory || branch.ToolScope(p.inv.branch) != "" {
		return
	}
	r := p.inv.run
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reader, r.readerOverhead = p.agent.Model, p.view.Overhead
}

// request puts the prompt together around a history.
func (p prompt) request(ctx context.Context, contents []*genai.Content) (*ModelRequest, error) {
	a := p.agent
	request := &ModelRequest{
		Agent: a.Name, Instruction: strings.TrimSpace(identity(a.Name) + p.instruction),
		Contents: contents, Tools: slices.Clone(p.tools), Stream: p.inv.streams(),
	}
	if a.Config != nil {
		request.Config = new(*a.Config)
	}
	for _, tool := range a.Tools {
		if preparer, ok := tool.(RequestPreparer); ok {
			if err := preparer.PrepareRequest(ctx, &p.inv.Turn, request); err != nil {
				return nil, err
			}
		}
	}
	if p.amend != nil {
		p.amend(request)
	}
	if a.OutputSchema != nil {
		a.askForOutput(request)
	}
	return request, nil
}

// An attempt is one request, and what came of it.
type attempt struct {
	request  *ModelRequest
	response *ModelResponse
	err      error
	// replaced says that a before-model callback gave the response.
	replaced bool
}

// send makes one call, and shows its partial responses unless they would run on from those of a reply that was dropped.
func (p prompt) send(ctx context.Context, contents []*genai.Content) attempt {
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
			p.inv.show(event)
		}
		return nil
	})
}

// call passes every request through the before-model callbacks, since one may take out what must not be sent.
func (p prompt) call(ctx context.Context, contents []*genai.Content, show func(*ModelResponse) error) attempt {
	request, err := p.request(ctx, contents)
	if err != nil {
		return attempt{err: err}
	}
	for _, callback := range p.agent.BeforeModel {
		response, err := callback(ctx, &p.inv.Turn, request)
		if err != nil {
			return attempt{err: fmt.Errorf("before-model callback of %s: %w", p.agent.Name, err)}
		}
		if response != nil {
			return attempt{request: request, response: response, replaced: true}
		}
	}
	p.inv.run.summary.startIfDue()
	response, err := observeCall(ctx, p.agent.Model, request, show)
	if err != nil {
		return attempt{request: request, err: err}
	}
	return attempt{request: request, response: namedIfEmpty(response)}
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

func textOf(content *genai.Content) string { return history.TextOf(content) }
