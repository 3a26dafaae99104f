package functions_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore/backend"
)

func TestSecondMessageWaitsAndSeesTheFirst(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		first := w.startSlow(a.API)
		second := later(func() apitest.Response { return b.Say(chat, "make it Wednesday") })
		for _, api := range []instance{a, w.start()} {
			refused := api.Say(chat, "now", `"onBusy":"reject"`).Fails(409, "session_busy", "busy")
			apitest.Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
		}
		impatient := w.start(func(s *setup) { s.MaxWait = 300 * time.Millisecond })
		impatient.Say(chat, "soon").Fails(409, "session_busy", "busy")
		w.release()
		apitest.Equal(t, "answers", first().Answer()+", "+second().Answer(), "done, heard make it Wednesday")
		apitest.Equal(t, "what the second turn saw", len(w.lastRequest().Contents), 5)
		apitest.Equal(t, "log", logOf(a.API), slowTurn+" user:make it Wednesday clerk:heard make it Wednesday")
	})
}

// A stalling backend holds every call while it is stalled, as a frozen instance does.
type stalling struct {
	backend.Backend
	stalled atomic.Bool
	wake    chan struct{}
}

func (s *stalling) wait() {
	if s.stalled.Load() {
		<-s.wake
	}
}

func (s *stalling) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	s.wait()
	return s.Backend.Load(ctx, query)
}

func (s *stalling) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	s.wait()
	return s.Backend.Commit(ctx, writes)
}

func TestStalledInstanceIsRefusedWhenItWakes(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		frozen := &stalling{wake: make(chan struct{})}
		a := w.start(func(s *setup) {
			s.Lease = time.Second
			s.wrap = func(b backend.Backend) backend.Backend { frozen.Backend = b; return frozen }
		})
		first := w.startSlow(a.Keyed("k"))
		frozen.stalled.Store(true)
		w.release()
		b := w.start()
		resumed := b.Keyed("k").Say(chat, "use slow")
		apitest.Equal(t, "the resume", apitest.Outline(resumed.Events()), "call:slow result:slow clerk:done")
		apitest.Contains(t, "the resume", resumed.Body, "interrupted, outcome unknown")
		close(frozen.wake)
		first().Fails(409, "lease_lost", "lost")
		apitest.Equal(t, "log", logOf(b.API), slowTurn)
		apitest.Equal(t, "state", stateOf(t, b.Session(chat)), "{}")
		apitest.Equal(t, "runs", w.ran("slow"), 1)
	})
}

func TestPatchDuringATurnKeepsBothWrites(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		turn := w.startSlow(a.API)
		b.Do("PATCH", chatPath, `{"stateDelta":{"parcel":"shipped"}}`).OK()
		w.release()
		apitest.Equal(t, "answer", turn().Answer(), "done")
		apitest.Equal(t, "state", stateOf(t, b.Session(chat)), `{"booked":true,"parcel":"shipped"}`)
		apitest.Equal(t, "log", logOf(b.API), "user:use slow call:slow state result:slow clerk:done")
	})
}

func TestRepeatReplaysAndRunsNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		ops := `"stateOps":[{"op":"add","key":"app:turns","value":1}]`
		first := w.start().Keyed("k").Say(chat, "use order", ops, `"stateDelta":{"temp:token":1}`).OK()
		b := w.start()
		b.Say(chat, "hi").OK()
		apitest.Equal(t, "the replay", b.Keyed("k").Say(chat, "use order", ops, `"stateDelta":{"temp:token":2}`).Body, first.Body)
		b.Keyed("k").Say(chat, "use order twice", ops).Fails(422, "idempotency_key_reused", "different")
		b.Keyed("k").Say(chat, "use order").Fails(422, "idempotency_key_reused", "different")
		apitest.Equal(t, "log", logOf(b.API), "user:use order call:order result:order clerk:done user:hi clerk:heard hi")
		apitest.Equal(t, "state", stateOf(t, b.Session(chat)), `{"app:turns":1,"orders":1}`)
		apitest.Equal(t, "runs", w.ran("order"), 1)
	})
}

func TestRepeatFollowsARunningTurn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a := w.start()
		first := w.startSlow(a.Keyed("k"))
		var followers []*liveStream
		for _, api := range []instance{a, w.start()} {
			follower := openStream(t, api.Keyed("k"), "POST", "/run_sse", apitest.RunBody(chat, "use slow", `"onBusy":"reject"`))
			follower.readUntil("functionCall")
			followers = append(followers, follower)
		}
		w.release()
		want := apitest.Outline(first().Events())
		for _, follower := range followers {
			apitest.Equal(t, "followed", apitest.Outline(follower.finish().Events()), want)
		}
		apitest.Equal(t, "runs", w.ran("slow"), 1)
	})
}

func TestCancelFromAnotherInstance(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		turn := w.startSlow(a.Keyed("k"))
		apitest.Equal(t, "cancel", b.Do("POST", chatPath+"/cancel", "").OK().Body, `{"cancelled":true}`)
		const want = "call:slow result:slow !CANCELLED"
		apitest.Equal(t, "the turn", apitest.Outline(turn().Events()), want)
		apitest.Equal(t, "a repeat", apitest.Outline(b.Keyed("k").Say(chat, "use slow").Events()), want)
		apitest.Equal(t, "cancel again", b.Do("POST", chatPath+"/cancel", "").OK().Body, `{"cancelled":false}`)
		apitest.Equal(t, "the next turn", b.Say(chat, "hi").Answer(), "heard hi")
	})
}

func TestDeleteStopsARunningTurn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		turn := w.startSlow(a.API)
		b.Do("DELETE", chatPath, "").OK()
		b.Say(chat, "hi").OK()
		turn().Fails(404, "session_not_found", "s1")
		apitest.Equal(t, "log", logOf(b.API), "user:hi clerk:heard hi")
	})
}

func TestEachCommitOfATurnSurvivesAFault(t *testing.T) {
	t.Parallel()
	w := onFirestore(t)
	api, turns := w.start(), 0
	for _, failure := range []proxy.Failure{proxy.Refuse, proxy.LoseReply} {
		for commit := range 4 {
			remove := w.cloud.Proxy.Inject(proxy.Fault{Method: "Commit", Fail: failure, Skip: commit, Times: 1})
			response := api.Say(chat, "use order", `"stateOps":[{"op":"add","key":"app:n","value":1},{"op":"add","key":"user:n","value":1}]`)
			remove()
			turns++
			apitest.Equal(t, "events", apitest.Outline(response.Events()), "call:order result:order clerk:done")
		}
	}
	session := api.Session(chat)
	apitest.Equal(t, "state", stateOf(t, session), fmt.Sprintf(`{"app:n":%d,"orders":%[1]d,"user:n":%[1]d}`, turns))
	apitest.Equal(t, "events", len(session.Events), 4*turns)
	apitest.Equal(t, "runs", w.ran("order"), turns)
}

func TestLastingOutageIs503(t *testing.T) {
	t.Parallel()
	w := onFirestore(t)
	api := w.start()
	end := w.cloud.Proxy.Inject(proxy.Fault{Fail: proxy.Refuse})
	refused := api.Keyed("k").Say(chat, "hi").Fails(503, "unavailable", "again")
	apitest.Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "2")
	end()
	apitest.Equal(t, "the retry", api.Keyed("k").Say(chat, "hi").Answer(), "heard hi")
}

func TestDoubleSendIsOneTurn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start()
		var sends []func() apitest.Response
		for _, api := range []instance{a, a, a, b, b, b} {
			sends = append(sends, later(func() apitest.Response { return api.Keyed("k").Say(chat, "use order", `"onBusy":"reject"`) }))
		}
		for _, response := range sends {
			apitest.Equal(t, "events", apitest.Outline(response().Events()), "call:order result:order clerk:done")
		}
		apitest.Equal(t, "runs", w.ran("order"), 1)
	})
}
