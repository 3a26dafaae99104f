package main

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/runs/cloudtasks"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the doctor's quick checks of the queue.

// noQueue is the queue of the service that the doctor opens. It wakes nothing.
type noQueue struct{}

func (noQueue) Enqueue(context.Context, sessionstore.Job) error {
	return errors.New("the doctor starts no runs")
}

// errNotAllowed skips a checkup. A server's own account may not read the queue, and has no need to.
var errNotAllowed = errors.New("to check this, the account needs roles/cloudtasks.viewer")

// queueCheckups returns none if there is no queue.
func queueCheckups(queue runs.Queue) []checkup {
	tasks, ok := queue.(*cloudtasks.Queue)
	if !ok {
		return nil
	}
	add := checkup{
		what: "queue: add a task",
		remedy: "Check that --queue exists. Grant the account roles/cloudtasks.enqueuer on it, " +
			"and roles/iam.serviceAccountUser on the account in --worker-account.",
		try: func(ctx context.Context) error {
			// No such session exists, so the worker acknowledges the task and does nothing.
			key := probeKey()
			return tasks.Enqueue(ctx, sessionstore.Job{App: key.App, User: key.User, SessionID: key.ID, At: time.Now()})
		},
	}
	running := checkup{
		what:   "queue: it is running, and keeps retrying",
		remedy: "Apply the Terraform module. Resume a paused queue with: gcloud tasks queues resume QUEUE.",
		try: func(ctx context.Context) error {
			err := tasks.Check(ctx)
			if status.Code(err) == codes.PermissionDenied {
				return errNotAllowed
			}
			return err
		},
	}
	return []checkup{add, running}
}
