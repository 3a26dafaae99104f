package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/eval/judge"
	"github.com/hearth/hearth/internal/app/eval/tape"
)

// This file opens a plan, which finds every mistake that it can before a model is paid, and runs the plan's cases.

// A Plan is cases that are ready to run.
type Plan struct {
	Cases []*Case

	options Options
	target  target
	// models holds the judges and the simulated users, by the name that a config gives.
	models map[string]agent.Model
}

// Open reads the files and loads the app. After an error nothing has run.
func Open(ctx context.Context, options Options) (*Plan, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	cases, err := selectCases(options)
	if err != nil {
		return nil, err
	}
	p := &Plan{Cases: cases, options: options, models: map[string]agent.Model{}}
	models := options.modelsOf(ctx, options.Program.Models, options.Program.MoreModels)
	if options.Server.URL != "" {
		p.target, err = openRemote(ctx, options)
	} else {
		p.target, err = openLocal(ctx, options, models)
	}
	if err != nil {
		return nil, err
	}
	if err := p.prepareAll(models); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close closes the program's plugins.
func (p *Plan) Close() error { return p.target.Close() }

func (p *Plan) prepareAll(models agent.Models) error {
	if dir := cmp.Or(p.options.Record, p.options.Replay); dir != "" {
		if err := p.checkRecordingsDiffer(dir); err != nil {
			return err
		}
	}
	if p.options.Replay != "" {
		if err := p.loadRecordings(); err != nil {
			return err
		}
	}
	for _, c := range p.Cases {
		if err := p.prepare(c, models); err != nil {
			return c.fault(err)
		}
	}
	return nil
}

func (c *Case) fault(err error) error { return fmt.Errorf("%s: the case %q: %w", c.File, c.ID, err) }

func (p *Plan) prepare(c *Case, models agent.Models) error {
	if err := p.target.check(c); err != nil {
		return err
	}
	if err := p.checkRubrics(c); err != nil {
		return err
	}
	if err := p.checkEnoughRuns(c); err != nil {
		return err
	}
	return p.openModels(c, models)
}

// checkEnoughRuns counts a recorded run once, however often it is replayed.
func (p *Plan) checkEnoughRuns(c *Case) error {
	runs := p.runsOf(c)
	if c.recording != nil {
		runs = min(runs, len(c.recording.Runs))
	}
	for _, rule := range c.config.Runs.Criteria {
		if rule.K > runs {
			return fmt.Errorf("%s has k = %d, and there are %d runs; run or record it with more --runs", rule.Method, rule.K, runs)
		}
	}
	return nil
}

// openModels opens the judges of a case, and the model that plays its user.
func (p *Plan) openModels(c *Case, models agent.Models) error {
	var names []string
	for _, criterion := range c.config.Criteria {
		if criterion.IsJudged() {
			names = append(names, criterion.Judge.Model)
		}
	}
	if c.Scenario != nil {
		if err := c.user().Check(); err != nil {
			return err
		}
		names = append(names, c.config.Simulator.Model)
	}
	for _, name := range names {
		if p.models[name] != nil {
			continue
		}
		model, err := models(name)
		if err != nil {
			return fmt.Errorf("the model that judges it or plays its user: %w", err)
		}
		p.models[name] = model
	}
	return nil
}

func (c *Case) user() judge.User {
	return judge.User{Scenario: *c.Scenario, Settings: c.config.Simulator}
}

// runsOf returns how often a case runs. Unless the options say otherwise, a replay has each run that was recorded.
func (p *Plan) runsOf(c *Case) int {
	if p.options.Runs > 0 {
		return p.options.Runs
	}
	runs := *cmp.Or(c.config.Runs.Count, new(1))
	if c.recording != nil {
		runs = max(runs, len(c.recording.Runs))
	}
	return runs
}

// defaultParallelism is ADK's, and suits a provider's rate limits.
const defaultParallelism = 4

// Each calls visit with each case and its index, several at once, and returns when all have returned.
func (p *Plan) Each(visit func(int, *Case)) {
	limit := math.MaxInt
	for _, c := range p.Cases {
		limit = min(limit, cmp.Or(c.config.Parallelism, defaultParallelism))
	}
	var group errgroup.Group
	group.SetLimit(min(limit, len(p.Cases)))
	for i, c := range p.Cases {
		group.Go(func() error {
			visit(i, c)
			return nil
		})
	}
	_ = group.Wait() // No visit returns an error.
}

// Run runs a case as often as the plan says, and records it if the plan says that.
func (p *Plan) Run(ctx context.Context, c *Case) *Result {
	start := time.Now()
	result, tapes := p.play(ctx, c)
	if crashes := result.crashes(); crashes > 0 && result.Passed() {
		p.options.Warn(fmt.Sprintf("%s: %d of %d runs broke off, and are in no score", c.Name(), crashes, len(result.runs)))
	}
	if p.options.Record != "" {
		if err := p.record(ctx, result, tapes); err != nil {
			result.Err = fmt.Errorf("--record: %w", err)
		}
	}
	result.Duration = time.Since(start)
	return result
}

// play makes each run of a case, and returns their verdict and their tapes.
func (p *Plan) play(ctx context.Context, c *Case) (*Result, []*tape.Tape) {
	result := &Result{Case: c, secrets: c.newSecrets()}
	var tapes []*tape.Tape
	for index := range p.runsOf(c) {
		talk := p.newDialogue(c, index, result.secrets)
		run, err := talk.run(ctx)
		if err != nil {
			result.Err = err
			break
		}
		result.runs = append(result.runs, run)
		tapes = append(tapes, talk.tape)
	}
	result.decide()
	return result, tapes
}
