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

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// AsTool offers an agent as a function with the agent's name. The agent sees the
// model's request and none of the conversation, shares state with its caller, and its answer
// is the result. Its events are stored on a branch of their own, so a resume repeats none of its work.
func AsTool(a Agent, options ...ToolOption) *Function {
	if err := Validate(a); err != nil {
		return &Function{ToolSpec: ToolSpec{Name: "agent"}, Run: func(context.Context, *Call) (map[string]any, error) { return nil, err }, err: err}
	}
	info := a.Describe()
	options = append(options, Idempotent())
	if llm, ok := a.(*LLM); ok && llm.InputSchema != nil {
		function := NewTool(info.Name, info.Description, func(ctx context.Context, call *Call, args map[string]json.RawMessage) (any, error) {
			request, err := jsonx.Marshal(args)
			if err != nil {
				return nil, err
			}
			return call.askAgent(ctx, a, string(request))
		}, options...)
		function.Parameters = llm.InputSchema
		return function
	}
	type task struct {
		Request string `json:"request" jsonschema:"What to do, with all that it needs to know"`
	}
	return NewTool(info.Name, info.Description, func(ctx context.Context, call *Call, t task) (any, error) {
		if strings.TrimSpace(t.Request) == "" {
			return nil, errors.New("bad arguments: request is empty")
		}
		return call.askAgent(ctx, a, t.Request)
	}, options...)
}

// checkInputSchema wants an object, since that is what a call's arguments are.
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
	scope, err := c.runAgent(ctx, a, Text(request))
	unanswered := errors.Is(err, ErrNoAnswer)
	if err != nil && !unanswered {
		return nil, err
	}
	for _, event := range slices.Backward(c.run.turn.Events()) {
		if branch.ToolScope(event.Branch) != scope {
			continue
		}
		// The start of the agent's own answer is still the best that it has.
		ownCutText := isCutText(event) && event.Author == a.Describe().Name
		answer, _ := notedAnswer(event)
		switch {
		case unanswered && event.ErrorCode == "":
			continue
		case unanswered && !ownCutText:
			return nil, c.noteNoAnswer(a, event)
		case event.Text() != "":
			c.grounding = event.Grounding
			return answerOf(a, event.Text()), nil
		case answer != nil:
			return unwrapResult(answer), nil
		case event.ErrorCode != "":
			return nil, c.noteNoAnswer(a, event)
		}
	}
	if unanswered {
		return nil, c.noteNoAnswer(a, causeOfNoAnswer(err))
	}
	return nil, errors.New("the agent gave no answer")
}

func answerOf(a Agent, text string) any {
	if llm, ok := a.(*LLM); ok && llm.OutputSchema != nil && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return text
}

// noteNoAnswer returns the error for the calling model. That model can make up for a
// missing answer, but not for an output key with an old value, which ends the turn.
func (c *Call) noteNoAnswer(a Agent, cause *sessionstore.Event) error {
	// The second is for an agent that met this very end, in a call of its own.
	if hasOutputKey(a) || cause.ErrorMessage == unsetKeyMessage {
		c.unanswered = cause.ErrorCode
	}
	return fmt.Errorf("the agent gave no answer: %s %s", cause.ErrorCode, cause.ErrorMessage)
}

func hasOutputKey(a Agent) bool {
	if llm, ok := a.(*LLM); ok && llm.OutputKey != "" {
		return true
	}
	return slices.ContainsFunc(a.Describe().SubAgents, hasOutputKey)
}

// runAgent returns the branch that the agent's events are on.
func (c *Call) runAgent(ctx context.Context, a Agent, message *genai.Content) (string, error) {
	label := branch.ToolLabel(a.Describe().Name, c.seq, c.index)
	var behind atomic.Pointer[error]
	at := place{
		path: c.inv.path + "/" + label, branch: branch.Join(c.inv.branch, label), root: a, message: message,
		// State must end as if the reply's calls had run in order.
		beforeState: func() {
			c.inv.beforeState()
			if err := c.catchUp(); err != nil {
				behind.Store(&err)
			}
		},
	}
	last, err := c.run.runStep(ctx, a, at)
	if failure := behind.Load(); failure != nil {
		err = *failure
	}
	switch {
	case errors.Is(err, ErrPaused):
		c.paused = &last
	case errors.Is(err, ErrNoAnswer):
	case err != nil:
		c.failure = err
	default:
		err = c.run.commit(last)
		c.failure = err
	}
	return at.branch, err
}
