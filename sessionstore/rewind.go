package sessionstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/hearth/hearth/internal/core/record"
)

// A view is what of the log counts at some point. The head has the present one,
// and each entry that changes it has the one that it leaves.
type view struct {
	// Rewound is left out of the model's history, of memory and of the artifacts.
	Rewound spans `json:"rewound,omitempty"`
	// Summary is the seq of the summary in force, and Summarized is the last that it covers.
	Summary    int64 `json:"summary,omitempty"`
	Summarized int64 `json:"summarized,omitempty"`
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
	u, err := s.update(ctx, key, reach{pages: 1}, func(c *change) error {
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
		if err := c.rewindWaiting(cut); err != nil {
			return err
		}
		d, err := newDraft(&Event{ID: id, InvocationID: invocation, Author: UserAuthor, RewindBefore: beforeInvocation, Delta: c.head.State.changeTo(state)})
		if err != nil {
			return err
		}
		past.Rewound = past.Rewound.with(cut, c.head.Seq+1)
		d.view = &past
		return c.append(d)
	})
	if err != nil {
		return nil, err
	}
	return u.placed[len(u.placed)-1].event()
}

// checkIdle wants the session to exist, with no turn running.
func (s *snapshot) checkIdle(now time.Time) error {
	if !s.head.visible() {
		return notFound(s.key)
	} else if (observer{}).live(s.head.Turn.Lease, now) {
		return &BusyError{RetryAfter: time.Second}
	}
	return nil
}

// InitialState returns the session-scoped state that a session began with. It is empty for one that does not exist.
func (s *Store) InitialState(ctx context.Context, key Key) (State, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	state := State{}
	r, err := s.db.Get(ctx, key.initialStateRecord())
	if err != nil {
		return nil, err
	}
	if err := claimInitialKeys(ctx, r); err != nil {
		return nil, err
	}
	return state, record.Decode(r, &state)
}

// readUpTo passes on the events before an invocation, or all if that is empty. It returns the next seq, and the view at that point.
func (s *Store) readUpTo(ctx context.Context, snap *snapshot, invocation string, use func(*Event) error) (cut int64, past view, err error) {
	cut = snap.head.Seq + 1
	before := func(e *entry) bool {
		if invocation != "" && e.Invocation == invocation {
			cut = min(cut, e.seq)
		}
		if e.View != nil && e.seq < cut {
			past = *e.View
		}
		return e.seq < cut
	}
	for event, err := range s.stream(ctx, snap, 1, snap.head.Seq, before) {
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

// changeTo returns the deletes and sets that turn s into target.
func (s State) changeTo(target State) (delta Delta) {
	for _, op := range s.Delta() {
		if target[op.Key] == nil {
			delta.Delete(op.Key)
		}
	}
	for _, op := range target.Delta() {
		if !bytes.Equal(s[op.Key], op.Value) {
			delta = append(delta, op)
		}
	}
	return delta
}
