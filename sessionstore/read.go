package sessionstore

import (
	"context"
	"encoding/json"
	"iter"
	"maps"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
)

// This file reads one session for a caller: whole, filtered, or followed as it grows.

// A Filter narrows the events that Get returns. The state is always whole.
type Filter func(*selection)

// A selection is what a list of Filters asks for.
type selection struct {
	// recent is nil for all.
	recent  *int
	after   int64
	since   time.Time
	current bool
}

// Recent keeps the last n of the events that the other filters keep.
func Recent(n int) Filter { return func(s *selection) { s.recent = &n } }

// After keeps the events that follow the one with the given Seq.
func After(seq int64) Filter { return func(s *selection) { s.after = seq } }

// Since keeps the events whose Time is not before t.
func Since(t time.Time) Filter { return func(s *selection) { s.since = storedTime(t) } }

// Current leaves out what was rewound, and the rewinds themselves.
func Current() Filter { return func(s *selection) { s.current = true } }

// Get returns a session as it stood at one instant.
func (s *Store) Get(ctx context.Context, key Key, filters ...Filter) (*Session, error) {
	return withEvents(s.Read(ctx, key, filters...))
}

// withEvents takes what Read returns, and puts the events in the session.
func withEvents(session *Session, events iter.Seq2[*Event, error], err error) (*Session, error) {
	if err != nil {
		return nil, err
	}
	session.Events, err = collect(events)
	if err != nil {
		return nil, err
	}
	return session, nil
}

// Read is Get for a log that may be too large to hold: the events are read as they are iterated.
func (s *Store) Read(ctx context.Context, key Key, filters ...Filter) (*Session, iter.Seq2[*Event, error], error) {
	if err := key.Validate(); err != nil {
		return nil, nil, err
	}
	want, err := newSelection(filters)
	if err != nil {
		return nil, nil, err
	}
	options := loadOptions{pages: 2, exactApp: true}
	if want.recent != nil && *want.recent == 0 {
		options.pages = 0
	}
	snap, err := s.loadToRead(ctx, key, options)
	if err != nil {
		return nil, nil, err
	}
	return s.read(ctx, snap, want)
}

func newSelection(filters []Filter) (selection, error) {
	var want selection
	for _, filter := range filters {
		filter(&want)
	}
	negativeRecent := want.recent != nil && *want.recent < 0
	if want.after < 0 || negativeRecent {
		return selection{}, invalid("recent and after cannot be negative")
	}
	return want, nil
}

// loadToRead loads a session that must exist. It reserves memory for the state, which a slow client can keep in use for long.
func (s *Store) loadToRead(ctx context.Context, key Key, options loadOptions) (*snapshot, error) {
	snap, err := s.load(ctx, key, options)
	if err != nil {
		return nil, err
	}
	if !snap.head.visible() {
		return nil, notFound(key)
	}
	if err := membudget.Claim(ctx, membudget.Pages, stateBytes(snap)); err != nil {
		return nil, err
	}
	return snap, nil
}

// read returns a snapshot's session, and the events that are wanted of it.
func (s *Store) read(ctx context.Context, snap *snapshot, want selection) (*Session, iter.Seq2[*Event, error], error) {
	var leftOut spans
	if want.current {
		leftOut = snap.head.Rewound
	}
	keep := func(e *entry) bool { return !e.Time.Before(want.since) && !leftOut.contains(e.seq) }
	keepsAll := want.since.IsZero() && len(leftOut) == 0

	from := min(want.after, snap.head.Seq) + 1
	if want.recent != nil && keepsAll {
		from = max(from, snap.head.Seq-int64(*want.recent)+1)
	} else if want.recent != nil {
		start, err := s.startOfRecent(ctx, snap, from, *want.recent, keep)
		if err != nil {
			return nil, nil, err
		}
		from = start
	}
	return snap.session(nil), s.streamToEnd(ctx, snap, from, keep), nil
}

// startOfRecent returns the seq at which the last n entries that keep accepts begin. It looks no further back than oldest.
func (s *Store) startOfRecent(ctx context.Context, snap *snapshot, oldest int64, n int, keep func(*entry) bool) (int64, error) {
	start := snap.head.Seq + 1
	// Try just the last n first. They are enough if keep accepts them all.
	stride := min(int64(n), scanEvents)
	for n > 0 && start > oldest {
		from := max(oldest, start-stride)
		var kept []int64
		for e, err := range s.entries(ctx, snap, from, start-1) {
			if err != nil {
				return 0, err
			}
			if keep(e) {
				kept = append(kept, e.seq)
			}
		}
		if len(kept) >= n {
			return kept[len(kept)-n], nil
		}
		n -= len(kept)
		start = from
		stride = scanEvents
	}
	return start, nil
}

// InitialState returns the session-scoped state that a session began with. It is empty for one that does not exist.
func (s *Store) InitialState(ctx context.Context, key Key) (State, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	r, err := s.db.Get(ctx, key.initialStateRecord())
	if err != nil {
		return nil, err
	}
	if err := reserveForInitialState(ctx, r); err != nil {
		return nil, err
	}
	state := State{}
	err = record.Decode(r, &state)
	return state, err
}

// loadVisible returns a snapshot with the head alone, of a session that must exist.
func (s *Store) loadVisible(ctx context.Context, key Key) (*snapshot, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	h, err := s.loadHead(ctx, key)
	if err != nil {
		return nil, err
	}
	if !h.visible() {
		return nil, notFound(key)
	}
	return &snapshot{key: key, head: h}, nil
}

// UserState returns a user's user: keys.
func (s *Store) UserState(ctx context.Context, user User) (State, error) {
	if err := user.Validate(); err != nil {
		return nil, err
	}
	r, err := s.db.Get(ctx, user.stateRecord())
	if err != nil {
		return nil, err
	}
	if err := reserveForState(ctx, r); err != nil {
		return nil, err
	}
	var stored userRecord
	err = record.Decode(r, &stored)
	return stored.State.clone(), err
}

// Follow yields the events that come after a seq, as they are committed, until
// the turn that is running ends. With no turn running it yields what is there,
// but if a run is due, it first waits up to ten seconds for that to start.
func (s *Store) Follow(ctx context.Context, key Key, after int64) iter.Seq2[*Event, error] {
	return streamOf(func(yield func(*Event) bool) error { return s.follow(ctx, key, after, yield) })
}

func (s *Store) follow(ctx context.Context, key Key, after int64, yield func(*Event) bool) error {
	if err := key.Validate(); err != nil {
		return err
	}
	if after < 0 {
		return invalid("after cannot be negative")
	}
	snap, err := s.loadToRead(ctx, key, loadOptions{pages: 1})
	if err != nil {
		return err
	}
	snap, err = s.awaitDueRun(ctx, snap)
	if err != nil {
		return err
	}
	incarnation := snap.head.Incarnation
	invocation := snap.head.Turn.Invocation
	startSeq := snap.head.Seq
	seen := bookmark{seq: startSeq}
	watcher := claimWatcher{}
	for snap.head.isSession(incarnation) {
		for event, err := range s.streamNews(ctx, snap, seen, after) {
			if err != nil {
				return err
			}
			opensNextTurn := event.Seq > startSeq && event.opensTurn()
			if opensNextTurn {
				return nil
			}
			if !yield(event) {
				return nil
			}
			after = event.Seq
		}
		turn := snap.head.Turn
		stillRunning := turn.Invocation == invocation && watcher.isLive(turn.Lease, s.now())
		if !stillRunning {
			return nil
		}
		seen, err = bookmarkAt(snap)
		if err != nil {
			return err
		}
		poller := s.newPoller(key, snap.head)
		// Give back the memory of the snapshot and of what was sent: a follower may wait for minutes.
		membudget.Release(ctx)
		if err := poller.awaitProgress(ctx, watcher); err != nil {
			return err
		}
		snap, err = s.loadToRead(ctx, key, loadOptions{pages: 1})
		if err != nil {
			return err
		}
	}
	return notFound(key)
}

// Completing mirrors.

// A mirrorReader puts back the values that storedMirror left out, so that a client which applies
// each stateDelta ends with the right state. It must be given events in the order of the log.
// It reads nothing until one of them lacks a value.
type mirrorReader struct {
	store *Store
	snap  *snapshot
	// keep accepts the entries that the client is sent. It is nil for all.
	keep func(*entry) bool

	// lastChange holds, for each key of the present state, the seq of the last event that changes it. It is nil until it is needed.
	lastChange map[string]int64
	// past is the session's state as of pastSeq. It is nil until it is needed.
	past    State
	pastSeq int64
}

// streamToEnd yields the events that keep accepts, from a seq to the end of the log. Only the last
// change to a long list gets the whole list. Otherwise the reply would grow as the square of the log.
func (s *Store) streamToEnd(ctx context.Context, snap *snapshot, from int64, keep func(*entry) bool) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		// Each iteration needs a mirrorReader of its own.
		mirrors := &mirrorReader{store: s, snap: snap, keep: keep}
		complete := func(event *Event) (*Event, error) { return mirrors.withLastValues(ctx, event) }
		mapStream(s.streamEvents(ctx, snap, from, snap.head.Seq, keep), complete)(yield)
	}
}

// A bookmark is what a follower last saw of a session.
type bookmark struct {
	seq int64
	// state is kept as JSON, which takes far less memory than a map. It is nil if it is too large to hold
	// without reserving memory, and is then worked out from the log if it is needed.
	state []byte
}

func bookmarkAt(snap *snapshot) (bookmark, error) {
	if snap.head.State.size(SessionScope) > membudget.FreeBytes {
		return bookmark{seq: snap.head.Seq}, nil
	}
	state, err := jsonx.Marshal(snap.head.State.In(SessionScope))
	return bookmark{seq: snap.head.Seq, state: state}, err
}

// streamNews yields the events after a seq, for a client that follows the log.
// Events that came since the bookmark get whole mirrors, as in a turn's own stream.
func (s *Store) streamNews(ctx context.Context, snap *snapshot, earlier bookmark, after int64) iter.Seq2[*Event, error] {
	from := min(after, snap.head.Seq) + 1
	if earlier.seq == snap.head.Seq {
		return s.streamToEnd(ctx, snap, from, nil)
	}
	return func(yield func(*Event, error) bool) {
		mirrors := &mirrorReader{store: s, snap: snap}
		if earlier.state != nil {
			mirrors.pastSeq = earlier.seq
			if err := json.Unmarshal(earlier.state, &mirrors.past); err != nil {
				yield(nil, err)
				return
			}
		}
		complete := func(event *Event) (*Event, error) { return mirrors.withAllValues(ctx, event) }
		mapStream(s.streamEvents(ctx, snap, from, snap.head.Seq, nil), complete)(yield)
	}
}

// mirroredEventAt returns an event with its whole mirror.
func (s *Store) mirroredEventAt(ctx context.Context, snap *snapshot, seq int64) (*Event, error) {
	event, err := s.eventAt(ctx, snap, seq)
	if err != nil {
		return nil, err
	}
	mirrors := &mirrorReader{store: s, snap: snap}
	return mirrors.withAllValues(ctx, event)
}

// withLastValues completes an event's mirror where that is cheap: for the keys that it deletes,
// and for those that no later event changes, whose values are in the head.
func (m *mirrorReader) withLastValues(ctx context.Context, event *Event) (*Event, error) {
	found := State{}
	for key, kind := range event.unmirrored() {
		if kind == OpDelete {
			found[key] = mirroredValue(nil, key)
			continue
		}
		last, err := m.isLastChange(ctx, event.Seq, key)
		if err != nil {
			return nil, err
		}
		if last {
			found[key] = mirroredValue(m.snap.head.State, key)
		}
	}
	return event.withMirrored(found), nil
}

// withAllValues returns the event with its whole mirror, as it was first sent.
func (m *mirrorReader) withAllValues(ctx context.Context, event *Event) (*Event, error) {
	event, err := m.withLastValues(ctx, event)
	if err != nil {
		return nil, err
	}
	if len(event.unmirrored()) == 0 {
		return event, nil
	}
	if err := m.advanceTo(ctx, event.Seq); err != nil {
		return nil, err
	}
	return event.withMirrored(mirror(event.Delta, m.past)), nil
}

// isLastChange reports whether the event at a seq is the last to change a key. The first call reads the rest of the log.
func (m *mirrorReader) isLastChange(ctx context.Context, seq int64, key string) (bool, error) {
	if m.lastChange == nil {
		lastChange := map[string]int64{}
		for event, err := range m.deltas(ctx, seq, m.snap.head.Seq, m.keep) {
			if err != nil {
				return false, err
			}
			for _, op := range event.Delta.In(SessionScope) {
				if m.snap.head.State[op.Key] != nil {
					lastChange[op.Key] = event.Seq
				}
			}
		}
		m.lastChange = lastChange
	}
	return m.lastChange[key] == seq, nil
}

// advanceTo applies the log to past, up to a seq.
func (m *mirrorReader) advanceTo(ctx context.Context, seq int64) error {
	if m.past == nil {
		initial, err := m.store.InitialState(ctx, m.snap.key)
		if err != nil {
			return err
		}
		m.past = initial
	}
	for event, err := range m.deltas(ctx, m.pastSeq+1, seq, nil) {
		if err != nil {
			return err
		}
		m.past, err = m.past.withSessionChanges(event.Delta)
		if err != nil {
			return err
		}
	}
	m.pastSeq = seq
	return nil
}

// deltas yields events whose deltas alone are wanted. It reads no mirrors, and short forms where there are any.
func (m *mirrorReader) deltas(ctx context.Context, from, to int64, keep func(*entry) bool) iter.Seq2[*Event, error] {
	return m.store.streamEvents(ctx, m.snap, from, to, func(e *entry) bool {
		e.MirrorBlob = nil
		e.useShort()
		return keep == nil || keep(e)
	})
}

// unmirrored returns the keys that were left out of the event's mirror, each with the kind of its last change.
func (e *Event) unmirrored() map[string]OpKind {
	keys := map[string]OpKind{}
	for _, op := range e.Delta.In(SessionScope) {
		if op.Kind != OpSet && e.mirror[op.Key] == nil {
			keys[op.Key] = op.Kind
		}
	}
	return keys
}

// withMirrored returns the event with more values in its mirror. It leaves e as it is.
func (e *Event) withMirrored(values State) *Event {
	if len(values) == 0 {
		return e
	}
	copied := *e
	copied.mirror = values.clone()
	maps.Copy(copied.mirror, e.mirror)
	return &copied
}
