// Package cloudtasks has Cloud Tasks wake the worker for each run and delivery, so that nothing runs while there is no work.
package cloudtasks

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"github.com/cenkalti/backoff/v5"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hearth/hearth/internal/provider/googleapi"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

// This file turns a job into a task.

const (
	// hop is the time between the tasks that lead to a job beyond the service's 30 days.
	hop = 29 * 24 * time.Hour
	// reach is how far ahead a task may be. It is more than a hop, so that a worker whose
	// clock is behind still picks the next hop, and not the one that has just woken it.
	reach = hop + 12*time.Hour
	// dispatchDeadline is the longest that the service allows. The worker's own timeout ends an attempt sooner.
	dispatchDeadline = 30 * time.Minute

	maxTries   = 5
	firstPause = 50 * time.Millisecond
)

// Config says which queue to use, and how to reach it.
type Config struct {
	// With no Account, the queue calls the worker as the service account that this process runs as.
	runs.QueueConfig
	// EmulatorHost, if set, is the host:port of a stand-in. No credentials are then looked up,
	// the worker's URL may be http, and with no Account a task has no token.
	EmulatorHost string
	// ClientOptions go to Google's client.
	ClientOptions []option.ClientOption
}

// A Queue implements [runs.Queue].
type Queue struct {
	config Config
	now    func() time.Time

	mu sync.Mutex
	// link is nil until the first call.
	link   *link
	closed bool
}

// Open returns the queue that config names. If HEARTH_TASKS_EMULATOR_HOST is set, it uses that stand-in.
func Open(_ context.Context, config runs.QueueConfig) (runs.Queue, error) {
	q, err := New(Config{QueueConfig: config, EmulatorHost: os.Getenv(googleapi.TasksEmulatorVariable)})
	if err != nil {
		return nil, err
	}
	return q, nil
}

// New returns a queue. It looks for credentials and connects on first use.
func New(config Config) (*Queue, error) {
	config, err := config.checked()
	if err != nil {
		return nil, err
	}
	return &Queue{config: config, now: time.Now}, nil
}

// Enqueue implements [runs.Queue]. A job that is too far ahead for the service is enqueued
// for an earlier time. The worker then finds nothing due, and enqueues it again.
func (q *Queue) Enqueue(ctx context.Context, job sessionstore.Job) error {
	link, err := q.connect(ctx)
	if err != nil {
		return err
	}
	task, err := q.taskFor(job, link.account)
	if err != nil {
		return err
	}
	if err := link.create(ctx, &pb.CreateTaskRequest{Parent: q.config.Name, Task: task}); err != nil {
		return fmt.Errorf("cloudtasks: add a task to %s: %w", q.config.Name, err)
	}
	return nil
}

// taskFor names the task by its body, so that the same job at the same time is one task, whoever enqueues it.
func (q *Queue) taskFor(job sessionstore.Job, account string) (*pb.Task, error) {
	job.At = withinReach(job.At.UTC(), q.now())
	body, err := json.Marshal(job)
	if err != nil {
		return nil, fmt.Errorf("cloudtasks: %w", err)
	}
	request := &pb.HttpRequest{
		HttpMethod: pb.HttpMethod_POST,
		Url:        q.config.WorkerURL + "/tasks/run",
		Headers:    map[string]string{"Content-Type": "application/json"},
		Body:       body,
	}
	if account != "" {
		token := &pb.OidcToken{ServiceAccountEmail: account, Audience: q.config.WorkerURL}
		request.AuthorizationHeader = &pb.HttpRequest_OidcToken{OidcToken: token}
	}
	// Round up, because the service drops what is below a microsecond, and would be that much early.
	due := job.At.Add(time.Microsecond - 1).Truncate(time.Microsecond)
	return &pb.Task{
		Name:             fmt.Sprintf("%s/tasks/%x", q.config.Name, sha256.Sum256(body)),
		MessageType:      &pb.Task_HttpRequest{HttpRequest: request},
		ScheduleTime:     timestamppb.New(due),
		DispatchDeadline: durationpb.New(dispatchDeadline),
	}, nil
}

// withinReach counts hops back from the job's own time, so that every instance picks the same one.
func withinReach(at, now time.Time) time.Time {
	for at.Sub(now) > reach {
		at = at.Add(-hop)
	}
	return at
}

// create adds a task, and tries again after a passing failure. The name makes that safe.
func (l *link) create(ctx context.Context, request *pb.CreateTaskRequest) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstPause
	pauses.Multiplier = 2
	try := func() (*pb.Task, error) {
		task, err := l.client.CreateTask(ctx, request)
		code := status.Code(err)
		switch {
		case code == codes.OK || code == codes.AlreadyExists:
			return task, nil
		case googleapi.Passing(code):
			return nil, err
		default:
			return nil, backoff.Permanent(err)
		}
	}
	_, err := backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries))
	return err
}
