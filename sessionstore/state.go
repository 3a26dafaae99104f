package sessionstore

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hearth/hearth/internal/core/conversation"
)

// A Scope says who shares a state key. It is the key's prefix.
type Scope string

// The four scopes.
const (
	SessionScope Scope = ""      // this session
	UserScope    Scope = "user:" // this user's sessions in this app
	AppScope     Scope = "app:"  // every session of this app
	TempScope    Scope = "temp:" // this turn; never stored
)

var storedScopes = conversation.StoredScopes[Scope]()

// ScopeOf returns the scope of a state key.
func ScopeOf(key string) Scope {
	for _, scope := range []Scope{UserScope, AppScope, TempScope} {
		if strings.HasPrefix(key, string(scope)) {
			return scope
		}
	}
	return SessionScope
}

// Name returns "session", "user", "app" or "temp".
func (s Scope) Name() string {
	if s == SessionScope {
		return "session"
	}
	return strings.TrimSuffix(string(s), ":")
}

// State maps keys, with their scope prefixes, to JSON values.
type State map[string]json.RawMessage

// Get decodes the value of key into v, and reports whether the key exists.
func (s State) Get(key string, v any) (bool, error) {
	value, ok := s[key]
	if !ok {
		return false, nil
	}
	err := json.Unmarshal(value, v)
	if err == nil {
		return true, nil
	}
	if scope := ScopeOf(key); scope == AppScope || scope == TempScope {
		err = unquotedError{text: fmt.Sprintf("its value does not decode into a %T", v), cause: err}
	}
	return true, fmt.Errorf("state key %q: %w", key, err)
}

// An unquotedError keeps its cause out of its text. A decoder's error can quote
// the value, and a tool's error is shown to the user.
type unquotedError struct {
	text  string
	cause error
}

func (e unquotedError) Error() string { return e.text }

func (e unquotedError) Unwrap() error { return e.cause }

// In returns the keys that lie in the given scopes.
func (s State) In(scopes ...Scope) State {
	within := State{}
	for key, value := range s {
		if slices.Contains(scopes, ScopeOf(key)) {
			within[key] = value
		}
	}
	return within
}

// Delta returns the sets that produce s, in key order.
func (s State) Delta() Delta {
	var delta Delta
	for _, key := range slices.Sorted(maps.Keys(s)) {
		delta = append(delta, Op{Kind: OpSet, Key: key, Value: s[key]})
	}
	return delta
}

// With returns the state that the delta leads to, and leaves s as it is. It
// fails as a Store would: with ErrInvalid or ErrTooLarge.
func (s State) With(delta Delta) (State, error) {
	delta, err := delta.normalized()
	if err != nil {
		return nil, err
	}
	return s.with(delta)
}

// with is With for a delta that is already normalized.
func (s State) with(delta Delta) (State, error) {
	next := s.editable(delta)
	for _, op := range delta {
		if op.Kind == OpDelete {
			delete(next, op.Key)
			continue
		}
		value, err := op.applyTo(next[op.Key])
		if err != nil {
			return nil, err
		}
		next[op.Key] = value
	}
	for _, scope := range storedScopes {
		if !delta.touches(scope) {
			continue
		}
		if size := next.size(scope); size > MaxStateBytes && size > s.size(scope) {
			return nil, fmt.Errorf("%w: %s state would have %d bytes and the limit is %d (768 KiB)",
				ErrTooLarge, scope.Name(), size, MaxStateBytes)
		}
	}
	return next, nil
}

// editable returns a copy of s that owns the lists which the delta appends to.
func (s State) editable(delta Delta) State {
	copied := make(State, len(s))
	maps.Copy(copied, s)
	owned := map[string]bool{}
	for _, op := range delta {
		if op.Kind == OpAppend && s[op.Key] != nil && !owned[op.Key] {
			copied[op.Key], owned[op.Key] = slices.Clone(s[op.Key]), true
		}
	}
	return copied
}

// size is the length of a scope as a JSON object, if no key needs an escape.
func (s State) size(scope Scope) int {
	size := 1
	for key, value := range s {
		if ScopeOf(key) == scope {
			size += len(key) + len(value) + len(`"":,`)
		}
	}
	return size
}

// clone copies the values too, so that a caller can do anything to the result.
func (s State) clone() State {
	copied := make(State, len(s))
	for key, value := range s {
		copied[key] = slices.Clone(value)
	}
	return copied
}

// integer reads a counter. A missing value is 0.
func integer(value json.RawMessage) (int64, bool) {
	if value == nil {
		return 0, true
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	return n, err == nil
}

func integerValue(n int64) json.RawMessage { return strconv.AppendInt(nil, n, 10) }
