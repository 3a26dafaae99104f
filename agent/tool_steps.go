package agent

import (
	"context"
	"encoding/json"
	"errors"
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

// toolStepsAfter returns the work's ToolSteps, with those among a turn's events.
func (p progress) toolStepsAfter(turn []*sessionstore.Event) []int64 {
	if !p.waitsForAnAgent() {
		return p.ToolSteps
	}
	message := turn[0]
	bringsResult := slices.ContainsFunc(message.Results(), history.IsFinal)
	onlyReports := len(message.Results()) > 0 && !bringsResult

	seqs := slices.Clone(p.ToolSteps)
	if bringsResult {
		seqs = append(seqs, message.Seq)
	}
	for _, event := range turn[1:] {
		// There can be any number of reports, so what the model only says about them would push out the rest.
		worthKeeping := !onlyReports || len(event.Calls()) > 0 || len(event.Results()) > 0
		if event.InTool() && event.Content != nil && worthKeeping {
			seqs = append(seqs, event.Seq)
		}
	}
	slices.Sort(seqs)
	seqs = slices.Compact(seqs) // A resumed turn has noted some of its own.
	if len(seqs) <= maxToolSteps {
		return seqs
	}
	// The first steps stay, since the call that many reports are about is among them.
	return slices.Delete(seqs, maxToolSteps/2, len(seqs)-maxToolSteps/2)
}

// stoppedAt returns the checkpoint to end a turn that has failed or is suspended, or nil to leave
// its last one. The work may stay paused on that, and no checkpoint has the steps of its own commit.
func (r *run) stoppedAt() json.RawMessage {
	r.writer <- struct{}{}
	defer func() { <-r.writer }()
	var stored progress
	err := json.Unmarshal(r.turn.Checkpoint(), &stored)
	if err != nil || r.doubt != nil || !stored.waitsForAnAgent() {
		return nil
	}
	// An agent that has yet to stop must not commit before this does.
	r.doubt = errStopping
	stored.ToolSteps = stored.toolStepsAfter(r.turn.Events())
	checkpoint, err := json.Marshal(stored)
	if err != nil {
		return nil
	}
	return checkpoint
}

var errStopping = errors.New("the turn is ending")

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
