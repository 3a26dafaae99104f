package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/sessionstore"
)

// This file runs the calls of one reply concurrently, and stores their results. The calls' changes
// to State are merged in the order of the calls, and a result does not wait long for a slower call.

const (
	// maxParallelCalls bounds the goroutines and connections that one reply can ask for.
	maxParallelCalls = 32
	// resultDelay is the longest that a result waits for the slower calls of its reply. Calls that end
	// close together share one commit, and a crash or a cancel cannot lose a result that is older than this.
	resultDelay = 250 * time.Millisecond
)

// A callGroup is calls that run together.
type callGroup struct {
	agent *LLM
	inv   *Invocation
	calls []*Call
	// returned is signalled when a call has returned.
	returned chan struct{}
	// hadResults says that an earlier attempt stored results, which the model has not seen yet.
	hadResults bool

	// mutex guards inv and the fields below while the calls run. It is a channel because it is held
	// during commits, and a test's fake clock does not advance while a goroutine waits on a sync.Mutex.
	mutex chan struct{}
	// commitErr is the error of a commit that held some of the results.
	commitErr error
	final     finalResult
}

func (g *callGroup) lock() { g.mutex <- struct{}{} }

func (g *callGroup) unlock() { <-g.mutex }

// runCalls runs calls and commits their results. A call that may already have run is run again only if that is safe.
func (a *LLM) runCalls(ctx context.Context, inv *Invocation, tools toolbox, calls []*Call) error {
	stored := inv.storedResults()
	hasResults := func(event *sessionstore.Event) bool { return len(event.Results()) > 0 }
	group := &callGroup{
		agent:      a,
		inv:        inv,
		calls:      calls,
		returned:   make(chan struct{}, 1),
		hadResults: slices.ContainsFunc(stored, hasResults),
		mutex:      make(chan struct{}, 1),
		final:      a.restoreFinalResult(stored),
	}

	allDone := make(chan struct{})
	go func() {
		defer close(allDone)
		group.runAll(ctx, tools)
	}()
	group.storeEarlyResults(ctx, allDone)
	if group.commitErr != nil {
		return group.commitErr
	}
	return group.finish(ctx)
}

// storedResults returns the events that an earlier attempt stored after the agent's last reply with calls, oldest first.
func (inv *Invocation) storedResults() []*sessionstore.Event {
	if !inv.attempt.turn.Resumed() {
		return nil
	}
	var stored []*sessionstore.Event
	for _, event := range inv.attempt.turn.Events() {
		if !inv.wrote(event) {
			continue
		}
		if len(event.Calls()) > 0 {
			stored = nil // What came before this reply belongs to other calls.
			continue
		}
		stored = append(stored, event)
	}
	return stored
}

// runAll runs each call on a goroutine, and returns when all have returned.
//
// The calls form a chain of channels. A call's done channel is closed once that call and
// all before it have returned, and it serves as the next call's earlierDone.
func (g *callGroup) runAll(ctx context.Context, tools toolbox) {
	slots := make(chan struct{}, maxParallelCalls)
	lastDone := make(chan struct{})
	close(lastDone)
	contextOf := tap.Fork(ctx)
	for i, call := range g.calls {
		slots <- struct{}{}
		earlierDone := lastDone
		done := make(chan struct{})
		lastDone = done

		call.function = tools.find(call.Name)
		call.agent = g.agent
		call.State = g.stateAfter(earlierDone)
		call.catchUp = sync.OnceValue(func() error {
			<-earlierDone
			return g.storeReturned()
		})
		go func() {
			defer close(done)
			g.runOne(contextOf(i), call, tools)
			<-slots
			if tap.IsOn(ctx) {
				<-earlierDone // An evaluation stores results in the order of their calls, however long each takes.
			}
			g.noteReturn(call)
			<-earlierDone
		}()
	}
	<-lastDone
}

// runOne gives a call its outcome. It runs the call, unless the user declined it or a second run could do harm.
func (g *callGroup) runOne(ctx context.Context, call *Call, tools toolbox) {
	if call.justAnswered {
		call.tellApproval(ctx)
	}
	declined := call.Approval != nil && !call.Approval.Confirmed
	switch {
	case declined:
		call.result = call.declinedResult()
	case call.mayHaveRun && !call.repeatable():
		call.result = sessionstore.InterruptedResult()
		call.pending = call.function != nil && call.function.LongRunning
	default:
		g.agent.runCall(ctx, call, tools)
	}

	startedSilently := call.pending && call.result == nil
	if startedSilently && call.Approval != nil {
		// Give the call a new result, because its stored one still says that it waits for approval.
		call.result = history.StartedResult()
	}
	// A result that is the agent's answer is left as it is, since an output key or a caller may depend on its shape.
	goesToModel := call.result != nil && !call.Actions.SkipSummarization
	if goesToModel && call.justAnswered && call.Approval.Reason != "" {
		call.result[reasonKey] = call.Approval.Reason
	}
}

// stateAfter returns a call's own State, whose first use waits for the earlier calls.
func (g *callGroup) stateAfter(earlierDone <-chan struct{}) *State {
	source := func() stateSnapshot {
		<-earlierDone
		// Call beforeState before taking the lock, since it may wait for other agents.
		g.inv.beforeState()
		// Wait out any commit, because its changes are neither pending nor stored while it is on its way.
		g.lock()
		defer g.unlock()
		return g.inv.State.current()
	}
	return g.inv.State.over(source)
}

// noteReturn makes a call's result and its changes to State ready to be stored together.
// Changes are merged in order, because a call that has any has waited for the earlier calls.
func (g *callGroup) noteReturn(call *Call) {
	g.lock()
	defer g.unlock()
	changes := call.State.takeChanges()
	if err := g.inv.State.merge(changes); err != nil {
		call.result = errorResult(err)
	}
	call.returned = true
	select {
	case g.returned <- struct{}{}:
	default: // A signal is waiting already.
	}
}

// storeEarlyResults commits each result that has waited resultDelay for the others. It returns when all calls are done.
func (g *callGroup) storeEarlyResults(ctx context.Context, allDone <-chan struct{}) {
	if len(g.calls) == 1 {
		<-allDone
		return
	}
	for {
		select {
		case <-allDone:
			return
		case <-g.returned:
		}
		select {
		case <-allDone:
			return
		case <-time.After(resultDelay):
		case <-ctx.Done():
		}
		// Go on after an error, to wait for the calls that still run. The error stays in commitErr.
		_ = g.storeReturned()
	}
}

// storeReturned commits the results so far. If every call has returned, it leaves the results to callGroup.finish.
func (g *callGroup) storeReturned() error {
	g.lock()
	defer g.unlock()
	anyRunning := slices.ContainsFunc(g.calls, func(call *Call) bool { return !call.returned })
	if g.commitErr != nil || !anyRunning {
		return g.commitErr
	}
	if g.inv.State.changed(g.agent.OutputKey) {
		g.final.keyIsSet = true
	}
	event := g.takeResults()
	g.commitErr = g.inv.commit(event)
	return g.commitErr
}

// takeResults returns an event with the results that are not in an event yet, or nil if there are none.
// It notes in the agent's progress what follows from those results.
func (g *callGroup) takeResults() *sessionstore.Event {
	event := &sessionstore.Event{}
	progress := &g.inv.progress
	for _, call := range g.calls {
		hasOutcome := call.returned && (call.result != nil || call.pending)
		if !hasOutcome || call.inEvent {
			continue
		}
		call.inEvent = true
		progress.stopWaiting(call.seq, call.index)
		if call.pending {
			progress.startWaiting(call, forResult, call.ID)
		}
		if call.result == nil {
			continue
		}

		addResult(event, call, call.result)
		call.markPrivateError(event)
		g.final.add(call, event)
		progress.noteTransfer(call)
		if progress.NoAnswerCode == "" {
			progress.NoAnswerCode = call.noAnswerCode
		}
		event.Grounding = withSources(event.Grounding, call.grounding)
		if call.Actions.TransferToAgent != "" {
			event.Actions.TransferToAgent = call.Actions.TransferToAgent
		}
		if call.Actions.Escalate {
			event.Actions.Escalate = true
		}
	}
	if event.Content == nil {
		return nil
	}
	return event
}

// noteTransfer records where a call's result sends the conversation. If several calls
// transfer, the one that the model made last decides, in whatever order the results are stored.
func (p *agentProgress) noteTransfer(call *Call) {
	if call.Actions.TransferToAgent == "" || call.logPlace().before(p.TransferBy) {
		return
	}
	p.Transfer = call.Actions.TransferToAgent
	p.TransferBy = call.logPlace()
}

// addResult adds a function response for a call to an event.
func addResult(event *sessionstore.Event, call *Call, result map[string]any) {
	if event.Content == nil {
		event.Content = &genai.Content{Role: genai.RoleUser}
	}
	response := &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: result}
	event.Content.Parts = append(event.Content.Parts, &genai.Part{FunctionResponse: response})
}

// finish stores the last results once every call has returned, and sets what the agent does next.
func (g *callGroup) finish(ctx context.Context) error {
	inv := g.inv
	event := g.takeResults()

	blocked, failure := g.unfinished(ctx)
	if failure != nil {
		// Store the results of the other calls, since those have taken effect.
		if err := inv.commit(event); err != nil {
			return err
		}
		return failure
	}

	// Forget which call transferred, so that a call which is approved later can still overrule it.
	inv.progress.TransferBy = callPlace{}
	if len(blocked) > 0 {
		if err := inv.commit(event); err != nil {
			return err
		}
		return inv.holdQuestions(blocked)
	}

	inv.progress.ReplyID = ""
	if inv.progress.waiting() {
		inv.progress.Idle = g.final.exists || !g.hasNewResults()
		return inv.commit(event)
	}
	if g.final.exists && inv.progress.Transfer == "" {
		return g.endOnResult(event)
	}
	return inv.commit(event)
}

// unfinished returns the calls that cannot go on until the client answers. If a call
// failed the turn or was cut short, it also returns the cause for the first such call.
func (g *callGroup) unfinished(ctx context.Context) (blocked []*Call, failure error) {
	for _, call := range g.calls {
		if call.question != nil || call.paused != nil {
			blocked = append(blocked, call)
			continue
		}
		lacksOutcome := call.result == nil && !call.pending
		if !lacksOutcome || failure != nil {
			continue
		}
		failure = call.failure
		if failure == nil {
			failure = context.Cause(ctx)
		}
	}
	return blocked, failure
}

// hasNewResults reports whether there is a result that the model has not seen.
func (g *callGroup) hasNewResults() bool {
	return g.hadResults || slices.ContainsFunc(g.calls, func(call *Call) bool { return call.result != nil })
}

// endOnResult makes a result the agent's answer, so that the model is not asked again.
func (g *callGroup) endOnResult(event *sessionstore.Event) error {
	inv := g.inv
	if err := g.agent.setOutputFromResult(inv, g.final); err != nil {
		// Store the results even so, because the tools have run.
		commitErr := inv.commit(event)
		return errors.Join(fmt.Errorf("the output key of %s: %w", inv.Agent, err), commitErr)
	}
	if inv.progress.NoAnswerCode != "" {
		// LLM.converse ends the agent with this code.
		return inv.commit(event)
	}
	inv.progress.Stage = answered
	return inv.hold(event)
}
