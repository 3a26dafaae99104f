package sessionstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	placed []placement

	// tried holds the events of each attempt that was sent and not confirmed.
	tried [][]placement
	// uploaded holds the pieces that were written ahead of the commit, by incarnation.
	uploaded map[uploadedPiece]bool
	// reserved is the incarnation of the hidden head that was made to hold them, if one was.
	reserved string
}

type uploadedPiece struct {
	incarnation string
	key         backend.Key
}

// update loads a session and runs an update on it.
func (s *Store) update(ctx context.Context, key Key, r reach, step func(*change) error) (*update, error) {
	snap, err := s.load(ctx, key, r)
	if err != nil {
		return nil, err
	}
	u := &update{store: s, snap: snap}
	if err = u.run(ctx, step); err != nil && u.reserved != "" {
		s.discard(ctx, key, u.reserved)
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
			if err = u.store.vacate(ctx, u.snap.key, u.snap.head); err == nil {
				err = backend.ErrConflict
			}
		case u.cached && refused(err):
			err = backend.ErrConflict
		case err != nil:
			return err
		default:
			if err = u.commit(ctx, c); err == nil {
				u.snap, u.placed = &c.snapshot, c.placed
				return nil
			}
			if place == nil && errors.Is(err, backend.ErrConflict) {
				place = u.store.rivals.Join(c.contested())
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
	snap, err := u.store.load(ctx, u.snap.key, u.snap.reach)
	if err != nil {
		return false, err
	}
	incarnation := u.snap.head.Incarnation
	u.snap, u.cached = snap, false
	if snap.head.Phase == deleting || incarnation != "" && snap.head.Incarnation != incarnation {
		return false, nil
	}
	for _, attempt := range slices.Backward(u.tried) {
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
	if fitting(pieces, writes) < len(pieces) {
		if writes[0].If, err = u.upload(ctx, c, pieces); err != nil {
			return err
		}
		pieces = nil
	}
	writes = append(writes, pieces...)
	if len(c.placed) > 0 {
		u.tried = append(u.tried, c.placed)
	}
	versions, err := u.store.db.Commit(ctx, writes...)
	if err == nil {
		c.committed(writes, versions)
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
		u.reserved = c.head.Incarnation
	}
	for len(pieces) > 0 {
		staged.head.Uploads++
		writes, err := staged.writes()
		if err != nil {
			return 0, err
		}
		batch := pieces[:fitting(pieces, writes)]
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

// fitting returns how many of the pieces can share a commit with the writes.
func fitting(pieces, writes []backend.Write) int {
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
