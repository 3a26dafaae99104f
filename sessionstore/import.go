package sessionstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/big"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file imports a session with its events and artifacts, which can take several commits.

// Seed returns what Create needs to import a session that was read from ADK, or from Get.
// A Session holds no artifacts: add any to the Seed.
//
// A Session has its last state, and not its first. So the keys that no event touches
// are taken as the initial state, and one more event makes up any difference at the end.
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
	if s.State == nil {
		return seed
	}
	reached, err := seed.State.With(changes)
	if err != nil {
		return seed // Create reports a log that does not apply.
	}
	onlyRespelled := func(op Op) bool { return op.Kind == OpSet && sameJSON(reached[op.Key], op.Value) }
	difference := slices.DeleteFunc(reached.changeTo(last), onlyRespelled)
	if len(difference) > 0 {
		seed.Events = append(seed.Events, &Event{InvocationID: "p-import", Author: UserAuthor, Delta: difference})
	}
	return seed
}

// sameJSON reports whether two texts mean the same, whatever their spacing, escapes, order of keys and spelling of numbers.
func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var first, second any
	if err := jsonx.Unmarshal(a, &first); err != nil {
		return false
	}
	if err := jsonx.Unmarshal(b, &second); err != nil {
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

// seedImporter checks the whole of a seed before any of it is written.
func seedImporter(creation creation, seed Seed) (*importer, error) {
	drafts, err := importDrafts(creation.initial, seed.Events)
	if err != nil {
		return nil, err
	}
	artifacts, err := importArtifacts(seed.Artifacts, len(drafts))
	if err != nil {
		return nil, err
	}
	return &importer{creation: creation, events: replayBufferOf(drafts), artifacts: replayBufferOf(artifacts)}, nil
}

// importDrafts checks that the events can be stored and their deltas applied. It skips partial events, as ADK does.
func importDrafts(initial Delta, events []*Event) ([]*draft, error) {
	state, err := State{}.with(initial.In(SessionScope))
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	seenIDs := map[string]bool{}
	for i, event := range events {
		if event != nil && event.Partial {
			continue
		}
		d, err := newDraft(event)
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		if seenIDs[d.event.ID] {
			return nil, fmt.Errorf("events[%d]: %w", i, invalid("an earlier event has the id %q too", d.event.ID))
		}
		seenIDs[d.event.ID] = true
		state, err = state.withSessionChanges(d.event.Delta)
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		drafts = append(drafts, d)
	}
	if err := traceBounds(drafts); err != nil {
		return nil, err
	}
	return drafts, nil
}

// traceBounds gives each imported rewind and summary the historyBounds that it leads to.
func traceBounds(drafts []*draft) error {
	var tracer boundsTracer
	for i, d := range drafts {
		if len(d.artifacts) > 0 {
			return invalid("events[%d] holds an artifact; give those in Artifacts", i)
		}
		d.bounds = tracer.trace(&d.event)
	}
	return nil
}

// importArtifacts checks a seed's artifacts against the number of its events. It leaves out those of the user.
func importArtifacts(artifacts []Artifact, events int) ([]artifactDraft, error) {
	var drafts []artifactDraft
	seen := map[backend.Key]bool{}
	for i, a := range artifacts {
		if isUserArtifact(a.Name) {
			continue
		}
		d, err := newArtifactDraft(a)
		if err != nil {
			return nil, fmt.Errorf("artifacts[%d]: %w", i, err)
		}
		key := d.key(Key{})
		badVersion := a.Version < 0 || a.Version > math.MaxInt32 || seen[key]
		badSeq := a.Seq < 0 || a.Seq > int64(events)
		if badVersion || badSeq {
			return nil, fmt.Errorf("artifacts[%d]: %w", i, invalid("its version is negative or repeated, or its seq is not that of an event"))
		}
		seen[key] = true
		drafts = append(drafts, d)
	}
	return drafts, nil
}

// An importer builds a session behind a hidden head, in as many commits as it takes, and then makes it visible.
type importer struct {
	creation
	events    replayBuffer[*draft]
	artifacts replayBuffer[artifactDraft]
	// inheritance is set for a fork.
	inheritance *inheritance

	// begun says that the first commit is known to have landed.
	// The head cannot tell: update.upload may have made it, only to own that commit's pieces.
	begun bool
}

// run returns the finished session.
func (im *importer) run(ctx context.Context, s *Store, key Key) (*snapshot, error) {
	defer im.artifacts.close()
	defer im.events.close()
	snap, err := s.load(ctx, key, loadOptions{pages: 1})
	if err != nil {
		return nil, err
	}
	// Check the user: and app: keys now, though they are applied last.
	if _, err := snap.state().with(im.initial); err != nil {
		return nil, err
	}
	for !im.isDone(snap.head) {
		u := &update{store: s, snap: snap}
		if err := u.run(ctx, im.step); err != nil {
			s.discardUnfinished(ctx, key, im.lastIncarnation())
			return nil, err
		}
		snap = u.snap
		im.begun = true
	}
	return snap, nil
}

func (im *importer) isDone(h head) bool { return h.visible() && im.owns(h) }

// step takes the import one commit further, from wherever the head says that it stands.
func (im *importer) step(c *change) error {
	if im.isDone(c.head) {
		return errUnchanged
	}
	ours := im.owns(c.head) && c.head.Phase != deleting
	if !ours {
		im.begun = false // If there was a start, it has been cleared away as abandoned.
		return im.start(c)
	}
	if !im.begun && c.head.Seq == 0 {
		return im.start(c)
	}
	if err := im.addArtifacts(c); err != nil {
		return err
	}
	addedArtifacts := len(c.otherWrites) > 0
	if addedArtifacts {
		return nil
	}
	if err := im.addEvents(c); err != nil {
		return err
	}
	addedEvents := len(c.placed) > 0
	if addedEvents {
		return nil
	}
	return im.finish(c)
}

// start makes the hidden head, with the first batch of events.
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
	size := 0
	for count := 0; count < artifactBatch/2 && size < inlineCommitBytes; count++ {
		d, ok, err := im.artifacts.at(c.head.Imported)
		if err != nil {
			return err
		}
		if !ok {
			return nil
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
	// Count bodies as well as what is written: equal bodies share their pieces, but each takes memory.
	bodyBytes := 0
	for max(bodyBytes, c.lineBytes+dataBytes(c.pieces)) < inlineCommitBytes {
		d, ok, err := im.events.at(int(c.head.Seq))
		if err != nil {
			return err
		}
		if !ok {
			return nil
		}
		if d.event.opensTurn() {
			// Forget the calls that the last turn left open: adding results would shift every later seq.
			// The model is shown them as interrupted.
			c.head.Open = slices.DeleteFunc(c.head.Open, endsWithTurn)
		}
		if err := c.apply(d.event.Delta.In(SessionScope)); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
		bodyBytes += len(d.body)
		// Keep only the first, which is enough to recognise the commit by. Each holds its whole mirror.
		c.placed = c.placed[:1]
	}
	return nil
}

// finish makes the session visible, and sets its user: and app: keys in the same commit.
func (im *importer) finish(c *change) error {
	c.head.Phase = ""
	c.head.Imported = 0
	c.userChecked = true
	if im.inheritance != nil {
		c.markInherited(*im.inheritance)
	}
	if err := c.closeCalls(anyCall); err != nil {
		return err
	}
	return im.applyInitial(c, UserScope, AppScope)
}

// A replayBuffer gives the items of a stream by their index. It holds only those that a commit may have to try again.
type replayBuffer[T any] struct {
	// source yields the same items each time that it is iterated.
	source iter.Seq2[T, error]

	next func() (T, error, bool)
	stop func()
	// held are the items from the index first on.
	held  []T
	first int
}

// startAt lets go of the items before an index. If it has let go of that one already, it goes back to the start of the source.
func (b *replayBuffer[T]) startAt(index int) {
	if index < b.first {
		b.close()
		*b = replayBuffer[T]{source: b.source}
	}
	done := min(index-b.first, len(b.held))
	b.held = slices.Delete(b.held, 0, done)
	b.first += done
}

// at returns the item at an index that startAt has not passed. ok is false at the end of the source.
// After an error the buffer is of no more use.
func (b *replayBuffer[T]) at(index int) (item T, ok bool, err error) {
	if b.next == nil {
		b.next, b.stop = iter.Pull2(b.source)
	}
	for index >= b.first+len(b.held) {
		item, err, ok = b.next()
		if err != nil {
			return item, false, err
		}
		if !ok {
			return item, false, nil
		}
		b.held = append(b.held, item)
	}
	return b.held[index-b.first], true, nil
}

func (b *replayBuffer[T]) close() {
	if b.stop != nil {
		b.stop()
	}
}

// replayBufferOf is for items that are all at hand.
func replayBufferOf[T any](items []T) replayBuffer[T] {
	source := func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
	return replayBuffer[T]{source: source}
}
