package main

// This file measures runs: how late they start, and what they cost the store.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

const (
	queueName = "projects/demo-bench/locations/us-central1/queues/runs"
	// workerURL is a placeholder, which the stand-in replaces with the address of the server that is measured.
	workerURL = "http://127.0.0.1:1"
)

// withTimers measures a process that has no queue.
func withTimers(work func(*server) (float64, error)) func(*rig, program) (float64, error) {
	return func(r *rig, p program) (float64, error) { return r.with(p, work) }
}

// withQueue measures a process whose runs are woken by the stand-in for Cloud Tasks, with the given faults.
func withQueue(work func(*server) (float64, error), faults ...cloudtasks.Fault) func(*rig, program) (float64, error) {
	return func(r *rig, p program) (float64, error) {
		tasks, err := cloudtasks.Start(queueName)
		if err != nil {
			return 0, err
		}
		defer tasks.Close()
		for _, fault := range faults {
			tasks.Inject(fault)
		}
		r.env = tasks.Env()
		defer func() { r.env = nil }()
		p = append(slices.Clip(p), "--queue", queueName, "--worker-url", workerURL)
		return r.with(p, func(s *server) (float64, error) {
			tasks.Route(workerURL, s.url)
			return work(s)
		})
	}
}

// A plannedRun is a run that has been accepted.
type plannedRun struct {
	session sessionstore.Key
	text    string
	sessionstore.Run
}

// plan creates a run whose message is like no other.
func (s *server) plan(session sessionstore.Key, request client.NewRun) (plannedRun, error) {
	planned := plannedRun{session: session, text: "hello " + rand.Text()}
	request.Message = agent.Text(planned.text)
	request.CreateSession = true
	request.IdempotencyKey = planned.text
	var err error
	planned.Run, err = client.Client{URL: s.url}.CreateRun(context.Background(), session, request)
	return planned, err
}

func newUsersSession() sessionstore.Key {
	return sessionstore.Key{App: "notes", User: rand.Text(), ID: "s"}
}

// await waits for a run, and checks its answer.
func (s *server) await(planned plannedRun) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	run, err := client.Client{URL: s.url}.WaitForRun(ctx, planned.session, planned.ID)
	if err != nil {
		return err
	}
	if run.Answer != "Answered: "+planned.text {
		return fmt.Errorf("a run is %s, with the answer %q", run.Status, run.Answer)
	}
	return nil
}

// worstLateness returns the longest time from a run's runAt until the model has its message.
// Ten runs fall due each second, and each call to Firestore takes 10 ms longer.
func worstLateness(s *server) (float64, error) {
	const count, apart, lead = 100, 100 * time.Millisecond, 10 * time.Second
	if err := s.crowd(1, "note", 3); err != nil {
		return 0, err
	}
	first := time.Now().Add(lead)
	var planned []plannedRun
	for i := range count {
		at := first.Add(time.Duration(i) * apart)
		run, err := s.plan(newUsersSession(), client.NewRun{At: at.Format(time.RFC3339Nano)})
		if err != nil {
			return 0, err
		}
		planned = append(planned, run)
	}
	if time.Now().After(first) {
		return 0, errors.New("the first run was due before the last was accepted")
	}
	restore := s.cloud.Proxy.Inject(distant)
	defer restore()
	time.Sleep(time.Until(planned[count-1].RunAt))

	var worst time.Duration
	for _, run := range planned {
		if err := s.await(run); err != nil {
			return 0, err
		}
		lateness := s.askedAt(run.text).Sub(run.RunAt)
		if lateness < 0 {
			return 0, fmt.Errorf("a run started %v early", -lateness)
		}
		worst = max(worst, lateness)
	}
	return milliseconds(worst), nil
}

// acceptTrips returns the most round trips to the store that accepting a run takes, of each kind, in a new and an old session.
// The queue must lose its tasks, or the turn of a run that is due would be counted too.
func acceptTrips(s *server) (float64, error) {
	most := 0
	for _, request := range []client.NewRun{{}, {DelaySeconds: 3600}, {Cron: "0 9 1 1 *", TimeZone: "Europe/Berlin"}} {
		session := newUsersSession()
		for range 2 {
			var run plannedRun
			var err error
			counts := s.cloud.Proxy.Measure(func() { run, err = s.plan(session, request) })
			if err != nil {
				return 0, err
			}
			if run.Status != sessionstore.RunScheduled {
				return 0, fmt.Errorf("a new run is %s", run.Status)
			}
			most = max(most, counts.RoundTrips)
		}
		// Leave nothing due for the processes that follow.
		if err := s.call(http.MethodDelete, client.SessionPath(session), nil, nil); err != nil {
			return 0, err
		}
	}
	return float64(most), nil
}

// plainTurn returns one count of the store's traffic in a turn with no tool call, in a session of 10 events.
func plainTurn(count func(proxy.Counts) int) func(*server) (float64, error) {
	return func(s *server) (float64, error) {
		key, err := s.create(10)
		if err != nil {
			return 0, err
		}
		counts := s.cloud.Proxy.Measure(func() { err = s.say(key, "hello") })
		return float64(count(counts)), err
	}
}
