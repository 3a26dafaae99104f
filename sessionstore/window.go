package sessionstore

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
)

const (
	// windowBlobBytes keeps a model request under Gemini's 20 MB, with room for the largest new message.
	windowBlobBytes = 4 << 20
	// windowSiftBytes bounds what a turn reads of large events that were stored with no short form.
	windowSiftBytes = 64 << 20
)

// windowPages is how many pages hold a window of the given size, if its events are small.
func windowPages(size int) int { return (min(size, math.MaxInt32)-1)/pageEvents + 2 }

// A history is what a turn knows of those before it.
type history struct {
	view
	summary *Summary
	window  []*Event
	// shortened holds the seqs of those that are there in their short form.
	shortened map[int64]bool
	// gapEnd is the last seq that is in neither, or 0 if there is none.
	gapEnd int64
}

// loadHistory returns the summary, and the whole turns after it that lie among the
// size events before a seq. It takes fewer if they are large, so that what a turn reads has a bound.
func (s *Store) loadHistory(ctx context.Context, snap *snapshot, before int64, size int) (h history, err error) {
	// The message is stored by now. Once the history is decoded too, the turn mostly waits for its model.
	membudget.Settle(ctx)
	defer membudget.Settle(ctx)
	h.view = snap.head.view
	var newestFirst []*entry
	whole := 0
	tally := historyTally{bytes: stateBytes(snap)}
	if err := tally.claim(ctx); err != nil {
		return h, err
	}
	room, siftRoom := windowBlobBytes, windowSiftBytes
	pages, pagesLeft, at := snap.pages, windowPages(size), page{first: lastSeq}
	seq := before - 1
	for ; seq > snap.head.Summarized; seq-- {
		if span, rewound := snap.head.Rewound.around(seq); rewound {
			seq, pagesLeft = span[0], pagesLeft+1
			continue
		}
		if len(newestFirst) == size || seq < at.first && pagesLeft == 0 {
			break
		}
		if seq < at.first {
			if at, pages, err = s.findPage(ctx, snap, pages, seq, pagesLeft); err != nil {
				return h, err
			}
			pagesLeft--
		}
		tally.add(at.lines[seq-at.first])
		if err := tally.claim(ctx); err != nil {
			return h, err
		}
		e, err := at.entry(seq)
		if err != nil {
			return h, err
		}
		e.MirrorBlob = nil
		if least := e.leastBlobBytes(); least > room && least <= siftRoom && !e.hasShort() {
			siftRoom -= least
			if err := s.readShort(ctx, snap, e); err != nil {
				return h, err
			}
		}
		room -= e.leastBlobBytes()
		if room < 0 {
			break
		}
		if newestFirst = append(newestFirst, e); e.OpensTurn {
			whole = len(newestFirst)
		}
	}
	if seq <= snap.head.Summarized {
		whole = len(newestFirst)
	} else if h.gapEnd = seq; whole < len(newestFirst) {
		h.gapEnd = newestFirst[whole].seq
	}
	h.shortened = shortenToFit(newestFirst[:whole])
	slices.Reverse(newestFirst[:whole])
	if h.window, err = s.resolve(ctx, snap, newestFirst[:whole]); err != nil || snap.head.Summary == 0 {
		return h, err
	}
	// The summary's event follows what it covers, so it is nearly always in the window.
	for _, event := range h.window {
		if event.Seq == snap.head.Summary {
			h.summary = event.Summary
			return h, nil
		}
	}
	event, err := s.eventAt(ctx, snap, snap.head.Summary)
	if err == nil {
		h.summary = event.Summary
	}
	return h, err
}

// plainOverhead is as much as decoding an ordinary event adds. It is not charged, so that an ordinary turn never waits.
const plainOverhead = 6 << 10

// A historyTally counts the state and the lines of the log that a turn holds.
type historyTally struct{ bytes, overhead int }

func stateBytes(snap *snapshot) int {
	return snap.head.State.size(SessionScope) + snap.user.State.size(UserScope) + snap.app.State.size(AppScope)
}

func (t *historyTally) add(line []byte) {
	t.bytes += len(line)
	t.overhead += max(membudget.Overhead(jsonx.Count(line))-plainOverhead, 0)
}

func (t *historyTally) claim(ctx context.Context) error {
	if err := membudget.Claim(ctx, membudget.Pages, t.bytes); err != nil {
		return err
	}
	return membudget.Claim(ctx, membudget.Values, t.overhead)
}

// shortenToFit gives the room that the short forms leave to whole events, newest first,
// so that a file never pushes out text. It returns the seqs of those that stay short.
func shortenToFit(newestFirst []*entry) map[int64]bool {
	room := windowBlobBytes
	for _, e := range newestFirst {
		room -= e.leastBlobBytes()
	}
	shortened := map[int64]bool{}
	for _, e := range newestFirst {
		if e.BodyBlob == nil {
			continue
		}
		more := e.BodyBlob.Size - e.leastBlobBytes()
		if more <= room {
			room -= more
			continue
		}
		e.useShort()
		shortened[e.seq] = true
	}
	return shortened
}

// findPage returns the page that holds a seq. If it is not among those at hand, it reads that one and some before it.
func (s *Store) findPage(ctx context.Context, snap *snapshot, pages []page, seq int64, ahead int) (page, []page, error) {
	if p, ok := pageOf(pages, snap, seq); ok {
		return p, pages, nil
	}
	pages, err := s.scanPages(ctx, pageScan(snap.key, seq, 1, ahead))
	p, ok := pageOf(pages, snap, seq)
	if err == nil && !ok {
		err = s.explainGap(ctx, snap, pageRecord(snap.key, seq))
	}
	return p, pages, err
}

func (s *Store) eventAt(ctx context.Context, snap *snapshot, seq int64) (*Event, error) {
	events, err := collect(s.stream(ctx, snap, seq, seq, nil))
	if err != nil {
		return nil, err
	} else if len(events) == 0 {
		return nil, record.Damaged(snap.key.headRecord(), errors.New("it points outside the log"))
	}
	return events[0], nil
}
