package agent_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

type order struct {
	Item  string `json:"item" jsonschema:"What to buy."`
	Count int    `json:"count,omitempty"`
}

func placeOrder(_ context.Context, _ *agent.Call, args order) (order, error) { return args, nil }

func TestTypedToolDeclaresItsSchemaAndGetsItsArguments(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.NewTool("order", "Buy something.", placeOrder)}
		r.script(calling(`order {"item":"lamp","count":2000000}`))
		r.run(ask("go"))
		r.wantHistory("go", "order()", `order={"count":2000000,"item":"lamp"}`)
		r.wantIn(toJSON(r.lastRequest().Function("order")), "Buy something.", "What to buy.", `"required":["item"]`, `"integer"`)
	})
}

func TestFailedCallTellsTheModelAndCostsTheOthersNothing(t *testing.T) {
	for call, want := range map[string]string{
		`order {}`:                          "item",
		`order {"item":3}`:                  "bad arguments",
		`order {"item":"a","count":1.5}`:    "bad arguments",
		`order {"item":"a","count":1e30}`:   "bad arguments",
		`order {"item":"a","colour":"red"}`: "colour",
		"missing":                           "the tools are: order, fails",
		"fails":                             "out of stock",
		"panics":                            "tool panics panicked: boom",
		"infinite":                          "not JSON",
		"deep":                              "levels of nesting",
	} {
		t.Run(call, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.bot.Tools = []agent.Tool{agent.NewTool("order", "", placeOrder)}
				add := func(name string, finish func() (any, error)) {
					r.tool(name, func(_ context.Context, call *agent.Call) (any, error) {
						if err := call.State.Append("ran", name); err != nil {
							return nil, err
						}
						return finish()
					})
				}
				add("fails", func() (any, error) { return nil, errors.New("out of stock") })
				add("panics", func() (any, error) { panic("boom") })
				add("infinite", func() (any, error) { return math.Inf(1), nil })
				add("deep", func() (nested any, _ error) {
					for range sessionstore.MaxDepth + 1 {
						nested = []any{nested}
					}
					return nested, nil
				})
				add("fine", func() (any, error) { return struct{}{}, nil })
				r.script(calling(call, "fine"))

				r.wantEvents(r.run(ask("go"))[2:], "bot: done")
				results := r.lastRequest().Results
				r.wantIn(toJSON(results[0].Response["error"]), want)
				r.equal("the other result", toJSON(results[1].Response), `{"result":{}}`)
				r.wantState(`{"ran":["fine"]}`)
			})
		})
	}
}

func TestManyCallsWithoutIDsRunConcurrentlyWithKeysOfTheirOwn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("slow", func(_ context.Context, call *agent.Call) (any, error) {
			time.Sleep(time.Second)
			return nil, call.State.Append("keys", call.Key)
		})
		reply := calling(slices.Repeat([]string{"slow"}, 64)...)
		reply.NoCallIDs = true
		r.script(reply, reply)
		start := time.Now()
		r.run(ask("go"))
		r.equal("the time for two replies of 64 calls, 32 at once", time.Since(start), 4*time.Second)
		var keys []string
		if _, err := r.stored().State.Get("keys", &keys); err != nil {
			r.Fatal(err)
		}
		slices.Sort(keys)
		r.equal("distinct keys", len(slices.Compact(keys)), 128)
	})
}

func TestSkipSummarizationMakesTheResultTheLastWord(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("card", func(_ context.Context, call *agent.Call) (any, error) {
			call.Actions.SkipSummarization = true
			return "ace", nil
		})
		r.script(calling("card"))
		r.wantEvents(r.run(ask("go")), "bot: card()", `bot: card={"result":"ace"}`)
		r.run(ask("again"))
		r.wantHistory("go", "card()", `card={"result":"ace"}`, "again")
	})
}

func TestResultPastTheEventLimitEndsTheTurnAndNotTheSession(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{&agent.Function{
			ToolSpec: agent.ToolSpec{Name: "dump"},
			Run: func(context.Context, *agent.Call) (map[string]any, error) {
				return map[string]any{"all": strings.Repeat("x", sessionstore.MaxEventBytes)}, nil
			},
		}}
		r.script(calling("dump"))
		r.wantEvents(r.fail(ask("go"), sessionstore.ErrTooLarge), "bot: dump()", "system: LIMIT_EXCEEDED")
		r.run(ask("again"))
		r.wantHistory("go", "dump()", "dump interrupted", "again")
	})
}

func TestMistakeInAnAgentIsNamed(t *testing.T) {
	inBubble(t, func(r *rig) {
		model, good := r.bot.Model, agent.NewTool("order", "", placeOrder)
		with := func(tools ...agent.Tool) agent.Agent { return &agent.LLM{Name: "bot", Model: model, Tools: tools} }
		scalar := func(context.Context, *agent.Call, int) (int, error) { return 0, nil }
		for want, bad := range map[string]agent.Agent{
			"not an identifier":     &agent.LLM{Name: "my bot", Model: model},
			"reserved":              &agent.LLM{Name: "user", Model: model},
			"no model":              &agent.LLM{Name: "bot"},
			"output key":            &agent.LLM{Name: "bot", Model: model, OutputKey: "user:"},
			"two agents":            custom{subAgents: []agent.Agent{r.bot, r.bot}},
			"two tools":             with(good, good),
			"a tool is nil":         with(nil),
			"its name must be":      with(agent.NewTool("place order", "", placeOrder)),
			"not a struct or a map": with(agent.NewTool("count", "", scalar)),
			"no Run function":       with(&agent.Function{ToolSpec: good.ToolSpec}),
		} {
			r.wantIn(fmt.Sprint(agent.Validate(bad)), want)
		}
		r.bot.Name = "user"
		r.fail(ask("go"), nil, "reserved")
		r.wantLog("user: go", "system: AGENT_ERROR")
	})
}
