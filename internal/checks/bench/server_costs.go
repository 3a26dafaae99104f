package main

// This file measures what a server itself costs: time, memory and CPU.

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// coldStart returns the median of five starts. A start before those fills the file cache.
func coldStart(r *rig) ([]figure, error) {
	var times []float64
	for range 6 {
		s, err := r.start()
		if err != nil {
			return nil, err
		}
		key, err := s.create(0)
		if err != nil {
			return nil, err
		}
		if err := s.say(key, "hello"); err != nil {
			return nil, err
		}
		times = append(times, milliseconds(time.Since(s.started)))
		s.stop()
	}
	return []figure{{"ms", median(times[1:])}}, nil
}

// idleMemory returns the median of three servers, since the figure depends on when garbage was last collected.
func idleMemory(r *rig) ([]figure, error) {
	var whole, unmapped []float64
	for range 3 {
		s, err := r.startWarm()
		if err != nil {
			return nil, err
		}
		resident, err := s.memory("VmRSS")
		if err != nil {
			return nil, err
		}
		anonymous, err := s.memory("RssAnon")
		if err != nil {
			return nil, err
		}
		s.stop()
		whole = append(whole, resident)
		unmapped = append(unmapped, anonymous)
	}
	return []figure{{"MiB", median(whole)}, {"without mapped files", median(unmapped)}}, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// inFlight returns the peak memory use. The model holds its replies until all the turns are waiting for it.
func inFlight(s *server) (float64, error) {
	const turns = 80
	var waiting atomic.Int64
	s.beforeReply.Store(new(func(*scripted.Request) {
		waiting.Add(1)
		start := time.Now()
		for waiting.Load() < turns && time.Since(start) < time.Minute {
			time.Sleep(time.Millisecond)
		}
	}))
	defer s.beforeReply.Store(nil)
	if err := s.crowd(turns, "hello", 1); err != nil {
		return 0, err
	}
	return s.memory("VmHWM")
}

// distant stands for the network between an instance and Firestore.
var distant = proxy.Fault{Delay: 10 * time.Millisecond}

func newSessions(s *server) (mean float64, err error) {
	const sessions = 40
	for range sessions {
		key, err := s.create(0)
		if err != nil {
			return 0, err
		}
		restore := s.cloud.Proxy.Inject(distant)
		took, err := s.converse(key, "hello", 1)
		restore()
		if err != nil {
			return 0, err
		}
		mean += took / sessions
	}
	return mean, nil
}

// longSession makes a session in which Hearth's summaries have caught up with the imported log,
// as they would have while it grew.
func longSession(s *server, events int) (sessionstore.Key, error) {
	key, err := s.create(events)
	if err != nil {
		return key, err
	}
	for range 1 + events/400 {
		if err := s.say(key, "hello"); err != nil {
			return key, err
		}
		time.Sleep(200 * time.Millisecond) // The summary outlasts the reply, and no other starts meanwhile.
	}
	return key, nil
}

func longLatency(s *server) (float64, error) {
	key, err := longSession(s, 1000)
	if err != nil {
		return 0, err
	}
	restore := s.cloud.Proxy.Inject(distant)
	defer restore()
	return s.converse(key, "hello", 20)
}

// growth alternates between the two sessions, so that a change in the machine's speed hits
// both. It takes enough turns to cover whole cycles of the window and its summary.
func growth(s *server) (float64, error) {
	const turnsEach = 160
	short, err := longSession(s, 1000)
	if err != nil {
		return 0, err
	}
	long, err := longSession(s, 10_000)
	if err != nil {
		return 0, err
	}
	total := map[sessionstore.Key]float64{}
	for range turnsEach {
		for _, key := range []sessionstore.Key{short, long} {
			took, err := s.converse(key, "hello", 1)
			if err != nil {
				return 0, err
			}
			total[key] += took
		}
	}
	return total[long] / total[short], nil
}

// cpuOfATurn returns the median of three crowds.
func cpuOfATurn(s *server) (float64, error) {
	var costs []float64
	for range 3 {
		load, err := s.underLoad(16, "note", 20)
		if err != nil {
			return 0, err
		}
		costs = append(costs, load.cpuPerTurn)
	}
	return median(costs), nil
}

// A load is how a server fared with many users at once.
type load struct {
	turnsPerSecond float64
	// cpuPerTurn is the server's own, in milliseconds.
	cpuPerTurn float64
}

// underLoad times a crowd. The figures include creating each user's session, and reading it back once.
func (s *server) underLoad(users int, verb string, turnsEach int) (load, error) {
	before, err := s.cpu()
	if err != nil {
		return load{}, err
	}
	start := time.Now()
	if err := s.crowd(users, verb, turnsEach); err != nil {
		return load{}, err
	}
	took := time.Since(start)
	after, err := s.cpu()
	if err != nil {
		return load{}, err
	}
	turns := float64(users * turnsEach)
	return load{turnsPerSecond: turns / took.Seconds(), cpuPerTurn: (after - before) / turns}, nil
}

func reads(s *server) (float64, error) {
	key, err := s.create(0)
	if err != nil {
		return 0, err
	}
	s.cloud.Proxy.Reset()
	if _, err := s.converse(key, "hello", 200); err != nil {
		return 0, err
	}
	return float64(s.cloud.Proxy.Counts().Reads), nil
}
