package simulation

import (
	"fmt"
	"slices"

	"github.com/hearth/hearth/sessionstore"
)

// A place is where an event lies. One that forks have inherited has several.
type place struct {
	*life
	seq int
}

// placesOf returns where the event behind a memory had come to lie when that arrived.
func (w *world) placesOf(m *memory) []place {
	var places []place
	for _, l := range w.ledger.lives {
		i := slices.IndexFunc(l.Events, func(e *sessionstore.Event) bool { return e.ID == m.EventID })
		if i >= 0 && l.key.Owner() == m.user && l.storedAt[i] < m.arrived {
			places = append(places, place{l, i + 1})
		}
	}
	return places
}

// isSaid reports whether an event holds something to remember.
func isSaid(event *sessionstore.Event) bool {
	return event.Text() != "" && !event.InTool() && event.Trigger() == ""
}

func (w *world) checkMemories() {
	stays := map[string]int{}
	for _, m := range w.ledger.memories {
		w.note("memory "+m.user.ID, "%04d %q of session %s, saved by %s, gone at %d", m.arrived, m.Text, m.SessionID, m.saver.name, m.left)
		w.reach(remembered)
		places := w.placesOf(m)
		// There are two only if a request whose reply was lost stored its message again, after a delete.
		origins := slices.DeleteFunc(slices.Clone(places), func(p place) bool { return p.seq <= p.inherited })
		if len(origins) == 0 {
			w.t.Errorf("%s: %s has the memory %q, and never said that", staysTheirs, m.user.ID, m.Text)
			continue
		}
		origin := origins[len(origins)-1]
		event := origin.event(origin.seq)
		if !isSaid(event) || m.Text != event.Text() || m.Author != event.Author || m.SessionID != origin.key.ID {
			w.t.Errorf("%s: event %d of session %s is remembered as %+v", reachesMemory, origin.seq, origin.key.ID, m.Memory)
		}
		stays[m.EventID]++
		if stays[m.EventID] > len(origins) {
			w.t.Errorf("%s: event %d of session %s was saved again, by %s", reachesMemory, origin.seq, origin.key.ID, m.saver.name)
		}
		if !slices.ContainsFunc(places, func(p place) bool { return w.liveDuringASave(p, m.arrived) }) {
			w.t.Errorf("%s: event %d of session %s is in memory, and was rewound or deleted before any save", reachesMemory, origin.seq, origin.key.ID)
		}
		if origin.removed < m.arrived && len(places) > 1 {
			w.reach(rememberedThroughFork)
		}
		w.checkDeparture(m, origin)
	}
	for _, l := range w.ledger.lives {
		if l.existsThroughout(w.swept, w.swept) {
			w.checkSaved(l, w.swept, w.swept)
		}
	}
}

// liveDuringASave reports whether an event was live at some point, before a tick, at which a save could have claimed it.
func (w *world) liveDuringASave(p place, before tick) bool {
	for _, save := range w.requestsTo(p.key.Owner(), ending, sweeping) {
		from, to := max(save.from, p.born), min(save.to, before, p.removed-1)
		for seq := p.seqAt(from); from <= to && seq <= p.seqAt(to); seq++ {
			if p.after[seq].isLive(p.seq) {
				return true
			}
		}
	}
	return false
}

// checkSaved wants what was live in a session from one tick to another to have reached memory by the second.
func (w *world) checkSaved(l *life, from, to tick) {
	if l == nil {
		return
	}
	meanwhile := l.after[l.seqAt(from) : l.seqAt(to)+1]
	for _, seq := range meanwhile[0].live {
		event := l.event(seq)
		if !isSaid(event) || slices.ContainsFunc(meanwhile, func(s standing) bool { return !s.isLive(seq) }) {
			continue
		}
		if !slices.ContainsFunc(w.ledger.memories, func(m *memory) bool { return m.EventID == event.ID && m.arrived <= to }) {
			w.t.Errorf("%s: session %s was saved by tick %d, and its %s is not in memory", reachesMemory, l.key.ID, to, l.describe(seq))
		}
	}
}

// describe says how an event came to be live, which is the first thing to know when it is missed.
func (l *life) describe(seq int) string {
	kind := "event"
	if seq <= l.inherited {
		kind = "inherited event"
	} else if slices.ContainsFunc(l.after[seq:], func(s standing) bool { return !s.isLive(seq) }) {
		kind = "once rewound event"
	}
	return fmt.Sprint(kind, " ", seq)
}

// checkDeparture wants a memory to leave only because it was forgotten, or erased with its session.
func (w *world) checkDeparture(m *memory, origin place) {
	if m.left == never || m.remover.verb == forgetting && m.remover.subject == m.ID {
		return
	}
	erasedWithSession := w.ledger.erasureAt(m.user, m.left) != nil || w.ledger.lastErased(m.user, m.left) > origin.born
	if !erasedWithSession {
		w.t.Errorf("%s: %s removed the memory of event %d of session %s", reachesMemory, m.remover.name, origin.seq, origin.key.ID)
	}
}

func (w *world) checkForgotten(r *request) {
	for _, m := range w.ledger.memories {
		if m.ID == r.subject && m.arrived <= r.from && m.left > r.to {
			w.t.Errorf("%s: %s left the memory %q", staysTheirs, r.name, m.Text)
		}
	}
}
