package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// AsTool offers an agent as a function with the agent's name. The agent sees the
// model's request and none of the conversation, shares state with its caller, and its answer
// is the result. Its events are stored on a branch of their own, so a resume repeats none of its work.
func AsTool(a Agent, options ...ToolOption) *Function {
	if err := Validate(a); err != nil {
		return &Function{ToolSpec: ToolSpec{Name: "agent"}, Run: func(context.Context, *Call) (map[string]any, error) { return nil, err }, err: err}
	}
	info := a.Describe()
	options = append(options, Idempotent())
	if llm, ok := a.(*LLM); ok && llm.InputSchema != nil {
		function := NewTool(info.Name, info.Description, func(ctx context.Context, call *Call, args map[string]json.RawMessage) (any, error) {
			request, err := jsonx.Marshal(args)
			if err != nil {
				return nil, err
			}
			return call.askAgent(ctx, a, string(request))
		}, options...)
		function.Parameters = llm.InputSchema
		return function
	}
	type task struct {
		Request string `json:"request" jsonschema:"What to do, with all that it needs to know"`
	}
	return NewTool(info.Name, info.Description, func(ctx context.Context, call *Call, t task) (any, error) {
		if strings.TrimSpace(t.Request) == "" {
			return nil, errors.New("bad arguments: request is empty")
		}
		return call.askAgent(ctx, a, t.Request)
	}, options...)
}

// checkInputSchema wants an object, since that is what a call's arguments are.
func checkInputSchema(raw json.RawMessage) error {
	resolved, err := resolveSchema(raw)
	if err != nil {
		return err
	}
	if resolved.Schema().Type != "object" {
		return errors.New("its type must be object")
	}
	return nil
}

// askAgent runs an agent within the call, and returns its answer as the call's result.
func (c *Call) askAgent(ctx context.Context, a Agent, request string) (any, error) {
	scope, err := c.runNested(ctx, a, Text(request))
	unanswered := errors.Is(err, ErrNoAnswer)
	if err != nil && !unanswered {
		return nil, err
	}
	for _, event := range slices.Backward(c.attempt.turn.Events()) {
		if branch.ToolScope(event.Branch) != scope {
			continue
		}
		// The start of the agent's own answer is still the best that it has.
		ownCutText := isCutText(event) && event.Author == a.Describe().Name
		answer, _ := notedAnswer(event)
		switch {
		case unanswered && event.ErrorCode == "":
			continue
		case unanswered && !ownCutText:
			return nil, c.noteNoAnswer(a, event)
		case event.Text() != "":
			c.grounding = event.Grounding
			return answerOf(a, event.Text()), nil
		case answer != nil:
			return unwrapResult(answer), nil
		case event.ErrorCode != "":
			return nil, c.noteNoAnswer(a, event)
		}
	}
	if unanswered {
		return nil, c.noteNoAnswer(a, causeOfNoAnswer(err))
	}
	return nil, errors.New("the agent gave no answer")
}

// runAgent returns the branch that the agent's events are on.
func (c *Call) runNested(ctx context.Context, a Agent, message *genai.Content) (string, error) {
	label := branch.ToolLabel(a.Describe().Name, c.seq, c.index)
	var behind atomic.Pointer[error]
	at := place{
		path: c.inv.path + "/" + label, branch: branch.Join(c.inv.branch, label), root: a, message: message,
		// State must end as if the reply's calls had run in order.
		beforeState: func() {
			c.inv.beforeState()
			if err := c.catchUp(); err != nil {
				behind.Store(&err)
			}
		},
	}
	last, err := c.attempt.runAgent(ctx, a, at)
	if failure := behind.Load(); failure != nil {
		err = *failure
	}
	switch {
	case errors.Is(err, ErrPaused):
		c.paused = &last
	case errors.Is(err, ErrNoAnswer):
	case err != nil:
		c.failure = err
	default:
		err = c.attempt.commit(last)
		c.failure = err
	}
	return at.branch, err
}

func answerOf(a Agent, text string) any {
	if llm, ok := a.(*LLM); ok && llm.OutputSchema != nil && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return text
}

// noteNoAnswer returns the error for the calling model. That model can make up for a
// missing answer, but not for an output key with an old value, which ends the turn.
func (c *Call) noteNoAnswer(a Agent, cause *sessionstore.Event) error {
	// The second is for an agent that met this very end, in a call of its own.
	if hasOutputKey(a) || cause.ErrorMessage == unsetKeyMessage {
		c.noAnswerCode = cause.ErrorCode
	}
	return fmt.Errorf("the agent gave no answer: %s %s", cause.ErrorCode, cause.ErrorMessage)
}

func hasOutputKey(a Agent) bool {
	if llm, ok := a.(*LLM); ok && llm.OutputKey != "" {
		return true
	}
	return slices.ContainsFunc(a.Describe().SubAgents, hasOutputKey)
}

// An agent within a call is shown no summary. If it waits for the client until its steps have left
// the window, it would take them again. So paused work notes where they are, and they are read back.

const (
	maxNestedSteps = 50
	maxNestedBytes = 4 << 20
)

// A toolStep is a reply of an agent within a call, with the results of its calls. They stay or go
// together, since a call that is shown alone looks interrupted.
type nestedStep struct {
	// Seqs are those of the reply and then of the results.
	Seqs    []int64  `json:"seqs"`
	CallIDs []string `json:"callIds,omitempty"`
	// OnReport says that it followed a progress report. There can be any number of those, so they are counted apart.
	AfterReport bool `json:"onReport,omitempty"`
}

// noteToolSteps adds those among a turn's events, if the work waits for an agent within a call.
func (p *checkpoint) noteNestedSteps(turn []*sessionstore.Event) {
	if !p.waitsForAnAgent() {
		return
	}
	message := turn[0]
	bringsResult := slices.ContainsFunc(message.Results(), history.IsFinal)
	onlyReports := len(message.Results()) > 0 && !bringsResult

	// The list is shared with other copies of the progress.
	p.NestedSteps = slices.Clone(p.NestedSteps)
	p.noteResults(message, message.Seq)
	for _, event := range turn[1:] {
		switch {
		case !event.InTool() || event.Content == nil:
		case len(event.Results()) > 0:
			p.noteResults(event, message.Seq)
		default:
			p.noteReply(event, onlyReports)
		}
	}
	p.dropOldNestedSteps()
}

func (p *checkpoint) noteReply(event *sessionstore.Event, onReport bool) {
	noted := nestedStep{Seqs: []int64{event.Seq}, AfterReport: onReport && len(event.LongRunningToolIDs) == 0}
	for _, call := range event.Calls() {
		if call.Name == sessionstore.ConfirmationCall {
			return // No model is shown the questions.
		}
		noted.CallIDs = append(noted.CallIDs, call.ID)
	}
	onlyComments := onReport && len(noted.CallIDs) == 0
	// A resumed turn has noted some of its own.
	known := slices.ContainsFunc(p.NestedSteps, func(s nestedStep) bool { return s.Seqs[0] == event.Seq })
	if !onlyComments && !known {
		p.NestedSteps = append(p.NestedSteps, noted)
	}
}

// noteResults adds an event to the steps whose calls it answers. Its turn began at turnStart.
func (p *checkpoint) noteResults(event *sessionstore.Event, turnStart int64) {
	for _, result := range event.Results() {
		s := p.stepThatCalled(result.ID, event.Seq)
		if s == nil || conversation.IsProgress(result) || slices.Contains(s.Seqs, event.Seq) {
			continue
		}
		stillWaits := history.WaitsForApproval(result) && s.Seqs[0] < turnStart
		if !stillWaits {
			s.Seqs = append(slices.Clip(s.Seqs), event.Seq)
		}
	}
}

// stepThatCalled returns the last step before a seq that has a call's id, or nil.
func (p *checkpoint) stepThatCalled(id string, before int64) *nestedStep {
	for i, s := range slices.Backward(p.NestedSteps) {
		if s.Seqs[0] < before && slices.Contains(s.CallIDs, id) {
			return &p.NestedSteps[i]
		}
	}
	return nil
}

// dropOldToolSteps keeps the steps that still wait, and the latest maxToolSteps of each kind.
func (p *checkpoint) dropOldNestedSteps() {
	var waiting, onReports, others []nestedStep
	for _, s := range p.nestedStepsByPriority() {
		switch {
		case p.awaits(s):
			waiting = append(waiting, s)
		case s.AfterReport:
			onReports = append(onReports, s)
		default:
			others = append(others, s)
		}
	}
	onReports = onReports[:min(len(onReports), maxNestedSteps)]
	others = others[:min(len(others), maxNestedSteps)]
	kept := slices.Concat(waiting, onReports, others)
	slices.SortFunc(kept, func(a, b nestedStep) int { return cmp.Compare(a.Seqs[0], b.Seqs[0]) })
	p.NestedSteps = kept
}

// toolStepsByWorth returns the steps that still wait, and then the others from the last to have changed.
func (p checkpoint) nestedStepsByPriority() []nestedStep {
	var waiting, ended []nestedStep
	for _, s := range p.NestedSteps {
		if p.awaits(s) {
			waiting = append(waiting, s)
		} else {
			ended = append(ended, s)
		}
	}
	slices.SortStableFunc(ended, func(a, b nestedStep) int { return cmp.Compare(slices.Max(b.Seqs), slices.Max(a.Seqs)) })
	return slices.Concat(waiting, ended)
}

// awaits reports whether one of a step's calls waits for the client.
func (p checkpoint) awaits(noted nestedStep) bool {
	return p.hasWait(func(w wait) bool { return w.Seq == noted.Seqs[0] })
}

func (p checkpoint) waitsForAnAgent() bool {
	return p.hasWait(func(w wait) bool { return w.For == forAgent })
}

func (p checkpoint) hasWait(matches func(wait) bool) bool {
	for _, s := range p.Agents {
		if slices.ContainsFunc(s.Waits, matches) {
			return true
		}
	}
	return false
}

// readToolSteps returns the events of the work's ToolSteps that lie before the window, oldest first.
func (r *attempt) readNestedEvents(ctx context.Context) ([]*sessionstore.Event, error) {
	oldestShown := r.turn.Events()[0].Seq
	if window := r.turn.Window(); len(window) > 0 {
		oldestShown = window[0].Seq
	}
	var seqs []int64
	for _, s := range r.checkpoint.nestedStepsByPriority() {
		for _, seq := range s.Seqs {
			// One message can answer the calls of several steps.
			if seq < oldestShown && !slices.Contains(seqs, seq) {
				seqs = append(seqs, seq)
			}
		}
	}
	var events []*sessionstore.Event
	var longRunning []string
	room := maxNestedBytes
	for _, seq := range seqs {
		event, err := r.turn.Event(ctx, seq)
		if err != nil {
			return nil, err
		}
		content, err := jsonx.Marshal(event.Content)
		if err != nil {
			return nil, err
		}
		longRunning = append(longRunning, event.LongRunningToolIDs...)
		if len(content) > room {
			event.Content = withoutOutputs(event, longRunning)
		} else {
			room -= len(content)
		}
		// Only what the model reads is kept, since the event's changes to state can be large too.
		event.Delta = nil
		events = append(events, event)
	}
	slices.SortFunc(events, func(a, b *sessionstore.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return events, nil
}

// withoutOutputs stands for an event that there is no room for, so that the calls which it ended do not look interrupted.
// It is nil for one that has nothing to tell.
func withoutOutputs(event *sessionstore.Event, longRunning []string) *genai.Content {
	var parts []*genai.Part
	for _, result := range event.Results() {
		// Only the client ends a long-running call. With no result, one is shown as started.
		onlyStarts := event.Author != sessionstore.UserAuthor && slices.Contains(longRunning, result.ID)
		switch {
		case history.WaitsForApproval(result):
			parts = append(parts, &genai.Part{FunctionResponse: result})
		case history.IsFinal(result) && !onlyStarts:
			parts = append(parts, &genai.Part{FunctionResponse: history.WithoutOutput(result)})
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return &genai.Content{Role: event.Content.Role, Parts: parts}
}
