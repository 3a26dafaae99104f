package vertex_test

import (
	"context"
	"testing"
	"time"

	"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/testkit/apitest"
	ss "github.com/hearth/hearth/sessionstore"
)

// This file tests what runs cost here, and what ADK's delete leaves of them.

func (r *rig) addRun(text string) ss.Job {
	_, jobs, err := r.store.AddRun(r.Context(), ss.RunRequest{Session: chat, Message: request(chat, text).Message, Announce: true})
	r.ok(err)
	return jobs[0]
}

// work takes a job one step on, and returns the jobs that follow.
func (r *rig) work(job ss.Job) []ss.Job {
	doTurn := func(_ context.Context, due *ss.DueRun) error {
		request := ss.TurnRequest{Session: chat, Message: inside.Of(due).Message}
		inside.Of(&request).Run = due
		r.end(r.begin(r.store, request), says("bot", "done"))
		return nil
	}
	send := func(context.Context, ss.Delivery) error { return nil }
	report, err := inside.Of(r.store).Work(r.Context(), job, doTurn, send, nil)
	r.ok(err)
	return report.Next
}

func TestWhatARunTakesOfTheQuota(t *testing.T) {
	r := newRig(t)
	r.create(chat, `{}`)
	var job ss.Job
	apitest.Equal(t, "writes to accept it", r.writesOf(func() { job = r.addRun("hi") }), 3)
	apitest.Equal(t, "writes to run it", r.writesOf(func() { job = r.work(job)[0] }), 8)
	apitest.Equal(t, "writes to deliver its outcome", r.writesOf(func() { r.work(job) }), 2)
	r.hasLog(chat, "hi|done")
}

func TestTheRunsOfASessionThatADKDeletedAreClearedAway(t *testing.T) {
	r := newRig(t)
	r.create(chat, `{}`)
	job := r.addRun("hi")
	deletion, err := r.client.DeleteSession(t.Context(), &aiplatformpb.DeleteSessionRequest{Name: engine + "/sessions/chat"})
	r.ok(err)
	r.ok(deletion.Wait(t.Context()))
	r.work(job)
	jobs, _, err := inside.Of(r.store).DueJobs(t.Context(), time.Now())
	r.ok(err)
	apitest.Equal(t, "due jobs", len(jobs), 0)
	apitest.Equal(t, "sessions left", len(r.sessions("")), 0)
}
