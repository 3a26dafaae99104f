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
	"github.com/hearth/hearth/internal/app/eval/tape"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// This file is one run of a case: it sends each turn, and gathers what came of it.

// defaultUser is ADK's.
const defaultUser = "test_user_id"

type dialogue struct {
	plan  *Plan
	c     *Case
	tape  *tape.Tape
	visit visit
	// sessions counts those that have begun.
	sessions int
	open     openCalls
	result   *run
}

func (p *Plan) newDialogue(c *Case, index int) *dialogue {
	// The case came from JSON, so it encodes.
	public, _ := jsonx.Marshal(evalset.Case{Turns: c.Turns, Scenario: c.Scenario, FinalState: c.FinalState})
	talk := &dialogue{plan: p, c: c, result: &run{index: index}}
	if c.recording != nil {
		talk.tape = c.recording.Replay(index, public)
	} else {
		talk.tape = tape.Live(public)
	}
	for key, value := range c.seed().State {
		talk.tape.Hide(key, value)
	}
	return talk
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
func (t *dialogue) run(ctx context.Context) (*run, error) {
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	var err error
	t.visit, err = t.plan.target.admit(ctx, cmp.Or(t.c.start().User, defaultUser))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err := t.visit.leave(context.WithoutCancel(ctx)); err != nil {
			t.plan.options.Warn(err.Error())
		}
	}()

	err = t.talkAndScore(ctx)
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	// A stale recording comes first, since it is the cause of any error that followed.
	t.result.stale = t.tape.Stale()
	if t.result.stale != nil {
		return t.result, nil
	}
	if crash, ok := errors.AsType[*agentError](err); ok {
		t.result.crash = crash
		return t.result, nil
	}
	t.result.stale = t.tape.Unserved()
	return t.result, err
}

var errInterrupted = errors.New("it was interrupted")

func (t *dialogue) talkAndScore(ctx context.Context) error {
	if err := t.beginSession(ctx, t.c.seed()); err != nil {
		return fmt.Errorf("its session could not be made: %w", err)
	}
	talk := t.followTurns
	if t.c.Scenario != nil {
		talk = t.followScenario
	}
	if err := talk(ctx); err != nil {
		return err
	}
	var err error
	t.result.session, err = t.visit.session(ctx)
	if err != nil {
		return err
	}
	return t.score(ctx)
}

// beginSession gives each session the same id in every run, since {$session} may be in a request.
func (t *dialogue) beginSession(ctx context.Context, seed sessionstore.Seed) error {
	t.sessions++
	t.open = nil
	id := cmp.Or(t.c.start().Session, "eval-session")
	if t.sessions > 1 {
		id = fmt.Sprintf("%s-%d", id, t.sessions)
	}
	return t.visit.begin(ctx, id, seed)
}

func (t *dialogue) followTurns(ctx context.Context) error {
	var results map[string]json.RawMessage
	for i := range t.c.Turns {
		expected := &t.c.Turns[i]
		if expected.NewSession {
			if err := t.changeSession(ctx, i+1); err != nil {
				return err
			}
		}
		// An approved tool runs in the turn that approves it, so that turn keeps the results of the one that asked.
		continuesWork := len(expected.Message.Results()) > 0
		if results == nil || !continuesWork {
			results = map[string]json.RawMessage{}
		}
		maps.Copy(results, expected.ToolResults)
		if err := t.takeTurn(ctx, expected.Message, expected, results); err != nil {
			return err
		}
	}
	return nil
}

// changeSession saves the session to memory. The next has the case's own first state again, and shares the user's and the app's as they now are.
func (t *dialogue) changeSession(ctx context.Context, turn int) error {
	saving, _ := t.tape.Begin(ctx, fmt.Sprintf("the save before turn %d", turn))
	if err := t.visit.remember(saving); err != nil {
		return fmt.Errorf("before turn %d, the session could not be saved to memory: %w", turn, err)
	}
	return t.beginSession(ctx, sessionstore.Seed{State: t.c.start().State.In(sessionstore.SessionScope)})
}

// takeTurn sends a message. expected is nil in a scenario, and results answer tools in their place.
func (t *dialogue) takeTurn(ctx context.Context, written *evalset.Content, expected *evalset.Turn, results map[string]json.RawMessage) error {
	earlier := t.c.Turns[:min(len(t.c.Turns), len(t.result.turns))]
	played := &turn{number: len(t.result.turns) + 1, expected: expected, actual: evalset.Turn{Message: written}}
	t.result.turns = append(t.result.turns, played)
	message, err := t.open.address(written, earlier)
	if err != nil {
		return &agentError{err}
	}

	ctx, stage := t.tape.Begin(ctx, played.stage())
	stage.Results = results
	start := time.Now()
	played.events, err = t.visit.send(ctx, message)
	played.actual = evalset.TurnOf(message, played.events)
	played.actual.Duration = time.Since(start).Seconds()
	if err != nil {
		return err
	}
	if stale := t.tape.Stale(); stale != nil {
		return stale
	}
	t.open.addFrom(played.events)
	played.waits = len(t.open) > 0
	if expected != nil {
		t.warnOfUnknownTools(played.number, expected, stage)
	}
	return nil
}

// warnOfUnknownTools catches a misspelt name in tool_results, which lets the real tool run.
func (t *dialogue) warnOfUnknownTools(number int, expected *evalset.Turn, stage *tape.Stage) {
	for _, tool := range slices.Sorted(maps.Keys(expected.ToolResults)) {
		if !stage.Offered(tool) && t.result.index == 0 {
			t.plan.options.Warn(fmt.Sprintf("%s: turn %d has tool_results for %q, and no agent of that turn has such a tool", t.c.Name(), number, tool))
		}
	}
}

func (t *dialogue) followScenario(ctx context.Context) error {
	user := t.c.user()
	message := evalset.TextFrom(genai.RoleUser, t.c.Scenario.Opening)
	for message != nil {
		if err := t.takeTurn(ctx, message, nil, nil); err != nil {
			return err
		}
		taken := len(t.result.turns)
		if !user.MayGoOn(taken) {
			return nil
		}
		var err error
		message, err = t.nextMessage(ctx, user)
		if err != nil {
			return fmt.Errorf("after turn %d, the model that plays the user failed: %w", taken, err)
		}
	}
	return nil
}

// nextMessage returns a simulated user's answers to the open requests for approval, or else their words. It is nil once they have finished.
func (t *dialogue) nextMessage(ctx context.Context, user judge.User) (*evalset.Content, error) {
	ctx, ask := t.asker(ctx, fmt.Sprintf("the user after turn %d", len(t.result.turns)), t.c.config.Simulator.Model)
	turns := t.result.actualTurns()
	answers := &evalset.Content{Role: genai.RoleUser}
	for _, question := range t.open.approvals() {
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
func (t *dialogue) asker(ctx context.Context, stageName, model string) (context.Context, judge.Ask) {
	ctx, stage := t.tape.Begin(ctx, stageName)
	return ctx, func(ctx context.Context, request *agent.ModelRequest) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, t.plan.options.Settings.TurnTimeout)
		defer cancel()
		return stage.Ask(ctx, t.plan.models[model], request)
	}
}
