package sessionstore

import (
	"context"
	"time"
)

// A Filter narrows the events that Get returns. The state is always whole.
type Filter func(*selection)

type selection struct {
	recent *int
	after  int64
	since  time.Time
}

// Recent keeps the last n of the events that the other filters keep.
func Recent(n int) Filter { return func(s *selection) { s.recent = &n } }

// After keeps the events that follow the one with the given Seq.
func After(seq int64) Filter { return func(s *selection) { s.after = seq } }

// Since keeps the events whose Time is not before t.
func Since(t time.Time) Filter { return func(s *selection) { s.since = instant(t) } }

// Get returns a session as it stood at one instant.
func (s *Store) Get(ctx context.Context, key Key, filters ...Filter) (*Session, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	var want selection
	for _, filter := range filters {
		filter(&want)
	}
	r := reach{pages: 2, exactApp: true}
	if want.after < 0 || want.recent != nil && *want.recent < 0 {
		return nil, invalid("recent and after cannot be negative")
	} else if want.recent != nil && *want.recent == 0 {
		r.pages = 0
	}
	snap, err := s.load(ctx, key, r)
	if err != nil {
		return nil, err
	}
	if !snap.head.visible() {
		return nil, notFound(key)
	}
	from := min(want.after, snap.head.Seq) + 1
	if want.recent != nil && want.since.IsZero() {
		from = max(from, snap.head.Seq-int64(*want.recent)+1)
	}
	events, err := s.events(ctx, snap, from, snap.head.Seq, func(e *entry) bool { return !e.Time.Before(want.since) })
	if err != nil {
		return nil, err
	}
	if want.recent != nil {
		events = events[max(len(events)-*want.recent, 0):]
	}
	return snap.session(events), nil
}
