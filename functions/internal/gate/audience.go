package gate

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

// This file says what an end user is shown of an event or a run that holds an error, or names a member of staff.

// What an end user is told in place of the error of a model or an agent. The real text is
// hidden because a provider can quote the instruction, and an agent's code whatever it was working on.
const (
	ModelFailed  = "The model failed."
	AgentFailed  = "The agent failed."
	OverBudget   = "You have used up your budget for today. It starts afresh at 00:00 UTC."
	runRefused   = "The run's message or its change of state was refused when its time came."
	limitReached = "The turn reached a limit on its time, its model calls or the size of its data."
	cutShort     = "The model's reply was cut short."
	declined     = "The model declined to answer."
	noAnswer     = "The model gave no usable answer."
)

// endUserMessages maps an ErrorCode to the ErrorMessage that an end user gets.
var endUserMessages = map[string]string{
	agent.CodeModelError:     ModelFailed,
	agent.CodeModelRejected:  ModelFailed,
	agent.CodeAgentError:     AgentFailed,
	agent.CodeLimit:          limitReached,
	sessionstore.CodeBudget:  OverBudget,
	sessionstore.CodeRefused: runRefused,
	"MAX_TOKENS":             cutShort,
}

// These are the other codes with which a provider ends a reply or turns a prompt down, in words of its own.
var (
	declinedCodes = []string{
		"SAFETY", "BLOCKED_REASON_UNSPECIFIED", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "JAILBREAK",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION",
	}
	noAnswerCodes = []string{
		"EMPTY_RESPONSE", "OTHER", "LANGUAGE", "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL",
		"TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE", "NO_IMAGE", "IMAGE_OTHER",
	}
)

// plainMessage returns the sentence for an ErrorCode. It returns "" for a code of the app's own, whose message is meant for the user.
func plainMessage(code string) string {
	switch {
	case slices.Contains(declinedCodes, code):
		return declined
	case slices.Contains(noAnswerCodes, code):
		return noAnswer
	}
	return endUserMessages[code]
}

// ForEndUser returns a copy of an event with as much as an end user may see.
func ForEndUser(event *sessionstore.Event) *sessionstore.Event {
	visible := enduser.WithoutPrivateErrors(enduser.WithoutHiddenReadings(event)).In(enduser.Scopes()...)
	message := plainMessage(event.ErrorCode)
	endedByProvider := event.ErrorCode != "" && event.ErrorCode == string(event.FinishReason)
	if message == "" && endedByProvider {
		message = noAnswer
	}
	if message != "" {
		visible.ErrorMessage = message
	}
	if event.AnsweredBy().Staff {
		visible.Metadata[conversation.AnsweredByKey] = json.RawMessage(`{"staff":true}`)
	}
	return visible
}

// resultForEndUser hides the text of any error but the store's own notices. A run does not say whose words its error has.
func resultForEndUser(result sessionstore.RunResult) sessionstore.RunResult {
	isNotice := result.ErrorCode == sessionstore.CodeInterrupted || result.ErrorCode == sessionstore.CodeWaitEnded
	if result.ErrorCode != "" && !isNotice {
		result.Error = cmp.Or(plainMessage(result.ErrorCode), AgentFailed)
	}
	return result
}
