package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// An agent within a call is shown no summary. If it waits for the client until its steps have left
// the window, it would take them again. So paused work notes where they are, and they are read back.

const (
	maxToolSteps     = 50
	maxToolStepBytes = 4 << 20
)

// A toolStep is a reply of an agent within a call, with the results of its calls. They stay or go
// together, since a call that is shown alone looks interrupted.
type toolStep struct {
	// Seqs are those of the reply and then of the results.
	Seqs    []int64  `json:"seqs"`
	CallIDs []string `json:"callIds,omitempty"`
	// OnReport says that it followed a progress report. There can be any number of those, so they are counted apart.
	OnReport bool `json:"onReport,omitempty"`
}

// noteToolSteps adds those among a turn's events, if the work waits for an agent within a call.
func (p *progress) noteToolSteps(turn []*sessionstore.Event) {
	if !p.waitsForAnAgent() {
		return
	}
	message := turn[0]
	bringsResult := slices.ContainsFunc(message.Results(), history.IsFinal)
	onlyReports := len(message.Results()) > 0 && !bringsResult

	// The list is shared with other copies of the progress.
	p.ToolSteps = slices.Clone(p.ToolSteps)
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
	p.dropOldToolSteps()
}

func (p *progress) noteReply(event *sessionstore.Event, onReport bool) {
	noted := toolStep{Seqs: []int64{event.Seq}, OnReport: onReport && len(event.LongRunningToolIDs) == 0}
	for _, call := range event.Calls() {
		if call.Name == sessionstore.ConfirmationCall {
			return // No model is shown the questions.
		}
		noted.CallIDs = append(noted.CallIDs, call.ID)
	}
	onlyComments := onReport && len(noted.CallIDs) == 0
	// A resumed turn has noted some of its own.
	known := slices.ContainsFunc(p.ToolSteps, func(s toolStep) bool { return s.Seqs[0] == event.Seq })
	if !onlyComments && !known {
		p.ToolSteps = append(p.ToolSteps, noted)
	}
}

// noteResults adds an event to the steps whose calls it answers. Its turn began at turnStart.
func (p *progress) noteResults(event *sessionstore.Event, turnStart int64) {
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
func (p *progress) stepThatCalled(id string, before int64) *toolStep {
	for i, s := range slices.Backward(p.ToolSteps) {
		if s.Seqs[0] < before && slices.Contains(s.CallIDs, id) {
			return &p.ToolSteps[i]
		}
	}
	return nil
}

// dropOldToolSteps keeps the steps that still wait, and the latest maxToolSteps of each kind.
func (p *progress) dropOldToolSteps() {
	var waiting, onReports, others []toolStep
	for _, s := range p.toolStepsByWorth() {
		switch {
		case p.awaits(s):
			waiting = append(waiting, s)
		case s.OnReport:
			onReports = append(onReports, s)
		default:
			others = append(others, s)
		}
	}
	onReports = onReports[:min(len(onReports), maxToolSteps)]
	others = others[:min(len(others), maxToolSteps)]
	kept := slices.Concat(waiting, onReports, others)
	slices.SortFunc(kept, func(a, b toolStep) int { return cmp.Compare(a.Seqs[0], b.Seqs[0]) })
	p.ToolSteps = kept
}

// toolStepsByWorth returns the steps that still wait, and then the others from the last to have changed.
func (p progress) toolStepsByWorth() []toolStep {
	var waiting, ended []toolStep
	for _, s := range p.ToolSteps {
		if p.awaits(s) {
			waiting = append(waiting, s)
		} else {
			ended = append(ended, s)
		}
	}
	slices.SortStableFunc(ended, func(a, b toolStep) int { return cmp.Compare(slices.Max(b.Seqs), slices.Max(a.Seqs)) })
	return slices.Concat(waiting, ended)
}

// awaits reports whether one of a step's calls waits for the client.
func (p progress) awaits(noted toolStep) bool {
	return p.hasWait(func(w wait) bool { return w.Seq == noted.Seqs[0] })
}

func (p progress) waitsForAnAgent() bool {
	return p.hasWait(func(w wait) bool { return w.For == forAgent })
}

func (p progress) hasWait(matches func(wait) bool) bool {
	for _, s := range p.Steps {
		if slices.ContainsFunc(s.Waits, matches) {
			return true
		}
	}
	return false
}

// sealCheckpoint returns the checkpoint to end a turn that has failed or is suspended, and refuses
// later commits. The work may stay paused on it, and the stored one lacks the steps of its own commit.
// It returns nil if the stored one is to stand.
func (r *run) sealCheckpoint() json.RawMessage {
	r.writer <- struct{}{}
	defer func() { <-r.writer }()
	var stored progress
	err := json.Unmarshal(r.turn.Checkpoint(), &stored)
	if err != nil || r.doubt != nil || !stored.waitsForAnAgent() {
		return nil
	}
	// An agent that has yet to stop must not commit before this does.
	r.doubt = errStopping
	stored.noteToolSteps(r.turn.Events())
	checkpoint, err := json.Marshal(stored)
	if err != nil {
		return nil
	}
	return checkpoint
}

var errStopping = errors.New("the turn is ending")

// readToolSteps returns the events of the work's ToolSteps that lie before the window, oldest first.
func (r *run) readToolSteps(ctx context.Context) ([]*sessionstore.Event, error) {
	oldestShown := r.turn.Events()[0].Seq
	if window := r.turn.Window(); len(window) > 0 {
		oldestShown = window[0].Seq
	}
	var seqs []int64
	for _, s := range r.progress.toolStepsByWorth() {
		for _, seq := range s.Seqs {
			// One message can answer the calls of several steps.
			if seq < oldestShown && !slices.Contains(seqs, seq) {
				seqs = append(seqs, seq)
			}
		}
	}
	var events []*sessionstore.Event
	var longRunning []string
	room := maxToolStepBytes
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
