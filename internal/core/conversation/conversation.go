// Package conversation holds the rules about a conversation that the store, the
// agents and the routes must agree on. It lies below all three, so each rule is written once.
package conversation

import (
	"slices"

	"google.golang.org/genai"
)

// UserAuthor is the author of the user's messages.
const UserAuthor = "user"

// ApproverArg is the argument of a request for approval that says who must answer it. It is left out if the user may.
const ApproverArg = "approver"

// RecalledKey is in the metadata of the part that holds a request's recalled memories.
// That part has the user's role, but the user did not send it, and it is never stored.
const RecalledKey = "hearth/recalled"

// IsRecalled reports whether a part holds recalled memories.
func IsRecalled(part *genai.Part) bool { return part != nil && part.PartMetadata[RecalledKey] != nil }

// StoredScopes returns the key prefixes of the state that outlasts a turn: all but temp:.
// S is sessionstore.Scope, which this package cannot import.
func StoredScopes[S ~string]() []S { return []S{"", "user:", "app:"} }

// OpensTurn reports whether an event is a message from the user, with which a turn begins.
// The message may answer an earlier turn's calls.
func OpensTurn(author string, content *genai.Content) bool {
	return FromUser(author, content) && len(content.Parts) > 0
}

// StartsAfresh reports whether a history can start at an event without parting a call
// from its result: the event is the user's, and answers no call.
func StartsAfresh(author string, content *genai.Content) bool {
	return FromUser(author, content) && !slices.ContainsFunc(content.Parts, isResult)
}

// FromUser reports whether an event is the user's, and has content.
func FromUser(author string, content *genai.Content) bool {
	return author == UserAuthor && content != nil
}

func isResult(part *genai.Part) bool { return part != nil && part.FunctionResponse != nil }

// Answers reports whether a result belongs to the call with the given id and name.
// Some models give their calls no id, and then the name decides.
func Answers(result *genai.FunctionResponse, callID, callName string) bool {
	if result.ID != callID {
		return false
	}
	return callID != "" || result.Name == callName
}

// IsProgress reports whether a result only tells how a long-running call is getting on, with more to come.
func IsProgress(result *genai.FunctionResponse) bool {
	return result.WillContinue != nil && *result.WillContinue
}

// FillEmptyResult returns a tool's result, or {"result": null} if it is empty.
// Providers require the field, and Gemini's SDK leaves an empty object out.
func FillEmptyResult(result map[string]any) map[string]any {
	if len(result) == 0 {
		return map[string]any{"result": nil}
	}
	return result
}

// SaysNothing reports whether a tool's result is empty, or is what FillEmptyResult makes of an empty one.
func SaysNothing(result map[string]any) bool {
	value, wrapped := result["result"]
	onlyNull := len(result) == 1 && wrapped && value == nil
	return len(result) == 0 || onlyNull
}

// Keys in the metadata of a user's message.
const (
	// TriggerKey marks the message as a system's, and not the user's. It holds that system's name.
	TriggerKey = "trigger"
	// AnsweredByKey says who sent an answer to a request for approval.
	AnsweredByKey = "answeredBy"
)
