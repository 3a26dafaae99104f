package sessionstore

import (
	"context"
	"iter"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/retry"
)

// Follow yields the events that come after a seq, as they are committed, until
// the turn that is running ends. With no turn running it yields what is there.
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
	snap, err := s.loadToRead(ctx, key, reach{pages: 1})
	if err != nil {
		return err
	}
	incarnation, invocation, startSeq := snap.head.Incarnation, snap.head.Turn.Invocation, snap.head.Seq
	seen, watch := bookmark{seq: startSeq}, observer{}
	for snap.head.Incarnation == incarnation {
		for event, err := range s.streamNews(ctx, snap, seen, after) {
			if err != nil || event.Seq > startSeq && event.opensTurn() || !yield(event) {
				return err
			}
			after = event.Seq
		}
		if snap.head.Turn.Invocation != invocation || !watch.live(snap.head.Turn.Lease, s.now()) {
			return nil
		}
		seen, err = bookmarkAt(snap)
		if err != nil {
			return err
		}
		membudget.Release(ctx) // A follower may wait for minutes, and holds neither the snapshot nor what it has sent.
		if err := s.awaitProgress(ctx, key, seen.seq, watch); err != nil {
			return err
		}
		snap, err = s.loadToRead(ctx, key, reach{pages: 1})
		if err != nil {
			return err
		}
	}
	return notFound(key)
}

// awaitProgress polls the head alone until the log grows past a seq or the turn stops.
func (s *Store) awaitProgress(ctx context.Context, key Key, seq int64, watch observer) error {
	for pacer := retry.NewPacer(20*time.Millisecond, 300*time.Millisecond); ; {
		if err := pacer.Pause(ctx); err != nil {
			return err
		}
		h, err := s.loadHead(ctx, key)
		if err != nil {
			return err
		}
		if h.Seq != seq || !watch.live(h.Turn.Lease, s.now()) {
			return nil
		}
	}
}
