package sessionstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/hearth/hearth/internal/base/jsonx"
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
	birth, err := newCreation(seed.State)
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
	u, err := s.update(ctx, key, loadOptions{}, func(c *change) error {
		if c.head.visible() && birth.owns(c.head) {
			return errUnchanged
		}
		return birth.startSession(c, storedScopes...)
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

// A creation is one attempt to create a session.
type creation struct {
	// prefix is random, and starts each incarnation that the birth tries.
	prefix  string
	tries   int
	initial Delta
}

func newCreation(initial State) (creation, error) {
	delta, err := initial.Delta().normalized()
	return creation{prefix: rand.Text(), initial: delta}, err
}

// owns reports whether a head is this birth's work.
func (b *creation) owns(h head) bool { return strings.HasPrefix(h.Incarnation, b.prefix) }

// lastIncarnation returns the incarnation of the last try.
func (b *creation) lastIncarnation() string {
	if b.tries <= 1 {
		return b.prefix
	}
	return b.prefix + strconv.Itoa(b.tries)
}

// startSession starts the session, with the initial state of the given scopes.
func (b *creation) startSession(c *change, scopes ...Scope) error {
	switch {
	case c.head.visible():
		return fmt.Errorf("%w: %s", ErrExists, c.key.ID)
	case c.head.version != backend.Absent && (!b.owns(c.head) || c.head.Phase == deleting):
		return errOccupied
	}
	incarnation := c.head.Incarnation
	if c.head.version == backend.Absent {
		// An earlier try may have landed unseen and been deleted since. Memory would take a second life under its name for the first.
		b.tries++
		incarnation = b.lastIncarnation()
	}
	c.head = head{Incarnation: incarnation, Updated: c.now, version: c.head.version}
	c.pages, c.userChecked = nil, true
	if err := c.apply(b.initial.In(scopes...)); err != nil || len(c.head.State) == 0 {
		return err
	}
	// No event records the initial state, and going back in the log needs it.
	return c.putRecord(c.key.initialStateRecord(), c.head.State)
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

// discardUnfinished frees the id of a session that could not be finished. If it fails, vacate does so later.
func (s *Store) discardUnfinished(ctx context.Context, key Key, incarnation string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = s.remove(ctx, key, incarnation, isHidden)
}

func isHidden(h head) bool { return h.Phase != "" }

// Seed returns what Create needs to import a session that was read from ADK, or
// from Get. That has its last state and not its first, so the keys that no event
// touches are taken as initial, and a last event makes up any difference.
// A Session holds no artifacts: add any to the Seed.
func (s *Session) Seed() Seed {
	last := s.State.In(SessionScope)
	seed := Seed{State: maps.Clone(last), Events: slices.Clone(s.Events)}
	var changes Delta
	for _, event := range s.Events {
		if event != nil && !event.Partial {
			changes = append(changes, event.Delta.In(SessionScope)...)
		}
	}
	for _, op := range changes {
		delete(seed.State, op.Key)
	}
	reached, err := seed.State.With(changes)
	if err != nil || s.State == nil {
		return seed // Create reports a log that does not apply.
	}
	onlyRespelled := func(op Op) bool { return op.Kind == OpSet && sameJSON(reached[op.Key], op.Value) }
	rest := slices.DeleteFunc(reached.changeTo(last), onlyRespelled)
	if len(rest) > 0 {
		seed.Events = append(seed.Events, &Event{InvocationID: "p-import", Author: UserAuthor, Delta: rest})
	}
	return seed
}

// sameJSON reports whether two texts mean the same, whatever their spacing, escapes, order of keys and spelling of numbers.
func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var first, second any
	if jsonx.Unmarshal(a, &first) != nil || jsonx.Unmarshal(b, &second) != nil {
		return false
	}
	return sameValue(first, second)
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameValue)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameValue)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && sameNumber(a, b)
	}
	return a == b
}

// sameNumber keeps every digit, since a float64 would take two long ids for one.
func sameNumber(a, b json.Number) bool {
	if a == b {
		return true
	}
	const bitsPerDigit = 4
	precision := uint(bitsPerDigit * (len(a) + len(b)))
	first, _, firstErr := big.ParseFloat(string(a), 10, precision, big.ToNearestEven)
	second, _, secondErr := big.ParseFloat(string(b), 10, precision, big.ToNearestEven)
	return firstErr == nil && secondErr == nil && first.Cmp(second) == 0
}

// seedImporter checks all of a seed before any of it is written.
func seedImporter(b creation, seed Seed) (*importer, error) {
	drafts, err := importDrafts(b, seed.Events)
	if err != nil {
		return nil, err
	}
	artifacts, err := importArtifacts(seed.Artifacts, len(drafts))
	if err != nil {
		return nil, err
	}
	return &importer{creation: b, events: replayBufferOf(drafts), artifacts: replayBufferOf(artifacts)}, nil
}

// importDrafts skips partial events, as ADK does.
func importDrafts(b creation, events []*Event) ([]*draft, error) {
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
	return drafts, traceBounds(drafts)
}

// traceBounds works out what each imported rewind and summary leaves.
func traceBounds(drafts []*draft) error {
	type start struct {
		seq  int64
		view historyBounds
	}
	var now historyBounds
	starts := map[string]start{}
	for i, d := range drafts {
		seq := int64(i + 1)
		if _, known := starts[d.event.InvocationID]; !known {
			starts[d.event.InvocationID] = start{seq, now}
		}
		if len(d.artifacts) > 0 {
			return invalid("events[%d] holds an artifact; give those in Artifacts", i)
		}
		if target, known := starts[d.event.RewindBefore]; known && d.event.RewindBefore != "" {
			now = target.view
			now.Rewound = now.Rewound.with(target.seq, seq)
		} else if through := lastCoveredSeq(d.event.Summary, drafts[:i], now.Rewound); through > now.Summarized {
			now.Summary, now.Summarized = seq, through
		} else {
			continue
		}
		d.bounds = new(now)
	}
	return nil
}

// lastCoveredSeq returns the last seq that a summary stands for. It is 0 for one that does not
// go back to the start, as ADK's may not: Hearth then summarises that history afresh.
func lastCoveredSeq(summary *Summary, earlier []*draft, rewound spans) (through int64) {
	if summary == nil || summary.Content == nil {
		return 0
	} else if summary.Through > 0 {
		return min(summary.Through, int64(len(earlier)))
	}
	for i, d := range earlier {
		switch at := storedTime(d.event.Time); {
		case rewound.contains(int64(i + 1)):
		case at.Before(summary.From) && d.event.Content != nil:
			return 0
		case at.After(summary.To):
			return through
		}
		through = int64(i + 1)
	}
	return through
}

func importArtifacts(artifacts []Artifact, events int) (drafts []artifactDraft, err error) {
	seen := map[backend.Key]bool{}
	for i, a := range artifacts {
		if isUserArtifact(a.Name) {
			continue
		}
		d, err := newArtifactDraft(a)
		if err == nil && (a.Version < 0 || a.Version > math.MaxInt32 || a.Seq < 0 || a.Seq > int64(events) || seen[d.key(Key{})]) {
			err = invalid("its version is negative or repeated, or its seq is not that of an event")
		}
		if err != nil {
			return nil, fmt.Errorf("artifacts[%d]: %w", i, err)
		}
		seen[d.key(Key{})], drafts = true, append(drafts, d)
	}
	return drafts, nil
}

// An importer builds a session out of sight, in as many commits as it takes, and then shows it.
type importer struct {
	creation
	events    replayBuffer[*draft]
	artifacts replayBuffer[artifactDraft]
	// inheritance is set for a fork.
	inheritance *inheritance

	// begun says that the first commit is known to have landed. The head cannot tell: one may have been made just to hold that commit's pieces.
	begun bool
}

// run returns the finished session.
func (im *importer) run(ctx context.Context, s *Store, key Key) (*snapshot, error) {
	defer func() {
		im.events.close()
		im.artifacts.close()
	}()
	snap, err := s.load(ctx, key, loadOptions{pages: 1})
	if err != nil {
		return nil, err
	}
	if _, err := snap.state().with(im.initial); err != nil {
		return nil, err
	}
	for !snap.head.visible() || !im.owns(snap.head) {
		u := &update{store: s, snap: snap}
		if err := u.run(ctx, im.step); err != nil {
			s.discardUnfinished(ctx, key, im.lastIncarnation())
			return nil, err
		}
		snap, im.begun = u.snap, true
	}
	return snap, nil
}

// step takes the import one commit further, from wherever the head says that it stands.
func (im *importer) step(c *change) error {
	ours := im.owns(c.head) && c.head.Phase != deleting
	if ours && c.head.visible() {
		return errUnchanged
	}
	if !ours {
		im.begun = false // If there was a start, it has been cleared away as abandoned.
	}
	if !ours || !im.begun && c.head.Seq == 0 {
		return im.start(c)
	}
	if err := im.addArtifacts(c); err != nil || len(c.otherWrites) > 0 {
		return err
	}
	if err := im.addEvents(c); err != nil || len(c.placed) > 0 {
		return err
	}
	return im.finish(c)
}

func (im *importer) start(c *change) error {
	if err := im.startSession(c, SessionScope); err != nil {
		return err
	}
	c.head.Phase = creating
	if im.inheritance != nil {
		if err := c.joinFamily(*im.inheritance); err != nil {
			return err
		}
	}
	return im.addEvents(c)
}

// addArtifacts adds the next batch, if there is one.
func (im *importer) addArtifacts(c *change) error {
	im.artifacts.startAt(c.head.Imported)
	for count, size := 0, 0; count < artifactBatch/2 && size < inlineCommitBytes; count++ {
		d, ok, err := im.artifacts.at(c.head.Imported)
		if err != nil || !ok {
			return err
		}
		if err := c.putArtifact(d); err != nil {
			return err
		}
		c.head.Imported++
		size += len(d.data)
		if c.now.After(c.head.Updated) {
			c.head.Updated = c.now // Or a long run of artifacts would look abandoned.
		}
	}
	return nil
}

// addEvents adds the next batch, if there is one.
func (im *importer) addEvents(c *change) error {
	im.events.startAt(int(c.head.Seq))
	// Bodies are counted apart from pieces, since equal ones share their pieces and not their memory.
	bodyBytes := 0
	for max(bodyBytes, c.lineBytes+dataBytes(c.pieces)) < inlineCommitBytes {
		d, ok, err := im.events.at(int(c.head.Seq))
		if err != nil || !ok {
			return err
		}
		if d.event.opensTurn() {
			// Too late to close in the log. The model is shown these as interrupted.
			c.head.Open = slices.DeleteFunc(c.head.Open, endsWithTurn)
		}
		if err := c.apply(d.event.Delta.In(SessionScope)); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
		bodyBytes += len(d.body)
		// Each placement holds its whole mirror, and the first is enough to recognise the commit by.
		c.placed = c.placed[:1]
	}
	return nil
}

func (im *importer) finish(c *change) error {
	c.head.Phase, c.head.Imported, c.userChecked = "", 0, true
	if im.inheritance != nil {
		c.markInherited(*im.inheritance)
	}
	if err := c.closeCalls(anyCall); err != nil {
		return err
	}
	return c.apply(im.initial.In(UserScope, AppScope))
}

// A replayBuffer gives the items of a stream by their place in it, and holds only those that a commit may have to try again.
type replayBuffer[T any] struct {
	// source yields the same items each time that it is iterated.
	source iter.Seq2[T, error]

	next func() (T, error, bool)
	stop func()
	// held are the items from the place first on.
	held  []T
	first int
}

// startAt lets go of the items before a place. If those from there on are gone already, it goes back to the start of the source.
func (f *replayBuffer[T]) startAt(place int) {
	if place < f.first {
		f.close()
		*f = replayBuffer[T]{source: f.source}
	}
	done := min(place-f.first, len(f.held))
	f.held = slices.Delete(f.held, 0, done)
	f.first += done
}

// at returns the item at a place that startAt has not passed. ok is false at the end of the source.
// After an error the feed is of no more use.
func (f *replayBuffer[T]) at(place int) (item T, ok bool, err error) {
	if f.next == nil {
		f.next, f.stop = iter.Pull2(f.source)
	}
	for place >= f.first+len(f.held) {
		item, err, ok = f.next()
		if err != nil || !ok {
			return item, false, err
		}
		f.held = append(f.held, item)
	}
	return f.held[place-f.first], true, nil
}

func (f *replayBuffer[T]) close() {
	if f.stop != nil {
		f.stop()
	}
}

// replayBufferOf is the feed of what is already at hand.
func replayBufferOf[T any](items []T) replayBuffer[T] {
	return replayBuffer[T]{source: streamOf(func(yield func(T) bool) error {
		slices.Values(items)(yield)
		return nil
	})}
}
