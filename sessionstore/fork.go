package sessionstore

import (
	"context"
	"fmt"
	"iter"
)

// Fork makes a new session of the same user from what came before an invocation,
// or from everything if that is empty. An empty id asks for a random one. The copy
// is independent: its open calls are closed, and it has no idempotency keys. What it
// inherits reaches memory once, through whichever is saved first. While a turn runs it is ErrBusy.
func (s *Store) Fork(ctx context.Context, source Key, beforeInvocation, id string) (*Session, error) {
	return withEvents(s.StreamFork(ctx, source, beforeInvocation, id))
}

// StreamFork is Fork for a log that may be too large to hold. It copies a batch at a time, and
// then returns the new session as Read does. The filters narrow what is returned, not what is copied.
func (s *Store) StreamFork(ctx context.Context, source Key, beforeInvocation, id string, filters ...Filter) (*Session, iter.Seq2[*Event, error], error) {
	want, err := newSelection(filters)
	if err != nil {
		return nil, nil, err
	}
	im, err := s.forkImporter(ctx, source, beforeInvocation)
	if err != nil {
		return nil, nil, err
	}
	key, err := newKey(source.Owner(), id)
	if err != nil {
		return nil, nil, err
	}
	snap, err := im.run(ctx, s, key)
	if err != nil {
		return nil, nil, err
	}
	return s.read(ctx, snap, want)
}

func (s *Store) forkImporter(ctx context.Context, source Key, beforeInvocation string) (*importer, error) {
	if err := source.Validate(); err != nil {
		return nil, err
	}
	snap, err := s.loadToRead(ctx, source, reach{pages: 2})
	if err != nil {
		return nil, err
	}
	if err := snap.checkIdle(s.now()); err != nil {
		return nil, err
	}
	through, err := s.lastBefore(ctx, snap, beforeInvocation)
	if err != nil {
		return nil, err
	}
	initial, err := s.InitialState(ctx, source)
	if err != nil {
		return nil, err
	}
	b, err := newBirth(initial)
	if err != nil {
		return nil, err
	}
	return &importer{
		birth:       b,
		events:      feed[*draft]{source: s.copiedEvents(ctx, snap, through)},
		artifacts:   feed[artifactDraft]{source: s.copiedArtifacts(ctx, snap, through)},
		inheritance: &inheritance{source: source, incarnation: snap.head.Incarnation, through: through},
	}, nil
}

// lastBefore returns the last seq before an invocation, or that of the log if it is empty.
func (s *Store) lastBefore(ctx context.Context, snap *snapshot, invocation string) (int64, error) {
	if invocation == "" {
		return snap.head.Seq, nil
	}
	for e, err := range s.entries(ctx, snap, 1, snap.head.Seq) {
		if err != nil {
			return 0, err
		}
		if e.Invocation == invocation {
			return e.seq - 1, nil
		}
	}
	return 0, fmt.Errorf("%w: %s", ErrNoInvocation, invocation)
}

// copiedEvents yields the log up to a seq. A copy has the same seqs, so the views of its rewinds and summaries hold as they are.
func (s *Store) copiedEvents(ctx context.Context, snap *snapshot, through int64) iter.Seq2[*draft, error] {
	return streamOf(func(yield func(*draft) bool) error {
		views := map[int64]*view{}
		noteView := func(e *entry) bool {
			views[e.seq] = e.View
			e.MirrorBlob = nil // The copy works out its own.
			return true
		}
		for event, err := range s.stream(ctx, snap, 1, through, noteView) {
			if err != nil {
				return err
			}
			d, err := newDraft(event)
			if err != nil {
				return err
			}
			d.view = views[event.Seq]
			delete(views, event.Seq)
			if !yield(d) {
				return nil
			}
		}
		return nil
	})
}

// copiedArtifacts yields the session's artifacts that were saved or deleted up to a seq.
func (s *Store) copiedArtifacts(ctx context.Context, snap *snapshot, through int64) iter.Seq2[artifactDraft, error] {
	return streamOf(func(yield func(artifactDraft) bool) error {
		for stored, err := range s.artifactRecords(ctx, artifactScan(snap.key.record(""), "", artifactBatch)) {
			if err != nil {
				return err
			}
			if stored.Seq > through {
				continue
			}
			artifact, err := s.readArtifact(ctx, snap, stored)
			if err != nil {
				return err
			}
			d, err := newArtifactDraft(*artifact)
			if err != nil {
				return err
			}
			if !yield(d) {
				return nil
			}
		}
		// A delete meanwhile would have left the scan short.
		now, err := s.loadVisible(ctx, snap.key)
		if err == nil && now.head.Incarnation != snap.head.Incarnation {
			return notFound(snap.key)
		}
		return err
	})
}
