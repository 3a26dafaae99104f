package agent_test

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// custom is an agent written by hand.
type custom struct {
	run       func(context.Context, *agent.Invocation) error
	subAgents []agent.Agent
}

func (c custom) Describe() agent.Info { return agent.Info{Name: "boss", SubAgents: c.subAgents} }

func (c custom) Run(ctx context.Context, inv *agent.Invocation) error { return c.run(ctx, inv) }

func say(text string) *sessionstore.Event { return &sessionstore.Event{Content: said(text)} }

func TestCustomAgentResumesWhereItStopped(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Instruction = "Round {round}."
		r.runner.Agent = custom{run: func(ctx context.Context, inv *agent.Invocation) error {
			for range 2 {
				if err := errors.Join(inv.State.Add("round", 1), inv.Emit(ctx, say("next"))); err != nil {
					return err
				}
				if err := inv.Run(ctx, r.bot); err != nil {
					return err
				}
			}
			return inv.State.Add("user:turns", 1)
		}}
		r.tool("pay", func(context.Context, *agent.Call) (any, error) {
			r.model.Inject(scripted.Fault{Status: 503, Times: 1})
			return "ok", nil
		})
		r.script(&scripted.Reply{Text: "first"}, calling("pay"))
		r.fail(ask("go"), nil, "503")
		r.wantEvents(r.run(ask("go")), "boss: next", "bot: first", "boss: next", "bot: pay()", `bot: pay={"result":"ok"}`, "bot: done", "boss:")
		r.wantState(`{"round":2,"user:turns":1}`)
		r.wantIn(r.lastRequest().Instruction, "Round 2.")
		const told = "For context, boss said: next"
		r.wantHistory("go", told, "first", told, "pay()", `pay={"result":"ok"}`)
	})
}

func TestResumeLosesNoEventWhenStateNeedsNoSecondChange(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.runner.Agent = custom{run: func(ctx context.Context, inv *agent.Invocation) error {
			if inv.State.Stored()["plan"] == nil {
				if err := inv.State.Set("plan", "free"); err != nil {
					return err
				}
			}
			if err := inv.Run(ctx, r.bot); err != nil {
				return err
			}
			return inv.Emit(ctx, say("bye"))
		}}
		r.model.Inject(scripted.Fault{Status: 503, Times: 1})
		r.fail(ask("go"), nil, "503")
		r.wantEvents(r.run(ask("go")), "boss:", "bot: done", "boss: bye")
	})
}

func TestResumeDoesNotGoBackToAnAgentThatEndedSilently(t *testing.T) {
	inBubble(t, func(r *rig) {
		saves := 0
		first := &agent.LLM{Name: "first", Model: r.bot.Model, AfterAgent: []agent.Callback{
			func(context.Context, *agent.Turn) (*genai.Content, error) { saves++; return nil, nil },
		}}
		r.runner.Agent = custom{run: func(ctx context.Context, inv *agent.Invocation) error {
			return errors.Join(inv.Run(ctx, first), inv.Run(ctx, r.bot))
		}}
		r.tool("pay", func(context.Context, *agent.Call) (any, error) {
			r.model.Inject(scripted.Fault{Status: 503, Times: 1})
			return "ok", nil
		})
		r.script(&scripted.Reply{Text: "hello"}, calling("pay"))
		r.fail(ask("go"), nil, "503")
		r.run(ask("go"))
		r.equal("runs of the first agent's callback", saves, 1)
	})
}

func TestTempOutputKeyReachesTheNextAgentAndNotTheNextTurn(t *testing.T) {
	inBubble(t, func(r *rig) {
		writer := &agent.LLM{Name: "writer", Model: r.bot.Model, OutputKey: "temp:draft"}
		r.bot.Instruction = "Edit {temp:draft}."
		r.runner.Agent = custom{run: func(ctx context.Context, inv *agent.Invocation) error {
			return errors.Join(inv.Run(ctx, writer), inv.Run(ctx, r.bot))
		}}
		r.script(&scripted.Reply{Text: "a poem"})
		r.run(ask("go"))
		r.wantIn(r.lastRequest().Instruction, "Edit a poem.")
		r.runner.Agent = r.bot
		r.fail(ask("again"), agent.ErrMissingKey, "temp:draft")
	})
}
