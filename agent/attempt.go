package agent

import (
	"cmp"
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

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
)

// A run is one attempt at a turn. It is what the turn's agents share.
type attempt struct {
	runner       *Runner
	request      Request
	turn         *sessionstore.Turn
	memorySearch *memorySearch
	summary      *summaryJob
	// toolSteps are those noted in progress that have left the window. They are read before any agent runs.
	nestedEvents []*sessionstore.Event

	// outbox carries events to the caller's loop, and closed says that nobody reads it any more.
	outbox       chan delivery
	outboxClosed chan struct{}
	// writer admits one commit at a time, so that events are yielded in the order of the log.
	commitLock chan struct{}
	// doubt says why no checkpoint may follow: a commit may have been applied, or the last has been made. writer guards it.
	noMoreCommits error

	mu         sync.Mutex
	checkpoint checkpoint
	temp       stateSnapshot
	// lostTemp holds the digests of temp: keys that an earlier attempt set and this one has not.
	lostTemp map[string]bool
	// reader is the last model that was shown the history, and readerOverhead that of its view.
	historyModel    Model
	historyOverhead int
	repairs         map[repairKey]*turnRepairs
}

func newAttempt(runner *Runner, request Request, turn *sessionstore.Turn, temp sessionstore.State, recall *memorySearch) *attempt {
	return &attempt{
		runner: runner, request: request, turn: turn, memorySearch: recall, temp: stateSnapshot{values: temp}, repairs: map[repairKey]*turnRepairs{},
		outbox: make(chan delivery), outboxClosed: make(chan struct{}), commitLock: make(chan struct{}, 1),
	}
}

// progress is a turn's checkpoint. It is committed with the events that it
// accounts for, so a resume neither repeats nor skips any.
type checkpoint struct {
	// Steps is keyed by path. A step is one run of one agent: "/plan#0/write#2" is
	// the third run of write within the first of plan.
	Agents     map[string]agentProgress `json:"steps,omitempty"`
	ModelCalls int                      `json:"modelCalls,omitempty"`
	// Temp holds the digests of the temp: keys that the turn has set.
	TempDigests []string `json:"temp,omitempty"`
	// From is the seq of the message that began the work, if that has paused since.
	FirstMessageSeq int64 `json:"from,omitempty"`
	// ToolSteps is what agents within calls did before the work paused, oldest first.
	NestedSteps []nestedStep `json:"toolSteps,omitempty"`
}

// A step records how far one run of an agent has come.
type agentProgress struct {
	Stage stage `json:"stage,omitempty"`
	// Passed counts the calls to Emit and Run.
	CommitPoints int `json:"passed,omitempty"`
	// Calls is the id of the model's reply whose tool calls are being run.
	ReplyID string `json:"calls,omitempty"`
	// Waits are its calls that wait for the client. Idle says that the model has nothing to add meanwhile.
	Waits []wait `json:"waits,omitempty"`
	Idle  bool   `json:"idle,omitempty"`
	// Transfer names the agent that takes over. Relay says that it had the conversation already, so this one does not run.
	Transfer string `json:"transfer,omitempty"`
	Relay    bool   `json:"relay,omitempty"`
	// TransferBy is the call that set Transfer, while others of its reply have yet to end.
	TransferBy callPlace `json:"transferBy,omitzero"`
	Escalated  bool      `json:"escalated,omitempty"`
	// Unanswered is the ErrorCode that leaves the agent without an answer.
	NoAnswerCode string `json:"unanswered,omitempty"`
}

type stage int

const (
	// started follows the before-agent callbacks.
	started stage = iota + 1
	// answered comes before the after-agent callbacks.
	answered
	finished
)

// with returns the progress after the given steps. A finished step stands for all that ran within it.
func (p checkpoint) with(steps map[string]agentProgress) checkpoint {
	merged := map[string]agentProgress{}
	maps.Copy(merged, p.Agents)
	maps.Copy(merged, steps)
	for path, s := range steps {
		if s.Stage == finished {
			maps.DeleteFunc(merged, func(inner string, _ agentProgress) bool { return strings.HasPrefix(inner, path+"/") })
		}
	}
	p.Agents = merged
	return p
}

// A batch is events and progress that wait to be committed together. Holding an
// answer back until the turn's next effect lets one commit store it and free the session.
type batch struct {
	events   []*sessionstore.Event
	progress map[string]agentProgress
}

func (b *batch) add(other batch) {
	b.events = append(b.events, other.events...)
	if b.progress == nil {
		b.progress = map[string]agentProgress{}
	}
	maps.Copy(b.progress, other.progress)
}

// restore reads how far earlier attempts came.
func (r *attempt) restore() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if checkpoint := r.turn.Checkpoint(); checkpoint != nil {
		if err := json.Unmarshal(checkpoint, &r.checkpoint); err != nil {
			return fmt.Errorf("%w: the turn's checkpoint: %w", sessionstore.ErrFormat, err)
		}
	}
	if !r.hasCommitted() {
		r.checkpoint.ModelCalls = 0 // They are those of an earlier turn of this work, which was cut short.
	}
	r.lostTemp = map[string]bool{}
	for _, digest := range r.checkpoint.TempDigests {
		r.lostTemp[digest] = true
	}
	return nil
}

// hasCommitted reports whether an earlier attempt at this turn stored a step, and so a checkpoint of the turn's own.
func (r *attempt) hasCommitted() bool {
	return slices.ContainsFunc(r.turn.Events()[1:], func(event *sessionstore.Event) bool {
		return event.Author != sessionstore.SystemAuthor
	})
}

// proceed returns why the turn should not go on to its next model call or tool, if there is a reason.
func (r *attempt) stopReason(ctx context.Context) error {
	select {
	case <-r.request.Suspend:
		return ErrSuspended
	default:
		return context.Cause(ctx)
	}
}

func (r *attempt) countModelCall() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if limit := r.runner.maxModelCalls(); r.checkpoint.ModelCalls >= limit {
		return fmt.Errorf("%w: it made %d model calls", ErrLimit, limit)
	}
	r.checkpoint.ModelCalls++
	return nil
}

// guard runs a user's code and turns its panic into an error.
func (r *attempt) catchPanic(ctx context.Context, what string, code func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			r.runner.logger().ErrorContext(ctx, "recovered from a panic", "in", what, "stack", string(debug.Stack()))
			err = fmt.Errorf("%s panicked: %v", what, value)
		}
	}()
	return code()
}

func (r *attempt) newState(before func()) *State {
	return &State{
		source: func() stateSnapshot {
			before()
			values := r.turn.State()
			r.mu.Lock()
			defer r.mu.Unlock()
			maps.Copy(values, r.temp.values)
			return stateSnapshot{values: values, goValues: r.temp.goValues}
		},
		wasLost: func(key string) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return len(r.lostTemp) > 0 && r.lostTemp[tempDigest(key)]
		},
	}
}

// tempDigest stands in for the name of a temp: key, which is no more to be stored than its value.
func tempDigest(key string) string { return record.Digest([]byte(key))[:12] }

// keepTemp makes changes to temp: keys visible to the rest of the turn.
func (r *attempt) keepTemp(c stateChanges) (err error) {
	c.delta, c.artifacts = c.delta.In(sessionstore.TempScope), nil
	if c.empty() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	temp, err := r.temp.with(c)
	if err != nil {
		return err
	}
	r.temp = temp
	for _, op := range c.delta {
		digest := tempDigest(op.Key)
		delete(r.lostTemp, digest)
		r.checkpoint.TempDigests = slices.DeleteFunc(r.checkpoint.TempDigests, func(known string) bool { return known == digest })
		if temp.values[op.Key] != nil || temp.goValues[op.Key] != nil {
			r.checkpoint.TempDigests = append(r.checkpoint.TempDigests, digest)
		}
	}
	return nil
}

// commit stores a batch with the progress that it stands for, and then yields its events.
// Progress with no event is not worth a write: it goes with the turn's next commit, whichever agent makes it.
func (r *attempt) commit(b batch) error {
	r.commitLock <- struct{}{}
	defer func() { <-r.commitLock }()
	if r.noMoreCommits != nil {
		return r.noMoreCommits
	}
	r.mu.Lock()
	next := r.checkpoint.with(b.progress)
	if len(b.events) == 0 {
		r.checkpoint = next
		r.mu.Unlock()
		return nil
	}
	next.noteNestedSteps(r.turn.Events())
	checkpoint, err := json.Marshal(next)
	r.mu.Unlock()
	if err != nil {
		return err
	}
	stored, err := r.turn.Commit(sessionstore.Step{Events: b.events, Checkpoint: checkpoint})
	if err == nil {
		r.mu.Lock()
		r.checkpoint.Agents = next.Agents
		r.mu.Unlock()
	} else if errors.Is(err, sessionstore.ErrUnavailable) {
		r.noMoreCommits = err
	}
	for _, event := range withTemp(stored, b.events) {
		r.deliver(event)
	}
	return err
}

// withTemp puts back, for the live stream only, the temp: changes that the store left out.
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
	// CodeModelRejected is for a request that the model refused, and no plainer history mended. If nothing
	// else came of the turn, its message is left out of later requests.
	CodeModelRejected = history.CodeRejected
	// CodeAgentError is for any other failure.
	CodeAgentError = "AGENT_ERROR"
)

// end frees the session, and returns the events and the error that are left to yield.
func (r *attempt) end(ctx context.Context, end rootResult, lastSeq int64) ([]*sessionstore.Event, error) {
	err, outcome, last := end.err, sessionstore.Completed, sessionstore.Step{Events: end.last.events}
	if errors.Is(err, ErrPaused) {
		outcome = sessionstore.Paused
		last.Checkpoint, err = r.pausedAt(end.last)
	}
	if err == nil {
		var stored []*sessionstore.Event
		if stored, err = r.turn.End(outcome, last); err == nil {
			return withTemp(stored, end.last.events), nil
		}
	}
	// From here on the turn has failed, and err is what the caller must hear. If
	// the end cannot be committed either, the lease lapses and the effect is the same.
	switch {
	case errors.Is(err, sessionstore.ErrCancelled):
		_, _ = r.turn.End(sessionstore.Cancelled, sessionstore.Step{})
		return r.eventsOfCancel(ctx, lastSeq), err
	case errors.Is(err, ErrSuspended), errors.Is(err, sessionstore.ErrUnavailable),
		errors.Is(err, context.Cause(r.turn.Context())):
		checkpoint := r.sealCheckpoint()
		_, _ = r.turn.End(sessionstore.Suspended, sessionstore.Step{Checkpoint: checkpoint})
		return nil, err
	}
	notice := &sessionstore.Event{Author: sessionstore.SystemAuthor, ErrorCode: errorCode(err), ErrorMessage: err.Error()}
	checkpoint := r.sealCheckpoint()
	stored, _ := r.turn.End(sessionstore.Failed, sessionstore.Step{Events: []*sessionstore.Event{notice}, Checkpoint: checkpoint})
	if notice.ErrorCode != CodeLimit {
		stored = nil // The error says it all, and a server can still choose its status.
	}
	return stored, err
}

// pausedAt returns the checkpoint from which the turn that brings an answer carries on.
func (r *attempt) pausedAt(last batch) (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.checkpoint.with(last.progress)
	next.ModelCalls, next.FirstMessageSeq = 0, cmp.Or(next.FirstMessageSeq, r.turn.Events()[0].Seq)
	next.noteNestedSteps(r.turn.Events())
	if !next.waitsForAnAgent() {
		next.NestedSteps = nil
	}
	return json.Marshal(next)
}

var errStopping = errors.New("the turn is ending")

// sealCheckpoint returns the checkpoint to end a turn that has failed or is suspended, and refuses
// later commits. The work may stay paused on it, and the stored one lacks the steps of its own commit.
// It returns nil if the stored one is to stand.
func (r *attempt) sealCheckpoint() json.RawMessage {
	r.commitLock <- struct{}{}
	defer func() { <-r.commitLock }()
	var stored checkpoint
	err := json.Unmarshal(r.turn.Checkpoint(), &stored)
	if err != nil || r.noMoreCommits != nil || !stored.waitsForAnAgent() {
		return nil
	}
	// An agent that has yet to stop must not commit before this does.
	r.noMoreCommits = errStopping
	stored.noteNestedSteps(r.turn.Events())
	checkpoint, err := json.Marshal(stored)
	if err != nil {
		return nil
	}
	return checkpoint
}

// cancellation reads the events that a cancel, from wherever it came, added to the turn.
func (r *attempt) eventsOfCancel(ctx context.Context, lastSeq int64) []*sessionstore.Event {
	session, err := r.runner.Store.Get(context.WithoutCancel(ctx), r.request.Session, sessionstore.After(lastSeq))
	if err != nil {
		return nil // The caller still learns of the cancel, from the error.
	}
	var events []*sessionstore.Event
	for _, event := range session.Events {
		if event.InvocationID == r.turn.InvocationID() {
			events = append(events, event)
		}
	}
	return events
}

func errorCode(err error) string {
	var failure *ModelError
	switch {
	case errors.Is(err, ErrLimit), errors.Is(err, sessionstore.ErrTooLarge):
		return CodeLimit
	case !errors.As(err, &failure):
		return CodeAgentError
	case failure.Status == http.StatusBadRequest, failure.Status == http.StatusUnprocessableEntity,
		history.Overflows(failure.Status, failure.wording()):
		return CodeModelRejected
	}
	return CodeModelError
}
