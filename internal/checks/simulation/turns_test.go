package simulation

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// A turn is a user's message and what follows it in the log, changes from outside left out.
type turn struct {
	label   string
	message *sessionstore.Event
	events  []*sessionstore.Event
	// lastSeq is that of the last event that the turn gave rise to.
	lastSeq int
	// history is the session's live messages up to and with this one.
	history []string
	// flow is the label of the message that began the work.
	flow string
	// answer is what the message answers, if anything.
	answer *answer
	// calls holds, by label, the calls that may run in the turn. open holds those with no
	// result yet by branch, since branches have calls of their own, which may have the same ids.
	calls map[string]*storedCall
	open  map[string][]*storedCall
	// interim counts the texts that the model gave while a long-running call was open.
	interim         int
	closedQuestions bool
	// lost holds the calls that were closed with their outcome unknown.
	lost []*storedCall
	// ending is the code that it ended with, if any. cutShort says that the log ended before it could get one.
	ending   string
	cutShort bool
	// gaveWay says that it ended for a message that interrupted it.
	gaveWay bool
	// reopened says that it failed before it acted on its answer.
	reopened bool
}

func (t *turn) whole() bool { return t.ending == "" && !t.cutShort }

// cancelled is also true of a turn that gave way, which leaves its calls and questions as a cancel does.
func (t *turn) cancelled() bool { return t.ending == sessionstore.CodeCancelled || t.gaveWay }

func isLast(label string) bool {
	return strings.HasPrefix(label, lastPrefix) && !strings.HasSuffix(label, ".again")
}

type storedCall struct {
	*genai.FunctionCall
	label string
	// reply is the id of the event that made it.
	reply string
}

// A flow is the work of one message: its turn, and those that carry it on after a pause.
type flow struct {
	speakers, marks []string
	// torn says that a rewind has cut into one of its turns, so it may have lost a part.
	torn bool
}

func (r *reader) beginTurn(message *sessionstore.Event) {
	label, seq := r.labelOf(message), int(message.Seq)
	if r.turns[label] != nil {
		r.t.Errorf("%s: %s is stored twice", repeatsNothing, label)
	}
	if !slices.Equal(r.marks[seq], []string{message.Text()}) {
		r.t.Errorf("%s: %s is stored with the marks %q", acknowledged, label, r.marks[seq])
	}
	t := &turn{label: label, message: message, lastSeq: seq, flow: label, calls: map[string]*storedCall{}, open: map[string][]*storedCall{}}
	for _, seq := range r.now.live {
		if isMessage(r.event(seq)) {
			t.history = append(t.history, r.event(seq).Text())
		}
	}
	r.turn, r.turns[label] = t, t
	r.reach(turnStored)
	if own := r.runLabelled(message.Text()); own != nil {
		own.starts = append(own.starts, t)
	}
	r.now = r.now.clone()
	for _, result := range message.Results() {
		r.takeAnswer(result)
	}
	r.now.running = t.flow
}

func (r *reader) continueTurn(event *sessionstore.Event) {
	t := r.turn
	if t.ending == sessionstore.CodeCancelled || t.ending == sessionstore.CodeInterrupted {
		r.t.Errorf("%s: %s went on after it was %s", oneAtATime, t.label, t.ending)
	}
	t.events, t.lastSeq = append(t.events, event), int(event.Seq)
	r.now = r.now.clone()
	// A failed turn's calls are closed after its notice, so results do not change the ending.
	if len(event.Results()) > 0 {
		r.readResults(event)
		return
	}
	t.ending, t.gaveWay = event.ErrorCode, givesWay(event)
	if t.gaveWay {
		r.checkGivingWay(event)
	}
	work := r.now.flows[t.flow]
	for _, mark := range r.marks[event.Seq] {
		work.marks = append(slices.Clip(work.marks), strings.TrimPrefix(mark, r.turns[t.flow].message.Text()+"/"))
	}
	switch {
	case event.Text() == "" || event.InTool():
	case r.now.pauses(t.flow):
		t.interim++
	default:
		work.speakers = append(slices.Clip(work.speakers), event.Author)
	}
	r.now.flows[t.flow] = work
	for _, call := range event.Calls() {
		r.readCall(event, call)
	}
}

func (r *reader) readCall(event *sessionstore.Event, made *genai.FunctionCall) {
	t := r.turn
	if made.Name == sessionstore.ConfirmationCall {
		r.noteQuestion(made, event)
		return
	}
	call := &storedCall{made, labelOf(made.Args), event.ID}
	if r.called[call.label] {
		r.t.Errorf("%s: the call %s is stored twice", repeatsNothing, call.label)
	}
	r.called[call.label], t.calls[call.label] = true, call
	t.open[event.Branch] = append(t.open[event.Branch], call)
	if call.Name == slowTool.Name {
		r.now.waits[call.ID] = wait{call: call, flow: t.flow}
	}
}

func (r *reader) readResults(event *sessionstore.Event) {
	t := r.turn
	var marks []string
	for _, result := range event.Results() {
		open := t.open[event.Branch]
		i := slices.IndexFunc(open, func(call *storedCall) bool { return call.ID == result.ID })
		if i < 0 {
			r.t.Errorf("%s: event %d of %s answers no open call", repeatsNothing, event.Seq, t.label)
			continue
		}
		call := open[i]
		if i > 0 && labelOf(result.Response) != "" && open[0].Name != gatedTool.Name {
			r.reach(resultOvertook)
		}
		t.open[event.Branch] = slices.Delete(open, i, i+1)
		r.noteResult(call, result, event)
		if isInterrupted(result) {
			t.lost = append(t.lost, call)
			r.checkResultWasLost(call, event)
		}
		label := labelOf(result.Response)
		if label == "" {
			continue
		}
		if label != call.label || !r.tookEffect(call) {
			r.t.Errorf("%s: the call %s has a result that its tool never gave", acknowledged, call.label)
		}
		r.noteRunChange(result, event)
		if r.callMarks(label) {
			marks = append(marks, label)
		}
	}
	if !slices.Equal(r.marks[event.Seq], marks) {
		r.t.Errorf("%s: event %d of %s has the marks %q, and its results made %q", losesNoUpdate, event.Seq, t.label, r.marks[event.Seq], marks)
	}
}

// checkResultWasLost wants a reason why a call is reported as interrupted. If its
// tool had returned a while before, that takes a fault: a cancel is not enough.
func (r *reader) checkResultWasLost(call *storedCall, event *sessionstore.Event) {
	const timeToCommit = 100 * time.Millisecond
	returned, hadResult := r.returned[call.label+event.InvocationID]
	closed := r.ledger.times[r.storedAt[event.Seq-1]]
	faultless := r.maxSkew < lease && (r.troubled.IsZero() || r.troubled.After(closed))
	if hadResult && faultless && closed.Sub(returned) > timeToCommit {
		r.t.Errorf("%s: the call %s had returned, and is reported as interrupted", poisonsNothing, call.label)
	}
}

func isInterrupted(result *genai.FunctionResponse) bool {
	return errorOf(result) == sessionstore.InterruptedResult()["error"]
}

// tookEffect reports whether a call ran in the present turn.
func (r *reader) tookEffect(call *storedCall) bool {
	return slices.ContainsFunc(r.effects, func(e effect) bool {
		return e.label == call.label && e.invocation == r.turn.message.InvocationID
	})
}

func errorOf(result *genai.FunctionResponse) string {
	text, _ := result.Response["error"].(string)
	return text
}

// endTurn checks the present turn, if there is one, now that all its events are known.
func (r *reader) endTurn() {
	t := r.turn
	if t == nil {
		return
	}
	r.now = r.now.clone()
	reopened := r.settleAnswer()
	for _, open := range t.open {
		for _, call := range open {
			if call.Name == slowTool.Name && t.ending != "" {
				r.leaveToClient(call)
			} else if !t.cutShort {
				r.t.Errorf("%s: the call %s has no result", poisonsNothing, call.label)
			}
		}
	}
	if t.ending == sessionstore.CodeCancelled {
		r.reach(turnCancelled)
	}
	r.checkFlow()
	r.settleWaits(reopened)
	r.turn = nil
}

// checkFlow wants each agent to have done its part once, or only the first parts if the work is not done.
func (r *reader) checkFlow() {
	t, work := r.turn, r.now.flows[r.turn.flow]
	done := t.whole() && !r.now.pauses(t.flow)
	fits := func(got, whole []string) bool {
		if r.shape.unordered {
			got = slices.Sorted(slices.Values(got))
		}
		if !done && r.shape.unordered {
			whole = slices.DeleteFunc(slices.Clone(whole), func(name string) bool { return !slices.Contains(got, name) })
		} else if !done {
			whole = whole[:min(len(got), len(whole))]
		}
		return slices.Equal(got, whole)
	}
	if work.torn {
		return
	}
	if !fits(work.speakers, r.shape.speakers) || !fits(work.marks, r.shape.marks) || t.interim > 1 {
		r.t.Errorf("%s: after %s, the work of %s has answers by %q, %d other texts, the marks %q and the ending %q",
			repeatsNothing, t.label, t.flow, work.speakers, t.interim, work.marks, t.ending)
	}
}
