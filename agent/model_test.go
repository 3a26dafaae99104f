package agent_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// A modelFunc is a program's own Model.
type modelFunc func(*agent.ModelRequest) *agent.ModelResponse

func (modelFunc) Name() string { return "own" }

// Generate asks again for as long as it is given partial responses.
func (f modelFunc) Generate(_ context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		for {
			response := f(request)
			if !yield(response, nil) || !response.Partial {
				return
			}
		}
	}
}

var (
	malformed = &scripted.Reply{FinishReason: genai.FinishReasonMalformedFunctionCall}
	outOfRoom = &scripted.Reply{FinishReason: genai.FinishReasonMaxTokens}
)

func TestAnOddReplyIsAskedForAgainWhereThatCanHelp(t *testing.T) {
	for name, test := range map[string]struct {
		replies []*scripted.Reply
		want    string
		calls   int
	}{
		"malformed once":    {[]*scripted.Reply{malformed}, "bot: done", 2},
		"empty, then blank": {[]*scripted.Reply{{}, {Text: " \n"}}, "bot: done", 3},
		"only a thought":    {[]*scripted.Reply{{Thought: "hm"}}, "bot: done", 2},
		"always malformed":  {[]*scripted.Reply{malformed, malformed, malformed}, "bot: MALFORMED_FUNCTION_CALL", 3},
		"always empty":      {[]*scripted.Reply{{}, {}, {}}, "bot: EMPTY_RESPONSE", 3},
		"out of tokens":     {[]*scripted.Reply{outOfRoom}, "bot: MAX_TOKENS", 1},
		"unsafe":            {[]*scripted.Reply{{FinishReason: genai.FinishReasonSafety}}, "bot: SAFETY", 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.script(test.replies...)
				r.wantEvents(r.run(ask("go")), test.want)
				r.equal("calls", r.model.Count(), test.calls)
				r.equal("the model is told", strings.Contains(r.lastRequest().Instruction, "Your last reply"), test.calls == 3)
				r.wantFree()
			})
		})
	}
}

func TestAskingAgainStaysWithinTheLimitOnCalls(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.runner.MaxModelCalls = 2
		r.script(malformed, malformed)
		r.wantEvents(r.run(ask("go")), "bot: MALFORMED_FUNCTION_CALL")
	})
}

func TestAHistoryThatGetsOnlyOddRepliesIsRepaired(t *testing.T) {
	for _, odd := range []*scripted.Reply{{}, malformed, {FinishReason: genai.FinishReasonOther}, {Text: "Well", FinishReason: genai.FinishReasonSafety}} {
		inBubble(t, func(r *rig) {
			r.tool("look", ok)
			r.runner.Agent = &agent.Parallel{Name: "fan", Agents: []agent.Agent{r.bot, r.llm("other")}}
			r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
				switch {
				case request.Agent == "other":
					time.Sleep(time.Second)
				case strings.Contains(toJSON(request.Contents), "functionResponse"):
					return odd
				case request.User == "one":
					return calling("look")
				}
				return &scripted.Reply{Text: "done"}
			})
			r.equal("the first turn has an error", r.run(ask("one"))[2].ErrorCode != "", true)
			r.wantEvents(r.run(ask("two")), "bot: done", "other: done")
		})
	}
}

func TestSilenceAfterAResultRunsNoToolAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("log", ok)
		r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
			if len(request.Results) > 0 {
				return &scripted.Reply{}
			}
			return calling("log")
		})
		for _, text := range []string{"one", "two"} {
			events := r.run(ask(text))
			r.wantEvents(events[2:], "bot: EMPTY_RESPONSE")
		}
	})
}

func TestSilenceAfterAClientsResultRunsNoToolAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("render", returning("queued"), agent.LongRunning())
		r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
			if strings.Contains(toJSON(request.Contents), "functionResponse") {
				return &scripted.Reply{}
			}
			return calling("render")
		})
		id := questions(r.run(ask("go")))[0]
		result := &genai.FunctionResponse{ID: id, Name: "render", Response: map[string]any{"url": "film.mp4"}}
		events := r.run(reply(&genai.Content{Parts: []*genai.Part{{FunctionResponse: result}}}))
		r.wantEvents(events, "bot: EMPTY_RESPONSE")
	})
}

func TestTheSecondTryIsNotStreamedOntoTheFirst(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.script(&scripted.Reply{Text: "Paying.", FinishReason: genai.FinishReasonMalformedFunctionCall})
		request := ask("go")
		request.Stream = true
		pieces := ""
		events := r.run(request)
		for _, event := range events[:len(events)-1] {
			pieces += event.Text()
		}
		r.equal("the pieces", pieces, "Paying.")
		r.wantEvents(events[len(events)-1:], "bot: done")
	})
}

func TestABlockedAnswerIsNotMendedToFitItsSchema(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.OutputSchema = agent.SchemaFor[struct{ Euros int }]()
		r.script(&scripted.Reply{Text: `{"Euros":`, FinishReason: genai.FinishReasonSafety})
		r.equal("the code", r.run(ask("go"))[0].ErrorCode, "SAFETY")
		r.equal("calls", r.model.Count(), 1)
	})
}

func TestAMissingAnswerStillEndsTheWorkAfterAnApproval(t *testing.T) {
	for _, asTool := range []bool{false, true} {
		inBubble(t, func(r *rig) {
			r.tool("pay", ok, agent.RequireApproval())
			chef := r.llm("chef")
			chef.OutputKey = "menu"
			var first agent.Agent = &agent.Parallel{Name: "fan", Agents: []agent.Agent{chef, r.llm("payer", r.bot.Tools...)}}
			if asTool {
				first = r.llm("caller", agent.AsTool(first))
			}
			r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{first, r.llm("waiter")}}
			r.byAgent(map[string][]*scripted.Reply{"chef": {outOfRoom}, "payer": {calling("pay")}, "caller": {calling(`fan {"request":"go"}`)}})

			question := questions(r.run(ask("go")))[0]
			events := r.run(reply(agent.Approve(question, true)))
			r.equal("the last event's code", events[len(events)-1].ErrorCode, "MAX_TOKENS")
			r.equal("the waiter was asked", r.requestOf("waiter") != nil, false)
		})
	}
}

// fallback runs the second agent if the first has no answer.
type fallback [2]agent.Agent

func (f fallback) Describe() agent.Info { return agent.Info{Name: "fallback", SubAgents: f[:]} }

func (f fallback) Run(ctx context.Context, inv *agent.Invocation) error {
	err := inv.Run(ctx, f[0])
	if errors.Is(err, agent.ErrNoAnswer) {
		return inv.Run(ctx, f[1])
	}
	return err
}

func TestNoLaterStepRunsOnAnOldValue(t *testing.T) {
	for name, around := range map[string]func(r *rig, chef agent.Agent) agent.Agent{
		"alone": func(_ *rig, chef agent.Agent) agent.Agent { return chef },
		"in a loop": func(_ *rig, chef agent.Agent) agent.Agent {
			return &agent.Loop{Name: "loop", MaxIterations: 1, Agents: []agent.Agent{chef}}
		},
		"in parallel": func(r *rig, chef agent.Agent) agent.Agent {
			return &agent.Parallel{Name: "fan", Agents: []agent.Agent{chef, r.llm("other")}}
		},
		"as a tool": func(r *rig, chef agent.Agent) agent.Agent { return r.llm("caller", agent.AsTool(chef)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				chef, waiter := r.llm("chef"), r.llm("waiter")
				chef.OutputKey, waiter.Instruction = "menu", "Serve {menu}"
				r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{around(r, chef), waiter}}
				askChef := calling(`chef {"request":"a menu"}`)
				r.byAgent(map[string][]*scripted.Reply{"chef": {{Text: "soup"}}, "caller": {askChef}})
				r.run(ask("monday"))
				served := r.requestOf("waiter")
				r.wantIn(served.Instruction, "Serve soup")

				r.byAgent(map[string][]*scripted.Reply{"chef": {outOfRoom}, "caller": {askChef}})
				for range 2 {
					told := false
					for _, event := range r.run(ask("tuesday")) {
						told = told || event.ErrorCode == "MAX_TOKENS" && !event.InTool()
					}
					r.equal("the caller is told why", told, true)
				}
				r.equal("the waiter was not asked again", r.requestOf("waiter") == served, true)
				r.wantNotIn(toJSON(r.stored()), "interrupted")
			})
		})
	}
}

func TestAnAgentOfYourOwnCanMakeUpForAMissingAnswerAcrossAResume(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.runner.Agent = fallback{r.llm("first"), r.llm("second")}
		r.byAgent(map[string][]*scripted.Reply{"first": {outOfRoom}})
		r.model.Refuse(func(request *scripted.Request) *scripted.Refusal {
			if request.Agent == "second" {
				return &scripted.Refusal{Status: 503, Message: "down"}
			}
			return nil
		})
		r.fail(ask("go"), nil, "down")
		r.model.Refuse()
		r.wantEvents(r.run(ask("go")), "first: MAX_TOKENS", "second: I am second")
	})
}

func TestAnAgentToolWithNoOutputKeyFailsOnlyItsCall(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.AsTool(r.llm("helper"))}
		call := calling(`helper {"request":"look"}`)
		r.byAgent(map[string][]*scripted.Reply{"bot": {call}, "helper": {outOfRoom}})
		r.run(ask("one"))
		r.wantIn(toJSON(r.lastRequest().Results), "the agent gave no answer: MAX_TOKENS")
		r.byAgent(map[string][]*scripted.Reply{"bot": {call}, "helper": {{Text: "half", FinishReason: genai.FinishReasonMaxTokens}}})
		r.run(ask("two"))
		r.wantIn(toJSON(r.lastRequest().Results), `{"result":"half"}`)
	})
}

func TestAnAnswerWithNoTextEmptiesTheOutputKey(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.OutputKey = "caption"
		r.run(ask("one"))
		r.bot.Model = modelFunc(func(*agent.ModelRequest) *agent.ModelResponse {
			return &agent.ModelResponse{Content: &genai.Content{Parts: []*genai.Part{photo("art.jpg", 1)}}}
		})
		r.run(ask("two"))
		r.wantState(`{"caption":""}`)
	})
}

func TestAResultThatIsTheLastWordGoesUnderTheOutputKey(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("card", returning(map[string]any{"suit": "spades"}), agent.SkipSummarization())
		dealer := r.llm("dealer", r.bot.Tools...)
		r.bot.OutputKey = "answer"
		r.bot.Tools = []agent.Tool{
			agent.AsTool(r.llm("helper"), agent.SkipSummarization()), agent.AsTool(dealer, agent.SkipSummarization()), agent.ExitLoop(),
		}
		turn := func(call string) []*sessionstore.Event {
			r.byAgent(map[string][]*scripted.Reply{"bot": {calling(call)}, "dealer": {calling("card")}})
			return r.run(ask(call))
		}
		turn(`helper {"request":"look"}`)
		r.wantState(`{"answer":"I am helper"}`)
		turn("exit_loop")
		r.wantState(`{"answer":"I am helper"}`)
		turn(`dealer {"request":"deal"}`)
		r.wantState(`{"answer":{"suit":"spades"}}`)

		r.bot.OutputSchema = agent.SchemaFor[struct{ Euros int }]()
		events := turn(`helper {"request":"quote"}`)
		r.wantEvents(events[len(events)-1:], "bot: OUTPUT_MISMATCH")
		r.wantState(`{"answer":{"suit":"spades"}}`)
	})
}

func TestAnEndlessStreamOfAProgramsOwnModelEndsAtTheLimit(t *testing.T) {
	inBubble(t, func(r *rig) {
		piece, pieces := said(strings.Repeat("x", 1<<20)), 0
		r.bot.Model = modelFunc(func(*agent.ModelRequest) *agent.ModelResponse {
			pieces++
			return &agent.ModelResponse{Content: piece, Partial: true}
		})
		r.wantEvents(r.fail(ask("go"), agent.ErrLimit, "16 MiB"), "system: LIMIT_EXCEEDED")
		r.equal("pieces of 1 MiB", pieces, 17)
	})
}
