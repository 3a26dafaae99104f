package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file is the calls that outlive their turn: those that wait for an approval, for a long-running
// tool's result, or for a nested agent that has paused. It asks the questions as one turn ends,
// and takes the answers from the message of a later turn.

// ErrPaused is what Invocation.Run returns when an agent waits for the client: for an
// approval, or for a long-running tool's result. Return it. The turn then ends without an
// error, and the turn that brings the answer continues from that point, as a resume does.
var ErrPaused = errors.New("the agent is waiting for the client")

// AskApproval returns an error for a tool to return before it acts, to ask the user
// first. If the user agrees, the tool runs again with Call.Approval set.
func AskApproval(hint string) error { return approvalNeeded{hint: hint} }

// AskStaffApproval is AskApproval for a question that no end user can answer. If staff agree,
// the tool runs again and Call.ApprovedByStaff is true. The user can read the hint.
func AskStaffApproval(hint string) error { return approvalNeeded{hint: hint, ofStaff: true} }

// approvalNeeded is the error of AskApproval and AskStaffApproval.
type approvalNeeded struct {
	hint    string
	ofStaff bool
}

func (a approvalNeeded) Error() string { return "approval is needed: " + a.hint }

// reasonKey is where a call's result has the reason that came with its approval or its refusal, for the model to read.
const reasonKey = "approver_reason"

// declinedResult tells the model that the answer about a call was no.
func (c *Call) declinedResult() map[string]any {
	byAnother := c.Approval.By != "" && c.Approval.By != c.Session.User
	if c.Approval.Staff || byAnother {
		return map[string]any{"error": "staff declined this call, and it did not run"}
	}
	return map[string]any{"error": "the user declined this call, and it did not run"}
}

// Approve returns the message that grants or declines an approval. callID is the id
// of the call that asked the question, not of the call that waits for the answer.
func Approve(callID string, confirmed bool) *genai.Content {
	answer := &genai.FunctionResponse{
		ID:       callID,
		Name:     sessionstore.ConfirmationCall,
		Response: map[string]any{"confirmed": confirmed},
	}
	return genai.NewContentFromParts([]*genai.Part{{FunctionResponse: answer}}, genai.RoleUser)
}

// A wait is a call that outlives its turn. It is stored in the checkpoint.
type wait struct {
	// Seq and Index are the call's place in the log, as in a callPlace.
	Seq   int64    `json:"seq"`
	Index int      `json:"index,omitempty"`
	For   waitKind `json:"for"`
	// AnswerID is the id of the function response that ends the wait. A wait for an agent has none.
	AnswerID string `json:"answer,omitempty"`
	// Approval is set on a wait for an agent. The call has begun, so it must not ask for approval when it goes on.
	// Only the previous release reads it, if it carries the work on during a deploy.
	Approval *sessionstore.Confirmation `json:"approval,omitempty"`
	// Staff says that the question is for staff or, on a wait for an agent, that staff approved the call.
	// A release without this field drops it. That is safe: staff are then asked again.
	Staff bool `json:"staff,omitempty"`
}

// A waitKind says what a call waits for. The values are stored.
type waitKind string

const (
	forApproval waitKind = "approval"
	forResult   waitKind = "result"
	forAgent    waitKind = "agent"
)

// stopWaiting removes a call's wait. It replaces the slice, which committed copies of the progress share.
func (p *agentProgress) stopWaiting(seq int64, index int) {
	isCall := func(w wait) bool { return w.Seq == seq && w.Index == index }
	p.Waits = slices.DeleteFunc(slices.Clone(p.Waits), isCall)
}

// startWaiting adds a wait for a call, in place of any that the call had.
func (p *agentProgress) startWaiting(call *Call, kind waitKind, answerID string) {
	p.stopWaiting(call.seq, call.index)
	w := wait{Seq: call.seq, Index: call.index, For: kind, AnswerID: answerID}
	if kind == forAgent {
		w.Approval = &sessionstore.Confirmation{Confirmed: true}
		w.Staff = call.ApprovedByStaff()
	}
	if kind == forApproval {
		w.Staff = call.question.Staff
	}
	p.Waits = append(p.Waits, w)
}

// holdQuestions starts a wait for each blocked call. It holds an event whose results say that the calls
// wait, then the events of paused nested agents, and then an event with the questions for the user.
//
// These events go in the commit that ends the turn, so that no client sees a question before the session is ready for the answer.
func (inv *Invocation) holdQuestions(blocked []*Call) error {
	results := &sessionstore.Event{
		Actions:       sessionstore.Actions{SkipSummarization: true},
		Confirmations: map[string]sessionstore.Confirmation{},
	}
	questions := &sessionstore.Event{Content: &genai.Content{Role: genai.RoleModel}}
	var nested batch
	for _, call := range blocked {
		addResult(results, call, call.waitingResult())
		if call.paused != nil {
			nested.add(*call.paused)
			inv.progress.startWaiting(call, forAgent, "")
			continue
		}
		questionID := newCallID()
		inv.progress.startWaiting(call, forApproval, questionID)
		results.Confirmations[call.ID] = *call.question
		addQuestion(questions, call, questionID)
	}

	inv.progress.ReplyID = ""
	if err := inv.hold(results); err != nil {
		return err
	}
	inv.held.add(nested)
	if len(questions.Content.Parts) == 0 {
		return nil
	}
	return inv.hold(questions)
}

// waitingResult tells the model whom a blocked call waits for.
func (c *Call) waitingResult() map[string]any {
	waitsForStaff := c.question != nil && c.question.Staff
	if c.paused != nil {
		nested := checkpoint{Agents: c.paused.progress}
		waitsForStaff = nested.hasWait(func(w wait) bool { return w.For == forApproval && w.Staff })
	}
	if waitsForStaff {
		return map[string]any{"error": history.AwaitingStaff}
	}
	return map[string]any{"error": history.AwaitingApproval}
}

// addQuestion adds to an event the function call that asks the user to approve a call.
func addQuestion(event *sessionstore.Event, call *Call, questionID string) {
	question := &genai.FunctionCall{
		ID:   questionID,
		Name: sessionstore.ConfirmationCall,
		Args: map[string]any{"originalFunctionCall": call.stored, "toolConfirmation": call.question},
	}
	if call.question.Staff {
		question.Args[conversation.ApproverArg] = sessionstore.ApproverStaff
	}
	event.LongRunningToolIDs = append(event.LongRunningToolIDs, questionID)
	event.Content.Parts = append(event.Content.Parts, &genai.Part{FunctionCall: question})
}

// takeDueCalls matches the turn's message with the agent's waits. It ends the waits
// whose calls have their results, and returns the calls that can now go on.
func (inv *Invocation) takeDueCalls(ctx context.Context) ([]*Call, error) {
	turn := inv.attempt.turn
	message := turn.Events()[0]
	var due []*Call
	for _, w := range inv.progress.Waits {
		if w.Seq > message.Seq {
			continue // The call was made after the message, in an earlier attempt at this turn.
		}
		answer := w.answerIn(message)
		stillWaits := answer == nil && w.For != forAgent && inside.Of(turn).Awaits(w.AnswerID)
		if stillWaits {
			continue
		}
		inv.progress.Idle = false

		// A nested agent always runs again, and looks for the answers to its own waits.
		isDue := w.For == forAgent || (w.For == forApproval && answer != nil)
		if isDue {
			call, err := inv.dueCall(ctx, w, answer)
			if err != nil {
				return nil, err
			}
			due = append(due, call)
			continue
		}

		onlyReports := answer != nil && conversation.IsProgress(answer)
		if !onlyReports {
			// The call has its result: from this message, or from the store when an earlier turn was cut short.
			inv.progress.stopWaiting(w.Seq, w.Index)
		}
	}
	return due, nil
}

// answerIn returns the message's last response to a wait, or nil.
func (w wait) answerIn(message *sessionstore.Event) *genai.FunctionResponse {
	for _, result := range slices.Backward(message.Results()) {
		if result.ID == w.AnswerID {
			return result
		}
	}
	return nil
}

// dueCall reads back the call of a wait that is over, and prepares it to run.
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
		call.Approval = &sessionstore.Confirmation{Confirmed: true, Staff: w.Staff}
		call.mayHaveRun = turn.Resumed()
		return call, nil
	}

	approval, err := sessionstore.ReadConfirmation(answer)
	if err != nil {
		return nil, err
	}
	who := turn.Events()[0].AnsweredBy()
	approval.By = who.ID
	approval.Staff = w.Staff && who.Staff
	if w.Staff && !who.Staff {
		// The store refuses such an answer, but an earlier release that shares it does not.
		approval = sessionstore.Confirmation{Reason: "Only staff can approve this call, and they have not."}
	}
	call.Approval = &approval
	call.justAnswered = true
	call.mayHaveRun = turn.Resumed() && !inside.Of(turn).Unstarted(w.AnswerID)
	if approval.Confirmed && !call.mayHaveRun {
		call.approvedBy = w.AnswerID
	}
	return call, nil
}

// runDue runs the calls that takeDueCalls returned.
func (a *LLM) runDue(ctx context.Context, inv *Invocation, tools toolbox, due []*Call) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := inv.startApproved(tools, due); err != nil {
		return err
	}
	return a.runCalls(ctx, inv, tools, due)
}

// startApproved has the store mark the approved calls as started, so that a resume knows that they may have run.
// If it fails, no call has started, and the approvals remain valid for another attempt.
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
	return inside.Of(inv.attempt.turn).StartApproved(questionIDs)
}
