package sessionstore

import (
	"context"
	"encoding/json"
	"iter"
	"maps"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
)

// A mirrorReader puts back what storedMirror left out, so that a client which folds
// stateDelta ends with the right state. It is given events in the order of the log,
// and reads nothing until one of them lacks a value.
type mirrorReader struct {
	store *Store
	snap  *snapshot
	// keep accepts the entries that the client is sent. It is nil for all.
	keep func(*entry) bool

	// lastChange holds the seq of the last event that changes each key of the present state. It is nil until it is needed.
	lastChange map[string]int64
	// past is the session's state as of pastSeq. It is nil until it is needed.
	past    State
	pastSeq int64
}

// streamToEnd yields the events that keep accepts, from a seq to the end of the log. Only the
// last change to a long list has its whole value, so what is read grows as the log does.
func (s *Store) streamToEnd(ctx context.Context, snap *snapshot, from int64, keep func(*entry) bool) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		mirrors := &mirrorReader{store: s, snap: snap, keep: keep}
		for event, err := range s.stream(ctx, snap, from, snap.head.Seq, keep) {
			if err == nil {
				event, err = mirrors.withLastValues(ctx, event)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// A bookmark is what a follower last saw of a session. The state is kept as JSON, which takes far less than a map.
type bookmark struct {
	seq int64
	// state is nil if it is too large to hold uncharged. It is then replayed from the log, should it be needed.
	state []byte
}

func bookmarkAt(snap *snapshot) (bookmark, error) {
	state, err := jsonx.Marshal(snap.head.State.In(SessionScope))
	if len(state) > membudget.FreeBytes {
		state = nil
	}
	return bookmark{seq: snap.head.Seq, state: state}, err
}

// streamNews yields the events after a seq, for a client that follows the log.
// Those since its last bookmark have whole mirrors, as in a turn's own stream.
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
		for event, err := range s.stream(ctx, snap, from, snap.head.Seq, nil) {
			if err == nil {
				event, err = mirrors.withAllValues(ctx, event)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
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

// withLastValues completes an event's mirror for the keys that it deletes, and those that no later event changes.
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
func (m *mirrorReader) advanceTo(ctx context.Context, seq int64) (err error) {
	if m.past == nil {
		m.past, err = m.store.InitialState(ctx, m.snap.key)
		if err != nil {
			return err
		}
	}
	for event, err := range m.deltas(ctx, m.pastSeq+1, seq, nil) {
		if err != nil {
			return err
		}
		if !event.Delta.touches(SessionScope) {
			continue
		}
		m.past, err = m.past.with(event.Delta.In(SessionScope))
		if err != nil {
			return err
		}
	}
	m.pastSeq = seq
	return nil
}

// deltas yields events for the sake of their deltas, and so reads no files and no mirrors that it can avoid.
func (m *mirrorReader) deltas(ctx context.Context, from, to int64, keep func(*entry) bool) iter.Seq2[*Event, error] {
	return m.store.stream(ctx, m.snap, from, to, func(e *entry) bool {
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
