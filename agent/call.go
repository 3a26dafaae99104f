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
	"github.com/hearth/hearth/sessionstore"
)

// A Call is one call of a function.
//
// The calls of one reply run concurrently, yet State ends as if they had run in
// order: a call's first touch of State waits for the earlier calls to return. Do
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
	// Approval is the user's consent, if they were asked for it.
	Approval *sessionstore.Confirmation
	// Actions go in the event that carries the result.
	Actions sessionstore.Actions

	*callState
}

type callState struct {
	inv *Invocation
	// stored is the call as the model made it, and seq and index are its place in the log.
	stored   *genai.FunctionCall
	seq      int64
	index    int
	function *Function
	// agent is the one whose model made the call.
	agent *LLM
	// inDoubt says that an earlier attempt at the turn may have begun the call.
	mayHaveRun bool
	// approvedBy is the id of the question whose answer lets the call start, if it had to wait for one.
	approvedBy string
	// catchUp waits for the earlier calls of the reply, and commits what they did.
	catchUp func() error

	// With none of the following set, the turn's end cut the call short. An error
	// for its result would tell the model that it did not take effect.
	result    map[string]any
	grounding *genai.GroundingMetadata
	// pending says that the client will send a result.
	pending bool
	// question is what the user must first approve, and paused is what an agent within the call left when it paused.
	question *sessionstore.Confirmation
	paused   *batch
	// failure is that of an agent within the call, and so of the turn.
	failure error
	// unanswered is the ErrorCode with which an agent within the call left an output key unset.
	noAnswerCode string

	// returned says that the fields above are final, and taken that the result is in an event. The call's group guards both.
	returned, inEvent bool
}

// A callPlace orders calls as the model made them. The zero value comes before any call.
type callPlace struct {
	// Seq is that of the model's reply.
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

// replyAt returns the place, among the turn's events, of the reply whose calls the step is running, or -1.
func (inv *Invocation) replyIndex() int {
	return slices.IndexFunc(inv.attempt.turn.Events(), func(e *sessionstore.Event) bool { return e.ID == inv.progress.ReplyID })
}

// openCalls returns the calls of the step's stored reply that have no stored result.
func (inv *Invocation) openCalls() ([]*Call, error) {
	at := inv.replyIndex()
	events := inv.attempt.turn.Events()
	if at < 0 {
		return nil, fmt.Errorf("%w: the turn's checkpoint names an event that it does not have", sessionstore.ErrFormat)
	}
	answered := map[string]bool{}
	for _, later := range events[at+1:] {
		if inv.wrote(later) {
			for _, result := range later.Results() {
				answered[result.ID] = true
			}
		}
	}
	var calls []*Call
	for i, stored := range events[at].Calls() {
		if answered[stored.ID] {
			continue
		}
		call, err := inv.newCall(events[at], i)
		if err != nil {
			return nil, err
		}
		calls = append(calls, call)
	}
	return calls, nil
}

// newCall prepares one of a stored reply's calls.
func (inv *Invocation) newCall(reply *sessionstore.Event, index int) (*Call, error) {
	if index >= len(reply.Calls()) {
		return nil, fmt.Errorf("%w: the turn's checkpoint names a call that it does not have", sessionstore.ErrFormat)
	}
	stored := reply.Calls()[index]
	call := &Call{
		Turn: inv.Turn, ID: stored.ID, Name: stored.Name, Key: fmt.Sprintf("%s-%d", reply.ID, index),
		callState: &callState{inv: inv, stored: stored, seq: reply.Seq, index: index},
	}
	err := jsonx.Convert(stored.Args, &call.Args)
	if call.Args == nil {
		call.Args = map[string]any{}
	}
	return call, err
}

// repeatable reports whether a call that may have begun can begin again. One that must first be approved has not.
func (c *Call) repeatable() bool {
	return c.function != nil && (c.function.Idempotent || c.function.RequireApproval && c.Approval == nil)
}

// runCall runs a call between its callbacks, and notes what came of it.
func (a *LLM) runCall(ctx context.Context, call *Call, tools toolbox) {
	err := call.attempt.catchPanic(ctx, "a callback of tool "+call.Name, func() (err error) {
		call.result, err = a.resultOf(ctx, call, tools)
		return err
	})
	if err == nil {
		return
	}
	call.State.takeChanges()
	call.Actions, call.result, call.pending = sessionstore.Actions{}, nil, false
	if needed, ok := errors.AsType[approvalNeeded](err); ok {
		call.question = &sessionstore.Confirmation{Hint: string(needed)}
	} else if ctx.Err() == nil && call.paused == nil && call.failure == nil {
		call.result = errorResult(err)
	}
}

func (a *LLM) resultOf(ctx context.Context, call *Call, tools toolbox) (result map[string]any, err error) {
	for _, callback := range a.BeforeTool {
		if result, err = callback(ctx, call); err != nil {
			return nil, err
		} else if result != nil {
			break
		}
	}
	if result == nil {
		result, err = runFunction(ctx, call, tools)
		_, asks := errors.AsType[approvalNeeded](err)
		switch {
		case err != nil && (asks || ctx.Err() != nil || call.paused != nil || call.failure != nil):
			return nil, err
		case err != nil:
			result = errorResult(err)
		case result == nil:
			return nil, nil
		}
	}
	for _, callback := range a.AfterTool {
		if replacement, err := callback(ctx, call, result); err != nil {
			return nil, err
		} else if replacement != nil {
			result = replacement
			break
		}
	}
	if name := call.Actions.TransferToAgent; name != "" && pathTo(call.inv.root, name) == nil {
		return nil, fmt.Errorf("the tool ran, but there is no agent named %q to transfer to", name)
	}
	return checkedResult(result)
}

// runFunction returns no result only for a long-running function that has none yet.
func runFunction(ctx context.Context, call *Call, tools toolbox) (result map[string]any, err error) {
	function := call.function
	if function == nil {
		var names []string
		for _, known := range tools {
			names = append(names, known.Name)
		}
		return nil, fmt.Errorf("there is no tool named %q; the tools are: %s", call.Name, strings.Join(names, ", "))
	}
	if function.schema != nil {
		if err := checkValue(function.schema, call.Args); err != nil {
			return nil, fmt.Errorf("bad arguments: %w", err)
		}
	}
	if function.RequireApproval && call.Approval == nil {
		return nil, AskApproval(fmt.Sprintf("Approve the call of %s?", call.Name))
	}
	ctx, work := observe.Tool.Start(ctx, function.Name)
	defer func() { work.End(observe.Outcome(err)) }()
	own := *call
	own.State = call.State.layer()
	err = call.attempt.catchPanic(ctx, "tool "+call.Name, func() (err error) {
		result, err = function.Run(ctx, &own)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := call.State.merge(own.State.takeChanges()); err != nil {
		return nil, err
	}
	call.Actions, call.pending = own.Actions, function.LongRunning
	if call.pending && conversation.SaysNothing(result) {
		return nil, nil // A long-running call has begun, and has no report yet.
	}
	return conversation.FillEmptyResult(result), nil
}

// checkedResult returns a copy that the store is sure to take, so that one bad result does not cost the others theirs.
func checkedResult(result map[string]any) (map[string]any, error) {
	data, err := jsonx.Marshal(result)
	if err == nil && jsonx.Depth(data) > sessionstore.MaxDepth {
		return nil, fmt.Errorf("the tool ran, but its result has more than %d levels of nesting", sessionstore.MaxDepth)
	}
	if err != nil {
		return nil, fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	return asObject(json.RawMessage(data))
}

func errorResult(err error) map[string]any { return map[string]any{"error": err.Error()} }
