package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/base/retry"
)

// handInTime is how long a cancel waits for results that a turn holds. A runner stores them within a quarter of that.
const handInTime = time.Second

// Cancel ends the session's running turn, wherever it runs, and reports whether
// there was one. The session is free when it returns: the turn can commit nothing
// more, and its context ends when it next looks at its lease.
//
// If the turn is running several calls, some may have returned. It is then asked
// to stop, and given up to a second to store their results.
func (s *Store) Cancel(ctx context.Context, key Key) (bool, error) {
	if err := key.Validate(); err != nil {
		return false, err
	}
	x := &cancellation{store: s, key: key, id: rand.Text()}
	defer s.alertTurn(key)
	u, err := x.update(ctx, x.begin)
	if err != nil {
		return false, err
	}
	if len(u.placed) > 0 {
		return x.first, nil
	}
	first := u.snap.head.Turn.Canceller == x.id
	if !x.targets(u.snap.head) {
		return first, nil
	}
	// The turn is stopping now, so see it through even if the caller leaves.
	ctx = context.WithoutCancel(ctx)
	s.alertTurn(key)
	x.awaitEnd(ctx)
	_, err = x.update(ctx, x.force)
	return first && err == nil, err
}

// A cancellation ends one turn: the one that is the session's latest at its first look.
type cancellation struct {
	store      *Store
	key        Key
	id         string
	invocation string
	// first says that no other cancel had reached the turn before this one.
	first bool
}

// update does not wait for room, which the very turn that it stops may hold.
func (x *cancellation) update(ctx context.Context, step func(*change) error) (*update, error) {
	done := membudget.Urgent(ctx)
	defer done()
	return x.store.update(ctx, x.key, reach{pages: 1}, step)
}

func (x *cancellation) targets(h head) bool {
	return h.visible() && h.Turn.running() && h.Turn.Invocation == x.invocation
}

// begin ends the turn, or asks it to end if it may hold results.
func (x *cancellation) begin(c *change) error {
	if !c.head.visible() {
		return notFound(x.key)
	}
	if x.invocation == "" {
		x.invocation = c.head.Turn.Invocation
	}
	if !x.targets(c.head) {
		return errUnchanged
	}
	canceller := cmp.Or(c.head.Turn.Canceller, x.id)
	x.first = canceller == x.id
	holderLives := (observer{}).live(c.head.Turn.Lease, c.now)
	if !holderLives || !c.head.runsSeveralCalls() {
		return c.endTurn(Cancelled)
	}
	c.head.Cancelled, c.head.Turn.Canceller = x.invocation, canceller
	return nil
}

// awaitEnd returns when the turn has ended, or has had its time.
func (x *cancellation) awaitEnd(ctx context.Context) {
	ctx, release := context.WithTimeout(ctx, handInTime)
	defer release()
	pacer := retry.NewPacer(10*time.Millisecond, 100*time.Millisecond)
	for pacer.Pause(ctx) == nil {
		h, err := x.store.loadHead(ctx, x.key)
		if err != nil || !x.targets(h) {
			return
		}
	}
}

func (x *cancellation) force(c *change) error {
	if !x.targets(c.head) {
		return errUnchanged
	}
	return c.endTurn(Cancelled)
}

// runsSeveralCalls reports whether the running turn has two calls open that began together.
func (h head) runsSeveralCalls() bool {
	together := map[int64]bool{}
	for _, call := range h.Open {
		if call.Invocation != h.Turn.Invocation {
			continue
		}
		if together[call.Seq] {
			return true
		}
		together[call.Seq] = true
	}
	return false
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
