package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/agent/internal/private"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
)

// This file is the inside of a turn: what its agents share, the checkpoint that says how
// far they have come, and the commits that store their events with that checkpoint.
// An agent's events reach the store only through attempt.commit and attempt.end.

// An attempt is one process's try at a turn. A turn that is resumed has a new attempt,
// which knows of the earlier ones only through the store.
type attempt struct {
	runner  *Runner
	request Request
	turn    *sessionstore.Turn
	// memorySearch is nil if the Runner has no Memory.
	memorySearch *memorySearch
	summary      *summaryJob
	// nestedEvents are the events of checkpoint.NestedSteps that have left the window. They are read before any agent runs.
	nestedEvents []*sessionstore.Event

	// endUser says that the turn has an end user's rights. It is set before any agent runs.
	endUser bool

	// outbox carries events to the caller's loop. outboxClosed is closed when nobody reads it any more.
	outbox       chan delivery
	outboxClosed chan struct{}

	// commitLock admits one commit at a time, so that events are yielded in the order of the log.
	commitLock chan struct{}
	// noMoreCommits, once set, is the error of every later commit. Either a commit's outcome is
	// unknown, so that a new checkpoint could be wrong, or the turn is ending. commitLock guards it.
	noMoreCommits error

	// mu guards the fields below.
	mu         sync.Mutex
	checkpoint checkpoint
	// temp holds the temp: keys, which live only as long as the attempt.
	temp stateSnapshot
	// lostTemp holds the digests of temp: keys that an earlier attempt set and this one has not.
	lostTemp map[string]bool
	// historyModel is the last model that was shown the session's history, and historyOverhead is
	// the View.Overhead of that request. A summary is sized for them.
	historyModel    Model
	historyOverhead int
	repairs         map[repairKey]*turnRepairs
}

func newAttempt(runner *Runner, request Request, turn *sessionstore.Turn, temp sessionstore.State, search *memorySearch) *attempt {
	return &attempt{
		runner:       runner,
		request:      request,
		turn:         turn,
		memorySearch: search,
		endUser:      request.EndUser,
		outbox:       make(chan delivery),
		outboxClosed: make(chan struct{}),
		commitLock:   make(chan struct{}, 1),
		temp:         stateSnapshot{values: temp},
		repairs:      map[repairKey]*turnRepairs{},
	}
}

// A checkpoint says how far a turn's agents have come. It is committed with the events that
// it accounts for, so a resume neither repeats nor skips any. Its JSON is stored.
type checkpoint struct {
	// Agents has an entry for each run of an agent, keyed by its path: "/plan#0/write#2"
	// is the third run of write within the first run of plan. The root's path is empty.
	Agents     map[string]agentProgress `json:"steps,omitempty"`
	ModelCalls int                      `json:"modelCalls,omitempty"`
	// TempDigests identifies the temp: keys that the turn has set.
	TempDigests []string `json:"temp,omitempty"`
	// FirstMessageSeq is the sequence number of the message that began the work. It is 0 until the work pauses.
	FirstMessageSeq int64 `json:"from,omitempty"`
	// NestedSteps is what agents that run as tools did before the work paused, oldest first.
	NestedSteps []nestedStep `json:"toolSteps,omitempty"`
	// Rights are the least that any turn of the work has had. A release without this field drops it.
	Rights rights `json:"rights,omitempty"`
}

// rights say whose work a turn does. The values are stored.
type rights string

const (
	endUserRights rights = "user"
	trustedRights rights = "trusted"
)

// An agentProgress says how far one run of one agent has come.
type agentProgress struct {
	Stage stage `json:"stage,omitempty"`
	// PluginsRan says that the plugins' before-agent hooks have run. A release without this field drops it, and they run again.
	PluginsRan bool `json:"pluginsRan,omitempty"`
	// CommitPoints is how many calls of Invocation.commitOnce are done. A resume skips that many.
	CommitPoints int `json:"passed,omitempty"`
	// ReplyID is the id of the model's reply whose tool calls are being run.
	ReplyID string `json:"calls,omitempty"`
	// Waits are the agent's calls that wait for the client.
	Waits []wait `json:"waits,omitempty"`
	// Idle says that the model has nothing to add until a wait ends.
	Idle bool `json:"idle,omitempty"`
	// Transfer names the agent that takes over the conversation.
	Transfer string `json:"transfer,omitempty"`
	// Relay says that the agent in Transfer had the conversation already, so this agent only passes the message on.
	Relay bool `json:"relay,omitempty"`
	// TransferBy is the call that set Transfer. It is kept while other calls of the same reply have yet to end.
	TransferBy callPlace `json:"transferBy,omitzero"`
	// Escalated says that this agent, or one that it ran, gave an event with Actions.Escalate.
	Escalated bool `json:"escalated,omitempty"`
	// NoAnswerCode is the ErrorCode that says why the agent has no answer.
	NoAnswerCode string `json:"unanswered,omitempty"`
}

// waiting reports whether any of the agent's calls waits for the client.
func (p *agentProgress) waiting() bool { return len(p.Waits) > 0 }

// mustPause reports whether the agent must stop until an answer comes. If it waits only
// for long-running results, its model may go on, unless that has nothing to add or has transferred.
func (p *agentProgress) mustPause() bool {
	if !p.waiting() {
		return false
	}
	blocksModel := func(w wait) bool { return w.For != forResult }
	return p.Idle || p.Transfer != "" || slices.ContainsFunc(p.Waits, blocksModel)
}

// A stage is the last part of an agent's run that is done. The values are stored.
type stage int

const (
	// started means that the before-agent callbacks have run.
	started stage = iota + 1
	// answered means that only the after-agent callbacks are left.
	answered
	finished
)

// with returns a copy of the checkpoint that includes newer progress. It drops the entries
// of agents that ran within a finished one, since a resume skips that agent as a whole.
func (c checkpoint) with(newer map[string]agentProgress) checkpoint {
	merged := map[string]agentProgress{}
	maps.Copy(merged, c.Agents)
	maps.Copy(merged, newer)
	for path, progress := range newer {
		if progress.Stage == finished {
			maps.DeleteFunc(merged, func(inner string, _ agentProgress) bool { return strings.HasPrefix(inner, path+"/") })
		}
	}
	c.Agents = merged
	return c
}

// A batch is events, and the progress that goes with them, that wait to be committed together.
type batch struct {
	events []*sessionstore.Event
	// progress is keyed by path, as checkpoint.Agents is.
	progress map[string]agentProgress
	// runs are the changes to the session's runs that go with the events.
	runs []sessionstore.RunChange
}

func (b *batch) add(other batch) {
	b.events = append(b.events, other.events...)
	b.runs = append(b.runs, other.runs...)
	if b.progress == nil {
		b.progress = map[string]agentProgress{}
	}
	maps.Copy(b.progress, other.progress)
}

// restore loads the checkpoint that an earlier attempt, or the turn that paused, has left.
func (a *attempt) restore() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if stored := a.turn.Checkpoint(); stored != nil {
		if err := json.Unmarshal(stored, &a.checkpoint); err != nil {
			return fmt.Errorf("%w: the turn's checkpoint: %w", sessionstore.ErrFormat, err)
		}
	}
	if !a.hasCommitted() {
		// Any count belongs to an earlier turn of the same work, which was cut short.
		a.checkpoint.ModelCalls = 0
	}
	a.keepRights()
	a.lostTemp = map[string]bool{}
	for _, digest := range a.checkpoint.TempDigests {
		a.lostTemp[digest] = true
	}
	return nil
}

// keepRights gives paused or resumed work no more rights than it began with, whoever has sent the answer.
func (a *attempt) keepRights() {
	// The work of an earlier release does not say. A request that brings its answer has the caller's rights, as it had then.
	unknownInRun := a.checkpoint.Rights == "" && a.checkpoint.FirstMessageSeq > 0 && a.request.run() != nil
	if a.checkpoint.Rights == endUserRights || unknownInRun {
		a.endUser = true
	}
	a.checkpoint.Rights = trustedRights
	if a.endUser {
		a.checkpoint.Rights = endUserRights
	}
}

// hasCommitted reports whether an agent has stored an event in this turn. If so, the checkpoint is this turn's own.
func (a *attempt) hasCommitted() bool {
	return slices.ContainsFunc(a.turn.Events()[1:], func(event *sessionstore.Event) bool {
		return event.Author != sessionstore.SystemAuthor
	})
}

// stopReason returns why the turn must stop before its next model call or tool, or nil.
func (a *attempt) stopReason(ctx context.Context) error {
	select {
	case <-a.request.Suspend:
		return ErrSuspended
	default:
		return context.Cause(ctx)
	}
}

// countModelCall counts a call that is about to be made, or returns ErrLimit if the turn has none left.
func (a *attempt) countModelCall() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if limit := a.runner.maxModelCalls(); a.checkpoint.ModelCalls >= limit {
		return fmt.Errorf("%w: it made %d model calls", ErrLimit, limit)
	}
	a.checkpoint.ModelCalls++
	return nil
}

// catchPanic runs the app's own code, and turns its panic into an error.
func (r *Runner) catchPanic(ctx context.Context, what string, code func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			r.logger().ErrorContext(ctx, "recovered from a panic", "in", what, "stack", string(debug.Stack()))
			err = private.Mark(fmt.Errorf("%s panicked: %v", what, value))
		}
	}()
	return code()
}

// newState returns a State over the stored keys and the attempt's temp: keys. It calls beforeLoad each time it loads them.
func (a *attempt) newState(beforeLoad func()) *State {
	return &State{
		source: func() stateSnapshot {
			beforeLoad()
			values := a.turn.State()
			a.mu.Lock()
			defer a.mu.Unlock()
			maps.Copy(values, a.temp.values)
			return stateSnapshot{values: values, goValues: a.temp.goValues}
		},
		wasLost: func(key string) bool {
			a.mu.Lock()
			defer a.mu.Unlock()
			return len(a.lostTemp) > 0 && a.lostTemp[tempDigest(key)]
		},
		onTemp: a.noteTemp,
	}
}

// noteTemp tells a trace that the turn has a temp: value, so that the trace stores nothing that could hold it.
func (a *attempt) noteTemp() { observe.Show(a.turn.Context(), observe.HasTemp{}) }

// newTurn returns what an agent, or a hook, knows of the turn.
func (a *attempt) newTurn(agent string, message *genai.Content, beforeState func()) Turn {
	return Turn{
		Session:      a.request.Session,
		InvocationID: a.turn.InvocationID(),
		Agent:        agent,
		Message:      message,
		EndUser:      a.endUser,
		State:        a.newState(beforeState),
		attempt:      a,
	}
}

// turnOutsideAgents returns the Turn for a hook that runs in no agent. Nothing stores its changes to State.
func (a *attempt) turnOutsideAgents(name string) *Turn {
	return new(a.newTurn(name, a.turn.Events()[0].Content, func() {}))
}

// tempDigest identifies a temp: key in the checkpoint. The key's name, like its value, must not be stored.
func tempDigest(key string) string {
	const length = 12
	return record.Digest([]byte(key))[:length]
}

// keepTemp makes the changes to temp: keys visible to the rest of the turn. It ignores all other changes.
func (a *attempt) keepTemp(all stateChanges) error {
	changes := stateChanges{delta: all.delta.In(sessionstore.TempScope), goValues: all.goValues}
	if changes.empty() {
		return nil
	}
	a.noteTemp()
	a.mu.Lock()
	defer a.mu.Unlock()
	temp, err := a.temp.with(changes)
	if err != nil {
		return err
	}
	a.temp = temp
	for _, op := range changes.delta {
		digest := tempDigest(op.Key)
		delete(a.lostTemp, digest)
		digests := slices.DeleteFunc(a.checkpoint.TempDigests, func(known string) bool { return known == digest })
		isSet := temp.values[op.Key] != nil || temp.goValues[op.Key] != nil
		if isSet {
			digests = append(digests, digest)
		}
		a.checkpoint.TempDigests = digests
	}
	return nil
}

// commit stores a batch's events with a new checkpoint, and then delivers them to the caller.
// A batch with no events is not worth a write, so its progress goes with the next commit of any agent.
func (a *attempt) commit(pending batch) error {
	a.commitLock <- struct{}{}
	defer func() { <-a.commitLock }()
	if a.noMoreCommits != nil {
		return a.noMoreCommits
	}
	if err := a.screen(&pending); err != nil {
		return err
	}

	a.mu.Lock()
	next := a.checkpoint.with(pending.progress)
	if len(pending.events) == 0 {
		a.checkpoint = next
		a.mu.Unlock()
		return nil
	}
	next.noteNestedSteps(a.turn.Events())
	encoded, err := json.Marshal(next)
	a.mu.Unlock()
	if err != nil {
		return err
	}

	step := sessionstore.Step{Events: pending.events, Checkpoint: encoded}
	inside.Of(&step).Runs = pending.runs
	stored, err := a.turn.Commit(step)
	switch {
	case err == nil:
		a.mu.Lock()
		a.checkpoint.Agents = next.Agents
		a.mu.Unlock()
	case errors.Is(err, sessionstore.ErrUnavailable):
		// The commit may or may not have been applied.
		a.noMoreCommits = err
	}
	for _, event := range withTemp(stored, pending.events) {
		a.deliver(event)
	}
	return err
}

// screen replaces a batch's events with what the plugins make of them.
func (a *attempt) screen(pending *batch) (err error) {
	if a.runner.plugins().seesEvents {
		pending.events, err = a.screenAll(pending.events)
	}
	return err
}

// withTemp adds to stored events the temp: changes that the store left out. Only the live stream has them.
func withTemp(stored, given []*sessionstore.Event) []*sessionstore.Event {
	for i, event := range stored[:min(len(stored), len(given))] {
		event.Delta = append(event.Delta, given[i].Delta.In(sessionstore.TempScope)...)
	}
	return stored
}

// Values of ErrorCode on the event that ends a failed turn.
const (
	// CodeLimit is for a turn that used up its model calls or its time, or outgrew a size limit.
	CodeLimit = "LIMIT_EXCEEDED"
	// CodeModelError is for a model failure that outlasted the retries.
	CodeModelError = history.CodeFailed
	// CodeModelRejected is for a request that the model refused even with a plainer history. If nothing
	// else came of the turn, its message is left out of later requests.
	CodeModelRejected = history.CodeRejected
	// CodeAgentError is for any other failure.
	CodeAgentError = "AGENT_ERROR"
)

// end makes the commit that frees the session. It returns the events and the error that are left to yield.
func (a *attempt) end(ctx context.Context, result rootResult, lastSeq int64) ([]*sessionstore.Event, error) {
	paused := errors.Is(result.err, ErrPaused)
	if result.err != nil && !paused {
		return a.endWithError(ctx, result.err, lastSeq)
	}
	stored, err := a.commitLast(result.last, paused)
	if err != nil {
		return a.endWithError(ctx, err, lastSeq)
	}
	return stored, nil
}

// commitLast ends a turn that has come to its end, or to a pause.
func (a *attempt) commitLast(last batch, paused bool) ([]*sessionstore.Event, error) {
	if err := a.screen(&last); err != nil {
		return nil, err
	}
	outcome := sessionstore.Completed
	step := sessionstore.Step{Events: last.events}
	inside.Of(&step).Runs = last.runs
	if paused {
		outcome = sessionstore.Paused
		var err error
		step.Checkpoint, err = a.pausedCheckpoint(last)
		if err != nil {
			return nil, err
		}
	}
	stored, err := a.turn.End(outcome, step)
	if err != nil {
		return nil, err
	}
	return withTemp(stored, last.events), nil
}

// pausedCheckpoint returns the checkpoint that paused work continues from, in the turn that brings the client's answer.
func (a *attempt) pausedCheckpoint(last batch) (json.RawMessage, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	next := a.checkpoint.with(last.progress)
	next.ModelCalls = 0
	if next.FirstMessageSeq == 0 {
		next.FirstMessageSeq = a.turn.Events()[0].Seq
	}
	next.noteNestedSteps(a.turn.Events())
	if !next.waitsForAnAgent() {
		next.NestedSteps = nil
	}
	return json.Marshal(next)
}

// endWithError ends a turn as cancelled, suspended or failed, and returns the events and the error that are left to yield.
// It ignores a failure of that commit: the lease then lapses, to the same effect, and the caller must get the original error.
func (a *attempt) endWithError(ctx context.Context, cause error, lastSeq int64) ([]*sessionstore.Event, error) {
	if errors.Is(cause, sessionstore.ErrCancelled) {
		outcome := sessionstore.Cancelled
		if errors.Is(cause, sessionstore.ErrInterrupted) {
			outcome = sessionstore.Interrupted
		}
		_, _ = a.turn.End(outcome, sessionstore.Step{})
		return a.eventsOfCancel(ctx, lastSeq), cause
	}

	interrupted := errors.Is(cause, ErrSuspended) ||
		errors.Is(cause, sessionstore.ErrUnavailable) ||
		errors.Is(cause, context.Cause(a.turn.Context()))
	if interrupted {
		sealed := a.sealCheckpoint()
		_, _ = a.turn.End(sessionstore.Suspended, stepAfter(cause, sealed))
		return nil, cause
	}

	notice := &sessionstore.Event{
		InvocationID: a.turn.InvocationID(), Author: sessionstore.SystemAuthor, ErrorCode: errorCode(cause), ErrorMessage: cause.Error(),
	}
	if a.runner.plugins().seesEvents {
		cause = a.screenFailure(notice, cause)
	}
	sealed := a.sealCheckpoint()
	stored, _ := a.turn.End(sessionstore.Failed, stepAfter(cause, sealed, notice))
	if notice.ErrorCode != CodeLimit && notice.ErrorCode != sessionstore.CodeBudget {
		// The error says all that the notice does. With no event sent, a server can still choose its HTTP status.
		return nil, cause
	}
	return stored, cause
}

// stepAfter returns the last step of a turn that stopped with an error. It tells a run whether to try again.
func stepAfter(cause error, checkpoint json.RawMessage, events ...*sessionstore.Event) sessionstore.Step {
	step := sessionstore.Step{Events: events, Checkpoint: checkpoint}
	inside.Of(&step).RetryAfter = retryAfter(cause)
	return step
}

// suspendIfOpen frees the session for a resume. After any other end of the turn, it does nothing.
func (a *attempt) suspendIfOpen() {
	_, _ = a.turn.End(sessionstore.Suspended, sessionstore.Step{})
}

var errStopping = errors.New("the turn is ending")

// sealCheckpoint returns the checkpoint for the end of a failed or suspended turn, or nil to keep the stored one.
//
// A new checkpoint is needed only if the work waits for an agent that runs as a tool. The work may then
// stay paused on this checkpoint, and the stored one lacks the nested steps that were committed along with it.
func (a *attempt) sealCheckpoint() json.RawMessage {
	a.commitLock <- struct{}{}
	defer func() { <-a.commitLock }()
	var stored checkpoint
	if err := json.Unmarshal(a.turn.Checkpoint(), &stored); err != nil {
		return nil
	}
	if a.noMoreCommits != nil || !stored.waitsForAnAgent() {
		return nil
	}
	// Refuse later commits, so that an agent which has yet to stop cannot commit before the turn ends.
	a.noMoreCommits = errStopping
	stored.noteNestedSteps(a.turn.Events())
	sealed, err := json.Marshal(stored)
	if err != nil {
		return nil
	}
	return sealed
}

// eventsOfCancel reads back the events that a cancel added to the turn, since another instance may have written them.
func (a *attempt) eventsOfCancel(ctx context.Context, lastSeq int64) []*sessionstore.Event {
	session, err := a.runner.Store.Get(context.WithoutCancel(ctx), a.request.Session, sessionstore.After(lastSeq))
	if err != nil {
		return nil // The caller still learns of the cancel, from the error.
	}
	var events []*sessionstore.Event
	for _, event := range session.Events {
		if event.InvocationID == a.turn.InvocationID() {
			events = append(events, event)
		}
	}
	return events
}

// errorCode returns the ErrorCode for the error that failed a turn.
func errorCode(err error) string {
	if errors.Is(err, sessionstore.ErrBudget) {
		return sessionstore.CodeBudget
	}
	if errors.Is(err, ErrLimit) || errors.Is(err, sessionstore.ErrTooLarge) {
		return CodeLimit
	}
	failure, ok := errors.AsType[*ModelError](err)
	if !ok {
		return CodeAgentError
	}
	badRequest := failure.Status == http.StatusBadRequest || failure.Status == http.StatusUnprocessableEntity
	if badRequest || history.Overflows(failure.Status, failure.wording()) {
		return CodeModelRejected
	}
	return CodeModelError
}
