package simulation

import (
	"regexp"
	"slices"

	"github.com/hearth/hearth/sessionstore"
)

// checkRemoval wants a session to go only because it was deleted, or its user erased.
func (w *world) checkRemoval(l *life) {
	if l.removed == never || w.ledger.erasureAt(l.key.Owner(), l.removed) != nil {
		return
	}
	for _, r := range w.requestsTo(l.key.Owner(), deleting) {
		if r.session == l.key && r.from < l.removed && l.born <= r.to {
			return
		}
	}
	w.t.Errorf("%s: session %s was removed at tick %d, and nobody had asked for that", staysTheirs, l.key.ID, l.removed)
}

// checkErase wants nothing from before an erase to be there after it, then or later.
func (w *world) checkErase(r *request) {
	user := r.session.Owner()
	for _, l := range w.ledger.lives {
		if l.key.Owner() != user || l.removed <= r.to {
			continue
		}
		if l.born <= r.from || l.inherited > 0 && w.saidBy(l.event(1).ID, r.from) {
			w.t.Errorf("%s: after the erase %s, session %s has a conversation from before it", staysTheirs, r.name, l.key.ID)
		}
	}
	for _, m := range w.ledger.memories {
		if m.user == user && m.left > r.to && w.saidBy(m.EventID, r.from) {
			w.t.Errorf("%s: after the erase %s, there is the memory %q from before it, saved by %s", staysTheirs, r.name, m.Text, m.saver.name)
		}
	}
	if r.to > w.swept {
		return
	}
	for _, l := range w.ledger.lives {
		if l.key.Owner() != user || l.born > r.from {
			continue
		}
		// A request that was under way may make a session anew, whose incarnation is this one with a number.
		name := regexp.MustCompile(l.incarnation + `(\D|$)`)
		for _, record := range w.recordsAfterSweep[user] {
			if name.Match(record.Data) || name.MatchString(record.Key.ID) {
				w.t.Errorf("%s: after the erase %s, the record %s is about session %s from before it", staysTheirs, r.name, record.Key.ID, l.key.ID)
			}
		}
	}
}

// saidBy reports whether an event was stored by a tick, and not again afterwards by a request that was still under way.
func (w *world) saidBy(eventID string, at tick) bool {
	said := false
	for _, l := range w.ledger.lives {
		i := slices.IndexFunc(l.Events, func(e *sessionstore.Event) bool { return e.ID == eventID })
		if i >= l.inherited {
			said = l.storedAt[i] <= at
		}
	}
	return said
}
