package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file is the state that an agent, a callback or a tool reads and changes. A State loads
// a snapshot on first use, applies each change to that snapshot, and collects the changes.
// It stores nothing itself: Invocation.hold takes the changes and puts them in an event.

// State is a turn's view of the session, user:, app: and temp: keys. A change can be read
// back at once, and a change that fails has no effect. State is safe for concurrent use.
//
// For a key that other sessions also change, use Add and Append: they are applied
// to the stored value at commit, where a Get and a Set would overwrite it.
type State struct {
	// source loads the snapshot on first use, and may wait to do so.
	source func() stateSnapshot
	// wasLost reports whether a temp: key was set by an earlier attempt at this turn, whose values are gone.
	wasLost func(key string) bool
	// onTemp is called before a temp: key is changed.
	onTemp func()

	mu sync.Mutex
	// snapshot has the pending changes applied. Its values are nil until it is loaded.
	snapshot stateSnapshot
	pending  stateChanges
}

// A stateSnapshot is all of the state at one moment. It is never edited, only replaced.
type stateSnapshot struct {
	values sessionstore.State
	// goValues holds temp: values as the Go values that Set was given, since they need not encode as JSON.
	goValues map[string]any
	// artifacts are saved and not yet committed, oldest first.
	artifacts []sessionstore.Artifact
}

// stateChanges are what has been done to a State and is not yet in an event.
type stateChanges struct {
	delta sessionstore.Delta
	// goValues has an entry for each temp: key that was changed. The entry is nil unless the last change was a Set.
	goValues  map[string]any
	artifacts []sessionstore.Artifact
	runs      []sessionstore.RunChange
}

func (c stateChanges) empty() bool {
	return len(c.delta)+len(c.goValues)+len(c.artifacts)+len(c.runs) == 0
}

// changesOf returns a delta as stateChanges.
func changesOf(delta sessionstore.Delta) stateChanges {
	changes := stateChanges{delta: delta, goValues: map[string]any{}}
	for _, op := range delta.In(sessionstore.TempScope) {
		changes.goValues[op.Key] = nil
	}
	return changes
}

// visible returns the delta to put in an event. It leaves out the deletes that Set makes for a temp: value that is not JSON.
func (c stateChanges) visible() sessionstore.Delta {
	return slices.DeleteFunc(slices.Clone(c.delta), func(op sessionstore.Op) bool {
		return op.Kind == sessionstore.OpDelete && c.goValues[op.Key] != nil
	})
}

// with returns a new snapshot with the changes applied.
func (s stateSnapshot) with(changes stateChanges) (stateSnapshot, error) {
	values, err := s.values.With(changes.delta)
	if err != nil {
		return stateSnapshot{}, err
	}
	next := stateSnapshot{values: values, goValues: s.goValues, artifacts: slices.Concat(s.artifacts, changes.artifacts)}
	if len(changes.goValues) > 0 {
		next.goValues = map[string]any{}
		maps.Copy(next.goValues, s.goValues)
		maps.Copy(next.goValues, changes.goValues)
	}
	return next, nil
}

// Get decodes the value of key into v, as json.Unmarshal does, and reports whether
// the key exists. A temp: value is copied as it is if v points to its type.
func (s *State) Get(key string, v any) (bool, error) {
	current := s.current()
	if goValue := current.goValues[key]; goValue != nil && canPointTo(v, goValue) {
		reflect.ValueOf(v).Elem().Set(reflect.ValueOf(goValue))
		return true, nil
	}
	value, err := s.lookup(key)
	if err != nil {
		return false, err
	}
	if value == nil {
		return false, nil
	}
	return current.values.Get(key, v)
}

// canPointTo reports whether target is a pointer through which value can be assigned.
func canPointTo(target, value any) bool {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return false
	}
	return reflect.TypeOf(value).AssignableTo(pointer.Type().Elem())
}

// lookup returns the JSON under key, or nil. It fails for a temp: key that holds no JSON, or that a resume has lost.
func (s *State) lookup(key string) (json.RawMessage, error) {
	current := s.current()
	if value := current.values[key]; value != nil {
		return value, nil
	}
	goValue, changed := current.goValues[key]
	if goValue != nil {
		return nil, fmt.Errorf("state key %q holds a %T, which is not JSON", key, goValue)
	}
	if !changed && s.wasLost(key) {
		return nil, fmt.Errorf("%w %q: it was set before this turn was interrupted, and temp: keys do not survive a resume",
			ErrMissingKey, key)
	}
	return nil, nil
}

// Stored returns a copy of every key but the temp: ones, which may hold credentials.
func (s *State) Stored() sessionstore.State {
	stored := s.current().values.In(conversation.StoredScopes[sessionstore.Scope]()...)
	for key, value := range stored {
		stored[key] = slices.Clone(value)
	}
	return stored
}

// Set replaces the whole value of key. The value must encode as JSON, unless the key is a temp: one.
func (s *State) Set(key string, value any) error {
	var delta sessionstore.Delta
	if err := delta.Set(key, value); err != nil {
		if sessionstore.ScopeOf(key) != sessionstore.TempScope {
			return err
		}
		// The value lives in goValues alone, so remove any JSON that the key had.
		delta.Delete(key)
	}
	return s.change(delta[0], value)
}

// Delete removes key.
func (s *State) Delete(key string) error {
	return s.change(sessionstore.Op{Kind: sessionstore.OpDelete, Key: key}, nil)
}

// Add adds n to the integer under key. A missing key counts as 0.
func (s *State) Add(key string, n int64) error {
	var delta sessionstore.Delta
	delta.Add(key, n)
	return s.extend(delta[0])
}

// Append adds item to the list under key. A missing key counts as the empty list.
func (s *State) Append(key string, item any) error {
	var delta sessionstore.Delta
	if err := delta.Append(key, item); err != nil {
		return err
	}
	return s.extend(delta[0])
}

// extend applies an operation that builds on the present value. It fails if that value is lost or is not JSON.
func (s *State) extend(op sessionstore.Op) error {
	if _, err := s.lookup(op.Key); err != nil {
		return err
	}
	return s.change(op, nil)
}

// change applies one operation. goValue is the value of a Set, and is kept only for a temp: key.
func (s *State) change(op sessionstore.Op, goValue any) error {
	changes := changesOf(sessionstore.Delta{op})
	if sessionstore.ScopeOf(op.Key) == sessionstore.TempScope {
		s.onTemp()
		changes.goValues[op.Key] = goValue
	}
	return s.merge(changes)
}

// merge applies changes to the snapshot, and adds them to the pending ones.
func (s *State) merge(changes stateChanges) error {
	if changes.empty() {
		return nil
	}
	s.current() // Load the snapshot before taking the lock, since loading may wait.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot.values == nil {
		// Another goroutine has dropped the snapshot meanwhile.
		s.snapshot = s.source()
	}
	next, err := s.snapshot.with(changes)
	if err != nil {
		return err
	}
	s.snapshot = next
	s.pending.delta = append(s.pending.delta, changes.delta...)
	s.pending.artifacts = append(s.pending.artifacts, changes.artifacts...)
	s.pending.runs = append(s.pending.runs, changes.runs...)
	if s.pending.goValues == nil && len(changes.goValues) > 0 {
		s.pending.goValues = map[string]any{}
	}
	maps.Copy(s.pending.goValues, changes.goValues)
	return nil
}

// current returns the snapshot, and loads it if needed. It waits for the source without the lock, which others may need meanwhile.
func (s *State) current() stateSnapshot {
	s.mu.Lock()
	loaded := s.snapshot
	s.mu.Unlock()
	if loaded.values != nil {
		return loaded
	}
	loaded = s.source()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot.values == nil {
		s.snapshot = loaded
	}
	return s.snapshot
}

// changed reports whether a key has a change that is not yet in an event.
func (s *State) changed(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.pending.delta, func(op sessionstore.Op) bool { return op.Key == key })
}

// pendingChanges returns a copy of the changes that are not yet in an event, without the Go values.
func (s *State) pendingChanges() stateChanges {
	s.mu.Lock()
	defer s.mu.Unlock()
	return stateChanges{delta: slices.Clone(s.pending.delta), artifacts: slices.Clone(s.pending.artifacts), runs: slices.Clone(s.pending.runs)}
}

// takeChanges removes and returns the pending changes. The next use of the State loads a new snapshot.
func (s *State) takeChanges() stateChanges {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.pending
	s.pending = stateChanges{}
	s.snapshot = stateSnapshot{}
	return taken
}

// refresh drops the snapshot, so that the next use sees what others have committed. A snapshot with pending changes stays.
func (s *State) refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending.empty() {
		s.snapshot = stateSnapshot{}
	}
}

// layer returns a State on top of s. Its changes reach s only if the caller merges them.
func (s *State) layer() *State { return s.over(s.current) }

// over returns a new State of the same turn, which loads its snapshot from source.
func (s *State) over(source func() stateSnapshot) *State {
	return &State{source: source, wasLost: s.wasLost, onTemp: s.onTemp}
}
