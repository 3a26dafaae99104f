package runs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/sessionstore"
)

// This file does a job. The store decides each step; this file lends it a Runner and a receiver, and arranges the next wake.

const (
	// startTime is how long one call of Work goes on starting turns. With the last turn's own time, it fits a worker's request.
	startTime = 150 * time.Second
	// longestEarlyWait is how long a job that came early is held. That covers clocks which differ a little.
	longestEarlyWait = 5 * time.Second
	// maxDeliveries is how many deliveries a process has under way at once, for a queue or for its timers.
	maxDeliveries = 32
	// missingAppTime is how long a run is left for a process that has its app.
	missingAppTime = 24 * time.Hour
)

// errEarly makes a queue bring a job again. To enqueue it anew would not do, since the queue may drop a job that it has had.
var errEarly = fmt.Errorf("%w: the job came before its time", sessionstore.ErrUnavailable)

// Work does a job that a Queue has brought: all that is due of it, and the next wake. After an error, the job must be brought again.
// The end of ctx keeps it from starting more turns. Only Shutdown stops one that has begun.
func (d *Dispatcher) Work(ctx context.Context, job sessionstore.Job) error {
	early := job.At.Sub(d.store.Now())
	if early > 0 && early <= longestEarlyWait {
		time.Sleep(early)
	}
	if isDelivery(job) {
		underWay := d.queuedDeliveries.Add(1)
		defer d.queuedDeliveries.Add(-1)
		if underWay > maxDeliveries {
			return d.putOff(ctx, job)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	_, err := d.workWhileDue(ctx, job)
	return err
}

// putOff hands a delivery back to the queue. Otherwise a receiver that hangs could fill the queue and the worker, which turns need too.
func (d *Dispatcher) putOff(ctx context.Context, job sessionstore.Job) error {
	// Spread the jobs over about the time that it takes for room to come free.
	spread := time.Second + time.Duration(d.lastDeliveryTook.Load())
	job.At = d.store.Now().Add(time.Second + rand.N(spread))
	return d.enqueue(ctx, []sessionstore.Job{job}, rewakeTimeout)
}

// workWhileDue takes a job's steps for as long as one is due and ctx lasts. It counts them as a sweep does.
func (d *Dispatcher) workWhileDue(ctx context.Context, job sessionstore.Job) (sessionstore.SweepReport, error) {
	var done sessionstore.SweepReport
	for {
		result, err := d.step(ctx, job)
		if result.ran {
			done.Ran++
		}
		if result.delivered {
			done.Delivered++
		}
		if err != nil || result.next.IsZero() {
			return done, err
		}

		now := d.store.Now()
		wait := max(result.next.Sub(now), 0)
		// A job that is ahead of its time may be the only one that the queue will ever bring for that time.
		cameEarly := job.At.After(now) && !result.next.After(job.At)
		switch {
		case cameEarly:
			return done, errEarly
		case wait > 0 || ctx.Err() != nil || d.drain.Stopping():
			job.At = now.Add(wait)
			return done, d.enqueue(ctx, []sessionstore.Job{job}, rewakeTimeout)
		}
	}
}

// A stepResult is what came of one step of a job.
type stepResult struct {
	ran, delivered bool
	// next is when the job needs another step. It is zero if it never does.
	next time.Time
}

// step runs at most one turn, or tries one delivery. It wakes the other jobs that follow from that.
func (d *Dispatcher) step(ctx context.Context, job sessionstore.Job) (stepResult, error) {
	if !d.drain.Enter() {
		return stepResult{}, agent.ErrSuspended
	}
	defer d.drain.Leave()
	ctx, release := d.drain.WithAbort(context.WithoutCancel(ctx))
	defer release()
	if enter := inside.Of(&d.config).Enter; enter != nil {
		entered, leave := enter(ctx, job)
		defer leave()
		ctx = entered
	}

	turn := &turnRunner{Dispatcher: d, awaitSummary: func() {}}
	// The outcome goes out before a summary that is still being written.
	defer func() { turn.awaitSummary() }()
	var send func(context.Context, sessionstore.Delivery) error
	if d.Announces() {
		send = d.deliver
	}
	report, err := inside.Of(d.store).Work(ctx, job, turn.run, send, d.gaveUp)

	result := stepResult{ran: report.Ran, delivered: report.Delivered}
	var others []sessionstore.Job
	for _, next := range report.Next {
		if subjectOf(next) != subjectOf(job) {
			others = append(others, next)
		} else if result.next.IsZero() || next.At.Before(result.next) {
			result.next = next.At
		}
	}
	d.Wake(ctx, others)
	return result, err
}

// A turnRunner runs the turn of one step.
type turnRunner struct {
	*Dispatcher
	// awaitSummary waits for a summary that outlasts the turn.
	awaitSummary func()
}

func (t *turnRunner) run(ctx context.Context, dueRun *sessionstore.DueRun) error {
	due := inside.Of(dueRun)
	runner := t.config.Runner(due.Run.App)
	if runner == nil {
		return t.missingApp(due.Run.App, due.Since)
	}
	request := agent.Request{
		Session:     due.Run.Session(),
		Message:     due.Message,
		Delta:       due.Delta,
		EndUser:     due.EndUser,
		Suspend:     t.drain.Suspended(),
		Summarizing: func(wait func()) { t.awaitSummary = wait },
	}
	inside.Of(&request).Run = dueRun
	var turnErr error
	for _, err := range runner.Run(ctx, request) {
		turnErr = err
	}
	return turnErr
}

// missingApp leaves a run to another process, as during a deploy that adds its app. In the end it refuses the run, which fails it.
func (t *turnRunner) missingApp(app string, dueSince time.Time) error {
	if t.store.Now().Sub(dueSince) > missingAppTime {
		return fmt.Errorf("%w: no worker has served the app %q for a day", sessionstore.ErrInvalid, app)
	}
	return fmt.Errorf("a run of the app %q is due, and this process does not serve that app", app)
}

// deliver calls the program's Deliver. It turns a panic into a failure, since a timer's goroutine has nobody else to recover it.
func (d *Dispatcher) deliver(ctx context.Context, delivery sessionstore.Delivery) (err error) {
	defer func() {
		if value := recover(); value != nil {
			d.log.ErrorContext(ctx, "recovered from a panic", "in", "Deliver", "stack", string(debug.Stack()))
			err = errors.New("the delivery panicked")
		}
	}()
	start := time.Now()
	err = d.config.Deliver(ctx, delivery)
	d.lastDeliveryTook.Store(int64(time.Since(start)))
	if err != nil {
		d.log.WarnContext(ctx, "a delivery failed", "type", delivery.Type, "id", delivery.ID, "error", err)
	}
	return err
}

func (d *Dispatcher) gaveUp(ctx context.Context, delivery sessionstore.Delivery) {
	observe.DeliveryGivenUp(ctx)
	d.log.ErrorContext(ctx, "gave up a delivery", "type", delivery.Type, "id", delivery.ID)
}
