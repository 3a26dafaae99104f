package sessionstore

import (
	"context"
	"errors"

	"github.com/google/uuid"
)

// This file commits one event from outside a turn.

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
	options := loadOptions{pages: 1}
	if event.ID != "" {
		options.receipt = key.receiptRecord("event", event.ID)
	}
	var storedAt int64
	u, err := s.update(ctx, key, options, func(c *change) error {
		if !c.head.visible() {
			return notFound(key)
		}
		seq, err := s.findAppended(ctx, &c.snapshot, event)
		if err != nil {
			return err
		}
		if seq > 0 {
			storedAt = seq
			return errDuplicate
		}
		return c.appendOutsideTurn(d)
	})
	if errors.Is(err, errDuplicate) {
		return s.mirroredEventAt(ctx, u.snap, storedAt)
	}
	if err != nil {
		return nil, err
	}
	return u.lastPlaced().event()
}

// appendOutsideTurn adds an event of Append's, with a receipt if its id was chosen.
func (c *change) appendOutsideTurn(d *draft) error {
	if d.event.Content != nil {
		if err := c.checkIdle(c.now); err != nil {
			return err
		}
		if err := c.supersedeTurn(); err != nil {
			return err
		}
	}
	if err := c.append(d); err != nil {
		return err
	}
	if !c.options.wantsReceipt() {
		return nil
	}
	return c.putRecord(c.options.receipt, receipt{Seq: c.head.Seq})
}

// findAppended returns the seq at which an event with a chosen id is already stored, or 0.
// Events of turns and imports have no receipt, so it also looks at the event's own Seq and at the log's last page.
func (s *Store) findAppended(ctx context.Context, snap *snapshot, event *Event) (int64, error) {
	if event.ID == "" {
		return 0, nil
	}
	if snap.receipt.Seq > 0 {
		return snap.receipt.Seq, nil
	}
	// Each place is a range of seqs. The first is empty unless the event has a Seq within the log.
	places := [][2]int64{{event.Seq, min(event.Seq, snap.head.Seq)}}
	if len(snap.pages) > 0 {
		places = append(places, [2]int64{snap.pages[0].first, snap.head.Seq})
	}
	for _, span := range places {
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
