package simulation

import (
	"reflect"
	"slices"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// This file holds what each run reports against what its session's log shows.

const (
	// codeRefused is the code of a run whose message could not be stored.
	codeRefused = "REFUSED"
	// maxTries is how often a run's turn may meet a passing failure.
	maxTries = 5
)

// An outcome is what a commit reported of a run's turn.
type outcome struct {
	sessionstore.RunResult
	run    *run
	status sessionstore.RunStatus
	at     tick
	// seq is that of the log's last event by then.
	seq int
}

func (w *world) checkOutcomes(r *run) {
	l := r.life
	if r.versions[0].Status != sessionstore.RunScheduled && r.versions[0].Status != sessionstore.RunCancelled {
		w.t.Errorf("%s: the run %s was accepted as %s", getsDone, r.label, r.versions[0].Status)
	}
	for i, v := range r.versions[1:] {
		before := r.versions[i]
		// A cron run that cancels itself has its last turn to report.
		onlyReports := r.isCron() && v.Status == before.Status
		if before.Status.Ended() && !onlyReports {
			w.t.Errorf("%s: the run %s was %s, and %s changed it", endsOnce, r.label, before.Status, v.by.name)
		}
		if v.Status == sessionstore.RunCancelled && !before.Status.Ended() {
			w.checkCancelled(r, before, v)
		}
		o := outcome{RunResult: resultOf(v.Run), run: r, status: v.Status, at: v.at, seq: l.seqAt(v.at)}
		if r.isCron() && !reflect.DeepEqual(v.Last, before.Last) {
			o.status = v.Last.Status
		}
		if v.by.verb == cancellingRun {
			// A cancel records the outcome that it finds, and then closes what that waits for.
			o.seq = l.seqAt(v.at - 1)
		}
		reported := []sessionstore.RunStatus{sessionstore.RunSucceeded, sessionstore.RunFailed, sessionstore.RunWaiting}
		if slices.Contains(reported, o.status) {
			w.checkOutcome(o)
			w.owe(l, newsOfRun("run."+string(o.status), v.Run), r.label, v.at)
		}
	}
	if !r.latest().Status.Ended() {
		w.reach(runDeleted)
	}
	if !r.latest().Status.Ended() && l.removed > w.runsSettled {
		w.t.Errorf("%s: the run %s never ended", getsDone, r.label)
	}
}

func (w *world) checkOutcome(o outcome) {
	r, l := o.run, o.run.life
	if o.ErrorCode == codeRefused {
		w.checkRefusedRun(o)
		return
	}
	var start *turn
	for _, t := range r.starts {
		if l.began(t) <= o.at {
			start = t
		}
	}
	t := l.turnOf(o.InvocationID)
	if start == nil || t == nil || t.flow != start.flow || t.message.Seq < start.message.Seq {
		w.t.Errorf("%s: the run %s is %s, by a turn that is not its own", getsDone, r.label, o.status)
		return
	}
	if t != start {
		w.reach(runCarriedOn)
	}
	if successor := l.runStartedAt(o.at); successor != nil {
		w.checkHandedOver(o, t, successor)
		return
	}

	// An erase that has stopped midway refuses a turn's commits, even that of its end. The run is given up at last, and soon goes.
	if o.status == sessionstore.RunFailed && w.ledger.erasureAt(l.key.Owner(), o.at) != nil {
		return
	}

	ending, answer := t.asOf(o.seq)
	if o.Answer != answer {
		w.t.Errorf("%s: the run %s has the answer %q, and the log has %q", agreesWithLog, r.label, o.Answer, answer)
	}
	standing := l.after[o.seq]
	agrees := false
	switch o.status {
	case sessionstore.RunWaiting:
		// The reader learns that a failure has reopened a question from the next turn, and a session that was removed has none.
		reopened := t.cutShort && ending != "" && t.answer != nil && t.answer.question
		reopened = reopened && !slices.ContainsFunc(w.effects, func(e effect) bool { return e.invocation == t.message.InvocationID })
		agrees = standing.holdsCallOf(t.flow) || reopened
	case sessionstore.RunSucceeded:
		agrees = ending == "" && o.ErrorCode == "" && !standing.pauses(t.flow) && w.isDone(l, t, o.seq)
	default:
		agrees = ending == o.ErrorCode && ending != "" && ending != sessionstore.CodeCancelled
		w.checkFailure(o, t, t == start)
	}
	if !agrees && !standing.flows[t.flow].torn {
		w.t.Errorf("%s: at tick %d the run %s is %s %s, and its turn %s has the ending %q", agreesWithLog, o.at, r.label, o.status, o.ErrorCode, t.label, ending)
	}
	// The client that sent a turn may resume it, but nobody can a run's own.
	if t == start && t.actsAfter(o.seq) {
		w.t.Errorf("%s: the run %s was %s, and its turn went on", endsOnce, r.label, o.status)
	}
	w.reach(milestone("outcomes that say " + o.status))
}

// asOf returns the code that a turn had ended with by a seq, or else its last answer.
func (t *turn) asOf(seq int) (ending, answer string) {
	for _, event := range t.events {
		if int(event.Seq) > seq || len(event.Results()) > 0 {
			continue
		}
		ending = event.ErrorCode
		if event.Text() != "" && !event.InTool() {
			answer = event.Text()
		}
	}
	if ending != "" {
		return ending, ""
	}
	return "", answer
}

// actsAfter reports whether an agent said or called anything in a turn after a seq.
func (t *turn) actsAfter(seq int) bool {
	return slices.ContainsFunc(t.events, func(e *sessionstore.Event) bool {
		return int(e.Seq) > seq && e.Content != nil && len(e.Results()) == 0
	})
}

// isDone reports whether, by a seq, every agent had done its part of a turn's work.
func (w *world) isDone(l *life, t *turn, seq int) bool {
	work := l.after[min(seq, t.lastSeq)].flows[t.flow]
	return work.torn || len(work.speakers) == len(w.shape.speakers) && len(work.marks) == len(w.shape.marks)
}

// runStartedAt returns the run whose message was stored at a tick, or nil.
func (l *life) runStartedAt(at tick) *run {
	return firstWhere(l.runs, func(r *run) bool {
		return slices.ContainsFunc(r.starts, func(t *turn) bool { return l.began(t) == at })
	})
}

// checkHandedOver is for a run that ends as another starts, which must have brought what it waited for.
func (w *world) checkHandedOver(o outcome, t *turn, successor *run) {
	w.reach(runContinuedByRun)
	named := o.run.isCron() || o.run.latest().ContinuedBy == successor.id
	if successor.starts[0].flow != t.flow || !named || o.status != sessionstore.RunSucceeded || o.Answer != "" {
		w.t.Errorf("%s: the run %s became %s when %s started", agreesWithLog, o.run.label, o.status, successor.label)
	}
}

// checkRefusedRun wants the run to have answered a call that no longer waited.
func (w *world) checkRefusedRun(o outcome) {
	w.reach(runRefused)
	r := o.run
	call := callAnsweredBy(w.orders[r.label].Message)
	if call == "" || len(r.starts) > 0 {
		w.t.Errorf("%s: the run %s was refused: %s", getsDone, r.label, o.Error)
		return
	}
	for seq := r.life.seqAt(r.accepted()); seq <= o.seq; seq++ {
		if !r.life.after[seq].promises(call) {
			return
		}
	}
	w.t.Errorf("%s: the run %s was refused, and its call waited for it", approvalsHold, r.label)
}

// checkFailure wants a run to be given up only after its last try, or because a client took its session.
func (w *world) checkFailure(o outcome, t *turn, own bool) {
	l := o.run.life
	tries := t.failures()
	i := slices.IndexFunc(l.Events[t.message.Seq:o.seq], func(e *sessionstore.Event) bool { return isMessage(e) || e.RewindBefore != "" })
	var overtaker *sessionstore.Event
	if i >= 0 {
		overtaker = l.Events[int(t.message.Seq)+i]
	}
	switch {
	case t.gaveWay:
		w.reach(runGaveWay)
	case overtaker != nil && l.runLabelled(overtaker.Text()) != nil:
		w.t.Errorf("%s: the run %s was overtaken by the run %s", onTime, o.run.label, overtaker.Text())
	case o.ErrorCode == sessionstore.CodeInterrupted && overtaker != nil && isMessage(overtaker):
		w.reach(runOvertaken)
	case o.ErrorCode != agent.CodeModelError || !own:
	case tries == maxTries:
		w.reach(runOutOfTries)
	case overtaker != nil:
		w.reach(retryOvertaken)
	default:
		w.t.Errorf("%s: the run %s failed after %d tries", getsDone, o.run.label, tries)
	}
}

// failures counts the attempts at a turn that ended in a failure which may pass: the model's, or a listing's.
func (t *turn) failures() int {
	count := 0
	for _, event := range t.events {
		if event.ErrorCode == agent.CodeModelError || event.ErrorCode == agent.CodeAgentError {
			count++
		}
	}
	return count
}

// checkTries is for a run's own turn.
func (w *world) checkTries(r *run, t *turn) {
	if t.failures() > maxTries {
		w.t.Errorf("%s: the run %s was tried %d times", repeatsNothing, r.label, t.failures())
	}
	if t.failures() > 0 && t.whole() {
		w.reach(runRetried)
	}
}

// checkCancelled wants somebody to have asked for it.
func (w *world) checkCancelled(r *run, before, v runVersion) {
	l := r.life
	seq := l.seqAt(v.at)
	made := l.scheduledBy[r.id]
	var start *turn
	if len(r.starts) > 0 {
		start = r.starts[len(r.starts)-1]
	}
	t := l.turnOf(v.InvocationID)
	switch {
	case v.by.verb == cancellingRun && v.by.subject == r.id:
		w.checkCancelledOnRequest(r, before, v)
	case slices.Contains(l.cancelledBy[r.id], v.at):
		w.reach(cancelledByTool)
	case made > 0 && !l.after[seq].isLive(made):
		w.reach(reminderRewound)
	case t != nil && t.ending == sessionstore.CodeCancelled:
		w.reach(cancelledWithTurn)
	case start != nil && !r.isCron() && l.rewindsBetween(int(start.message.Seq), seq):
		w.reach(runRewound)
	default:
		w.t.Errorf("%s: %s cancelled the run %s, and nobody had asked for that", getsDone, v.by.name, r.label)
	}
}

func (w *world) checkCancelledOnRequest(r *run, before, v runVersion) {
	if !v.by.calm {
		w.reach(milestone("runs cancelled while " + before.Status))
		return
	}
	// The client has come long after, and found the run waiting. That must have been so.
	l := r.life
	t := l.turnOf(before.InvocationID)
	if before.Status != sessionstore.RunWaiting || t == nil {
		return
	}
	standing := l.after[l.seqAt(v.at-1)]
	if !standing.holdsCallOf(t.flow) && !standing.flows[t.flow].torn {
		w.t.Errorf("%s: the run %s was left waiting, with nothing to wait for", getsDone, r.label)
	}
}
