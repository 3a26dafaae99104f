package sessionstore

import (
	"context"
	"iter"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
)

// A Filter narrows the events that Get returns. The state is always whole.
type Filter func(*selection)

type selection struct {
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
func Since(t time.Time) Filter { return func(s *selection) { s.since = instant(t) } }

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
	r := reach{pages: 2, exactApp: true}
	if want.recent != nil && *want.recent == 0 {
		r.pages = 0
	}
	snap, err := s.loadToRead(ctx, key, r)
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
	if want.after < 0 || want.recent != nil && *want.recent < 0 {
		return want, invalid("recent and after cannot be negative")
	}
	return want, nil
}

// loadToRead loads a session that must exist, and claims room for its state, which a slow client can keep in memory for long.
func (s *Store) loadToRead(ctx context.Context, key Key, r reach) (*snapshot, error) {
	snap, err := s.load(ctx, key, r)
	if err != nil {
		return nil, err
	}
	if !snap.head.visible() {
		return nil, notFound(key)
	}
	return snap, membudget.Claim(ctx, membudget.Pages, stateBytes(snap))
}

// read returns a snapshot's session, and the events that are wanted of it.
func (s *Store) read(ctx context.Context, snap *snapshot, want selection) (*Session, iter.Seq2[*Event, error], error) {
	want.current = want.current && len(snap.head.Rewound) > 0
	keep := func(e *entry) bool {
		return !e.Time.Before(want.since) && (!want.current || !snap.head.Rewound.hold(e.seq))
	}
	from := min(want.after, snap.head.Seq) + 1
	if want.recent != nil && want.since.IsZero() && !want.current {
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

// startOfRecent returns the seq, from oldest on, at which the last n entries that keep accepts begin.
func (s *Store) startOfRecent(ctx context.Context, snap *snapshot, oldest int64, n int, keep func(*entry) bool) (int64, error) {
	start := snap.head.Seq + 1
	for step := min(int64(n), scanEvents); n > 0 && start > oldest; step = scanEvents {
		from := max(oldest, start-step)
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
		n, start = n-len(kept), from
	}
	return start, nil
}
