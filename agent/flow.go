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
	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/sessionstore"
)

// This file is the ways in which one agent runs others. A Sequence, a Parallel and a Loop
// follow a fixed plan. In a transfer, a model chooses the agent that takes over.

// A Sequence runs each of its agents once, in order.
type Sequence struct {
	Name, Description       string
	Agents                  []Agent
	BeforeAgent, AfterAgent []Callback
}

// Describe implements Agent.
func (s *Sequence) Describe() Info {
	return Info{Name: s.Name, Description: s.Description, SubAgents: s.Agents}
}

// Run implements Agent.
func (s *Sequence) Run(ctx context.Context, inv *Invocation) error {
	body := func() error {
		for _, a := range s.Agents {
			if err := inv.delegate(ctx, a); err != nil {
				return err
			}
		}
		return nil
	}
	return inv.withCallbacks(ctx, s.BeforeAgent, s.AfterAgent, inv.hold, body)
}

// A Parallel runs its agents at once. They share state, and do not see each other's events.
type Parallel struct {
	Name, Description       string
	Agents                  []Agent
	BeforeAgent, AfterAgent []Callback
}

// Describe implements Agent.
func (p *Parallel) Describe() Info {
	return Info{Name: p.Name, Description: p.Description, SubAgents: p.Agents}
}

// Run implements Agent.
func (p *Parallel) Run(ctx context.Context, inv *Invocation) error {
	body := func() error { return inv.RunParallel(ctx, p.Agents...) }
	return inv.withCallbacks(ctx, p.BeforeAgent, p.AfterAgent, inv.hold, body)
}

// A Loop runs its agents in order, again and again, until one of them escalates, as ExitLoop does.
type Loop struct {
	Name, Description string
	Agents            []Agent
	// MaxIterations ends the loop after that many passes. If it is zero, only the turn's limits bound the loop.
	MaxIterations           int
	BeforeAgent, AfterAgent []Callback
}

// Describe implements Agent.
func (l *Loop) Describe() Info {
	return Info{Name: l.Name, Description: l.Description, SubAgents: l.Agents}
}

// Validate checks the loop's own settings.
func (l *Loop) Validate() error {
	if l.MaxIterations < 0 {
		return errors.New("its most iterations cannot be negative")
	}
	return nil
}

// Run implements Agent.
func (l *Loop) Run(ctx context.Context, inv *Invocation) error {
	body := func() error { return l.runPasses(ctx, inv) }
	return inv.withCallbacks(ctx, l.BeforeAgent, l.AfterAgent, inv.hold, body)
}

// runPasses runs the loop's agents until one escalates, or until a limit is reached.
func (l *Loop) runPasses(ctx context.Context, inv *Invocation) error {
	if len(l.Agents) == 0 {
		return nil
	}
	unbounded := l.MaxIterations == 0
	// Bound the passes by the limit on model calls, which agents that never ask a model would not reach.
	limit := inv.attempt.runner.maxModelCalls()
	for pass := 0; unbounded || pass < l.MaxIterations; pass++ {
		if unbounded && pass > limit {
			return fmt.Errorf("%w: the loop %s made over %d passes", ErrLimit, l.Name, limit)
		}
		for _, a := range l.Agents {
			if err := inv.delegate(ctx, a); err != nil {
				return err
			}
			if inv.Escalated() {
				return nil
			}
		}
	}
	return nil
}

// ExitLoop returns the tool exit_loop, which ends every Loop that its agent runs in.
func ExitLoop() *Function {
	exit := func(_ context.Context, call *Call, _ struct{}) (string, error) {
		call.Actions.Escalate = true
		call.Actions.SkipSummarization = true
		return "done", nil
	}
	return NewTool("exit_loop", "End the loop. Call it only when the instruction says to.", exit, Idempotent(), Local())
}

// RunParallel runs agents at once, each on a branch of its own, and waits for them all.
// If one fails, the others still run to their ends, so that no tool is cut off with its effect unknown.
func (inv *Invocation) RunParallel(ctx context.Context, agents ...Agent) error {
	if err := inv.commitPending(ctx); err != nil {
		return err
	}
	runs := inv.planParallel(agents)
	if tap.IsOn(ctx) {
		inv.runInOrder(ctx, runs)
	} else {
		inv.runTogether(ctx, runs)
	}
	inv.State.refresh()

	// Report a failure first, since a retry can mend it. Report a pause before a
	// missing answer, since the pause's question is still worth answering.
	var paused, unanswered error
	for _, run := range runs {
		switch {
		case errors.Is(run.err, ErrPaused):
			paused = run.err
		case errors.Is(run.err, ErrNoAnswer):
			unanswered = run.err
		case run.err != nil:
			return run.err
		}
	}
	for _, run := range runs {
		inv.noteEscalation(run.last.progress[run.at.path])
		if errors.Is(run.err, ErrPaused) {
			inv.held.add(run.last)
		}
	}
	return cmp.Or(paused, unanswered)
}

func (inv *Invocation) runTogether(ctx context.Context, runs []*parallelRun) {
	var running sync.WaitGroup
	for _, run := range runs {
		running.Go(func() { run.execute(ctx, inv.attempt) })
	}
	running.Wait()
}

// A parallelRun is one of the agents of RunParallel, and what came of it.
type parallelRun struct {
	agent Agent
	at    place
	// last is what the agent held when it returned. It is committed already if err is nil.
	last batch
	err  error
}

// planParallel gives each agent its place: a branch of its own, with the other agents' branches as siblings.
func (inv *Invocation) planParallel(agents []Agent) []*parallelRun {
	var branches []string
	for _, a := range agents {
		label := inv.Agent + "." + a.Describe().Name
		branches = append(branches, branch.Join(inv.branch, label))
	}
	var runs []*parallelRun
	for i, a := range agents {
		at := inv.nextPlace(a)
		at.branch = branches[i]
		others := slices.DeleteFunc(slices.Clone(branches), func(other string) bool { return other == at.branch })
		at.siblings = slices.Concat(inv.siblings, others)
		runs = append(runs, &parallelRun{agent: a, at: at})
	}
	return runs
}

// execute runs the agent and commits its last events, so that they do not wait for slower agents.
func (r *parallelRun) execute(ctx context.Context, attempt *attempt) {
	r.err = attempt.runner.catchPanic(ctx, "the agent "+r.agent.Describe().Name, func() (err error) {
		r.last, err = attempt.runAgent(ctx, r.agent, r.at)
		if err != nil {
			return err
		}
		return attempt.commit(r.last)
	})
}

// findAgent returns the named agent in root's tree, or nil.
func findAgent(root Agent, name string) Agent {
	path := pathTo(root, name)
	if path == nil {
		return nil
	}
	return path[len(path)-1]
}

// transferTool returns the function transfer_to_agent, which takes the name of one of the targets.
func transferTool(targets []Agent) (*Function, error) {
	description := "Hand the conversation to the agent that is better suited to it. Say nothing else when you do. The agents are:"
	name := &jsonschema.Schema{Type: "string"}
	for _, target := range targets {
		info := target.Describe()
		description += fmt.Sprintf("\n- %s: %s", info.Name, info.Description)
		name.Enum = append(name.Enum, info.Name)
	}
	parameters, err := json.Marshal(&jsonschema.Schema{
		Type:       "object",
		Properties: map[string]*jsonschema.Schema{"agent_name": name},
		Required:   []string{"agent_name"},
	})
	if err != nil {
		return nil, err
	}
	return &Function{
		ToolSpec:   ToolSpec{Name: "transfer_to_agent", Description: description, Parameters: parameters},
		Idempotent: true,
		Local:      true,
		Run: func(_ context.Context, call *Call) (map[string]any, error) {
			call.Actions.TransferToAgent = fmt.Sprint(call.Args["agent_name"])
			return map[string]any{"result": "transferred"}, nil
		},
	}, nil
}

// lastSpeaker returns the name of the agent that has the conversation. That is the latest agent
// to speak or be transferred to, among those that could hand the conversation back up to the root.
func (a *LLM) lastSpeaker(window []*sessionstore.Event) string {
	cannotHandBack := func(member Agent) bool {
		llm, ok := member.(*LLM)
		return !ok || llm.NoTransferToParent
	}
	for _, event := range slices.Backward(window) {
		speaker := cmp.Or(event.Actions.TransferToAgent, event.Author)
		path := pathTo(a, speaker)
		if path == nil || event.InTool() {
			continue
		}
		if !slices.ContainsFunc(path[1:], cannotHandBack) {
			return speaker
		}
	}
	return a.Name
}

// transfer runs the agent that progress.Transfer names, as the rest of this agent's work.
func (inv *Invocation) transfer(ctx context.Context) error {
	target := findAgent(inv.root, inv.progress.Transfer)
	if target == nil {
		return fmt.Errorf("there is no longer an agent named %q to transfer to", inv.progress.Transfer)
	}
	return inv.delegate(ctx, target)
}
