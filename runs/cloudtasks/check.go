package cloudtasks

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "cloud.google.com/go/cloudtasks/apiv2/cloudtaskspb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/sessionstore"
)

// This file looks into the queue, for "hearth doctor". It needs roles/cloudtasks.viewer, which a server does without.

const (
	// A queue must retry for this many attempts or this long, to outlast a deploy.
	enoughAttempts  = 20
	enoughRetryTime = time.Hour

	pollInterval = 200 * time.Millisecond
)

// errUndelivered means that the queue called the worker, and got no 2xx.
var errUndelivered = errors.New("the worker did not accept the task")

// Check returns an error if the queue sends no tasks, or soon gives up on one.
// Check and Await are what "hearth doctor" calls. They need roles/cloudtasks.viewer.
func (q *Queue) Check(ctx context.Context) error {
	link, err := q.connect(ctx)
	if err != nil {
		return err
	}
	queue, err := link.client.GetQueue(ctx, &pb.GetQueueRequest{Name: q.config.Name})
	if err != nil {
		return fmt.Errorf("cloudtasks: read the queue: %w", err)
	}
	if queue.GetState() != pb.Queue_RUNNING {
		return fmt.Errorf("the queue is %s", queue.GetState())
	}
	attempts := queue.GetRetryConfig().GetMaxAttempts()
	retryTime := queue.GetRetryConfig().GetMaxRetryDuration().AsDuration()
	fewAttempts := attempts > 0 && attempts < enoughAttempts
	if fewAttempts && retryTime < enoughRetryTime {
		return fmt.Errorf("the queue gives up on a task at attempt %d", attempts)
	}
	return nil
}

// Await waits until the worker has accepted a job that was enqueued. If an attempt fails,
// it deletes the task, which would be retried for a month, and returns the reason.
func (q *Queue) Await(ctx context.Context, job sessionstore.Job) error {
	link, err := q.connect(ctx)
	if err != nil {
		return err
	}
	enqueued, err := q.taskFor(job, link.account)
	if err != nil {
		return err
	}
	for {
		task, err := link.client.GetTask(ctx, &pb.GetTaskRequest{Name: enqueued.GetName()})
		if status.Code(err) == codes.NotFound {
			return nil // The service deletes a task once it is acknowledged.
		}
		if err != nil {
			return fmt.Errorf("cloudtasks: read the task: %w", err)
		}
		if refusal := status.ErrorProto(task.GetLastAttempt().GetResponseStatus()); refusal != nil {
			// If the task stays, it does no harm, and ends once the worker is mended.
			_ = link.client.DeleteTask(ctx, &pb.DeleteTaskRequest{Name: task.GetName()})
			return fmt.Errorf("%w: %s", errUndelivered, status.Convert(refusal).Message())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}
