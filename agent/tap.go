package agent

import (
	"context"
	"errors"

	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/sessionstore"
)

// This file offers model calls and tool calls to an evaluation, which records them or answers in their place.
// It does so last, after every plugin, callback and check, so that those behave as they do in production.

// An interceptor is the handler that an evaluation puts in the context.
type interceptor interface {
	// Generate returns the response to a request. send asks the model.
	Generate(ctx context.Context, model string, request *ModelRequest, send func() (*ModelResponse, error)) (*ModelResponse, error)
	// SeeChanges is told, before a model is called, of the changes to state that are in no event yet.
	SeeChanges(delta sessionstore.Delta)
	// Call either calls run, which runs the function, or returns an outcome to use in its place and says that it is served.
	Call(ctx context.Context, function *Function, call *Call, run func(context.Context) tap.Outcome) (outcome tap.Outcome, served bool)
}

// runThrough is runOwn by way of an interceptor.
func (c *Call) runThrough(ctx context.Context, handler interceptor) (map[string]any, error) {
	// Keep what the function itself returns, since an Outcome has only the words of its error.
	var ownResult map[string]any
	var ownErr error
	run := func(ctx context.Context) tap.Outcome {
		ownResult, ownErr = c.runOwn(ctx)
		return c.outcomeOf(ownResult, ownErr)
	}
	outcome, served := handler.Call(ctx, c.function, c, run)
	if served {
		return c.adopt(outcome)
	}
	return ownResult, ownErr
}

// outcomeOf describes what the call's function returned and changed.
func (c *Call) outcomeOf(result map[string]any, err error) tap.Outcome {
	if needed, ok := errors.AsType[approvalNeeded](err); ok {
		return tap.Outcome{Question: &tap.Question{Hint: needed.hint, Staff: needed.ofStaff}}
	}
	if err != nil {
		return tap.Failure(err)
	}
	changes := c.State.pendingChanges()
	return tap.Outcome{Result: result, Delta: changes.delta, Artifacts: changes.artifacts, Actions: c.Actions}
}

// adopt makes an outcome's changes, and returns what its function did.
func (c *Call) adopt(outcome tap.Outcome) (map[string]any, error) {
	if outcome.Question != nil {
		return nil, approvalNeeded{hint: outcome.Question.Hint, ofStaff: outcome.Question.Staff}
	}
	if outcome.Error != nil {
		return nil, errors.New(*outcome.Error)
	}
	changes := changesOf(outcome.Delta)
	changes.artifacts = outcome.Artifacts
	if err := c.State.merge(changes); err != nil {
		return nil, err
	}
	c.Actions = outcome.Actions
	return outcome.Result, nil
}
