package sessionstore

import (
	"context"
	"iter"
	"time"

	"github.com/hearth/hearth/internal/budget"
	"github.com/hearth/hearth/internal/retry"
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
	start, seen, watch := snap.head, snap.head, observer{}
	for snap.head.visible() && snap.head.Incarnation == start.Incarnation {
		for event, err := range s.streamNews(ctx, snap, seen, after) {
			if err != nil || event.Seq > start.Seq && event.opensTurn() || !yield(event) {
				return err
			}
			after = event.Seq
		}
		if snap.head.Turn.Invocation != start.Turn.Invocation || !watch.live(snap.head.Turn.Lease, s.now()) {
			return nil
		}
		seen = snap.head
		budget.Release(ctx) // A follower may wait for minutes, and holds none of what it has sent.
		if snap, err = s.awaitProgress(ctx, snap, watch); err != nil {
			return err
		}
	}
	return notFound(key)
}

// awaitProgress polls the head alone until the log grows or the turn stops, and then loads the session again.
func (s *Store) awaitProgress(ctx context.Context, snap *snapshot, watch observer) (*snapshot, error) {
	for pacer := retry.NewPacer(20*time.Millisecond, 300*time.Millisecond); ; {
		if err := pacer.Pause(ctx); err != nil {
			return nil, err
		}
		h, err := s.loadHead(ctx, snap.key)
		if err != nil {
			return nil, err
		}
		if h.Seq != snap.head.Seq || !watch.live(h.Turn.Lease, s.now()) {
			return s.load(ctx, snap.key, snap.reach)
		}
	}
}
