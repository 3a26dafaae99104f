package simulation

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// A wait is a call that the client may answer: with an approval, or with a long-running call's progress or result.
type wait struct {
	call     *storedCall
	question bool
	// flow is the work that an answer carries on. If it is empty, that work is over and an answer begins anew.
	flow string
	// unawaited marks a long-running call that its work does not wait for, since its tool failed or was cut short.
	unawaited bool
	// doubtful says that nothing is promised: an answer may be taken or refused.
	doubtful bool
}

// An answer is what a turn's message says to a wait.
type answer struct {
	id string
	wait
	approves, progress bool
}

// pauses reports whether a flow waits for the client.
func (s standing) pauses(flow string) bool {
	for _, w := range s.waits {
		if w.flow == flow && !w.unawaited {
			return true
		}
	}
	return false
}

// holdsCallOf reports whether an answer to some call would carry a flow on.
func (s standing) holdsCallOf(flow string) bool {
	for _, w := range s.waits {
		if w.flow == flow {
			return true
		}
	}
	return false
}

// stillWaits reports whether a flow has a wait that it had at an earlier point too.
func (s standing) stillWaits(flow string, earlier standing) bool {
	for id, w := range s.waits {
		if w.flow == flow && earlier.waits[id].flow == flow {
			return true
		}
	}
	return false
}

// asks reports whether a flow waits for an approval.
func (s standing) asks(flow string) bool {
	for _, w := range s.waits {
		if w.flow == flow && w.question {
			return true
		}
	}
	return false
}

// promises reports whether an answer to a call must be taken. A turn under way may yet void the calls of its own work.
func (s standing) promises(id string) bool {
	w, waits := s.waits[id]
	return waits && !w.doubtful && (w.flow == "" || w.flow != s.running)
}

// tear gives up the promises about a flow.
func (s standing) tear(label string) {
	s.flows[label] = flow{torn: true}
	for id, w := range s.waits {
		if w.flow == label {
			w.doubtful = true
			s.waits[id] = w
		}
	}
}

func (r *reader) noteQuestion(question *genai.FunctionCall, event *sessionstore.Event) {
	var original genai.FunctionCall
	if err := jsonx.Convert(question.Args["originalFunctionCall"], &original); err != nil {
		r.t.Fatal(err)
	}
	call := r.turn.calls[labelOf(original.Args)]
	if call == nil {
		r.t.Errorf("%s: %s asks approval for %s, which is not its call", approvalsHold, r.turn.label, labelOf(original.Args))
		return
	}
	r.now.waits[question.ID] = wait{call: call, question: true, flow: r.turn.flow}
	if r.theme.runs {
		asks := news{session: r.key, kind: sessionstore.DeliveryApprovalRequested, subject: question.ID, tool: call.Name, call: call.label}
		r.owe(r.life, asks, call.label, r.storedAt[event.Seq-1])
	}
}

// takeAnswer joins the present turn to the flow that its message answers.
func (r *reader) takeAnswer(result *genai.FunctionResponse) {
	t := r.turn
	w, waits := r.now.waits[result.ID]
	if !waits {
		r.t.Errorf("%s: %s was taken, and answers a call that was not open", repeatsNothing, t.label)
		r.now.tear(t.flow)
		return
	}
	t.answer = &answer{id: result.ID, wait: w, approves: result.Response["confirmed"] == true, progress: result.WillContinue != nil}
	if w.flow != "" {
		t.flow = w.flow
	} else if w.doubtful {
		r.now.tear(t.flow)
	}
	if t.answer.progress {
		r.reach(progressTaken)
	} else {
		delete(r.now.waits, result.ID)
	}
	if w.question {
		t.calls[w.call.label] = w.call
		t.open[""] = append(t.open[""], w.call)
	}
}

func closesQuestions(event *sessionstore.Event) bool {
	return len(event.Results()) > 0 && event.Results()[0].Name == sessionstore.ConfirmationCall
}

// closeQuestions takes in an event that voids approvals, which only the end of their own work may do.
func (r *reader) closeQuestions(event *sessionstore.Event) {
	t := r.turn
	r.now = r.now.clone()
	t.lastSeq, t.closedQuestions = int(event.Seq), true
	if event.InvocationID == t.message.InvocationID {
		t.events = append(t.events, event)
	}
	for _, result := range event.Results() {
		w := r.now.waits[result.ID]
		if w.flow != t.flow && !w.doubtful {
			r.t.Errorf("%s: the end of %s voids a question that is not its work's", approvalsHold, t.label)
		}
		delete(r.now.waits, result.ID)
	}
}

// runWhoseWaitEnds returns the run whose paused work an event closes the calls of, or nil.
// That happens when the run is cancelled, and when a cron run's next turn starts.
func (r *reader) runWhoseWaitEnds(event *sessionstore.Event) *run {
	by, last := r.storedBy[event.Seq-1], r.lastOfCommit(event)
	if by.verb == cancellingRun && last.ErrorCode != sessionstore.CodeCancelled {
		return r.runWithID(by.subject)
	}
	starting := r.runLabelled(last.Text())
	if starting == nil || event == last || len(event.Results()) == 0 || len(starting.starts) == 0 {
		return nil
	}
	if r.now.waits[event.Results()[0].ID].flow != starting.starts[len(starting.starts)-1].flow {
		return nil
	}
	return starting
}

func (l *life) lastOfCommit(event *sessionstore.Event) *sessionstore.Event {
	return l.event(l.seqAt(l.storedAt[event.Seq-1]))
}

// goesOnAfter reports whether the present turn, which may have stopped midway, has events that are stored later than a seq's.
func (r *reader) goesOnAfter(seq int) bool {
	later := r.Events[r.seqAt(r.storedAt[seq-1]):]
	end := slices.IndexFunc(later, func(e *sessionstore.Event) bool { return isMessage(e) || e.RewindBefore != "" })
	if end >= 0 {
		later = later[:end]
	}
	return r.turn != nil && slices.ContainsFunc(later, func(e *sessionstore.Event) bool {
		return e.InvocationID == r.turn.message.InvocationID && r.runWhoseWaitEnds(e) == nil
	})
}

// endWaitOfRun wants the event to close only the calls of the run's own work.
func (r *reader) endWaitOfRun(event *sessionstore.Event, waiter *run) {
	r.endedWaits[event.ID] = true
	r.now = r.now.clone()
	for _, result := range event.Results() {
		w := r.now.waits[result.ID]
		owns := slices.ContainsFunc(waiter.starts, func(t *turn) bool { return t.flow == w.flow })
		if !owns && !w.doubtful {
			r.t.Errorf("%s: the end of the wait of the run %s closes a call that is not its work's", approvalsHold, waiter.label)
		}
		delete(r.now.waits, result.ID)
	}
}

// noteResult follows what an agent's result says about a call that involves the client.
func (r *reader) noteResult(call *storedCall, result *genai.FunctionResponse, event *sessionstore.Event) {
	t, failure := r.turn, errorOf(result)
	interrupted := isInterrupted(result)
	w, waits := r.now.waits[call.ID]
	if waits && w.call == call && failure != "" && !interrupted {
		w.unawaited = true
		r.now.waits[call.ID] = w
	}
	if t.answer == nil || t.answer.call != call || !t.answer.approves {
		return
	}
	switch {
	case failure == "":
		r.reach(approvedCallRan)
	case strings.Contains(failure, errInjected.Error()):
	case interrupted && !r.mayHaveStarted(event):
		r.t.Errorf("%s: the call %s is reported as interrupted, and no earlier attempt at %s got as far as finding its tool", approvalsHold, call.label, t.label)
	case interrupted:
	case !strings.Contains(failure, "did not run") || strings.Contains(failure, "declined") || r.tookEffect(call):
		r.t.Errorf("%s: %s approved the call %s, whose result is %q", approvalsHold, t.label, call.label, failure)
	}
}

// leaveToClient takes in a long-running call whose turn ended before its first report.
func (r *reader) leaveToClient(call *storedCall) {
	w := r.now.waits[call.ID]
	w.unawaited = true
	r.now.waits[call.ID] = w
}

// mayHaveStarted reports whether an approved call could have been left in doubt by the time of an event.
// The attempt that ran it would know the outcome, unless that attempt was cancelled.
func (r *reader) mayHaveStarted(event *sessionstore.Event) bool {
	by := r.storedBy[event.Seq-1]
	return slices.ContainsFunc(r.listed[event.InvocationID], func(attempt *request) bool {
		return attempt != by || r.lastOfCommit(event).ErrorCode == sessionstore.CodeCancelled
	})
}

// settleAnswer decides what became of the present turn's answer. It reports whether that was lost to a failure, and its question is open again.
func (r *reader) settleAnswer() bool {
	t, a := r.turn, r.turn.answer
	if a == nil {
		return false
	}
	if !a.question {
		blocked := a.unawaited && a.flow != "" || a.doubtful || r.now.asks(t.flow)
		if t.whole() && !blocked && len(t.events) == 0 {
			r.t.Errorf("%s: the model was not asked about %s", approvalsHold, t.label)
		}
		return false
	}
	i := slices.Index(t.open[""], a.call)
	cancelled := t.cancelled()
	if i < 0 || t.whole() && !a.doubtful || t.cutShort || cancelled && a.approves && !a.doubtful {
		return false
	}
	// The call keeps the result that it had while it waited.
	t.open[""] = slices.Delete(t.open[""], i, i+1)
	if r.tookEffect(a.call) {
		r.t.Errorf("%s: the call %s ran in %s, and has no result", approvalsHold, a.call.label, t.label)
	}
	if cancelled {
		return false
	}
	r.now.waits[a.id] = a.wait
	r.reach(reopenedByFailure)
	return true
}

// cancelledWithRun reports whether a turn ended because a client cancelled the run whose work it did.
func (l *life) cancelledWithRun(t *turn) bool {
	return t.cancelled() && slices.ContainsFunc(l.runs, func(r *run) bool {
		last := r.latest()
		doesItsWork := len(r.starts) > 0 && r.starts[len(r.starts)-1].flow == t.flow
		return doesItsWork && last.by.verb == cancellingRun && l.began(t) < last.at && last.at <= l.storedAt[t.lastSeq-1]
	})
}

// settleWaits fixes what the session waits for once the present turn is over.
func (r *reader) settleWaits(reopened bool) {
	t := r.turn
	// A turn that only brought a report leaves its work paused, however it ends.
	onlyReported := t.answer != nil && t.answer.progress && t.answer.flow != "" && !r.cancelledWithRun(t)
	mayVoid := t.cancelled() && !onlyReported
	if t.closedQuestions && !mayVoid && !r.now.flows[t.flow].torn {
		r.t.Errorf("%s: %s voids approvals of work that goes on", approvalsHold, t.label)
	}
	if t.cutShort {
		return
	}
	goesOn := r.now.asks(t.flow) || (t.whole() || onlyReported) && r.now.pauses(t.flow)
	failed := !t.whole() && !t.cancelled()
	goesOn = goesOn || failed && r.now.stillWaits(t.flow, r.after[t.message.Seq-1])
	for id, w := range r.now.waits {
		if w.flow == t.flow && !goesOn && !r.now.flows[t.flow].torn {
			w.flow = ""
			r.now.waits[id] = w
		}
	}
	r.now.running = ""
	for seq := t.lastSeq; seq < len(r.after); seq++ {
		r.after[seq].waits, r.after[seq].running = r.now.waits, ""
	}
	if !reopened {
		return
	}
	// The call never started, so a fresh answer was good from the first, and is after a rewind into the turn.
	t.reopened = true
	for seq := int(t.message.Seq); seq < t.lastSeq; seq++ {
		r.after[seq] = r.after[seq].clone()
		r.after[seq].waits[t.answer.id] = t.answer.wait
	}
}

// checkRefusal wants an answer that was refused to have been for a call that, at some point of the request, did not wait.
func (w *world) checkRefusal(r *request) {
	l := w.lifeThroughout(r)
	if !errors.Is(r.err, errRefused) || l == nil {
		return
	}
	w.reach(answerRefused)
	for seq := l.seqAt(r.from); seq <= l.seqAt(r.to); seq++ {
		promised := l.after[seq].promises(r.subject) && !w.mayStillRun(l, seq, r)
		if !promised && !l.reopensAt(seq, r.subject) {
			return
		}
	}
	w.t.Errorf("%s: %s was refused, and the call %s waited for it", approvalsHold, r.name, l.after[l.seqAt(r.to)].waits[r.subject].call.label)
}

// mayStillRun reports whether, at a seq, the latest turn carried on the work that a request answers and may not
// have ended. One that pauses again with nothing to say ends with no event, so only its reply shows that it has.
func (w *world) mayStillRun(l *life, seq int, r *request) bool {
	var latest *turn
	for _, event := range l.Events[:seq] {
		if isMessage(event) || event.RewindBefore != "" {
			latest = l.turns[l.labelOf(event)]
		}
	}
	if latest == nil || latest.flow != l.after[seq].waits[r.subject].flow || latest.ending != "" {
		return false
	}
	endsWithEvent := len(latest.events) > 0 && len(latest.events[len(latest.events)-1].Results()) == 0
	replied := slices.ContainsFunc(w.replies, func(seen reply) bool { return seen.label == latest.label && seen.at <= r.from })
	return !endsWithEvent && !replied
}

// reopensAt reports whether a seq lies in a turn that answered a question and never acted on it.
func (l *life) reopensAt(seq int, id string) bool {
	for _, t := range l.turns {
		if t.reopened && t.answer.id == id && !t.answer.doubtful && int(t.message.Seq) <= seq && seq <= t.lastSeq {
			return true
		}
	}
	return false
}
