package main

// This file measures the bytes that a turn writes. They are all that it sends to Firestore, so they
// include any commit that is refused, and the few hundred bytes that ask for a read.

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

// largeState returns 700 kB of session state, in 70 keys.
func largeState() map[string]any {
	state := map[string]any{}
	for i := range 70 {
		state[fmt.Sprint("document", i)] = noise(10_000)
	}
	return state
}

// checkState fails unless the session has these values.
func (s *server) checkState(key sessionstore.Key, want map[string]any) error {
	var session struct{ State map[string]any }
	if err := s.call(http.MethodGet, client.SessionPath(key), nil, &session); err != nil {
		return err
	}
	for name, value := range want {
		if session.State[name] != value {
			return fmt.Errorf("the state has lost the value of %s", name)
		}
	}
	return nil
}

// bytesBesideState compares a turn in a session that has large state with the same turn in one that has none.
func bytesBesideState(r *rig) ([]figure, error) {
	s, err := r.startWarm(longLease)
	if err != nil {
		return nil, err
	}
	none, err := s.writtenWithState(map[string]any{})
	if err != nil {
		return nil, err
	}
	large, err := s.writtenWithState(largeState())
	if err != nil {
		return nil, err
	}
	return []figure{
		{"times the bytes written with no state", float64(large.plain.RequestBytes) / float64(none.plain.RequestBytes)},
		{"kB written", kilobytes(large.plain.RequestBytes)},
		{"kB written with no state", kilobytes(none.plain.RequestBytes)},
		{"kB written if it sets one small key", kilobytes(large.setting.RequestBytes)},
		{"kB written if it sets one small key, with no other state", kilobytes(none.setting.RequestBytes)},
		{"kB written by the session's first turn", kilobytes(large.first.RequestBytes)},
		{"kB read", kilobytes(large.plain.ResponseBytes)},
	}, nil
}

// threeTurns has the traffic of a session's first turn, of a plain one after that, and of one that sets a small key.
type threeTurns struct {
	first, plain, setting proxy.Counts
}

func (s *server) writtenWithState(state map[string]any) (threeTurns, error) {
	key, err := s.createWithState(10, state)
	if err != nil {
		return threeTurns{}, err
	}
	small := map[string]any{"mood": "calm"}
	var traffic []proxy.Counts
	for _, t := range []turn{plainTurn, plainTurn, {text: "hello", stateDelta: small}} {
		counts, err := s.count(func() error { return s.run(key, t) })
		if err != nil {
			return threeTurns{}, err
		}
		traffic = append(traffic, counts)
	}
	maps.Copy(state, small)
	return threeTurns{first: traffic[0], plain: traffic[1], setting: traffic[2]}, s.checkState(key, state)
}

// bytesOfAShortMessage sends a short message after each step of a log's growth, and returns the most that one wrote.
//
// Each step is a message a little larger than the last. A page of any size therefore meets steps that are
// large enough to fill it with bytes before it is full of events, and small enough to fill it gradually.
func bytesOfAShortMessage(r *rig) ([]figure, error) {
	const smallest, largest = 500.0, 80_000.0
	steps := 150
	if r.program == adk {
		steps = 10 // ADK has no pages, and reads the whole log in every turn.
	}
	// A summary's commit is not the turn's. A small window only saves time.
	s, err := r.startWarm(longLease, noSummaries, "--window=10")
	if err != nil {
		return nil, err
	}
	key, err := s.create(0)
	if err != nil {
		return nil, err
	}
	var written []float64
	for step := range steps {
		size := smallest * math.Pow(largest/smallest, float64(step)/float64(steps-1))
		if err := s.say(key, noise(int(size))); err != nil {
			return nil, err
		}
		counts, err := r.count(func() error { return s.run(key, plainTurn) })
		if err != nil {
			return nil, err
		}
		written = append(written, kilobytes(counts.RequestBytes))
	}
	figures := []figure{{"most kB written", slices.Max(written)}, {"median kB written", median(written)}}
	turns := 2 * steps
	return figures, s.checkEvents(key, turns*eventsOf(plainTurn.text))
}
