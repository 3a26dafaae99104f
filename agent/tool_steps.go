package agent

import (
	"cmp"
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

// noteToolSteps adds those among a turn's events, if the work waits for an agent within a call.
func (p *progress) noteToolSteps(turn []*sessionstore.Event) {
	if !p.waitsForAnAgent() {
		return
	}
	message := turn[0]
	bringsResult := slices.ContainsFunc(message.Results(), history.IsFinal)
	onlyReports := len(message.Results()) > 0 && !bringsResult

	var steps, reportSteps []int64
	if bringsResult {
		steps = append(steps, message.Seq)
	}
	for _, event := range turn[1:] {
		switch {
		case !event.InTool() || event.Content == nil:
		case !onlyReports || len(event.LongRunningToolIDs) > 0:
			steps = append(steps, event.Seq)
		case len(event.Calls()) > 0 || len(event.Results()) > 0:
			reportSteps = append(reportSteps, event.Seq)
		}
	}
	p.ToolSteps = latestOf(p.ToolSteps, steps)
	p.ReportSteps = latestOf(p.ReportSteps, reportSteps)
}

// latestOf merges two lists of seqs, which overlap in a resumed turn, and keeps the last maxToolSteps.
func latestOf(earlier, later []int64) []int64 {
	seqs := slices.Concat(earlier, later)
	slices.Sort(seqs)
	seqs = slices.Compact(seqs)
	return seqs[max(len(seqs)-maxToolSteps, 0):]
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

func (p progress) waitsForAnAgent() bool {
	for _, s := range p.Steps {
		if slices.ContainsFunc(s.Waits, func(w wait) bool { return w.For == forAgent }) {
			return true
		}
	}
	return false
}

// readToolSteps returns the work's ToolSteps and ReportSteps that lie before the window, oldest first.
func (r *run) readToolSteps(ctx context.Context) ([]*sessionstore.Event, error) {
	oldestShown := r.turn.Events()[0].Seq
	if window := r.turn.Window(); len(window) > 0 {
		oldestShown = window[0].Seq
	}
	var events []*sessionstore.Event
	room := maxToolStepBytes
	for _, seq := range slices.Concat(r.progress.ToolSteps, r.progress.ReportSteps) {
		if seq >= oldestShown {
			continue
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
	slices.SortFunc(events, func(a, b *sessionstore.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return events, nil
}
