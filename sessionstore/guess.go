package sessionstore

import (
	"context"
	"errors"
	"slices"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has the reads that a turn sends together with the commit of its message, to save a round trip.
//
// A process that was the last to change a session guesses that it is still as it left it. It commits the message on that condition, and
// reads the session at the same time. The turn's history and shared state come from that read, so they are never
// stale. If the guess was wrong the commit is refused, and the read is just what the turn would have begun with.

// keptGuessesBytes bounds the guesses of one process. That is thousands of sessions whose last page is short, or 280 with a full one.
const keptGuessesBytes = 16 << 20

// A guess is the little of a session that the commit of its next message needs.
type guess struct {
	snap *snapshot
	// stateKeys is how many keys of state the last turn had to reserve memory for.
	stateKeys int
}

// remember keeps a guess for a session that a commit has left idle, and otherwise drops any.
func (s *Store) remember(snap *snapshot) {
	h := snap.head
	idle := h.visible() && !h.Turn.resumable() && !h.Turn.Uncounted && len(h.Queue) == 0
	hasEndOfLog := h.Seq == 0 || len(snap.pages) > 0
	// On a service with a small quota, a wrong guess would cost more than a right one saves.
	if !idle || !hasEndOfLog || s.limits.FewWrites {
		s.guesses.Remove(snap.key)
		return
	}
	g := &guess{snap: snap.forCommits()}
	g.snap.app = appRecord{}
	g.snap.receipt = receipt{}
	if stateBytes(snap) > smallStateBytes {
		g.stateKeys = len(h.State) + len(snap.user.State) + len(snap.app.State)
	}
	s.guesses.Put(snap.key, g, g.memory())
}

// memory estimates what a guess takes.
func (g *guess) memory() int {
	const fixedBytes = 2 << 10
	const bytesPerCall = 1 << 10
	h := g.snap.head
	size := fixedBytes + h.State.memory() + g.snap.user.State.memory() + State(h.Paused).memory() + bytesPerCall*len(h.Open)
	if h.Apart != nil && len(h.Apart.Changed) > 0 {
		size += h.Apart.stored.memory()
	}
	for _, p := range g.snap.pages {
		// A line may hold on to the page that it was read with, as well as to its own bytes.
		size += 2 * p.bytes()
	}
	return size
}

// usableGuess returns nil unless the process has a guess that is enough to admit the request.
func (a *admission) usableGuess() *guess {
	g := a.store.guesses.Get(a.Session)
	if g == nil {
		return nil
	}
	// An add to an app's counter has no condition, so only a read can tell whether it is allowed.
	needsRead := a.meetsRuns() || a.message.event.Delta.touches(AppScope)
	costlyIfWrong := len(a.message.body) > inlineBodyBytes
	spendingKeys := a.budget.records(a.Session.Owner(), a.store.now())
	lacksSpending := len(spendingKeys) > 0 && (g.snap.spending == nil || g.snap.spending.usage.Key != spendingKeys[0])
	if needsRead || costlyIfWrong || lacksSpending {
		return nil
	}
	return g
}

// updateOnGuess opens the turn on a guess. If that is wrong, it runs the step on a read, as Store.update does.
func (a *admission) updateOnGuess(ctx context.Context, g *guess, step stepFunc) (*update, error) {
	// Reserve now: once the commit has taken the lease, a wait for memory could lose it.
	if err := membudget.ClaimStateKeys(ctx, g.stateKeys); err != nil {
		return nil, err
	}
	guessed := *g.snap
	guessed.options = a.options
	if guessed.spending != nil {
		guessed.records = []backend.Record{guessed.spending.usage, guessed.spending.erased}
	}
	c := a.store.newChange(ctx, &guessed)
	if err := a.tryToOpen(c, true); err != nil {
		// A refusal counts only if it rests on a read.
		return a.store.update(ctx, a.Session, a.options, step)
	}
	c.checkUnreadRecords()

	u := &update{store: a.store, snap: &guessed}
	awaitRead := a.store.startRead(ctx, c.queryBesideGuess())
	commitErr := u.commit(ctx, c)
	read, readErr := awaitRead()
	if commitErr != nil {
		a.store.guesses.Remove(a.Session)
		if readErr != nil && !errors.Is(readErr, errSlowRead) {
			return nil, readErr
		}
		return u, u.runAfterGuess(ctx, c, commitErr, read, step)
	}

	u.noteCommitted(c)
	if readErr == nil {
		if snap, ok := c.completedBy(read); ok {
			u.snap = snap
			return u, nil
		}
	}
	// The read failed or is of no use. The message is stored, so start the turn. It reads again while its lease is being renewed.
	u.snap.isGuess = true
	return u, nil
}

// checkUnreadRecords makes a change depend on the records that a guess assumes, and that the head does not vouch for.
func (c *change) checkUnreadRecords() {
	for i, w := range c.otherWrites {
		if w.Key == c.options.receipt {
			c.otherWrites[i].If = backend.Absent
		}
	}
	if c.spending != nil {
		c.otherWrites = append(c.otherWrites, checkWrite(c.spending.usage), checkWrite(c.spending.erased))
	}
}

// queryBesideGuess asks for the session of a change that rests on a guess, with as many pages as its last window took.
func (c *change) queryBesideGuess() backend.Query {
	options := c.options
	options.pages = max(options.pages, min(c.pagesSinceWindow, scanPageCount))
	query := options.query(c.key)
	query.Scans[1].EnoughBytes = c.options.pages * windowBytesPerPage
	query.MayTear = true // It races the commit, and would often take a second round trip to see all of that or none.
	return query
}

// A pendingRead waits for a read that has been started, and returns its result.
type pendingRead func() (backend.Result, error)

var errSlowRead = errors.New("the read took too long")

// startRead starts a read that goes with a turn's first commit. Nothing renews the lease yet, so it gives up in good time.
func (s *Store) startRead(ctx context.Context, query backend.Query) pendingRead {
	ctx, cancel := context.WithTimeoutCause(ctx, s.lease/3, errSlowRead)
	var result backend.Result
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		result, err = s.db.Load(ctx, query)
	}()
	return func() (backend.Result, error) {
		<-done
		return result, err
	}
}

// completedBy returns a committed change with what its guess lacked: shared state and earlier pages.
// It reports false if the read cannot be used. The next read then reports any damaged record.
func (c *change) completedBy(read backend.Result) (*snapshot, bool) {
	seen := read.Records[0].Version
	changedSince := seen != c.headBefore.version && seen != c.head.version
	if changedSince {
		// The read may have part of another commit, which the change has nothing of.
		return nil, false
	}
	snap := c.snapshot
	if err := snap.decodeShared(read.Records[1], read.Scans[0]); err != nil {
		return nil, false
	}
	if c.userChanged {
		snap.user = c.user // The read may have come before the commit.
	}
	pages, err := decodePages(read.Scans[1])
	if err != nil {
		return nil, false
	}
	// The pages before the change's own were closed already, so it does not matter when they were read.
	ownFirst := c.pages[len(c.pages)-1].first
	earlier := slices.DeleteFunc(pages, func(p page) bool { return p.first >= ownFirst })
	snap.pages = slices.Concat(c.pages, earlier)
	return &snap, true
}

// replaceGuess reads the session for a turn whose first read was of no use.
func (t *Turn) replaceGuess(ctx context.Context, guessed *snapshot) (*snapshot, error) {
	snap, err := t.store.load(ctx, guessed.key, guessed.options)
	if err != nil {
		return nil, err
	}
	// Wait for any renewal that began from the guess, or it would put that back.
	t.lockCommits()
	defer t.unlockCommits()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.snap = snap.forCommits()
	return snap, nil
}

// runAfterGuess carries on when the commit on a guess has failed.
func (u *update) runAfterGuess(ctx context.Context, c *change, cause error, read backend.Result, step stepFunc) error {
	mayHaveLanded := errors.Is(cause, ErrUnavailable)
	wasRefused := errors.Is(cause, backend.ErrConflict) || errors.Is(cause, ErrErasing) || isRefusal(cause)
	if !mayHaveLanded && !wasRefused {
		return cause
	}
	if wasRefused && read.OneInstant {
		options := c.options
		options.pages = max(options.pages, len(read.Scans[1])) // The commit keeps no more pages than these.
		snap, err := u.store.snapshotOf(ctx, c.key, options, read)
		if err != nil {
			return err
		}
		u.snap = snap
		return u.run(ctx, step)
	}
	if mayHaveLanded {
		u.jobs = c.jobs
	}
	landed, err := u.reload(ctx)
	if err != nil || landed {
		return err
	}
	return u.run(ctx, step)
}

// Reading the rest of a window.

// readEarlierPages starts to read the pages that the window needs and the change's snapshot lacks,
// as it does if its events are not short. They then come in the round trip of the commit.
func (a *admission) readEarlierPages(ctx context.Context, c *change) {
	oldestAtHand := c.pages[len(c.pages)-1].first
	eventsAtHand := c.head.Seq - oldestAtHand
	eventsLeft := min(int64(a.Window)-eventsAtHand, oldestAtHand-1-c.head.Summarized)
	bytesLeft := a.options.pages * windowBytesPerPage
	for _, p := range c.pages {
		bytesLeft -= p.bytes()
	}
	if a.earlierPages != nil || eventsLeft <= 0 || bytesLeft <= 0 {
		return
	}
	scan := pageScan(c.key, oldestAtHand-1, 1, estimatePages(int(eventsLeft), int(eventsAtHand)/len(c.pages)))
	scan.EnoughBytes = bytesLeft
	a.earlierPages = a.store.startRead(ctx, backend.Query{Scans: []backend.Scan{scan}})
}

// addEarlierPages waits for readEarlierPages. It drops errors, since the window's reader reads whatever is missing.
func (a *admission) addEarlierPages(u *update) {
	if a.earlierPages == nil {
		return
	}
	result, err := a.earlierPages()
	a.earlierPages = nil
	opened := u != nil && len(u.placed) > 0 && len(u.snap.pages) > 0
	if err != nil || !opened {
		return
	}
	pages, _ := decodePages(result.Scans[0])
	u.snap.pages = slices.Concat(u.snap.pages, pages)
}
