package agent_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

func ok(context.Context, *agent.Call) (any, error) { return "ok", nil }

func hang(ctx context.Context, _ *agent.Call) (any, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// wantFree checks that the session takes a turn without waiting for a lease to lapse.
func (r *rig) wantFree() {
	r.Helper()
	request := ask("next")
	request.OnBusy = sessionstore.Reject
	r.script()
	r.wantEvents(r.run(request), "bot: done")
}

func TestEachEventIsStoredBeforeItIsYielded(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("pay", ok)
		r.script(calling("pay"))
		for event, err := range r.runner.Run(r.Context(), ask("go")) {
			if err != nil {
				r.Fatal(err)
			}
			log := r.stored().Events
			r.equal("the last stored event", toJSON(log[len(log)-1]), toJSON(event))
		}
		r.wantLog("user: go", "bot: pay()", `bot: pay={"result":"ok"}`, "bot: done")
	})
}

func TestModelThatCallsToolsForEverStopsAtTheLimit(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.tool("spin", ok)
		r.runner.MaxModelCalls = 5
		r.model.Respond(func(context.Context, *scripted.Request) *scripted.Reply { return calling("spin") })
		r.wantEvents(r.fail(ask("go"), agent.ErrLimit, "5 model calls")[9:], `bot: spin={"result":"ok"}`, "system: LIMIT_EXCEEDED")
		r.fail(ask("go"), agent.ErrLimit)
		r.equal("model calls, with a repeat", r.model.Count(), 5)
		r.wantFree()
	})
}

func TestWindowIsCutBetweenTurns(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.runner.Summaries.Off = true
		r.tool("pay", ok)
		r.runner.Window = 5
		r.script(calling("pay"))
		r.run(ask("one"))
		r.run(ask("two"))
		r.wantHistory("one", "pay()", `pay={"result":"ok"}`, "done", "two")
		r.run(ask("three"))
		r.wantHistory("two", "done", "three")
		r.bot.OmitHistory = true
		r.run(ask("four"))
		r.wantHistory("four")
	})
}

func TestRepeatResumesAfterAModelFailureAndThenReplays(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		payments := 0
		r.tool("pay", func(context.Context, *agent.Call) (any, error) {
			r.model.Inject(scripted.Fault{Status: http.StatusTooManyRequests, Times: 1})
			payments++
			return "ok", nil
		})
		r.script(calling("pay"))
		request := ask("go")
		request.Delta.Add("app:turns", 1)
		_, err := r.try(r.Context(), request)
		if failure, ok := errors.AsType[*agent.ModelError](err); !ok || failure.Status != http.StatusTooManyRequests {
			r.Fatalf("got %v, want a ModelError with status 429", err)
		}
		for range 2 {
			r.runner.Store = r.newStore()
			r.wantEvents(r.run(request), "bot: pay()", `bot: pay={"result":"ok"}`, "bot: done")
		}
		r.equal("payments and model calls", []int{payments, r.model.Count()}, []int{1, 3})
		r.wantState(`{"app:turns":1}`)
		request.Message = agent.Text("something else")
		r.fail(request, sessionstore.ErrKeyReused)
	})
}

func TestOnlyAMessageThatTheModelRejectedIsLeftOutOfLaterTurns(t *testing.T) {
	inBubble(t, func(r *rig) {
		failWith := func(status int, text string) {
			r.model.Inject(scripted.Fault{Status: status})
			r.fail(ask(text), nil, fmt.Sprint(status))
			r.model.ClearFaults()
		}
		for _, status := range []int{http.StatusBadRequest, http.StatusServiceUnavailable, http.StatusRequestEntityTooLarge} {
			failWith(status, fmt.Sprint(status))
		}
		failWith(http.StatusBadRequest, "taken in the end")
		r.run(ask("taken in the end"))
		r.wantFree()
		r.wantHistory("503", "taken in the end", "done", "next")
	})
}

func TestTimeLimitEndsTheTurnAndKeepsFinishedResults(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("hang", hang)
		r.tool("pay", ok)
		r.script(calling("hang", "pay"))
		start := time.Now()
		r.wantEvents(r.fail(ask("go"), agent.ErrLimit, "5m"), "bot: hang(), pay()", `bot: pay={"result":"ok"}`, "system: LIMIT_EXCEEDED")
		r.equal("the turn's time", time.Since(start), 5*time.Minute)
		r.wantFree()
		r.wantHistory("go", "hang(), pay()", `hang interrupted, pay={"result":"ok"}`, "next")
	})
}

func TestToolThatIgnoresItsContextCannotHoldOrChangeTheSession(t *testing.T) {
	inBubble(t, func(r *rig) {
		release := make(chan struct{})
		r.tool("deaf", func(_ context.Context, call *agent.Call) (any, error) {
			<-release
			return "late", call.State.Set("late", true)
		})
		r.script(calling("deaf"))
		r.fail(ask("go"), agent.ErrLimit)
		r.wantFree()
		close(release)
		synctest.Wait()
		r.wantLog("user: go", "bot: deaf()", "system: LIMIT_EXCEEDED", "bot: deaf interrupted", "user: next", "bot: done")
		r.wantState(`{}`)
	})
}

func TestBreakingOutCancelsTheTurnForGood(t *testing.T) {
	for name, test := range map[string]struct {
		reply *scripted.Reply
		want  []string
	}{
		"at a call":  {calling("pay"), []string{"bot: pay()", "bot: pay interrupted", "system: CANCELLED"}},
		"mid-stream": {&scripted.Reply{Text: "a long answer"}, []string{"system: CANCELLED"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.tool("pay", func(context.Context, *agent.Call) (any, error) {
					r.Error("the tool ran")
					return nil, nil
				}, agent.Idempotent())
				r.script(test.reply)
				request := ask("go")
				request.Stream = true
				for range r.runner.Run(r.Context(), request) {
					break
				}
				r.wantEvents(r.run(request), test.want...)
				r.wantFree()
			})
		})
	}
}

func TestPanicInTheCallersLoopFreesTheSession(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("hang", hang)
		r.script(calling("hang"))
		func() {
			defer func() { r.equal("the panic", recover(), "mine") }()
			for range r.runner.Run(r.Context(), ask("go")) {
				panic("mine")
			}
		}()
		r.wantFree()
	})
}

func TestEndOfTheContextLeavesTheTurnToResumeWithOnlyIdempotentCalls(t *testing.T) {
	inBubble(t, func(r *rig) {
		var keys []string
		r.tool("pay", hang)
		r.tool("look", func(ctx context.Context, call *agent.Call) (any, error) {
			keys = append(keys, call.Key)
			if len(keys) == 1 {
				return hang(ctx, call)
			}
			return "ok", nil
		}, agent.Idempotent())
		r.script(calling("pay", "look"))
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if _, err := r.try(ctx, ask("go")); !errors.Is(err, context.DeadlineExceeded) {
			r.Fatalf("got %v, want the context's error", err)
		}
		start := time.Now()
		r.wantEvents(r.run(ask("go")), "bot: pay(), look()", `bot: pay interrupted, look={"result":"ok"}`, "bot: done")
		r.equal("the wait for the lease", time.Since(start), time.Duration(0))
		r.equal("the call's keys", keys, []string{keys[0], keys[0]})
	})
}

func TestSuspendLeavesNoCallInDoubt(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("pay", func(context.Context, *agent.Call) (any, error) {
			time.Sleep(time.Second)
			return "ok", nil
		})
		r.model.Inject(scripted.Fault{Delay: time.Second})
		r.script(calling("pay"), calling("pay"))
		suspendedAfter := func(delay time.Duration) []*sessionstore.Event {
			request, suspend := ask("go"), make(chan struct{})
			request.Suspend = suspend
			time.AfterFunc(delay, func() { close(suspend) })
			return r.fail(request, agent.ErrSuspended)
		}
		r.wantEvents(suspendedAfter(500 * time.Millisecond))
		r.wantEvents(suspendedAfter(1500*time.Millisecond), "bot: pay()", `bot: pay={"result":"ok"}`)
		r.run(ask("go"))
		r.wantLog("user: go", "bot: pay()", `bot: pay={"result":"ok"}`, "bot: done")
	})
}

func TestCancelFromAnotherInstanceStopsTheTurn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("hang", hang)
		r.script(calling("hang"))
		time.AfterFunc(time.Minute, func() {
			if found, err := r.newStore().Cancel(r.Context(), session); !found || err != nil {
				r.Errorf("Cancel gave %t, %v", found, err)
			}
		})
		start := time.Now()
		r.wantEvents(r.fail(ask("go"), sessionstore.ErrCancelled), "bot: hang()", "bot: hang interrupted", "system: CANCELLED")
		if took := time.Since(start) - time.Minute; took > time.Second {
			r.Errorf("the turn went on for %v", took)
		}
		r.wantFree()
	})
}
