package membudget_test

import (
	"testing"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// park parks a request until the test ends.
func (r *request) park() *request {
	return r.start(func() error {
		return membudget.Park(r.ctx, func() error {
			<-r.ctx.Done()
			return nil
		})
	})
}

func TestATurnGoesOnOnceAllThatFillItsShareAreParked(t *testing.T) {
	for name, bodyBytes := range map[string]int{"with room of its own": photo, "with none": 10} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				leader := w.send("a", bodyBytes)
				membudget.Queue(leader.ctx)
				membudget.Lead(leader.ctx)
				w.send("a", largest).park()
				last := w.send("a", photo)
				w.expect("while one still works", leader.claim(membudget.Blobs, largest), "waiting")
				last.park()
				w.expect("once that parks", leader, "served")
			})
		})
	}
}

func TestATurnCannotParkWithTheOverdraft(t *testing.T) {
	inWorld(t, func(w world) {
		w.expect("one that rests within its share", w.send("a", 2*largest).park(), "waiting")
		w.expect("one that does not", w.send("b", 3*largest).park(), membudget.ErrFull.Error())
	})
}

func TestOnlyBlobsThatWereSentAreGivenBack(t *testing.T) {
	inWorld(t, func(w world) {
		r := w.open("a").claim(membudget.Blobs, photo)
		working := membudget.Charged(r.ctx)
		membudget.Sent(r.ctx)
		apitest.Equal(w, "kept by their reader", membudget.Charged(r.ctx), working)
		membudget.Sending(r.ctx)
		apitest.Equal(w, "on their way", membudget.Charged(r.ctx), working/2)
		membudget.Sent(r.ctx)
		apitest.Equal(w, "sent", membudget.Charged(r.ctx), 0)
	})
}

func TestUrgentWorkOnALargeStateGoesInTurnAndNeedsNoRoom(t *testing.T) {
	inWorld(t, func(w world) {
		w.send("a", 3*largest)
		urgently := func(user string) (*request, func()) {
			r := w.open(user)
			done := membudget.Urgent(r.ctx)
			return r.start(func() error { return membudget.ClaimStateKeys(r.ctx, 65_000) }), done
		}
		first, firstDone := urgently("a")
		second, secondDone := urgently("b")
		defer secondDone()
		w.expect("the first", first, "served")
		w.expect("the second", second, "waiting")
		firstDone()
		w.expect("the second, while the first request goes on", second, "served")
	})
}
