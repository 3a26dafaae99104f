package runs

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore"
)

// This file does the jobs that are overdue, which are those whose wakes were lost.

// sweepWorkers is how many turns, and how many deliveries, a sweep has under way at once.
const sweepWorkers = 32

// Sweep runs the turns and makes the deliveries that are overdue. Run it every few minutes.
// Once ctx ends it starts no more, which is not an error, and returns when those under way have ended.
func (d *Dispatcher) Sweep(ctx context.Context) (sessionstore.SweepReport, error) {
	s := &sweep{Dispatcher: d}
	jobs, more, err := inside.Of(d.store).DueJobs(ctx, d.store.Now())
	if err != nil {
		return s.finish(ctx, false, err)
	}
	// Keep the two kinds apart, so that a slow receiver holds up no turn.
	var both sync.WaitGroup
	both.Go(func() { s.doAll(ctx, deliveriesOf(jobs)) })
	both.Go(func() { s.doAll(ctx, slices.DeleteFunc(slices.Clone(jobs), isDelivery)) })
	both.Wait()

	// The queue may be what is broken, so do not leave the news of these runs to it.
	if len(jobs) > 0 && d.Announces() && ctx.Err() == nil {
		jobs, _, err = inside.Of(d.store).DueJobs(ctx, d.store.Now())
		s.doAll(ctx, deliveriesOf(jobs))
	}
	return s.finish(ctx, !more, err)
}

func isDelivery(job sessionstore.Job) bool { return job.DeliveryID != "" }

func deliveriesOf(jobs []sessionstore.Job) []sessionstore.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job sessionstore.Job) bool { return !isDelivery(job) })
}

// A sweep is one call of Dispatcher.Sweep.
type sweep struct {
	*Dispatcher
	mu     sync.Mutex
	report sessionstore.SweepReport
}

func (s *sweep) doAll(ctx context.Context, jobs []sessionstore.Job) {
	var workers errgroup.Group
	workers.SetLimit(sweepWorkers)
	for _, job := range jobs {
		workers.Go(func() error {
			s.do(ctx, job)
			return nil
		})
	}
	_ = workers.Wait() // A job's failure goes in the report.
}

func (s *sweep) do(ctx context.Context, job sessionstore.Job) {
	if ctx.Err() != nil || s.drain.Stopping() {
		return
	}
	done, err := s.workWhileDue(ctx, job)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Ran += done.Ran
	s.report.Delivered += done.Delivered
	if err != nil && !s.drain.Stopping() {
		s.report.Failed++
		s.log.ErrorContext(ctx, "a chore of the sweep failed", "app", job.App, "error", err)
	}
}

func (s *sweep) finish(ctx context.Context, sawAll bool, err error) (sessionstore.SweepReport, error) {
	if ctx.Err() != nil || s.drain.Stopping() {
		return s.report, nil
	}
	s.report.Complete = sawAll && err == nil
	return s.report, err
}
