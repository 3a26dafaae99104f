package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/private"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// This file runs an agent as a tool. Such a nested agent runs within one call of another agent,
// on a branch of its own.

// AsTool offers an agent as a function with the agent's name. The agent sees the model's request
// and none of the conversation. It shares state with its caller, and its answer is the result.
// Its events are stored on a branch of their own, so a resume repeats none of its work.
func AsTool(a Agent, options ...ToolOption) *Function {
	if err := Validate(a); err != nil {
		fail := func(context.Context, *Call) (map[string]any, error) { return nil, err }
		return &Function{ToolSpec: ToolSpec{Name: "agent"}, Run: fail, err: err}
	}
	info := a.Describe()
	options = append(options, Idempotent(), Local())

	if llm, ok := a.(*LLM); ok && llm.InputSchema != nil {
		askWithJSON := func(ctx context.Context, call *Call, args map[string]json.RawMessage) (any, error) {
			request, err := jsonx.Marshal(args)
			if err != nil {
				return nil, err
			}
			return call.askAgent(ctx, a, string(request))
		}
		function := NewTool(info.Name, info.Description, askWithJSON, options...)
		function.Parameters = llm.InputSchema
		return function
	}

	type task struct {
		Request string `json:"request" jsonschema:"What to do, with all that it needs to know"`
	}
	askWithText := func(ctx context.Context, call *Call, args task) (any, error) {
		if strings.TrimSpace(args.Request) == "" {
			return nil, errors.New("bad arguments: request is empty")
		}
		return call.askAgent(ctx, a, args.Request)
	}
	return NewTool(info.Name, info.Description, askWithText, options...)
}

// checkInputSchema requires the schema of an object, because a call's arguments are always one.
func checkInputSchema(raw json.RawMessage) error {
	resolved, err := resolveSchema(raw)
	if err != nil {
		return err
	}
	if resolved.Schema().Type != "object" {
		return errors.New("its type must be object")
	}
	return nil
}

// askAgent runs an agent within the call, and returns its answer as the call's result.
func (c *Call) askAgent(ctx context.Context, a Agent, request string) (any, error) {
	scope, err := c.runNested(ctx, a, Text(request))
	if errors.Is(err, ErrNoAnswer) {
		return c.resultWithoutAnswer(a, scope, err)
	}
	if err != nil {
		return nil, err
	}
	return c.lastAnswer(a, scope)
}

// lastAnswer looks for the answer of an agent that ran to its end, from its last event backwards.
func (c *Call) lastAnswer(a Agent, scope string) (any, error) {
	for _, event := range slices.Backward(c.attempt.turn.Events()) {
		if branch.ToolScope(event.Branch) != scope {
			continue
		}
		if event.Text() != "" {
			return c.takeText(a, event), nil
		}
		if answer, _ := notedAnswer(event); answer != nil {
			return unwrapResult(answer), nil
		}
		if event.ErrorCode != "" {
			return nil, c.noteNoAnswer(a, event)
		}
	}
	return nil, errors.New("the agent gave no answer")
}

// resultWithoutAnswer looks for the event that says why an agent ended with ErrNoAnswer.
func (c *Call) resultWithoutAnswer(a Agent, scope string, runErr error) (any, error) {
	for _, event := range slices.Backward(c.attempt.turn.Events()) {
		if branch.ToolScope(event.Branch) != scope || event.ErrorCode == "" {
			continue
		}
		// Use the agent's own answer even if it was cut off, since that is still the best that it has.
		ownCutText := isCutText(event) && event.Author == a.Describe().Name
		if ownCutText {
			return c.takeText(a, event), nil
		}
		return nil, c.noteNoAnswer(a, event)
	}
	return nil, c.noteNoAnswer(a, causeOfNoAnswer(runErr))
}

// takeText makes an event's text the call's result, and keeps its sources for the calling agent to cite.
func (c *Call) takeText(a Agent, event *sessionstore.Event) any {
	c.grounding = event.Grounding
	return answerOf(a, event.Text())
}

// runNested runs an agent within the call, and commits its last events. If the agent pauses
// or fails, runNested notes that on the call. It returns the branch that the agent's events are on.
func (c *Call) runNested(ctx context.Context, a Agent, message *genai.Content) (string, error) {
	label := branch.ToolLabel(a.Describe().Name, c.seq, c.index)
	var catchUpErr atomic.Pointer[error]
	at := place{
		path:        c.inv.path + "/" + label,
		branch:      branch.Join(c.inv.branch, label),
		root:        a,
		message:     message,
		filterState: c.inv.filterState,
		// Wait for the reply's earlier calls, because State must end as if the calls had run in order.
		beforeState: func() {
			c.inv.beforeState()
			if err := c.catchUp(); err != nil {
				catchUpErr.Store(&err)
			}
		},
	}
	last, err := c.attempt.runAgent(ctx, a, at)
	if failure := catchUpErr.Load(); failure != nil {
		err = *failure
	}

	switch {
	case errors.Is(err, ErrPaused):
		c.paused = &last
	case errors.Is(err, ErrNoAnswer):
		// askAgent decides whether this ends the turn.
	case err != nil:
		c.failure = err
	default:
		err = c.attempt.commit(last)
		c.failure = err
	}
	return at.branch, err
}

// answerOf returns an agent's answer as JSON if the agent has an output schema, and otherwise as text.
func answerOf(a Agent, text string) any {
	llm, ok := a.(*LLM)
	hasSchema := ok && llm.OutputSchema != nil
	if hasSchema && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return text
}

// noteNoAnswer returns the error that tells the calling model of a missing answer, which that model can make up for.
// It cannot make up for an output key that still has an old value. In that case noteNoAnswer marks the call to end the turn.
func (c *Call) noteNoAnswer(a Agent, cause *sessionstore.Event) error {
	// The agent may itself have been ended in this way, by an agent that it ran as a tool.
	keyUnsetBelow := cause.ErrorMessage == unsetKeyMessage
	if hasOutputKey(a) || keyUnsetBelow {
		c.noAnswerCode = cause.ErrorCode
	}
	return private.Mark(fmt.Errorf("the agent gave no answer: %s %s", cause.ErrorCode, cause.ErrorMessage))
}

// hasOutputKey reports whether an agent, or any agent below it, has an OutputKey.
func hasOutputKey(a Agent) bool {
	if llm, ok := a.(*LLM); ok && llm.OutputKey != "" {
		return true
	}
	return slices.ContainsFunc(a.Describe().SubAgents, hasOutputKey)
}
