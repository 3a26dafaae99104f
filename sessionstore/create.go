package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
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
	// Artifacts are imported with their versions, and Seq ties each to its event. Those of the user are left out.
	Artifacts []Artifact
}

// Create makes a session, with a random id if key.ID is empty. It appears whole or not at all.
func (s *Store) Create(ctx context.Context, key Key, seed Seed) (*Session, error) {
	snap, err := s.create(ctx, key, seed)
	if err != nil {
		return nil, err
	}
	if snap.head.Seq == 0 {
		return snap.session(nil), nil
	}
	return withEvents(s.read(ctx, snap, selection{}))
}

// StreamCreate is Create for a caller that need not hold the events a second time. It returns the new session as Read does.
func (s *Store) StreamCreate(ctx context.Context, key Key, seed Seed) (*Session, iter.Seq2[*Event, error], error) {
	snap, err := s.create(ctx, key, seed)
	if err != nil {
		return nil, nil, err
	}
	return s.read(ctx, snap, selection{})
}

func (s *Store) create(ctx context.Context, key Key, seed Seed) (*snapshot, error) {
	key, err := newKey(key.Owner(), key.ID)
	if err != nil {
		return nil, err
	}
	birth, err := newBirth(seed.State)
	if err != nil {
		return nil, err
	}
	if len(seed.Events)+len(seed.Artifacts) > 0 {
		im, err := seedImporter(birth, seed)
		if err != nil {
			return nil, err
		}
		return im.run(ctx, s, key)
	}
	u, err := s.update(ctx, key, reach{}, func(c *change) error {
		if c.head.visible() && birth.made(c.head) {
			return errUnchanged
		}
		return birth.begin(c, storedScopes...)
	})
	if err != nil {
		return nil, err
	}
	return u.snap, nil
}

// newKey names a new session, with a random id if none is given.
func newKey(user User, id string) (Key, error) {
	if id == "" {
		id = uuid.NewString()
	}
	key := user.session(id)
	return key, key.Validate()
}

// errOccupied is how a step says that a hidden session is in the way of a new one.
var errOccupied = errors.New("the session id is not free yet")

// A birth is one attempt to create a session.
type birth struct {
	// stem is random, and starts each incarnation that the birth tries.
	stem    string
	tries   int
	initial Delta
}

func newBirth(initial State) (birth, error) {
	delta, err := initial.Delta().normalized()
	return birth{stem: rand.Text(), initial: delta}, err
}

// made reports whether a head is this birth's work.
func (b *birth) made(h head) bool { return strings.HasPrefix(h.Incarnation, b.stem) }

// latest returns the incarnation of the last try.
func (b *birth) latest() string {
	if b.tries <= 1 {
		return b.stem
	}
	return b.stem + strconv.Itoa(b.tries)
}

// begin starts the session, with the initial state of the given scopes.
func (b *birth) begin(c *change, scopes ...Scope) error {
	switch {
	case c.head.visible():
		return fmt.Errorf("%w: %s", ErrExists, c.key.ID)
	case c.head.version != backend.Absent && (!b.made(c.head) || c.head.Phase == deleting):
		return errOccupied
	}
	incarnation := c.head.Incarnation
	if c.head.version == backend.Absent {
		// An earlier try may have landed unseen and been deleted since. Memory would take a second life under its name for the first.
		b.tries++
		incarnation = b.latest()
	}
	c.head = head{Incarnation: incarnation, Updated: c.now, version: c.head.version}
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
