package storetest

import (
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/genai"

	ss "github.com/hearth/hearth/sessionstore"
)

func says(author, text string, ops ...ss.Op) *ss.Event {
	role := genai.Role(genai.RoleModel)
	if author == ss.UserAuthor {
		role = genai.RoleUser
	}
	return &ss.Event{Author: author, Content: genai.NewContentFromText(text, role), Delta: ops}
}

func patch(ops ...ss.Op) *ss.Event { return &ss.Event{Author: ss.UserAuthor, Delta: ops} }

func withPart(role string, part *genai.Part) *ss.Event {
	return &ss.Event{Author: "bot", Content: &genai.Content{Role: role, Parts: []*genai.Part{part}}}
}

func calls(id string) *ss.Event {
	return withPart(genai.RoleModel, &genai.Part{FunctionCall: &genai.FunctionCall{ID: id, Name: "tool"}})
}

func answers(id string) *ss.Event {
	return withPart(genai.RoleUser, &genai.Part{
		FunctionResponse: &genai.FunctionResponse{ID: id, Name: "tool", Response: map[string]any{"done": true}},
	})
}

func withID(id string, event *ss.Event) *ss.Event {
	event.ID = id
	return event
}

func step(events ...*ss.Event) ss.Step { return ss.Step{Events: events} }

// dialogue returns n events, "0" to n-1, that alternate between the user and an agent.
func dialogue(n int) []*ss.Event {
	events := make([]*ss.Event, n)
	for i := range events {
		events[i] = says([]string{ss.UserAuthor, "bot"}[i%2], fmt.Sprint(i))
	}
	return events
}

func set(key, value string) ss.Op { return ss.Op{Kind: ss.OpSet, Key: key, Value: []byte(value)} }

func push(key, item string) ss.Op { return ss.Op{Kind: ss.OpAppend, Key: key, Value: []byte(item)} }

func add(key string, n int64) ss.Op {
	return ss.Op{Kind: ss.OpAdd, Key: key, Value: fmt.Append(nil, n)}
}

func del(key string) ss.Op { return ss.Op{Kind: ss.OpDelete, Key: key} }

var prefixes = []string{"", "user:", "app:"}

// countOnce adds one to "n" in every stored scope.
func countOnce() []ss.Op { return []ss.Op{add("n", 1), add("user:n", 1), add("app:n", 1)} }

// counted is the state that n of countOnce lead to.
func counted(n int) string { return fmt.Sprintf(`{"n":%d,"user:n":%[1]d,"app:n":%[1]d}`, n) }

// filler returns text whose parts differ, so that one out of place shows.
func filler(label string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "%s %d %s ", label, i, strings.Repeat("x", 200))
	}
	return text.String()[:size]
}

// quoted returns a JSON string of the given size, quotes included.
func quoted(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

// parseState reads a JSON object that a test spelled out.
func parseState(object string) (state ss.State) {
	if err := json.Unmarshal([]byte(object), &state); err != nil {
		panic(err)
	}
	return state
}

func texts(state ss.State) map[string]string {
	values := map[string]string{}
	for key, value := range state {
		values[key] = string(value)
	}
	return values
}

// describe spells each event in a word or two.
func describe(events []*ss.Event) []string {
	var lines []string
	for _, event := range events {
		results := event.Results()
		switch {
		case event.ErrorCode != "":
			lines = append(lines, event.ErrorCode)
		case len(event.Calls()) > 0:
			lines = append(lines, "call "+event.Calls()[0].ID)
		case len(results) > 0 && results[0].Response["error"] == ss.InterruptedResult()["error"]:
			lines = append(lines, "closed "+results[0].ID)
		case len(results) > 0:
			lines = append(lines, "result "+results[0].ID)
		case event.Content == nil:
			lines = append(lines, "patch")
		default:
			lines = append(lines, event.Text())
		}
	}
	return lines
}
