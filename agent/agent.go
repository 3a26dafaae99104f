// Package agent runs agents, one turn at a time, against a session store.
//
// An [LLM] is a model with an instruction and tools. A [Runner] gives it a
// user's message and yields the events that follow, each after it is committed.
// Nothing is kept between turns but what is in the store, so any process can run
// any turn, or finish one that another began.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// An Agent does the work of a turn, or a part of it. One value serves many turns at once.
type Agent interface {
	// Describe says who the agent is. The answer never changes.
	Describe() Info
	// Run does the agent's work, through Invocation.Emit and Invocation.Run.
	//
	// When a turn is resumed, or goes on after ErrPaused, Run starts again from the top, and those two methods
	// skip what they already did. It must therefore make the same calls in the same order.
	Run(ctx context.Context, inv *Invocation) error
}

// Info describes an agent.
type Info struct {
	// Name is an identifier that no other agent in the app has. It is the author of the agent's events.
	Name        string
	Description string
	SubAgents   []Agent
}

// A Turn is what an agent, a callback or a tool knows of the turn that it runs in.
type Turn struct {
	Session      sessionstore.Key
	InvocationID string
	// Agent is the name of the agent that is running.
	Agent string
	// Message is what the user sent. When paused work carries on, it is still the message that began it. It must not be changed.
	Message *genai.Content
	// EndUser is Request.EndUser. A tool's result is an event, so it should then hold no app: value.
	EndUser bool
	// State holds all four scopes. Changes are committed with the agent's next event.
	State *State

	attempt *attempt
}

// Logger returns the Runner's logger, for a tool that has something to tell the operator.
func (t *Turn) Logger() *slog.Logger {
	if t == nil || t.attempt == nil {
		return slog.Default()
	}
	return t.attempt.runner.logger()
}

var (
	// ErrLimit means that a turn used up its model calls or its time.
	ErrLimit = errors.New("the turn reached a limit")
	// ErrSuspended means that a turn stopped because Request.Suspend was closed.
	// Repeating the request with its idempotency key finishes it.
	ErrSuspended = errors.New("the turn was suspended because its server is stopping")
	// ErrMissingKey means that a step needs a state key that is not set.
	ErrMissingKey = errors.New("missing state key")
)

// Callbacks come in lists and run in order, until one returns a value. An error
// from a tool's callback goes to the model; any other fails the turn. A callback
// may run again if the turn is resumed before its changes to State were committed.
type (
	// A Callback runs before or after an agent. Before, its content is the
	// agent's answer and the agent does not run. After, it is one more event.
	Callback func(ctx context.Context, turn *Turn) (*genai.Content, error)
	// A BeforeModelCallback may change the request. Its response replaces the
	// call, and the after-model callbacks do not run. It sees every request, so it
	// runs again when one is refused or its reply is of no use.
	BeforeModelCallback func(ctx context.Context, turn *Turn, request *ModelRequest) (*ModelResponse, error)
	// An AfterModelCallback sees each response, partial ones too, and may replace it.
	// It does not see a whole one that is dropped and asked for again.
	AfterModelCallback func(ctx context.Context, turn *Turn, response *ModelResponse) (*ModelResponse, error)
	// A BeforeToolCallback may change the call's Args. Its result replaces the
	// tool's run, and the after-tool callbacks still run.
	BeforeToolCallback func(ctx context.Context, call *Call) (map[string]any, error)
	// An AfterToolCallback sees each result, which for a failure is {"error": text}, and may replace it.
	AfterToolCallback func(ctx context.Context, call *Call, result map[string]any) (map[string]any, error)
)

var namePattern = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// Validate checks an agent and those below it, so that a mistake stops a
// program's start and not a user's turn. It calls an agent's own Validate
// method, if it has one.
func Validate(root Agent) error { return validate(root, map[string]bool{}) }

func validate(a Agent, seen map[string]bool) error {
	if a == nil {
		return errors.New("an agent is nil")
	}
	info := a.Describe()
	if err := checkName(info.Name); err != nil {
		return err
	}
	if seen[info.Name] {
		return fmt.Errorf("two agents have the name %q", info.Name)
	}
	seen[info.Name] = true
	if checked, ok := a.(interface{ Validate() error }); ok {
		if err := checked.Validate(); err != nil {
			return fmt.Errorf("agent %s: %w", info.Name, err)
		}
	}
	for _, sub := range info.SubAgents {
		if err := validate(sub, seen); err != nil {
			return err
		}
	}
	return nil
}

func checkName(name string) error {
	switch {
	case !namePattern.MatchString(name) || utf8.RuneCountInString(name) > 128:
		return fmt.Errorf("the agent name %q is not an identifier: use up to 128 letters, digits and _", name)
	case name == sessionstore.UserAuthor || name == sessionstore.SystemAuthor:
		return fmt.Errorf("the agent name %q is reserved", name)
	}
	return nil
}
