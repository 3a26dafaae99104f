package storetest

import (
	"errors"
	"fmt"
	"slices"

	ss "github.com/hearth/hearth/sessionstore"
)

var repeatRules = []rule{
	holds("ARepeatReplaysAFinishedTurn", func(w *world) {
		request := w.keyed("order 2 lamps")
		request.Delta = countOnce()
		turn := w.begin(w.a, request)
		w.commit(turn, calls("c"))
		w.add(w.key, patch())
		w.end(turn, ss.Completed, answers("c"), says("bot", "ordered"))
		w.replays(w.b, request, "call c", "result c", "ordered")
		w.end(w.begin(w.a, w.request("later")), ss.Completed, dialogue(300)...)
		w.replays(w.a, request, "call c", "result c", "ordered")
		w.hasState(w.key, counted(1))
		w.equal("events", len(w.get(w.key).Events), 306)
	}),
	holds("ARepeatFollowsARunningTurn", func(w *world) {
		for i := range 2 {
			request := w.keyed("hi")
			request.Session, request.OnBusy = w.session(fmt.Sprint(i)), ss.Reject
			turn := w.begin(w.a, request)
			w.commit(turn, calls("c"))
			var seen []*ss.Event
			request.Replay = func(event *ss.Event) error {
				seen = append(seen, event)
				if len(seen) == 1 {
					w.end(turn, ss.Completed, answers("c"), says("bot", "done"))
				}
				return nil
			}
			w.fails(errOf(w.either(i).Begin(w.ctx, request)), ss.ErrReplayed)
			w.equal("followed", describe(seen), []string{"call c", "result c", "done"})
		}
	}),
	holds("ARepeatResumesAStalledTurnAndFencesItsHolder", func(w *world) {
		w.ok(converse(w.ctx, w.a, w.request("earlier")))
		request := w.keyed("pay")
		request.Delta = countOnce()
		stalled := w.begin(w.a, request)
		w.ok(errOf(stalled.Commit(ss.Step{Events: []*ss.Event{calls("c")}, Checkpoint: []byte(`{"at":1}`)})))
		resumed := w.begin(w.later(), request)
		w.equal("resumed turn",
			[]any{stalled.Resumed(), resumed.Resumed(), resumed.InvocationID(), string(resumed.Checkpoint())},
			[]any{false, true, stalled.InvocationID(), `{"at":1}`})
		w.equal("its events", describe(resumed.Events()), []string{"pay", "call c"})
		w.equal("its window", describe(resumed.Window()), []string{"earlier", "re earlier"})
		w.fails(errOf(stalled.Commit(step(answers("c")))), ss.ErrLeaseLost)
		w.end(resumed, ss.Completed, answers("c"), says("bot", "paid"))
		w.hasLog("earlier", "re earlier", "pay", "call c", "result c", "paid")
		w.hasState(w.key, counted(1))
	}, OneTurnAtATime),
	holds("ARepeatResumesAFailedOrSuspendedTurn", func(w *world) {
		w.end(w.begin(w.a, w.keyed("hi")), ss.Suspended, calls("c"))
		failure := &ss.Event{Author: ss.SystemAuthor, ErrorCode: "MODEL"}
		w.end(w.begin(w.b, w.keyed("hi")), ss.Failed, answers("c"), failure)
		w.end(w.begin(w.a, w.keyed("hi")), ss.Completed, says("bot", "done"))
		w.hasLog("hi", "call c", "result c", "MODEL", "done")
		w.replays(w.b, w.keyed("hi"), "call c", "result c", "done")
	}),
	holds("ACancelledTurnOnlyReplays", func(w *world) {
		w.end(w.begin(w.a, w.keyed("hi")), ss.Cancelled, calls("c"))
		w.replays(w.b, w.keyed("hi"), "call c", "closed c", ss.CodeCancelled)
	}),
	holds("ATurnThatAnotherFollowedOnlyReplays", func(w *world) {
		w.end(w.begin(w.a, w.keyed("hi")), ss.Suspended, calls("c"))
		w.begin(w.a, w.request("next"))
		w.replays(w.a, w.keyed("hi"), "call c", "closed c", ss.CodeInterrupted)
	}),
	holds("AKeyIsBoundToItsRequestAndSession", func(w *world) {
		request := w.keyed("hi")
		request.Delta = ss.Delta{set("a", `{"x":1,"y":2}`), add("n", 1), set("temp:token", "1")}
		w.ok(converse(w.ctx, w.a, request))
		same := w.keyed("hi")
		same.Delta = ss.Delta{set("temp:token", "2"), add("n", 1), set("a", `{ "y":2, "x":1 }`)}
		w.replays(w.b, same, "re hi")
		otherText, otherOps := w.keyed("bye"), w.keyed("hi")
		otherText.Delta, otherOps.Delta = request.Delta, ss.Delta{request.Delta[0], add("n", 2)}
		for _, other := range []ss.TurnRequest{otherText, otherOps, w.keyed("hi")} {
			w.fails(converse(w.ctx, w.b, other), ss.ErrKeyReused)
		}
		w.hasLog("hi", "re hi")
		otherText.Session = w.session("another")
		w.ok(converse(w.ctx, w.b, otherText))
	}),
	holds("RacingRepeatsRunOneTurn", func(w *world) {
		w.oneRuns(race(6, func(i int) error { return converse(w.ctx, w.either(i), w.keyed("hi")) }))
	}, RetriesRepeatNothing),
	holds("RacingRepeatsResumeOnce", func(w *world) {
		w.end(w.begin(w.a, w.keyed("hi")), ss.Suspended)
		w.oneRuns(race(6, func(i int) error { return converse(w.ctx, w.either(i), w.keyed("hi")) }))
	}, RetriesRepeatNothing),
}

func (w *world) keyed(text string) ss.TurnRequest {
	request := w.request(text)
	request.IdempotencyKey = "key"
	return request
}

func (w *world) replays(on *instance, request ss.TurnRequest, want ...string) {
	w.Helper()
	var seen []*ss.Event
	request.Replay = func(event *ss.Event) error {
		seen = append(seen, event)
		return nil
	}
	w.fails(converse(w.ctx, on, request), ss.ErrReplayed)
	w.equal("replayed", describe(seen), want)
}

func (w *world) oneRuns(errs []error) {
	w.Helper()
	w.equal("errors, replays aside", slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, ss.ErrReplayed) }), []error{nil})
	w.hasLog("hi", "re hi")
}
