package agent_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// payAndQuote has the model call a tool that lasts until its turn is stopped, and then a quick one.
// The channel is closed when the quick one returns.
func (r *rig) payAndQuote() <-chan struct{} {
	quoted := make(chan struct{})
	r.tool("pay", func(ctx context.Context, _ *agent.Call) (any, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	r.tool("quote", func(context.Context, *agent.Call) (any, error) {
		defer close(quoted)
		return 12, nil
	})
	r.script(calling("pay", "quote"))
	return quoted
}

func (r *rig) inBackground(ctx context.Context, request agent.Request) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := r.try(ctx, request)
		ended <- err
	}()
	return ended
}

func TestAQuickCallKeepsItsResultAfterACancel(t *testing.T) {
	for _, from := range []string{"the same instance", "another instance"} {
		t.Run(from, func(t *testing.T) {
			onEveryStore(t, func(r *rig) {
				quoted := r.payAndQuote()
				canceller := r.runner.Store
				if from == "another instance" {
					canceller = r.newStore()
				}
				ended := r.inBackground(r.Context(), ask("buy"))
				<-quoted
				cancelled, err := canceller.Cancel(r.Context(), session)
				r.equal("the cancel", []any{cancelled, err}, []any{true, nil})
				r.wantLog("user: buy", "bot: pay(), quote()", `bot: quote={"result":12}`, "bot: pay interrupted", sessionstore.SystemAuthor+": CANCELLED")
				r.equal("the turn knows", errors.Is(<-ended, sessionstore.ErrCancelled), true)

				r.run(ask("and now?"))
				r.wantIn(describe(r.lastRequest().Contents[2]), `pay interrupted, quote={"result":12}`)
			})
		})
	}
}

// A pluggedIn backend fails every call once its plug is pulled, as a killed process makes none.
type pluggedIn struct {
	backend.Backend
	pulled atomic.Bool
}

var errKilled = errors.New("the process is gone")

func (p *pluggedIn) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	if p.pulled.Load() {
		return nil, errKilled
	}
	return p.Backend.Commit(ctx, writes)
}

func TestAQuickCallKeepsItsResultAfterAKill(t *testing.T) {
	inBubble(t, func(r *rig) {
		quoted := r.payAndQuote()
		doomed := &pluggedIn{Backend: r.backend}
		r.runner.Store = sessionstore.New(doomed, sessionstore.Options{})
		ctx, kill := context.WithCancel(r.Context())
		ended := r.inBackground(ctx, ask("buy"))
		<-quoted
		time.Sleep(time.Second)
		doomed.pulled.Store(true)
		kill()
		<-ended

		r.runner.Store = r.newStore()
		r.run(ask("buy"))
		r.wantHistory("buy", "pay(), quote()", `pay interrupted, quote={"result":12}`)
	})
}

// The test above holds how soon the result is stored, which needs a fake clock. This one waits until it is.
func TestAQuickCallsStoredResultOutlivesAKillOnEveryStore(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		quoted := r.payAndQuote()
		doomed := &pluggedIn{Backend: r.backend}
		r.runner.Store = sessionstore.New(doomed, sessionstore.Options{Lease: 5 * time.Second})
		ctx, kill := context.WithCancel(r.Context())
		defer kill()
		ended := r.inBackground(ctx, ask("buy"))
		<-quoted
		for !strings.Contains(toJSON(r.stored().Events), `"result":12`) {
			select {
			case err := <-ended:
				r.Fatalf("the turn ended before it stored the quick result: %v", err)
			case <-time.After(100 * time.Millisecond):
			}
		}
		doomed.pulled.Store(true)
		kill()
		<-ended

		r.runner.Store = r.newStore()
		r.run(ask("buy"))
		r.wantHistory("buy", "pay(), quote()", `pay interrupted, quote={"result":12}`)
	})
}

func TestACancelEndsATurnThatNeverHandsInItsResults(t *testing.T) {
	inBubble(t, func(r *rig) {
		quoted := r.payAndQuote()
		doomed := &pluggedIn{Backend: r.backend}
		r.runner.Store = sessionstore.New(doomed, sessionstore.Options{})
		ended := r.inBackground(r.Context(), ask("buy"))
		<-quoted
		doomed.pulled.Store(true)
		cancelled, err := r.newStore().Cancel(r.Context(), session)
		r.equal("the cancel", []any{cancelled, err}, []any{true, nil})
		r.wantLog("user: buy", "bot: pay(), quote()", "bot: pay interrupted, quote interrupted", sessionstore.SystemAuthor+": CANCELLED")
		<-ended
	})
}

func TestResultsThatAreStoredApartStillActInOrder(t *testing.T) {
	inBubble(t, func(r *rig) {
		after := func(delay time.Duration, target string, touch bool) {
			r.tool("to_"+target, func(_ context.Context, call *agent.Call) (any, error) {
				time.Sleep(delay)
				call.Actions.TransferToAgent = target
				if !touch {
					return target, nil
				}
				return target, call.State.Append("order", target)
			})
		}
		after(2*time.Second, "a", true)
		after(5*time.Second, "b", true)
		after(0, "c", false)
		r.bot.SubAgents = []agent.Agent{r.llm("a"), r.llm("b"), r.llm("c")}
		r.script(calling("to_a", "to_b", "to_c"))
		ended := r.inBackground(r.Context(), ask("go"))

		time.Sleep(3 * time.Second)
		synctest.Wait()
		r.wantState(`{"order":["a"]}`)
		r.equal("a slow result is stored early", strings.Contains(toJSON(r.stored().Events), `"result":"b"`), false)
		r.equal("the turn's end", <-ended, nil)
		r.wantLog("user: go", "bot: to_a(), to_b(), to_c()",
			`bot: to_c={"result":"c"}`, `bot: to_a={"result":"a"}`, `bot: to_b={"result":"b"}`, "c: done")
		r.wantState(`{"order":["a","b"]}`)
	})
}

// lastWordAfter gives the bot a tool whose result, its own name, is the agent's answer.
func (r *rig) lastWordAfter(name string, delay time.Duration) {
	r.tool(name, func(_ context.Context, call *agent.Call) (any, error) {
		time.Sleep(delay)
		call.Actions.SkipSummarization = true
		return name, nil
	})
}

func TestAnAnswerThatWasStoredEarlyOutlivesAResume(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.payAndQuote()
		r.lastWordAfter("final", 0)
		r.bot.OutputKey = "out"
		r.script(calling("pay", "final", "quote"))
		ctx, release := context.WithTimeout(r.Context(), time.Second)
		defer release()
		<-r.inBackground(ctx, ask("go"))
		r.wantEvents(r.run(ask("go")), "bot: pay(), final(), quote()", `bot: final={"result":"final"}, quote={"result":12}`, "bot: pay interrupted")
		r.wantState(`{"out":"final"}`)
	})
}

func TestTheLastCallHasTheLastWordWhicheverIsStoredLast(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.lastWordAfter("first", time.Second)
		r.lastWordAfter("second", 0)
		r.runner.Agent = r.llm("outer", agent.AsTool(r.bot))
		r.script(calling(`bot {"request":"go"}`), calling("first", "second"))
		r.run(ask("go"))
		r.wantHistory("go", "bot()", `bot={"result":"second"}`)
	})
}

func TestAnAnswerBesideALoopsExitOutlivesAResume(t *testing.T) {
	for name, exitDelay := range map[string]time.Duration{"in one event": 0, "in a later event": 500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.payAndQuote()
				r.lastWordAfter("final", 0)
				r.tool("exit", func(_ context.Context, call *agent.Call) (any, error) {
					time.Sleep(exitDelay)
					call.Actions.SkipSummarization = true
					call.Actions.Escalate = true
					return "left", nil
				})
				r.bot.OutputKey = "out"
				r.script(calling("pay", "final", "exit"))
				ctx, release := context.WithTimeout(r.Context(), time.Second)
				defer release()
				<-r.inBackground(ctx, ask("go"))
				r.run(ask("go"))
				r.wantState(`{"out":"final"}`)
			})
		})
	}
}
