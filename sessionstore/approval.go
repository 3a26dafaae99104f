package sessionstore

import (
	"context"
	"slices"

	"google.golang.org/genai"
)

// An approved call is in one of two states until its result is stored. While its question is in
// turnRecord.Answered it has certainly not started, so a failure costs nothing. StartApproved takes
// the question out, and from then on the call may have taken effect.

// notRunResult is the result of an approved call whose turn ended before it started.
func notRunResult() map[string]any {
	return map[string]any{"error": "this call did not run: its turn ended before it could start"}
}

// Awaits reports whether the call with an id, in the work that this turn carries on, waits for the client's answer.
func (t *Turn) Awaits(callID string) bool {
	h := t.latest().head
	return slices.ContainsFunc(h.Open, func(call openCall) bool {
		return call.ForClient && call.ID == callID && call.Flow == h.Turn.Flow
	})
}

// Unstarted reports whether the call that the turn's message approves, by answering
// the question with this id, is known not to have started in any attempt at the turn.
func (t *Turn) Unstarted(questionID string) bool {
	return slices.ContainsFunc(t.latest().head.Turn.Answered, func(question openCall) bool {
		return question.ID == questionID
	})
}

// StartApproved records that the calls behind these questions are about to run. Call it just before
// they do. If a turn fails without it, its questions are open again for whichever turn comes next.
func (t *Turn) StartApproved(questionIDs []string) error {
	t.writer <- struct{}{}
	defer func() { <-t.writer }()
	_, err := t.update(context.WithoutCancel(t.ctx), func(c *change) error {
		// Once the mark is set the calls are in doubt, so a turn that has been stopped does not set it.
		if err := context.Cause(t.ctx); err != nil {
			return err
		}
		c.head.Turn.Answered = slices.DeleteFunc(c.head.Turn.Answered, func(question openCall) bool {
			return slices.Contains(questionIDs, question.ID)
		})
		return nil
	})
	return err
}

// guards reports whether a question is the one that was asked about a call.
func (question openCall) guards(callID, branch string) bool {
	return question.Guards != nil && question.Guards.ID == callID && question.Branch == branch
}

// settleAnswer forgets the question about a call that now has a result, such as one that was declined.
func (t *turnRecord) settleAnswer(event *Event, result *genai.FunctionResponse) {
	t.Answered = slices.DeleteFunc(t.Answered, func(question openCall) bool {
		return question.guards(result.ID, event.Branch)
	})
}

// neverStarted reports whether an open call is one that was approved in this turn and has not started.
func (t turnRecord) neverStarted(call openCall) bool {
	return !call.ForClient && call.Seq == t.First && slices.ContainsFunc(t.Answered, func(question openCall) bool {
		return question.guards(call.ID, call.Branch)
	})
}

// reopenQuestions leaves the work of a turn that stopped before it acted on its answers paused, as if they had not come.
func (c *change) reopenQuestions() error {
	turn := c.head.Turn
	c.head.Open = slices.DeleteFunc(c.head.Open, turn.neverStarted)
	c.head.Open = append(c.head.Open, turn.Answered...)
	slices.SortStableFunc(c.head.Open, bySeq)
	return c.pause(turn)
}
