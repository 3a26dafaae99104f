package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/sessionstore"
)

const (
	// maxParallelCalls bounds the goroutines and connections that one reply can ask for.
	maxParallelCalls = 32
	// resultDelay is the longest that a result waits for the slower calls of its reply. Calls that
	// end close together then share one commit, and a crash or a cancel takes no older result with it.
	resultDelay = 250 * time.Millisecond
)

// A callGroup is calls that run together.
type callGroup struct {
	agent *LLM
	inv   *Invocation
	calls []*Call
	// news is signalled when a call has returned.
	returned chan struct{}
	// hadResults says that an earlier attempt stored results, which the model has not seen yet.
	hadResults bool

	// busy guards inv and the fields below while the calls run. It is held over commits, which a fake clock cannot wait out on a mutex.
	mutex chan struct{}
	// lost is the error of a commit that held some of the results.
	commitErr error
	final     finalResult
}

func (g *callGroup) lock() { g.mutex <- struct{}{} }

func (g *callGroup) unlock() { <-g.mutex }

// runCalls runs calls and commits their results. Of those that may already have run, only idempotent ones run now.
func (a *LLM) runCalls(ctx context.Context, inv *Invocation, tools toolbox, calls []*Call) error {
	g := &callGroup{agent: a, inv: inv, calls: calls, returned: make(chan struct{}, 1), mutex: make(chan struct{}, 1)}
	stored := inv.storedResults()
	g.final = a.restoreFinalResult(stored)
	g.hadResults = slices.ContainsFunc(stored, func(e *sessionstore.Event) bool { return len(e.Results()) > 0 })
	allDone := make(chan struct{})
	go func() {
		defer close(allDone)
		g.runAll(ctx, tools)
	}()
	g.storeEarlyResults(ctx, allDone)
	if g.commitErr != nil {
		return g.commitErr
	}
	return g.finish(ctx)
}

// storedResults returns the events that an earlier attempt stored for the calls that are about to go on, oldest first.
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

// runAll returns when every call has. Each call's done channel is closed
// once it and all before it have returned, and is the next one's ready channel.
func (g *callGroup) runAll(ctx context.Context, tools toolbox) {
	slots := make(chan struct{}, maxParallelCalls)
	earlierDone := make(chan struct{})
	close(earlierDone)
	for _, call := range g.calls {
		slots <- struct{}{}
		ready, done := earlierDone, make(chan struct{})
		earlierDone = done
		call.function, call.agent = tools.find(call.Name), g.agent
		call.State = g.stateAfter(ready)
		call.catchUp = sync.OnceValue(func() error {
			<-ready
			return g.storeReturned()
		})
		go func() {
			defer close(done)
			g.runOne(ctx, call, tools)
			<-slots
			g.noteReturn(call)
			<-ready
		}()
	}
	<-earlierDone
}

func (g *callGroup) runOne(ctx context.Context, call *Call, tools toolbox) {
	switch {
	case call.Approval != nil && !call.Approval.Confirmed:
		call.result = map[string]any{"error": "the user declined this call, and it did not run"}
	case call.mayHaveRun && !call.repeatable():
		call.result = sessionstore.InterruptedResult()
		call.pending = call.function != nil && call.function.LongRunning
	default:
		g.agent.runCall(ctx, call, tools)
	}
	// Its result so far says that it waits for approval, which must not stand.
	if call.pending && call.result == nil && call.Approval != nil {
		call.result = history.StartedResult()
	}
}

// stateAfter returns a call's own State, whose first touch waits for the earlier calls.
func (g *callGroup) stateAfter(earlierDone <-chan struct{}) *State {
	return &State{wasLost: g.inv.State.wasLost, source: func() stateSnapshot {
		<-earlierDone
		// This may wait for other agents, so it comes before the lock.
		g.inv.beforeState()
		// While a commit is on its way, its changes are neither pending nor stored.
		g.lock()
		defer g.unlock()
		return g.inv.State.current()
	}}
}

// noteReturn makes a call's result and its changes to State ready to be stored together.
// A call that has any changes has waited for the earlier ones, so changes are merged in order.
func (g *callGroup) noteReturn(call *Call) {
	g.lock()
	defer g.unlock()
	if err := g.inv.State.merge(call.State.takeChanges()); err != nil {
		call.result = errorResult(err)
	}
	call.returned = true
	select {
	case g.returned <- struct{}{}:
	default:
	}
}

// storeEarlyResults commits the results that have waited too long for the others, until all calls are done.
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
		_ = g.storeReturned() // It is kept in lost, since the calls that still run must be waited for.
	}
}

// storeReturned commits the results so far, unless that would be all of them, which are left to finish.
func (g *callGroup) storeReturned() error {
	g.lock()
	defer g.unlock()
	running := slices.ContainsFunc(g.calls, func(call *Call) bool { return !call.returned })
	if g.commitErr == nil && running {
		g.final.keyIsSet = g.final.keyIsSet || g.inv.State.changed(g.agent.OutputKey)
		g.commitErr = g.inv.commit(g.takeResults())
	}
	return g.commitErr
}

// takeResults returns an event, or nil, with the results that are not stored yet. It notes them in the step.
func (g *callGroup) takeResults() *sessionstore.Event {
	event, step := &sessionstore.Event{}, &g.inv.progress
	for _, call := range g.calls {
		hasOutcome := call.returned && (call.result != nil || call.pending)
		if !hasOutcome || call.inEvent {
			continue
		}
		call.inEvent = true
		step.stopWaiting(call.seq, call.index)
		if call.pending {
			step.startWaiting(call, forResult, call.ID)
		}
		if call.result == nil {
			continue
		}
		addResult(event, call, call.result)
		g.final.add(call, event)
		step.noteTransfer(call)
		step.NoAnswerCode = cmp.Or(step.NoAnswerCode, call.noAnswerCode)
		event.Grounding = withSources(event.Grounding, call.grounding)
		event.Actions.TransferToAgent = cmp.Or(call.Actions.TransferToAgent, event.Actions.TransferToAgent)
		event.Actions.Escalate = event.Actions.Escalate || call.Actions.Escalate
	}
	if event.Content == nil {
		return nil
	}
	return event
}

// noteTransfer records where a call's result sends the conversation. The last call decides, whichever is stored last.
func (s *agentProgress) noteTransfer(call *Call) {
	if call.Actions.TransferToAgent == "" || call.logPlace().before(s.TransferBy) {
		return
	}
	s.Transfer = call.Actions.TransferToAgent
	s.TransferBy = call.logPlace()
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
	inv, event := g.inv, g.takeResults()
	var blocked []*Call
	var failure error
	news := g.hadResults
	for _, call := range g.calls {
		news = news || call.result != nil
		switch {
		case call.question != nil || call.paused != nil:
			blocked = append(blocked, call)
		case call.result == nil && !call.pending:
			failure = cmp.Or(failure, call.failure, context.Cause(ctx))
		}
	}
	if failure == nil {
		inv.progress.TransferBy = callPlace{} // A call that is approved later still overrules these.
	}
	if failure != nil || len(blocked) > 0 {
		if err := cmp.Or(inv.commit(event), failure); err != nil {
			return err
		}
		return inv.holdQuestions(blocked)
	}
	inv.progress.ReplyID = ""
	switch waiting := len(inv.progress.Waits) > 0; {
	case waiting:
		inv.progress.Idle = g.final.exists || !news
	case g.final.exists && inv.progress.Transfer == "":
		return g.endOnResult(event)
	}
	return inv.commit(event)
}

// endOnResult makes a result the agent's answer.
func (g *callGroup) endOnResult(event *sessionstore.Event) error {
	inv := g.inv
	if err := g.agent.setOutputFromResult(inv, g.final); err != nil {
		// The tools have run, so their results are stored whatever becomes of the key.
		return errors.Join(fmt.Errorf("the output key of %s: %w", inv.Agent, err), inv.commit(event))
	}
	if inv.progress.NoAnswerCode != "" {
		return inv.commit(event)
	}
	inv.progress.Stage = answered
	return inv.hold(event)
}
