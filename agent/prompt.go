package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/agent/internal/slots"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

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

func (a *LLM) newPrompt(ctx context.Context, inv *Invocation, tools toolbox) (prompt, error) {
	instruction, err := a.instruction(ctx, inv)
	if err != nil {
		return prompt{}, fmt.Errorf("agent %s: %w", a.Name, err)
	}
	p := prompt{agent: a, inv: inv, instruction: instruction, tools: tools.specs(), view: a.view(inv), streamed: new(bool)}
	if a.StaticInstruction != nil {
		p.makeStatic(a.StaticInstruction)
	}
	p.view.Overhead = overheadOf(&ModelRequest{Instruction: p.instruction, Tools: p.tools, Config: a.Config})
	p.noteHistoryModel()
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
	r := inv.attempt
	reader := history.Reader{Agent: a.Name, Branch: inv.branch, Siblings: inv.siblings}
	if branch.ToolScope(inv.branch) != "" {
		events := slices.Concat(r.nestedEvents, inv.History())
		return history.NestedView(reader, inv.Message, r.withoutHiddenState(events))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	window := r.withoutHiddenState(r.turn.Window())
	events := r.withoutHiddenState(r.turn.Events())
	if a.OmitHistory {
		return history.ViewFromSeq(reader, cmp.Or(r.checkpoint.FirstMessageSeq, events[0].Seq), window, events)
	}
	return history.SessionView(reader, r.turn.Summary(), window, events)
}

// shown keeps from an end user's model the app: values that it read for a backend.
// Those can be in this very turn, if a backend began it.
func (r *attempt) withoutHiddenState(events []*sessionstore.Event) []*sessionstore.Event {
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
func (p prompt) noteHistoryModel() {
	if p.agent.OmitHistory || branch.ToolScope(p.inv.branch) != "" {
		return
	}
	r := p.inv.attempt
	r.mu.Lock()
	defer r.mu.Unlock()
	r.historyModel, r.historyOverhead = p.agent.Model, p.view.Overhead
}

// overheadOf is about the bytes of a model's context that a request needs besides its history.
func overheadOf(request *ModelRequest) int {
	if request == nil {
		return 0
	}
	overhead := len(request.Instruction) + history.BytesOfTokens(int(configOf(request).MaxOutputTokens))
	for _, tool := range request.Tools {
		overhead += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	return overhead
}

func configOf(request *ModelRequest) *genai.GenerateContentConfig {
	return cmp.Or(request.Config, &genai.GenerateContentConfig{})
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

func identity(name string) string { return fmt.Sprintf("You are the agent %q.\n\n", name) }

// Render fills a template from state and artifacts, as LLM.Instruction is filled.
func (t *Turn) Render(ctx context.Context, template string) (string, error) {
	return render(template, func(key string) (json.RawMessage, error) { return t.slotValue(ctx, key) })
}

// render fills a template's slots. What it inserts is not scanned again.
func render(template string, lookup func(key string) (json.RawMessage, error)) (string, error) {
	var out strings.Builder
	done := 0
	for _, slot := range slots.Find(template) {
		out.WriteString(template[done:slot.Start])
		done = slot.End
		if slot.Escaped {
			out.WriteString(template[slot.Start+1 : slot.End-1])
			continue
		}
		text, err := fillSlot(slot.Name, slot.Optional, lookup)
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	out.WriteString(template[done:])
	return out.String(), nil
}

func fillSlot(name string, optional bool, lookup func(key string) (json.RawMessage, error)) (string, error) {
	value, err := lookup(name)
	if key, path, nested := strings.Cut(name, "."); value == nil && err == nil && nested && key != "artifact" {
		value, err = lookup(key)
		value, _ = jsonx.Path(strings.Split(path, ".")).Lookup(value)
	}
	switch {
	case value == nil && optional && !errors.Is(err, sessionstore.ErrUnavailable):
		return "", nil
	case err != nil:
		return "", err
	case value == nil:
		return "", fmt.Errorf("%w %q: a template needs it; set it, or write {%s?} to make it optional", ErrMissingKey, name, name)
	case value[0] == '"':
		var text string
		err := json.Unmarshal(value, &text)
		return text, err
	}
	return string(value), nil
}

// slotValue returns the JSON for a template's slot, or nil.
func (t *Turn) slotValue(ctx context.Context, key string) (json.RawMessage, error) {
	name, isArtifact := strings.CutPrefix(key, "artifact.")
	if !isArtifact {
		return t.State.lookup(key)
	}
	part, err := t.LoadArtifact(ctx, name, sessionstore.Latest)
	switch {
	case errors.Is(err, sessionstore.ErrNoArtifact):
		return nil, nil
	case err != nil:
		return nil, err
	case part.FileData != nil:
		return json.Marshal(part.FileData.FileURI)
	case part.InlineData == nil:
		return json.Marshal(part.Text)
	}
	text, err := textfile.Decode(part.InlineData.Data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("the artifact %q is not text, so it cannot go in an instruction", name)
	}
	return json.Marshal(string(text))
}
