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

// State is a turn's view of the session, user:, app: and temp: keys. A change can
// be read at once, and one that fails changes nothing. It is safe for concurrent use.
//
// For a key that other sessions also change, use Add and Append: they are applied
// to the stored value at commit, where a Get and a Set would overwrite it.
type State struct {
	// source supplies the view at the first touch, and may wait to do so.
	source func() stateSnapshot
	// lost reports whether a temp: key was set by an attempt at this turn that has since died.
	wasLost func(key string) bool

	mu       sync.Mutex
	snapshot stateSnapshot
	pending  stateChanges
}

// A view is never edited, only replaced.
type stateSnapshot struct {
	values sessionstore.State
	// natives holds temp: values as they were given, since they need not be JSON.
	goValues map[string]any
	// artifacts are saved and not yet committed, oldest first.
	artifacts []sessionstore.Artifact
}

// changes are what has been done to a State and not yet put in an event.
type stateChanges struct {
	delta sessionstore.Delta
	// natives has an entry for each temp: key that was touched. It is nil unless the last touch was a Set.
	goValues  map[string]any
	artifacts []sessionstore.Artifact
}

func (c stateChanges) empty() bool { return len(c.delta)+len(c.goValues)+len(c.artifacts) == 0 }

func changesOf(delta sessionstore.Delta) stateChanges {
	c := stateChanges{delta: delta, goValues: map[string]any{}}
	for _, op := range delta.In(sessionstore.TempScope) {
		c.goValues[op.Key] = nil
	}
	return c
}

// visible returns the delta without the deletes that only make way for a value that is not JSON.
func (c stateChanges) visible() sessionstore.Delta {
	return slices.DeleteFunc(slices.Clone(c.delta), func(op sessionstore.Op) bool {
		return op.Kind == sessionstore.OpDelete && c.goValues[op.Key] != nil
	})
}

func (v stateSnapshot) with(c stateChanges) (stateSnapshot, error) {
	values, err := v.values.With(c.delta)
	artifacts := slices.Concat(v.artifacts, c.artifacts)
	if err != nil || len(c.goValues) == 0 {
		return stateSnapshot{values, v.goValues, artifacts}, err
	}
	natives := map[string]any{}
	maps.Copy(natives, v.goValues)
	maps.Copy(natives, c.goValues)
	return stateSnapshot{values, natives, artifacts}, nil
}

// Get decodes the value of key into v, as json.Unmarshal does, and reports whether
// the key exists. A temp: value is copied as it is if v points to its type.
func (s *State) Get(key string, v any) (bool, error) {
	current := s.current()
	if native := current.goValues[key]; native != nil {
		if target := reflect.ValueOf(v); target.Kind() == reflect.Pointer && !target.IsNil() &&
			reflect.TypeOf(native).AssignableTo(target.Type().Elem()) {
			target.Elem().Set(reflect.ValueOf(native))
			return true, nil
		}
	}
	if value, err := s.lookup(key); value == nil {
		return false, err
	}
	return current.values.Get(key, v)
}

// lookup returns the JSON under key, or nil.
func (s *State) lookup(key string) (json.RawMessage, error) {
	current := s.current()
	_, touched := current.goValues[key]
	switch value := current.values[key]; {
	case value != nil:
		return value, nil
	case current.goValues[key] != nil:
		return nil, fmt.Errorf("state key %q holds a %T, which is not JSON", key, current.goValues[key])
	case !touched && s.wasLost(key):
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

// extend makes a change that builds on the present value, so that must not be lost or opaque.
func (s *State) extend(op sessionstore.Op) error {
	if _, err := s.lookup(op.Key); err != nil {
		return err
	}
	return s.change(op, nil)
}

func (s *State) change(op sessionstore.Op, native any) error {
	c := changesOf(sessionstore.Delta{op})
	if sessionstore.ScopeOf(op.Key) == sessionstore.TempScope {
		c.goValues[op.Key] = native
	}
	return s.merge(c)
}

func (s *State) merge(c stateChanges) error {
	if c.empty() {
		return nil
	}
	s.current()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot.values == nil {
		s.snapshot = s.source()
	}
	next, err := s.snapshot.with(c)
	if err != nil {
		return err
	}
	s.snapshot, s.pending.delta = next, append(s.pending.delta, c.delta...)
	s.pending.artifacts = append(s.pending.artifacts, c.artifacts...)
	if s.pending.goValues == nil && len(c.goValues) > 0 {
		s.pending.goValues = map[string]any{}
	}
	maps.Copy(s.pending.goValues, c.goValues)
	return nil
}

// current waits for the source without the lock, which others may need meanwhile.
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

// take hands over the changes. The next touch starts from the source again.
func (s *State) takeChanges() stateChanges {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.pending
	s.snapshot, s.pending = stateSnapshot{}, stateChanges{}
	return taken
}

// refresh lets the next touch see what others have committed, unless changes rest on the present view.
func (s *State) refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending.empty() {
		s.snapshot = stateSnapshot{}
	}
}

// layer returns a State whose changes reach s only if they are merged.
func (s *State) layer() *State { return &State{wasLost: s.wasLost, source: s.current} }
