package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// ErrPaused is what Invocation.Run returns when an agent waits for the client: for an
// approval, or for a long-running tool's result. Return it. The turn then ends without an
// error, and the turn that brings the answer carries on from that point, as a resume does.
var ErrPaused = errors.New("the agent is waiting for the client")

// AskApproval returns the error with which a tool that has not yet acted asks the user
// first. If they agree, the tool runs again with Call.Approval set.
func AskApproval(hint string) error { return approvalNeeded(hint) }

type approvalNeeded string

func (a approvalNeeded) Error() string { return "approval is needed: " + string(a) }

// Approve returns the message that answers the call with which an approval was asked for.
func Approve(callID string, confirmed bool) *genai.Content {
	return genai.NewContentFromParts([]*genai.Part{{FunctionResponse: &genai.FunctionResponse{
		ID: callID, Name: sessionstore.ConfirmationCall, Response: map[string]any{"confirmed": confirmed},
	}}}, genai.RoleUser)
}

// A wait is a call that outlives its turn.
type wait struct {
	// Seq and Index are the call's place in the log.
	Seq   int64    `json:"seq"`
	Index int      `json:"index,omitempty"`
	For   waitKind `json:"for"`
	// Answer is the id of the function response that ends the wait.
	Answer string `json:"answer,omitempty"`
	// Approval is kept while an approved call waits for something more.
	Approval *sessionstore.Confirmation `json:"approval,omitempty"`
}

type waitKind string

const (
	forApproval waitKind = "approval"
	forResult   waitKind = "result"
	forAgent    waitKind = "agent"
)

// A step's Waits are shared with its committed copies, so these replace the slice.
func (s *agentProgress) stopWaiting(seq int64, index int) {
	s.Waits = slices.DeleteFunc(slices.Clone(s.Waits), func(w wait) bool { return w.Seq == seq && w.Index == index })
}

func (s *agentProgress) startWaiting(call *Call, kind waitKind, answer string) {
	s.stopWaiting(call.seq, call.index)
	w := wait{Seq: call.seq, Index: call.index, For: kind, Answer: answer}
	if kind == forAgent {
		w.Approval = &sessionstore.Confirmation{Confirmed: true}
	}
	s.Waits = append(s.Waits, w)
}

// blocked reports whether the model must not be asked until an answer comes.
func (s *agentProgress) mustPause() bool {
	return len(s.Waits) > 0 && (s.Idle || s.Transfer != "" || slices.ContainsFunc(s.Waits, func(w wait) bool { return w.For != forResult }))
}

// holdQuestions leaves its events to the commit that ends the turn. No client is
// shown a question, then, before the session is ready for the answer.
func (inv *Invocation) holdQuestions(calls []*Call) error {
	results := &sessionstore.Event{Actions: sessionstore.Actions{SkipSummarization: true}, Confirmations: map[string]sessionstore.Confirmation{}}
	questions := &sessionstore.Event{Content: &genai.Content{Role: genai.RoleModel}}
	var inner batch
	for _, call := range calls {
		addResult(results, call, map[string]any{"error": history.AwaitingApproval})
		if call.paused != nil {
			inner.add(*call.paused)
			inv.progress.startWaiting(call, forAgent, "")
			continue
		}
		id := "adk-" + uuid.NewString()
		inv.progress.startWaiting(call, forApproval, id)
		results.Confirmations[call.ID] = *call.question
		questions.LongRunningToolIDs = append(questions.LongRunningToolIDs, id)
		questions.Content.Parts = append(questions.Content.Parts, &genai.Part{FunctionCall: &genai.FunctionCall{
			ID: id, Name: sessionstore.ConfirmationCall, Args: map[string]any{"originalFunctionCall": call.stored, "toolConfirmation": call.question},
		}})
	}
	inv.progress.ReplyID = ""
	if err := inv.hold(results); err != nil {
		return err
	}
	inv.held.add(inner)
	if len(questions.Content.Parts) == 0 {
		return nil
	}
	return inv.hold(questions)
}

// dueCalls takes the answers in the turn's message, and returns the calls that can now go on.
func (inv *Invocation) dueCalls(ctx context.Context) ([]*Call, error) {
	turn := inv.attempt.turn
	message := turn.Events()[0]
	var due []*Call
	for _, w := range inv.progress.Waits {
		if w.Seq > message.Seq {
			continue
		}
		answer := w.answerIn(message)
		if answer == nil && w.For != forAgent && turn.Awaits(w.Answer) {
			continue
		}
		inv.progress.Idle = false
		switch {
		case w.For == forAgent, w.For == forApproval && answer != nil:
			call, err := inv.dueCall(ctx, w, answer)
			if err != nil {
				return nil, err
			}
			due = append(due, call)
		case answer == nil || !conversation.IsProgress(answer):
			// It has its result: from this message, or from the store when an earlier turn was cut short.
			inv.progress.stopWaiting(w.Seq, w.Index)
		}
	}
	return due, nil
}

// answerIn returns the message's last response to a wait, or nil.
func (w wait) answerIn(message *sessionstore.Event) *genai.FunctionResponse {
	for _, result := range slices.Backward(message.Results()) {
		if result.ID == w.Answer {
			return result
		}
	}
	return nil
}

// dueCall prepares a call whose wait is over.
func (inv *Invocation) dueCall(ctx context.Context, w wait, answer *genai.FunctionResponse) (*Call, error) {
	turn := inv.attempt.turn
	reply, err := turn.Event(ctx, w.Seq)
	if err != nil {
		return nil, err
	}
	call, err := inv.newCall(reply, w.Index)
	if err != nil {
		return nil, err
	}
	if w.For == forAgent {
		call.Approval, call.mayHaveRun = w.Approval, turn.Resumed()
		return call, nil
	}
	approval, err := sessionstore.ReadConfirmation(answer)
	if err != nil {
		return nil, err
	}
	call.Approval = &approval
	call.mayHaveRun = turn.Resumed() && !turn.Unstarted(w.Answer)
	if approval.Confirmed && !call.mayHaveRun {
		call.approvedBy = w.Answer
	}
	return call, nil
}

// runDue runs the calls whose wait the turn's message has ended.
func (a *LLM) runDue(ctx context.Context, inv *Invocation, tools toolbox, due []*Call) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := inv.startApproved(tools, due); err != nil {
		return err
	}
	return a.runCalls(ctx, inv, tools, due)
}

// startApproved marks the approved calls among those that are due as started. If it
// fails, none has been, and their approvals stand for another attempt.
func (inv *Invocation) startApproved(tools toolbox, due []*Call) error {
	var questionIDs []string
	for _, call := range due {
		if call.approvedBy == "" {
			continue
		}
		if tools.find(call.Name) == nil {
			return fmt.Errorf("the approved tool %q is not available now, so it did not run; approve it again later, or decline it", call.Name)
		}
		questionIDs = append(questionIDs, call.approvedBy)
	}
	if len(questionIDs) == 0 {
		return nil
	}
	return inv.attempt.turn.StartApproved(questionIDs)
}
