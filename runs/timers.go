package runs

import (
	"context"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore"
)

// This file takes a queue's place within one process. It keeps a timer for each job that is due soon.
// Of the later jobs it keeps only the earliest time, and reads them from the store when that comes near.
// So its memory does not grow with them, and it reads nothing while nothing is due.

const (
	// horizon is how far ahead a job gets a timer of its own.
	horizon = 10 * time.Minute
	// lookAhead is how long before a later job's time the store is read.
	lookAhead = time.Minute
	// secondLookAfter is longer than a call to the database may take.
	secondLookAfter = 15 * time.Second
	// The most turns that are under way at once. One user may have half of them.
	maxTurns     = 128
	maxUserTurns = maxTurns / 2
	// A job or a look that fails is tried again after a pause, which doubles from firstPause to longestPause.
	firstPause   = time.Second
	longestPause = 2 * time.Minute
)

type timers struct {
	dispatcher *Dispatcher
	// ctx ends with stop.
	ctx    context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// alarms has an entry for each subject that is due soon or being worked on.
	alarms map[sessionstore.Job]*alarm
	// ready holds the alarms that have gone off and wait for room, oldest first.
	ready []*alarm
	// turns, userTurns and deliveries count what is under way.
	turns      int
	userTurns  map[sessionstore.User]int
	deliveries int
	// lookTimer goes off at lookAt, to read the store. It is nil if no later job is known.
	lookTimer *time.Timer
	lookAt    time.Time
}

// An alarm is the timer of one subject.
type alarm struct {
	subject sessionstore.Job
	// at is the earliest time that has been asked for since the last step began. It is zero if there is none.
	at time.Time
	// timer is nil from when the alarm goes off until its step has ended.
	timer *time.Timer
	// pause is the last wait after a failure, or 0.
	pause time.Duration
}

func (a *alarm) user() sessionstore.User {
	return sessionstore.User{App: a.subject.App, ID: a.subject.User}
}

func newTimers(d *Dispatcher) *timers {
	t := &timers{dispatcher: d, alarms: map[sessionstore.Job]*alarm{}, userTurns: map[sessionstore.User]int{}}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *timers) until(at time.Time) time.Duration { return at.Sub(t.dispatcher.store.Now()) }

func (t *timers) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel()
	if t.lookTimer != nil {
		t.lookTimer.Stop()
	}
	for _, a := range t.alarms {
		if a.timer != nil {
			a.timer.Stop()
		}
	}
}

// Enqueue implements Queue. Of a subject's times it keeps the earliest, since each step gives the next.
func (t *timers) Enqueue(_ context.Context, job sessionstore.Job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(job)
	return nil
}

// add is Enqueue for a caller that holds the lock. So are set, setLook and startReady.
func (t *timers) add(job sessionstore.Job) {
	if t.ctx.Err() != nil {
		return
	}
	if t.until(job.At) > horizon {
		t.setLook(job.At.Add(-lookAhead))
		return
	}
	a := t.alarms[subjectOf(job)]
	if a == nil {
		t.set(&alarm{subject: subjectOf(job), at: job.At})
		return
	}
	if !a.at.IsZero() && !job.At.Before(a.at) {
		return
	}
	a.at = job.At
	// Move the timer, unless it has gone off: the end of the step then sets it anew.
	if a.timer != nil && a.timer.Stop() {
		t.set(a)
	}
}

func (t *timers) set(a *alarm) {
	t.alarms[a.subject] = a
	a.timer = time.AfterFunc(t.until(a.at), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		a.timer = nil
		t.ready = append(t.ready, a)
		t.startReady()
	})
}

// startReady starts a step for each alarm that has gone off, as far as there is room.
func (t *timers) startReady() {
	waiting := t.ready[:0]
	for _, a := range t.ready {
		if !t.hasRoom(a) {
			waiting = append(waiting, a)
			continue
		}
		t.count(a, 1)
		a.at = time.Time{}
		go t.work(a)
	}
	t.ready = waiting
}

func (t *timers) hasRoom(a *alarm) bool {
	if t.ctx.Err() != nil {
		return false
	}
	if isDelivery(a.subject) {
		return t.deliveries < maxDeliveries
	}
	return t.turns < maxTurns && t.userTurns[a.user()] < maxUserTurns
}

func (t *timers) count(a *alarm, change int) {
	if isDelivery(a.subject) {
		t.deliveries += change
		return
	}
	t.turns += change
	t.userTurns[a.user()] += change
	if t.userTurns[a.user()] == 0 {
		delete(t.userTurns, a.user())
	}
}

// work takes one step, and sets the alarm for the next. A session with many runs thus takes turns with the others.
func (t *timers) work(a *alarm) {
	d := t.dispatcher
	result, err := d.step(t.ctx, a.subject)
	pause := time.Duration(0)
	if err != nil && t.ctx.Err() == nil {
		d.log.ErrorContext(t.ctx, "a job failed, and will be tried again", "app", a.subject.App, "error", err)
		pause = nextPause(a.pause)
		result.next = d.store.Now().Add(pause)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.count(a, -1)
	delete(t.alarms, a.subject)
	for _, at := range []time.Time{a.at, result.next} {
		if !at.IsZero() {
			next := a.subject
			next.At = at
			t.add(next)
		}
	}
	if next := t.alarms[a.subject]; next != nil {
		next.pause = pause
	}
	t.startReady()
}

func nextPause(last time.Duration) time.Duration { return min(max(2*last, firstPause), longestPause) }

// Reading the store.

// start reads the store now and, if that has jobs, once more a little later.
// A process that was killed just before this one began may have had a commit on its way.
func (t *timers) start() {
	go t.lookUntilDone(func() error {
		found, err := t.setLookForNext(time.Time{})
		if found {
			t.setSecondLook()
		}
		return err
	})
}

func (t *timers) setSecondLook() {
	timer := time.AfterFunc(secondLookAfter, func() { t.lookUntilDone(t.look) })
	context.AfterFunc(t.ctx, func() { timer.Stop() })
}

// setLook has the store read at a time, unless it is to be read earlier.
func (t *timers) setLook(at time.Time) {
	if t.lookTimer != nil {
		if !at.Before(t.lookAt) {
			return
		}
		t.lookTimer.Stop()
	}
	t.lookAt = at
	t.lookTimer = time.AfterFunc(t.until(at), func() {
		t.mu.Lock()
		t.lookTimer = nil
		t.mu.Unlock()
		t.lookUntilDone(t.look)
	})
}

// lookUntilDone reads the store, and tries again for as long as that fails.
func (t *timers) lookUntilDone(look func() error) {
	pause := time.Duration(0)
	for {
		err := look()
		if err == nil || t.ctx.Err() != nil {
			return
		}
		t.dispatcher.log.ErrorContext(t.ctx, "could not read which runs are due", "error", err)
		pause = nextPause(pause)
		select {
		case <-time.After(pause):
		case <-t.ctx.Done():
			return
		}
	}
}

// look sets an alarm for each job within the horizon, and the next look.
func (t *timers) look() error {
	store := t.dispatcher.store
	edge := store.Now().Add(horizon)
	jobs, more, err := inside.Of(store).DueJobs(t.ctx, edge)
	if err != nil {
		return err
	}
	t.mu.Lock()
	for _, job := range jobs {
		t.add(job)
	}
	if more && t.ctx.Err() == nil {
		t.setLook(store.Now().Add(lookAhead))
	}
	t.mu.Unlock()
	_, err = t.setLookForNext(edge)
	return err
}

// setLookForNext sets a look for the first job from a time on. In a store with no jobs it costs one read.
func (t *timers) setLookForNext(from time.Time) (found bool, err error) {
	next, ok, err := inside.Of(t.dispatcher.store).NextJob(t.ctx, from)
	if err != nil || !ok {
		return false, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.setLook(next.At.Add(-lookAhead))
	}
	return true, nil
}
