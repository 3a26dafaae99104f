package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/observe"
	"github.com/hearth/hearth/sessionstore"
)

// maxParallelCalls bounds the goroutines and connections that one reply can ask for.
const maxParallelCalls = 32

// runCalls answers the open calls of the step's stored reply, with one event.
// In a resumed turn they may already have run, so only idempotent ones run now.
func (a *LLM) runCalls(ctx context.Context, inv *Invocation, tools toolbox, resumed bool) error {
	calls, err := inv.openCalls()
	if err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	results := make([]map[string]any, len(calls))
	slots := make(chan struct{}, maxParallelCalls)
	earlierDone := make(chan struct{})
	close(earlierDone)
	for i, call := range calls {
		slots <- struct{}{}
		ready, done := earlierDone, make(chan struct{})
		call.State, earlierDone = inv.State.layer(ready), done
		go func() {
			defer close(done)
			if function := tools.find(call.Name); resumed && (function == nil || !function.Idempotent) {
				results[i] = sessionstore.InterruptedResult()
			} else {
				results[i] = a.runCall(ctx, call, tools)
			}
			<-slots
			<-ready
			if err := inv.State.merge(call.State.take()); err != nil {
				results[i] = errorResult(err)
			}
		}()
	}
	<-earlierDone

	event := &sessionstore.Event{Content: &genai.Content{Role: genai.RoleUser}}
	for i, call := range calls {
		if results[i] == nil {
			continue
		}
		event.Content.Parts = append(event.Content.Parts, &genai.Part{
			FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: results[i]},
		})
		event.Actions.TransferToAgent = cmp.Or(call.Actions.TransferToAgent, event.Actions.TransferToAgent)
		event.Actions.Escalate = event.Actions.Escalate || call.Actions.Escalate
		event.Actions.SkipSummarization = event.Actions.SkipSummarization || call.Actions.SkipSummarization
	}
	if len(event.Content.Parts) == 0 {
		return context.Cause(ctx)
	}
	if len(event.Content.Parts) == len(calls) {
		inv.step.Calls = ""
		if event.Actions.SkipSummarization {
			inv.step.Stage = answered
			return inv.hold(event)
		}
	}
	return inv.commit(event)
}

// openCalls returns the calls of the step's stored reply that have no stored result.
func (inv *Invocation) openCalls() ([]*Call, error) {
	events := inv.run.turn.Events()
	at := slices.IndexFunc(events, func(e *sessionstore.Event) bool { return e.ID == inv.step.Calls })
	if at < 0 {
		return nil, fmt.Errorf("%w: the turn's checkpoint names an event that it does not have", sessionstore.ErrFormat)
	}
	answered := map[string]bool{}
	for _, later := range events[at+1:] {
		if later.Author == inv.Agent && later.Branch == inv.branch {
			for _, result := range later.Results() {
				answered[result.ID] = true
			}
		}
	}
	var calls []*Call
	for i, stored := range events[at].Calls() {
		if answered[stored.ID] {
			continue
		}
		call := &Call{Turn: inv.Turn, ID: stored.ID, Name: stored.Name, Key: fmt.Sprintf("%s-%d", events[at].ID, i)}
		if err := jsonx.Convert(stored.Args, &call.Args); err != nil {
			return nil, err
		}
		if call.Args == nil {
			call.Args = map[string]any{}
		}
		calls = append(calls, call)
	}
	return calls, nil
}

// runCall returns the call's result. That is nil if the turn's end cut the call
// short, since an error would tell the model that it did not take effect.
func (a *LLM) runCall(ctx context.Context, call *Call, tools toolbox) (result map[string]any) {
	err := call.run.guard(ctx, "a callback of tool "+call.Name, func() (err error) {
		for _, callback := range a.BeforeTool {
			if result, err = callback(ctx, call); err != nil {
				return err
			} else if result != nil {
				break
			}
		}
		if result == nil {
			if result, err = runFunction(ctx, call, tools); err != nil && ctx.Err() != nil {
				return err
			} else if err != nil {
				result = errorResult(err)
			}
		}
		for _, callback := range a.AfterTool {
			if replacement, err := callback(ctx, call, result); err != nil {
				return err
			} else if replacement != nil {
				result = replacement
				break
			}
		}
		result, err = checkedResult(result)
		return err
	})
	if err == nil {
		return result
	}
	call.State.take()
	call.Actions = sessionstore.Actions{}
	if ctx.Err() != nil {
		return nil
	}
	return errorResult(err)
}

func runFunction(ctx context.Context, call *Call, tools toolbox) (result map[string]any, err error) {
	function := tools.find(call.Name)
	if function == nil {
		var names []string
		for _, known := range tools {
			names = append(names, known.Name)
		}
		return nil, fmt.Errorf("there is no tool named %q; the tools are: %s", call.Name, strings.Join(names, ", "))
	}
	if function.schema != nil {
		if err := checkValue(function.schema, call.Args); err != nil {
			return nil, fmt.Errorf("bad arguments: %w", err)
		}
	}
	ctx, work := observe.Tool.Start(ctx, function.Name)
	defer func() { work.End(observe.Outcome(err)) }()
	own := *call
	own.State = call.State.layer(nil)
	err = call.run.guard(ctx, "tool "+call.Name, func() (err error) {
		result, err = function.Run(ctx, &own)
		return err
	})
	if err != nil {
		return nil, err
	}
	if call.Actions = own.Actions; result == nil {
		result = map[string]any{"result": nil}
	}
	return result, call.State.merge(own.State.take())
}

// checkedResult returns a copy that the store is sure to take, so that one bad result does not cost the others theirs.
func checkedResult(result map[string]any) (map[string]any, error) {
	data, err := jsonx.Marshal(result)
	if err == nil && jsonx.Depth(data) > sessionstore.MaxDepth {
		return nil, fmt.Errorf("the tool ran, but its result has more than %d levels of nesting", sessionstore.MaxDepth)
	}
	if err != nil {
		return nil, fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	return asObject(json.RawMessage(data))
}

func errorResult(err error) map[string]any { return map[string]any{"error": err.Error()} }
