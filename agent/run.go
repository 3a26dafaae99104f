package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
)

// A run is one attempt at a turn. It is what the turn's agents share.
type run struct {
	runner  *Runner
	request Request
	turn    *sessionstore.Turn
	recall  *recall
	summary *summaryJob
	// toolSteps are those noted in progress that have left the window. They are read before any agent runs.
	toolSteps []*sessionstore.Event

	// outbox carries events to the caller's loop, and closed says that nobody reads it any more.
	outbox chan delivery
	closed chan struct{}
	// writer admits one commit at a time, so that events are yielded in the order of the log.
	writer chan struct{}
	// doubt says why no checkpoint may follow: a commit may have been applied, or the last has been made. writer guards it.
	doubt error

	mu       sync.Mutex
	progress progress
	temp     view
	// lostTemp holds the digests of temp: keys that an earlier attempt set and this one has not.
	lostTemp map[string]bool
	// reader is the last model that was shown the history, and readerOverhead that of its view.
	reader         Model
	readerOverhead int
	menders        map[menderKey]*mender
}

func newRun(runner *Runner, request Request, turn *sessionstore.Turn, temp sessionstore.State, recall *recall) *run {
	return &run{
		runner: runner, request: request, turn: turn, recall: recall, temp: view{values: temp}, menders: map[menderKey]*mender{},
		outbox: make(chan delivery), closed: make(chan struct{}), writer: make(chan struct{}, 1),
	}
}

// restore reads how far earlier attempts came.
func (r *run) restore() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if checkpoint := r.turn.Checkpoint(); checkpoint != nil {
		if err := json.Unmarshal(checkpoint, &r.progress); err != nil {
			return fmt.Errorf("%w: the turn's checkpoint: %w", sessionstore.ErrFormat, err)
		}
	}
	if !r.hasCommitted() {
		r.progress.ModelCalls = 0 // They are those of an earlier turn of this work, which was cut short.
	}
	r.lostTemp = map[string]bool{}
	for _, digest := range r.progress.Temp {
		r.lostTemp[digest] = true
	}
	return nil
}

// hasCommitted reports whether an earlier attempt at this turn stored a step, and so a checkpoint of the turn's own.
func (r *run) hasCommitted() bool {
	return slices.ContainsFunc(r.turn.Events()[1:], func(event *sessionstore.Event) bool {
		return event.Author != sessionstore.SystemAuthor
	})
}

func (r *run) newState(before func()) *State {
	return &State{
		source: func() view {
			before()
			values := r.turn.State()
			r.mu.Lock()
			defer r.mu.Unlock()
			maps.Copy(values, r.temp.values)
			return view{values: values, natives: r.temp.natives}
		},
		lost: func(key string) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return len(r.lostTemp) > 0 && r.lostTemp[tempDigest(key)]
		},
	}
}

// tempDigest stands in for the name of a temp: key, which is no more to be stored than its value.
func tempDigest(key string) string { return record.Digest([]byte(key))[:12] }

// keepTemp makes changes to temp: keys visible to the rest of the turn.
func (r *run) keepTemp(c changes) (err error) {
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
		r.progress.Temp = slices.DeleteFunc(r.progress.Temp, func(known string) bool { return known == digest })
		if temp.values[op.Key] != nil || temp.natives[op.Key] != nil {
			r.progress.Temp = append(r.progress.Temp, digest)
		}
	}
	return nil
}

// commit stores a batch with the progress that it stands for, and then yields its events.
// Progress with no event is not worth a write: it goes with the turn's next commit, whichever agent makes it.
func (r *run) commit(b batch) error {
	r.writer <- struct{}{}
	defer func() { <-r.writer }()
	if r.doubt != nil {
		return r.doubt
	}
	r.mu.Lock()
	next := r.progress.with(b.steps)
	if len(b.events) == 0 {
		r.progress = next
		r.mu.Unlock()
		return nil
	}
	next.noteToolSteps(r.turn.Events())
	checkpoint, err := json.Marshal(next)
	r.mu.Unlock()
	if err != nil {
		return err
	}
	stored, err := r.turn.Commit(sessionstore.Step{Events: b.events, Checkpoint: checkpoint})
	if err == nil {
		r.mu.Lock()
		r.progress.Steps = next.Steps
		r.mu.Unlock()
	} else if errors.Is(err, sessionstore.ErrUnavailable) {
		r.doubt = err
	}
	for _, event := range withTemp(stored, b.events) {
		r.deliver(event)
	}
	return err
}

// pausedAt returns the checkpoint from which the turn that brings an answer carries on.
func (r *run) pausedAt(last batch) (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.progress.with(last.steps)
	next.ModelCalls, next.From = 0, cmp.Or(next.From, r.turn.Events()[0].Seq)
	next.noteToolSteps(r.turn.Events())
	if !next.waitsForAnAgent() {
		next.ToolSteps = nil
	}
	return json.Marshal(next)
}

// withTemp puts back, for the live stream only, the temp: changes that the store left out.
func withTemp(stored, given []*sessionstore.Event) []*sessionstore.Event {
	for i, event := range stored[:min(len(stored), len(given))] {
		event.Delta = append(event.Delta, given[i].Delta.In(sessionstore.TempScope)...)
	}
	return stored
}

// proceed returns why the turn should not go on to its next model call or tool, if there is a reason.
func (r *run) proceed(ctx context.Context) error {
	select {
	case <-r.request.Suspend:
		return ErrSuspended
	default:
		return context.Cause(ctx)
	}
}

func (r *run) countModelCall() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if limit := r.runner.maxModelCalls(); r.progress.ModelCalls >= limit {
		return fmt.Errorf("%w: it made %d model calls", ErrLimit, limit)
	}
	r.progress.ModelCalls++
	return nil
}

// guard runs a user's code and turns its panic into an error.
func (r *run) guard(ctx context.Context, what string, code func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			r.runner.logger().ErrorContext(ctx, "recovered from a panic", "in", what, "stack", string(debug.Stack()))
			err = fmt.Errorf("%s panicked: %v", what, value)
		}
	}()
	return code()
}
