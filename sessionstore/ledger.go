package sessionstore

import (
	"fmt"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// stretchEvents is the most events that one claim covers.
const stretchEvents = 100

// A ledger says exactly which of the events that began in one session have reached memory.
//
// For most sessions the head's saved mark says as much, and a ledger is stored only during a save.
// It stays if a save passed over rewound events, which an undo can bring back, or if a fork shares the events.
//
// Say events 1 to 6 are saved while 3 and 4 are rewound. The head's mark goes to 6, and the ledger
// has 1, 2, 5 and 6 as done. An undo makes 3 and 4 live again, and the next save finds them missing.
type ledger struct {
	Done spans `json:"done,omitempty"`
	// Begun holds the stretches that memory may have in part.
	Begun []begunStretch `json:"begun,omitempty"`
	// Mark is the head's saved mark as the ledger last saw it.
	Mark int64 `json:"mark,omitempty"`
	// Shared says that a fork has some of the events.
	Shared bool `json:"shared,omitempty"`

	key     backend.Key
	version backend.Version
}

// A begunStretch is given to memory under the same name by whoever tries it, so that no event is kept twice.
type begunStretch struct {
	Name string `json:"name"`
	Seqs spans  `json:"seqs"`
	// Progress is that of the last claim on it, once that claim is gone.
	Progress string `json:"progress,omitempty"`
	// CutOff says that it was first tried as the end of a longer stretch.
	CutOff bool `json:"cutOff,omitempty"`
}

// decodeLedger reads a ledger beside the head of its session, which is zero if that is gone.
func decodeLedger(r backend.Record, h head) (ledger, error) {
	l := ledger{key: r.Key, version: r.Version}
	if err := record.Decode(r, &l); err != nil {
		return ledger{}, err
	}
	// Where the mark has moved without a ledger, all up to it counts as saved.
	l.finish(between(l.Mark+1, h.Saved))
	l.Mark = max(l.Mark, h.Saved)
	return l, nil
}

// finish records that memory has the events.
func (l *ledger) finish(seqs spans) {
	l.Done = l.Done.union(seqs)
	for i := range l.Begun {
		l.Begun[i].Seqs = l.Begun[i].Seqs.without(seqs)
	}
	l.Begun = slices.DeleteFunc(l.Begun, func(b begunStretch) bool { return len(b.Seqs) == 0 })
}

// endingAt returns the place of the begun stretch whose last seq is given, or -1.
func (l *ledger) endingAt(seq int64) int {
	return slices.IndexFunc(l.Begun, func(b begunStretch) bool { return b.Seqs.last() == seq })
}

// next returns the place of the stretch to save first, given some seqs that memory lacks. It begins one if need be.
func (l *ledger) next(owed spans, incarnation string) int {
	at := slices.IndexFunc(l.Begun, func(b begunStretch) bool { return len(b.Seqs.within(owed)) > 0 })
	if at >= 0 {
		return at
	}
	// A bank may take a seq for a repeat if it has had a higher one under the same name.
	name := incarnation
	nameInUse := slices.ContainsFunc(l.Begun, func(b begunStretch) bool { return b.Name == name })
	late := owed.within(between(1, l.Done.last()))
	if len(late) > 0 {
		owed = late // The newer ones keep the plain name, which a release that knows no ledgers uses too.
	}
	if nameInUse || len(late) > 0 {
		name = fmt.Sprintf("%sfrom%d", incarnation, owed.first())
	}
	l.Begun = append(l.Begun, begunStretch{Name: name, Seqs: owed.take(stretchEvents)})
	return len(l.Begun) - 1
}

// splitOff returns the part of a begun stretch that is live in the saver's log, and leaves the rest as a stretch of its own.
// Say a save of 1 to 6 failed, and 5 and 6 were rewound since: 1 to 4 are tried again, and 5 and 6 stay in doubt.
// The live part is always the start, since rewinds and forks only cut the end off a conversation.
func (l *ledger) splitOff(at int, live spans) begunStretch {
	whole := l.Begun[at]
	part := begunStretch{Name: whole.Name, Seqs: whole.Seqs.within(live), Progress: whole.Progress, CutOff: whole.CutOff}
	rest := begunStretch{Name: whole.Name, Seqs: whole.Seqs.without(live), CutOff: true}
	if len(part.Seqs) > 0 && len(rest.Seqs) > 0 {
		l.Begun = slices.Replace(l.Begun, at, at+1, part, rest)
	}
	return part
}

// write stores the ledger, or removes it if the head's mark says all that it does.
func (l *ledger) write() (backend.Write, error) {
	if !l.Shared && len(l.Begun) == 0 && slices.Equal(l.Done, between(1, l.Mark)) {
		return backend.Write{Op: backend.Delete, Key: l.key, If: l.version}, nil
	}
	return put(l.key, l.version, l)
}
