package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/sessionstore"
)

// This file is one tool call: how it is made from a stored reply, and how it runs between its
// callbacks. It only notes the outcome on the Call. calls.go stores that outcome.

// A Call is one call of a function.
//
// The calls of one reply run concurrently, yet State ends as if they had run in
// order: a call's first use of State waits for the earlier calls to return. So do
// the slow work first. A result is stored without waiting long for slower calls.
type Call struct {
	Turn
	// ID is the model's id for the call.
	ID   string
	Name string
	Args map[string]any
	// Key is the same when a turn is resumed, and is never the key of another call
	// in any session. Pass it to the systems that the call changes.
	Key string
	// Approval is the consent of the user or of staff, if that was asked for. See ApprovedByStaff.
	Approval *sessionstore.Confirmation
	// Actions go in the event that carries the result.
	Actions sessionstore.Actions

	*callState
}

// callState is the private part of a Call. The copy of a Call that a function is given shares it.
type callState struct {
	inv *Invocation
	// stored is the call as the model made it. seq is the sequence number of its
	// reply, and index is its position among that reply's calls.
	stored *genai.FunctionCall
	seq    int64
	index  int
	// function is nil if the model called a tool that is not on offer.
	function *Function
	// agent is the agent whose model made the call.
	agent *LLM
	// mayHaveRun says that an earlier attempt at the turn may have begun the call.
	mayHaveRun bool
	// approvedBy is the id of the question whose answer lets the call start, if it had to wait for one.
	approvedBy string
	// justAnswered says that the turn's message has the answer that is in Approval.
	justAnswered bool
	// catchUp waits for the earlier calls of the reply, and commits what they did.
	catchUp func() error

	// The fields from result to noAnswerCode are the call's outcome. If none is set, the end of the turn cut the
	// call short. Such a call gets no error as its result, because that would tell the model that it had no effect.
	result    map[string]any
	grounding *genai.GroundingMetadata
	// pending says that the call is long-running, and that the client will send its result.
	pending bool
	// question is what must be approved before the call can run. Its Staff says who must do that.
	question *sessionstore.Confirmation
	// paused is what a nested agent, one that runs within the call, held when it paused.
	paused *batch
	// failure is an error that fails the turn instead of going to the model, such as that of a nested agent.
	failure error
	// noAnswerCode is the ErrorCode with which a nested agent left an output key unset.
	noAnswerCode string

	// privateWords is the text of an error that went into the result, and that an end user may not read.
	privateWords string

	// returned says that the outcome is final, and inEvent that it has been put in an event.
	// The lock of the call's group guards both.
	returned, inEvent bool
}

// A callPlace orders calls as the model made them. The zero value comes before any call.
type callPlace struct {
	// Seq is the sequence number of the model's reply.
	Seq   int64 `json:"seq"`
	Index int   `json:"index"`
}

func (c *Call) logPlace() callPlace { return callPlace{Seq: c.seq, Index: c.index} }

func (p callPlace) before(other callPlace) bool {
	if p.Seq != other.Seq {
		return p.Seq < other.Seq
	}
	return p.Index < other.Index
}

// replyIndex returns the index, among the turn's events, of the reply whose calls the agent is running, or -1.
func (inv *Invocation) replyIndex() int {
	isReply := func(event *sessionstore.Event) bool { return event.ID == inv.progress.ReplyID }
	return slices.IndexFunc(inv.attempt.turn.Events(), isReply)
}

// openCalls returns the calls of the agent's stored reply that have no stored result.
func (inv *Invocation) openCalls() ([]*Call, error) {
	at := inv.replyIndex()
	if at < 0 {
		return nil, fmt.Errorf("%w: the turn's checkpoint names an event that it does not have", sessionstore.ErrFormat)
	}
	events := inv.attempt.turn.Events()
	reply := events[at]

	hasResult := map[string]bool{}
	for _, later := range events[at+1:] {
		if !inv.wrote(later) {
			continue
		}
		for _, result := range later.Results() {
			hasResult[result.ID] = true
		}
	}

	var calls []*Call
	for i, stored := range reply.Calls() {
		if hasResult[stored.ID] {
			continue
		}
		call, err := inv.newCall(reply, i)
		if err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	return calls, nil
}

// newCall prepares one of a stored reply's calls. Its Args are a copy, which a callback may change.
func (inv *Invocation) newCall(reply *sessionstore.Event, index int) (*Call, error) {
	if index >= len(reply.Calls()) {
		return nil, fmt.Errorf("%w: the turn's checkpoint names a call that it does not have", sessionstore.ErrFormat)
	}
	stored := reply.Calls()[index]
	call := &Call{
		Turn:      inv.Turn,
		ID:        stored.ID,
		Name:      stored.Name,
		Key:       fmt.Sprintf("%s-%d", reply.ID, index),
		callState: &callState{inv: inv, stored: stored, seq: reply.Seq, index: index},
	}
	if err := jsonx.Convert(stored.Args, &call.Args); err != nil {
		return nil, err
	}
	if call.Args == nil {
		call.Args = map[string]any{}
	}
	return call, nil
}

// repeatable reports whether it is safe to run a call that an earlier attempt may have begun.
func (c *Call) repeatable() bool {
	if c.function == nil {
		return false
	}
	// A call that still lacks its approval cannot have begun.
	return c.function.Idempotent || c.lacksApproval()
}

// ApprovedByStaff reports whether staff were asked about the call, and agreed.
func (c *Call) ApprovedByStaff() bool {
	return c.Approval != nil && c.Approval.Confirmed && c.Approval.Staff
}

// lacksApproval reports whether the call's function requires an approval that has not been given.
func (c *Call) lacksApproval() bool {
	if c.function.RequireStaffApproval {
		return !c.ApprovedByStaff()
	}
	return c.function.RequireApproval && c.Approval == nil
}

// cutShort reports whether the call stopped because the turn is ending, pausing or failing.
// Its error is then not a result for the model.
func (c *Call) cutShort(ctx context.Context) bool {
	return ctx.Err() != nil || c.paused != nil || c.failure != nil
}

// runCall runs a call between its callbacks, and notes its outcome on the call.
func (a *LLM) runCall(ctx context.Context, call *Call, tools toolbox) {
	err := call.attempt.runner.catchPanic(ctx, "a callback of tool "+call.Name, func() (err error) {
		call.result, err = a.resultOf(ctx, call, tools)
		return err
	})
	if err == nil {
		return
	}

	// Drop all that the call and its callbacks did.
	call.State.takeChanges()
	call.Actions = sessionstore.Actions{}
	call.result = nil
	call.pending = false

	if needed, ok := errors.AsType[approvalNeeded](err); ok {
		call.question = &sessionstore.Confirmation{Hint: needed.hint, Staff: needed.ofStaff}
		return
	}
	if !call.cutShort(ctx) {
		call.keepPrivate(ctx, err)
		call.result = errorResult(err)
	}
}

// resultOf runs the before-tool callbacks, the function and the after-tool callbacks.
// It returns neither a result nor an error for a long-running call that has nothing to report yet.
func (a *LLM) resultOf(ctx context.Context, call *Call, tools toolbox) (map[string]any, error) {
	result, err := a.beforeTool(ctx, call)
	if err != nil {
		return nil, err
	}

	if result == nil {
		result, err = runFunction(ctx, call, tools)
		if err != nil {
			_, asksApproval := errors.AsType[approvalNeeded](err)
			if asksApproval || call.cutShort(ctx) {
				return nil, err
			}
			result, err = call.resultOfFailure(ctx, err)
			if err != nil {
				return nil, err
			}
		}
		if result == nil {
			return nil, nil
		}
	}

	result, err = a.afterTool(ctx, call, result)
	if err != nil {
		return nil, err
	}
	if name := call.Actions.TransferToAgent; name != "" && findAgent(call.inv.root, name) == nil {
		return nil, fmt.Errorf("the tool ran, but there is no agent named %q to transfer to", name)
	}
	return checkedResult(result)
}

// resultOfFailure returns the result of a call whose function failed: a plugin's, or else the error.
func (c *Call) resultOfFailure(ctx context.Context, failure error) (map[string]any, error) {
	result, err := c.answerToolError(ctx, failure)
	if result != nil || err != nil {
		return result, err
	}
	if isPrivate(failure) {
		c.keepPrivate(ctx, failure)
	}
	return errorResult(failure), nil
}

// beforeTool runs the before-tool callbacks, and returns the result that one gives in the function's place, or nil.
func (a *LLM) beforeTool(ctx context.Context, call *Call) (map[string]any, error) {
	for _, callback := range slices.Concat(call.attempt.runner.plugins().beforeTool, a.BeforeTool) {
		result, err := callback(ctx, call)
		if err != nil {
			return nil, err
		}
		if result != nil {
			return result, nil
		}
	}
	return nil, nil
}

// afterTool runs the after-tool callbacks, and returns the result or its replacement.
func (a *LLM) afterTool(ctx context.Context, call *Call, result map[string]any) (map[string]any, error) {
	for _, callback := range slices.Concat(call.attempt.runner.plugins().afterTool, a.AfterTool) {
		replacement, err := callback(ctx, call, result)
		if err != nil {
			return nil, err
		}
		if replacement != nil {
			return replacement, nil
		}
	}
	return result, nil
}

// runFunction checks a call and runs its function. The result is nil only for a long-running call that has no report yet.
func runFunction(ctx context.Context, call *Call, tools toolbox) (result map[string]any, err error) {
	if err := call.checkRunnable(tools); err != nil {
		return nil, err
	}
	function := call.function
	ctx, work := observe.Tool.Start(ctx, function.Name)
	defer func() { work.End(observe.Outcome(err)) }()

	// Give the function a copy of the call, so that its changes to State and Actions can be dropped if it fails.
	trial := *call
	trial.State = call.State.layer()
	if handler, ok := tap.From[interceptor](ctx); ok {
		result, err = trial.runThrough(ctx, handler)
	} else {
		result, err = trial.runOwn(ctx)
	}
	if err != nil {
		return nil, err
	}

	changes := trial.State.takeChanges()
	if err := call.State.merge(changes); err != nil {
		return nil, err
	}
	call.Actions = trial.Actions
	call.pending = function.LongRunning
	if call.pending && conversation.SaysNothing(result) {
		return nil, nil
	}
	return conversation.FillEmptyResult(result), nil
}

// runOwn runs the call's own function.
func (c *Call) runOwn(ctx context.Context) (result map[string]any, err error) {
	err = c.attempt.runner.catchPanic(ctx, "tool "+c.Name, func() (err error) {
		result, err = c.function.Run(ctx, c)
		return err
	})
	return result, err
}

// checkRunnable returns an error unless the call's function exists, its arguments fit, and it has any approval that it needs.
func (c *Call) checkRunnable(tools toolbox) error {
	if c.function == nil {
		var names []string
		for _, known := range tools {
			names = append(names, known.Name)
		}
		return fmt.Errorf("there is no tool named %q; the tools are: %s", c.Name, strings.Join(names, ", "))
	}
	if c.function.schema != nil {
		if err := checkValue(c.function.schema, c.Args); err != nil {
			return fmt.Errorf("bad arguments: %w", err)
		}
	}
	if c.lacksApproval() {
		return approvalNeeded{hint: fmt.Sprintf("Approve the call of %s?", c.Name), ofStaff: c.function.RequireStaffApproval}
	}
	return nil
}

// checkedResult returns a copy of a result that the store is sure to accept. Results share an
// event, so one that the store refused would take the others with it.
func checkedResult(result map[string]any) (map[string]any, error) {
	data, err := jsonx.Marshal(result)
	if err != nil {
		return nil, fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	if jsonx.Depth(data) > sessionstore.MaxDepth {
		return nil, fmt.Errorf("the tool ran, but its result has more than %d levels of nesting", sessionstore.MaxDepth)
	}
	return asObject(json.RawMessage(data))
}

// errorResult returns the result that tells the model of an error.
func errorResult(err error) map[string]any { return map[string]any{"error": err.Error()} }
