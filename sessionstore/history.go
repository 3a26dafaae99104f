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
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file decides which part of the log is the conversation: the window that a turn is given, summaries and rewinds.

// historyBounds say which parts of the log count as the conversation at some point. The head has the present
// bounds. The entry of each rewind and summary has the bounds that it led to, so that a rewind can go back to them.
type historyBounds struct {
	// Rewound holds the seqs that are left out of the model's history, of memory and of the artifacts.
	Rewound spans `json:"rewound,omitempty"`
	// Summary is the seq of the event that holds the summary in force, or 0.
	Summary int64 `json:"summary,omitempty"`
	// Summarized is the last seq that the summary covers.
	Summarized int64 `json:"summarized,omitempty"`
}

const (
	// windowBlobBytes bounds the large events in a window. It keeps a model request under Gemini's 20 MB, even with the largest new message.
	windowBlobBytes = 4 << 20
	// maxShortenBytes bounds what a turn reads of large events that were stored with no short form, in order to make one.
	maxShortenBytes = 64 << 20
	// windowBytesPerPage bounds the lines of a window, for each page that it would take if its events were small.
	windowBytesPerPage = 256 << 10
)

// windowPages is how many pages hold a window of the given size, if its events are small.
func windowPages(size int) int {
	size = min(size, math.MaxInt32)
	// One more than it fills, since a window seldom starts where a page does.
	return (size-1)/pageEvents + 2
}

// A turnHistory is what a turn knows of the conversation before it. Oldest first, that is
// a summary, a backlog that the summary has yet to cover, and a window of recent events.
type turnHistory struct {
	historyBounds
	summary *Summary
	// backlogEnd is the last seq of the backlog, or 0 if the window reaches back to the summary.
	backlogEnd int64
	window     []*Event
	// shortened holds the seqs of the window's events that are there in their short form.
	shortened map[int64]bool
	// pages is how many hold the window and the turn's message.
	pages int
}

// loadHistory returns the summary, and the whole turns after it that lie among the size events before a seq.
// It takes fewer if they are large, so that what a turn reads has a bound.
func (s *Store) loadHistory(ctx context.Context, snap *snapshot, before int64, size int) (turnHistory, error) {
	// Give back the memory that storing the message took, and afterwards what decoding took:
	// from then on the turn mostly waits for its model.
	membudget.Settle(ctx)
	defer membudget.Settle(ctx)

	reader := s.newWindowReader(snap, size)
	newestFirst, unread, err := reader.readBack(ctx, before-1)
	if err != nil {
		return turnHistory{}, err
	}
	h := turnHistory{historyBounds: snap.head.historyBounds, pages: reader.pagesUsed}
	if len(snap.pages) > 0 && snap.pages[0].first >= before {
		h.pages++
	}
	if unread > h.Summarized {
		newestFirst, h.backlogEnd = wholeTurns(newestFirst, unread)
	}
	h.shortened = shortenToFit(newestFirst)
	oldestFirst := newestFirst
	slices.Reverse(oldestFirst)
	h.window, err = s.readEvents(ctx, snap, oldestFirst)
	if err != nil {
		return turnHistory{}, err
	}
	h.summary, err = s.findSummary(ctx, snap, h.window)
	if err != nil {
		return turnHistory{}, err
	}
	return h, nil
}

// A windowReader reads the log backwards, until it has a window's worth of events or bytes.
type windowReader struct {
	store *Store
	snap  *snapshot
	// size is the most events to take.
	size int

	decoder jsonx.Series
	// pages are those at hand, and page is the one being read.
	pages []page
	page  page
	// eventsTaken and pagesUsed say how many events there are to a page, and so how many pages to read next.
	eventsTaken, pagesUsed int
	// These say what the window may still take.
	lineBytesLeft, blobBytesLeft, shortenBytesLeft int
	cost                                           historyCost
}

func (s *Store) newWindowReader(snap *snapshot, size int) *windowReader {
	return &windowReader{
		store:            s,
		snap:             snap,
		size:             size,
		pages:            snap.pages,
		page:             page{first: maxSeq}, // No seq lies on this one, so the first read turns to a real page.
		lineBytesLeft:    windowPages(size) * windowBytesPerPage,
		blobBytesLeft:    windowBlobBytes,
		shortenBytesLeft: maxShortenBytes,
		cost:             historyCost{bytes: stateBytes(snap)},
	}
}

// readBack returns the entries from a seq back to the summary, less those that were rewound,
// or as many as a window takes. unread is the seq at which it stopped.
func (w *windowReader) readBack(ctx context.Context, from int64) (newestFirst []*entry, unread int64, err error) {
	if err := w.cost.reserve(ctx); err != nil {
		return nil, 0, err
	}
	seq := from
	for seq > w.snap.head.Summarized {
		if span, rewound := w.snap.head.Rewound.spanOf(seq); rewound {
			seq = span[0] - 1
			continue
		}
		if w.eventsTaken == w.size || w.lineBytesLeft <= 0 {
			break
		}
		e, err := w.entry(ctx, seq)
		if err != nil {
			return nil, 0, err
		}
		w.blobBytesLeft -= e.smallestBlobBytes()
		if w.blobBytesLeft < 0 {
			break
		}
		newestFirst = append(newestFirst, e)
		w.eventsTaken++
		seq--
	}
	return newestFirst, seq, nil
}

// entry decodes the entry at a seq. If it is too large for the window and has no short form, it makes one.
func (w *windowReader) entry(ctx context.Context, seq int64) (*entry, error) {
	if seq < w.page.first {
		if err := w.turnTo(ctx, seq); err != nil {
			return nil, err
		}
	}
	w.lineBytesLeft -= len(w.page.line(seq))
	w.cost.add(w.page.line(seq))
	if err := w.cost.reserve(ctx); err != nil {
		return nil, err
	}
	e, err := w.page.entry(seq, &w.decoder)
	if err != nil {
		return nil, err
	}
	e.MirrorBlob = nil // A model is never shown a mirror, so spare the read.
	size := e.smallestBlobBytes()
	needsShort := size > w.blobBytesLeft && !e.hasShort()
	if needsShort && size <= w.shortenBytesLeft {
		w.shortenBytesLeft -= size
		if err := w.store.readShort(ctx, w.snap, e); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// turnTo goes to the page that holds a seq. If that is not at hand, it reads it, and as many before it as may be needed.
func (w *windowReader) turnTo(ctx context.Context, seq int64) error {
	found, ok := pageOf(w.pages, w.snap, seq)
	if !ok {
		scan := pageScan(w.snap.key, seq, 1, w.pagesToRead(seq))
		scan.EnoughBytes = min(w.lineBytesLeft, largeScanBytes)
		pages, err := w.store.scanPages(ctx, scan)
		if err != nil {
			return err
		}
		w.pages = pages
		found, ok = pageOf(w.pages, w.snap, seq)
	}
	if !ok {
		return w.store.explainMissing(ctx, w.snap, pageRecord(w.snap.key, seq))
	}
	w.page = found
	w.pagesUsed++
	return nil
}

// pagesToRead estimates how many pages hold the rest of the window, from a seq back.
func (w *windowReader) pagesToRead(seq int64) int {
	eventsLeft := int(min(int64(w.size-w.eventsTaken), seq-w.snap.head.Summarized))
	if w.eventsTaken == 0 {
		return min(windowPages(eventsLeft), scanPageCount)
	}
	return estimatePages(eventsLeft, w.eventsTaken/w.pagesUsed)
}

// estimatePages rounds up, and adds one for larger events: a page too many costs less than another round trip.
func estimatePages(events, eventsPerPage int) int {
	return min(events/max(eventsPerPage, 1)+2, scanPageCount)
}

// wholeTurns drops the oldest entries until the rest start with a user's message.
// It also returns the last seq that is left out, given the last that was never read.
func wholeTurns(newestFirst []*entry, unread int64) (kept []*entry, lastLeftOut int64) {
	lastLeftOut = unread
	for i, e := range slices.Backward(newestFirst) {
		if e.OpensTurn {
			return newestFirst[:i+1], lastLeftOut
		}
		lastLeftOut = e.seq
	}
	return nil, lastLeftOut
}

// findSummary returns the summary in force, or nil.
func (s *Store) findSummary(ctx context.Context, snap *snapshot, window []*Event) (*Summary, error) {
	if snap.head.Summary == 0 {
		return nil, nil
	}
	// A summary's event follows what it covers, so it is nearly always in the window.
	for _, event := range window {
		if event.Seq == snap.head.Summary {
			return event.Summary, nil
		}
	}
	event, err := s.eventAt(ctx, snap, snap.head.Summary)
	if err != nil {
		return nil, err
	}
	return event.Summary, nil
}

// plainOverhead is the most memory that decoding an ordinary event adds. It is not counted, so that an ordinary turn never waits.
const plainOverhead = 6 << 10

// A historyCost counts the memory that a turn's state and window take: their stored bytes, and what decoding adds.
type historyCost struct{ bytes, overhead int }

func stateBytes(snap *snapshot) int {
	return snap.head.State.size(SessionScope) + snap.user.State.size(UserScope) + snap.app.State.size(AppScope)
}

func (c *historyCost) add(line []byte) {
	c.bytes += len(line)
	c.overhead += max(membudget.Overhead(jsonx.Count(line))-plainOverhead, 0)
}

// reserve waits until the instance has that much memory for the turn.
func (c *historyCost) reserve(ctx context.Context) error {
	if err := membudget.Claim(ctx, membudget.Pages, c.bytes); err != nil {
		return err
	}
	return membudget.Claim(ctx, membudget.Values, c.overhead)
}

// shortenToFit chooses between the whole and the short form of each large event, and returns the seqs of the short.
// Every event gets its short form first, so that a file never pushes out text. What is left goes to the newest.
func shortenToFit(newestFirst []*entry) map[int64]bool {
	bytesLeft := windowBlobBytes
	for _, e := range newestFirst {
		bytesLeft -= e.smallestBlobBytes()
	}
	shortened := map[int64]bool{}
	for _, e := range newestFirst {
		if e.BodyBlob == nil {
			continue
		}
		extra := e.BodyBlob.Size - e.smallestBlobBytes()
		if extra <= bytesLeft {
			bytesLeft -= extra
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

// Summarize replaces the turn's Summary, from the next turn on. It may be called while the turn runs or after End,
// and again with a summary that covers more. It does nothing if a rewind or another turn's summary has come first.
func (t *Turn) Summarize(ctx context.Context, summary *Summary) error {
	// The event has an invocation of its own, as in ADK.
	d, err := newDraft(&Event{InvocationID: "s-" + uuid.NewString(), Author: UserAuthor, Summary: summary})
	if err != nil {
		return err
	}
	t.lockCommits()
	defer t.unlockCommits()
	u, err := t.updateEvenIfEnded(ctx, func(c *change) error { return t.addSummary(c, d) })
	if err != nil {
		return err
	}
	if len(u.placed) > 0 {
		t.history.Summary = u.placed[0].entry.seq
	}
	return nil
}

// addSummary appends a summary's event, unless the history that it was made from has changed.
func (t *Turn) addSummary(c *change, d *draft) error {
	h := c.head
	sameHistory := h.Summary == t.history.Summary && slices.Equal(h.Rewound, t.history.Rewound)
	if !h.isSession(t.incarnation) || !sameHistory {
		return errUnchanged
	}
	summary := d.event.Summary
	hasContent := summary != nil && summary.Content != nil
	if !hasContent || summary.Through <= t.history.Summarized || summary.Through > h.Seq {
		return invalid("a summary needs content, and must reach past the last one and no further than the log")
	}
	if summary.Through <= h.Summarized {
		return errUnchanged // An earlier summary of this turn's covers as much.
	}
	d.bounds = &historyBounds{Rewound: h.Rewound, Summary: h.Seq + 1, Summarized: summary.Through}
	return c.append(d)
}

// updateEvenIfEnded commits a step through the turn while it runs, so that the turn's next commit
// meets no conflict. Afterwards it commits with no lease. The caller has locked commits.
func (t *Turn) updateEvenIfEnded(ctx context.Context, step stepFunc) (*update, error) {
	running := t.whyEnded() == nil
	if running {
		return t.update(context.WithoutCancel(ctx), step)
	}
	u := t.newUpdate()
	defer t.meter.settle(u)
	if err := u.run(ctx, step); err != nil {
		return nil, err
	}
	if len(u.placed) > 0 {
		t.noteUpdate(u)
	}
	return u, nil
}

// Summary returns the summary of the history before the Window, or nil. The caller must not change it.
func (t *Turn) Summary() *Summary { return t.history.summary }

// Behind reports whether some history lies between the Summary and the Window.
func (t *Turn) Behind() bool { return t.history.backlogEnd > 0 }

// Backlog yields the history between the Summary and the Window, oldest first. A large event may be shortened, as in the Window.
func (t *Turn) Backlog(ctx context.Context) iter.Seq2[*Event, error] {
	snap := t.latest()
	return t.store.streamEvents(ctx, snap, t.history.Summarized+1, t.history.backlogEnd, func(e *entry) bool {
		e.useShort()
		e.MirrorBlob = nil // A model is never shown a mirror, so spare the read.
		return !snap.head.Rewound.contains(e.seq)
	})
}

// Rewind takes a session back to just before an invocation: its state, its artifacts, the calls
// that wait for the client, and the history that the model sees. user: and app: state stay.
// The runs that the rewound turns scheduled are cancelled. While a turn runs it is ErrBusy.
//
// The log keeps everything: Rewind appends one event, which it returns.
// To undo a rewind, rewind to before that event's invocation.
func (s *Store) Rewind(ctx context.Context, key Key, beforeInvocation string) (*Event, error) {
	return s.rewind(ctx, key, beforeInvocation, func(_, _ State) error { return nil })
}

// rewind is Rewind with a check of the state that it would lead to.
func (s *Store) rewind(ctx context.Context, key Key, beforeInvocation string, check func(now, earlier State) error) (*Event, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	if err := checkID("invocation id", beforeInvocation); err != nil {
		return nil, err
	}
	rewind := Event{ID: uuid.NewString(), InvocationID: "r-" + uuid.NewString(), Author: UserAuthor, RewindBefore: beforeInvocation}
	options := loadOptions{pages: 1, records: []backend.Key{key.agendaRecord()}}
	u, err := s.update(ctx, key, options, func(c *change) error {
		if err := c.checkIdle(c.now); err != nil {
			return err
		}
		target, err := s.findRewindTarget(ctx, &c.snapshot, beforeInvocation)
		if err != nil {
			return err
		}
		if err := check(c.head.State, target.state); err != nil {
			return err
		}
		if err := c.rewindTo(target, rewind); err != nil {
			return err
		}
		return c.cancelRewoundRuns()
	})
	if err != nil {
		return nil, err
	}
	return u.lastPlaced().event()
}

// A rewindTarget is the session as it stood just before some event.
type rewindTarget struct {
	// seq is that of the event: the first to be rewound.
	seq    int64
	state  State
	bounds historyBounds
}

// rewindTo appends the rewind's event, whose delta leads back to the target's state.
func (c *change) rewindTo(target rewindTarget, rewind Event) error {
	if err := c.supersedeTurn(); err != nil {
		return err
	}
	if err := c.rewindClientWait(target.seq); err != nil {
		return err
	}
	rewind.Delta = c.head.State.changeTo(target.state)
	d, err := newDraft(&rewind)
	if err != nil {
		return err
	}
	bounds := target.bounds
	bounds.Rewound = bounds.Rewound.with(target.seq, c.head.Seq+1)
	d.bounds = &bounds
	return c.append(d)
}

// findRewindTarget applies the log from its start, up to the first event of an invocation.
func (s *Store) findRewindTarget(ctx context.Context, snap *snapshot, invocation string) (rewindTarget, error) {
	state, err := s.InitialState(ctx, snap.key)
	if err != nil {
		return rewindTarget{}, err
	}
	var target rewindTarget
	comesBefore := func(e *entry) bool {
		if target.seq == 0 && e.Invocation == invocation {
			target.seq = e.seq
		}
		if target.seq > 0 {
			return false
		}
		if e.Bounds != nil {
			target.bounds = *e.Bounds
		}
		return true
	}
	for event, err := range s.streamEvents(ctx, snap, 1, snap.head.Seq, comesBefore) {
		if err != nil {
			return rewindTarget{}, err
		}
		state, err = state.withSessionChanges(event.Delta)
		if err != nil {
			return rewindTarget{}, err
		}
	}
	if target.seq == 0 {
		return rewindTarget{}, fmt.Errorf("%w: %s", ErrNoInvocation, invocation)
	}
	target.state = state
	return target, nil
}

// spans is a set of seqs, kept as runs such as [[1, 2], [5, 6]]. Each run includes both its ends.
// The runs are in order, with a gap between each and the next.
type spans [][2]int64

// spanOf returns the run that holds a seq.
func (s spans) spanOf(seq int64) (span [2]int64, ok bool) {
	i, _ := slices.BinarySearchFunc(s, seq, func(span [2]int64, seq int64) int { return cmp.Compare(span[1], seq) })
	if i == len(s) || s[i][0] > seq {
		return [2]int64{}, false
	}
	return s[i], true
}

func (s spans) contains(seq int64) bool {
	_, ok := s.spanOf(seq)
	return ok
}

// with adds a run that follows all the others. It leaves s as it is.
func (s spans) with(from, to int64) spans {
	last := len(s) - 1
	adjoins := last >= 0 && s[last][1] == from-1
	if adjoins {
		from = s[last][0]
		s = s[:last]
	}
	return append(slices.Clip(s), [2]int64{from, to})
}

// spanFromTo returns the seqs from one to another. It is empty if from is the greater.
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
		last := len(joined) - 1
		touchesLast := last >= 0 && span[0] <= joined[last][1]+1
		if touchesLast {
			joined[last][1] = max(joined[last][1], span[1])
		} else {
			joined = append(joined, span)
		}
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
