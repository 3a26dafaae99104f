package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// maxParallelCalls bounds the goroutines and connections that one reply can ask for.
const maxParallelCalls = 32

// A callGroup is calls that run together.
type callGroup struct {
	agent *LLM
	inv   *Invocation
	calls []*Call
	// stored counts the calls at the front whose results are in an event.
	stored int
	// lastWord says that a result is the agent's answer.
	lastWord bool
	// answer is that result, unless it only ends a loop.
	answer map[string]any
}

// runCalls runs calls and commits their results. Of those that may already have run, only idempotent ones run now.
func (a *LLM) runCalls(ctx context.Context, inv *Invocation, tools toolbox, calls []*Call) error {
	g := &callGroup{agent: a, inv: inv, calls: calls}
	slots := make(chan struct{}, maxParallelCalls)
	earlierDone := make(chan struct{})
	close(earlierDone)
	for i, call := range calls {
		slots <- struct{}{}
		ready, done := earlierDone, make(chan struct{})
		call.State, earlierDone = inv.State.layer(ready), done
		call.function, call.agent = tools.find(call.Name), a
		call.catchUp = sync.OnceValue(func() error {
			<-ready
			return inv.commit(g.results(i))
		})
		go func() {
			defer close(done)
			switch {
			case call.Approval != nil && !call.Approval.Confirmed:
				call.result = map[string]any{"error": "the user declined this call, and it did not run"}
			case call.inDoubt && !call.repeatable():
				call.result = sessionstore.InterruptedResult()
				call.pending = call.function != nil && call.function.LongRunning
			default:
				a.runCall(ctx, call, tools)
			}
			<-slots
			<-ready
			if err := inv.State.merge(call.State.take()); err != nil {
				call.result = errorResult(err)
			}
		}()
	}
	<-earlierDone
	return g.finish(ctx)
}

// repeatable reports whether a call that may have begun can begin again. One that must first be approved has not.
func (c *Call) repeatable() bool {
	return c.function != nil && (c.function.Idempotent || c.function.RequireApproval && c.Approval == nil)
}

// results returns an event, or nil, with the results of the first n calls that are not stored yet. It notes them in the step.
func (g *callGroup) results(n int) *sessionstore.Event {
	event, step := &sessionstore.Event{}, &g.inv.step
	for _, call := range g.calls[g.stored:n] {
		if call.result == nil && !call.pending {
			continue
		}
		step.stopWaiting(call.seq, call.index)
		if call.pending {
			step.startWaiting(call, forResult, call.ID)
		}
		if call.result == nil {
			continue
		}
		addResult(event, call, call.result)
		step.Unanswered = cmp.Or(step.Unanswered, call.unanswered)
		if call.Actions.SkipSummarization && !call.Actions.Escalate {
			g.answer = call.result
		}
		event.Grounding = withSources(event.Grounding, call.grounding)
		event.Actions.TransferToAgent = cmp.Or(call.Actions.TransferToAgent, event.Actions.TransferToAgent)
		event.Actions.Escalate = event.Actions.Escalate || call.Actions.Escalate
		event.Actions.SkipSummarization = event.Actions.SkipSummarization || call.Actions.SkipSummarization
	}
	g.stored, g.lastWord = n, g.lastWord || event.Actions.SkipSummarization
	if step.Transfer = cmp.Or(event.Actions.TransferToAgent, step.Transfer); event.Content == nil {
		return nil
	}
	return event
}

func addResult(event *sessionstore.Event, call *Call, result map[string]any) {
	if event.Content == nil {
		event.Content = &genai.Content{Role: genai.RoleUser}
	}
	event.Content.Parts = append(event.Content.Parts, &genai.Part{
		FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: result},
	})
}

func (g *callGroup) finish(ctx context.Context) error {
	inv, event := g.inv, g.results(len(g.calls))
	var blocked []*Call
	var failure error
	news := false
	for _, call := range g.calls {
		switch news = news || call.result != nil; {
		case call.question != nil || call.paused != nil:
			blocked = append(blocked, call)
		case call.result == nil && !call.pending:
			failure = cmp.Or(failure, call.failure, context.Cause(ctx))
		}
	}
	if failure != nil || len(blocked) > 0 {
		if err := cmp.Or(inv.commit(event), failure); err != nil {
			return err
		}
		return inv.holdQuestions(blocked)
	}
	inv.step.Calls = ""
	switch waiting := len(inv.step.Waits) > 0; {
	case waiting:
		inv.step.Idle = g.lastWord || !news
	case g.lastWord && inv.step.Transfer == "":
		return g.endOnResult(event)
	}
	return inv.commit(event)
}

// endOnResult makes a result the agent's answer.
func (g *callGroup) endOnResult(event *sessionstore.Event) error {
	inv := g.inv
	if err := g.agent.keepLastWord(inv, g.answer); err != nil {
		// The tools have run, so their results are stored whatever becomes of the key.
		return errors.Join(fmt.Errorf("the output key of %s: %w", inv.Agent, err), inv.commit(event))
	}
	if inv.step.Unanswered != "" {
		return inv.commit(event)
	}
	inv.step.Stage = answered
	return inv.hold(event)
}

// openCalls returns the calls of the step's stored reply that have no stored result.
func (inv *Invocation) openCalls() ([]*Call, error) {
	events := inv.run.turn.Events()
	at := slices.IndexFunc(events, func(e *sessionstore.Event) bool { return e.ID == inv.step.Calls })
	if at < 0 {
		// The reply is from an earlier turn of this work, which was cut short. The store has closed its calls.
		return nil, nil
	}
	answered := map[string]bool{}
	for _, later := range events[at+1:] {
		if later.Author == inv.Agent && later.Branch == inv.branch {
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
