package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/hearth/hearth/sessionstore"
)

// This file lets runs and deliveries come to their end, once the faults are over.

// settleRuns gives Hearth no help unless a wake may have been lost. It then stops every Dispatcher.
func (w *world) settleRuns() {
	w.locked(func() { w.calm = true })
	calmSince := time.Now()
	settled := w.awaitRuns("calm", calmSince)
	mayBeLost := false
	w.locked(func() { mayBeLost = w.wakesMayBeLost })
	switch {
	case !mayBeLost && settled:
		w.count(settledUnaided)
	case !mayBeLost && !w.onlyErasesHoldBack():
		w.t.Errorf("%s: no wake was lost, and still there is work that nobody does: %s", getsDone, w.describeOpenRuns())
	}
	if !settled {
		w.rescue()
		settled = w.awaitRuns("rescued", calmSince)
	}
	if !settled {
		w.t.Errorf("%s: long after the last fault and a sweep or a restart, there is still work: %s", getsDone, w.describeOpenRuns())
	}

	w.closeQueue()
	for _, in := range w.instances {
		in.stop()
	}
	w.workers.Wait()
	w.runsSettled = w.ledger.now()
}

// onlyErasesHoldBack reports whether all the work that is left is of users whose erase has stopped midway. It waits for a sweep.
func (w *world) onlyErasesHoldBack() bool {
	users := w.ledger.usersBeingErased()
	for _, v := range w.ledger.openRuns() {
		if !slices.Contains(users, v.Session().Owner()) {
			return false
		}
	}
	return len(users) > 0 && !w.ledger.holdsJobs(users...)
}

// awaitRuns reports whether every run ends, and all news is sent, within the longest backoff that a seed can come to.
// It cancels the runs that would never end: those that wait, and cron runs that have shown that they go on.
func (w *world) awaitRuns(name string, calmSince time.Time) bool {
	const rounds, pause = 20, 45 * time.Second
	for round := range rounds {
		time.Sleep(pause)
		open := w.ledger.openRuns()
		if len(open) == 0 && !w.ledger.holdsJobs() {
			return true
		}
		for i, v := range open {
			ranInCalm := v.Last != nil && v.RunAt.After(calmSince.Add(time.Minute))
			if v.Status == sessionstore.RunWaiting || ranInCalm {
				w.calmClient(fmt.Sprintf("%s.%d.%d", name, round, i), v.Session()).cancelRunWithID(v.ID)
			}
		}
	}
	return false
}

// rescue does once what a deployment does every so often.
func (w *world) rescue() {
	c := w.calmClient("rescue", sessionstore.Key{})
	// An erase that stopped midway holds back its user's runs until this finishes it.
	c.step("sessions").sweep()
	if w.waking != byTimers || oneIn(c.rand, 2) {
		c.sweepRuns()
		return
	}
	restarted := w.newInstance(len(w.instances), 1)
	w.locked(func() { w.instances = append(w.instances, restarted) })
}

func (w *world) describeOpenRuns() string {
	text := fmt.Sprintf("jobs: %t", w.ledger.holdsJobs())
	for _, v := range w.ledger.openRuns() {
		text += fmt.Sprintf(", %s is %s", v.Preview, v.Status)
	}
	return text
}
