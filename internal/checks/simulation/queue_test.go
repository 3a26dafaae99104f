package simulation

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

// This file wakes runs: it has each instance's Dispatcher, and a queue that is worse than any real one.

// A waking says how a world's runs are woken.
type waking string

const (
	byTimers waking = "timers"
	byQueue  waking = "a queue"
	// byNamedTasks drops a job that equals any that it was ever given, as Cloud Tasks does.
	byNamedTasks waking = "a queue that drops repeats"
)

// startDispatcher gives an instance a Dispatcher, which lasts until the instance is told to stop or crashes.
func (in *instance) startDispatcher() {
	config := runs.Config{Store: in.store, Runner: in.runnerOf, Deliver: in.deliver, Logger: in.runner.Logger}
	inside.Of(&config).Enter = in.enter
	if in.waking != byTimers {
		config.Queue = in
	}
	in.dispatcher = runs.New(config)
	in.runner.Waker = in.dispatcher
	dice := in.dice("dispatcher", in.String())
	in.workers.Go(func() {
		time.Sleep(upTo(dice, time.Millisecond))
		in.dispatcher.Start()
		<-in.serving.Done()
		time.Sleep(upTo(dice, 100*time.Microsecond))
		_ = in.dispatcher.Shutdown(in.life) // It fails only if the instance crashes.
	})
}

// enter makes each step of a job a request of its own, since it is one attempt at a turn.
func (in *instance) enter(ctx context.Context, job sessionstore.Job) (context.Context, func()) {
	name := in.String() + " on " + in.subjectOf(job)
	return actor{name, in, &request{verb: working, name: name, session: sessionOf(job)}}.within(ctx), func() {}
}

// orTimers supplies the actor that a context lacks if it is that of the Dispatcher's timers, which read the store unasked.
func (in *instance) orTimers(ctx context.Context) context.Context {
	if ctx.Value(actorKey{}) != nil {
		return ctx
	}
	name := "the timers of " + in.String()
	return actor{name, in, &request{verb: working, name: name}}.within(ctx)
}

func sessionOf(job sessionstore.Job) sessionstore.Key {
	return sessionstore.Key{App: job.App, User: job.User, ID: job.SessionID}
}

// subjectOf names what a job looks at.
func (w *world) subjectOf(job sessionstore.Job) string {
	if job.DeliveryID == "" {
		return "the runs of " + job.SessionID
	}
	return fmt.Sprint("delivery #", w.ledger.deliveryNumber(job.DeliveryID))
}

// Enqueue makes an instance the client of the world's queue.
func (in *instance) Enqueue(ctx context.Context, job sessionstore.Job) error {
	name := fmt.Sprintf("a wake of %s for %.6f", in.subjectOf(job), job.At.Sub(in.start).Seconds())
	subject := int(crc32.ChecksumIEEE([]byte(name)))
	f, err := in.cross(ctx, enqueuing, subject)
	if f == failure {
		err = errInjected
	}
	if err != nil || f == lost {
		in.locked(func() { in.wakesMayBeLost = true })
		return err
	}
	if !in.admit(job) {
		return nil
	}

	in.note(actorOf(ctx).name, "enqueues %s", name)
	dice := in.dice(name, time.Now().UnixNano())
	due := max(time.Until(job.At), time.Until(in.queueDownUntil), 0) + upTo(dice, 50*time.Millisecond)
	switch f {
	case delayed:
		due += upTo(dice, oneOf(dice, lease, 150*time.Second))
	case repeated:
		in.wakeAfter(due+upTo(dice, oneOf(dice, 10*time.Millisecond, 2*lease)), name+" again", job)
	}
	in.wakeAfter(due, name, job)
	if f == unanswered {
		return errInjected
	}
	return nil
}

// admit reports whether the queue makes a task of a job.
func (w *world) admit(job sessionstore.Job) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	job.At = job.At.UTC()
	known := w.tasks[job]
	w.tasks[job] = true
	return !known || w.waking != byNamedTasks
}

// wakeAfter gives a job to any instance, and again until one succeeds or the queue is closed.
func (w *world) wakeAfter(delay time.Duration, name string, job sessionstore.Job) {
	dice := w.dice(name, time.Now().UnixNano())
	w.workers.Go(func() {
		for try := 0; ; try++ {
			sleep(w.queueOpen, delay)
			if w.queueOpen.Err() != nil {
				return
			}
			r := &request{verb: working, name: fmt.Sprintf("%s try %d", name, try), session: sessionOf(job)}
			w.try(r, dice, func(ctx context.Context, in *instance, _ *rand.Rand) error { return in.dispatcher.Work(ctx, job) })
			if r.err == nil {
				return
			}
			delay = upTo(dice, time.Second<<min(try, 4))
		}
	})
}
