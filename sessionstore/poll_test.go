package sessionstore_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestWaitingReadsLittleAndMissesNothing(t *testing.T) {
	// The follower reads the head again at each renewal of the lease: 4 times in 20 seconds.
	for stateBytes, mostRead := range map[int]int{700_000: 3000, 30_000: 5 * 31_000} {
		synctest.Test(t, func(t *testing.T) {
			runner := newSite(t, memstore.New())
			follower := newSite(t, runner.db)
			runner.create(chat, notesOf(stateBytes))
			turn, err := runner.Begin(t.Context(), saying("hello"))
			runner.ok(err)
			followed := make(chan *sessionstore.Event, 9)
			go func() {
				defer close(followed)
				for event := range follower.Follow(t.Context(), chat, 1) {
					followed <- event
				}
			}()
			synctest.Wait()

			var byFollower traffic
			byRunner := runner.measure(func() { byFollower = follower.measure(func() { time.Sleep(21 * time.Second) }) })
			apitest.Equal(t, "bytes read by the turn", byRunner.bytesRead, 0)
			if byFollower.bytesRead > mostRead {
				t.Errorf("the follower of %d bytes of state read %d", stateBytes, byFollower.bytesRead)
			}

			forEvent := follower.measure(func() {
				_, err := turn.Commit(answer("one moment"))
				runner.ok(err)
				apitest.Equal(t, "the event", (<-followed).Text(), "one moment")
			})
			if forEvent.bytesRead > 64_000 {
				t.Errorf("the follower read %d bytes for one event", forEvent.bytesRead)
			}

			_, err = newSite(t, runner.db).Cancel(t.Context(), chat)
			runner.ok(err)
			time.Sleep(1100 * time.Millisecond)
			apitest.Equal(t, "the turn saw the cancel", errors.Is(context.Cause(turn.Context()), sessionstore.ErrCancelled), true)
			apitest.Equal(t, "the last event", (<-followed).ErrorCode, sessionstore.CodeCancelled)
		})
	}
}
