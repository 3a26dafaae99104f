package gate

import (
	"maps"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// An audience decides what a client is shown. The zero audience is an end user, who sees no app: or temp: value.
type audience struct {
	trusted bool
}

var endUserScopes = []sessionstore.Scope{sessionstore.SessionScope, sessionstore.UserScope}

func hiddenKey(key string) bool { return !slices.Contains(endUserScopes, sessionstore.ScopeOf(key)) }

// What an end user is told in place of the error of a model or an agent. A provider
// can quote the instruction, and an agent's code whatever it was working on.
const (
	ModelFailed = "The model failed."
	AgentFailed = "The agent failed."
)

var endUserNotices = map[string]string{
	agent.CodeModelError: ModelFailed, agent.CodeModelRejected: ModelFailed, agent.CodeAgentError: AgentFailed,
}

func (a audience) failure(failure Failure) errorBody {
	text := failure.Text
	if !a.trusted && failure.EndUserText != "" {
		text = failure.EndUserText
	}
	return errorBody{Detail: text, Error: text, Code: failure.Code}
}

func (a audience) state(state sessionstore.State) sessionstore.State {
	if a.trusted {
		return state
	}
	return state.In(endUserScopes...)
}

func (a audience) encodeEvent(event *sessionstore.Event) ([]byte, error) {
	if a.trusted {
		return event.MarshalJSON()
	}
	visible := event.In(endUserScopes...)
	if notice, ok := endUserNotices[event.ErrorCode]; ok {
		visible.ErrorMessage = notice
	}
	visible.Content = withoutHiddenReadings(event.Content)
	return visible.MarshalJSON()
}

// stateTool shows app: keys in a turn that a backend runs, and the user may read that turn later.
const stateTool = "get_session_state"

// withoutHiddenReadings filters the results of stateTool. It leaves the content as it is.
func withoutHiddenReadings(content *genai.Content) *genai.Content {
	if content == nil {
		return nil
	}
	visible := *content
	visible.Parts = slices.Clone(content.Parts)
	for i, part := range content.Parts {
		if part == nil || part.FunctionResponse == nil || part.FunctionResponse.Name != stateTool {
			continue
		}
		result := *part.FunctionResponse
		result.Response = visibleReading(result.Response)
		copied := *part
		copied.FunctionResponse = &result
		visible.Parts[i] = &copied
	}
	return &visible
}

// visibleReading takes a result of stateTool, which is {state} or {key, value}.
func visibleReading(reading map[string]any) map[string]any {
	reading = maps.Clone(reading)
	if key, ok := reading["key"].(string); ok && hiddenKey(key) {
		delete(reading, "value")
	}
	if state, ok := reading["state"].(map[string]any); ok {
		state = maps.Clone(state)
		maps.DeleteFunc(state, func(key string, _ any) bool { return hiddenKey(key) })
		reading["state"] = state
	}
	return reading
}
