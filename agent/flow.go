package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// A Sequence runs each of its agents once, in order.
type Sequence struct {
	Name, Description       string
	Agents                  []Agent
	BeforeAgent, AfterAgent []Callback
}

// Describe implements Agent.
func (s *Sequence) Describe() Info { return Info{s.Name, s.Description, s.Agents} }

// Run implements Agent.
func (s *Sequence) Run(ctx context.Context, inv *Invocation) error {
	return inv.withCallbacks(ctx, s.BeforeAgent, s.AfterAgent, inv.hold, func() error {
		for _, a := range s.Agents {
			if err := inv.delegate(ctx, a); err != nil {
				return err
			}
		}
		return nil
	})
}

// A Parallel runs its agents at once. They share state, and do not see each other's events.
type Parallel struct {
	Name, Description       string
	Agents                  []Agent
	BeforeAgent, AfterAgent []Callback
}

// Describe implements Agent.
func (p *Parallel) Describe() Info { return Info{p.Name, p.Description, p.Agents} }

// Run implements Agent.
func (p *Parallel) Run(ctx context.Context, inv *Invocation) error {
	return inv.withCallbacks(ctx, p.BeforeAgent, p.AfterAgent, inv.hold, func() error { return inv.RunParallel(ctx, p.Agents...) })
}

// A Loop runs its agents in order, again and again, until one of them escalates, as ExitLoop does.
type Loop struct {
	Name, Description string
	Agents            []Agent
	// MaxIterations ends the loop after that many passes. With zero, only the turn's limits do.
	MaxIterations           int
	BeforeAgent, AfterAgent []Callback
}

// Describe implements Agent.
func (l *Loop) Describe() Info { return Info{l.Name, l.Description, l.Agents} }

// Validate checks the loop's own settings.
func (l *Loop) Validate() error {
	if l.MaxIterations < 0 {
		return errors.New("its most iterations cannot be negative")
	}
	return nil
}

// Run implements Agent.
func (l *Loop) Run(ctx context.Context, inv *Invocation) error {
	return inv.withCallbacks(ctx, l.BeforeAgent, l.AfterAgent, inv.hold, func() error {
		for pass := 0; len(l.Agents) > 0 && (l.MaxIterations == 0 || pass < l.MaxIterations); pass++ {
			// Agents that never ask a model would not meet the limit on model calls.
			if limit := inv.attempt.runner.maxModelCalls(); l.MaxIterations == 0 && pass > limit {
				return fmt.Errorf("%w: the loop %s made over %d passes", ErrLimit, l.Name, limit)
			}
			for _, a := range l.Agents {
				if err := inv.delegate(ctx, a); err != nil || inv.Escalated() {
					return err
				}
			}
		}
		return nil
	})
}

// ExitLoop returns the tool exit_loop, which ends every Loop that its agent runs in.
func ExitLoop() *Function {
	return NewTool("exit_loop", "End the loop. Call it only when the instruction says to.",
		func(_ context.Context, call *Call, _ struct{}) (string, error) {
			call.Actions.Escalate, call.Actions.SkipSummarization = true, true
			return "done", nil
		}, Idempotent())
}

// RunParallel runs agents at once, each on a branch of its own, and waits for them
// all. One's failure does not stop the others, so that no tool is left in doubt.
func (inv *Invocation) RunParallel(ctx context.Context, agents ...Agent) error {
	if err := inv.commitPending(ctx); err != nil {
		return err
	}
	paths, left, errs := make([]string, len(agents)), make([]batch, len(agents)), make([]error, len(agents))
	branches := make([]string, len(agents))
	for i, a := range agents {
		branches[i] = branch.Join(inv.branch, inv.Agent+"."+a.Describe().Name)
	}
	var running sync.WaitGroup
	for i, a := range agents {
		at := inv.nextPlace(a)
		at.branch, paths[i] = branches[i], at.path
		siblings := slices.DeleteFunc(slices.Clone(branches), func(other string) bool { return other == at.branch })
		at.siblings = slices.Concat(inv.siblings, siblings)
		running.Go(func() {
			errs[i] = inv.attempt.catchPanic(ctx, "the agent "+a.Describe().Name, func() (err error) {
				if left[i], err = inv.attempt.runAgent(ctx, a, at); err != nil {
					return err
				}
				return inv.attempt.commit(left[i])
			})
		})
	}
	running.Wait()
	inv.State.refresh()
	// A failure comes first, since a retry can mend it. A pause comes next, since its question is still worth an answer.
	var paused, unanswered error
	for _, err := range errs {
		switch {
		case errors.Is(err, ErrPaused):
			paused = err
		case errors.Is(err, ErrNoAnswer):
			unanswered = err
		case err != nil:
			return err
		}
	}
	for i := range agents {
		inv.noteEscalation(left[i].progress[paths[i]])
		if errors.Is(errs[i], ErrPaused) {
			inv.held.add(left[i])
		}
	}
	return cmp.Or(paused, unanswered)
}

// lineage returns the agents from root down to the named one, or nil.
func pathTo(root Agent, name string) []Agent {
	info := root.Describe()
	if info.Name == name {
		return []Agent{root}
	}
	for _, sub := range info.SubAgents {
		if below := pathTo(sub, name); below != nil {
			return append([]Agent{root}, below...)
		}
	}
	return nil
}

// transferTargets are the agent's own sub-agents and, under an LLM, its parent and its peers.
func (a *LLM) transferTargets(root Agent) []Agent {
	targets := slices.Clone(a.SubAgents)
	line := pathTo(root, a.Name)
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
		line := pathTo(a, cmp.Or(event.Actions.TransferToAgent, event.Author))
		if line != nil && !event.InTool() && !slices.ContainsFunc(line[1:], keepsNothing) {
			return line[len(line)-1].Describe().Name
		}
	}
	return a.Name
}

func (inv *Invocation) transfer(ctx context.Context) error {
	line := pathTo(inv.root, inv.progress.Transfer)
	if line == nil {
		return fmt.Errorf("there is no longer an agent named %q to transfer to", inv.progress.Transfer)
	}
	return inv.delegate(ctx, line[len(line)-1])
}
