package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/judge"
	"github.com/hearth/hearth/internal/app/eval/score"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/app/eval/tape"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// This file is one run of a case: it sends each turn, and gathers what came of it.

// defaultUser is ADK's.
const defaultUser = "test_user_id"

// toolResults answer tools in their place, by name.
type toolResults = map[string]json.RawMessage

type dialogue struct {
	plan  *Plan
	c     *Case
	tape  *tape.Tape
	visit visit
	// sessions counts those that have begun.
	sessions int
	open     openCalls
	// resultsFor holds, by the id of each call that has waited, the tool_results of the turn that left it waiting.
	resultsFor map[string]toolResults
	secrets    *secret.Set
	result     *run
}

func (p *Plan) newDialogue(c *Case, index int, secrets *secret.Set) *dialogue {
	talk := &dialogue{plan: p, c: c, secrets: secrets, resultsFor: map[string]toolResults{}, result: &run{index: index}}
	if c.recording != nil {
		talk.tape = c.recording.Replay(index, c.publicJSON(), secrets)
	} else {
		talk.tape = tape.Live(c.publicJSON(), secrets)
	}
	return talk
}

// publicJSON returns what a case says and expects. That is committed anyway, and a replay must match it as it is.
func (c *Case) publicJSON() []byte {
	public, _ := jsonx.Marshal(evalset.Case{Turns: c.Turns, Scenario: c.Scenario, FinalState: c.FinalState}) // It came from JSON.
	return public
}

// newSecrets returns the credentials that are known before a case runs.
func (c *Case) newSecrets() *secret.Set {
	secrets := secret.NewSet(c.publicJSON())
	secrets.LearnEnvironment()
	for key, value := range c.seed().State {
		secrets.Learn(key, value)
	}
	return secrets
}

func (c *Case) start() evalset.Start { return *cmp.Or(c.Start, &evalset.Start{}) }

// seed returns the first session of a case. An import applies only the session's own changes, so the seed's state gains the shared ones.
func (c *Case) seed() sessionstore.Seed {
	start := c.start()
	seed := sessionstore.Seed{State: start.State, Events: start.Events}
	for _, event := range start.Events {
		shared := event.Delta.In(sessionstore.UserScope, sessionstore.AppScope)
		if changed, err := seed.State.With(shared); err == nil {
			seed.State = changed
		}
	}
	return seed
}

// run holds the conversation and scores it. An error means that it could not, and says nothing of the agent.
func (d *dialogue) run(ctx context.Context) (*run, error) {
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	if len(d.c.Turns) == 0 && d.c.Scenario == nil {
		return nil, errors.New("its conversation is missing or empty, and it has no conversation_scenario")
	}
	var err error
	d.visit, err = d.plan.target.admit(ctx, cmp.Or(d.c.start().User, defaultUser))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err := d.visit.leave(context.WithoutCancel(ctx)); err != nil {
			d.plan.options.Warn(err.Error())
		}
	}()

	err = d.talkAndScore(ctx)
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	// A stale recording comes first, since it is the cause of any error that followed.
	d.result.stale = d.tape.Stale()
	if d.result.stale != nil {
		return d.result, nil
	}
	if crash, ok := errors.AsType[*agentError](err); ok {
		d.result.crash = crash
		return d.result, nil
	}
	d.result.stale = d.tape.Unserved()
	return d.result, err
}

var errInterrupted = errors.New("it was interrupted")

func (d *dialogue) talkAndScore(ctx context.Context) error {
	if err := d.beginSession(ctx, d.c.seed()); err != nil {
		return fmt.Errorf("its session could not be made: %w", err)
	}
	talk := d.followTurns
	if d.c.Scenario != nil {
		talk = d.followScenario
	}
	if err := talk(ctx); err != nil {
		return err
	}
	var err error
	d.result.session, err = d.visit.session(ctx)
	if err != nil {
		return err
	}
	return d.score(ctx)
}

// beginSession gives each session the same id in every run, since {$session} may be in a request.
func (d *dialogue) beginSession(ctx context.Context, seed sessionstore.Seed) error {
	d.sessions++
	d.open = nil
	id := cmp.Or(d.c.start().Session, "eval-session")
	if d.sessions > 1 {
		id = fmt.Sprintf("%s-%d", id, d.sessions)
	}
	return d.visit.begin(ctx, id, seed)
}

func (d *dialogue) followTurns(ctx context.Context) error {
	for i := range d.c.Turns {
		expected := &d.c.Turns[i]
		if expected.NewSession {
			if err := d.changeSession(ctx, i+1); err != nil {
				return err
			}
		}
		if err := d.takeTurn(ctx, expected.Message, expected); err != nil {
			return err
		}
	}
	return nil
}

// changeSession saves the session to memory. The next has the case's own first state again, and shares the user's and the app's as they now are.
func (d *dialogue) changeSession(ctx context.Context, turn int) error {
	saving, stage := d.tape.Begin(ctx, fmt.Sprintf("the save before turn %d", turn))
	if err := d.visit.remember(saving); err != nil {
		return fmt.Errorf("before turn %d, the session could not be saved to memory: %w", turn, err)
	}
	if err := stage.ModelErr(); err != nil {
		return fmt.Errorf("before turn %d, the session's facts could not be distilled: %w", turn, err)
	}
	return d.beginSession(ctx, sessionstore.Seed{State: d.c.start().State.In(sessionstore.SessionScope)})
}

// takeTurn sends a message. expected is nil in a scenario.
func (d *dialogue) takeTurn(ctx context.Context, written *evalset.Content, expected *evalset.Turn) error {
	earlier := d.c.Turns[:min(len(d.c.Turns), len(d.result.turns))]
	played := &turn{number: len(d.result.turns) + 1, expected: expected, actual: evalset.Turn{Message: written}}
	d.result.turns = append(d.result.turns, played)
	message, err := d.open.address(written, earlier)
	if err != nil {
		return &agentError{err}
	}

	ctx, stage := d.tape.Begin(ctx, played.stage())
	stage.Results = d.toolResultsOf(message, expected)
	start := time.Now()
	temp := d.c.start().State.In(sessionstore.TempScope).Delta()
	err = d.visit.send(ctx, message, temp, func(event *sessionstore.Event) {
		played.events = append(played.events, event)
		// A callback may have put a credential in state, and the tape does not see the tools of a server.
		stage.SeeChanges(event.Delta)
		results, _ := jsonx.Marshal(event.Results()) // They have been stored as JSON.
		d.secrets.Learn("", results)
	})
	played.actual = evalset.TurnOf(message, played.events)
	played.actual.Duration = time.Since(start).Seconds()
	if err != nil {
		return err
	}
	if stale := d.tape.Stale(); stale != nil {
		return stale
	}
	opened := d.open.addFrom(played.events)
	for _, call := range opened {
		d.resultsFor[call.ID] = stage.Results
	}
	answersOneOfSeveral := len(written.Results()) > 0 && len(d.open) > 0
	played.waits = len(opened) > 0 || answersOneOfSeveral
	if expected != nil {
		d.warnOfUnknownTools(played.number, expected, stage)
	}
	return nil
}

// toolResultsOf returns a turn's own tool_results, over those of each turn that it answers, since an approved tool runs only now.
func (d *dialogue) toolResultsOf(message *genai.Content, expected *evalset.Turn) toolResults {
	results := toolResults{}
	for _, answer := range (*evalset.Content)(message).Results() {
		maps.Copy(results, d.resultsFor[answer.ID])
	}
	if expected != nil {
		maps.Copy(results, expected.ToolResults)
	}
	return results
}

// warnOfUnknownTools catches a misspelt name in tool_results, which lets the real tool run.
func (d *dialogue) warnOfUnknownTools(number int, expected *evalset.Turn, stage *tape.Stage) {
	for _, tool := range slices.Sorted(maps.Keys(expected.ToolResults)) {
		if !stage.Offered(tool) && d.result.index == 0 {
			d.plan.options.Warn(fmt.Sprintf("%s: turn %d has tool_results for %q, and no agent of that turn has such a tool", d.c.Name(), number, tool))
		}
	}
}

func (d *dialogue) followScenario(ctx context.Context) error {
	user := d.c.user()
	message := evalset.TextFrom(genai.RoleUser, d.c.Scenario.Opening)
	for message != nil {
		if err := d.takeTurn(ctx, message, nil); err != nil {
			return err
		}
		taken := len(d.result.turns)
		if !user.MayGoOn(taken) {
			return nil
		}
		var err error
		message, err = d.nextMessage(ctx, user)
		if err != nil {
			return fmt.Errorf("after turn %d, the model that plays the user failed: %w", taken, err)
		}
	}
	return nil
}

// nextMessage returns a simulated user's answers to the open requests for approval, or else their words. It is nil once they have finished.
func (d *dialogue) nextMessage(ctx context.Context, user judge.User) (*evalset.Content, error) {
	ctx, ask := d.asker(ctx, fmt.Sprintf("the user after turn %d", len(d.result.turns)), d.c.config.Simulator.Model)
	turns := d.result.actualTurns()
	answers := &evalset.Content{Role: genai.RoleUser}
	for _, question := range d.open.approvals() {
		confirmed, err := user.Approves(ctx, ask, turns, score.Call(subjectOf(question)))
		if err != nil {
			return nil, err
		}
		answers.Parts = append(answers.Parts, agent.Approve(question.ID, confirmed).Parts...)
	}
	if len(answers.Parts) > 0 {
		return answers, nil
	}
	text, err := user.Next(ctx, ask, turns)
	if text == "" {
		return nil, err
	}
	return evalset.TextFrom(genai.RoleUser, text), nil
}

// asker begins a stage in which the evaluation itself asks a model.
func (d *dialogue) asker(ctx context.Context, stageName, model string) (context.Context, judge.Ask) {
	ctx, stage := d.tape.Begin(ctx, stageName)
	return ctx, func(ctx context.Context, request *agent.ModelRequest) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, d.plan.options.Settings.TurnTimeout)
		defer cancel()
		return stage.Ask(ctx, d.plan.models[model], request)
	}
}
