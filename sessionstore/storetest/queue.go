package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

var queueRules = []rule{
	holds("RejectFailsAtOnceAndStoresNothing", func(w *world) {
		turn := w.begin(w.a, w.request("first"))
		for _, on := range []*instance{w.a, w.b} {
			var busy *ss.BusyError
			err := converse(w.ctx, on, w.rejecting("second"))
			if !errors.As(err, &busy) || busy.RetryAfter <= 0 {
				w.Fatalf("the error is %v, want a BusyError with a wait", err)
			}
		}
		w.end(turn, ss.Completed)
		w.ok(converse(w.ctx, w.b, w.rejecting("third")))
		w.hasLog("first", "third", "re third")
	}, OneTurnAtATime),
	holds("AWaitEndsAtMaxWaitAndLeavesTheQueue", func(w *world) {
		hasty := ss.Options{MaxWait: 50 * time.Millisecond}
		holder := w.instance(hasty)
		turn := w.begin(holder, w.request("first"))
		for _, on := range []*instance{holder, w.instance(hasty)} {
			w.fails(converse(w.ctx, on, w.request("second")), ss.ErrBusy)
		}
		w.end(turn, ss.Completed)
		w.advance(5 * time.Second) // Leaving is best effort, and a claim that stays behind lapses.
		w.ok(converse(w.ctx, holder, w.rejecting("third")))
		w.hasLog("first", "third", "re third")
	}, OneTurnAtATime),
	holds("AWaitEndsWithItsContext", func(w *world) {
		turn := w.begin(w.a, w.request("first"))
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		left, stayed := w.enqueue(ctx, w.a, "second"), w.enqueue(w.ctx, w.a, "third")
		cancel()
		w.fails(left(), context.Canceled)
		w.end(turn, ss.Completed)
		w.ok(stayed())
		w.hasLog("first", "third", "re third")
	}),
	holds("TurnsOfOneInstanceRunInArrivalOrder", func(w *world) {
		turn, want := w.begin(w.a, w.request("first")), []string{"first"}
		var waits []func() error
		for i := range 6 {
			waits = append(waits, w.enqueue(w.ctx, w.a, fmt.Sprint(i)))
			want = append(want, fmt.Sprint(i), fmt.Sprint("re ", i))
		}
		w.end(turn, ss.Completed)
		for _, wait := range waits {
			w.ok(wait())
		}
		w.hasLog(want...)
	}),
	holds("ABusyInstanceDoesNotStarveAnother", func(w *world) {
		turn := w.begin(w.a, w.request("a1"))
		second, third := w.enqueue(w.ctx, w.a, "a2"), w.enqueue(w.ctx, w.a, "a3")
		queued := w.b.nextCommit()
		other := w.enqueue(w.ctx, w.b, "b")
		receive(w, queued)
		w.end(turn, ss.Completed)
		w.ok(second())
		w.ok(third())
		w.ok(other())
		w.hasLog("a1", "b", "re b", "a2", "re a2", "a3", "re a3")
	}, OneTurnAtATime),
	holds("ADeadWaiterHoldsUpTheQueueBriefly", func(w *world) {
		turn := w.begin(w.a, w.request("first"))
		w.b.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
			if n == 0 {
				w.ok(errOf(send()))
			}
			return nil, errCrash
		})
		w.fails(converse(w.ctx, w.b, w.request("dead")), errCrash)
		w.end(turn, ss.Completed)
		w.fails(converse(w.ctx, w.a, w.rejecting("early")), ss.ErrBusy)
		w.advance(5 * time.Second)
		w.ok(converse(w.ctx, w.a, w.rejecting("next")))
	}, OneTurnAtATime),
	holds("AHolderWhoseClockRanAheadKeepsOneLeaseOnly", func(w *world) {
		w.begin(w.later(), w.request("dead"))
		queued := w.b.nextCommit()
		next := w.enqueue(w.ctx, w.b, "next")
		receive(w, queued)
		w.advance(lease)
		w.ok(next())
		w.hasLog("dead", ss.CodeInterrupted, "next", "re next")
	}, OneTurnAtATime),
	holds("RacingTurnsAreAllAnsweredAndNeverInterleave", func(w *world) {
		const turns = 12
		instances := []*instance{w.a, w.b, w.instance(ss.Options{})}
		w.ok(errors.Join(race(turns, func(i int) error {
			turn, err := instances[i%3].Begin(w.ctx, w.request("count"))
			if err != nil {
				return err
			}
			var n int
			readErr := errOf(turn.State().Get("n", &n))
			callErr := errOf(turn.Commit(step(calls("c"))))
			endErr := errOf(turn.End(ss.Completed, step(answers("c"), patch(set("n", fmt.Sprint(n+1))))))
			return errors.Join(readErr, callErr, endErr)
		})...))
		w.hasLog(slices.Repeat([]string{"count", "call c", "result c", "patch"}, turns)...)
		w.hasState(w.key, fmt.Sprintf(`{"n":%d}`, turns))
	}, OneTurnAtATime),
}

func (w *world) rejecting(text string) ss.TurnRequest {
	request := w.request(text)
	request.OnBusy = ss.Reject
	return request
}

// enqueue starts a whole turn, and returns once it has its place in the instance's line.
func (w *world) enqueue(ctx context.Context, on *instance, text string) (wait func() error) {
	w.Helper()
	arrived := make(chan struct{})
	ctx = watchedContext{ctx, sync.OnceFunc(func() { close(arrived) })}
	wait = w.background(func() error { return converse(ctx, on, w.request(text)) })
	receive(w, arrived)
	return wait
}

// A watchedContext reports when its user gets ready to wait.
type watchedContext struct {
	context.Context
	waiting func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.waiting()
	return c.Context.Done()
}
