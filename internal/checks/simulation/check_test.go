package simulation

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// The promises, as a failure names them.
const (
	acknowledged   = "acknowledged means stored"
	oneAtATime     = "one turn at a time"
	repeatsNothing = "a retry repeats nothing"
	poisonsNothing = "a crash poisons nothing"
	losesNoUpdate  = "counters and lists lose no update"
	neverStale     = "a turn sees no stale state"
	approvalsHold  = "an answer to a waiting call is not lost"
	reachesMemory  = "every conversation reaches memory, once"
	staysTheirs    = "a user's data is theirs"
	getsDone       = "accepted work gets done"
	endsOnce       = "a run ends once"
	onTime         = "runs start on time and in order"
	agreesWithLog  = "a run reports what its log shows"
	staysCancelled = "a cancelled run stays so"
	isDelivered    = "every outcome is delivered"
	countedOnce    = "usage is counted once"
	listsAgree     = "the app's lists agree with its sessions"
)

// evidence is what was seen from outside the store.
type evidence struct {
	requests []*request
	acks     []ack
	// replies are those of the requests for a turn that ended with no error.
	replies []reply
	effects []effect
	views   []view
	// returned says, by label and invocation, when each call that succeeded gave its result.
	returned map[string]time.Time
	// ranFor holds, by the same key, the requests in which each call began to run.
	ranFor map[string][]*request
	// troubled is when the first fault struck.
	troubled time.Time
	// histories holds, for each request to the model, the user's messages in it.
	histories [][]string
	// listed holds, by invocation, the requests that found gatedTool. wentMissing says that one did not.
	listed      map[string][]*request
	wentMissing bool
	// swept is when the last sweep had ended.
	swept             tick
	recordsAfterSweep map[sessionstore.User][]backend.Record
	// wholeReplies are the model's. storedUsage is what the store reported after the last sweep, on each user and on wholeApp.
	wholeReplies []wholeReply
	storedUsage  map[sessionstore.User]sessionstore.Usage

	// orders holds what was asked of each run, by its label.
	orders    map[string]order
	sightings []sighting
	arrivals  []arrival
	debts     []debt
	// endedWaits holds the ids of the events that closed what a run waited for.
	endedWaits map[string]bool
	// wakesMayBeLost says that a fault has excused Hearth from waking its runs by itself.
	wakesMayBeLost bool
	// runsSettled is when every run should have ended, and all news been sent.
	runsSettled tick
}

// An ack is an event that a client was shown.
type ack struct {
	session sessionstore.Key
	event   *sessionstore.Event
	at      tick
}

type reply struct {
	session sessionstore.Key
	label   string
	events  []*sessionstore.Event
	at      tick
}

// check runs when everything else has stopped.
func (w *world) check() {
	for _, l := range w.ledger.existing() {
		w.ledger.read(l)
	}
	for _, l := range w.ledger.lives {
		w.readLog(l)
	}
	for _, l := range w.ledger.lives {
		w.checkState(l)
		w.checkRemoval(l)
	}
	for _, r := range w.requests {
		w.checkRequest(r)
	}
	w.checkCancels()
	w.checkAcks()
	w.checkReplies()
	w.checkEffects()
	w.checkHistories()
	w.checkViews()
	w.checkMemories()
	w.checkRuns()
	w.checkUsage()
}

func (w *world) checkRequest(r *request) {
	if !r.calm {
		w.countRequest(r)
	}
	if r.err != nil {
		if !w.explained(r) {
			w.t.Errorf("%s got an error that no fault explains: %v", r.name, r.err)
		}
		w.checkRefusal(r)
		return
	}
	switch r.verb {
	case deleting:
		if w.lifeThroughout(r) != nil {
			w.t.Errorf("%s: the delete %s left its session", staysTheirs, r.name)
		}
	case erasing:
		w.checkErase(r)
	case ending:
		w.checkSaved(w.lifeThroughout(r), r.from, r.to)
	case forgetting:
		w.checkForgotten(r)
	}
}

// turnsWhere returns the matching turns of every session. A message that is sent again after a delete begins a second.
func (w *world) turnsWhere(match func(*life, *turn) bool) []*turn {
	var found []*turn
	for _, l := range w.ledger.lives {
		for _, t := range l.turns {
			if match(l, t) {
				found = append(found, t)
			}
		}
	}
	return found
}

// checkCancels wants each cancel that reported a running turn to have ended one of its own by the time that it returned.
func (w *world) checkCancels() {
	successes := 0
	for _, r := range w.requests {
		// A delete may end the turn first, while the cancel waits for its results.
		if r.verb != cancelling || r.err != nil || w.removedDuring(r) {
			continue
		}
		successes++
		ended := w.turnsWhere(func(l *life, t *turn) bool {
			at := l.storedAt[t.lastSeq-1]
			return l.key == r.session && t.ending == sessionstore.CodeCancelled && r.from < at && at <= r.to
		})
		if len(ended) == 0 {
			w.t.Errorf("%s: the cancel %s succeeded and ended no turn", acknowledged, r.name)
		}
	}
	if cancelled := w.reached[turnCancelled]; cancelled < successes {
		w.t.Errorf("%s: %d cancels succeeded and %d turns are cancelled", acknowledged, successes, cancelled)
	}
}

func (w *world) checkAcks() {
	for _, a := range w.acks {
		seq := int(a.event.Seq)
		stored := slices.ContainsFunc(w.ledger.lives, func(l *life) bool {
			return l.key == a.session && 0 < seq && seq <= l.seqAt(a.at) && reflect.DeepEqual(l.event(seq), a.event)
		})
		if !stored {
			w.t.Errorf("%s: a client was shown an event %d of session %s that was not stored", acknowledged, seq, a.session.ID)
		}
	}
}

// checkReplies wants every request that succeeded to have seen its whole turn, once.
func (w *world) checkReplies() {
	seqs := func(events []*sessionstore.Event) (seqs []int64) {
		for _, event := range events {
			if event.Author != sessionstore.SystemAuthor {
				seqs = append(seqs, event.Seq)
			}
		}
		return seqs
	}
	for _, r := range w.replies {
		turns := w.turnsWhere(func(l *life, t *turn) bool { return l.key == r.session && t.label == r.label })
		// A replay also has the results with which the end of a run's wait has since closed the turn's calls.
		seen := seqs(slices.DeleteFunc(r.events, func(e *sessionstore.Event) bool { return w.endedWaits[e.ID] }))
		if len(turns) == 0 {
			w.t.Errorf("%s: %s succeeded and is not in the log", acknowledged, r.label)
		} else if !slices.ContainsFunc(turns, func(t *turn) bool { return slices.Equal(seen, seqs(t.events)) }) {
			w.t.Errorf("%s: a request for %s succeeded with the events %v, and its turn has %v", repeatsNothing, r.label, seen, seqs(turns[0].events))
		}
	}
}

// checkEffects wants a call to run only in a turn that stored or approved it, and there once unless it is idempotent.
func (w *world) checkEffects() {
	ran := map[effect]bool{}
	keyOf, callOf := map[string]string{}, map[string]string{}
	for _, e := range w.effects {
		turns := w.turnsWhere(func(_ *life, t *turn) bool { return t.message.InvocationID == e.invocation && t.calls[e.label] != nil })
		if len(turns) == 0 {
			w.t.Errorf("%s: the call %s ran and is not stored", acknowledged, e.label)
			continue
		}
		// A request whose session is deleted under it may make that anew, and store its message a second time.
		own := slices.IndexFunc(turns, func(t *turn) bool { return strings.HasPrefix(e.key, t.calls[e.label].reply) })
		t := turns[max(own, 0)]
		call := t.calls[e.label].reply + e.label
		approved := t.answer != nil && t.answer.approves && t.answer.call.label == e.label
		switch {
		case e.tool == gatedTool.Name && !approved:
			w.t.Errorf("%s: the call %s ran with no approval", acknowledged, e.label)
		case keyOf[call] != "" && keyOf[call] != e.key, callOf[e.key] != "" && callOf[e.key] != call:
			w.t.Errorf("%s: the call %s has no one key of its own", repeatsNothing, e.label)
		case ran[e] && !slices.Contains([]string{safeTool.Name, remindTool.Name, unremindTool.Name}, e.tool):
			w.t.Errorf("%s: the call %s ran twice", repeatsNothing, e.label)
		}
		ran[e], keyOf[call], callOf[e.key] = true, e.key, call
	}
}

func (w *world) checkHistories() {
	for _, history := range w.histories {
		if len(w.turnsWhere(func(_ *life, t *turn) bool { return slices.Equal(history, t.history) })) == 0 {
			w.t.Errorf("%s: the model was sent %q, which is not what any turn had before it", oneAtATime, history)
		}
	}
}
