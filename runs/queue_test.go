package runs_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

func TestWithAQueueNothingHappensUntilItBringsAJob(t *testing.T) {
	inBubble(t, func(r *rig) {
		queue := new(heldQueue)
		a := r.start(queue.use)
		run := r.create(a, "hi", request{Delay: time.Hour})
		r.pass(day)
		r.is(run, "scheduled")
		r.ok(a.Work(r.Context(), queue.jobs[0]))
		r.ok(a.Work(r.Context(), queue.jobs[0]))
		r.is(run, "succeeded heard hi")
		apitest.Equal(r, "news before its own job", r.types(), "")
		r.ok(a.Work(r.Context(), queue.jobs[1]))
		r.ok(a.Work(r.Context(), queue.jobs[1]))
		apitest.Equal(r, "news", r.types(), "run.succeeded")
		apitest.Equal(r, "jobs in all", len(queue.jobs), 2)
	})
}

func TestAJobThatComesEarlyIsNeitherRunNorLost(t *testing.T) {
	inBubble(t, func(r *rig) {
		queue := new(heldQueue)
		a := r.start(queue.use)
		r.create(a, "hi", request{Delay: time.Minute})
		job := queue.jobs[0]
		apitest.Contains(r, "a minute early", fmt.Sprint(a.Work(r.Context(), job)), "before its time")

		hop := job
		hop.At = time.Now()
		r.ok(a.Work(r.Context(), hop))
		apitest.Equal(r, "the job after a hop", queue.jobs[1], job)

		r.pass(59 * time.Second)
		r.ok(a.Work(r.Context(), job))
		apitest.Equal(r, "starts", fmt.Sprint(r.asked), "[1m0s]")
	})
}

func TestASweepDoesWhatABrokenQueueLeaves(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start((&heldQueue{err: errors.New("down")}).use)
		r.create(a, "one", request{})
		r.create(a, "two", request{})
		r.pass(time.Second)
		report, err := a.Sweep(r.Context())
		r.ok(err)
		apitest.Equal(r, "the report", report, sessionstore.SweepReport{Ran: 2, Delivered: 2, Complete: true})
	})
}

func TestAFollowerWaitsForARunThatIsDue(t *testing.T) {
	inBubble(t, func(r *rig) {
		queue := new(heldQueue)
		a := r.start(queue.use)
		follow := func() string {
			start := time.Now()
			var events []*sessionstore.Event
			for event, err := range r.store.Follow(r.Context(), chat, 0) {
				r.ok(err)
				events = append(events, event)
			}
			return fmt.Sprint(time.Since(start).Truncate(time.Second), " ", apitest.Outline(events))
		}
		r.create(a, "later", request{Delay: time.Hour})
		apitest.Equal(r, "with none due", follow(), "0s ")
		r.create(a, "use slow", request{})
		apitest.Equal(r, "with a lost wake", follow(), "10s ")
		time.AfterFunc(2*time.Second, func() { apitest.Equal(r, "the error", a.Work(r.Context(), queue.jobs[1]), nil) })
		apitest.Equal(r, "with a slow wake", follow(), "5s user:use slow call:slow result:slow clerk:done")
	})
}

// A punctualQueue brings each job once, a little ahead of its time, and again after an error. It drops a job that it has had.
type punctualQueue struct {
	ahead  time.Duration
	worker instance
	seen   sync.Map
	// underWay counts the jobs that the worker has.
	underWay atomic.Int64
}

func (q *punctualQueue) Enqueue(_ context.Context, job sessionstore.Job) error {
	_, had := q.seen.LoadOrStore(job, true)
	if !had {
		time.AfterFunc(time.Until(job.At)-q.ahead, func() { q.bring(job) })
	}
	return nil
}

func (q *punctualQueue) bring(job sessionstore.Job) {
	q.underWay.Add(1)
	defer q.underWay.Add(-1)
	if err := q.worker.Work(context.Background(), job); err != nil {
		time.AfterFunc(time.Second, func() { q.bring(job) })
	}
}

func (r *rig) startWith(queue *punctualQueue) instance {
	queue.worker = r.start(func(config *runs.Config) { config.Queue = queue })
	return queue.worker
}

func TestNoWakeIsLostWhenTheQueuesClockIsAhead(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.startWith(&punctualQueue{ahead: 300 * time.Millisecond})
		r.create(a, "one", request{Delay: time.Minute})
		r.pass(100 * time.Millisecond)
		r.create(a, "two", request{Delay: time.Minute})
		r.pass(time.Hour)
		apitest.Equal(r, "starts", fmt.Sprint(r.asked), "[1m0s 1m0.1s]")
	})
}

func TestAReceiverThatHangsDoesNotFillTheQueue(t *testing.T) {
	inBubble(t, func(r *rig) {
		var hangs atomic.Bool
		var delivered atomic.Int64
		hangs.Store(true)
		r.onDelivery(func(ctx context.Context) error {
			if hangs.Load() {
				<-ctx.Done()
				return ctx.Err()
			}
			delivered.Add(1)
			return nil
		})
		queue := new(punctualQueue)
		a := r.startWith(queue)
		for i := range 100 {
			r.create(a, "hi", request{Session: sessionstore.Key{App: "shop", User: fmt.Sprint(i), ID: "s"}})
		}
		r.pass(10 * time.Second)
		apitest.Equal(r, "jobs under way", queue.underWay.Load(), 32)
		hangs.Store(false)
		r.pass(time.Minute)
		apitest.Equal(r, "deliveries", delivered.Load(), 100)
	})
}
