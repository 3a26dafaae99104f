package agent_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// A timedCall is to an idempotent tool that takes a while, does what its kind says, and returns its own name.
type timedCall struct {
	kind  string
	delay time.Duration
}

func (c timedCall) name(index int) string { return fmt.Sprint(c.kind, index) }

func (c timedCall) addTool(r *rig, name string) {
	if c.kind == "transfer" {
		r.bot.SubAgents = append(r.bot.SubAgents, r.llm("after_"+name))
	}
	r.tool(name, func(ctx context.Context, call *agent.Call) (any, error) {
		select {
		case <-time.After(c.delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		switch c.kind {
		case "final":
			call.Actions.SkipSummarization = true
		case "exit":
			call.Actions.SkipSummarization = true
			call.Actions.Escalate = true
		case "transfer":
			call.Actions.TransferToAgent = "after_" + name
		case "sets":
			return name, call.State.Set("out", "set by a tool")
		}
		return name, nil
	}, agent.Idempotent())
}

// outcomeOf has the bot, which is a tool, make some calls in one reply. The turn is stopped after each of stops, and resumed.
// The outcome is the state, and the result that the bot's caller got.
func outcomeOf(t *testing.T, calls []timedCall, stops ...time.Duration) (outcome string) {
	inBubble(t, func(r *rig) {
		var names []string
		for i, call := range calls {
			names = append(names, call.name(i))
			call.addTool(r, call.name(i))
		}
		r.bot.OutputKey = "out"
		r.runner.Agent = r.llm("outer", agent.AsTool(r.bot))
		r.byAgent(map[string][]*scripted.Reply{"outer": {calling(`bot {"request":"go"}`)}, "bot": {calling(names...)}})
		for _, stop := range stops {
			ctx, release := context.WithTimeout(r.Context(), stop)
			<-r.inBackground(ctx, ask("go"))
			release()
		}
		r.run(ask("go"))

		contents := r.lastRequest().Contents
		outcome = toJSON(r.stored().State) + " " + describe(contents[len(contents)-1])
	})
	return outcome
}

func TestTheOrderOfAReplysCallsDecidesItsOutcome(t *testing.T) {
	const slow = 3 * time.Second
	for name, c := range map[string]struct {
		calls []timedCall
		want  string
	}{
		"two answers":              {[]timedCall{{"final", slow}, {"final", 0}}, `{"out":"final1"} bot={"result":"final1"}`},
		"an answer beside an exit": {[]timedCall{{"final", 0}, {"exit", 0}, {"plain", slow}}, `{"out":"final0"} bot={"result":"final0"}`},
		"a tool sets the key":      {[]timedCall{{"sets", 0}, {"final", slow}}, `{"out":"set by a tool"} bot={"result":"final1"}`},
		"two transfers":            {[]timedCall{{"transfer", slow}, {"transfer", 0}}, `{} bot={"result":"I am after_transfer1"}`},
	} {
		t.Run(name, func(t *testing.T) {
			apitest.Equal(t, "of a whole turn", outcomeOf(t, c.calls), c.want)
			apitest.Equal(t, "of a resumed one", outcomeOf(t, c.calls, time.Second), c.want)
		})
	}
}

func TestNeitherTheSpeedOfCallsNorAResumeChangesTheirOutcome(t *testing.T) {
	kinds := []string{"plain", "final", "final", "exit", "sets", "transfer"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		var timed, instant []timedCall
		for range 2 + random.IntN(3) {
			kind := kinds[random.IntN(len(kinds))]
			timed = append(timed, timedCall{kind, time.Duration(random.IntN(6)) * 200 * time.Millisecond})
			instant = append(instant, timedCall{kind, 0})
		}
		var stops []time.Duration
		for range random.IntN(3) {
			stops = append(stops, time.Duration(50+200*random.IntN(5))*time.Millisecond)
		}
		what := fmt.Sprintf("seed %d: the outcome of %v, stopped after %v", seed, timed, stops)
		apitest.Equal(t, what, outcomeOf(t, timed, stops...), outcomeOf(t, instant))
	}
}

func TestACustomAgentsResultCanBeItsAnswerAsATool(t *testing.T) {
	inBubble(t, func(r *rig) {
		results := genai.NewContentFromParts([]*genai.Part{
			genai.NewPartFromFunctionResponse("stock", map[string]any{"left": 3}),
			genai.NewPartFromFunctionResponse("price", map[string]any{"euros": 12}),
		}, genai.RoleUser)
		r.bot.Tools = []agent.Tool{agent.AsTool(custom{run: func(ctx context.Context, inv *agent.Invocation) error {
			return inv.Emit(ctx, &sessionstore.Event{Content: results, Actions: sessionstore.Actions{SkipSummarization: true}})
		}})}
		r.script(calling(`boss {"request":"go"}`))
		r.run(ask("go"))
		r.wantHistory("go", "boss()", `boss={"euros":12}`)
	})
}

func TestAResumedTurnTellsTheModelOfAResultBesideALongRunningCall(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.payAndQuote()
		r.tool("render", func(ctx context.Context, _ *agent.Call) (any, error) {
			time.Sleep(2 * time.Second)
			return nil, ctx.Err()
		}, agent.LongRunning(), agent.Idempotent())
		r.script(calling("quote", "render"))
		ctx, release := context.WithTimeout(r.Context(), time.Second)
		defer release()
		<-r.inBackground(ctx, ask("go"))
		r.wantEvents(r.run(ask("go")), "bot: quote(), render()", `bot: quote={"result":12}`, "bot: done")
	})
}
