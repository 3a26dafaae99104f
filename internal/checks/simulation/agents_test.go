package simulation

import (
	"context"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// A shape is a kind of agent, with what a whole piece of its work leaves behind, in one turn or across pauses.
type shape struct {
	name string
	// agent serves every seed. Its model and tools find their instance in the context.
	agent agent.Agent
	// speakers are the authors of its answers, in order.
	speakers []string
	// marks are those that it makes outside tools.
	marks []string
	// unordered says that the speakers may come in any order.
	unordered bool
}

const (
	transferrer = "front"
	innerAgent  = "inner"
)

var shapes = slices.Concat(plainShapes, pausingShapes)

var plainShapes = []shape{
	{name: "one LLM", speakers: []string{"bot"}, agent: llm("bot")},
	{name: "callbacks", speakers: []string{"bot"}, marks: []string{"before", "after"}, agent: withMarks(llm("bot"))},
	{
		name: "a custom agent", speakers: []string{"relay", "first", "second"}, marks: []string{"begun", "halfway"},
		agent: relay{llm("first"), llm("second")},
	},
	{
		name: "a sequence with a loop", speakers: []string{"first", "again", "again"},
		agent: sequence(llm("first"), &agent.Loop{Name: "twice", MaxIterations: 2, Agents: []agent.Agent{llm("again")}}),
	},
	{
		name: "parallel agents", speakers: []string{"left", "right"}, unordered: true,
		agent: &agent.Parallel{Name: "fan", Agents: []agent.Agent{llm("left"), llm("right")}},
	},
	{name: "a transfer", speakers: []string{"desk"}, agent: frontDesk()},
	{name: "an agent as a tool", speakers: []string{"bot"}, agent: llm("bot", agent.AsTool(llm(innerAgent)))},
}

// pausingShapes may wait for the client.
var pausingShapes = []shape{
	{name: "approvals", speakers: []string{"first", "second"}, agent: sequence(llm("first", gatedToolset{}), llm("second"))},
	{name: "a long-running tool", speakers: []string{"bot"}, agent: llm("bot", slowTool)},
	{
		name: "approvals and a long-running tool", speakers: []string{"bot"}, marks: []string{"before", "after"},
		agent: withMarks(llm("bot", gatedToolset{}, slowTool)),
	},
}

func (s shape) pauses() bool {
	return slices.ContainsFunc(pausingShapes, func(other shape) bool { return other.name == s.name })
}

func llm(name string, more ...agent.Tool) *agent.LLM {
	return &agent.LLM{Name: name, Model: model{}, Tools: append([]agent.Tool{unsafeTool, safeTool, remindTool, unremindTool, viewer{}}, more...)}
}

func sequence(agents ...agent.Agent) agent.Agent { return &agent.Sequence{Name: "all", Agents: agents} }

func frontDesk() agent.Agent {
	front, desk := llm(transferrer), llm("desk")
	front.SubAgents = []agent.Agent{desk}
	desk.NoTransferToParent, desk.NoTransferToPeers = true, true
	return front
}

func withMarks(a *agent.LLM) agent.Agent {
	a.BeforeAgent, a.AfterAgent = marking("before"), marking("after")
	return a
}

func markStep(turn *agent.Turn, step string) error {
	return mark(turn, turn.Message.Parts[0].Text+"/"+step)
}

func marking(step string) []agent.Callback {
	return []agent.Callback{func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
		return nil, markStep(turn, step)
	}}
}

// relay speaks and then runs two agents.
type relay struct{ first, second agent.Agent }

func (r relay) Describe() agent.Info {
	return agent.Info{Name: "relay", SubAgents: []agent.Agent{r.first, r.second}}
}

func (r relay) Run(ctx context.Context, inv *agent.Invocation) error {
	if err := markStep(&inv.Turn, "begun"); err != nil {
		return err
	}
	if err := inv.Emit(ctx, &sessionstore.Event{Content: genai.NewContentFromText("On it.", genai.RoleModel)}); err != nil {
		return err
	}
	if err := inv.Run(ctx, r.first); err != nil {
		return err
	}
	if err := markStep(&inv.Turn, "halfway"); err != nil {
		return err
	}
	return inv.Run(ctx, r.second)
}
