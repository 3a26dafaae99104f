package sessionstore

import "context"

// Cancel ends the session's running turn, wherever it runs, and reports whether
// there was one. The session is free at once: the turn can commit nothing more,
// and its context ends when it next looks at its lease.
func (s *Store) Cancel(ctx context.Context, key Key) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	var invocation string
	u, err := s.update(ctx, key, reach{pages: 1}, func(c *change) error {
		if !c.head.visible() {
			return notFound(key)
		}
		if invocation == "" {
			invocation = c.head.Turn.Invocation
		}
		if !c.head.Turn.running() || c.head.Turn.Invocation != invocation {
			return errUnchanged
		}
		return c.endTurn(Cancelled)
	})
	if err != nil {
		return false, err
	}
	s.alertTurn(key)
	return len(u.placed) > 0, nil
}

// alertTurn makes a turn that runs in this process look at its lease now.
func (s *Store) alertTurn(key Key) {
	if turn, ok := s.running.Load(key); ok {
		select {
		case turn.(*Turn).alert <- struct{}{}:
		default:
		}
	}
}
