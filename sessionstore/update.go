package sessionstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// errUnchanged is how a step says that there is nothing to commit.
var errUnchanged = errors.New("nothing to commit")

// An update carries one change to a session through conflicts and lost replies.
type update struct {
	store *Store
	// snap is the latest that is known of the session, during the update and after it.
	snap *snapshot
	// cached says that snap was not read for this update, so a refusal may be out of date.
	cached bool
	// placed holds the events that were committed.
	placed []placedEvent

	// unconfirmed holds the events of each attempt that was sent and not confirmed.
	unconfirmed [][]placedEvent
	// uploaded holds the pieces that were written ahead of the commit, by incarnation.
	uploaded map[uploadedPiece]bool
	// reservedIncarnation is the incarnation of the hidden head that was made to hold them, if one was.
	reservedIncarnation string
}

type uploadedPiece struct {
	incarnation string
	key         backend.Key
}

// update loads a session and runs an update on it.
func (s *Store) update(ctx context.Context, key Key, r loadOptions, step func(*change) error) (*update, error) {
	snap, err := s.load(ctx, key, r)
	if err != nil {
		return nil, err
	}
	u := &update{store: s, snap: snap}
	if err = u.run(ctx, step); err != nil && u.reservedIncarnation != "" {
		s.discardUnfinished(ctx, key, u.reservedIncarnation)
	}
	return u, err
}

// run commits what step makes of the session. step runs again on a new snapshot
// after each failed attempt, so it must have no effect outside its change. A step
// that adds no event must also be harmless to repeat after it has been committed.
func (u *update) run(ctx context.Context, step func(*change) error) error {
	var place *line.Place
	for attempts := record.NewAttempts(); ; {
		c := newChange(u.snap, u.store.now())
		c.scan = func(scan backend.Scan) ([]backend.Record, error) { return u.store.db.Scan(ctx, scan) }
		err := step(c)
		switch {
		case errors.Is(err, errUnchanged):
			return nil
		case errors.Is(err, errOccupied):
			if err = u.store.clearHidden(ctx, u.snap.key, u.snap.head); err == nil {
				err = backend.ErrConflict
			}
		case u.cached && isRefusal(err):
			err = backend.ErrConflict
		case err != nil:
			return err
		default:
			if err = u.commit(ctx, c); err == nil {
				u.snap, u.placed = &c.snapshot, c.placed
				return nil
			}
			if place == nil && errors.Is(err, backend.ErrConflict) {
				place = u.store.retryQueues.Join(c.contestedRecord())
				defer place.Leave()
				if err := place.Wait(ctx); err != nil {
					return err
				}
			}
		}
		if err := attempts.Again(ctx, err); err != nil {
			return err
		}
		if done, err := u.reload(ctx); done || err != nil {
			return err
		}
	}
}

// reload reads the session again, and reports whether an earlier attempt was committed after all.
//
// An attempt that is still on its way is no danger: it and the next one are
// conditional on the same head, or the head has moved and it can never land.
func (u *update) reload(ctx context.Context) (done bool, err error) {
	snap, err := u.store.load(ctx, u.snap.key, u.snap.options)
	if err != nil {
		return false, err
	}
	incarnation := u.snap.head.Incarnation
	u.snap, u.cached = snap, false
	if snap.head.Phase == deleting || incarnation != "" && snap.head.Incarnation != incarnation {
		return false, nil
	}
	for _, attempt := range slices.Backward(u.unconfirmed) {
		own := attempt[0].entry
		for found, err := range u.store.entries(ctx, snap, own.seq, min(own.seq, snap.head.Seq)) {
			if err != nil {
				return false, err
			}
			if found.ID == own.ID && found.Time.Equal(own.Time) && found.Invocation == own.Invocation {
				u.placed = attempt
				return true, nil
			}
		}
	}
	return false, nil
}

func (u *update) commit(ctx context.Context, c *change) error {
	writes, err := c.writes()
	if err != nil {
		return err
	}
	if size := dataBytes(writes); size > backend.MaxCommitBytes {
		return fmt.Errorf("%w: the commit would have %d bytes and the limit is %d", ErrTooLarge, size, backend.MaxCommitBytes)
	}
	if c.head.version == backend.Absent {
		clear(u.uploaded) // They went with the head that held them.
	}
	pieces := slices.DeleteFunc(c.pieces, func(w backend.Write) bool {
		return u.uploaded[uploadedPiece{c.head.Incarnation, w.Key}]
	})
	if piecesThatFit(pieces, writes) < len(pieces) {
		if writes[0].If, err = u.upload(ctx, c, pieces); err != nil {
			return err
		}
		pieces = nil
	}
	writes = append(writes, pieces...)
	if len(c.placed) > 0 {
		u.unconfirmed = append(u.unconfirmed, c.placed)
	}
	versions, err := u.store.db.Commit(ctx, writes...)
	if err == nil {
		c.noteVersions(writes, versions)
	}
	return err
}

// upload writes pieces ahead of a commit that cannot hold them, and returns the
// head's version. Each batch changes the head, so that a delete which has already
// listed the session's records must list them again, and no piece outlives it.
func (u *update) upload(ctx context.Context, c *change, pieces []backend.Write) (backend.Version, error) {
	if u.uploaded == nil {
		u.uploaded = map[uploadedPiece]bool{}
	}
	staged := newChange(u.snap, c.now)
	if staged.head.version == backend.Absent {
		staged.head, staged.userChecked = head{Incarnation: c.head.Incarnation, Phase: creating, Updated: c.now}, true
		u.reservedIncarnation = c.head.Incarnation
	}
	for len(pieces) > 0 {
		staged.head.Uploads++
		writes, err := staged.writes()
		if err != nil {
			return 0, err
		}
		batch := pieces[:piecesThatFit(pieces, writes)]
		versions, err := u.store.db.Commit(ctx, append(writes, batch...)...)
		if err != nil {
			return 0, err
		}
		for _, w := range batch {
			u.uploaded[uploadedPiece{c.head.Incarnation, w.Key}] = true
		}
		staged.head.version, pieces = versions[0], pieces[len(batch):]
	}
	return staged.head.version, nil
}

// nameBytes allows for the longest name that a piece can have in a request.
const nameBytes = 3 << 10

// piecesThatFit returns how many of the pieces can share a commit with the writes.
func piecesThatFit(pieces, writes []backend.Write) int {
	room := backend.MaxCommitBytes - dataBytes(writes)
	for i, piece := range pieces {
		if room -= nameBytes + len(piece.Data); room < 0 {
			return i
		}
	}
	return len(pieces)
}

func dataBytes(writes []backend.Write) int {
	size := 0
	for _, w := range writes {
		size += len(w.Data)
	}
	return size
}

// A change is one commit in the making. It starts as a copy of a snapshot, and
// is the session's new snapshot once it is committed.
type change struct {
	snapshot
	now time.Time

	placed []placedEvent
	// dirtyPages is how many of the newest pages have changed.
	dirtyPages int
	// lineBytes is how much has been added to them.
	lineBytes   int
	userChanged bool
	// userChecked makes the commit depend on the user's record without changing it.
	userChecked bool
	appChange   appChange
	pieces      []backend.Write
	otherWrites []backend.Write
	// artifactVersions holds the latest of each artifact that the change has saved, and scan finds it for the others.
	artifactVersions map[string]int
	scan             func(backend.Scan) ([]backend.Record, error)
}

func newChange(base *snapshot, now time.Time) *change {
	c := &change{snapshot: *base, now: now, artifactVersions: map[string]int{}, appChange: appChange{adds: map[string]int64{}}}
	c.head, c.pages = base.head.clone(), slices.Clone(base.pages)
	return c
}

func (c *change) apply(delta Delta) (err error) {
	if ops := delta.In(SessionScope); len(ops) > 0 {
		if c.head.State, err = c.head.State.with(ops); err != nil {
			return err
		}
	}
	if ops := delta.In(UserScope); len(ops) > 0 {
		if c.user.State, err = c.user.State.with(ops); err != nil {
			return err
		}
		c.userChanged = true
	}
	if ops := delta.In(AppScope); len(ops) > 0 {
		return c.applyToApp(ops)
	}
	return nil
}

func (c *change) appendEvents(events ...*Event) error {
	drafts, err := newDrafts(events)
	if err != nil {
		return err
	}
	return c.append(drafts...)
}

// append adds events to the log and applies their deltas.
func (c *change) append(drafts ...*draft) error {
	for _, d := range drafts {
		if d.bounds == nil && (d.event.RewindBefore != "" || d.event.Summary != nil) {
			return invalid("a rewind or a summary cannot be appended as an event")
		}
		if c.head.answersClientCall(&d.event) {
			if err := c.saveClientWait(); err != nil {
				return err
			}
		}
		if err := c.apply(d.event.Delta); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
	}
	return nil
}

// place adds an event to the log, whose delta has been applied.
func (c *change) place(d *draft) error {
	c.head.Seq++
	// Times rise strictly even across skewed clocks, because ADK's clients sort and cut by them.
	if c.head.Updated = c.head.Updated.Add(time.Microsecond); c.now.After(c.head.Updated) {
		c.head.Updated = c.now
	}
	c.head.trackCalls(&d.event, c.head.Seq)
	e := entry{
		ID: d.event.ID, Time: c.head.Updated, Invocation: d.event.InvocationID, OpensTurn: d.event.opensTurn(),
		Mirror: mirror(d.event.Delta, c.head.State), seq: c.head.Seq,
		Artifacts: slices.Clone(d.event.Artifacts), Bounds: d.bounds,
	}
	if !d.event.Time.IsZero() {
		e.Time = storedTime(d.event.Time)
	}
	if d.bounds != nil {
		c.head.historyBounds = *d.bounds
	}
	if d.bounds != nil && d.event.RewindBefore != "" {
		c.head.Open = slices.DeleteFunc(c.head.Open, func(call openCall) bool { return c.head.Rewound.contains(call.madeAt()) })
	}
	for _, artifact := range d.artifacts {
		if err := c.saveArtifact(artifact, &e); err != nil {
			return err
		}
	}
	c.placed = append(c.placed, d.placedAt(e))
	c.addShort(&e, d.short)
	line, err := c.encodeEntry(e, d.body)
	if err != nil {
		return err
	}
	if e.seq > 1 && (len(c.pages) == 0 || c.pages[0].last() != e.seq-1) {
		return record.Damaged(pageRecord(c.key, e.seq-1), errors.New("the log does not end where its head says"))
	}
	if e.seq == 1 || c.pages[0].full() {
		c.pages = slices.Insert(c.pages, 0, page{key: pageRecord(c.key, e.seq), incarnation: c.head.Incarnation, first: e.seq})
		c.dirtyPages++
	}
	c.dirtyPages = max(c.dirtyPages, 1)
	c.lineBytes += len(line)
	c.pages[0].lines = append(slices.Clip(c.pages[0].lines), line)
	return nil
}

// readRecord reads a record that the snapshot does not have.
func (c *change) readRecord(key backend.Key) (backend.Record, error) {
	records, err := c.scan(backend.Scan{Partition: key.Partition, From: key.ID, To: record.After(key.ID), Limit: 1})
	if err != nil || len(records) == 0 {
		return backend.Record{Key: key}, err
	}
	return records[0], nil
}

// putRecord adds a record that belongs to the session, and so is guarded by its head.
func (c *change) putRecord(key backend.Key, value any) error {
	w, err := putWrite(key, backend.Any, value)
	c.otherWrites = append(c.otherWrites, w)
	return err
}

// writes returns everything that must commit at once. The head comes first.
func (c *change) writes() ([]backend.Write, error) {
	if c.user.Erasure != "" && (c.userChanged || c.userChecked) {
		return nil, ErrErasing
	}
	w, err := c.head.write(c.key)
	if err != nil {
		return nil, err
	}
	writes := []backend.Write{w}
	if c.userChanged {
		if w, err = putWrite(c.key.Owner().stateRecord(), c.user.version, c.user); err != nil {
			return nil, err
		}
		w.Due = record.Anchor(w.Key)
		writes = append(writes, w)
	} else if c.userChecked {
		writes = append(writes, backend.Write{Op: backend.Check, Key: c.key.Owner().stateRecord(), If: c.user.version})
	}
	if c.appChange.rewritten {
		if w, err = putWrite(appStateRecord(c.key.App), c.app.version, c.app); err != nil {
			return nil, err
		}
		w.Due = record.Anchor(w.Key)
		writes = append(writes, w)
	}
	for _, p := range c.pages[:c.dirtyPages] {
		writes = append(writes, p.write())
	}
	return slices.Concat(writes, c.appChange.shardWrites(c.key.App), c.otherWrites), nil
}

// noteVersions takes in the versions that the writes were given.
func (c *change) noteVersions(writes []backend.Write, versions []backend.Version) {
	c.head.version = versions[0]
	for i, w := range writes {
		switch {
		case w.Op != backend.Put:
		case w.Key == c.key.Owner().stateRecord():
			c.user.version = versions[i]
		case w.Key == appStateRecord(c.key.App):
			c.app.version = versions[i]
		}
	}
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

var errDuplicate = errors.New("the event is already stored")

// Append commits one event and its delta from outside a turn, and returns the
// event as stored. If an event was already appended with its ID, that one is
// returned and nothing changes, so an Append with a chosen ID is safe to repeat.
//
// An event with no content is accepted at any time, and is how state changes
// while a turn runs. One with content would land in the middle of that turn, and
// gets ErrBusy.
func (s *Store) Append(ctx context.Context, key Key, event *Event) (*Event, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	d, err := newDraft(event)
	if err != nil {
		return nil, err
	}
	if d.event.InvocationID == "" {
		d.event.InvocationID = "p-" + uuid.NewString()
	}
	r := loadOptions{pages: 1}
	if event.ID != "" {
		r.receipt = key.receiptRecord("event", event.ID)
	}
	var stored int64
	u, err := s.update(ctx, key, r, func(c *change) (err error) {
		if !c.head.visible() {
			return notFound(key)
		}
		if event.ID != "" {
			if stored, err = s.findAppended(ctx, &c.snapshot, event); err != nil {
				return err
			} else if stored > 0 {
				return errDuplicate
			}
		}
		if event.Content != nil {
			if err := c.checkIdle(c.now); err != nil {
				return err
			}
			if err := c.supersedeTurn(); err != nil {
				return err
			}
		}
		if err := c.append(d); err != nil || event.ID == "" {
			return err
		}
		return c.putRecord(r.receipt, receipt{Seq: c.head.Seq})
	})
	if errors.Is(err, errDuplicate) {
		return s.mirroredEventAt(ctx, u.snap, stored)
	} else if err != nil {
		return nil, err
	}
	return u.placed[len(u.placed)-1].event()
}

// findAppended returns the seq that the event is stored at, or 0. Events of turns
// and imports have no receipt, so it also looks where the event says that it came
// from, and at the end of the log.
func (s *Store) findAppended(ctx context.Context, snap *snapshot, event *Event) (int64, error) {
	if snap.receipt.Seq > 0 {
		return snap.receipt.Seq, nil
	}
	spans := [][2]int64{{event.Seq, min(event.Seq, snap.head.Seq)}}
	if len(snap.pages) > 0 {
		spans = append(spans, [2]int64{snap.pages[0].first, snap.head.Seq})
	}
	for _, span := range spans {
		for e, err := range s.entries(ctx, snap, span[0], span[1]) {
			if err != nil {
				return 0, err
			}
			if e.ID == event.ID {
				return e.seq, nil
			}
		}
	}
	return 0, nil
}
