package agent

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file keeps the history of a nested agent, one that runs as a tool, while it is paused.
//
// A nested agent is shown no summary. If it waited for the client until its events had left the
// window, it would repeat that work. So the checkpoint of paused work notes where those events
// are, and the turn that continues the work reads them back.
//
// A progress report is a result that the client sends for a long-running call that goes on.

const (
	// maxNestedSteps bounds the ended steps in a checkpoint. Steps that followed a progress report have a count of their own.
	maxNestedSteps = 50
	// maxNestedBytes bounds the content that is read back.
	maxNestedBytes = 4 << 20
)

// A nestedStep is a reply of a nested agent, with the results of its calls. They are kept or
// dropped together, because a call that is shown without its result looks interrupted.
type nestedStep struct {
	// Seqs are the sequence numbers of the reply and then of the results.
	Seqs    []int64  `json:"seqs"`
	CallIDs []string `json:"callIds,omitempty"`
	// AfterReport says that the step followed a progress report. There can be any number of
	// reports, so these steps are counted apart and cannot push out the others.
	AfterReport bool `json:"onReport,omitempty"`
}

// replySeq returns the sequence number of the step's reply.
func (s nestedStep) replySeq() int64 { return s.Seqs[0] }

// lastSeq returns the sequence number of the step's newest event.
func (s nestedStep) lastSeq() int64 { return slices.Max(s.Seqs) }

// noteNestedSteps adds the nested steps among a turn's events, if the work waits for a nested agent.
func (c *checkpoint) noteNestedSteps(events []*sessionstore.Event) {
	if !c.waitsForAnAgent() {
		return
	}
	message := events[0]
	bringsResult := slices.ContainsFunc(message.Results(), history.IsFinal)
	onlyReports := len(message.Results()) > 0 && !bringsResult

	// Copy the list before changing it, since other copies of the checkpoint share it.
	c.NestedSteps = slices.Clone(c.NestedSteps)
	c.noteResults(message, message.Seq)
	for _, event := range events[1:] {
		if !event.InTool() || event.Content == nil {
			continue
		}
		if len(event.Results()) > 0 {
			c.noteResults(event, message.Seq)
		} else {
			c.noteReply(event, onlyReports)
		}
	}
	c.dropOldNestedSteps()
}

// noteReply adds a step for a nested agent's reply. afterReport says that the turn's message held only progress reports.
func (c *checkpoint) noteReply(reply *sessionstore.Event, afterReport bool) {
	step := nestedStep{Seqs: []int64{reply.Seq}, AfterReport: afterReport && len(reply.LongRunningToolIDs) == 0}
	for _, call := range reply.Calls() {
		if call.Name == sessionstore.ConfirmationCall {
			return // The event holds questions for the user, which no model is shown.
		}
		step.CallIDs = append(step.CallIDs, call.ID)
	}
	onlyComments := afterReport && len(step.CallIDs) == 0
	// A resumed turn has noted some of its replies already.
	known := slices.ContainsFunc(c.NestedSteps, func(other nestedStep) bool { return other.replySeq() == reply.Seq })
	if !onlyComments && !known {
		c.NestedSteps = append(c.NestedSteps, step)
	}
}

// noteResults adds an event to the steps whose calls it answers. messageSeq is the sequence number of the turn's message.
func (c *checkpoint) noteResults(event *sessionstore.Event, messageSeq int64) {
	for _, result := range event.Results() {
		step := c.stepThatCalled(result.ID, event.Seq)
		if step == nil || conversation.IsProgress(result) || slices.Contains(step.Seqs, event.Seq) {
			continue
		}
		// A call from an earlier turn that still waits has such a result in its step already.
		stillWaits := history.WaitsForApproval(result) && step.replySeq() < messageSeq
		if !stillWaits {
			step.Seqs = append(slices.Clip(step.Seqs), event.Seq)
		}
	}
}

// stepThatCalled returns the last step before beforeSeq that has a call with the given id, or nil.
func (c *checkpoint) stepThatCalled(callID string, beforeSeq int64) *nestedStep {
	for i, step := range slices.Backward(c.NestedSteps) {
		if step.replySeq() < beforeSeq && slices.Contains(step.CallIDs, callID) {
			return &c.NestedSteps[i]
		}
	}
	return nil
}

// dropOldNestedSteps keeps the steps that still wait, and the latest maxNestedSteps of each other kind.
func (c *checkpoint) dropOldNestedSteps() {
	var waiting, afterReports, others []nestedStep
	for _, step := range c.nestedStepsByPriority() {
		switch {
		case c.awaits(step):
			waiting = append(waiting, step)
		case step.AfterReport:
			afterReports = append(afterReports, step)
		default:
			others = append(others, step)
		}
	}
	afterReports = afterReports[:min(len(afterReports), maxNestedSteps)]
	others = others[:min(len(others), maxNestedSteps)]
	kept := slices.Concat(waiting, afterReports, others)
	slices.SortFunc(kept, func(a, b nestedStep) int { return cmp.Compare(a.replySeq(), b.replySeq()) })
	c.NestedSteps = kept
}

// nestedStepsByPriority returns the steps that still wait, and then the others, most recently changed first.
func (c checkpoint) nestedStepsByPriority() []nestedStep {
	var waiting, ended []nestedStep
	for _, step := range c.NestedSteps {
		if c.awaits(step) {
			waiting = append(waiting, step)
		} else {
			ended = append(ended, step)
		}
	}
	slices.SortStableFunc(ended, func(a, b nestedStep) int { return cmp.Compare(b.lastSeq(), a.lastSeq()) })
	return slices.Concat(waiting, ended)
}

// awaits reports whether one of a step's calls waits for the client.
func (c checkpoint) awaits(step nestedStep) bool {
	return c.hasWait(func(w wait) bool { return w.Seq == step.replySeq() })
}

// waitsForAnAgent reports whether any call waits for a nested agent that has paused.
func (c checkpoint) waitsForAnAgent() bool {
	return c.hasWait(func(w wait) bool { return w.For == forAgent })
}

func (c checkpoint) hasWait(matches func(wait) bool) bool {
	for _, progress := range c.Agents {
		if slices.ContainsFunc(progress.Waits, matches) {
			return true
		}
	}
	return false
}

// readNestedEvents reads the events of the checkpoint's nested steps that lie before the window, and returns them
// oldest first. It reads them in order of priority, and leaves out the content of any that do not fit in maxNestedBytes.
func (a *attempt) readNestedEvents(ctx context.Context) ([]*sessionstore.Event, error) {
	var events []*sessionstore.Event
	var longRunningIDs []string
	room := maxNestedBytes
	for _, seq := range a.nestedSeqsBeforeWindow() {
		event, err := a.turn.Event(ctx, seq)
		if err != nil {
			return nil, err
		}
		content, err := jsonx.Marshal(event.Content)
		if err != nil {
			return nil, err
		}
		longRunningIDs = append(longRunningIDs, event.LongRunningToolIDs...)
		if len(content) > room {
			event.Content = withoutOutputs(event, longRunningIDs)
		} else {
			room -= len(content)
		}
		// Keep only what the model reads, since the event's changes to state can be large too.
		event.Delta = nil
		events = append(events, event)
	}
	slices.SortFunc(events, func(x, y *sessionstore.Event) int { return cmp.Compare(x.Seq, y.Seq) })
	return events, nil
}

// nestedSeqsBeforeWindow returns the sequence numbers that readNestedEvents must read, in order of priority.
func (a *attempt) nestedSeqsBeforeWindow() []int64 {
	oldestShown := a.turn.Events()[0].Seq
	if window := a.turn.Window(); len(window) > 0 {
		oldestShown = window[0].Seq
	}
	var seqs []int64
	for _, step := range a.checkpoint.nestedStepsByPriority() {
		for _, seq := range step.Seqs {
			// List each event once, though one message can answer the calls of several steps.
			if seq < oldestShown && !slices.Contains(seqs, seq) {
				seqs = append(seqs, seq)
			}
		}
	}
	return seqs
}

// withoutOutputs returns a small stand-in for the content of an event that there is no room for. It keeps the
// results without their outputs, so that their calls do not look interrupted. It returns nil if there are none to keep.
func withoutOutputs(event *sessionstore.Event, longRunningIDs []string) *genai.Content {
	var parts []*genai.Part
	for _, result := range event.Results() {
		// Leave out a long-running call's first report, since only the client ends such a call.
		// With no result, the call is shown as started.
		onlyStarts := event.Author != sessionstore.UserAuthor && slices.Contains(longRunningIDs, result.ID)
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
