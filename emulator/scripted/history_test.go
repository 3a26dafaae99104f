package scripted_test

import (
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/emulator/scripted"
)

type history = []*genai.Content

func user(parts ...*genai.Part) *genai.Content  { return &genai.Content{Role: "user", Parts: parts} }
func model(parts ...*genai.Part) *genai.Content { return &genai.Content{Role: "model", Parts: parts} }
func text(s string) *genai.Part                 { return &genai.Part{Text: s} }

func call(name, id string) *genai.Part {
	return &genai.Part{FunctionCall: &genai.FunctionCall{Name: name, ID: id}}
}

func signed(name, id string) *genai.Part {
	part := call(name, id)
	part.ThoughtSignature = []byte("skip_thought_signature_validator")
	return part
}

func result(name, id string) *genai.Part {
	return &genai.Part{FunctionResponse: &genai.FunctionResponse{Name: name, ID: id, Response: map[string]any{"ok": true}}}
}

func TestHistoryRules(t *testing.T) {
	hi := user(text("hi"))
	both := model(signed("a", "1"), call("b", "2"))
	tests := map[string]struct {
		contents history
		refusal  string
	}{
		"plain":                  {history{hi, model(text("hello")), hi}, ""},
		"two user messages":      {history{hi, hi}, ""},
		"parallel calls":         {history{hi, both, user(result("a", "1"), result("b", "2"))}, ""},
		"no ids":                 {history{hi, model(signed("a", "")), user(result("a", ""))}, ""},
		"unsigned earlier turn":  {history{hi, model(call("a", "1")), user(result("a", "1")), hi}, ""},
		"unsigned":               {history{hi, model(call("a", "1")), user(result("a", "1"))}, "missing its thought signature"},
		"unsigned second step":   {history{hi, model(signed("a", "1")), user(result("a", "1")), model(call("b", "2")), user(result("b", "2"))}, "contents[3]: the call of b is missing"},
		"only the second signed": {history{hi, model(call("a", "1"), signed("b", "2")), user(result("a", "1"), result("b", "2"))}, "missing its thought signature"},
		"out of order":           {history{hi, both, user(result("b", "2"), result("a", "1"))}, "response 0 is for b"},
		"responses apart":        {history{hi, both, user(result("a", "1")), user(result("b", "2"))}, "1 function responses for the 2 calls"},
		"wrong id":               {history{hi, model(signed("a", "1")), user(result("a", "9"))}, `(id "9")`},
		"wrong name":             {history{hi, model(signed("a", "1")), user(result("z", "1"))}, "is for z"},
		"unanswered call":        {history{hi, model(signed("a", "1")), hi}, "0 function responses for the 1 calls"},
		"response with no call":  {history{user(result("a", "1"))}, "1 function responses for the 0 calls"},
		"call first":             {history{model(signed("a", "1")), user(result("a", "1"))}, "must directly follow"},
		"call after model text":  {history{hi, model(text("so")), model(signed("a", "1")), user(result("a", "1"))}, "must directly follow"},
		"ends with the model":    {history{hi, model(text("hello"))}, "must not end with a model turn"},
		"nothing":                {nil, "contents is empty"},
		"no parts":               {history{user()}, "has no parts"},
		"empty text":             {history{user(text(""))}, "parts[0] has no data"},
		"bare signature":         {history{hi, model(&genai.Part{ThoughtSignature: []byte("s")}), hi}, "has no data"},
		"system role":            {history{{Role: "system", Parts: hi.Parts}}, `role "system"`},
		"call from the user":     {history{user(call("a", "1"))}, "outside a model turn"},
		"response from a model":  {history{hi, model(result("a", "1")), hi}, "response in a model turn"},
	}
	client := connect(t, scripted.New())
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			wantError(t, scripted.CheckHistory(test.contents), test.refusal)
			_, err := client.Models.GenerateContent(t.Context(), modelID, test.contents, nil)
			wantError(t, err, test.refusal)
		})
	}
	wantError(t, scripted.CheckHistory(history{nil}), "has no parts")
	wantError(t, scripted.CheckHistory(history{user(nil)}), "has no data")
}

func TestServerWantsItsOwnSignature(t *testing.T) {
	forged := call("a", "1")
	forged.ThoughtSignature = []byte("made up")
	contents := history{user(text("hi")), model(forged), user(result("a", "1"))}
	wantError(t, scripted.CheckHistory(contents), "")
	_, err := connect(t, scripted.New()).Models.GenerateContent(t.Context(), modelID, contents, nil)
	wantError(t, err, "not issued")
}

// wantError wants an error that holds the text, or no error for the empty text.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}
