package main

// This file counts the round trips of a turn, on an instance that knows the session and on one that does not.

import (
	"slices"

	"github.com/hearth/hearth/emulator/proxy"
)

var (
	plainTurn = turn{text: "hello"}
	toolTurn  = turn{text: "note this"}
	keyedTurn = turn{text: "hello", hasKey: true}
)

// A past says which instance served each of the session's earlier turns.
type past []instance

type instance int

const (
	// measured is the instance that serves the turn which is counted.
	measured instance = iota
	other
)

var (
	sameInstance = past{measured, measured, measured, measured}
	newInstance  = past{other, other, other, other}
	// takingTurns leaves the measured instance with stale knowledge of the session.
	takingTurns = past{measured, other, measured, other}
)

// roundTrips counts a turn in several sessions, because calls that are sent together may reach the store in either order.
func roundTrips(t turn, earlier past, flags ...string) take {
	const sessions = 5
	return func(r *rig) ([]figure, error) {
		servers := map[instance]*server{}
		for _, i := range slices.Concat(past{measured}, earlier) {
			if servers[i] != nil {
				continue
			}
			s, err := r.startWarm(slices.Concat(flags, []string{longLease})...)
			if err != nil {
				return nil, err
			}
			servers[i] = s
		}
		var samples []proxy.Counts
		for range sessions {
			counts, err := countTurnAfter(earlier, t, servers)
			if err != nil {
				return nil, err
			}
			samples = append(samples, counts)
		}
		return tripFigures(samples), nil
	}
}

// countTurnAfter gives a new session of 10 events its past, and counts the next turn.
func countTurnAfter(earlier past, t turn, servers map[instance]*server) (proxy.Counts, error) {
	const importedEvents = 10
	key, err := servers[earlier[0]].create(importedEvents)
	if err != nil {
		return proxy.Counts{}, err
	}
	for _, i := range earlier {
		if err := servers[i].run(key, t); err != nil {
			return proxy.Counts{}, err
		}
	}
	s := servers[measured]
	counts, err := s.countTrips(func() error { return s.run(key, t) })
	if err != nil {
		return proxy.Counts{}, err
	}
	turns := len(earlier) + 1
	return counts, s.checkEvents(key, importedEvents+turns*eventsOf(t.text))
}

func tripFigures(samples []proxy.Counts) []figure {
	var trips []int
	var calls, reads, writes int
	for _, counts := range samples {
		trips = append(trips, counts.RoundTrips)
		calls += counts.Calls
		reads += counts.Reads
		writes += counts.Writes
	}
	n := float64(len(samples))
	return []figure{
		{"most round trips", float64(slices.Max(trips))},
		{"fewest round trips", float64(slices.Min(trips))},
		{"calls, mean", float64(calls) / n},
		{"documents read, mean", float64(reads) / n},
		{"documents written, mean", float64(writes) / n},
	}
}
