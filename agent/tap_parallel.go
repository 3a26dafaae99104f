package agent

import (
	"context"
	"maps"

	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file is RunParallel in an evaluation. The agents run one after another, because later agents read their events in
// the order of the log. None sees what the others have stored meanwhile, since in production it could not count on that.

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
			own := changedKeys(events[startsAt:])
			for key := range changedKeys(events[forkedAt:startsAt]) {
				if !own[key] {
					snapshot.values = withValueFrom(atFork, key, snapshot.values)
				}
			}
			return snapshot
		}
		run.execute(ctx, inv.attempt)
	}
}

func changedKeys(events []*sessionstore.Event) map[string]bool {
	keys := map[string]bool{}
	for _, event := range events {
		for _, op := range event.Delta.In(conversation.StoredScopes[sessionstore.Scope]()...) {
			keys[op.Key] = true
		}
	}
	return keys
}

// withValueFrom returns a copy of state in which a key is as it is in source.
func withValueFrom(source sessionstore.State, key string, state sessionstore.State) sessionstore.State {
	state = maps.Clone(state)
	delete(state, key)
	if value, ok := source[key]; ok {
		state[key] = value
	}
	return state
}

// filtered returns a State that loads what s does, through a filter. s must not have been used.
func (s *State) filtered(filter stateFilter) *State {
	return &State{wasLost: s.wasLost, source: func() stateSnapshot { return filter(s.source()) }}
}
