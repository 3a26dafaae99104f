package runs

import (
	"context"

	"github.com/hearth/hearth/sessionstore"
)

// This file says what a Dispatcher needs of a queue.

// A Queue wakes a worker at a set time, so that no process has to stay up until then.
// A queue should keep a job as its JSON, and need not look into it.
type Queue interface {
	// Enqueue has the job given to a worker's Dispatcher.Work at job.At, and again until that succeeds.
	// Over HTTP, that is a POST of the job's JSON to /tasks/run. It may drop a job that equals one it was given before.
	Enqueue(ctx context.Context, job sessionstore.Job) error
}

// A QueueConfig says which queue to use, and whom it calls.
type QueueConfig struct {
	// Name is projects/PROJECT/locations/LOCATION/queues/QUEUE.
	Name string
	// WorkerURL is the address of the service that has /tasks/run.
	WorkerURL string
	// Account is the service account that the queue calls the worker as.
	Account string
}
