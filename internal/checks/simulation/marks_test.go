package simulation

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// A mark is the only change that is made to state: it adds a label to a list and one to a count.

var scopes = []sessionstore.Scope{sessionstore.SessionScope, sessionstore.UserScope, sessionstore.AppScope}

// scopesOf returns where a label is listed and where it is counted. Some marks change
// every scope at once, and the rest vary which records a commit depends on.
func scopesOf(label string) (listed, counted []sessionstore.Scope) {
	n := crc32.ChecksumIEEE([]byte(label))
	among := scopes
	// A message that changes app: state never begins on a guess, so half of them leave that alone.
	isMessage := strings.HasPrefix(label, messagePrefix) && !strings.Contains(label, "/")
	if isMessage && n>>31 == 0 {
		among = scopes[:2]
	}
	if n%5 == 0 {
		return among, among
	}
	choices := uint32(len(among))
	return among[n/5%choices:][:1], among[n/15%choices:][:1]
}

func listKey(scope sessionstore.Scope) string { return string(scope) + "list" }

func countKey(scope sessionstore.Scope) string { return string(scope) + "count" }

// markOf returns a mark to make from outside a turn.
func markOf(label string) sessionstore.Delta {
	var delta sessionstore.Delta
	listed, counted := scopesOf(label)
	for _, scope := range listed {
		_ = delta.Append(listKey(scope), label) // A string is always JSON.
	}
	for _, scope := range counted {
		delta.Add(countKey(scope), 1)
	}
	return delta
}

// mark makes markOf's change within a turn.
func mark(turn *agent.Turn, label string) (err error) {
	listed, counted := scopesOf(label)
	for _, scope := range listed {
		err = errors.Join(err, turn.State.Append(listKey(scope), label))
	}
	for _, scope := range counted {
		err = errors.Join(err, turn.State.Add(countKey(scope), 1))
	}
	return err
}

// marksOf returns the labels of an event's marks.
func marksOf(event *sessionstore.Event) []string {
	var marks []string
	for _, op := range event.Delta {
		var label string
		if op.Kind != sessionstore.OpAppend || json.Unmarshal(op.Value, &label) != nil {
			continue
		}
		listed, _ := scopesOf(label)
		if op.Key == listKey(listed[0]) {
			marks = append(marks, label)
		}
	}
	return marks
}

// checkState wants each scope to hold the marks that count for it: each once, in the order of their commits.
func (w *world) checkState(l *life) {
	var own []string
	for _, seq := range l.last().live {
		own = append(own, l.marks[seq]...)
	}
	w.checkScope(l, sessionstore.SessionScope, own)
	w.checkScope(l, sessionstore.AppScope, w.marksUpTo(l.readAt, func(*life) bool { return true }))

	user := l.key.Owner()
	if w.ledger.erasureAt(user, l.readAt) != nil {
		return
	}
	erased := w.ledger.lastErased(user, l.readAt)
	sharesUser := func(other *life) bool { return other.key.Owner() == user && other.born > erased }
	w.checkScope(l, sessionstore.UserScope, w.marksUpTo(l.readAt, sharesUser))
}

// marksUpTo returns the marks that some sessions had made by a tick. A rewind
// or a delete does not take them back, and a fork does not make them again.
func (w *world) marksUpTo(end tick, counts func(*life) bool) []string {
	byTick := make([][]string, end+1)
	for _, l := range w.ledger.lives {
		if !counts(l) {
			continue
		}
		for seq := l.inherited + 1; seq <= l.seqAt(end); seq++ {
			at := l.storedAt[seq-1]
			byTick[at] = append(byTick[at], l.marks[seq]...)
		}
	}
	return slices.Concat(byTick...)
}

func (w *world) checkScope(l *life, scope sessionstore.Scope, marks []string) {
	var wantList, list []string
	var wantCount, count int
	for _, label := range marks {
		listed, counted := scopesOf(label)
		if slices.Contains(listed, scope) {
			wantList = append(wantList, label)
		}
		if slices.Contains(counted, scope) {
			wantCount++
		}
	}
	_, listErr := l.State.Get(listKey(scope), &list)
	_, countErr := l.State.Get(countKey(scope), &count)
	if err := errors.Join(listErr, countErr); err != nil {
		w.t.Fatal(err)
	}
	if count != wantCount || !slices.Equal(list, wantList) {
		w.t.Errorf("%s: session %s has the %s count %d and list %q, and the logs give %d and %q",
			losesNoUpdate, l.key.ID, scope.Name(), count, list, wantCount, wantList)
	}
}
