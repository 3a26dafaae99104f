package gate

import (
	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

// An audience decides what a client is shown. The zero audience is an end user, who sees no app: or temp: value.
type audience struct {
	trusted bool
}

// What an end user is told in place of the error of a model or an agent. A provider
// can quote the instruction, and an agent's code whatever it was working on.
const (
	ModelFailed  = "The model failed."
	AgentFailed  = "The agent failed."
	limitReached = "The turn reached a limit on its time, its model calls or the size of its data."
)

var endUserNotices = map[string]string{
	agent.CodeModelError: ModelFailed, agent.CodeModelRejected: ModelFailed,
	agent.CodeAgentError: AgentFailed, agent.CodeLimit: limitReached,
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
	return state.In(enduser.Scopes()...)
}

func (a audience) encodeEvent(event *sessionstore.Event) ([]byte, error) {
	if a.trusted {
		return event.MarshalJSON()
	}
	visible := enduser.WithoutHiddenReadings(event).In(enduser.Scopes()...)
	if notice, ok := endUserNotices[event.ErrorCode]; ok {
		visible.ErrorMessage = notice
	}
	return visible.MarshalJSON()
}
