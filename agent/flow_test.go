package agent_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// llm returns an agent on the rig's model.
func (r *rig) llm(name string, tools ...agent.Tool) *agent.LLM {
	return &agent.LLM{Name: name, Model: r.bot.Model, Tools: tools}
}

// byAgent gives each agent its own replies in order, and then has it say its name.
func (r *rig) byAgent(replies map[string][]*scripted.Reply) {
	var mu sync.Mutex
	r.model.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
		mu.Lock()
		defer mu.Unlock()
		if left := replies[request.Agent]; len(left) > 0 {
			replies[request.Agent] = left[1:]
			return left[0]
		}
		return &scripted.Reply{Text: "I am " + request.Agent}
	})
}

func TestATempKeyReachesTheNextAgentAndNotTheNextTurn(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		writer, editor := r.llm("writer"), r.llm("editor")
		writer.OutputKey, editor.Instruction, writer.Instruction = "temp:draft", "Edit {temp:draft}", "Earlier: [{temp:draft?}]"
		r.runner.Agent = &agent.Sequence{Name: "both", Agents: []agent.Agent{writer, editor}}
		r.byAgent(nil)
		r.wantEvents(r.run(ask("one")), "writer: I am writer", "editor: I am editor")
		r.wantIn(r.lastRequest().Instruction, "Edit I am writer")
		r.run(ask("two"))
		r.wantIn(r.model.Requests()[2].Instruction, "Earlier: []")
		r.wantState("{}")
	})
}

func TestTheNextMessageGoesToTheAgentThatHasTheConversation(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		oneOff := r.llm("faq")
		oneOff.NoTransferToParent = true
		r.bot.SubAgents = []agent.Agent{r.llm("billing"), oneOff}
		to := func(name string) *scripted.Reply { return calling(`transfer_to_agent {"agent_name":"` + name + `"}`) }
		r.byAgent(map[string][]*scripted.Reply{"bot": {to("nobody"), to("faq"), to("billing")}})
		speaker := func(text string) *sessionstore.Event {
			events := r.run(ask(text))
			return events[len(events)-1]
		}
		r.equal("after a wrong name and a right one", speaker("hours?").Author, "faq")
		second := speaker("my bill")
		r.equal("after a transfer", second.Author, "billing")
		r.wantEvents(r.run(ask("and last month's?")), "billing: I am billing")
		_, err := r.runner.Store.Rewind(r.Context(), session, second.InvocationID)
		r.equal("rewinding", err, nil)
		r.wantEvents(r.run(ask("hello")), "bot: I am bot")
		r.equal("the prompt has the rewound turn", strings.Contains(toJSON(r.lastRequest().Contents), "my bill"), false)
	})
}

func TestALoopEndsAtItsCountItsExitOrTheLimit(t *testing.T) {
	inBubble(t, func(r *rig) {
		loop := &agent.Loop{Name: "polish", MaxIterations: 2, Agents: []agent.Agent{r.llm("critic", agent.ExitLoop()), r.llm("writer")}}
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{loop, r.llm("last")}}
		r.byAgent(nil)
		r.equal("events", len(r.run(ask("one"))), 5)
		loop.MaxIterations = 0
		r.byAgent(map[string][]*scripted.Reply{"critic": {{Text: "more"}, calling("exit_loop")}})
		r.wantEvents(r.run(ask("two")), "critic: more", "writer: I am writer", "critic: exit_loop()", `critic: exit_loop={"result":"done"}`, "last: I am last")
		loop.Agents = []agent.Agent{&agent.Sequence{Name: "idle"}}
		r.fail(ask("three"), agent.ErrLimit, "polish")
	})
}

func TestParallelAgentsRunAtOnceAndApart(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.tool("slow", func(_ context.Context, call *agent.Call) (any, error) {
			time.Sleep(time.Second)
			return call.Agent, call.State.Add("n", 1)
		})
		r.runner.Agent = &agent.Sequence{Name: "all", Agents: []agent.Agent{
			&agent.Parallel{Name: "fan", Agents: []agent.Agent{r.llm("left", r.bot.Tools...), r.llm("right", r.bot.Tools...)}}, r.llm("merge"),
		}}
		r.byAgent(map[string][]*scripted.Reply{"left": {calling("slow")}, "right": {calling("slow")}})
		start := time.Now()
		r.run(ask("go"))
		r.equal("took", time.Since(start), time.Second)
		r.wantState(`{"n":2}`)
		for _, request := range r.model.Requests() {
			r.equal(request.Agent+" sees another", strings.Contains(toJSON(request.Contents), "For context"), request.Agent == "merge")
		}
		r.wantIn(toJSON(r.stored().Events), `"branch":"fan.left"`)
	})
}

func TestAnAgentAsAToolSharesStateInCallOrder(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.tool("set", func(_ context.Context, call *agent.Call) (any, error) { return "ok", call.State.Set("topic", "tea") })
		r.tool("get", func(_ context.Context, call *agent.Call) (found any, err error) {
			_, err = call.State.Get("finding", &found)
			return found, err
		})
		helper := r.llm("helper")
		helper.Instruction, helper.OutputKey = "Study {topic}", "finding"
		r.bot.Tools = append(r.bot.Tools, agent.AsTool(helper))
		r.byAgent(map[string][]*scripted.Reply{"bot": {calling("set", `helper {"request":"look"}`, "get")}})
		finals := slices.DeleteFunc(r.run(ask("secret")), func(e *sessionstore.Event) bool { return !e.Final() })
		r.wantEvents(finals, "bot: I am bot")
		r.wantHistory("secret", "set(), helper(), get()", `set={"result":"ok"}, helper={"result":"I am helper"}, get={"result":"I am helper"}`)
		inner := r.model.Requests()[1]
		r.equal("what the helper saw", toJSON(inner.Contents), toJSON([]*genai.Content{agent.Text("look")}))
		r.wantIn(inner.Instruction, "Study tea")
	})
}

func TestSearchKeepsItsSourcesAloneAndBesideFunctions(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.bot.Tools = []agent.Tool{agent.GoogleSearch()}
		r.model.Respond(nil)
		r.wantIn(toJSON(r.run(ask("tides"))), `"webSearchQueries":["tides"]`)
		r.equal("model calls", len(r.model.Requests()), 1)

		r.bot.Tools = append(r.bot.Tools, agent.ExitLoop())
		r.script(calling(`google_search {"query":"herons"}`), nil)
		events := r.run(ask("birds"))
		r.wantIn(toJSON(events[1]), `"sources":[{"title":"Placeholder source"`, `"webSearchQueries":["herons"]`)
		r.wantIn(toJSON(events[2]), `"done"`, `"uri":"https://example.com/"`)
	})
}

func TestOutputIsCheckedMendedAndStoredParsed(t *testing.T) {
	inBubble(t, func(r *rig) {
		type quote struct {
			Euros int `json:"euros"`
		}
		r.bot.OutputSchema, r.bot.OutputKey = agent.SchemaFor[quote](), "quote"
		r.bot.InstructionFunc = func(_ context.Context, turn *agent.Turn) (string, error) {
			return "Serve {" + turn.Session.User + "}", nil
		}
		r.script(&scripted.Reply{Text: "```json\n{\"euros\": 9007199254740993}\n```"})
		r.run(ask("one"))
		r.wantState(`{"quote":{"euros":9007199254740993}}`)
		r.wantIn(toJSON(r.lastRequest().Config)+r.lastRequest().Instruction, `"responseJsonSchema"`, "Serve {u1}")

		r.bot.Tools = []agent.Tool{agent.ExitLoop()}
		r.script(&scripted.Reply{Text: "18 euros"}, &scripted.Reply{Text: `{"euros":18}`})
		r.wantEvents(r.run(ask("two")), `bot: {"euros":18}`)
		r.script(&scripted.Reply{Text: "no"}, &scripted.Reply{Text: `{"euros":"many"}`})
		r.fail(ask("three"), agent.ErrBadOutput, "bot")
		r.wantState(`{"quote":{"euros":18}}`)
	})
}
