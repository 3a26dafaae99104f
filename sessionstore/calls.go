package sessionstore

import (
	"cmp"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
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
	// Made is the call's own seq if a rewind has opened it again. Seq is then that of the rewind,
	// so that a release which knows no more than Seq closes the call when the rewind is undone.
	Made int64 `json:"made,omitempty"`
	// ForClient marks a call that outlives its turn, for the client to answer.
	ForClient bool `json:"forClient,omitempty"`
	// Flow is that of the turn which made the call.
	Flow string `json:"flow,omitempty"`
	// Guards is the call that this one asks approval for.
	Guards *guardedCall `json:"guards,omitempty"`
}

type guardedCall struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
}

// findOpen returns the place of the call that an event's result answers, or -1. Some models use the same ids in every reply.
func findOpen(open []openCall, event *Event, result *genai.FunctionResponse) int {
	matches := func(c openCall) bool {
		return conversation.Answers(result, c.ID, c.Name) && (event.Author == UserAuthor || !c.ForClient && c.Branch == event.Branch)
	}
	for i, call := range slices.Backward(open) {
		if matches(call) {
			return i
		}
	}
	return -1
}

// staysOpenAfter reports whether a result only tells of a long-running call's progress.
func (c openCall) staysOpenAfter(result *genai.FunctionResponse) bool {
	return c.ForClient && c.Name != ConfirmationCall && conversation.IsProgress(result)
}

// madeAt returns the seq of the event that has the call.
func (c openCall) madeAt() int64 { return cmp.Or(c.Made, c.Seq) }

func bySeq(a, b openCall) int { return cmp.Compare(a.Seq, b.Seq) }

func (h *head) trackCalls(event *Event, seq int64) {
	for _, result := range event.Results() {
		h.Turn.settleAnswer(event, result)
		i := findOpen(h.Open, event, result)
		if i < 0 || h.Open[i].staysOpenAfter(result) {
			continue
		}
		call := h.Open[i]
		h.Open = slices.Delete(h.Open, i, i+1)
		if call.Guards == nil {
			continue
		}
		// An approved call is as open as a new one, so a crash while it runs is closed the same way.
		if answer, _ := ReadConfirmation(result); answer.Confirmed {
			h.Open = append(h.Open, openCall{
				ID: call.Guards.ID, Name: call.Guards.Name, Seq: seq, Invocation: event.InvocationID, Author: call.Author, Branch: call.Branch,
			})
		}
	}
	for _, call := range event.Calls() {
		open := openCall{
			ID: call.ID, Name: call.Name, Seq: seq, Invocation: event.InvocationID, Author: event.Author,
			Branch: event.Branch, ForClient: slices.Contains(event.LongRunningToolIDs, call.ID),
		}
		if open.ForClient && event.InvocationID == h.Turn.Invocation {
			open.Flow = h.Turn.Flow
		}
		if call.Name == ConfirmationCall {
			_ = jsonx.Convert(call.Args["originalFunctionCall"], &open.Guards) // An imported one may guard nothing.
		}
		h.Open = append(h.Open, open)
	}
}

// closeCalls answers the open calls that match as interrupted, or as not run, with one event for each reply that made some.
func (c *change) closeCalls(match func(openCall) bool) error {
	var events []*Event
	var last openCall
	for _, call := range c.head.Open {
		if !match(call) {
			continue
		}
		if call.Seq != last.Seq || call.Author != last.Author || call.Branch != last.Branch {
			last = call
			events = append(events, &Event{
				InvocationID: call.Invocation, Author: call.Author, Branch: call.Branch,
				Content: &genai.Content{Role: genai.RoleUser},
			})
		}
		result := InterruptedResult()
		if c.head.Turn.neverStarted(call) {
			result = notRunResult()
		}
		content := events[len(events)-1].Content
		content.Parts = append(content.Parts, &genai.Part{
			FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: result},
		})
	}
	// The rest are set aside meanwhile, or a result could be taken for that of another call with its id.
	rest := slices.DeleteFunc(c.head.Open, match)
	c.head.Open = nil
	err := c.appendEvents(events...)
	c.head.Open = rest
	return err
}

func abandoned(call openCall) bool { return !call.ForClient }

func anyCall(openCall) bool { return true }
