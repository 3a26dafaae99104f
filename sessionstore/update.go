package sessionstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has the one way in which a session changes. A step edits a change, and an update commits it,
// through conflicts and lost replies. Store.Append (append.go) is the simplest use of that.

// A stepFunc makes one change to a session. It runs again on a new snapshot after each failed
// attempt, so any effect outside its change must be safe to repeat. A lost reply is recognised by the step's
// event, so a step that adds no event must also be harmless to repeat after it has been committed.
type stepFunc func(*change) error

// errUnchanged is how a step says that there is nothing to commit.
var errUnchanged = errors.New("nothing to commit")

// An update carries one change to a session through conflicts and lost replies.
type update struct {
	store *Store
	// snap is the latest that is known of the session, during the update and after it.
	snap *snapshot
	// cached says that snap was read for something earlier, so it may be out of date.
	cached bool
	// placed holds the events that were committed.
	placed []placedEvent
	// jobs are those of each attempt that may have landed. One from an attempt that did not finds nothing to do.
	jobs []Job

	// charge goes in the commit, if that has an event. inDoubt says that such a commit got no reply.
	charge  charge
	inDoubt bool

	// unconfirmed holds the events of each attempt that was sent, and so may have landed.
	unconfirmed [][]placedEvent
	// uploaded holds the pieces that were written ahead of the commit.
	uploaded map[uploadedPiece]bool
	// reservedIncarnation is set if the session did not exist, and a hidden head was made to own those pieces.
	reservedIncarnation string
	// retryPlace is set from the first conflict on.
	retryPlace *line.Place
}

// lastPlaced returns the step's own event. Any before it close what an earlier turn left open.
func (u *update) lastPlaced() placedEvent { return u.placed[len(u.placed)-1] }

// jobsSoFar returns the jobs of an update that may have failed, or never begun.
func (u *update) jobsSoFar() []Job {
	if u == nil {
		return nil
	}
	return u.jobs
}

// update loads a session and commits what step makes of it. If the step or the commit
// fails, the update is returned with the error, for the sake of its snapshot.
func (s *Store) update(ctx context.Context, key Key, options loadOptions, step stepFunc) (*update, error) {
	snap, err := s.load(ctx, key, options)
	if err != nil {
		return nil, err
	}
	u := &update{store: s, snap: snap}
	err = u.run(ctx, step)
	if err != nil && u.reservedIncarnation != "" {
		s.discardUnfinished(ctx, key, u.reservedIncarnation)
	}
	return u, err
}

// run commits what step makes of the session, trying again after a conflict or a lost reply.
func (u *update) run(ctx context.Context, step stepFunc) error {
	defer u.leaveRetryQueue()
	attempts := record.NewAttempts()
	for {
		retryable, err := u.attempt(ctx, step)
		if !retryable {
			return err
		}
		if err := attempts.Again(ctx, err); err != nil {
			return err
		}
		landed, err := u.reload(ctx)
		if err != nil {
			return err
		}
		if landed {
			return nil
		}
	}
}

// attempt runs the step on the present snapshot, and commits the change.
// retryable says that the error is not final yet: the caller lets record.Attempts judge it.
func (u *update) attempt(ctx context.Context, step stepFunc) (retryable bool, err error) {
	c := u.store.newChange(ctx, u.snap)
	err = step(c)
	switch {
	case errors.Is(err, errUnchanged):
		u.jobs = append(u.jobs, c.jobs...)
		return false, nil
	case errors.Is(err, errOccupied):
		if err := u.store.clearHidden(ctx, u.snap.key, u.snap.head); err != nil {
			return true, err
		}
		return true, backend.ErrConflict
	case u.cached && isRefusal(err):
		// The step may have refused only because the snapshot is old, so look again.
		return true, backend.ErrConflict
	case err != nil:
		return false, err
	}

	err = u.commit(ctx, c)
	if err == nil {
		u.noteCommitted(c)
		return false, nil
	}
	if !errors.Is(err, backend.ErrConflict) {
		u.jobs = append(u.jobs, c.jobs...)
		return true, err
	}
	if err := u.awaitRetryQueue(ctx, c.contestedRecord()); err != nil {
		return false, err
	}
	return true, err
}

// noteCommitted makes a change the session's snapshot.
func (u *update) noteCommitted(c *change) {
	u.snap = &c.snapshot
	u.placed = c.placed
	u.jobs = append(u.jobs, c.jobs...)
	u.store.remember(u.snap)
}

// awaitRetryQueue waits, after the first conflict, for this process's earlier updates that lost a race for the same record.
func (u *update) awaitRetryQueue(ctx context.Context, contested backend.Key) error {
	if u.retryPlace != nil {
		return nil
	}
	u.retryPlace = u.store.retryQueues.Join(contested)
	return u.retryPlace.Wait(ctx)
}

func (u *update) leaveRetryQueue() {
	if u.retryPlace != nil {
		u.retryPlace.Leave()
	}
}

// reload reads the session again, and reports whether an earlier attempt landed after all.
// This is what happens after a lost reply: the update looks for its own event in the log.
//
// An attempt that is still on its way to the database is no danger. Either the head has not moved, so that
// attempt and the next have the same condition and only one can land. Or it has, and that attempt never will.
func (u *update) reload(ctx context.Context) (landed bool, err error) {
	snap, err := u.store.load(ctx, u.snap.key, u.snap.options)
	if err != nil {
		return false, err
	}
	// An update that creates the session began with no incarnation.
	incarnation := cmp.Or(u.snap.head.Incarnation, snap.head.Incarnation)
	u.snap = snap
	u.cached = false
	if snap.head.isGone(incarnation) {
		return false, nil
	}
	for _, attempt := range slices.Backward(u.unconfirmed) {
		found, err := u.store.logHas(ctx, snap, attempt[0].entry)
		if err != nil {
			return false, err
		}
		if found {
			u.placed = attempt
			return true, nil
		}
	}
	return false, nil
}

// logHas reports whether the log has this very entry, at the seq that it was given.
func (s *Store) logHas(ctx context.Context, snap *snapshot, own entry) (bool, error) {
	if own.seq > snap.head.Seq {
		return false, nil
	}
	stored, _, err := s.newLogReader(snap, own.seq).entry(ctx, own.seq)
	if err != nil {
		return false, err
	}
	return stored.ID == own.ID && stored.Time.Equal(own.Time) && stored.Invocation == own.Invocation, nil
}

// commit sends a change to the backend, once.
func (u *update) commit(ctx context.Context, c *change) error {
	c.charge.underBudget = u.charge.underBudget
	if len(c.placed) > 0 {
		c.charge.add(u.charge.Usage)
	}
	if !u.store.statesStayInHeads.Load() && c.mayKeepStateApart() {
		if err := c.placeState(); err != nil {
			return err
		}
	}
	writes, err := c.writes()
	if err != nil {
		return err
	}
	followers, err := c.followingWrites(u.store.limits.FewWrites)
	if err != nil {
		return err
	}
	writes = append(writes, followers...)
	if size := dataBytes(writes); size > backend.MaxCommitBytes {
		return fmt.Errorf("%w: the commit would have %d bytes and the limit is %d", ErrTooLarge, size, backend.MaxCommitBytes)
	}
	if err := u.store.checkEventSize(c.largestEvent); err != nil {
		return err
	}
	if len(c.pieces) > 0 {
		writes, err = u.withPieces(ctx, c, writes)
		if err != nil {
			return err
		}
	}
	if len(c.placed) > 0 {
		u.unconfirmed = append(u.unconfirmed, c.placed)
	}
	versions, err := u.store.db.Commit(ctx, writes...)
	if errors.Is(err, journal.ErrStateApart) {
		u.store.statesStayInHeads.Store(true)
		return backend.ErrConflict // Nothing was written, and the next attempt will do.
	}
	if err != nil {
		u.inDoubt = u.inDoubt || len(c.placed) > 0 && !errors.Is(err, backend.ErrConflict)
		return err
	}
	c.noteVersions(writes, versions)
	if c.head.Apart != nil {
		u.store.keepState(c.key, c.head.Apart)
	}
	return nil
}

// checkEventSize applies a backend's own limit, before any piece of the event is written ahead.
func (s *Store) checkEventSize(bytes int) error {
	limit := s.limits.EventBytes
	if limit > 0 && bytes > limit {
		return fmt.Errorf("%w: the event has %d bytes and the limit on %s is %d (%d MiB)", ErrTooLarge, bytes, s.limits.Service, limit, limit>>20)
	}
	return nil
}

func dataBytes(writes []backend.Write) int {
	size := 0
	for _, w := range writes {
		size += len(w.Data)
	}
	return size
}

// A change is one commit in the making. It starts as a copy of a snapshot, which a step edits,
// and it is the session's new snapshot once it is committed.
type change struct {
	snapshot
	now time.Time
	// headBefore is the head that the change started from.
	headBefore head
	// charge is what the commit adds to the user's usage.
	charge charge

	// placed holds the events that the change adds to the log.
	placed []placedEvent
	// largestEvent is the size of the largest body among them.
	largestEvent int
	// dirtyPages is how many of the newest pages have changed.
	dirtyPages int
	// lineBytes is how much has been added to those pages.
	lineBytes int
	// userChanged makes the commit write the user's record.
	userChanged bool
	// userChecked makes the commit depend on the user's record without changing it, so that it fails during an erase.
	userChecked bool
	appChange   appChange
	// pieces hold the bytes of blobs. Unlike the other writes, they may go ahead of the commit.
	pieces      []backend.Write
	otherWrites []backend.Write
	// artifactVersions holds, by name, the last version of each artifact that the change has saved.
	artifactVersions map[string]int
	// jobs are the wakes that the change calls for.
	jobs []Job
	// scan and get read records that the snapshot does not have.
	scan func(backend.Scan) ([]backend.Record, error)
	get  func([]backend.Key) ([]backend.Record, error)
	// eventAt reads an event of the log.
	eventAt func(seq int64) (*Event, error)
}

// newChange returns a change that can read more records.
func (s *Store) newChange(ctx context.Context, base *snapshot) *change {
	c := newChange(base, s.now())
	c.scan = func(scan backend.Scan) ([]backend.Record, error) { return s.db.Scan(ctx, scan) }
	c.get = func(keys []backend.Key) ([]backend.Record, error) {
		result, err := s.db.Load(ctx, backend.Query{Keys: keys})
		return result.Records, err
	}
	c.eventAt = func(seq int64) (*Event, error) { return s.eventAt(ctx, &c.snapshot, seq) }
	return c
}

func newChange(base *snapshot, now time.Time) *change {
	c := &change{
		snapshot:         *base,
		now:              now,
		headBefore:       base.head,
		artifactVersions: map[string]int{},
		appChange:        appChange{adds: map[string]int64{}},
	}
	c.head = base.head.clone()
	c.pages = slices.Clone(base.pages)
	return c
}

// apply changes the state of each stored scope that the delta touches.
func (c *change) apply(delta Delta) error {
	if ops := delta.In(SessionScope); len(ops) > 0 {
		state, err := c.head.State.with(ops)
		if err != nil {
			return err
		}
		c.head.State = state
	}
	if ops := delta.In(UserScope); len(ops) > 0 {
		state, err := c.user.State.with(ops)
		if err != nil {
			return err
		}
		c.user.State = state
		c.userChanged = true
	}
	if ops := delta.In(AppScope); len(ops) > 0 {
		return c.applyToApp(ops)
	}
	return nil
}

// readRecord returns a record, which it reads unless the snapshot has it. A missing one has the version Absent.
func (c *change) readRecord(key backend.Key) (backend.Record, error) {
	for _, r := range c.records {
		if r.Key == key {
			return r, nil
		}
	}
	records, err := c.get([]backend.Key{key})
	if err != nil {
		return backend.Record{}, err
	}
	return records[0], nil
}

// putRecord adds a write with no condition of its own to the commit. Use it for a record
// that only this session writes, which the head's condition guards, or for one whose value never differs.
func (c *change) putRecord(key backend.Key, value any) error {
	w, err := putWrite(key, backend.Any, value)
	if err != nil {
		return err
	}
	c.otherWrites = append(c.otherWrites, w)
	return nil
}

// mayKeepStateApart reports whether the state is kept apart, or should be from this change on. A large state that an
// earlier release has left in a head stays there until the next event, so that a sweep takes no session from that release.
func (c *change) mayKeepStateApart() bool {
	if c.headBefore.Apart != nil {
		return true
	}
	isInUse := len(c.placed) > 0 || !c.headBefore.visible()
	return isInUse && c.head.State.size(SessionScope) >= apartStateBytes
}

// writes returns everything that must commit at once. The head comes first.
func (c *change) writes() ([]backend.Write, error) {
	dependsOnUser := c.userChanged || c.userChecked
	if dependsOnUser && c.user.Erasure != "" {
		return nil, ErrErasing
	}
	headWrite, err := c.head.write(c.key)
	if err != nil {
		return nil, err
	}
	writes := []backend.Write{headWrite}
	if dependsOnUser {
		userWrite, err := c.userWrite()
		if err != nil {
			return nil, err
		}
		writes = append(writes, userWrite)
	}
	if c.appChange.rewritten {
		appWrite, err := anchoredWrite(appStateRecord(c.key.App), c.app.version, c.app)
		if err != nil {
			return nil, err
		}
		writes = append(writes, appWrite)
	}
	for _, p := range c.pages[:c.dirtyPages] {
		writes = append(writes, p.write())
	}
	return slices.Concat(writes, c.appChange.shardWrites(c.key.App), c.otherWrites), nil
}

// followingWrites returns the writes that follow from a change, whichever step made it:
// those to the usage, to the app's list of sessions and to its queue of approvals.
func (c *change) followingWrites(fewWrites bool) ([]backend.Write, error) {
	var writes []backend.Write
	if !fewWrites && !c.charge.isEmpty() {
		writes = c.charge.writes(c.key.Owner(), c.now)
		c.guardSpending(&writes[0])
	}
	if !fewWrites && c.movesListing() {
		writes = append(writes, c.head.listingWrite(c.key))
	}
	if !c.headBefore.hasCalls() && !c.head.hasCalls() {
		return writes, nil
	}
	queue, err := c.queueWrites()
	return append(writes, queue...), err
}

// movesListing reports whether a change must write the session's listing. A turn does so as it ends, and not at each step.
func (c *change) movesListing() bool {
	before := c.headBefore
	switch {
	case !c.head.visibleOnceWritten():
		return false
	case !before.visible() || before.listingPart() != c.head.listingPart() || c.leavesCatchUpsSight():
		return true
	case c.head.Turn.running():
		return false
	}
	return before.Turn.running() || !before.Updated.Equal(c.head.Updated)
}

// leavesCatchUpsSight reports whether a change gives the head a place in the due index that lies in the future.
// No pass looks there, so the change itself must list whatever an earlier release has left unlisted.
func (c *change) leavesCatchUpsSight() bool {
	return c.head.KeptUntil.After(c.now) && !c.head.KeptUntil.Equal(c.headBefore.KeptUntil)
}

// userWrite stores the user's record, or only checks that nobody else has changed it.
func (c *change) userWrite() (backend.Write, error) {
	key := c.key.Owner().stateRecord()
	if c.userChanged {
		return anchoredWrite(key, c.user.version, c.user)
	}
	return backend.Write{Op: backend.Check, Key: key, If: c.user.version}, nil
}

// noteVersions records the versions that a commit gave, so that the next commit can start from this change with no read.
func (c *change) noteVersions(writes []backend.Write, versions []backend.Version) {
	c.head.version = versions[0]
	c.records = nil
	for i, w := range writes {
		if w.Op == backend.Count {
			c.noteSpending(w, versions[i])
		}
		if w.Op != backend.Put {
			continue
		}
		switch w.Key {
		case c.key.Owner().stateRecord():
			c.user.version = versions[i]
		case appStateRecord(c.key.App):
			c.app.version = versions[i]
		}
	}
	// Let go of old pages, or a long turn would hold all that it has written.
	c.pages = c.pages[:min(len(c.pages), c.options.pages+1)]
}

// contestedRecord returns the record that a failed commit most likely lost a race for.
func (c *change) contestedRecord() backend.Key {
	switch {
	case c.appChange.rewritten:
		return appStateRecord(c.key.App)
	case c.userChanged:
		return c.key.Owner().stateRecord()
	}
	return c.key.headRecord()
}
