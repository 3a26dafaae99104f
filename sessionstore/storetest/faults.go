package storetest

import (
	"fmt"
	"maps"
	"slices"

	ss "github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

var faultRules = []rule{
	holds("AnErrorBeforeTheCommitIsRetried", underFault(func(*world, commitFunc) commitFunc { return nil })),
	holds("ALostReplyIsRecognised", underFault(func(w *world, send commitFunc) commitFunc {
		w.ok(errOf(send()))
		return nil
	})),
	holds("ACommitThatLandsAfterItsRetryBeganCountsOnce",
		underFault(func(_ *world, send commitFunc) commitFunc { return send }), RetriesRepeatNothing),
	holds("ASessionThatIsMadeAgainAfterALostReplyHasANewIncarnation", func(w *world) {
		key := w.session("twice")
		incarnation := func() string {
			incarnation, _, err := w.b.Finish(w.ctx, key)
			w.ok(err)
			return incarnation
		}
		var first string
		w.a.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
			if n > 0 {
				return send()
			}
			w.ok(errOf(send()))
			first = incarnation()
			w.ok(w.b.Delete(w.ctx, key))
			return nil, backend.ErrUnavailable
		})
		w.ok(errOf(w.a.Create(w.ctx, key, ss.Seed{})))
		w.equal("the incarnation is the same", incarnation() == first, false)
	}),
	holds("ALostReplyIsRecognisedBehindLaterEvents", func(w *world) {
		turn := w.begin(w.a, w.request("hi"))
		w.a.intercept(func(_ int, send commitFunc) ([]backend.Version, error) {
			w.ok(errOf(send()))
			w.end(w.begin(w.b, w.request("next")), ss.Completed, dialogue(120)...)
			return nil, backend.ErrUnavailable
		})
		stored, err := turn.End(ss.Completed, step(says("bot", "done", countOnce()...)))
		w.ok(err)
		w.equal("seq", stored[0].Seq, int64(2))
		w.hasState(w.key, counted(1))
	}),
}

// A fault decides what becomes of a commit that is reported as unanswered. It
// may return it, to be delivered just ahead of the next one.
type fault func(w *world, send commitFunc) (late commitFunc)

// underFault tries every kind of write, with the fault at each of its commits in turn.
func underFault(f fault) func(*world) {
	return func(w *world) {
		for _, kind := range slices.Sorted(maps.Keys(writeKinds)) {
			for at := range max(commitsOf[kind], 1) {
				w.run(fmt.Sprint(kind, at), func(w *world) {
					write, check := writeKinds[kind](w)
					var late commitFunc
					commits := 0
					w.a.intercept(func(n int, send commitFunc) ([]backend.Version, error) {
						commits++
						if n == at {
							late = f(w, send)
							return nil, backend.ErrUnavailable
						}
						if n == at+1 && late != nil {
							w.ok(errOf(late()))
						}
						return send()
					})
					write()
					w.a.hook.Store(nil)
					w.equal("the fault struck", commits > at, true)
					check()
				})
			}
		}
	}
}

// commitsOf lists the kinds of write that take more than one commit.
var commitsOf = map[string]int{"Import": 3, "LargeFirstMessage": 3, "LongDelete": 2}

// writeKinds prepare a write through instance a, and a check that it took effect once.
var writeKinds = map[string]func(w *world) (write, check func()){
	"Create": func(w *world) (write, check func()) {
		return func() { w.create(w.key, counted(1)) }, func() { w.hasState(w.key, counted(1)) }
	},
	"Import": func(w *world) (write, check func()) {
		seed := longImport()
		seed.Events = append(seed.Events, calls("c"))
		want := append(describe(seed.Events), "closed c")
		return func() {
			created, err := w.a.Create(w.ctx, w.key, seed)
			w.ok(err)
			w.equal("returned events", describe(created.Events), want)
		}, w.expects(`{"n":30,"user:v":1}`, want...)
	},
	"Append": func(w *world) (write, check func()) {
		w.create(w.key, `{}`)
		w.add(w.key, patch(countOnce()...))
		return func() { w.equal("seq", w.add(w.key, patch(countOnce()...)).Seq, int64(2)) }, w.expects(counted(2), "patch", "patch")
	},
	"AppendWithID": func(w *world) (write, check func()) {
		w.create(w.key, `{}`)
		return func() { w.add(w.key, withID("id", patch(countOnce()...))) }, w.expects(counted(1), "patch")
	},
	"BeginAndCreate": func(w *world) (write, check func()) {
		return w.beginsOnce(w.request("hi"), "hi")
	},
	"BeginAfterACrash": func(w *world) (write, check func()) {
		w.end(w.begin(w.b, w.request("pay")), ss.Suspended, calls("c"))
		return w.beginsOnce(w.keyed("hi"), "pay", "call c", "closed c", ss.CodeInterrupted, "hi")
	},
	"LargeFirstMessage": func(w *world) (write, check func()) {
		text := filler("first", overOneCommit)
		return w.beginsOnce(w.request(text), text)
	},
	"Resume": func(w *world) (write, check func()) {
		request := w.keyed("hi")
		request.Delta = countOnce()
		w.end(w.begin(w.b, request), ss.Suspended)
		return w.beginsOnce(request, "hi")
	},
	"Commit": func(w *world) (write, check func()) {
		turn := w.begin(w.a, w.request("hi"))
		return func() { w.commit(turn, calls("c"), patch(countOnce()...)) }, func() {
			w.end(turn, ss.Completed, answers("c"))
			w.equal("the turn's events", describe(turn.Events()), describe(w.get(w.key).Events))
			w.expects(counted(1), "hi", "call c", "patch", "result c")()
		}
	},
	"Checkpoint": func(w *world) (write, check func()) {
		turn := w.begin(w.a, w.keyed("hi"))
		return func() { w.ok(errOf(turn.Commit(ss.Step{Checkpoint: []byte("7")}))) }, func() {
			w.equal("checkpoint", string(w.begin(w.later(), w.keyed("hi")).Checkpoint()), "7")
		}
	},
	"End": func(w *world) (write, check func()) {
		turn := w.begin(w.a, w.request("hi"))
		return func() { w.end(turn, ss.Completed, says("bot", "done", countOnce()...)) }, w.expectsFree(counted(1), "hi", "done")
	},
	"EndWithNoEvent": func(w *world) (write, check func()) {
		turn := w.begin(w.a, w.request("hi"))
		return func() { w.end(turn, ss.Completed) }, w.expectsFree(`{}`, "hi")
	},
	"Cancel": func(w *world) (write, check func()) {
		w.begin(w.instance(ss.Options{}), w.request("hi"))
		return func() { w.cancels(w.a, true) }, w.expectsFree(`{}`, "hi", ss.CodeCancelled)
	},
	"Delete": func(w *world) (write, check func()) {
		w.ok(converse(w.ctx, w.b, w.keyed("hi")))
		return w.deletesAll()
	},
	"LongDelete": func(w *world) (write, check func()) {
		w.createWithManyRecords()
		return w.deletesAll()
	},
}

func (w *world) expects(state string, log ...string) func() {
	return func() {
		w.hasLog(log...)
		w.hasState(w.key, state)
	}
}

func (w *world) expectsFree(state string, log ...string) func() {
	return func() {
		w.expects(state, log...)()
		w.ok(converse(w.ctx, w.b, w.rejecting("next")))
	}
}

func (w *world) beginsOnce(request ss.TurnRequest, log ...string) (write, check func()) {
	var turn *ss.Turn
	request.Delta = countOnce()
	return func() { turn = w.begin(w.a, request) }, func() {
		w.end(turn, ss.Completed, says("bot", "done"))
		w.expects(counted(1), append(log, "done")...)()
	}
}

func (w *world) deletesAll() (write, check func()) {
	return func() { w.ok(w.a.Delete(w.ctx, w.key)) }, func() { w.equal("records", len(w.records(w.key.User)), 0) }
}
