package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hearth/hearth/sessionstore/backend"
)

// A Seed is what a new session starts with.
type Seed struct {
	// State is the initial state. Its user: and app: keys are set for every
	// session that shares them, and its temp: keys are dropped.
	State State
	// Events are imported with their ids and times. Only their changes to session
	// scope are applied, on top of State, and calls that they leave open are closed.
	Events []*Event
}

// Create makes a session, with a random id if key.ID is empty. It appears whole or not at all.
func (s *Store) Create(ctx context.Context, key Key, seed Seed) (*Session, error) {
	if key.ID == "" {
		key.ID = uuid.NewString()
	}
	if err := key.Validate(); err != nil {
		return nil, err
	}
	birth, err := newBirth(seed.State)
	if err != nil {
		return nil, err
	}
	if len(seed.Events) > 0 {
		return s.importSession(ctx, key, birth, seed.Events)
	}
	u, err := s.update(ctx, key, reach{}, func(c *change) error {
		if c.head.visible() && c.head.Incarnation == birth.incarnation {
			return errUnchanged
		}
		return birth.begin(c, storedScopes...)
	})
	if err != nil {
		return nil, err
	}
	return u.snap.session(nil), nil
}

// errOccupied is how a step says that a hidden session is in the way of a new one.
var errOccupied = errors.New("the session id is not free yet")

// A birth is one attempt to create a session.
type birth struct {
	incarnation string
	initial     Delta
}

func newBirth(initial State) (birth, error) {
	delta, err := initial.Delta().normalized()
	return birth{rand.Text(), delta}, err
}

// begin starts the session, with the initial state of the given scopes.
func (b birth) begin(c *change, scopes ...Scope) error {
	switch {
	case c.head.visible():
		return fmt.Errorf("%w: %s", ErrExists, c.key.ID)
	case c.head.version != backend.Absent && (c.head.Incarnation != b.incarnation || c.head.Phase == deleting):
		return errOccupied
	}
	c.head = head{Incarnation: b.incarnation, Updated: c.now, version: c.head.version}
	c.pages, c.userChecked = nil, true
	if err := c.apply(b.initial.In(scopes...)); err != nil || len(c.head.State) == 0 {
		return err
	}
	// No event records the initial state, and going back in the log needs it.
	return c.put(c.key.initialStateRecord(), c.head.State)
}

// abandonedAfter is how long a half-built session can go untouched before it is cleared away.
const abandonedAfter = 30 * time.Second

// vacate clears a hidden session away, unless it is still being built.
func (s *Store) vacate(ctx context.Context, key Key, h head) error {
	if h.Phase == creating && s.now().Sub(h.Updated) < abandonedAfter {
		return nil
	}
	return s.remove(ctx, key, h.Incarnation, hidden)
}

// discard frees the id of a session that could not be finished. If it fails, vacate does so later.
func (s *Store) discard(ctx context.Context, key Key, incarnation string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = s.remove(ctx, key, incarnation, hidden)
}

func hidden(h head) bool { return h.Phase != "" }

// importSession builds the session out of sight, in as many commits as it takes, and then shows it.
func (s *Store) importSession(ctx context.Context, key Key, b birth, events []*Event) (*Session, error) {
	drafts, err := importDrafts(b, events)
	if err != nil {
		return nil, err
	}
	snap, err := s.load(ctx, key, reach{pages: 1})
	if err != nil {
		return nil, err
	}
	if _, err := snap.state().with(b.initial); err != nil {
		return nil, err
	}
	var placed []placement
	for !snap.head.visible() || snap.head.Incarnation != b.incarnation {
		u := &update{store: s, snap: snap}
		if err := u.run(ctx, func(c *change) error { return b.importNext(c, drafts) }); err != nil {
			s.discard(ctx, key, b.incarnation)
			return nil, err
		}
		if snap = u.snap; len(u.placed) > 0 {
			placed = append(placed[:u.placed[0].entry.seq-1], u.placed...)
		}
	}
	imported, err := eventsOf(placed)
	return snap.session(imported), err
}

// importNext takes an import one commit further, from wherever the head says that it stands.
func (b birth) importNext(c *change, drafts []*draft) error {
	switch ours := c.head.Incarnation == b.incarnation; {
	case ours && c.head.visible():
		return errUnchanged
	case !ours || c.head.Phase == deleting:
		if err := b.begin(c, SessionScope); err != nil {
			return err
		}
		c.head.Phase = creating
	case c.head.Seq == int64(len(drafts)):
		c.head.Phase, c.userChecked = "", true
		return errors.Join(c.closeCalls(anyCall), c.apply(b.initial.In(UserScope, AppScope)))
	}
	for c.head.Seq < int64(len(drafts)) && c.lineBytes+dataBytes(c.pieces) < inlineCommitBytes {
		d := drafts[c.head.Seq]
		if d.event.opensTurn() {
			// Too late to close in the log. The model is shown these as interrupted.
			c.head.Open = slices.DeleteFunc(c.head.Open, abandoned)
		}
		if err := c.apply(d.event.Delta.In(SessionScope)); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
	}
	return nil
}

// importDrafts checks a whole import before any of it is written. Like ADK, it skips partial events.
func importDrafts(b birth, events []*Event) ([]*draft, error) {
	state, err := State{}.with(b.initial.In(SessionScope))
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	seen := map[string]bool{}
	for i, event := range events {
		if event != nil && event.Partial {
			continue
		}
		d, err := newDraft(event)
		if err == nil && seen[d.event.ID] {
			err = invalid("an earlier event has the id %q too", d.event.ID)
		}
		if err == nil && d.event.Delta.touches(SessionScope) {
			state, err = state.with(d.event.Delta.In(SessionScope))
		}
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		seen[d.event.ID] = true
		drafts = append(drafts, d)
	}
	return drafts, nil
}
