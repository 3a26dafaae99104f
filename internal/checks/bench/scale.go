package main

// This file measures what docs/scale.md multiplies: an instance's turns a second, and the documents of a run.
// Those of a session are in scale_session.go.

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/internal/app/client"
)

// throughput loads a server as Terraform deploys it: with one CPU, and 80 requests at once.
// The emulator shares the machine and is slower than the server, so the CPU for a turn says more than the rate does.
func throughput(verb string) take {
	return func(r *rig) ([]figure, error) {
		r.env = []string{"GOMAXPROCS=1", "GOMEMLIMIT=410MiB"}
		s, err := r.startWarm(longLease)
		if err != nil {
			return nil, err
		}
		load, err := s.underLoad(80, verb, turnsOfASession)
		if err != nil {
			return nil, err
		}
		return []figure{
			{"turns a second", load.turnsPerSecond},
			{"ms of the server's CPU for a turn", load.cpuPerTurn},
			{"turns for a second of that CPU", 1000 / load.cpuPerTurn},
		}, nil
	}
}

// documents returns the figures that Firestore bills, for one of so many things that were counted together.
func documents(of string, counts proxy.Counts, things int) []figure {
	n := float64(things)
	return []figure{
		{of + ": reads", float64(counts.Reads) / n},
		{of + ": writes", float64(counts.Writes-counts.Deletes) / n},
		{of + ": deletes", float64(counts.Deletes) / n},
	}
}

// costOfARun counts a plain run that is due at once, from its request until its webhook is delivered and its tasks are done.
func costOfARun(r *rig) ([]figure, error) {
	var webhooks atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { webhooks.Add(1) }))
	defer receiver.Close()
	secret := "whsec_" + strings.Repeat("A", 32)
	s, tasks, err := r.startWithQueue(longLease, "--webhook-url", receiver.URL, "--webhook-secret", secret)
	if err != nil {
		return nil, err
	}
	defer tasks.Close()
	var wakes atomic.Int64
	relay, err := countingRelay(s.url, &wakes)
	if err != nil {
		return nil, err
	}
	defer relay.Close()
	tasks.Route(workerURL, relay.URL)
	key, err := s.create(10)
	if err != nil {
		return nil, err
	}

	var run plannedRun
	counts, err := r.count(func() (err error) {
		run, err = s.plan(key, client.NewRun{})
		if err != nil {
			return err
		}
		// Wait without asking the server, whose reads would be counted.
		return waitUntil(func() bool { return webhooks.Load() > 0 && len(tasks.Pending(queueName)) == 0 })
	})
	if err != nil {
		return nil, err
	}
	return append(documents("one run", counts, 1), figure{"tasks", float64(wakes.Load())}), s.await(run)
}

// countingRelay passes each request on to a server, and counts it.
func countingRelay(to string, requests *atomic.Int64) (*httptest.Server, error) {
	target, err := url.Parse(to)
	if err != nil {
		return nil, err
	}
	relay := &httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) {
		requests.Add(1)
		request.SetURL(target)
	}}
	return httptest.NewServer(relay), nil
}

func waitUntil(done func() bool) error {
	deadline := time.Now().Add(time.Minute)
	for !done() {
		if time.Now().After(deadline) {
			return errors.New("the work was not done within a minute")
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}
