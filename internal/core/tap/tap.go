// Package tap lets an evaluation stand between an agent and its models and tools, to record their calls or to answer them.
//
// The evaluation's handler travels in the context, so it reaches every call, however the agent was built.
// Each package that offers its calls declares the methods that it needs, and asks for them with [From].
// A tapped turn also does in a fixed order whatever could otherwise change a request from one run to the next.
package tap

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/hearth/hearth/sessionstore"
)

// A lane is work that is done one step after another. Each of a reply's calls has a lane of its own.
type lane struct {
	handler any
	start   Step
	steps   atomic.Int32
}

type laneKey struct{}

func laneOf(ctx context.Context) *lane {
	found, _ := ctx.Value(laneKey{}).(*lane)
	return found
}

// With returns a context whose calls go through a handler, and whose steps count from 1.
func With(ctx context.Context, handler any) context.Context {
	return context.WithValue(ctx, laneKey{}, &lane{handler: handler})
}

// Without returns a context whose calls go through no handler.
func Without(ctx context.Context) context.Context {
	return context.WithValue(ctx, laneKey{}, (*lane)(nil))
}

// IsOn reports whether the context has a handler.
func IsOn(ctx context.Context) bool { return laneOf(ctx) != nil }

// From returns the context's handler, if it has one and that is an H.
func From[H any](ctx context.Context) (handler H, ok bool) {
	if current := laneOf(ctx); current != nil {
		handler, ok = current.handler.(H)
	}
	return handler, ok
}

// A Step is a call's place in its turn, which does not depend on timing. 1 is the first model call, 2.1 and 2.2
// are the tool calls of its reply, and 2.2.1 is a model call within the second of those.
type Step []int

func (s Step) String() string {
	var numbers []string
	for _, number := range s {
		numbers = append(numbers, strconv.Itoa(number))
	}
	return strings.Join(numbers, ".")
}

func (s Step) with(number int) Step { return append(slices.Clone(s), number) }

// Next takes the next step in the lane of a tapped context.
func Next(ctx context.Context) Step {
	current := laneOf(ctx)
	return current.start.with(int(current.steps.Add(1)))
}

// Ahead returns the step that Next would take.
func Ahead(ctx context.Context) Step {
	current := laneOf(ctx)
	return current.start.with(int(current.steps.Load()) + 1)
}

// Here returns the step at which the lane of a tapped context began.
func Here(ctx context.Context) Step { return laneOf(ctx).start }

// Fork takes one step for several calls that run together. It returns a function that gives the context of each, by its index.
func Fork(ctx context.Context) func(index int) context.Context {
	parent := laneOf(ctx)
	if parent == nil {
		return func(int) context.Context { return ctx }
	}
	step := Next(ctx)
	return func(index int) context.Context {
		return context.WithValue(ctx, laneKey{}, &lane{handler: parent.handler, start: step.with(index + 1)})
	}
}

// An Outcome is all that came of running a tool's function.
type Outcome struct {
	Result map[string]any `json:"result,omitempty"`
	Error  *string        `json:"error,omitempty"`
	// Question is set if the function asked for approval.
	Question  *Question               `json:"question,omitempty"`
	Delta     sessionstore.Delta      `json:"state,omitempty"`
	Artifacts []sessionstore.Artifact `json:"artifacts,omitempty"`
	Actions   sessionstore.Actions    `json:"actions,omitzero"`
}

// Failure returns the outcome of a function that returned an error.
func Failure(err error) Outcome { return Outcome{Error: new(err.Error())} }

// A Question is a function's request for approval.
type Question struct {
	Hint  string `json:"hint"`
	Staff bool   `json:"staff,omitempty"`
}
