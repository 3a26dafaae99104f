package main

// This file measures runs: how late they start, and what they cost the store.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
)

const (
	queueName = "projects/demo-bench/locations/us-central1/queues/runs"
	// workerURL is a placeholder, which the stand-in replaces with the address of the server that is measured.
	workerURL = "http://127.0.0.1:1"
)

// startWithQueue starts a server whose runs are woken by a stand-in for Cloud Tasks. The caller closes the stand-in.
func (r *rig) startWithQueue(flags ...string) (*server, *cloudtasks.Server, error) {
	tasks, err := cloudtasks.Start(queueName)
	if err != nil {
		return nil, nil, err
	}
	r.env = append(r.env, tasks.Env()...)
	s, err := r.start(slices.Concat(flags, []string{"--queue", queueName, "--worker-url", workerURL})...)
	if err != nil {
		return nil, nil, errors.Join(err, tasks.Close())
	}
	tasks.Route(workerURL, s.url)
	return s, tasks, nil
}

func latenessByQueue(r *rig) ([]figure, error) {
	s, tasks, err := r.startWithQueue()
	if err != nil {
		return nil, err
	}
	defer tasks.Close()
	if err := s.warmUp(); err != nil {
		return nil, err
	}
	worst, err := worstLateness(s)
	return []figure{{"ms", worst}}, err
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

// await waits for a run, and checks its answer.
func (s *server) await(planned plannedRun) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	run, err := client.Client{URL: s.url}.WaitForRun(ctx, planned.session, planned.ID)
	if err != nil {
		return err
	}
	if run.Answer != answerTo(planned.text) {
		return fmt.Errorf("a run is %s, with the answer %q", run.Status, run.Answer)
	}
	return nil
}

// worstLateness returns the longest time from a run's runAt until the model has its message.
// Ten runs fall due each second, and each call to Firestore takes 10 ms longer.
func worstLateness(s *server) (float64, error) {
	const count, apart, lead = 100, 100 * time.Millisecond, 10 * time.Second
	first := time.Now().Add(lead)
	var planned []plannedRun
	for i := range count {
		at := first.Add(time.Duration(i) * apart)
		run, err := s.plan(newUsersSession(notesApp), client.NewRun{At: at.Format(time.RFC3339Nano)})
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
func acceptTrips(r *rig) ([]figure, error) {
	s, tasks, err := r.startWithQueue()
	if err != nil {
		return nil, err
	}
	defer tasks.Close()
	// Lose the tasks, or the turn of a run that is due would be counted too.
	tasks.Inject(cloudtasks.Fault{Lost: true})

	most := 0
	for _, request := range []client.NewRun{{}, {DelaySeconds: 3600}, {Cron: "0 9 1 1 *", TimeZone: "Europe/Berlin"}} {
		session := newUsersSession(notesApp)
		for range 2 {
			var run plannedRun
			var err error
			counts := s.cloud.Proxy.Measure(func() { run, err = s.plan(session, request) })
			if err != nil {
				return nil, err
			}
			if run.Status != sessionstore.RunScheduled {
				return nil, fmt.Errorf("a new run is %s", run.Status)
			}
			most = max(most, counts.RoundTrips)
		}
	}
	return []figure{{"round trips", float64(most)}}, nil
}
