package history

import (
	"fmt"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// A form is how much of an event is shown. Each leaves out all that those before it do.
type form int

// The values are stored.
const (
	whole form = iota
	// noFiles has a line in place of each file.
	noFiles
	// quoted has each result as one string, whose keys can mean nothing to a provider.
	quoted
	// plain has calls and results as clipped text, and nothing that a provider attached.
	plain
	// withheld says only which tools were called.
	withheld
	// hidden has nothing of an earlier turn. Of the running one it still names the tools, lest they be called again.
	hidden
)

const (
	// maxResultBytes is about a million tokens, which is the most that models take.
	maxResultBytes = 4 << 20
	quotedBytes    = 64 << 10
	// The running turn's results are what the model must answer from, so more of them is kept.
	plainEarlierBytes = 2 << 10
	plainCurrentBytes = 16 << 10
	unlimited         = sessionstore.MaxEventBytes
)

// A shape is a form, with the most bytes of each kind of part.
type shape struct {
	form form
	// resultBytes bounds a tool's result, and retoldBytes the JSON of a call or a result that is told as text.
	textBytes, resultBytes, retoldBytes int
	// message spares the text and the files of the message that is to be answered.
	message bool
}

// newShape returns the shape in which no part has more than partBytes.
func newShape(f form, partBytes int, current bool) shape {
	s := shape{form: f, textBytes: partBytes, resultBytes: min(partBytes, maxResultBytes), retoldBytes: partBytes}
	switch {
	case f >= withheld:
		s.retoldBytes = 0
	case f == plain && current:
		s.retoldBytes = min(partBytes, plainCurrentBytes)
	case f == plain:
		s.retoldBytes = min(partBytes, plainEarlierBytes)
	case f == quoted:
		s.resultBytes = min(partBytes, quotedBytes)
	}
	return s
}

// parts returns the event's parts in this shape. Those that it leaves as they are are shared with the log.
func (s shape) parts(event *sessionstore.Event) []*genai.Part {
	parts := make([]*genai.Part, 0, len(event.Content.Parts))
	for i, part := range event.Content.Parts {
		switch {
		case part.FunctionResponse != nil:
			parts = append(parts, s.result(part))
		case part.FunctionCall != nil, s.message:
			parts = append(parts, part)
		case s.form == hidden:
		case isFile(part) && (s.form >= noFiles || lacksBytes(part)):
			parts = append(parts, fileAt(event, i).placeholder())
		case len(part.Text) > s.textBytes:
			parts = append(parts, &genai.Part{Text: abridge.Text(part.Text, s.textBytes), Thought: part.Thought})
		default:
			parts = append(parts, part)
		}
	}
	return parts
}

func (s shape) result(part *genai.Part) *genai.Part {
	result := part.FunctionResponse
	if s.form >= noFiles {
		result = abridge.WithoutFiles(result)
	}
	switch {
	case s.form >= plain, WaitsForApproval(result):
	case s.form == quoted:
		result = abridge.Quoted(result, s.resultBytes)
	default:
		result = abridge.Result(result, s.resultBytes)
	}
	if result == part.FunctionResponse {
		return part
	}
	return &genai.Part{FunctionResponse: result}
}

const contextPreface = "For context, "

// retell puts what an author said and did into the user's voice. maxBytes bounds the JSON of each call and result.
func retell(author string, parts []*genai.Part, maxBytes int) []*genai.Part {
	var told []*genai.Part
	say := func(format string, args ...any) {
		told = append(told, &genai.Part{Text: contextPreface + fmt.Sprintf(format, args...)})
	}
	quote := func(object map[string]any) string {
		if maxBytes == 0 {
			return "something that cannot be shown"
		}
		return abridge.Text(abridge.JSON(object), maxBytes)
	}
	for _, part := range parts {
		switch {
		case part.Thought, asksApproval(part):
		case part.Text != "":
			say("%s said: %s", author, part.Text)
		case part.FunctionCall != nil:
			say("%s called the tool %s with %s", author, part.FunctionCall.Name, quote(part.FunctionCall.Args))
		case part.FunctionResponse != nil && conversation.IsProgress(part.FunctionResponse):
			say("the tool %s is still running, and reports %s", part.FunctionResponse.Name, quote(part.FunctionResponse.Response))
		case part.FunctionResponse != nil:
			say("the tool %s returned %s", part.FunctionResponse.Name, quote(part.FunctionResponse.Response))
		case isFile(part):
			told = append(told, &genai.Part{InlineData: part.InlineData, FileData: part.FileData})
		}
	}
	return told
}
