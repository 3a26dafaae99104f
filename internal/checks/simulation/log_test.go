package simulation

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hearth/hearth/sessionstore"
)

// A logReading is what the checks make of a session's log, by the documented rules alone.
type logReading struct {
	// inherited counts the events that a fork copied.
	inherited int
	// after and marks are indexed by seq, from 0.
	after []standing
	marks [][]string
	// firstSeq says where each invocation begins.
	firstSeq map[string]int
	// turns holds the session's own turns by their labels.
	turns   map[string]*turn
	rewinds int
	// scheduledBy holds, by a run's id, the seq of the tool's result that made it. cancelledBy says when results that cancel it were stored.
	scheduledBy map[string]int
	cancelledBy map[string][]tick
}

// A standing is what counts at one point of a log. A rewind goes back to an earlier one.
type standing struct {
	// live holds the seqs that are not rewound.
	live []int
	// waits holds, by id, the calls that the client may answer.
	waits map[string]wait
	// flows holds, by the label of the message that began each, the work that waits for those answers.
	flows map[string]flow
	// running is the flow of the turn that is under way, if one is.
	running string
}

func (s standing) clone() standing {
	s.live, s.waits, s.flows = slices.Clip(s.live), maps.Clone(s.waits), maps.Clone(s.flows)
	return s
}

func (s standing) isLive(seq int) bool {
	_, found := slices.BinarySearch(s.live, seq)
	return found
}

func (r *logReading) last() standing { return r.after[len(r.after)-1] }

func (l *life) event(seq int) *sessionstore.Event { return l.Events[seq-1] }

func isMessage(event *sessionstore.Event) bool {
	return event.Author == sessionstore.UserAuthor && event.Content != nil
}

// labelOf returns the label of a message's turn. That is its text, which a cron run's turns follow with their seq.
func (l *life) labelOf(message *sessionstore.Event) string {
	r := l.runLabelled(message.Text())
	if r != nil && r.isCron() {
		return fmt.Sprint(message.Text(), "@", message.Seq)
	}
	return message.Text()
}

// A reader goes through one log, and checks each turn as it ends.
type reader struct {
	*world
	*life
	// now is the standing so far. It is shared with life.after, so a change begins with a clone.
	now  standing
	turn *turn
	// called holds the labels of the calls so far.
	called map[string]bool
}

func (w *world) readLog(l *life) {
	if len(l.Events) != l.seqAt(l.readAt) {
		w.t.Fatalf("%s: session %s has %d events, and %d were committed", acknowledged, l.key.ID, len(l.Events), l.seqAt(l.readAt))
	}
	r := &reader{world: w, life: l, called: map[string]bool{}}
	r.now = standing{waits: map[string]wait{}, flows: map[string]flow{}}
	l.logReading = logReading{
		after: []standing{r.now}, marks: [][]string{nil}, firstSeq: map[string]int{}, turns: map[string]*turn{},
		scheduledBy: map[string]int{}, cancelledBy: map[string][]tick{},
	}
	copied := 0
	if l.creator.verb == forking {
		l.inherited, copied = w.checkFork(l), l.seqAt(l.born)
	}
	for i, event := range l.Events {
		seq := i + 1
		l.marks = append(l.marks, marksOf(event))
		r.noteEvent(seq, event)
		if event.Seq != int64(seq) {
			w.t.Errorf("%s: event %d of session %s has the seq %d", acknowledged, seq, l.key.ID, event.Seq)
		}
		if l.firstSeq[event.InvocationID] == 0 {
			l.firstSeq[event.InvocationID] = seq
		}
		switch {
		case event.RewindBefore != "":
			r.endTurn()
			r.rewind(event, seq > copied)
		case seq <= copied:
			// These turns are checked in the source, and a fork waits for none of their calls.
			r.now.live = append(slices.Clip(r.now.live), seq)
		default:
			r.readEvent(seq, event)
		}
		l.after = append(l.after, r.now)
	}
	if r.turn != nil {
		// Only a session's last turn is sure to have ended, and a removed one has had none.
		r.turn.cutShort = !isLast(r.turn.label) || l.removed <= w.swept
	}
	r.endTurn()
}

func (r *reader) noteEvent(seq int, event *sessionstore.Event) {
	if !r.tracing {
		return
	}
	var calls, results []string
	for _, call := range event.Calls() {
		calls = append(calls, call.Name+" "+labelOf(call.Args))
	}
	for _, result := range event.Results() {
		results = append(results, result.Name+" "+labelOf(result.Response)+errorOf(result))
	}
	r.note("log "+r.key.ID, "born %04d, %03d at tick %d by %s: %q, calls %q, results %q, marks %q, rewinds to %d %s", r.born, seq,
		r.storedAt[seq-1], event.Author, event.Text(), calls, results, r.marks[seq], r.firstSeq[event.RewindBefore], event.ErrorCode)
}

func (r *reader) readEvent(seq int, event *sessionstore.Event) {
	waiter := r.runWhoseWaitEnds(event)
	if isMessage(event) || waiter != nil && !r.goesOnAfter(seq) {
		r.endTurn()
	}
	r.now.live = append(slices.Clip(r.now.live), seq)
	switch {
	case isMessage(event):
		r.beginTurn(event)
	case event.Author == sessionstore.UserAuthor:
		// A change of state from outside is at home anywhere.
	case waiter != nil:
		r.endWaitOfRun(event, waiter)
	case r.turn != nil && closesQuestions(event):
		r.closeQuestions(event)
	case r.turn != nil && event.InvocationID == r.turn.message.InvocationID:
		r.continueTurn(event)
	default:
		r.t.Errorf("%s: event %d of session %s lies within another turn", oneAtATime, seq, r.key.ID)
	}
}

// rewind goes back to how things stood just before an invocation.
func (r *reader) rewind(event *sessionstore.Event, own bool) {
	target := r.firstSeq[event.RewindBefore]
	if target == 0 {
		r.t.Errorf("%s: event %d of session %s rewinds to no earlier event", acknowledged, event.Seq, r.key.ID)
		return
	}
	r.now = r.after[target-1].clone()
	if r.now.running != "" {
		r.now.tear(r.now.running)
		r.now.running = ""
	}
	if !own {
		return
	}
	r.rewinds++
	r.reach(rewound)
	if r.event(target).RewindBefore != "" {
		r.reach(undone)
	}
	for id := range r.now.waits {
		if _, waited := r.last().waits[id]; !waited {
			r.reach(restoredByRewind)
		}
	}
}

// checkFork wants a fork to begin as its source did, up to the invocation that was named. It returns how many events that is.
func (w *world) checkFork(fork *life) int {
	r, copied := fork.creator, fork.Events[:fork.seqAt(fork.born)]
	for _, source := range w.ledger.lives {
		if source.key != r.session || source.born > fork.born || source.removed <= r.from {
			continue
		}
		n := 0
		for n < len(copied) && n < len(source.Events) && sameEvent(copied[n], source.Events[n]) {
			n++
		}
		endsRight := n >= source.seqAt(r.from)
		if r.subject != "" {
			endsRight = n == source.firstSeq[r.subject]-1
		}
		onlyClosesCalls := !slices.ContainsFunc(copied[n:], func(e *sessionstore.Event) bool { return len(e.Results()) == 0 || isMessage(e) })
		if endsRight && onlyClosesCalls {
			return n
		}
	}
	w.t.Errorf("%s: the fork %s is not a copy of session %s", acknowledged, fork.key.ID, r.session.ID)
	return len(copied)
}

func sameEvent(a, b *sessionstore.Event) bool {
	return a.ID == b.ID && a.InvocationID == b.InvocationID && a.Author == b.Author && a.RewindBefore == b.RewindBefore &&
		reflect.DeepEqual(a.Content, b.Content) && reflect.DeepEqual(a.Delta, b.Delta)
}
