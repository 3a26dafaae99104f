package conversation_test

import (
	"slices"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

func TestEveryScopeButTempIsStored(t *testing.T) {
	want := []sessionstore.Scope{sessionstore.SessionScope, sessionstore.UserScope, sessionstore.AppScope}
	if got := conversation.StoredScopes[sessionstore.Scope](); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnAnswerOpensATurnButNoHistory(t *testing.T) {
	text := &genai.Content{Parts: []*genai.Part{{Text: "Hello."}}}
	answer := &genai.Content{Parts: []*genai.Part{nil, {FunctionResponse: &genai.FunctionResponse{Name: "pay"}}}}
	for _, test := range []struct {
		name, author  string
		content       *genai.Content
		opens, afresh bool
	}{
		{"a message", "user", text, true, true},
		{"an answer to a call", "user", answer, true, false},
		{"a change of state", "user", nil, false, false},
		{"a reply", "shopper", text, false, false},
	} {
		opens := conversation.OpensTurn(test.author, test.content)
		afresh := conversation.StartsAfresh(test.author, test.content)
		if opens != test.opens || afresh != test.afresh {
			t.Errorf("%s: opens a turn %t, starts afresh %t", test.name, opens, afresh)
		}
	}
}

func TestTheNameDecidesOnlyForACallWithNoID(t *testing.T) {
	for _, test := range []struct {
		resultID, resultName, callID string
		want                         bool
	}{
		{"1", "other", "1", true},
		{"2", "pay", "1", false},
		{"", "pay", "1", false},
		{"", "pay", "", true},
		{"", "other", "", false},
	} {
		result := &genai.FunctionResponse{ID: test.resultID, Name: test.resultName}
		if got := conversation.Answers(result, test.callID, "pay"); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
