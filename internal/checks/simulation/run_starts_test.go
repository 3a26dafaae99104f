package simulation

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/sessionstore"
)

// This file checks that runs are accepted as clients were told, and that each starts when it should.

func (w *world) checkRuns() {
	for _, l := range w.ledger.lives {
		for _, r := range l.runs {
			w.checkRun(r)
		}
	}
	for _, s := range w.sightings {
		w.checkSighting(s)
	}
	w.checkDeliveries()
}

func (w *world) checkRun(r *run) {
	w.reach(runAccepted)
	for _, v := range r.versions {
		w.note("run "+r.label, "tick %04d by %s: %s %s, last %+v", v.at, v.by.name, v.Status, v.ErrorCode, describeLast(v.Last))
	}
	if strings.HasPrefix(r.label, reminderPrefix) {
		w.checkReminder(r)
	}
	for i, t := range r.starts {
		w.checkTime(r, t)
		w.checkOrder(r, t)
		w.checkTries(r, t)
		if i > 0 {
			w.checkRepeat(r, r.starts[i-1], t)
		}
	}
	w.checkOutcomes(r)
}

func describeLast(last *sessionstore.LastRun) string {
	if last == nil {
		return "none"
	}
	return string(last.Status) + " " + last.ErrorCode
}

// began returns when a turn's message was stored.
func (l *life) began(t *turn) tick { return l.storedAt[t.message.Seq-1] }

// checkSighting wants a request to have been shown a run as that stood at some point before it returned, and not before it was sent.
func (w *world) checkSighting(s sighting) {
	for _, l := range w.ledger.lives {
		r := l.runWithID(s.ID)
		if r == nil {
			continue
		}
		for _, v := range r.versions {
			current := r.asOf(s.by.from).at <= v.at && v.at <= s.by.to
			if current && sameRun(v.Run, s.Run) {
				w.checkAcknowledgement(r, s)
				return
			}
		}
	}
	w.t.Errorf("%s: %s was shown the run %s as %s, which it was not", acknowledged, s.by.name, s.Preview, s.Status)
}

func sameRun(a, b sessionstore.Run) bool {
	sameTime := a.RunAt.Equal(b.RunAt)
	a.RunAt = b.RunAt
	return sameTime && reflect.DeepEqual(a, b)
}

func (w *world) checkAcknowledgement(r *run, s sighting) {
	switch {
	case s.by.verb == scheduling && r.versions[0].by != s.by:
		w.reach(runRequestRepeated)
	case s.by.verb == cancellingRun && !s.Status.Ended():
		w.t.Errorf("%s: the cancel %s succeeded, and left the run %s %s", staysCancelled, s.by.name, r.label, s.Status)
	case s.by.verb == cancellingRun && s.Status == sessionstore.RunCancelled && r.latest().by == s.by:
		w.checkStopped(r, s.by)
	}
}

// checkStopped wants no agent to do more of a run's work once its cancel has returned, unless a rewind brings that work back.
func (w *world) checkStopped(r *run, cancel *request) {
	l := r.life
	if len(r.starts) == 0 {
		return
	}
	start := r.starts[len(r.starts)-1]
	last := r.asOf(r.latest().at - 1).Last
	if last != nil && last.Status != sessionstore.RunWaiting && r.asOf(l.began(start)).Last != last {
		return // The cron run's latest turn was over.
	}
	for _, event := range l.Events[l.seqAt(cancel.to):] {
		if event.RewindBefore != "" {
			return
		}
		t := l.turnOf(event.InvocationID)
		acts := event.Content != nil && len(event.Results()) == 0
		if t != nil && t.flow == start.flow && (acts || isMessage(event)) {
			w.t.Errorf("%s: the run %s was cancelled by %s, and went on with event %d", staysCancelled, r.label, cancel.name, event.Seq)
			return
		}
	}
}

// checkTime wants a run to start no sooner than was asked, by any instance's clock, and while it is scheduled.
func (w *world) checkTime(r *run, t *turn) {
	at := r.life.began(t)
	asked, before := w.orders[r.label], r.asOf(at-1)
	if before.Status != sessionstore.RunScheduled {
		w.t.Errorf("%s: the run %s started when it was %s", staysCancelled, r.label, before.Status)
	}
	if t.message.Trigger() != asked.Trigger {
		w.t.Errorf("%s: the message of the run %s has the trigger %q", acknowledged, r.label, t.message.Trigger())
	}

	// Stored times are in whole microseconds.
	ahead := w.maxSkew/2 + time.Microsecond
	due := asked.At
	if due.IsZero() {
		due = asked.sent.Add(asked.Delay - ahead)
	}
	if r.isCron() {
		due = firstCronTime(asked.Cron, due)
	}
	latestClock := w.ledger.times[at].Add(ahead)
	if latestClock.Before(due) || latestClock.Before(before.RunAt) {
		w.t.Errorf("%s: the run %s started before its time", onTime, r.label)
	}
	switch {
	case r.isCron():
		w.checkNextTime(r, at)
	case asked.Delay > 0 || !asked.At.IsZero():
		w.reach(laterRunStarted)
	}
}

// checkNextTime wants a cron run that starts at a tick to skip the times that it has missed, and no other.
func (w *world) checkNextTime(r *run, at tick) {
	w.reach(cronTurn)
	// An instance may be held up between the reading of its clock and its commit.
	const longestHoldUp = 45 * time.Second
	line, now := w.orders[r.label].Cron, w.ledger.times[at]
	due, next := r.asOf(at-1).RunAt, r.asOf(at).RunAt
	if next.Before(now.Add(-longestHoldUp)) || next.After(firstCronTime(line, now.Add(w.maxSkew))) {
		w.t.Errorf("%s: the cron run %s started at %v, and its next time is %v", onTime, r.label, now.UTC(), next)
	}
	if next.After(firstCronTime(line, due)) {
		w.reach(cronTimeSkipped)
	}
}

// firstCronTime returns the first time after t, of either line that clients use.
func firstCronTime(line string, t time.Time) time.Time {
	period := 2 * time.Minute
	if line == everyMinute {
		period = time.Minute
	}
	return t.Truncate(period).Add(period)
}

// checkOrder wants no run of the session to be left behind that should have started first.
func (w *world) checkOrder(r *run, t *turn) {
	at := r.life.began(t)
	for i, other := range r.life.runs {
		if other == r || other.accepted() >= at {
			continue
		}
		theirs, own := other.asOf(at-1), r.asOf(at-1)
		if theirs.Status != sessionstore.RunScheduled {
			continue
		}
		acceptedFirst := i < slices.Index(r.life.runs, r)
		together := theirs.RunAt.Equal(own.RunAt) || w.orders[r.label].isAtOnce() && w.orders[other.label].isAtOnce()
		if theirs.RunAt.Before(own.RunAt) || together && acceptedFirst {
			w.t.Errorf("%s: the run %s started ahead of %s", onTime, r.label, other.label)
		}
		if !theirs.RunAt.After(w.ledger.times[at]) {
			w.reach(runHeldBack)
		}
	}
}

func (o order) isAtOnce() bool { return o.At.IsZero() && o.Delay == 0 && o.Cron == "" }

// checkRepeat wants a cron run's turn to have a time of its own, and the turn before to be over.
func (w *world) checkRepeat(r *run, previous, next *turn) {
	l, line := r.life, w.orders[r.label].Cron
	previousDue, due := r.asOf(l.began(previous)-1).RunAt, r.asOf(l.began(next)-1).RunAt
	fitsLine := due.Equal(firstCronTime(line, due.Add(-time.Second)))
	if !due.After(previousDue) || !fitsLine {
		w.t.Errorf("%s: the cron run %s ran for %v, and then for %v", repeatsNothing, r.label, previousDue, due)
	}
	last := r.asOf(l.began(next) - 1).Last
	reported := last != nil && last.RunAt.Equal(previousDue)
	if !reported || l.storedAt[previous.lastSeq-1] == l.began(next) && previous.ending == sessionstore.CodeInterrupted {
		w.t.Errorf("%s: the cron run %s started before its last turn was over", oneAtATime, r.label)
	}
	if !reported || last.Status != sessionstore.RunWaiting {
		return
	}
	w.reach(cronWaitLapsed)
	seq := int(next.message.Seq)
	if l.after[seq].holdsCallOf(previous.flow) && !l.rewindsBetween(int(previous.message.Seq), seq) {
		w.t.Errorf("%s: the cron run %s started, and an answer could still carry on its last turn", oneAtATime, r.label)
	}
}

// rewindsBetween reports whether there is a rewind after one seq, up to and with another.
func (l *life) rewindsBetween(after, upTo int) bool {
	return slices.ContainsFunc(l.Events[after:max(after, upTo)], func(e *sessionstore.Event) bool { return e.RewindBefore != "" })
}

// turnOf returns nil if the invocation is none of the session's own turns.
func (l *life) turnOf(invocation string) *turn {
	first := l.firstSeq[invocation]
	if first == 0 {
		return nil
	}
	return l.turns[l.labelOf(l.event(first))]
}
