package agent_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// refunds gives the bot a tool that needs approval, and returns the count of its runs.
func (r *rig) refunds() *atomic.Int32 {
	runs := new(atomic.Int32)
	r.tool("refund", func(context.Context, *agent.Call) (any, error) { return runs.Add(1), nil }, agent.RequireApproval())
	return runs
}

func questions(events []*sessionstore.Event) (ids []string) {
	for _, event := range events {
		ids = append(ids, event.LongRunningToolIDs...)
	}
	return ids
}

func reply(message *genai.Content) agent.Request {
	return agent.Request{Session: session, Message: message}
}

func TestAnApprovalRunsTheStoredCallOnce(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		runs := r.refunds()
		r.script(calling("refund"))
		asked := r.run(ask("refund me"))
		r.wantIn(toJSON(asked), `"requestedToolConfirmations":{"scripted-`, `"name":"adk_request_confirmation"`, `"originalFunctionCall":{"id":"scripted-`)
		approval := reply(agent.Approve(questions(asked)[0], true))
		vague := reply(agent.Approve(questions(asked)[0], true))
		vague.Message.Parts[0].FunctionResponse.Response = map[string]any{"confirmed": "yes"}
		r.fail(vague, sessionstore.ErrInvalid, "confirmed")

		r.runner.Store, approval.IdempotencyKey = r.newStore(), "k"
		for range 2 {
			r.wantEvents(r.run(approval), `bot: refund={"result":1}`, "bot: done")
		}
		r.wantHistory("refund me", "refund()", `refund={"result":1}`)
		approval.IdempotencyKey = ""
		r.fail(approval, sessionstore.ErrInvalid, "no open call")
		r.equal("runs", runs.Load(), int32(1))
	})
}

func TestAnApprovalOutlivesASummary(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		runs := r.refunds()
		r.runner.Window = 6
		r.script(calling("refund"))
		id := questions(r.run(ask("refund me")))[0]
		for i := range 6 {
			r.run(ask(fmt.Sprint("chat ", i)))
		}
		r.runner.Summaries.Off = true
		r.wantEvents(r.run(reply(agent.Approve(id, true))), `bot: refund={"result":1}`, "bot: done")
		history := toJSON(r.lastRequest().Contents)
		r.wantIn(history, "here is a summary", "the tool refund returned")
		r.equal("the call is still in the window", strings.Contains(history, "functionCall"), false)
		r.equal("runs", runs.Load(), int32(1))
	})
}

func TestARefusalAndARewindRunNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		runs := r.refunds()
		r.script(calling("refund"), &scripted.Reply{Text: "sorry"}, calling("refund"))
		refusal := agent.Approve(questions(r.run(ask("one")))[0], false)
		refusal.Parts[0].FunctionResponse.Response = map[string]any{"response": `{"confirmed":false}`}
		r.wantIn(toJSON(r.run(reply(refusal))), "declined", "sorry")
		asked := r.run(ask("two"))
		_, err := r.runner.Store.Rewind(r.Context(), session, asked[0].InvocationID)
		r.equal("rewinding", err, nil)
		r.fail(reply(agent.Approve(questions(asked)[0], true)), sessionstore.ErrInvalid, "no open call")
		r.equal("runs", runs.Load(), int32(0))
	})
}

func TestPausedWorkGoesOnWhereItStopped(t *testing.T) {
	inBubble(t, func(r *rig) {
		runs := r.refunds()
		inner := r.llm("inner", r.bot.Tools...)
		inner.OmitHistory = true
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{
			r.llm("first"),
			&agent.Parallel{Name: "fan", Agents: []agent.Agent{r.llm("left", r.bot.Tools...), r.llm("right", agent.AsTool(inner))}},
			r.llm("last"),
		}}
		r.byAgent(map[string][]*scripted.Reply{"left": {calling("refund")}, "right": {calling(`inner {"request":"go"}`)}, "inner": {calling("refund")}})
		ids := questions(r.run(ask("start")))
		r.equal("questions", len(ids), 2)
		r.wantEvents(r.run(reply(agent.Approve(ids[1], true))),
			`inner: refund={"result":1}`, "inner: I am inner", `right: inner={"result":"I am inner"}`, "right: I am right")
		r.wantEvents(r.run(reply(agent.Approve(ids[0], true))), `left: refund={"result":2}`, "left: I am left", "last: I am last")
		r.equal("runs", runs.Load(), int32(2))
	})
}

func TestAToolCanAskOnlyAboutSomeCalls(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.NewTool("pay", "", func(_ context.Context, call *agent.Call, args struct{ Euros int64 }) (string, error) {
			if args.Euros > 100 && call.Approval == nil {
				return "", agent.AskApproval("That is a lot.")
			}
			return "paid", call.State.Add("spent", args.Euros)
		})}
		r.script(calling(`pay {"Euros":500}`, `pay {"Euros":5}`))
		asked := r.run(ask("pay"))
		r.wantIn(toJSON(asked), "That is a lot.")
		r.wantState(`{"spent":5}`)
		r.run(reply(agent.Approve(questions(asked)[0], true)))
		r.wantState(`{"spent":505}`)
		r.wantHistory("pay", "pay(), pay()", `pay={"result":"paid"}, pay={"result":"paid"}`)
	})
}

func TestALongRunningToolIsAnsweredByTheClient(t *testing.T) {
	for report, first := range map[any][]string{
		nil:      {"bot: render()"},
		"queued": {"bot: render()", `bot: render={"result":"queued"}`, "bot: done"},
	} {
		inBubble(t, func(r *rig) {
			r.tool("render", func(context.Context, *agent.Call) (any, error) { return report, nil }, agent.LongRunning())
			r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{r.bot, r.llm("last")}}
			r.script(calling("render"))
			started := r.run(ask("go"))
			r.wantEvents(started, first...)
			result := reply(genai.NewContentFromParts([]*genai.Part{{FunctionResponse: &genai.FunctionResponse{
				ID: questions(started)[0], Name: "render", Response: map[string]any{"file": "film.mp4"},
			}}}, genai.RoleUser))
			r.wantEvents(r.run(result), "bot: done", "last: done")
			requests := r.model.Requests()
			r.wantIn(toJSON(requests[len(requests)-2].Contents), "film.mp4")
			r.fail(result, sessionstore.ErrInvalid, "no open call")
		})
	}
}
