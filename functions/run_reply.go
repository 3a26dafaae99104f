package functions

import (
	"fmt"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

// A runReply gathers a turn's events for /run, whose status depends on how the turn
// ends. Once the gate can hold no more, it only notes them, and later reads them from the store.
type runReply struct {
	x       *exchange
	store   *sessionstore.Store
	session sessionstore.Key

	held  []gate.Value
	noted []notedEvent
}

type notedEvent struct {
	id  string
	seq int64
}

func (r *runReply) add(event *sessionstore.Event) {
	if len(r.noted) == 0 {
		value, ok := r.x.out.Hold(r.x.ctx, event)
		if ok {
			r.held = append(r.held, value)
			return
		}
	}
	if !event.Partial {
		r.noted = append(r.noted, notedEvent{event.ID, event.Seq})
	}
}

// values yields the events in the order in which they were added.
func (r *runReply) values(yield func(gate.Value, error) bool) {
	for _, value := range r.held {
		if !yield(value, nil) {
			return
		}
	}
	if len(r.noted) == 0 {
		return
	}
	if err := r.readNoted(func(event *sessionstore.Event) bool { return yield(gate.Event(event), nil) }); err != nil {
		yield(gate.Value{}, err)
	}
}

func (r *runReply) readNoted(yield func(*sessionstore.Event) bool) error {
	wanted := r.noted
	_, events, err := r.store.Read(r.x.ctx, r.session, sessionstore.After(wanted[0].seq-1))
	if err != nil {
		return err
	}
	for event, err := range events {
		if err != nil {
			return err
		}
		if event.Seq != wanted[0].seq || event.ID != wanted[0].id {
			continue
		}
		wanted = wanted[1:]
		if !yield(event) || len(wanted) == 0 {
			return nil
		}
	}
	// Another session has taken the id meanwhile.
	return fmt.Errorf("%w: %s", sessionstore.ErrNotFound, r.session.ID)
}
