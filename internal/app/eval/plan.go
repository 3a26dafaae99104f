package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/judge"
	"github.com/hearth/hearth/internal/app/eval/tape"
	"github.com/hearth/hearth/server"
)

// This file opens a plan, which finds every mistake that it can before a model is paid, and runs the plan's cases.

// Options say what to evaluate.
type Options struct {
	// Program has the app, and the models of the judges.
	Program server.Program
	// Settings shape a turn as they do on a server. Those of storage, of the network and of access have no effect.
	Settings server.Settings
	// Server, if it has a URL, is asked in place of the program's app.
	Server client.Client

	App string
	// Files are each a file, FILE:CASE,… or a directory.
	Files  []string
	Config string
	// Runs is how often each case runs. If it is 0, the config says.
	Runs int
	// Record and Replay are directories of recordings. At most one may be set.
	Record, Replay string

	// Warn is told of what is likely a mistake, and stops nothing.
	Warn func(string)
}

func (o Options) warnOfAll(warnings []string) {
	for _, warning := range warnings {
		o.Warn(warning)
	}
}

func (o Options) check() error {
	switch {
	case o.Record != "" && o.Replay != "":
		return errors.New("give --record or --replay, and not both")
	case o.Server.URL != "" && o.Record+o.Replay != "":
		return errors.New("--record and --replay need the agent in this process, so they cannot go with --url")
	case o.Runs < 0:
		return errors.New("--runs must be at least 1")
	}
	return nil
}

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
	for _, c := range p.Cases {
		if err := p.prepare(c, models); err != nil {
			return fmt.Errorf("%s: the case %q: %w", c.File, c.ID, err)
		}
	}
	if dir := cmp.Or(p.options.Record, p.options.Replay); dir != "" {
		return p.checkRecordingsDiffer(dir)
	}
	return nil
}

func (p *Plan) prepare(c *Case, models agent.Models) error {
	if err := p.target.check(c); err != nil {
		return err
	}
	if err := p.checkRubrics(c); err != nil {
		return err
	}
	for _, rule := range c.config.Runs.Criteria {
		if rule.K > p.runsOf(c) {
			return fmt.Errorf("%s has k = %d, so it needs that many runs; raise --runs", rule.Method, rule.K)
		}
	}
	if err := p.openModels(c, models); err != nil {
		return err
	}
	if p.options.Replay == "" {
		return nil
	}
	path := recordingPath(p.options.Replay, p.options.App, c)
	recording, err := tape.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it has no recording at %s; make one with --record %s", path, p.options.Replay)
	}
	c.recording = recording
	return err
}

// checkRubrics refuses rubrics that clash, and a metric of rubrics that has none. It warns of those that no metric takes.
func (p *Plan) checkRubrics(c *Case) error {
	var typesInUse []string
	for _, criterion := range c.config.Criteria {
		rubricType, takesRubrics := evalset.RubricTypes[criterion.Metric]
		if !takesRubrics {
			continue
		}
		typesInUse = append(typesInUse, rubricType)
		count := 0
		for turn := range max(len(c.Turns), 1) {
			statements := c.rubricsFor(criterion, turn)
			count += len(statements)
			if id, ok := repeatedID(statements); ok {
				return fmt.Errorf("two rubrics of %s have the id %q", criterion.Metric, id)
			}
		}
		if count == 0 {
			p.options.Warn(fmt.Sprintf("%s: %s has no rubric: give it some in the config, or some of the type %s in the case",
				c.Name(), criterion.Metric, rubricType))
		}
	}
	own := slices.Clone(c.Rubrics)
	for _, turn := range c.Turns {
		own = append(own, turn.Rubrics...)
	}
	for _, rubric := range own {
		if !slices.Contains(typesInUse, rubric.Type) {
			p.options.Warn(fmt.Sprintf("%s: the rubric %q is not judged, since no metric of the config takes the type %q", c.Name(), rubric.ID, rubric.Type))
		}
	}
	return nil
}

func repeatedID(statements []judge.Statement) (string, bool) {
	seen := map[string]bool{}
	for _, statement := range statements {
		if seen[statement.ID] {
			return statement.ID, true
		}
		seen[statement.ID] = true
	}
	return "", false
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

// checkRecordingsDiffer ignores letter case, as the file systems of macOS and Windows do.
func (p *Plan) checkRecordingsDiffer(dir string) error {
	owners := map[string]*Case{}
	for _, c := range p.Cases {
		path := recordingPath(dir, p.options.App, c)
		if other := owners[strings.ToLower(path)]; other != nil {
			return fmt.Errorf("%s:%s and %s:%s would share the recording %s; rename one", other.File, other.ID, c.File, c.ID, path)
		}
		owners[strings.ToLower(path)] = c
	}
	return nil
}

func (p *Plan) runsOf(c *Case) int {
	if p.options.Runs == 0 && c.config.Runs.Count != nil {
		return *c.config.Runs.Count
	}
	return max(p.options.Runs, 1)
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
	result := &Result{Case: c}
	var tapes []*tape.Tape
	for index := range p.runsOf(c) {
		talk := p.newDialogue(c, index)
		run, err := talk.run(ctx)
		if err != nil {
			result.Err = err
			break
		}
		result.runs = append(result.runs, run)
		tapes = append(tapes, talk.tape)
	}
	result.decide()
	if p.options.Record != "" {
		p.record(result, tapes)
	}
	result.Duration = time.Since(start)
	return result
}

// record keeps the runs of a case. It spares an earlier recording when they broke off, as they do on a wrong key.
func (p *Plan) record(result *Result, tapes []*tape.Tape) {
	c := result.Case
	if result.Err != nil || result.crashes() > c.config.Runs.MaxCrashed {
		p.options.Warn(c.Name() + " is not recorded, since it did not run to its end")
		return
	}
	if err := tape.Write(recordingPath(p.options.Record, p.options.App, c), tapes, result.Passed()); err != nil {
		result.Err = fmt.Errorf("--record: %w", err)
	}
}
