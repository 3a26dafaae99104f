package sessionstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/hearth/hearth/sessionstore/backend"
)

// This file creates sessions. One that comes with events or artifacts is handed to import.go.

// A Seed is what a new session starts with.
type Seed struct {
	// State is the initial state. Its user: and app: keys are set for every
	// session that shares them, and its temp: keys are dropped.
	State State
	// Defaults are an app's initial state, which State overrides. A user: or app: key among them is set only if it is missing.
	Defaults State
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
func (s storeInside) StreamCreate(ctx context.Context, key Key, seed Seed) (*Session, iter.Seq2[*Event, error], error) {
	snap, err := s.create(ctx, key, seed)
	if err != nil {
		return nil, nil, err
	}
	return s.read(ctx, snap, selection{})
}

// create makes a session: in one commit if the seed is only state, and otherwise by an import.
func (s *Store) create(ctx context.Context, key Key, seed Seed) (*snapshot, error) {
	key, err := newKey(key.Owner(), key.ID)
	if err != nil {
		return nil, err
	}
	creation, err := newCreationOver(seed.Defaults, seed.State)
	if err != nil {
		return nil, err
	}
	if len(seed.Events) > 0 || len(seed.Artifacts) > 0 {
		im, err := seedImporter(creation, seed)
		if err != nil {
			return nil, err
		}
		return im.run(ctx, s, key)
	}
	u, err := s.update(ctx, key, loadOptions{}, func(c *change) error {
		if c.head.visible() && creation.owns(c.head) {
			return errUnchanged // An earlier attempt landed, and its reply was lost.
		}
		return creation.startSession(c, storedScopes...)
	})
	if err != nil {
		return nil, err
	}
	return u.snap, nil
}

// newKey names a new session, with a random id if none is given.
func newKey(user User, id string) (Key, error) {
	if id == "" {
		id = newSessionID()
	}
	key := user.session(id)
	return key, key.Validate()
}

// newSessionID returns a random UUID that starts with a letter. Vertex AI Sessions takes no other as it is.
func newSessionID() string {
	for {
		if id := uuid.NewString(); id[0] >= 'a' {
			return id
		}
	}
}

// errOccupied is how a step says that a hidden session, half built or half deleted, is in the way of a new one.
var errOccupied = errors.New("the session id is not free yet")

// A creation is one request to create a session, across all its attempts.
type creation struct {
	// prefix is random, and starts each incarnation that the creation tries. That is how it knows its own head.
	prefix string
	tries  int
	// initial sets the initial state.
	initial Delta
	// onlyIfMissing holds the keys whose present value, if they have one, is kept.
	onlyIfMissing map[string]bool
}

func newCreation(initial State) (creation, error) {
	delta, err := initial.Delta().normalized()
	if err != nil {
		return creation{}, err
	}
	return creation{prefix: rand.Text(), initial: delta}, nil
}

// newCreationOver returns a creation whose initial state is some defaults, with a state on top.
// A default replaces no value that sessions share, or each new session would undo what the others have changed.
func newCreationOver(defaults, state State) (creation, error) {
	initial := State{}
	maps.Copy(initial, defaults)
	maps.Copy(initial, state)
	cr, err := newCreation(initial)
	if err != nil {
		return creation{}, err
	}
	cr.onlyIfMissing = map[string]bool{}
	for key := range defaults.In(UserScope, AppScope) {
		cr.onlyIfMissing[key] = state[key] == nil
	}
	return cr, nil
}

// newCreationForTurn is newCreationOver for a turn or a run, which an end user may have sent.
// Its initial state replaces no protected value, or they could reset the key by starting a session.
func (s *Store) newCreationForTurn(defaults, initial State) (creation, error) {
	cr, err := newCreationOver(defaults, initial)
	if err != nil {
		return creation{}, err
	}
	for key := range initial.In(UserScope, AppScope) {
		cr.onlyIfMissing[key] = s.Protects(key)
	}
	return cr, nil
}

// applyInitial sets the initial state of some scopes.
func (cr *creation) applyInitial(c *change, scopes ...Scope) error {
	delta := cr.initial.In(scopes...)
	if len(cr.onlyIfMissing) > 0 {
		present := c.state()
		delta = slices.DeleteFunc(delta, func(op Op) bool { return cr.onlyIfMissing[op.Key] && present[op.Key] != nil })
	}
	return c.apply(delta)
}

// owns reports whether this creation made a head.
func (cr *creation) owns(h head) bool { return strings.HasPrefix(h.Incarnation, cr.prefix) }

// lastIncarnation returns the incarnation of the latest try.
func (cr *creation) lastIncarnation() string {
	if cr.tries <= 1 {
		return cr.prefix
	}
	return cr.prefix + strconv.Itoa(cr.tries)
}

// startSession gives a change a new head, with the initial state of the given scopes.
func (cr *creation) startSession(c *change, scopes ...Scope) error {
	if c.head.visible() {
		return fmt.Errorf("%w: %s", ErrExists, c.key.ID)
	}
	incarnation, err := cr.incarnationFor(c.head)
	if err != nil {
		return err
	}
	c.head = head{Incarnation: incarnation, Updated: c.now, version: c.head.version}
	c.pages = nil
	c.userChecked = true
	if err := cr.applyInitial(c, scopes...); err != nil {
		return err
	}
	if len(c.head.State) == 0 {
		return nil
	}
	// Store the initial state apart: no event records it, and a rewind or a fork starts from it.
	return c.putRecord(c.key.initialStateRecord(), c.head.State)
}

// incarnationFor returns the incarnation of the new session, given the hidden or absent head that it replaces.
func (cr *creation) incarnationFor(old head) (string, error) {
	if old.version == backend.Absent {
		// Use a new one for each try. An earlier try may have landed unseen and been deleted since,
		// and long-term memory would take the two sessions for one.
		cr.tries++
		return cr.lastIncarnation(), nil
	}
	if !cr.owns(old) || old.Phase == deleting {
		return "", errOccupied
	}
	return old.Incarnation, nil
}

// abandonedAfter is how long a half-built session can go untouched before it is cleared away.
const abandonedAfter = 30 * time.Second

// clearHidden clears a hidden session away, unless it is still being built.
func (s *Store) clearHidden(ctx context.Context, key Key, h head) error {
	if h.Phase == creating && s.now().Sub(h.Updated) < abandonedAfter {
		return nil
	}
	return s.remove(ctx, key, h.Incarnation, isHidden)
}

// discardUnfinished frees the id of a session that could not be finished. If that fails, clearHidden does it later.
func (s *Store) discardUnfinished(ctx context.Context, key Key, incarnation string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = s.remove(ctx, key, incarnation, isHidden)
}

func isHidden(h head) bool { return h.Phase != "" }
