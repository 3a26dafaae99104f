package membudget_test

import (
	"context"
	"fmt"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// With a limit of 400 MiB, the lobby is 40 MiB. New requests may fill 218 MiB of the
// room's 250, and one user 109. So one largest body, at 94 MiB, is most of a share.
const (
	largest = 16 << 20
	photo   = 2 << 20
)

type world struct {
	*testing.T
	pool *membudget.Pool
}

func inWorld(t *testing.T, test func(world)) {
	limit := debug.SetMemoryLimit(400 << 20)
	pool := func() *membudget.Pool {
		defer debug.SetMemoryLimit(limit)
		return membudget.NewPool()
	}
	synctest.Test(t, func(t *testing.T) { test(world{t, pool()}) })
}

type request struct {
	ctx context.Context
	end func()
	// state is "waiting", "served" or an error's text.
	state chan string
}

func (w world) open(user string) *request {
	ctx, end := w.pool.Open(w.Context())
	apitest.Equal(w, "naming the user", membudget.SetUser(ctx, user), nil)
	return &request{ctx: ctx, end: end}
}

func (r *request) start(step func() error) *request {
	state := make(chan string, 1)
	r.state = state
	go func() {
		if err := step(); err != nil {
			state <- err.Error()
			return
		}
		state <- "served"
	}()
	synctest.Wait()
	return r
}

func (r *request) claim(use membudget.Use, bytes int) *request {
	return r.start(func() error { return membudget.Claim(r.ctx, use, bytes) })
}

func (w world) send(user string, bytes int) *request {
	return w.open(user).claim(membudget.Body, bytes)
}

func (w world) expect(what string, r *request, want string) {
	w.Helper()
	synctest.Wait()
	got := "waiting"
	select {
	case got = <-r.state:
		r.state <- got
	default:
	}
	apitest.Equal(w, what, got, want)
}

func TestLargeRequestsTakeTurnsAndSmallOnesNeverWait(t *testing.T) {
	inWorld(t, func(w world) {
		first := w.send("a", largest)
		w.expect("a second", w.send("b", largest), "served")
		third := w.send("c", largest)
		w.expect("a third", third, "waiting")
		w.expect("a photo behind it", w.send("d", photo), "served")
		w.expect("a small one", w.send("e", 100<<10), "served")
		time.Sleep(30 * time.Second)
		w.expect("the third, after 30 s", third, membudget.ErrFull.Error())

		third = w.send("c", largest)
		first.end()
		w.expect("the third, once one ends", third, "served")
	})
}

func TestATurnThatOnlyWaitsMakesRoom(t *testing.T) {
	inWorld(t, func(w world) {
		first, second, third := w.send("a", largest), w.send("b", largest), w.send("c", largest)
		membudget.Settle(first.ctx)
		membudget.Settle(second.ctx)
		w.expect("a third", third, "served")
		membudget.Release(third.ctx)
		apitest.Equal(w, "its charge after a release", membudget.Charged(third.ctx), 0)
	})
}

func TestOneUserHoldsAtMostHalf(t *testing.T) {
	inWorld(t, func(w world) {
		var held int64
		for range 50 {
			held += membudget.Charged(w.send("greedy", photo).ctx)
		}
		apitest.Equal(w, "MiB held by 50 photos", held>>20, 105)
		w.expect("another user's largest", w.send("other", largest), "served")
	})
}

func TestARequestLargerThanAShareRunsAndLeavesTheOtherHalf(t *testing.T) {
	inWorld(t, func(w world) {
		first := w.send("a", 5*largest)
		w.expect("the first", first, "served")
		second := w.send("b", 5*largest)
		w.expect("a second", second, "waiting")
		other := w.send("c", largest)
		w.expect("an ordinary one", other, "served")
		first.end()
		w.expect("the second, once the first ends", second, "served")
	})
}

func TestAUserWhoIsNamedLateCannotPassTheirShare(t *testing.T) {
	inWorld(t, func(w world) {
		first, second := w.send("", largest), w.send("", largest)
		apitest.Equal(w, "the first", membudget.SetUser(first.ctx, "a"), nil)
		apitest.Equal(w, "the second", membudget.SetUser(second.ctx, "a"), membudget.ErrFull)
	})
}

func TestFreedRoomGoesToTheUserWhoHasLeast(t *testing.T) {
	inWorld(t, func(w world) {
		first := w.send("a", largest)
		w.send("b", largest)
		w.send("c", photo)
		hasSome, hasNone := w.send("c", largest), w.send("d", largest)
		first.end()
		w.expect("the later one", hasNone, "served")
		w.expect("the earlier one", hasSome, "waiting")
	})
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	inWorld(t, func(w world) {
		// There are always 14 photos under way, which leave too little for the largest.
		var photos []*request
		for i := range 14 {
			photos = append(photos, w.send(fmt.Sprint(i), photo))
		}
		large := w.send("large", largest)
		w.expect("at first", large, "waiting")
		for i := range 30 {
			photos = append(photos, w.send(fmt.Sprint("later", i), photo))
			photos[i].end()
		}
		w.expect("30 photos later", large, "served")
	})
}

func TestRequestsThatAllNeedMoreDoNotWaitForEachOther(t *testing.T) {
	for name, userOf := range map[string]func(int) string{
		"many users": func(i int) string { return fmt.Sprint(i) },
		"one user":   func(int) string { return "a" },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				var requests []*request
				for i := range 10 {
					requests = append(requests, w.send(userOf(i), photo))
				}
				allHold := make(chan struct{})
				for _, r := range requests {
					r.start(func() error {
						defer r.end()
						<-allHold
						return membudget.Claim(r.ctx, membudget.Blobs, 2*largest)
					})
				}
				close(allHold)
				for _, r := range requests {
					w.expect("a request", r, "served")
				}
			})
		})
	}
}

func TestHalfReadBodiesDoNotWaitForEachOther(t *testing.T) {
	inWorld(t, func(w world) {
		start := time.Now()
		var uploads []*request
		for i := range 50 {
			r := w.open(fmt.Sprint(i))
			uploads = append(uploads, r.start(func() error {
				defer r.end()
				for size := 1 << 20; size <= largest; size += 1 << 20 {
					time.Sleep(time.Millisecond)
					if err := membudget.Arrive(r.ctx, size, largest); err != nil {
						return err
					}
				}
				return membudget.Arrived(r.ctx, largest)
			}))
		}
		for _, r := range uploads {
			apitest.Equal(w, "an upload", <-r.state, "served")
		}
		apitest.Equal(w, "none waited for another to give up", time.Since(start) < time.Second, true)
	})
}

func TestAPromptIsChargedWhereItOutgrowsItsData(t *testing.T) {
	inWorld(t, func(w world) {
		r := w.send("a", photo)
		membudget.Settle(r.ctx)
		settled := membudget.Charged(r.ctx)
		encode := func() ([]byte, error) { return make([]byte, photo), nil }
		_, releaseFirst, _ := membudget.Encode(r.ctx, encode)
		apitest.Equal(w, "with one prompt", membudget.Charged(r.ctx), settled)
		_, releaseSecond, _ := membudget.Encode(r.ctx, encode)
		apitest.Equal(w, "more with two at once", membudget.Charged(r.ctx) > settled, true)
		releaseFirst()
		releaseSecond()
		apitest.Equal(w, "afterwards", membudget.Charged(r.ctx), settled)
	})
}
