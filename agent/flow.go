package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hearth/hearth/internal/core/branch"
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
			if limit := inv.run.runner.maxModelCalls(); l.MaxIterations == 0 && pass > limit {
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

// Escalated reports whether an agent that this one has run, or one within that, gave an event with Actions.Escalate.
func (inv *Invocation) Escalated() bool { return inv.escalated }

// RunParallel runs agents at once, each on a branch of its own, and waits for them
// all. One's failure does not stop the others, so that no tool is left in doubt.
func (inv *Invocation) RunParallel(ctx context.Context, agents ...Agent) error {
	if err := inv.settle(ctx); err != nil {
		return err
	}
	paths, left, errs := make([]string, len(agents)), make([]batch, len(agents)), make([]error, len(agents))
	branches := make([]string, len(agents))
	for i, a := range agents {
		branches[i] = branch.Join(inv.branch, inv.Agent+"."+a.Describe().Name)
	}
	var running sync.WaitGroup
	for i, a := range agents {
		at := inv.placeOf(a)
		at.branch, paths[i] = branches[i], at.path
		siblings := slices.DeleteFunc(slices.Clone(branches), func(other string) bool { return other == at.branch })
		at.apart = slices.Concat(inv.apart, siblings)
		running.Go(func() {
			errs[i] = inv.run.guard(ctx, "the agent "+a.Describe().Name, func() (err error) {
				if left[i], err = inv.run.runStep(ctx, a, at); err != nil {
					return err
				}
				return inv.run.commit(left[i])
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
		inv.noteEnd(left[i].steps[paths[i]])
		if errors.Is(errs[i], ErrPaused) {
			inv.held.add(left[i])
		}
	}
	return cmp.Or(paused, unanswered)
}
