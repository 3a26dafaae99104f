package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hearth/hearth/sessionstore"
)

// lineage returns the agents from root down to the named one, or nil.
func lineage(root Agent, name string) []Agent {
	info := root.Describe()
	if info.Name == name {
		return []Agent{root}
	}
	for _, sub := range info.SubAgents {
		if below := lineage(sub, name); below != nil {
			return append([]Agent{root}, below...)
		}
	}
	return nil
}

// transferTargets are the agent's own sub-agents and, under an LLM, its parent and its peers.
func (a *LLM) transferTargets(root Agent) []Agent {
	targets := slices.Clone(a.SubAgents)
	line := lineage(root, a.Name)
	if len(line) < 2 {
		return targets
	}
	parent, ok := line[len(line)-2].(*LLM)
	if ok && !a.NoTransferToParent {
		targets = append(targets, parent)
	}
	if ok && !a.NoTransferToPeers {
		targets = append(targets, slices.DeleteFunc(slices.Clone(parent.SubAgents), func(peer Agent) bool { return peer.Describe().Name == a.Name })...)
	}
	return targets
}

func transferTool(targets []Agent) (*Function, error) {
	description := "Hand the conversation to the agent that is better suited to it. Say nothing else when you do. The agents are:"
	name := &jsonschema.Schema{Type: "string"}
	for _, target := range targets {
		info := target.Describe()
		description += fmt.Sprintf("\n- %s: %s", info.Name, info.Description)
		name.Enum = append(name.Enum, info.Name)
	}
	parameters, err := json.Marshal(&jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{"agent_name": name}, Required: []string{"agent_name"}})
	return &Function{
		ToolSpec: ToolSpec{Name: "transfer_to_agent", Description: description, Parameters: parameters}, Idempotent: true,
		Run: func(_ context.Context, call *Call) (map[string]any, error) {
			call.Actions.TransferToAgent = fmt.Sprint(call.Args["agent_name"])
			return map[string]any{"result": "transferred"}, nil
		},
	}, err
}

// lastSpeaker returns the agent that has the conversation: the latest to speak that could hand it back to the root.
func (a *LLM) lastSpeaker(window []*sessionstore.Event) string {
	keepsNothing := func(member Agent) bool {
		llm, ok := member.(*LLM)
		return !ok || llm.NoTransferToParent
	}
	for _, event := range slices.Backward(window) {
		line := lineage(a, cmp.Or(event.Actions.TransferToAgent, event.Author))
		if line != nil && !event.InTool() && !slices.ContainsFunc(line[1:], keepsNothing) {
			return line[len(line)-1].Describe().Name
		}
	}
	return a.Name
}

func (inv *Invocation) transfer(ctx context.Context) error {
	line := lineage(inv.root, inv.step.Transfer)
	if line == nil {
		return fmt.Errorf("there is no longer an agent named %q to transfer to", inv.step.Transfer)
	}
	return inv.delegate(ctx, line[len(line)-1])
}
