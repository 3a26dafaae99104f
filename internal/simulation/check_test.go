package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// The promises, as a failure names them.
const (
	acknowledged   = "acknowledged means stored"
	oneAtATime     = "one turn at a time"
	repeatsNothing = "a retry repeats nothing"
	poisonsNothing = "a crash poisons nothing"
	losesNoUpdate  = "counters and lists lose no update"
)

// evidence is what was seen from outside the store.
type evidence struct {
	acks []ack
	// replies are those of the requests for a turn that ended with no error.
	replies []reply
	effects []effect
	// histories holds, for each request to the model, the user's messages in it.
	histories [][]string
	// cancels counts those that reported a running turn.
	cancels   int
	questions []question
	// approved holds, by label, the calls that the log shows an approval for.
	approved map[string]bool
}

type ack struct {
	session sessionstore.Key
	event   *sessionstore.Event
}

type reply struct {
	label  string
	events []*sessionstore.Event
}

type effect struct{ tool, label, key string }

// A turn is a user's message and what follows it in the log, changes from outside left out.
type turn struct {
	message *sessionstore.Event
	events  []*sessionstore.Event
	// history is the session's messages up to and with this one.
	history []string
	flow    *flow
}

// acknowledge records an event that a client was shown, which must be in the store by now.
func (w *world) acknowledge(ctx context.Context, key sessionstore.Key, event *sessionstore.Event) {
	w.note(actorOf(ctx), "is shown event %d of session %s", event.Seq, key.ID)
	w.locked(func() {
		if !slices.ContainsFunc(w.acks, func(a ack) bool { return a.event.ID == event.ID }) {
			for _, id := range event.LongRunningToolIDs {
				w.questions = append(w.questions, question{key, id})
			}
		}
		w.acks = append(w.acks, ack{key, event})
	})
	now, err := w.witness.Get(w.t.Context(), key, sessionstore.After(event.Seq-1))
	if err != nil || len(now.Events) == 0 || now.Events[0].ID != event.ID {
		w.t.Errorf("%s: %s was shown event %d before it was stored (%v)", acknowledged, actorOf(ctx), event.Seq, err)
	}
}

func (w *world) check() {
	stored, turns := map[sessionstore.Key]*sessionstore.Session{}, map[string]*turn{}
	for _, key := range sessions {
		session, err := w.witness.Get(w.t.Context(), key)
		if err != nil {
			w.t.Fatal(err)
		}
		stored[key] = session
		w.readTurns(session, turns)
	}
	w.turns = len(turns)
	for _, a := range w.acks {
		if log := stored[a.session].Events; int(a.event.Seq) > len(log) || !reflect.DeepEqual(log[a.event.Seq-1], a.event) {
			w.t.Errorf("%s: event %d of session %s is not what a client was shown", acknowledged, a.event.Seq, a.session.ID)
		}
	}
	calls, cancelled := map[string]bool{}, 0
	flows := map[string]*flow{}
	w.approved = map[string]bool{}
	for _, turn := range slices.SortedFunc(maps.Values(turns), func(a, b *turn) int { return cmp.Compare(a.message.Seq, b.message.Seq) }) {
		if w.checkTurn(turn, calls, flows) == sessionstore.CodeCancelled {
			cancelled++
		}
	}
	if cancelled < w.cancels {
		w.t.Errorf("%s: %d cancels succeeded and %d turns are cancelled", acknowledged, w.cancels, cancelled)
	}
	w.checkReplies(turns)
	w.checkEffects(calls)
	for _, history := range w.histories {
		if turn := turns[history[len(history)-1]]; turn == nil || !slices.Equal(history, turn.history) {
			w.t.Errorf("%s: the model was sent %q, which is not how the log begins", oneAtATime, history)
		}
	}
	for _, session := range stored {
		w.checkState(session, stored)
	}
}

// readTurns cuts a log into turns, by their messages' labels.
func (w *world) readTurns(session *sessionstore.Session, turns map[string]*turn) {
	current := &turn{message: &sessionstore.Event{}}
	for i, event := range session.Events {
		w.note("log "+session.Key.ID, "%03d %s %q, %d calls, %d results, marks %q %s", event.Seq,
			event.Author, event.Text(), len(event.Calls()), len(event.Results()), marksOf(event), event.ErrorCode)
		if event.Seq != int64(i+1) {
			w.t.Errorf("%s: event %d of session %s has the seq %d", acknowledged, i+1, session.Key.ID, event.Seq)
		}
		switch label := event.Text(); {
		case event.Author == sessionstore.UserAuthor && event.Content == nil:
		case event.Author == sessionstore.UserAuthor:
			if turns[label] != nil {
				w.t.Errorf("%s: %s is stored twice", repeatsNothing, label)
			}
			current = &turn{message: event, history: append(slices.Clip(current.history), label)}
			turns[label] = current
		case event.InvocationID != current.message.InvocationID && closesQuestions(event):
		case event.InvocationID != current.message.InvocationID:
			w.t.Errorf("%s: event %d of session %s lies within another turn", oneAtATime, event.Seq, session.Key.ID)
		default:
			current.events = append(current.events, event)
		}
	}
}

// checkTurn adds the turn's calls, by label, to calls, and returns the code that it ended with, if any.
func (w *world) checkTurn(t *turn, calls map[string]bool, flows map[string]*flow) (ending string) {
	label := t.message.Text()
	if marks := marksOf(t.message); !slices.Equal(marks, []string{label}) {
		w.t.Errorf("%s: %s is stored with the marks %q", acknowledged, label, marks)
	}
	var marks []string
	// Branches have calls of their own, which may have the same ids.
	open := map[string][]*genai.FunctionCall{"": w.takeAnswer(t, flows)}
	for _, event := range t.events {
		if ending == sessionstore.CodeCancelled || ending == sessionstore.CodeInterrupted {
			w.t.Errorf("%s: %s went on after it was %s", oneAtATime, label, ending)
		}
		// A failed turn's calls are closed after its notice.
		if len(event.Results()) == 0 {
			ending = event.ErrorCode
			for _, mark := range marksOf(event) {
				marks = append(marks, strings.TrimPrefix(mark, label+"/"))
			}
		} else if !closesQuestions(event) {
			open[event.Branch] = w.checkResults(label, event, open[event.Branch])
		}
		if event.Text() != "" && !event.InTool() {
			t.flow.speakers = append(t.flow.speakers, event.Author)
		}
		for _, call := range w.noteQuestions(t, event, flows) {
			if calls[labelOf(call.Args)] {
				w.t.Errorf("%s: the call %s is stored twice", repeatsNothing, labelOf(call.Args))
			}
			calls[labelOf(call.Args)], open[event.Branch] = true, append(open[event.Branch], call)
		}
	}
	// Each session's last turn ran whole, and every other has a later one.
	for _, call := range slices.Concat(slices.Collect(maps.Values(open))...) {
		if approved, answered := w.approved[labelOf(call.Args)]; answered && !approved && ending != "" {
			continue // It was declined, and has the result that it had while it waited.
		}
		w.t.Errorf("%s: the call %s has no result", poisonsNothing, labelOf(call.Args))
	}
	fits := func(got, whole []string) bool {
		if w.shape.unordered {
			got = slices.Sorted(slices.Values(got))
			if ending != "" {
				whole = slices.DeleteFunc(slices.Clone(whole), func(name string) bool { return !slices.Contains(got, name) })
			}
		} else if ending != "" || len(t.flow.waiting) > 0 {
			whole = whole[:min(len(got), len(whole))]
		}
		return slices.Equal(got, whole)
	}
	if speakers := t.flow.speakers; !fits(speakers, w.shape.speakers) || !fits(marks, w.shape.marks) {
		w.t.Errorf("%s: %s has texts by %q, the marks %q and the ending %q", repeatsNothing, label, speakers, marks, ending)
	}
	return ending
}

// checkResults returns the calls that the event leaves open.
func (w *world) checkResults(turn string, event *sessionstore.Event, open []*genai.FunctionCall) []*genai.FunctionCall {
	var succeeded []string
	for _, result := range event.Results() {
		i := slices.IndexFunc(open, func(call *genai.FunctionCall) bool { return call.ID == result.ID })
		if i < 0 {
			w.t.Errorf("%s: event %d of %s answers no open call", repeatsNothing, event.Seq, turn)
			continue
		}
		if label := labelOf(result.Response); label != "" {
			succeeded = append(succeeded, label)
			if label != labelOf(open[i].Args) || !slices.ContainsFunc(w.effects, func(e effect) bool { return e.label == label }) {
				w.t.Errorf("%s: the call %s has a result that its tool never gave", acknowledged, labelOf(open[i].Args))
			}
		}
		open = slices.Delete(open, i, i+1)
	}
	if marks := marksOf(event); !slices.Equal(marks, succeeded) {
		w.t.Errorf("%s: the results of %q are stored with the marks %q", losesNoUpdate, succeeded, marks)
	}
	return open
}

// checkReplies wants every request that succeeded to have seen its whole turn, once.
func (w *world) checkReplies(turns map[string]*turn) {
	seqs := func(events []*sessionstore.Event) (seqs []int64) {
		for _, event := range events {
			if event.Author != sessionstore.SystemAuthor {
				seqs = append(seqs, event.Seq)
			}
		}
		return seqs
	}
	for _, r := range w.replies {
		turn := turns[r.label]
		if turn == nil {
			w.t.Errorf("%s: %s succeeded and is not in the log", acknowledged, r.label)
		} else if seen, stored := seqs(r.events), seqs(turn.events); !slices.Equal(seen, stored) {
			w.t.Errorf("%s: a request for %s succeeded with the events %v, and its turn has %v", repeatsNothing, r.label, seen, stored)
		}
	}
}

func (w *world) checkEffects(calls map[string]bool) {
	keys, labels := map[string]string{}, map[string]string{}
	for _, e := range w.effects {
		switch key, ran := keys[e.label]; {
		case !calls[e.label]:
			w.t.Errorf("%s: the call %s ran and is not stored", acknowledged, e.label)
		case e.tool == gatedTool && !w.approved[e.label]:
			w.t.Errorf("%s: the call %s ran with no approval", acknowledged, e.label)
		case ran && e.tool != safeTool:
			w.t.Errorf("%s: the call %s ran twice", repeatsNothing, e.label)
		case ran && key != e.key, !ran && labels[e.key] != "":
			w.t.Errorf("%s: the call %s has no one key of its own", repeatsNothing, e.label)
		}
		keys[e.label], labels[e.key] = e.key, e.label
	}
}

// checkState wants each scope to hold the marks of the logs that share it: each once, in each log's order.
func (w *world) checkState(session *sessionstore.Session, all map[sessionstore.Key]*sessionstore.Session) {
	for _, scope := range scopes {
		var count int
		var list []string
		for key, into := range map[string]any{"count": &count, "list": &list} {
			if _, err := session.State.Get(string(scope)+key, into); err != nil {
				w.t.Fatal(err)
			}
		}
		total := 0
		for key, other := range all {
			if key != session.Key && scope != sessionstore.AppScope && (scope != sessionstore.UserScope || key.User != session.Key.User) {
				continue
			}
			want := marksOf(other.Events...)
			total += len(want)
			got := slices.DeleteFunc(slices.Clone(list), func(label string) bool { return !slices.Contains(want, label) })
			if !slices.Equal(got, want) {
				w.t.Errorf("%s: of session %s, the %s list has %q and the log %q", losesNoUpdate, key.ID, scope.Name(), got, want)
			}
		}
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(list)))); count != total || len(list) != total || distinct != total {
			w.t.Errorf("%s: for %d marks, session %s has a %s count of %d and a list of %d, of which %d differ",
				losesNoUpdate, total, session.Key.ID, scope.Name(), count, len(list), distinct)
		}
	}
}

func marksOf(events ...*sessionstore.Event) []string {
	var marks []string
	for _, event := range events {
		for _, op := range event.Delta {
			var label string
			if op.Key == "list" && json.Unmarshal(op.Value, &label) == nil {
				marks = append(marks, label)
			}
		}
	}
	return marks
}

func labelOf(object map[string]any) string {
	label, _ := object["label"].(string)
	request, _ := object["request"].(string)
	return label + request
}

func closesQuestions(event *sessionstore.Event) bool {
	return len(event.Results()) > 0 && event.Results()[0].Name == sessionstore.ConfirmationCall
}
