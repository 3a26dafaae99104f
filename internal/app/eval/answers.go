package eval

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/score"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file lets a turn of a file answer a call that waits, although the call's id is new in each run.

// openCalls are the calls that wait for the client: requests for approval, and long-running tools.
// Those of the latest turn come first, in the order in which they were made.
type openCalls []*genai.FunctionCall

// addFrom adds the calls that a turn's events leave waiting, and returns them.
func (o *openCalls) addFrom(events []*sessionstore.Event) openCalls {
	var added openCalls
	for _, event := range events {
		for _, call := range event.Calls() {
			if slices.Contains(event.LongRunningToolIDs, call.ID) {
				added = append(added, call)
			}
		}
	}
	*o = slices.Concat(added, *o)
	return added
}

func (o openCalls) approvals() []*genai.FunctionCall {
	return o.named(sessionstore.ConfirmationCall)
}

func (o openCalls) named(name string) []*genai.FunctionCall {
	return slices.DeleteFunc(slices.Clone(o), func(call *genai.FunctionCall) bool { return call.Name != name })
}

// address returns a message as it is to be sent, with the id of an open call on each of its results.
// It closes those calls. earlier are the turns before it, as the file has them.
func (o *openCalls) address(written *evalset.Content, earlier []evalset.Turn) (*genai.Content, error) {
	message := &genai.Content{Role: genai.RoleUser}
	for _, part := range written.Parts {
		if part == nil {
			continue
		}
		copied := *part
		if part.FunctionResponse != nil {
			result := *part.FunctionResponse
			call, err := o.answeredBy(&result, earlier)
			if err != nil {
				return nil, err
			}
			result.ID = call.ID
			copied.FunctionResponse = &result
			if !conversation.IsProgress(&result) {
				*o = slices.DeleteFunc(*o, func(open *genai.FunctionCall) bool { return open == call })
			}
		}
		message.Parts = append(message.Parts, &copied)
	}
	return message, nil
}

// answeredBy finds the call that a result is for. If an earlier turn of the file has a call with the result's id,
// that is the open call which is most like it. Otherwise it is the first that has the result's name.
func (o openCalls) answeredBy(result *genai.FunctionResponse, earlier []evalset.Turn) (*genai.FunctionCall, error) {
	candidates := o.named(result.Name)
	if len(candidates) == 0 && result.Name == sessionstore.ConfirmationCall {
		return nil, errors.New("it answers a request for approval, and the agent has not made one")
	}
	if len(candidates) == 0 {
		return nil, fmt.Errorf("it has a result for %q, and no call of that tool is waiting", result.Name)
	}
	written := callWithID(earlier, result.ID)
	if written == nil || subjectOf(written).Name == sessionstore.ConfirmationCall {
		return candidates[0], nil
	}
	wanted := subjectOf(written)
	at := slices.IndexFunc(candidates, func(call *genai.FunctionCall) bool { return score.SameCall(subjectOf(call), wanted) })
	if at < 0 {
		at = slices.IndexFunc(candidates, func(call *genai.FunctionCall) bool { return subjectOf(call).Name == wanted.Name })
	}
	if at < 0 {
		// An approval of one tool must not start another.
		return nil, fmt.Errorf("it answers the call of %s, and the call that waits is of %s", wanted.Name, subjectOf(candidates[0]).Name)
	}
	return candidates[at], nil
}

// callWithID returns the latest call that has an id, or nil.
func callWithID(turns []evalset.Turn, id string) *genai.FunctionCall {
	for _, turn := range slices.Backward(turns) {
		for _, call := range turn.AllCalls() {
			if id != "" && call.ID == id {
				return call
			}
		}
	}
	return nil
}

// subjectOf returns the call that a request for approval is about. Any other call is its own subject.
func subjectOf(call *genai.FunctionCall) *genai.FunctionCall {
	var args struct {
		Original *genai.FunctionCall `json:"originalFunctionCall"`
	}
	err := jsonx.Convert(call.Args, &args)
	if call.Name != sessionstore.ConfirmationCall || err != nil || args.Original == nil {
		return call
	}
	return args.Original
}
