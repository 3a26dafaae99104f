package evalset

import (
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

func said(author, text string) *sessionstore.Event {
	return &sessionstore.Event{Author: author, InvocationID: text, Content: genai.NewContentFromText(text, genai.RoleUser)}
}

func withPart(author string, part *genai.Part) *sessionstore.Event {
	return &sessionstore.Event{Author: author, Content: &genai.Content{Parts: []*genai.Part{part}}}
}

func TestAnExportKeepsWhatCanBeRepeated(t *testing.T) {
	failure := &sessionstore.Event{Author: sessionstore.SystemAuthor, ErrorCode: "MODEL_ERROR"}
	call := func(id string) *sessionstore.Event {
		return withPart("clerk", &genai.Part{FunctionCall: &genai.FunctionCall{ID: id, Name: "render"}})
	}
	session := &sessionstore.Session{
		Key:   sessionstore.Key{App: "shop", User: "ada", ID: "s1"},
		State: sessionstore.State{"user:auth": []byte(`{"access_token": "token-number-1"}`)},
		Events: []*sessionstore.Event{
			said("user", "broke"), call("lost"), failure,
			said("user", "resumed"), failure, said("clerk", "Yours is token-number-1."),
			said("user", "start"), call("answered"), call("unanswered"),
			withPart("user", &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: "answered", Name: "render"}}), said("clerk", "Done."),
		},
	}
	data, notes, err := FromSession(session, nil)
	if err != nil {
		t.Fatal(err)
	}
	set, _, err := parse(data, "")
	if err != nil {
		t.Fatal(err)
	}
	turns := set.Cases[0].Turns
	if len(turns) != 3 || turns[0].Answer.Text() != "Yours is [hidden]." || strings.Contains(string(data), "token-number") {
		t.Fatalf("got %s", data)
	}
	if calls := turns[1].Steps.Calls; calls[0].ID != "answered" || calls[1].ID != "" {
		t.Errorf("only the call that is answered should have its id: %s", data)
	}
	if got := strings.Join(notes, "\n"); !strings.Contains(got, "the turn broke is left out") || !strings.Contains(got, "[hidden] stands for") {
		t.Errorf("the notes are %s", got)
	}
}
