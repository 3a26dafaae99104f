package sessionstore

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// Seed returns what Create needs to import a session that was read from ADK, or
// from Get. That has its last state and not its first, so the keys that no event
// touches are taken as initial, and a last event makes up any difference.
// A Session holds no artifacts: add any to the Seed.
func (s *Session) Seed() Seed {
	last := s.State.In(SessionScope)
	seed := Seed{State: maps.Clone(last), Events: slices.Clone(s.Events)}
	var changes Delta
	for _, event := range s.Events {
		if event != nil && !event.Partial {
			changes = append(changes, event.Delta.In(SessionScope)...)
		}
	}
	for _, op := range changes {
		delete(seed.State, op.Key)
	}
	reached, err := seed.State.With(changes)
	if err != nil || s.State == nil {
		return seed // Create reports a log that does not apply.
	}
	onlyRespelled := func(op Op) bool { return op.Kind == OpSet && sameJSON(reached[op.Key], op.Value) }
	rest := slices.DeleteFunc(reached.changeTo(last), onlyRespelled)
	if len(rest) > 0 {
		seed.Events = append(seed.Events, &Event{InvocationID: "p-import", Author: UserAuthor, Delta: rest})
	}
	return seed
}

// sameJSON reports whether two texts mean the same, whatever their spacing, escapes, order of keys and spelling of numbers.
func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var first, second any
	if jsonx.Unmarshal(a, &first) != nil || jsonx.Unmarshal(b, &second) != nil {
		return false
	}
	return sameValue(first, second)
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameValue)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameValue)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && sameNumber(a, b)
	}
	return a == b
}

// sameNumber keeps every digit, since a float64 would take two long ids for one.
func sameNumber(a, b json.Number) bool {
	if a == b {
		return true
	}
	const bitsPerDigit = 4
	precision := uint(bitsPerDigit * (len(a) + len(b)))
	first, _, firstErr := big.ParseFloat(string(a), 10, precision, big.ToNearestEven)
	second, _, secondErr := big.ParseFloat(string(b), 10, precision, big.ToNearestEven)
	return firstErr == nil && secondErr == nil && first.Cmp(second) == 0
}
