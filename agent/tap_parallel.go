package agent

import (
	"context"
	"maps"
	"slices"

	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file is RunParallel in an evaluation. The agents run one after another, because later agents read their events in
// the order of the log. None sees the state that the others have stored meanwhile, since in production it could not count on that.

// A stateFilter changes what an agent sees of the state.
type stateFilter func(stateSnapshot) stateSnapshot

func (inv *Invocation) runInOrder(ctx context.Context, runs []*parallelRun) {
	turn := inv.attempt.turn
	atFork := inv.State.Stored()
	forkedAt := len(turn.Events())
	for _, run := range runs {
		startsAt := len(turn.Events())
		run.at.filterState = func(snapshot stateSnapshot) stateSnapshot {
			if inv.filterState != nil {
				snapshot = inv.filterState(snapshot)
			}
			events := turn.Events()
			own := storedChanges(events[startsAt:])
			for _, sibling := range storedChanges(events[forkedAt:startsAt]) {
				snapshot.values = withKeyRedone(snapshot.values, sibling.Key, atFork, own)
			}
			return snapshot
		}
		run.execute(ctx, inv.attempt)
	}
}

func storedChanges(events []*sessionstore.Event) sessionstore.Delta {
	var changes sessionstore.Delta
	for _, event := range events {
		changes = append(changes, event.Delta.In(conversation.StoredScopes[sessionstore.Scope]()...)...)
	}
	return changes
}

// withKeyRedone returns a copy of state in which a key has what some changes alone would have made of its value at the start.
func withKeyRedone(state sessionstore.State, key string, start sessionstore.State, changes sessionstore.Delta) sessionstore.State {
	ofKey := slices.DeleteFunc(slices.Clone(changes), func(op sessionstore.Op) bool { return op.Key != key })
	redone, err := start.With(ofKey)
	if err != nil {
		return state // The changes fit only what another agent has stored.
	}
	state = maps.Clone(state)
	delete(state, key)
	if value, ok := redone[key]; ok {
		state[key] = value
	}
	return state
}

// filtered returns a State that loads what s does, through a filter. s must not have been used.
func (s *State) filtered(filter stateFilter) *State {
	return s.over(func() stateSnapshot { return filter(s.source()) })
}
