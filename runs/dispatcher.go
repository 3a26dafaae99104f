package runs

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/drain"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the Dispatcher, which accepts and cancels runs, and passes their jobs on to be woken.

// Config says what a Dispatcher works with. Store and Runner are required.
type Config struct {
	Store *sessionstore.Store
	// Runner returns the Runner of an app, on the same Store, or nil if this process has none.
	Runner func(app string) *agent.Runner
	// Queue wakes a worker. If it is nil, this process keeps timers and does the work itself.
	Queue Queue
	// Deliver, if not nil, is given the news of runs and approvals, at least once. It has 20 seconds.
	// After an error it is given the same news again, at growing intervals, for three days.
	// If the error has a method RetryAfter() time.Duration, the next try waits at least that long, up to an hour.
	Deliver func(context.Context, sessionstore.Delivery) error
	// Logger is never given conversation text. The default is slog.Default.
	Logger *slog.Logger

	door
}

type door = inside.Door[configInside]

// configInside has the settings that only Hearth's own packages make.
type configInside struct {
	// Enter, if not nil, is called before each step of a job. It returns the step's context, and a function to call after the step.
	Enter func(context.Context, sessionstore.Job) (context.Context, func())
}

// A Dispatcher sees that runs start on time, and that their news is delivered. It is safe for concurrent use.
type Dispatcher struct {
	config Config
	store  *sessionstore.Store
	log    *slog.Logger
	queue  Queue
	// timers is the queue, if none was given. Otherwise it is nil.
	timers *timers
	drain  *drain.Drain

	// queuedDeliveries counts the calls of Work that are on a delivery, and lastDeliveryTook is the length of the last try.
	queuedDeliveries atomic.Int64
	lastDeliveryTook atomic.Int64
}

// New returns a Dispatcher. It starts nothing.
func New(config Config) *Dispatcher {
	d := &Dispatcher{
		config: config,
		store:  config.Store,
		log:    cmp.Or(config.Logger, slog.Default()),
		queue:  config.Queue,
		drain:  drain.New(agent.ErrSuspended),
	}
	if d.queue == nil {
		d.timers = newTimers(d)
		d.queue = d.timers
	}
	return d
}

// Start sets timers for the runs and deliveries that the store has already, in the background. With a Queue it does nothing.
func (d *Dispatcher) Start() {
	if d.timers != nil {
		d.timers.start()
	}
}

// Shutdown stops the timers, and winds down the running turns as functions.Handler.Shutdown does.
// What is left stays in the store, for another process.
func (d *Dispatcher) Shutdown(ctx context.Context) error {
	if d.timers != nil {
		d.timers.stop()
	}
	return d.drain.Run(ctx)
}

// Create passes a run's message through its app's plugins, stores the run and arranges its wake.
// Once it has returned the run, the run will be done.
func (d *Dispatcher) Create(ctx context.Context, request sessionstore.RunRequest) (sessionstore.Run, error) {
	if runner := d.config.Runner(request.Session.App); runner != nil {
		screened, err := runner.ScreenRun(ctx, request)
		if err != nil {
			return sessionstore.Run{}, err
		}
		request = screened
		request.TokensPerDay = cmp.Or(request.TokensPerDay, runner.UserTokensPerDay)
	}
	request.Announce = request.Announce || d.Announces()
	run, jobs, err := d.store.AddRun(ctx, request)
	d.Wake(ctx, jobs)
	return run, err
}

// Cancel cancels a run, as sessionstore.Store.CancelRun does, and lets the session's next run go ahead.
func (d *Dispatcher) Cancel(ctx context.Context, key sessionstore.Key, id string) (sessionstore.Run, error) {
	run, jobs, err := d.store.CancelRun(ctx, key, id)
	d.Wake(ctx, jobs)
	return run, err
}

// Announces implements agent.Waker.
func (d *Dispatcher) Announces() bool { return d.config.Deliver != nil }

const (
	// wakeTimeout is how long a client waits for the queue. A chat platform wants its answer in three seconds.
	wakeTimeout = 2 * time.Second
	// rewakeTimeout is how long a worker does, for which nobody waits.
	rewakeTimeout = 5 * time.Second
)

// Wake implements agent.Waker. It only logs a failure, since a sweep finds the jobs all the same.
func (d *Dispatcher) Wake(ctx context.Context, jobs []sessionstore.Job) {
	if err := d.enqueue(ctx, jobs, wakeTimeout); err != nil {
		d.log.WarnContext(ctx, "a wake is left to the sweep", "app", jobs[0].App, "error", err)
	}
}

// enqueue gives jobs to the queue, even if ctx has ended: they are stored already.
func (d *Dispatcher) enqueue(ctx context.Context, jobs []sessionstore.Job, timeout time.Duration) error {
	if len(jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	var group errgroup.Group
	for _, job := range slices.Compact(slices.Clone(jobs)) {
		group.Go(func() error { return d.queue.Enqueue(ctx, job) })
	}
	return group.Wait()
}

// subjectOf returns a job without its time, which is the same for all the jobs that look at one thing.
func subjectOf(job sessionstore.Job) sessionstore.Job {
	job.At = time.Time{}
	return job
}
