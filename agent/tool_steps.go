package agent

import (
	"context"
	"slices"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// An agent within a call is shown no summary. If it waits for the client until its steps have left
// the window, it would take them again. So paused work notes where they are, and they are read back.

const (
	maxToolSteps     = 100
	maxToolStepBytes = 4 << 20
)

// toolStepsAfter returns the ToolSteps of work that pauses after a turn with these events.
func (p progress) toolStepsAfter(turn []*sessionstore.Event) []int64 {
	if !p.waitsForAnAgent() {
		return nil
	}
	message := turn[0]
	bringsResult := slices.ContainsFunc(message.Results(), history.IsFinal)
	onlyReports := len(message.Results()) > 0 && !bringsResult

	seqs := slices.Clone(p.ToolSteps)
	if bringsResult {
		seqs = append(seqs, message.Seq)
	}
	for _, event := range turn[1:] {
		// There can be any number of reports, so what the model makes of them would push out the rest.
		worthKeeping := !onlyReports || len(event.LongRunningToolIDs) > 0
		if event.InTool() && event.Content != nil && worthKeeping {
			seqs = append(seqs, event.Seq)
		}
	}
	return seqs[max(len(seqs)-maxToolSteps, 0):]
}

func (p progress) waitsForAnAgent() bool {
	for _, s := range p.Steps {
		if slices.ContainsFunc(s.Waits, func(w wait) bool { return w.For == forAgent }) {
			return true
		}
	}
	return false
}

// readToolSteps returns the work's ToolSteps that lie before the window, oldest first.
func (r *run) readToolSteps(ctx context.Context) ([]*sessionstore.Event, error) {
	oldestShown := r.turn.Events()[0].Seq
	if window := r.turn.Window(); len(window) > 0 {
		oldestShown = window[0].Seq
	}
	var events []*sessionstore.Event
	room := maxToolStepBytes
	for _, seq := range r.progress.ToolSteps {
		if seq >= oldestShown {
			break
		}
		event, err := r.turn.Event(ctx, seq)
		if err != nil {
			return nil, err
		}
		content, err := jsonx.Marshal(event.Content)
		if err != nil {
			return nil, err
		}
		if len(content) > room {
			continue
		}
		room -= len(content)
		// Only what the model reads is kept, since the event's changes to state can be large too.
		event.Delta = nil
		events = append(events, event)
	}
	return events, nil
}
