package sessionstore

import (
	"fmt"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file keeps account of which events memory has, and divides the rest into stretches.

// stretchEvents is the most events that one claim covers.
const stretchEvents = 100

// A ledger says exactly which of the events that began in one session have reached memory.
//
// For most sessions the head's saved mark says as much, and a ledger is stored only during a save.
// It stays if a save skipped rewound events, which an undo can bring back, or if a fork shares the events.
//
// Say events 1 to 6 are saved while 3 and 4 are rewound. The head's mark goes to 6, and the ledger
// has 1, 2, 5 and 6 as done. An undo brings 3 and 4 back, and the next save finds them missing.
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

// A begunStretch is a stretch that some saver has claimed and none has completed.
// Whoever tries it again gives it to memory under the same name, so that no event is kept twice.
type begunStretch struct {
	// Name is given to memory as Stretch.Incarnation.
	Name string `json:"name"`
	Seqs spans  `json:"seqs"`
	// Progress is that of the last claim on it, once that claim is gone.
	Progress string `json:"progress,omitempty"`
	// CutOff says that it was first tried as the end of a longer stretch.
	CutOff bool `json:"cutOff,omitempty"`
}

// decodeLedger reads a ledger, and brings it up to date with the head of its session. h is zero if the session is gone.
func decodeLedger(r backend.Record, h head) (ledger, error) {
	l := ledger{key: r.Key, version: r.Version}
	if err := record.Decode(r, &l); err != nil {
		return ledger{}, err
	}
	// If the head's mark has moved with no ledger to note it, everything that it passed counts as saved.
	l.markSaved(spanFromTo(l.Mark+1, h.Saved))
	l.Mark = max(l.Mark, h.Saved)
	return l, nil
}

// markSaved records that memory has the events.
func (l *ledger) markSaved(seqs spans) {
	l.Done = l.Done.union(seqs)
	for i := range l.Begun {
		l.Begun[i].Seqs = l.Begun[i].Seqs.without(seqs)
	}
	l.Begun = slices.DeleteFunc(l.Begun, func(b begunStretch) bool { return len(b.Seqs) == 0 })
}

// endingAt returns the index of the begun stretch that ends at a seq, or -1.
func (l *ledger) endingAt(seq int64) int {
	return slices.IndexFunc(l.Begun, func(b begunStretch) bool { return b.Seqs.last() == seq })
}

// next returns the index of the stretch to save first: a begun one that has unsaved seqs, or else a new one.
func (l *ledger) next(unsaved spans, incarnation string) int {
	i := slices.IndexFunc(l.Begun, func(b begunStretch) bool { return len(b.Seqs.intersect(unsaved)) > 0 })
	if i >= 0 {
		return i
	}
	// A bank may take a seq for a repeat if it has had a higher one under the same name. So seqs that lie
	// below a saved one go first, under a name of their own. The newer seqs keep the plain name,
	// which a release without ledgers uses too.
	late := unsaved.intersect(spanFromTo(1, l.Done.last()))
	if len(late) > 0 {
		unsaved = late
	}
	name := incarnation
	nameInUse := slices.ContainsFunc(l.Begun, func(b begunStretch) bool { return b.Name == incarnation })
	if nameInUse || len(late) > 0 {
		name = fmt.Sprintf("%sfrom%d", incarnation, unsaved.first())
	}
	l.Begun = append(l.Begun, begunStretch{Name: name, Seqs: unsaved.firstN(stretchEvents)})
	return len(l.Begun) - 1
}

// splitOff returns the part of a begun stretch that is current in the saver's log, and leaves the rest as a stretch of its own.
//
// Say a save of 1 to 6 failed, and 5 and 6 were rewound since: 1 to 4 are tried again, and 5 and 6 stay in doubt.
// The current part is always the start, since rewinds and forks only cut the end off a conversation.
func (l *ledger) splitOff(i int, current spans) begunStretch {
	whole := l.Begun[i]
	part := begunStretch{Name: whole.Name, Seqs: whole.Seqs.intersect(current), Progress: whole.Progress, CutOff: whole.CutOff}
	rest := begunStretch{Name: whole.Name, Seqs: whole.Seqs.without(current), CutOff: true}
	if len(part.Seqs) > 0 && len(rest.Seqs) > 0 {
		l.Begun = slices.Replace(l.Begun, i, i+1, part, rest)
	}
	return part
}

// write stores the ledger, or removes it if it says no more than the head's saved mark.
func (l *ledger) write() (backend.Write, error) {
	sameAsMark := len(l.Begun) == 0 && slices.Equal(l.Done, spanFromTo(1, l.Mark))
	if sameAsMark && !l.Shared {
		return backend.Write{Op: backend.Delete, Key: l.key, If: l.version}, nil
	}
	return putWrite(l.key, l.version, l)
}
