package agent

import (
	"context"
	"errors"

	"github.com/hearth/hearth/internal/core/tap"
)

// This file offers model calls and tool calls to an evaluation, which records them or answers in their place.
// It does so last, after every plugin, callback and check, so that those behave as they do in production.

// An interceptor is the handler that an evaluation puts in the context.
type interceptor interface {
	// Generate returns the response to a request. send asks the model.
	Generate(ctx context.Context, model string, request *ModelRequest, send func() (*ModelResponse, error)) (*ModelResponse, error)
	// Call either calls run, which runs the function, and returns nil, or returns an outcome to use in its place.
	Call(ctx context.Context, function *Function, call *Call, run func(context.Context) tap.Outcome) *tap.Outcome
}

// runThrough is runOwn by way of an interceptor.
func (c *Call) runThrough(ctx context.Context, handler interceptor) (result map[string]any, err error) {
	served := handler.Call(ctx, c.function, c, func(ctx context.Context) tap.Outcome {
		result, err = c.runOwn(ctx)
		return c.outcomeOf(result, err)
	})
	if served == nil {
		return result, err
	}
	return c.adopt(*served)
}

// outcomeOf describes what the call's function returned and changed.
func (c *Call) outcomeOf(result map[string]any, err error) tap.Outcome {
	if needed, ok := errors.AsType[approvalNeeded](err); ok {
		return tap.Outcome{Question: &tap.Question{Hint: needed.hint, Staff: needed.ofStaff}}
	}
	if err != nil {
		return tap.Outcome{Error: err.Error()}
	}
	changes := c.State.pendingChanges()
	return tap.Outcome{Result: result, Delta: changes.delta, Artifacts: changes.artifacts, Actions: c.Actions}
}

// adopt makes an outcome's changes, and returns what its function did.
func (c *Call) adopt(outcome tap.Outcome) (map[string]any, error) {
	if outcome.Question != nil {
		return nil, approvalNeeded{hint: outcome.Question.Hint, ofStaff: outcome.Question.Staff}
	}
	if outcome.Error != "" {
		return nil, errors.New(outcome.Error)
	}
	changes := changesOf(outcome.Delta)
	changes.artifacts = outcome.Artifacts
	if err := c.State.merge(changes); err != nil {
		return nil, err
	}
	c.Actions = outcome.Actions
	return outcome.Result, nil
}
