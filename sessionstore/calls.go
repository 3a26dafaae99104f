package sessionstore

import (
	"slices"

	"google.golang.org/genai"
)

// InterruptedResult returns the result of a call that was stored and never answered.
func InterruptedResult() map[string]any {
	return map[string]any{"error": "interrupted, outcome unknown: the call may or may not have taken effect, and was not run again"}
}

// An openCall is a stored tool call with no stored result. The head lists them,
// so that any instance can close them without reading the log.
type openCall struct {
	ID         string `json:"id,omitempty"`
	Name       string `json:"name"`
	Seq        int64  `json:"seq"`
	Invocation string `json:"invocation,omitempty"`
	Author     string `json:"author"`
	Branch     string `json:"branch,omitempty"`
	// ForClient marks a call that outlives its turn, for the client to answer.
	ForClient bool `json:"forClient,omitempty"`
}

func (c openCall) answeredBy(result *genai.FunctionResponse) bool {
	return c.ID == result.ID && (c.ID != "" || c.Name == result.Name)
}

func (h *head) trackCalls(event *Event, seq int64) {
	for _, result := range event.Results() {
		i := slices.IndexFunc(h.Open, func(c openCall) bool { return c.answeredBy(result) })
		if i >= 0 && (!h.Open[i].ForClient || event.Author == UserAuthor) {
			h.Open = slices.Delete(h.Open, i, i+1)
		}
	}
	for _, call := range event.Calls() {
		h.Open = append(h.Open, openCall{
			ID: call.ID, Name: call.Name, Seq: seq, Invocation: event.InvocationID, Author: event.Author,
			Branch: event.Branch, ForClient: slices.Contains(event.LongRunningToolIDs, call.ID),
		})
	}
}

// closeCalls answers the open calls that match as interrupted, with one event for each reply that made some.
func (c *change) closeCalls(match func(openCall) bool) error {
	var events []*Event
	var seq int64
	for _, call := range c.head.Open {
		if !match(call) {
			continue
		}
		if call.Seq != seq {
			seq = call.Seq
			events = append(events, &Event{
				InvocationID: call.Invocation, Author: call.Author, Branch: call.Branch,
				Content: &genai.Content{Role: genai.RoleUser},
			})
		}
		content := events[len(events)-1].Content
		content.Parts = append(content.Parts, &genai.Part{
			FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: InterruptedResult()},
		})
	}
	c.head.Open = slices.DeleteFunc(c.head.Open, match)
	return c.appendEvents(events...)
}

func abandoned(call openCall) bool { return !call.ForClient }

func anyCall(openCall) bool { return true }
