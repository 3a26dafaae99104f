package agent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
)

// traceCallbacks has each of the six callbacks append its name to the list under "trace".
func traceCallbacks(bot *agent.LLM) {
	mark := func(name string) []agent.Callback {
		return []agent.Callback{func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
			return nil, turn.State.Append("trace", name)
		}}
	}
	bot.BeforeAgent, bot.AfterAgent = mark("<agent"), mark("agent>")
	bot.BeforeModel = append(bot.BeforeModel,
		func(_ context.Context, turn *agent.Turn, _ *agent.ModelRequest) (*agent.ModelResponse, error) {
			return nil, turn.State.Append("trace", "<model")
		})
	bot.AfterModel = append(bot.AfterModel,
		func(_ context.Context, turn *agent.Turn, _ *agent.ModelResponse) (*agent.ModelResponse, error) {
			return nil, turn.State.Append("trace", "model>")
		})
	bot.BeforeTool = append(bot.BeforeTool, func(_ context.Context, call *agent.Call) (map[string]any, error) {
		return nil, call.State.Append("trace", "<tool")
	})
	bot.AfterTool = append(bot.AfterTool, func(_ context.Context, call *agent.Call, _ map[string]any) (map[string]any, error) {
		return nil, call.State.Append("trace", "tool>")
	})
}

func TestSixCallbacksChangeStateOnceAndInOrderAcrossAResume(t *testing.T) {
	inBubble(t, func(r *rig) {
		traceCallbacks(r.bot)
		r.tool("peek", func(_ context.Context, call *agent.Call) (any, error) {
			r.model.Inject(scripted.Fault{Status: 503, Times: 1})
			return call.State.Stored(), nil
		})
		r.script(calling("peek"))
		r.wantEvents(r.fail(ask("go"), nil, "503"), "bot:", "bot: peek()", `bot: peek={"trace":["<agent","<model","model>","<tool"]}`)
		r.run(ask("go"))
		r.wantState(`{"trace":["<agent","<model","model>","<tool","tool>","<model","model>","agent>"]}`)
	})
}

func TestBeforeAgentAnswerGoesToTheOutputKey(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.bot.OutputKey = "quote"
		r.bot.BeforeAgent = []agent.Callback{
			func(context.Context, *agent.Turn) (*genai.Content, error) { return said("EUR 18"), nil },
			func(context.Context, *agent.Turn) (*genai.Content, error) { return said("EUR 99"), nil },
		}
		r.wantEvents(r.run(ask("price?")), "bot: EUR 18")
		r.wantState(`{"quote":"EUR 18"}`)
		r.equal("model calls", r.model.Count(), 0)
	})
}

func TestRebuiltStreamChunksStayPartial(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.bot.AfterModel = []agent.AfterModelCallback{
			func(_ context.Context, _ *agent.Turn, response *agent.ModelResponse) (*agent.ModelResponse, error) {
				return &agent.ModelResponse{Content: said(strings.ToUpper(describe(response.Content)))}, nil
			},
		}
		r.script(&scripted.Reply{Text: "abcdef"})
		request := ask("go")
		request.Stream = true
		events := r.run(request)
		r.wantEvents(events, "bot: AB", "bot: CD", "bot: EF", "bot: ABCDEF")
		for i, event := range events {
			r.equal(fmt.Sprint("Partial of event ", i), event.Partial, i < 3)
		}
		r.wantLog("user: go", "bot: ABCDEF")
	})
}

func TestCallbacksChangeAndReplaceTheirSteps(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.NewTool("echo", "",
			func(_ context.Context, _ *agent.Call, args struct{ Say string }) (string, error) {
				return args.Say, nil
			})}
		r.bot.BeforeTool = []agent.BeforeToolCallback{func(_ context.Context, call *agent.Call) (map[string]any, error) {
			switch call.Args["Say"] {
			case "cached":
				return map[string]any{"result": "from cache"}, nil
			case "forbidden":
				return nil, errors.New("not allowed")
			}
			call.Args["Say"] = "changed"
			return nil, nil
		}}
		r.bot.AfterTool = []agent.AfterToolCallback{func(_ context.Context, _ *agent.Call, result map[string]any) (map[string]any, error) {
			return map[string]any{"seen": result["result"]}, nil
		}}
		r.bot.BeforeModel = []agent.BeforeModelCallback{
			func(_ context.Context, _ *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
				request.Instruction += " Be brief."
				if len(request.Contents) == 1 {
					return nil, nil
				}
				return &agent.ModelResponse{Content: said("canned")}, nil
			},
		}
		r.bot.AfterAgent = []agent.Callback{func(context.Context, *agent.Turn) (*genai.Content, error) { return said("bye"), nil }}
		r.script(calling(`echo {"Say":"a"}`, `echo {"Say":"cached"}`, `echo {"Say":"forbidden"}`))

		r.wantEvents(r.run(ask("go"))[1:],
			`bot: echo={"seen":"changed"}, echo={"seen":"from cache"}, echo={"error":"not allowed"}`, "bot: canned", "bot: bye")
		r.equal("model calls", r.model.Count(), 1)
		r.wantIn(r.lastRequest().Instruction, "Be brief.")
		r.equal("the stored arguments", toJSON(r.stored().Events[1].Calls()[0].Args), `{"Say":"a"}`)
	})
}

func TestFailedAfterAgentCallbackKeepsTheAnswerAndAloneRunsAgain(t *testing.T) {
	inBubble(t, func(r *rig) {
		runs := 0
		r.bot.AfterAgent = []agent.Callback{func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
			err := turn.State.Add("saves", 1)
			runs++
			if runs == 1 {
				panic("disk on fire")
			}
			return nil, err
		}}
		r.wantEvents(r.fail(ask("go"), nil, "disk on fire"), "bot: done")
		r.wantEvents(r.run(ask("go")), "bot: done", "bot:")
		r.wantLog("user: go", "bot: done", "system: AGENT_ERROR", "bot:")
		r.wantState(`{"saves":1}`)
		r.equal("model calls", r.model.Count(), 1)
	})
}
