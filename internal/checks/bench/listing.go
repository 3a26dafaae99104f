package main

// This file measures the first page of an app's list of sessions, in a small store and in a large one.

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

const (
	listedPerUser = 200
	// failedSessions is how many have a last turn that failed, however large the store is.
	failedSessions = 5
	// recentSessions is more than one request reads in looking for what an earlier release wrote.
	recentSessions = 400
)

// A listedStore is a store whose list is measured.
type listedStore struct {
	backend.Backend
	// traffic runs a function, and returns what that cost the store.
	traffic func(func()) proxy.Counts
	// timings is how many times a page is timed. It is 0 if the time would say nothing of the real store.
	timings int
}

// listOnFirestore takes no times, since the emulator has no index and reads all its documents for each query.
func listOnFirestore(sessions int) take {
	return func(r *rig) ([]figure, error) {
		return listedStore{Backend: r.cloud.Backend(), traffic: r.cloud.Proxy.Measure}.measure(r, sessions)
	}
}

func listOnSQLite(sessions int) take {
	return func(r *rig) ([]figure, error) {
		database, err := sqlite.Open(context.Background(), r.newSQLite())
		if err != nil {
			return nil, err
		}
		defer database.Close()
		counter := &trafficCounter{Backend: database}
		return listedStore{Backend: counter, traffic: counter.measure, timings: 51}.measure(r, sessions)
	}
}

// measure fills the store, has a sweep catch up with it, and serves it from this process.
func (s listedStore) measure(r *rig, sessions int) ([]figure, error) {
	ctx := context.Background()
	if err := s.fill(ctx, sessions); err != nil {
		return nil, err
	}
	store := sessionstore.New(s.Backend, sessionstore.Options{})
	report, err := store.Sweep(ctx, sessionstore.Sweep{})
	if err != nil {
		return nil, err
	}
	if err := checkReport(report, idleSweep); err != nil {
		return nil, err
	}
	model, err := r.cloud.Models()("")
	if err != nil {
		return nil, err
	}
	handler, err := functions.New(functions.Config{Store: store, Apps: map[string]agent.Agent{notesApp: &agent.LLM{Name: "keeper", Model: model}}})
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	all := listPage{name: "all", server: server.URL, size: sessionstore.DefaultPageSize}
	ofAll, err := s.measurePage(all)
	if err != nil {
		return nil, err
	}
	ofFailed, err := s.measurePage(listPage{name: "failed", server: server.URL, query: "?status=failed", size: failedSessions})
	if err != nil {
		return nil, err
	}

	// A first page reads the heads of the last minute again, so it costs more in an app that is in use.
	for user := range recentSessions / listedPerUser {
		if err := s.addUser(ctx, fmt.Sprint("recent", user), time.Now().Add(-time.Second), 0); err != nil {
			return nil, err
		}
	}
	all.name = "all, in a busy app"
	ofBusy, err := s.measurePage(all)
	return slices.Concat(ofAll, ofFailed, ofBusy), err
}

// fill adds sessions that were last updated over an hour ago. The first user's are the oldest, and those that failed are among them.
func (s listedStore) fill(ctx context.Context, sessions int) error {
	users := sessions / listedPerUser
	first := time.Now().Add(-time.Hour - time.Duration(users)*time.Second)
	failed := failedSessions
	for user := range users {
		if err := s.addUser(ctx, fmt.Sprint("u", user), first.Add(time.Duration(user)*time.Second), failed); err != nil {
			return err
		}
		failed = 0
	}
	return nil
}

// addUser stores a user's sessions, of which so many have a turn that failed. The others are empty, since the list reads no events.
func (s listedStore) addUser(ctx context.Context, user string, updated time.Time, failed int) error {
	memory := memstore.New()
	for i := range listedPerUser {
		now := func() time.Time { return updated.Add(time.Duration(i) * time.Millisecond) }
		store := sessionstore.New(memory, sessionstore.Options{Now: now})
		key := sessionstore.Key{App: notesApp, User: user, ID: fmt.Sprint("s", i)}
		if _, err := store.Create(ctx, key, sessionstore.Seed{}); err != nil {
			return err
		}
		if i >= failed {
			continue
		}
		turn, err := store.Begin(ctx, sessionstore.TurnRequest{Session: key, Message: agent.Text("hello")})
		if err != nil {
			return err
		}
		if _, err := turn.End(sessionstore.Failed, sessionstore.Step{}); err != nil {
			return err
		}
	}
	return copyUser(ctx, memory, s.Backend, user)
}

// A listPage is a request for a first page, with the number of sessions that it must have.
type listPage struct {
	name, server, query string
	size                int
}

func (p listPage) get() error {
	var page struct {
		Sessions []struct{}
		Indexing bool
	}
	err := client.Client{URL: p.server}.Call(context.Background(), http.MethodGet, "/apps/notes/sessions"+p.query, nil, &page)
	if err != nil {
		return err
	}
	if len(page.Sessions) != p.size || page.Indexing {
		return fmt.Errorf("the page of %s has %d sessions, and indexing is %t", p.name, len(page.Sessions), page.Indexing)
	}
	return nil
}

func (s listedStore) measurePage(page listPage) ([]figure, error) {
	var err error
	counts := s.traffic(func() { err = page.get() })
	if err != nil {
		return nil, err
	}
	figures := []figure{
		{page.name + ", round trips", float64(counts.RoundTrips)},
		{page.name + ", reads", float64(counts.Reads)},
		{page.name + ", writes", float64(counts.Writes)},
	}
	if s.timings == 0 {
		return figures, nil
	}
	var times []float64
	for range s.timings {
		start := time.Now()
		if err := page.get(); err != nil {
			return nil, err
		}
		times = append(times, milliseconds(time.Since(start)))
	}
	return append(figures, figure{page.name + ", median ms", median(times)}), nil
}
