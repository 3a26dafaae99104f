package sessionstore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
)

// A historyBounds is what of the log counts at some point. The head has the present one,
// and each entry that changes it has the one that it leaves.
type historyBounds struct {
	// Rewound is left out of the model's history, of memory and of the artifacts.
	Rewound spans `json:"rewound,omitempty"`
	// Summary is the seq of the summary in force, and Summarized is the last that it covers.
	Summary    int64 `json:"summary,omitempty"`
	Summarized int64 `json:"summarized,omitempty"`
}

const (
	// windowBlobBytes keeps a model request under Gemini's 20 MB, with room for the largest new message.
	windowBlobBytes = 4 << 20
	// maxShortenBytes bounds what a turn reads of large events that were stored with no short form.
	maxShortenBytes = 64 << 20
)

// windowPages is how many pages hold a window of the given size, if its events are small.
func windowPages(size int) int { return (min(size, math.MaxInt32)-1)/pageEvents + 2 }

// A turnHistory is what a turn knows of those before it.
type turnHistory struct {
	historyBounds
	summary *Summary
	window  []*Event
	// shortened holds the seqs of those that are there in their short form.
	shortened map[int64]bool
	// backlogEnd is the last seq that is in neither, or 0 if there is none.
	backlogEnd int64
}

// loadHistory returns the summary, and the whole turns after it that lie among the
// size events before a seq. It takes fewer if they are large, so that what a turn reads has a bound.
func (s *Store) loadHistory(ctx context.Context, snap *snapshot, before int64, size int) (h turnHistory, err error) {
	// The message is stored by now. Once the history is decoded too, the turn mostly waits for its model.
	membudget.Settle(ctx)
	defer membudget.Settle(ctx)
	h.historyBounds = snap.head.historyBounds
	var newestFirst []*entry
	whole := 0
	tally := historyCost{bytes: stateBytes(snap)}
	if err := tally.reserve(ctx); err != nil {
		return h, err
	}
	room, siftRoom := windowBlobBytes, maxShortenBytes
	pages, pagesLeft, at := snap.pages, windowPages(size), page{first: maxSeq}
	seq := before - 1
	for ; seq > snap.head.Summarized; seq-- {
		if span, rewound := snap.head.Rewound.spanOf(seq); rewound {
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
		if err := tally.reserve(ctx); err != nil {
			return h, err
		}
		e, err := at.entry(seq)
		if err != nil {
			return h, err
		}
		e.MirrorBlob = nil
		if least := e.smallestBlobBytes(); least > room && least <= siftRoom && !e.hasShort() {
			siftRoom -= least
			if err := s.readShort(ctx, snap, e); err != nil {
				return h, err
			}
		}
		room -= e.smallestBlobBytes()
		if room < 0 {
			break
		}
		if newestFirst = append(newestFirst, e); e.OpensTurn {
			whole = len(newestFirst)
		}
	}
	if seq <= snap.head.Summarized {
		whole = len(newestFirst)
	} else if h.backlogEnd = seq; whole < len(newestFirst) {
		h.backlogEnd = newestFirst[whole].seq
	}
	h.shortened = shortenToFit(newestFirst[:whole])
	slices.Reverse(newestFirst[:whole])
	if h.window, err = s.readEvents(ctx, snap, newestFirst[:whole]); err != nil || snap.head.Summary == 0 {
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

// A historyCost counts the state and the lines of the log that a turn holds.
type historyCost struct{ bytes, overhead int }

func stateBytes(snap *snapshot) int {
	return snap.head.State.size(SessionScope) + snap.user.State.size(UserScope) + snap.app.State.size(AppScope)
}

func (t *historyCost) add(line []byte) {
	t.bytes += len(line)
	t.overhead += max(membudget.Overhead(jsonx.Count(line))-plainOverhead, 0)
}

func (t *historyCost) reserve(ctx context.Context) error {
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
		room -= e.smallestBlobBytes()
	}
	shortened := map[int64]bool{}
	for _, e := range newestFirst {
		if e.BodyBlob == nil {
			continue
		}
		more := e.BodyBlob.Size - e.smallestBlobBytes()
		if more <= room {
			room -= more
			continue
		}
		e.useShort()
		shortened[e.seq] = true
	}
	return shortened
}

// A Summary stands, for the model, in place of all the history up to some event. As JSON it is ADK's compaction.
type Summary struct {
	Content *genai.Content `json:"content"`
	// From and To are the times of the first and the last event that it covers, and Through is the Seq of the last.
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Through int64     `json:"through,omitempty"`
}

// Summarize puts a summary in place of the turn's Summary, from the next turn on. It may be called while the turn
// runs or after End, and again to reach further. It does nothing if a rewind or another turn's summary has come first.
func (t *Turn) Summarize(ctx context.Context, summary *Summary) error {
	// Its event has an invocation of its own, as in ADK.
	d, err := newDraft(&Event{InvocationID: "s-" + uuid.NewString(), Author: UserAuthor, Summary: summary})
	if err != nil {
		return err
	}
	t.commitLock <- struct{}{}
	defer func() { <-t.commitLock }()
	u, err := t.updateEvenIfEnded(ctx, func(c *change) error {
		h := c.head
		sameSession := h.visible() && h.Incarnation == t.incarnation
		sameHistory := h.Summary == t.history.Summary && slices.Equal(h.Rewound, t.history.Rewound)
		switch {
		case !sameSession || !sameHistory:
			return errUnchanged
		case summary == nil || summary.Content == nil || summary.Through <= t.history.Summarized || summary.Through > h.Seq:
			return invalid("a summary needs content, and must reach past the last one and no further than the log")
		case summary.Through <= h.Summarized:
			return errUnchanged // This turn has already come as far.
		}
		d.bounds = &historyBounds{Rewound: h.Rewound, Summary: h.Seq + 1, Summarized: summary.Through}
		return c.append(d)
	})
	if err == nil && len(u.placed) > 0 {
		t.history.Summary = u.placed[0].entry.seq
	}
	return err
}

// updateEvenIfEnded runs a step under the lease while the turn runs, so that the turn's
// next commit meets no conflict, and without it afterwards. The caller holds t.writer.
func (t *Turn) updateEvenIfEnded(ctx context.Context, step func(*change) error) (*update, error) {
	t.mu.Lock()
	running := t.endCause == nil
	t.mu.Unlock()
	if running {
		return t.update(context.WithoutCancel(ctx), step)
	}
	u := &update{store: t.store, snap: t.latest(), cached: true}
	err := u.run(ctx, step)
	if err == nil && len(u.placed) > 0 {
		t.mu.Lock()
		t.snap = u.snap
		t.mu.Unlock()
	}
	return u, err
}

// Summary returns the one that covers the history before the Window, or nil. The caller must not change it.
func (t *Turn) Summary() *Summary { return t.history.summary }

// Behind reports whether some history lies between the Summary and the Window.
func (t *Turn) Behind() bool { return t.history.backlogEnd > 0 }

// Backlog yields that history, oldest first. A large event may be shortened, as in the Window.
func (t *Turn) Backlog(ctx context.Context) iter.Seq2[*Event, error] {
	snap := t.latest()
	return t.store.streamEvents(ctx, snap, t.history.Summarized+1, t.history.backlogEnd, func(e *entry) bool {
		e.useShort()
		return snap.keepCurrent(e)
	})
}

// keepCurrent accepts the entries that were not rewound, and spares their mirrors a read.
func (s *snapshot) keepCurrent(e *entry) bool {
	e.MirrorBlob = nil
	return !s.head.Rewound.contains(e.seq)
}

// Rewind takes a session back to just before an invocation: its state, its
// artifacts, the calls that wait for the client and the history that the model sees. user: and
// app: state stay. It appends one event, which it returns, and the log keeps everything. To undo it,
// rewind to before that event's invocation. While a turn runs it is ErrBusy.
func (s *Store) Rewind(ctx context.Context, key Key, beforeInvocation string) (*Event, error) {
	if err := cmp.Or(key.Validate(), checkID("invocation id", beforeInvocation)); err != nil {
		return nil, err
	}
	id, invocation := uuid.NewString(), "r-"+uuid.NewString()
	u, err := s.update(ctx, key, loadOptions{pages: 1}, func(c *change) error {
		if err := c.checkIdle(c.now); err != nil {
			return err
		}
		state, err := s.InitialState(ctx, key)
		if err != nil {
			return err
		}
		cut, past, err := s.readUpTo(ctx, &c.snapshot, beforeInvocation, func(event *Event) (err error) {
			if event.Delta.touches(SessionScope) {
				state, err = state.with(event.Delta.In(SessionScope))
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := c.supersedeTurn(); err != nil {
			return err
		}
		if err := c.rewindClientWait(cut); err != nil {
			return err
		}
		d, err := newDraft(&Event{ID: id, InvocationID: invocation, Author: UserAuthor, RewindBefore: beforeInvocation, Delta: c.head.State.changeTo(state)})
		if err != nil {
			return err
		}
		past.Rewound = past.Rewound.with(cut, c.head.Seq+1)
		d.bounds = &past
		return c.append(d)
	})
	if err != nil {
		return nil, err
	}
	return u.placed[len(u.placed)-1].event()
}

// readUpTo passes on the events before an invocation, or all if that is empty. It returns the next seq, and the view at that point.
func (s *Store) readUpTo(ctx context.Context, snap *snapshot, invocation string, use func(*Event) error) (cut int64, past historyBounds, err error) {
	cut = snap.head.Seq + 1
	before := func(e *entry) bool {
		if invocation != "" && e.Invocation == invocation {
			cut = min(cut, e.seq)
		}
		if e.Bounds != nil && e.seq < cut {
			past = *e.Bounds
		}
		return e.seq < cut
	}
	for event, err := range s.streamEvents(ctx, snap, 1, snap.head.Seq, before) {
		if err != nil {
			return 0, past, err
		} else if err := use(event); err != nil {
			return 0, past, err
		}
	}
	if invocation != "" && cut > snap.head.Seq {
		return 0, past, fmt.Errorf("%w: %s", ErrNoInvocation, invocation)
	}
	return cut, past, nil
}

// spans are runs of seqs, both ends included, in order and apart.
type spans [][2]int64

// spanOf returns the span that holds a seq.
func (s spans) spanOf(seq int64) (span [2]int64, ok bool) {
	i, _ := slices.BinarySearchFunc(s, seq, func(span [2]int64, seq int64) int { return cmp.Compare(span[1], seq) })
	if i == len(s) || s[i][0] > seq {
		return span, false
	}
	return s[i], true
}

func (s spans) contains(seq int64) bool {
	_, ok := s.spanOf(seq)
	return ok
}

// with adds a span that follows all the others.
func (s spans) with(from, to int64) spans {
	if n := len(s); n > 0 && s[n-1][1] == from-1 {
		s, from = s[:n-1], s[n-1][0]
	}
	return append(slices.Clip(s), [2]int64{from, to})
}

// spanFromTo returns the seqs from one to another, which may be none.
func spanFromTo(from, to int64) spans {
	if from > to {
		return nil
	}
	return spans{{from, to}}
}

// first and last return 0 if there are no seqs.
func (s spans) first() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[0][0]
}

func (s spans) last() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1][1]
}

func (s spans) union(other spans) spans {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	var joined spans
	for _, span := range all {
		if n := len(joined); n > 0 && span[0] <= joined[n-1][1]+1 {
			joined[n-1][1] = max(joined[n-1][1], span[1])
			continue
		}
		joined = append(joined, span)
	}
	return joined
}

func (s spans) without(other spans) spans {
	var rest spans
	for _, span := range s {
		from, to := span[0], span[1]
		for len(other) > 0 && other[0][1] < from {
			other = other[1:]
		}
		for _, hole := range other {
			if hole[0] > to {
				break
			}
			rest = append(rest, spanFromTo(from, hole[0]-1)...)
			from = hole[1] + 1
		}
		rest = append(rest, spanFromTo(from, to)...)
	}
	return rest
}

func (s spans) intersect(other spans) spans { return s.without(s.without(other)) }

// firstN returns the first n seqs.
func (s spans) firstN(n int64) spans {
	var taken spans
	for _, span := range s {
		if n == 0 {
			break
		}
		count := min(n, span[1]-span[0]+1)
		taken = append(taken, [2]int64{span[0], span[0] + count - 1})
		n -= count
	}
	return taken
}
