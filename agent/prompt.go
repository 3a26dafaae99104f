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
	"time"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/cronline"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/internal/core/slots"
	"github.com/hearth/hearth/sessionstore"
)

// This file builds what a model is sent: the instruction, with its template filled from
// state, the tools on offer, and the part of the log that the agent may read.
// The history package turns that part of the log into the request's contents.

// A prompt is all that goes into asking a model for one reply. Several requests may be
// made from one prompt, each with more or less of its view of the log.
type prompt struct {
	agent       *LLM
	inv         *Invocation
	instruction string
	tools       []ToolSpec
	view        history.View
	// amend, if not nil, changes each request after the tools have prepared it, and before the callbacks see it.
	amend func(*ModelRequest)
	// streamed says that the client has been shown pieces of a reply. Copies of the prompt share it.
	streamed *bool
}

func (a *LLM) newPrompt(ctx context.Context, inv *Invocation, tools toolbox) (prompt, error) {
	instruction, err := a.instruction(ctx, inv)
	if err != nil {
		return prompt{}, fmt.Errorf("agent %s: %w", a.Name, err)
	}
	p := prompt{agent: a, inv: inv, instruction: instruction, tools: tools.specs(), view: a.view(inv), streamed: new(bool)}
	if a.StaticInstruction != nil {
		p.useStaticInstruction(a.StaticInstruction)
	}
	p.view.Overhead = overheadOf(&ModelRequest{Instruction: p.instruction, Tools: p.tools, Config: a.Config})
	p.noteHistoryModel()
	if slices.ContainsFunc(a.Tools, isLoadArtifacts) {
		p.view.Loaded, err = inv.filesAskedFor(ctx, p.view)
		if err != nil {
			return prompt{}, err
		}
	}
	return p, nil
}

// instruction returns the agent's Instruction, filled from state, followed by the text of its InstructionFunc.
func (a *LLM) instruction(ctx context.Context, inv *Invocation) (string, error) {
	instruction, err := inv.Render(ctx, a.Instruction)
	if err != nil {
		return "", err
	}
	if a.InstructionFunc == nil {
		return instruction, nil
	}
	computed, err := a.InstructionFunc(ctx, &inv.Turn)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(instruction + "\n\n" + computed), nil
}

// useStaticInstruction makes static the system instruction, and moves the instruction that may
// change to just before the new message. A provider can then cache all that comes before it.
func (p *prompt) useStaticInstruction(static *genai.Content) {
	if strings.TrimSpace(p.instruction) != "" {
		p.view.Preface = []*genai.Part{{Text: "Your instruction continues here:\n" + p.instruction}}
	}
	var texts []string
	for _, part := range static.Parts {
		if part == nil {
			continue
		}
		switch {
		case part.InlineData != nil || part.FileData != nil:
			p.view.Opening = append(p.view.Opening, part)
		case part.Text != "":
			texts = append(texts, part.Text)
		}
	}
	p.instruction = strings.Join(texts, "\n\n")
}

// view returns the part of the log that the agent may read.
func (a *LLM) view(inv *Invocation) history.View {
	attempt := inv.attempt
	reader := history.Reader{Agent: a.Name, Branch: inv.branch, Siblings: inv.siblings}
	if inv.nested() {
		events := slices.Concat(attempt.nestedEvents, inv.History())
		return history.NestedView(reader, inv.Message, attempt.withoutHiddenState(events))
	}
	attempt.mu.Lock()
	defer attempt.mu.Unlock()
	window := attempt.withoutHiddenState(attempt.turn.Window())
	events := attempt.withoutHiddenState(attempt.turn.Events())
	if a.OmitHistory {
		firstMessageSeq := cmp.Or(attempt.checkpoint.FirstMessageSeq, events[0].Seq)
		return history.ViewFromSeq(reader, firstMessageSeq, window, events)
	}
	view := history.SessionView(reader, attempt.turn.Summary(), window, events)
	// Summaries move the window in steps of their own. Until the next one is stored, show all that there is.
	slides := attempt.turn.Behind() && attempt.runner.Summaries.Off
	if slides {
		return view.InSteps(attempt.runner.windowEvents())
	}
	return view
}

// withoutHiddenState removes, in an end user's turn, the app: values that a tool read for a backend.
// Such values can be in this very turn, if a backend began it and the end user resumed it.
func (a *attempt) withoutHiddenState(events []*sessionstore.Event) []*sessionstore.Event {
	if !a.endUser {
		return events
	}
	var shown []*sessionstore.Event
	for _, event := range events {
		shown = append(shown, enduser.WithoutHiddenReadings(event))
	}
	return shown
}

// noteHistoryModel tells the attempt which model reads the session's history, so that a summary can be sized for it.
func (p prompt) noteHistoryModel() {
	if p.agent.OmitHistory || p.inv.nested() {
		return
	}
	attempt := p.inv.attempt
	attempt.mu.Lock()
	defer attempt.mu.Unlock()
	attempt.historyModel = p.agent.Model
	attempt.historyOverhead = p.view.Overhead
}

// overheadOf estimates how many bytes of a model's context a request needs besides its
// history: for the instruction, the tools, recalled memories and the reply.
func overheadOf(request *ModelRequest) int {
	if request == nil {
		return 0
	}
	overhead := len(request.Instruction) + history.BytesOfTokens(int(configOf(request).MaxOutputTokens))
	for _, tool := range request.Tools {
		overhead += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	for _, content := range request.Contents {
		if holdsMemories(content) {
			overhead += textBytes(content)
		}
	}
	return overhead
}

func holdsMemories(content *genai.Content) bool {
	return content != nil && slices.ContainsFunc(content.Parts, conversation.IsRecalled)
}

// configOf returns a request's Config, or an empty one.
func configOf(request *ModelRequest) *genai.GenerateContentConfig {
	return cmp.Or(request.Config, &genai.GenerateContentConfig{})
}

// request builds one request around a history, and lets the agent's tools and output schema add to it.
func (p prompt) request(ctx context.Context, layout history.Layout) (*ModelRequest, error) {
	agent := p.agent
	request := &ModelRequest{
		Agent:       agent.Name,
		Instruction: strings.TrimSpace(identity(agent.Name) + p.instruction),
		Contents:    layout.Contents,
		Tools:       slices.Clone(p.tools),
		Stream:      p.inv.streams(),
	}
	if agent.Config != nil {
		request.Config = new(*agent.Config)
	}
	for _, tool := range agent.Tools {
		if preparer, ok := tool.(RequestPreparer); ok {
			if err := preparer.PrepareRequest(withLayout(ctx, layout), &p.inv.Turn, request); err != nil {
				return nil, err
			}
		}
	}
	if p.amend != nil {
		p.amend(request)
	}
	if agent.OutputSchema != nil {
		agent.askForOutput(request)
	}
	return request, nil
}

type layoutKey struct{}

// withLayout tells a RequestPreparer how the history was laid out. See placeOfMessage.
func withLayout(ctx context.Context, layout history.Layout) context.Context {
	return context.WithValue(ctx, layoutKey{}, layout)
}

// placeOfMessage returns the index in a request's contents at which the past ends and the running turn begins.
// An earlier RequestPreparer may have changed the contents. If the place is gone, it returns 0, which is always valid.
func placeOfMessage(ctx context.Context, request *ModelRequest) int {
	layout, ok := ctx.Value(layoutKey{}).(history.Layout)
	if !ok || layout.Past == len(layout.Contents) {
		return 0
	}
	if len(request.Contents) == len(layout.Contents) {
		return layout.Past
	}
	return max(slices.Index(request.Contents, layout.Contents[layout.Past]), 0)
}

// identity returns the sentence that opens each instruction.
func identity(name string) string { return fmt.Sprintf("You are the agent %q.\n\n", name) }

// Render fills a template from the request, the clock, state and artifacts, as LLM.Instruction is filled.
func (t *Turn) Render(ctx context.Context, template string) (string, error) {
	return render(template, func(key string) (json.RawMessage, error) { return t.slotValue(ctx, key) })
}

// render fills a template's slots, such as {key}. Text that it inserts is not scanned for slots again.
func render(template string, lookup func(key string) (json.RawMessage, error)) (string, error) {
	var out strings.Builder
	copied := 0
	for _, slot := range slots.Find(template) {
		out.WriteString(template[copied:slot.Start])
		copied = slot.End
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
	out.WriteString(template[copied:])
	return out.String(), nil
}

// fillSlot returns the text for one slot: a string as it is, and any other value as JSON.
func fillSlot(name string, optional bool, lookup func(key string) (json.RawMessage, error)) (string, error) {
	value, err := lookup(name)
	// If no key has the whole name, read "a.b.c" as the path b.c within the key a.
	key, path, dotted := strings.Cut(name, ".")
	notFound := value == nil && err == nil
	if notFound && dotted && key != "artifact" {
		value, err = lookup(key)
		value, _ = jsonx.Path(strings.Split(path, ".")).Lookup(value)
	}

	// An optional slot stays empty whatever kept its value away, unless that was an outage of the store.
	if value == nil && optional && !errors.Is(err, sessionstore.ErrUnavailable) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if value == nil {
		return "", fmt.Errorf("%w %q: a template needs it; set it, or write {%s?} to make it optional", ErrMissingKey, name, name)
	}
	if value[0] != '"' {
		return string(value), nil
	}
	var text string
	err = json.Unmarshal(value, &text)
	return text, err
}

// slotValue returns the JSON of what a slot names, or nil.
func (t *Turn) slotValue(ctx context.Context, key string) (json.RawMessage, error) {
	switch key {
	case slots.App:
		return json.Marshal(t.Session.App)
	case slots.User:
		return json.Marshal(t.Session.User)
	case slots.Session:
		return json.Marshal(t.Session.ID)
	case slots.Today:
		return json.Marshal(time.Now().In(t.TimeZone()).Format(slots.TodayLayout))
	case slots.Now:
		return json.Marshal(time.Now().In(t.TimeZone()).Format(slots.NowLayout))
	}
	if name, isArtifact := strings.CutPrefix(key, "artifact."); isArtifact {
		return t.artifactValue(ctx, name)
	}
	return t.State.lookup(key)
}

// TimeZone returns the zone whose IANA name is in the state key user:time_zone. If there is none, it returns UTC.
// A value that names no zone gives UTC too: a model may have written it, and an error would stop every later turn.
func (t *Turn) TimeZone() *time.Location {
	var name string
	if _, err := t.State.Get("user:time_zone", &name); err != nil {
		return time.UTC
	}
	zone, err := cronline.Zone(strings.TrimSpace(name))
	if err != nil {
		return time.UTC
	}
	return zone
}

// artifactValue returns an artifact's text as JSON, or nil if there is no such artifact.
func (t *Turn) artifactValue(ctx context.Context, name string) (json.RawMessage, error) {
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

// The tools that a request offers.

// A toolbox is the functions on offer for one model call.
type toolbox []*Function

// listTools returns the functions of the agent's tools, and transfer_to_agent if the agent has anyone to transfer to.
func (a *LLM) listTools(ctx context.Context, inv *Invocation) (toolbox, error) {
	tools, err := newToolbox(ctx, &inv.Turn, a.Tools)
	if err != nil {
		return nil, err
	}
	targets := a.transferTargets(inv.root)
	if len(targets) == 0 {
		return tools, nil
	}
	transfer, err := transferTool(targets)
	if err != nil {
		return nil, err
	}
	if err := tools.add(transfer); err != nil {
		return nil, err
	}
	return tools, nil
}

// newToolbox asks each tool for its functions.
func newToolbox(ctx context.Context, turn *Turn, tools []Tool) (toolbox, error) {
	var box toolbox
	for _, tool := range tools {
		functions, err := tool.Functions(ctx, turn)
		if err != nil {
			return nil, listingError{fmt.Errorf("listing the tools of %s: %w", turn.Agent, err)}
		}
		for _, function := range functions {
			if err := box.add(function); err != nil {
				return nil, err
			}
		}
	}
	box.logClashes(turn)
	return box, nil
}

// add offers a function. If two functions have one name, each that has an Alias moves to its Alias.
//
// The first does not keep the name. If it did, the name would pass to the second whenever the
// first was unavailable, and a call that was approved for the first would run the second.
func (t *toolbox) add(f *Function) error {
	if err := f.Validate(); err != nil {
		return err
	}
	mustMove := f.Alias != "" && t.claimed(f.Name)
	if err := t.vacate(f.Name); err != nil {
		return err
	}
	if mustMove {
		return t.add(f.underAlias())
	}
	if t.named(f.Name) != nil {
		return nameClash(f.Name)
	}
	*t = append(*t, f)
	return nil
}

func nameClash(name string) error { return fmt.Errorf("two tools have the name %q", name) }

// claimed reports whether a function has the name, or has given it up for its Alias.
func (t toolbox) claimed(name string) bool {
	return slices.ContainsFunc(t, func(f *Function) bool {
		gaveItUp := f.original != nil && f.original.Name == name
		return f.Name == name || gaveItUp
	})
}

// vacate moves the function that has the name to its Alias, if it has one.
func (t toolbox) vacate(name string) error {
	holder := t.named(name)
	if holder == nil || holder.Alias == "" {
		return nil
	}
	if t.named(holder.Alias) != nil {
		return nameClash(name)
	}
	moved := holder.underAlias()
	t[slices.Index(t, holder)] = moved
	return moved.Validate()
}

// underAlias returns a copy of the function whose name is its Alias.
func (f *Function) underAlias() *Function {
	spec := f.ToolSpec
	spec.Name = f.Alias
	return &Function{
		ToolSpec:             spec,
		Run:                  f.Run,
		Idempotent:           f.Idempotent,
		RequireApproval:      f.RequireApproval,
		RequireStaffApproval: f.RequireStaffApproval,
		LongRunning:          f.LongRunning,
		Local:                f.Local,
		Endpoint:             f.Endpoint,
		original:             f,
	}
}

// logClashes warns of each function that is offered under its Alias. It does so once per function, not at each model call.
func (t toolbox) logClashes(turn *Turn) {
	for _, f := range t {
		if f.original == nil {
			continue
		}
		f.original.clashLogged.Do(func() {
			turn.Logger().Warn("two tools have one name, so one is offered under another; a prefix would keep them apart",
				"agent", turn.Agent, "tool", f.original.Name, "offeredAs", f.Name)
		})
	}
}

// find returns the function that a call names, or nil. It accepts an Alias even if the names no
// longer clash, because the other toolset may have gone away while the call waited for approval.
func (t toolbox) find(name string) *Function {
	if f := t.named(name); f != nil {
		return f
	}
	for _, f := range t {
		if f.Alias != "" && f.Alias == name {
			return f
		}
	}
	return nil
}

// named returns the function that is offered under a name, or nil.
func (t toolbox) named(name string) *Function {
	if i := slices.IndexFunc(t, func(f *Function) bool { return f.Name == name }); i >= 0 {
		return t[i]
	}
	return nil
}

func (t toolbox) specs() []ToolSpec {
	var specs []ToolSpec
	for _, f := range t {
		specs = append(specs, f.ToolSpec)
	}
	return specs
}
