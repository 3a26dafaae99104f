package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"time"

	"github.com/hearth/hearth/internal/retry"
)

// A Memory is where a Store sends conversations for the long term. Package
// memorybank makes one of a bank; most programs use its Keeper and never see this.
type Memory interface {
	// Save returns once the stretch is safe. After a failure or a crash it is given the same stretch again.
	Save(ctx context.Context, stretch Stretch) error
	// ForgetUser removes all that was saved of a user.
	ForgetUser(ctx context.Context, user User) error
}

// A Stretch is a run of events that one saver has claimed.
type Stretch struct {
	Session     Key
	Incarnation string
	// Events is empty if the session was deleted before an earlier attempt had ended.
	Events iter.Seq2[*Event, error]
	// Progress is what an earlier attempt last passed to Record.
	Progress string
	// Record stores a note for the next attempt, in case there is one.
	Record func(ctx context.Context, progress string) error
}

// Finish marks a session as due for saving now, which the sweep will see to if
// nothing else does. The session can still be continued. It returns the session's
// incarnation, and whether there is anything to save.
func (s *Store) Finish(ctx context.Context, key Key) (incarnation string, unsaved bool, err error) {
	if err := key.Validate(); err != nil {
		return "", false, err
	}
	u, err := s.update(ctx, key, reach{}, func(c *change) error {
		if !c.head.visible() {
			return notFound(key)
		}
		if max(c.head.Saved, c.head.Finished) == c.head.Seq {
			return errUnchanged
		}
		c.head.Finished = c.head.Seq
		return nil
	})
	if err != nil {
		return "", false, err
	}
	return u.snap.head.Incarnation, u.snap.head.Saved < u.snap.head.Seq, nil
}

// Save gives memory the events past the session's saved mark, a stretch at a time,
// and moves the mark. Savers take turns: it waits for one that is ahead of it, up
// to Options.MaxWait. If that incarnation of the session is gone, there is nothing to do.
func (s *Store) Save(ctx context.Context, key Key, incarnation string, memory Memory) error {
	if err := errors.Join(key.Validate(), checkID("incarnation", incarnation)); err != nil {
		return err
	}
	v := &saver{store: s, key: key, incarnation: incarnation, owner: rand.Text(), observer: observer{}, target: lastSeq}
	deadline := time.Now().Add(s.maxWait)
	for pacer := retry.NewPacer(20*time.Millisecond, time.Second); ; {
		switch err := v.claim(ctx); {
		case errors.Is(err, errUnchanged):
			return nil
		case errors.Is(err, ErrBusy) && time.Now().Before(deadline):
			if err := pacer.Pause(ctx); err != nil {
				return err
			}
		case err != nil:
			return err
		default:
			// Whoever takes a claim over finishes it, so a lost one is only waited for.
			if err := v.work(ctx, memory); err != nil && !errors.Is(err, ErrLeaseLost) && !errors.Is(err, ErrNotFound) {
				return err
			}
		}
	}
}
