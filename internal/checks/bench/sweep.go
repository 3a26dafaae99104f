package main

// This file measures what a sweep reads while many runs are not yet due.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

const (
	// A user may have 100 runs set for later.
	sessionsPerUser = 10
	runsPerSession  = 10
	sweepTTL        = 24 * time.Hour
)

// sweepReads returns the documents that POST /tasks/sweep reads, in a store with so many runs that are not yet due.
// With 100,000 runs, the emulator does not answer a sweep's queries in time.
func sweepReads(runCount int) take {
	return func(r *rig) ([]figure, error) {
		if err := addRuns(context.Background(), r.cloud.Backend(), runCount); err != nil {
			return nil, err
		}
		// Give it a queue, as in production. A process with timers reads the store when it starts.
		s, tasks, err := r.startWithQueue("--session-ttl", sweepTTL.String())
		if err != nil {
			return nil, err
		}
		defer tasks.Close()
		// Count the second sweep. A store's first also reads every head, to list those that an earlier release wrote.
		if err := s.sweep(idleSweep); err != nil {
			return nil, err
		}
		counts, err := r.count(func() error { return s.sweep(idleSweep) })
		return []figure{{"documents read", float64(counts.Reads)}}, err
	}
}

// idleSweep is the report of a sweep that had nothing to do.
var idleSweep = sessionstore.SweepReport{Complete: true}

// sweep runs a sweep, and checks what it did.
func (s *server) sweep(want sessionstore.SweepReport) error {
	var report sessionstore.SweepReport
	if err := s.call(http.MethodPost, "/tasks/sweep", nil, &report); err != nil {
		return err
	}
	return checkReport(report, want)
}

func checkReport(got, want sessionstore.SweepReport) error {
	if got != want {
		return fmt.Errorf("the sweep reported %+v, and not %+v", got, want)
	}
	return nil
}

// sweepReadsOnSQLite is sweepReads for SQLite. It has no proxy to count at, so this process does both halves of the sweep itself.
func sweepReadsOnSQLite(runCount int) take {
	return func(r *rig) ([]figure, error) {
		ctx := context.Background()
		database, err := sqlite.Open(ctx, r.newSQLite())
		if err != nil {
			return nil, err
		}
		defer database.Close()
		if err := addRuns(ctx, database, runCount); err != nil {
			return nil, err
		}
		// Count the second sweep, as sweepReads does.
		if _, err := sessionstore.New(database, sessionstore.Options{}).Sweep(ctx, sessionstore.Sweep{}); err != nil {
			return nil, err
		}
		counter := &trafficCounter{Backend: database}
		store := sessionstore.New(counter, sessionstore.Options{})

		// With somewhere to announce sessions, the sweep also looks for those to save, as a server's does.
		announce := func(context.Context, sessionstore.Key, string) error { return nil }
		ofSessions, err := store.Sweep(ctx, sessionstore.Sweep{TTL: sweepTTL, Announce: announce})
		if err != nil {
			return nil, err
		}
		ofRuns, err := runs.New(runs.Config{Store: store, Runner: func(string) *agent.Runner { return nil }}).Sweep(ctx)
		if err != nil {
			return nil, err
		}
		figures := []figure{{"records read", float64(counter.reads.Load())}}
		return figures, errors.Join(checkReport(ofSessions, idleSweep), checkReport(ofRuns, idleSweep))
	}
}

func addRuns(ctx context.Context, to backend.Backend, runCount int) error {
	for user := range runCount / (sessionsPerUser * runsPerSession) {
		if err := addUserWithRuns(ctx, to, fmt.Sprint("u", user)); err != nil {
			return err
		}
	}
	return nil
}

// addUserWithRuns stores a user whose sessions are older than the TTL, and are kept only by their runs.
func addUserWithRuns(ctx context.Context, to backend.Backend, user string) error {
	memory := memstore.New()
	longAgo := func() time.Time { return time.Now().Add(-3 * sweepTTL) }
	store := sessionstore.New(memory, sessionstore.Options{Now: longAgo})
	for i := range sessionsPerUser * runsPerSession {
		request := sessionstore.RunRequest{
			Session: sessionstore.Key{App: notesApp, User: user, ID: fmt.Sprint("s", i%sessionsPerUser)},
			Message: agent.Text("hello"),
			At:      time.Now().Add(time.Duration(1+i) * time.Hour),
			Create:  true,
		}
		if _, _, err := store.AddRun(ctx, request); err != nil {
			return err
		}
	}
	return copyUser(ctx, memory, to, user)
}

// copyUser copies a user's records from a store in memory. It takes one commit, which spares the emulator hundreds of calls.
func copyUser(ctx context.Context, memory, to backend.Backend, user string) error {
	all := backend.Scan{Partition: backend.Partition{App: notesApp, User: user}, To: "~", Limit: 500}
	result, err := memory.Load(ctx, backend.Query{Scans: []backend.Scan{all}})
	if err != nil {
		return err
	}
	var writes []backend.Write
	for _, r := range result.Scans[0] {
		w := backend.Write{Op: backend.Put, Key: r.Key, If: backend.Any, Data: r.Data, Rank: r.Rank, Due: r.Due}
		if len(r.Counters) > 0 {
			w = backend.Write{Op: backend.Count, Key: r.Key, If: backend.Any, Add: r.Counters}
		}
		writes = append(writes, w)
	}
	_, err = to.Commit(ctx, writes)
	return err
}
