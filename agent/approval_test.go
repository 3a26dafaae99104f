package agent_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/sessionstore"
)

// A flakySet is a set of tools that calls trouble, if that is set, before it lists them.
type flakySet struct {
	agent.Tool
	trouble func(ctx context.Context) error
	// missing makes the list empty, as that of an optional server that is down.
	missing bool
}

func (f *flakySet) Functions(ctx context.Context, turn *agent.Turn) ([]*agent.Function, error) {
	if f.trouble != nil {
		if err := f.trouble(ctx); err != nil {
			return nil, err
		}
	}
	if f.missing {
		return nil, nil
	}
	return f.Tool.Functions(ctx, turn)
}

var errListing = errors.New("the tools cannot be listed")

func failListing(context.Context) error { return errListing }

func (r *rig) flakyRefunds() (*flakySet, *atomic.Int32) {
	runs := r.refunds()
	set := &flakySet{Tool: r.bot.Tools[0]}
	r.bot.Tools = []agent.Tool{set}
	return set, runs
}

// rewindBefore returns the rewind's own event, with which it can be undone.
func (r *rig) rewindBefore(event *sessionstore.Event) *sessionstore.Event {
	r.Helper()
	rewind, err := r.newStore().Rewind(r.Context(), session, event.InvocationID)
	if err != nil {
		r.Fatal(err)
	}
	return rewind
}

func TestAnApprovedCallThatNeverStartedRunsOnARetry(t *testing.T) {
	retries := map[string]func(*rig, *agent.Request){
		"with the same key":  func(*rig, *agent.Request) {},
		"as a fresh answer":  func(_ *rig, approval *agent.Request) { approval.IdempotencyKey = "" },
		"after another turn": func(r *rig, approval *agent.Request) { approval.IdempotencyKey = r.run(ask("hello"))[0].ID },
	}
	for name, prepare := range retries {
		t.Run(name, func(t *testing.T) {
			onEveryStore(t, func(r *rig) {
				set, runs := r.flakyRefunds()
				r.script(calling("refund"))
				approval := reply(agent.Approve(questions(r.run(ask("refund me")))[0], true))
				approval.IdempotencyKey = "k"

				set.trouble = failListing
				r.fail(approval, errListing)
				set.trouble, set.missing = nil, true
				r.fail(approval, nil, `"refund" is not available now`)
				set.missing = false

				r.runner.Store = r.newStore()
				prepare(r, &approval)
				r.equal("runs before the retry", runs.Load(), int32(0))
				r.wantEvents(r.run(approval), `bot: refund={"result":1}`, "bot: done")
				r.equal("the log speaks of doubt", strings.Contains(toJSON(r.stored().Events), "outcome unknown"), false)
				approval.IdempotencyKey = ""
				r.fail(approval, sessionstore.ErrInvalid, "no open call")
			})
		})
	}
}

// fullPool returns an instance's room, with all that other users can take of it taken.
func fullPool(ctx context.Context) *membudget.Pool {
	limit := debug.SetMemoryLimit(400 << 20)
	pool := membudget.NewPool()
	debug.SetMemoryLimit(limit)
	for user := 0; ; user++ {
		other, _ := pool.Open(ctx)
		_ = membudget.SetUser(other, fmt.Sprint("other ", user))
		if membudget.Claim(other, membudget.Body, membudget.FreeBytes+16<<10) != nil {
			return pool
		}
	}
}

func TestAnApprovedCallOutlivesAnOverloadedInstance(t *testing.T) {
	for _, key := range []string{"k", ""} {
		inBubble(t, func(r *rig) {
			runs := r.refunds()
			r.runner.Summaries.Off = true
			for i := range 12 {
				request := ask(fmt.Sprint(i))
				request.Message = agent.Text(strings.Repeat("word ", 12_000))
				r.run(request)
			}
			r.script(calling("refund"))
			approval := reply(agent.Approve(questions(r.run(ask("refund me")))[0], true))
			approval.IdempotencyKey = key

			crowded, release := fullPool(r.Context()).Open(r.Context())
			_, err := r.try(crowded, approval)
			release()
			r.equal("the instance is overloaded", errors.Is(err, membudget.ErrFull), true)
			r.wantEvents(r.run(approval), `bot: refund={"result":1}`, "bot: done")
			r.equal("runs", runs.Load(), int32(1))
		})
	}
}

func TestAnApprovedCallThatStartedNeverRunsAgain(t *testing.T) {
	for _, retryKey := range []string{"k", ""} {
		inBubble(t, func(r *rig) {
			ctx, disconnect := context.WithCancel(r.Context())
			runs := 0
			r.tool("refund", func(ctx context.Context, _ *agent.Call) (any, error) {
				runs++
				disconnect()
				return nil, ctx.Err()
			}, agent.RequireApproval())
			r.script(calling("refund"))
			approval := reply(agent.Approve(questions(r.run(ask("refund me")))[0], true))
			approval.IdempotencyKey = "k"
			_, err := r.try(ctx, approval)
			r.equal("the turn was cut short", errors.Is(err, context.Canceled), true)

			approval.IdempotencyKey = retryKey
			if retryKey == "" {
				r.fail(approval, sessionstore.ErrInvalid, "no open call")
			} else {
				r.wantEvents(r.run(approval), "bot: refund interrupted", "bot: done")
			}
			r.equal("runs", runs, 1)
		})
	}
}

func TestAFailedMessageOfSeveralAnswersCanBeSentAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		set, runs := r.flakyRefunds()
		r.script(calling("refund", "refund", "refund"))
		ids := questions(r.run(ask("refund three")))
		both := agent.Approve(ids[0], true)
		both.Parts = append(both.Parts, agent.Approve(ids[1], false).Parts...)
		set.trouble = failListing
		r.fail(reply(both), errListing)
		set.trouble = nil
		r.wantIn(toJSON(r.run(reply(both))), `"result":1`, "declined")
		r.wantEvents(r.run(reply(agent.Approve(ids[2], true))), `bot: refund={"result":2}`, "bot: done")
		r.equal("runs", runs.Load(), int32(2))
	})
}

func TestOnlyTheBranchThatNeverStartedIsAskedAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		set, runs := r.flakyRefunds()
		charging := make(chan struct{})
		r.tool("charge", func(ctx context.Context, _ *agent.Call) (any, error) {
			close(charging)
			<-ctx.Done()
			return nil, ctx.Err()
		}, agent.RequireApproval())
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{
			&agent.Parallel{Name: "fan", Agents: []agent.Agent{r.llm("left", set), r.llm("right", r.bot.Tools[1])}},
			r.llm("last"),
		}}
		r.byAgent(map[string][]*scripted.Reply{"left": {calling("refund")}, "right": {calling("charge")}})
		asked := map[string]string{}
		for _, event := range r.run(ask("start")) {
			for _, id := range event.LongRunningToolIDs {
				asked[event.Author] = id
			}
		}
		both := agent.Approve(asked["left"], true)
		both.Parts = append(both.Parts, agent.Approve(asked["right"], true).Parts...)
		ctx, disconnect := context.WithCancel(r.Context())
		set.trouble = func(context.Context) error {
			<-charging
			disconnect()
			return errListing
		}
		_, err := r.try(ctx, reply(both))
		r.equal("the turn failed", err != nil, true)

		set.trouble = nil
		r.fail(reply(agent.Approve(asked["right"], true)), sessionstore.ErrInvalid, "no open call")
		r.wantIn(toJSON(r.run(reply(agent.Approve(asked["left"], true)))), "I am left", "I am right", "I am last")
		r.equal("runs", runs.Load(), int32(1))
	})
}

func TestACancelBeforeAnApprovedCallStartsSaysThatItDidNotRun(t *testing.T) {
	inBubble(t, func(r *rig) {
		set, runs := r.flakyRefunds()
		r.script(calling("refund"))
		approval := reply(agent.Approve(questions(r.run(ask("refund me")))[0], true))
		set.trouble = func(ctx context.Context) error {
			_, err := r.newStore().Cancel(ctx, session)
			return err
		}
		r.wantIn(toJSON(r.fail(approval, sessionstore.ErrCancelled)), "this call did not run")
		r.fail(approval, sessionstore.ErrInvalid, "no open call")
		r.equal("runs", runs.Load(), int32(0))
	})
}

func TestARewindPutsApprovalsBack(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		runs := r.refunds()
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.bot, r.llm("last")}}
		r.script(calling("refund"))
		asked := r.run(ask("refund me"))
		approval := reply(agent.Approve(questions(asked)[0], true))
		refused := r.run(reply(agent.Approve(questions(asked)[0], false)))

		// Undoing the rewind brings the refusal back.
		r.rewindBefore(r.rewindBefore(refused[0]))
		r.fail(approval, sessionstore.ErrInvalid, "no open call")

		// Undoing a rewind past the question brings the question back.
		r.rewindBefore(refused[0])
		pastTheQuestion := r.rewindBefore(asked[0])
		r.fail(approval, sessionstore.ErrInvalid, "no open call")
		r.rewindBefore(pastTheQuestion)

		approved := r.run(approval)
		r.wantEvents(approved, `bot: refund={"result":1}`, "bot: done", "last: done")
		r.equal("the refusal is in the history", strings.Contains(toJSON(r.lastRequest().Contents), "declined"), false)

		// A rewind to after the answer leaves it answered, and one to before it waits for a new one.
		r.rewindBefore(r.run(ask("thanks"))[0])
		r.fail(approval, sessionstore.ErrInvalid, "no open call")
		r.rewindBefore(approved[0])
		r.run(ask("hello"))
		r.equal("runs", runs.Load(), int32(1))
		r.wantEvents(r.run(approval), `bot: refund={"result":2}`, "bot: done", "last: done")
	})
}

// A router chooses an agent by the words of the message.
type router struct{ billing, other agent.Agent }

func (router) Describe() agent.Info { return agent.Info{Name: "router"} }

func (a router) Run(ctx context.Context, inv *agent.Invocation) error {
	if strings.Contains(inv.Message.Parts[0].Text, "refund") {
		return inv.Run(ctx, a.billing)
	}
	return inv.Run(ctx, a.other)
}

func TestPausedWorkKeepsTheMessageThatBeganIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.refunds()
		r.runner.Agent, r.runner.Window = router{r.bot, r.llm("other")}, 2
		r.runner.Summaries.Off = true
		r.script(calling("refund"))
		id := questions(r.run(ask("refund me")))[0]
		r.run(ask("this pushes the request out of the window"))
		r.wantEvents(r.run(reply(agent.Approve(id, true))), `bot: refund={"result":1}`, "bot: done")
	})
}

func renderReport(id string, willContinue bool, response map[string]any) agent.Request {
	result := &genai.FunctionResponse{ID: id, Name: "render", Response: response, WillContinue: &willContinue}
	return reply(genai.NewContentFromParts([]*genai.Part{{FunctionResponse: result}}, genai.RoleUser))
}

func reportNothing(context.Context, *agent.Call) (any, error) { return nil, nil }

func TestAFailedOrCancelledReportLeavesTheWorkPaused(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		inBubble(t, func(r *rig) {
			r.tool("render", reportNothing, agent.LongRunning())
			set := &flakySet{Tool: r.bot.Tools[0]}
			r.bot.Tools = []agent.Tool{set}
			r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.llm("first"), r.bot, r.llm("last")}}
			r.byAgent(map[string][]*scripted.Reply{"bot": {calling("render")}})
			id := questions(r.run(ask("go")))[0]
			set.trouble = func(ctx context.Context) error {
				if cancelled {
					_, _ = r.newStore().Cancel(ctx, session)
				}
				return errListing
			}
			r.fail(renderReport(id, true, map[string]any{"done": "50%"}), nil)
			set.trouble = nil
			r.wantEvents(r.run(renderReport(id, false, map[string]any{"file": "film.mp4"})), "bot: I am bot", "last: I am last")
		})
	}
}

func TestATurnDoesNotInheritTheModelCallsOfOneThatFailed(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.runner.MaxModelCalls = 3
		r.tool("render", reportNothing, agent.LongRunning())
		r.tool("poll", reportNothing)
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.bot, r.llm("last")}}
		r.script(calling("render"), calling("poll"), calling("poll"), calling("poll"))
		id := questions(r.run(ask("go")))[0]
		report := renderReport(id, true, map[string]any{"done": "50%"})
		report.IdempotencyKey = "report"
		r.fail(report, agent.ErrLimit)
		r.fail(report, agent.ErrLimit) // A resume is the same turn, so its count stands.
		r.wantEvents(r.run(renderReport(id, false, map[string]any{"file": "film.mp4"})), "bot: done", "last: done")
	})
}

func TestAFailedTurnLeavesItsWorksOtherApprovalsOpen(t *testing.T) {
	for _, first := range []string{"a result", "an approval", "a refusal"} {
		t.Run(first, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				runs := r.refunds()
				if first == "a result" {
					r.tool("render", reportNothing, agent.LongRunning())
				} else {
					r.tool("render", reportNothing, agent.RequireApproval())
				}
				left := r.llm("left", r.bot.Tools[1])
				var failure error
				left.BeforeModel = append(left.BeforeModel, func(context.Context, *agent.Turn, *agent.ModelRequest) (*agent.ModelResponse, error) {
					return nil, failure
				})
				fan := &agent.Parallel{Name: "fan", Agents: []agent.Agent{left, r.llm("right", r.bot.Tools[0])}}
				r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{fan, r.llm("last")}}
				r.byAgent(map[string][]*scripted.Reply{"left": {calling("render")}, "right": {calling("refund")}})
				asked := r.run(ask("go"))
				answer := reply(agent.Approve(askedBy(asked, "left"), first == "an approval"))
				if first == "a result" {
					answer = renderReport(askedBy(asked, "left"), false, map[string]any{"file": "film.mp4"})
				}
				failure = errListing
				r.fail(answer, errListing)
				failure = nil

				events := r.run(reply(agent.Approve(askedBy(asked, "right"), true)))
				r.equal("runs", runs.Load(), int32(1))
				r.equal("the last word", events[len(events)-1].Text(), "I am last")
				r.equal("left answered", slices.ContainsFunc(events, func(e *sessionstore.Event) bool { return e.Text() == "I am left" }), true)
			})
		})
	}
}

// askedBy returns the id of the first call that an agent left to the client.
func askedBy(events []*sessionstore.Event, author string) string {
	for _, event := range events {
		if event.Author == author && len(event.LongRunningToolIDs) > 0 {
			return event.LongRunningToolIDs[0]
		}
	}
	return ""
}

func TestAFailedTurnLeavesItsWorkWaitingForOtherResults(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("render", reportNothing, agent.LongRunning())
		left := r.llm("left", r.bot.Tools...)
		var failure error
		left.BeforeModel = append(left.BeforeModel, func(context.Context, *agent.Turn, *agent.ModelRequest) (*agent.ModelResponse, error) {
			return nil, failure
		})
		fan := &agent.Parallel{Name: "fan", Agents: []agent.Agent{left, r.llm("right", r.bot.Tools...)}}
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.llm("first"), fan, r.llm("last")}}
		r.byAgent(map[string][]*scripted.Reply{"left": {calling("render")}, "right": {calling("render")}})
		asked := r.run(ask("go"))

		failure = errListing
		r.fail(renderReport(askedBy(asked, "left"), false, map[string]any{"file": "a"}), errListing)
		failure = nil
		events := r.run(renderReport(askedBy(asked, "right"), false, map[string]any{"file": "b"}))

		r.equal("runs of first", strings.Count(toJSON(r.stored().Events), "I am first"), 1)
		r.equal("the last word", events[len(events)-1].Text(), "I am last")
	})
}

func TestCallsOfTwoTurnsWithOneIDEachCarryTheirWorkOn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("render", reportNothing, agent.LongRunning())
		r.bot.AfterModel = append(r.bot.AfterModel, func(_ context.Context, _ *agent.Turn, response *agent.ModelResponse) (*agent.ModelResponse, error) {
			if call := response.Content.Parts[0].FunctionCall; call != nil {
				call.ID = "call_0"
			}
			return response, nil
		})
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.bot, r.llm("last")}}
		r.script(calling("render"), calling("render"))
		r.equal("the ids", append(questions(r.run(ask("one"))), questions(r.run(ask("two")))...), []string{"call_0", "call_0"})
		for range 2 {
			r.wantEvents(r.run(renderReport("call_0", false, map[string]any{"file": "film.mp4"})), "bot: done", "last: done")
		}
	})
}

func TestAnApprovedLongRunningToolIsSaidToHaveStarted(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("render", reportNothing, agent.LongRunning(), agent.RequireApproval())
		r.script(calling("render"))
		ids := questions(r.run(ask("go")))
		r.wantEvents(r.run(reply(agent.Approve(ids[1], true))), `bot: render={"status":"started; the result will come later"}`, "bot: done")
		r.wantEvents(r.run(renderReport(ids[0], false, map[string]any{"file": "film.mp4"})), "bot: done")
	})
}

func TestALongRunningToolReportsProgressAndThenItsResult(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.tool("render", reportNothing, agent.LongRunning())
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.bot, r.llm("last")}}
		r.script(calling("render"))
		id := questions(r.run(ask("go")))[0]
		for _, percent := range []string{"50%", "90%"} {
			r.wantEvents(r.run(renderReport(id, true, map[string]any{"done": percent})), "bot: done")
			r.wantIn(toJSON(r.lastRequest().Contents), "render is still running", percent)
		}
		result := renderReport(id, false, map[string]any{"file": "film.mp4"})
		finished := r.run(result)
		r.wantEvents(finished, "bot: done", "last: done")
		r.fail(result, sessionstore.ErrInvalid, "no open call")

		r.rewindBefore(finished[0])
		r.wantEvents(r.run(result), "bot: done", "last: done")
	})
}

func TestAReportCarriesOnFromATurnThatWasCancelledDuringItsCalls(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.payAndQuote()
		r.tool("render", reportNothing, agent.LongRunning())
		r.script(calling("render"), calling("pay"))
		id := questions(r.run(ask("go")))[0]
		ended := r.inBackground(r.Context(), renderReport(id, true, map[string]any{"percent": 50}))
		time.Sleep(time.Second)
		_, err := r.runner.Store.Cancel(r.Context(), session)
		r.equal("cancelling", err, nil)
		<-ended

		r.wantEvents(r.run(renderReport(id, true, map[string]any{"percent": 70})), "bot: done")
		r.wantEvents(r.run(renderReport(id, false, map[string]any{"percent": 100})), "bot: done")
	})
}
