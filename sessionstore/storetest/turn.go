package storetest

import (
	"context"
	"time"

	"google.golang.org/genai"

	ss "github.com/hearth/hearth/sessionstore"
)

// shortLease makes a turn look at its lease several times a second.
const shortLease = 600 * time.Millisecond

var turnRules = []rule{
	holds("ATurnStoresItsStepsAndTheNextSeesThem", func(w *world) {
		request := w.request("one")
		request.InitialState, request.Delta = parseState(counted(10)), countOnce()
		turn := w.begin(w.a, request)
		w.equal("the turn's state", texts(turn.State()), texts(parseState(counted(11))))
		w.commit(turn, calls("c"))
		w.hasLog("one", "call c")
		w.end(turn, ss.Completed, answers("c"), says("bot", "done", countOnce()...))
		w.fails(turn.Context().Err(), context.Canceled)
		w.equal("a commit after the end fails", errOf(turn.Commit(step(patch()))) != nil, true)
		for _, event := range w.get(w.key).Events {
			w.equal("invocation", event.InvocationID, turn.InvocationID())
		}
		next := w.begin(w.b, request)
		w.equal("window", describe(next.Window()), []string{"one", "call c", "result c", "done"})
		w.hasState(w.key, counted(13))
	}),
	holds("BeginRefusesBadRequests", func(w *world) {
		for cause, spoil := range map[string]func(*ss.TurnRequest){
			"required":     func(r *ss.TurnRequest) { r.Message = nil },
			"role":         func(r *ss.TurnRequest) { r.Message.Role = genai.RoleModel },
			"parts is":     func(r *ss.TurnRequest) { r.Message.Parts = nil },
			"is null":      func(r *ss.TurnRequest) { r.Message.Parts[0] = nil },
			"is empty":     func(r *ss.TurnRequest) { r.Message.Parts[0].Text = "" },
			"functionCall": func(r *ss.TurnRequest) { r.Message.Parts = calls("c").Content.Parts },
			"no open call": func(r *ss.TurnRequest) { r.Message = answers("c").Content },
			"onBusy":       func(r *ss.TurnRequest) { r.OnBusy = "wait" },
			"window":       func(r *ss.TurnRequest) { r.Window = -1 },
			"cannot add":   func(r *ss.TurnRequest) { r.InitialState, r.Delta = parseState(`{"n":"a"}`), countOnce() },
		} {
			request := w.request("hi")
			spoil(&request)
			w.fails(errOf(w.a.Begin(w.ctx, request)), ss.ErrInvalid, cause)
		}
		w.equal("records", len(w.records(w.key.User)), 0)
		w.ok(converse(w.ctx, w.a, w.rejecting("hi")))
	}),
	holds("ARefusedStepLeavesTheTurnRunning", func(w *world) {
		turn := w.begin(w.a, w.request("hi"))
		w.commit(turn, patch(push("list", "1")))
		w.fails(errOf(turn.Commit(step(patch(push("list", "2")), patch(add("list", 1))))), ss.ErrInvalid)
		w.fails(errOf(turn.End(ss.Completed, step(patch(set("k", quoted(ss.MaxStateBytes)))))), ss.ErrTooLarge)
		w.fails(errOf(turn.End(ss.Completed, ss.Step{Checkpoint: []byte("{")})), ss.ErrInvalid, "checkpoint")
		w.end(turn, ss.Completed, says("bot", "sorry"))
		w.hasLog("hi", "patch", "sorry")
		w.hasState(w.key, `{"list":[1]}`)
	}),
	holds("AStepIsJudgedByTheStateAsItIsNow", func(w *world) {
		w.create(w.session("other"), `{"user:n":"text"}`)
		turn := w.begin(w.b, w.request("hi"))
		w.add(w.session("other"), patch(set("user:n", "1")))
		w.end(turn, ss.Completed, patch(add("user:n", 1)))
		w.hasState(w.key, `{"user:n":2}`)
	}),
	holds("AChangeFromOutsideJoinsARunningTurn", func(w *world) {
		turn := w.begin(w.b, w.request("hi"))
		w.commit(turn, calls("c"))
		w.add(w.key, patch(append(countOnce(), set("parcel", `"shipped"`))...))
		w.fails(errOf(w.a.Append(w.ctx, w.key, says("bot", "barging in"))), ss.ErrBusy)
		w.end(turn, ss.Completed, answers("c"), says("bot", "done", countOnce()...))
		w.hasLog("hi", "call c", "patch", "result c", "done")
		w.hasState(w.key, `{"parcel":"shipped","n":2,"user:n":2,"app:n":2}`)
	}, NoLostUpdates),
	holds("ALeaseIsRenewedWhileTheTurnWorks", func(w *world) {
		holder := w.instance(ss.Options{Lease: shortLease})
		turn := w.begin(holder, w.request("slow"))
		for range 3 {
			renewed := holder.nextCommit()
			w.advance(shortLease * 2 / 3)
			receive(w, renewed)
			w.fails(converse(w.ctx, w.b, w.rejecting("next")), ss.ErrBusy)
		}
		w.end(turn, ss.Completed, says("bot", "done"))
		w.hasLog("slow", "done")
	}, OneTurnAtATime),
	holds("AReplacedTurnIsFencedOutAndItsCallsClosed", func(w *world) {
		stalled := w.begin(w.a, w.request("pay"))
		w.commit(stalled, calls("c"))
		next := w.begin(w.later(), w.rejecting("paid?"))
		w.fails(errOf(stalled.Commit(step(answers("c"), patch(countOnce()...)))), ss.ErrLeaseLost)
		w.fails(context.Cause(stalled.Context()), ss.ErrLeaseLost)
		w.fails(errOf(stalled.End(ss.Completed, step(says("bot", "late")))), ss.ErrLeaseLost)
		w.end(next, ss.Completed, says("bot", "unknown"))
		w.hasLog("pay", "call c", "closed c", ss.CodeInterrupted, "paid?", "unknown")
		w.hasState(w.key, `{}`)
	}, OneTurnAtATime),
	holds("ALapsedLeaseThatNobodyTookStillHolds", func(w *world) {
		turn := w.begin(w.a, w.request("hi"))
		w.advance(2 * lease)
		w.end(turn, ss.Completed, says("bot", "done"))
		w.hasLog("hi", "done")
	}),
	holds("ACallForTheClientOutlivesItsTurn", func(w *world) {
		approval := calls("approve")
		approval.LongRunningToolIDs = []string{"approve"}
		w.end(w.begin(w.a, w.request("refund")), ss.Completed, approval, calls("other"))
		w.ok(converse(w.ctx, w.b, w.request("meanwhile")))
		request := w.request("")
		request.Message = answers("approve").Content
		w.end(w.begin(w.b, request), ss.Completed)
		w.fails(errOf(w.a.Begin(w.ctx, request)), ss.ErrInvalid, "no open call")
		w.hasLog("refund", "call approve", "call other", "closed other", "meanwhile", "re meanwhile", "result approve")
	}),
	holds("CancelStopsATurnOnAnotherInstance", func(w *world) {
		turn := w.begin(w.instance(ss.Options{Lease: shortLease}), w.request("slow"))
		w.commit(turn, calls("c"))
		w.cancels(w.b, true)
		w.cancels(w.b, false)
		w.ok(converse(w.ctx, w.b, w.rejecting("next")))
		receive(w, turn.Context().Done())
		w.fails(context.Cause(turn.Context()), ss.ErrCancelled)
		w.fails(errOf(turn.Commit(step(answers("c")))), ss.ErrCancelled)
		w.hasLog("slow", "call c", "closed c", ss.CodeCancelled, "next", "re next")
	}),
	holds("ACancelledTurnDoesNotHoldUpItsOwnInstance", func(w *world) {
		turn := w.begin(w.a, w.request("slow"))
		w.cancels(w.a, true)
		w.ok(converse(w.ctx, w.a, w.request("next")))
		w.fails(context.Cause(turn.Context()), ss.ErrCancelled)
	}),
	holds("FollowYieldsATurnAsItRunsAndNoMore", func(w *world) {
		turn := w.begin(w.a, w.request("hi"))
		w.commit(turn, calls("c"))
		var seen []*ss.Event
		for event, err := range w.b.Follow(w.ctx, w.key, 1) {
			w.ok(err)
			seen = append(seen, event)
			switch len(seen) {
			case 1:
				w.commit(turn, answers("c"))
			case 2:
				w.end(turn, ss.Completed, says("bot", "done"))
				w.ok(converse(w.ctx, w.a, w.request("next")))
			}
		}
		w.equal("followed", describe(seen), []string{"call c", "result c", "done"})
		rest, err := w.follow(w.b, 3)
		w.ok(err)
		w.equal("with no turn running", rest, []string{"done", "next", "re next"})
		w.fails(errOf(w.follow(w.b, -1)), ss.ErrInvalid)
	}),
	holds("FollowEndsWhenTheTurnsLeaseLapses", func(w *world) {
		w.begin(w.a, w.request("hi"))
		seen, err := w.follow(w.later(), 0)
		w.ok(err)
		w.equal("followed", seen, []string{"hi"})
	}),
	holds("FollowReportsADelete", func(w *world) {
		w.begin(w.a, w.request("hi"))
		var last error
		for _, last = range w.b.Follow(w.ctx, w.key, 0) {
			w.ok(w.a.Delete(w.ctx, w.key))
		}
		w.fails(last, ss.ErrNotFound)
	}),
}

func (w *world) cancels(on *instance, want bool) {
	w.Helper()
	got, err := on.Cancel(w.ctx, w.key)
	w.ok(err)
	w.equal("there was a turn to cancel", got, want)
}

func (w *world) follow(on *instance, after int64) ([]string, error) {
	var events []*ss.Event
	for event, err := range on.Follow(w.ctx, w.key, after) {
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return describe(events), nil
}
