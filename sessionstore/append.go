package sessionstore

import (
	"context"
	"errors"

	"github.com/google/uuid"
)

var errDuplicate = errors.New("the event is already stored")

// Append commits one event and its delta from outside a turn, and returns the
// event as stored. If an event was already appended with its ID, that one is
// returned and nothing changes, so an Append with a chosen ID is safe to repeat.
//
// An event with no content is accepted at any time, and is how state changes
// while a turn runs. One with content would land in the middle of that turn, and
// gets ErrBusy.
func (s *Store) Append(ctx context.Context, key Key, event *Event) (*Event, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	d, err := newDraft(event)
	if err != nil {
		return nil, err
	}
	if d.event.InvocationID == "" {
		d.event.InvocationID = "p-" + uuid.NewString()
	}
	r := reach{pages: 1}
	if event.ID != "" {
		r.receipt = key.receiptRecord("event", event.ID)
	}
	var stored int64
	u, err := s.update(ctx, key, r, func(c *change) (err error) {
		if !c.head.visible() {
			return notFound(key)
		}
		if event.ID != "" {
			if stored, err = s.findAppended(ctx, &c.snapshot, event); err != nil {
				return err
			} else if stored > 0 {
				return errDuplicate
			}
		}
		if event.Content != nil {
			if err := c.checkIdle(c.now); err != nil {
				return err
			}
			if err := c.supersedeTurn(); err != nil {
				return err
			}
		}
		if err := c.append(d); err != nil || event.ID == "" {
			return err
		}
		return c.put(r.receipt, receipt{Seq: c.head.Seq})
	})
	if errors.Is(err, errDuplicate) {
		return s.mirroredEventAt(ctx, u.snap, stored)
	} else if err != nil {
		return nil, err
	}
	return u.placed[len(u.placed)-1].event()
}

// findAppended returns the seq that the event is stored at, or 0. Events of turns
// and imports have no receipt, so it also looks where the event says that it came
// from, and at the end of the log.
func (s *Store) findAppended(ctx context.Context, snap *snapshot, event *Event) (int64, error) {
	if snap.receipt.Seq > 0 {
		return snap.receipt.Seq, nil
	}
	spans := [][2]int64{{event.Seq, min(event.Seq, snap.head.Seq)}}
	if len(snap.pages) > 0 {
		spans = append(spans, [2]int64{snap.pages[0].first, snap.head.Seq})
	}
	for _, span := range spans {
		for e, err := range s.entries(ctx, snap, span[0], span[1]) {
			if err != nil {
				return 0, err
			}
			if e.ID == event.ID {
				return e.seq, nil
			}
		}
	}
	return 0, nil
}
