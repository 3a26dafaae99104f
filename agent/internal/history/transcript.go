package history

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// NotYet is the stand-in result of a call that waits for approval.
const AwaitingApproval = "this call has not run yet: it is waiting for the user"

// StartedResult returns the stand-in result of a long-running call that has given no report.
func StartedResult() map[string]any {
	return map[string]any{"status": "started; the result will come later"}
}

// These take the place of a result that a repair has parted from its call.
const (
	resultFollows  = "this call has ended; its result follows as text"
	resultNotShown = "this call has ended; its result cannot be shown"
)

// WithoutOutput returns a result that says no more than that its call has ended.
func WithoutOutput(result *genai.FunctionResponse) *genai.FunctionResponse {
	return withStatusAlone(result, resultNotShown)
}

func withStatusAlone(result *genai.FunctionResponse, status string) *genai.FunctionResponse {
	return &genai.FunctionResponse{ID: result.ID, Name: result.Name, Response: map[string]any{"status": status}}
}

// A form is how much of an event is shown. Each leaves out all that those before it do.
type reduction int

// The values are stored.
const (
	whole reduction = iota
	// noFiles has a line in place of each file.
	noFiles
	// quoted has each result as one string, whose keys can mean nothing to a provider.
	quotedResults
	// plain has calls and results as clipped text, and nothing that a provider attached.
	plainText
	// withheld says only which tools were called.
	namesOnly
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
type eventFormat struct {
	reduction reduction
	// resultBytes bounds a tool's result, and retoldBytes the JSON of a call or a result that is told as text.
	textBytes, resultBytes, narratedBytes int
	// message spares the text and the files of the message that is to be answered.
	isMessage bool
}

// newShape returns the shape in which no part has more than partBytes.
func newEventFormat(f reduction, partBytes int, current bool) eventFormat {
	s := eventFormat{reduction: f, textBytes: partBytes, resultBytes: min(partBytes, maxResultBytes), narratedBytes: partBytes}
	switch {
	case f >= namesOnly:
		s.narratedBytes = 0
	case f == plainText && current:
		s.narratedBytes = min(partBytes, plainCurrentBytes)
	case f == plainText:
		s.narratedBytes = min(partBytes, plainEarlierBytes)
	case f == quotedResults:
		s.resultBytes = min(partBytes, quotedBytes)
	}
	return s
}

// parts returns the event's parts in this shape. Those that it leaves as they are are shared with the log.
func (s eventFormat) parts(event *sessionstore.Event) []*genai.Part {
	parts := make([]*genai.Part, 0, len(event.Content.Parts))
	for i, part := range event.Content.Parts {
		switch {
		case part.FunctionResponse != nil:
			parts = append(parts, s.result(part))
		case part.FunctionCall != nil, s.isMessage:
			parts = append(parts, part)
		case s.reduction == hidden:
		case isFile(part) && (s.reduction >= noFiles || lacksBytes(part)):
			parts = append(parts, fileAt(event, i).placeholder())
		case len(part.Text) > s.textBytes:
			parts = append(parts, &genai.Part{Text: abridge.Text(part.Text, s.textBytes), Thought: part.Thought})
		default:
			parts = append(parts, part)
		}
	}
	return parts
}

func (s eventFormat) result(part *genai.Part) *genai.Part {
	result := part.FunctionResponse
	if s.reduction >= noFiles {
		result = abridge.WithoutFiles(result)
	}
	switch {
	case s.reduction >= plainText, WaitsForApproval(result):
	case s.reduction == quotedResults:
		result = abridge.Quoted(result, s.resultBytes)
	default:
		result = abridge.Result(result, s.resultBytes)
	}
	if result == part.FunctionResponse {
		return part
	}
	return &genai.Part{FunctionResponse: result}
}

// A transcript is a history in the making. Whatever it is given, it stays one that
// providers take: it starts and ends with the user, no reply follows another, and
// each reply's calls are followed at once by their results, in order.
type transcript struct {
	// agent is the one whose words are the model's.
	agent    string
	contents []*genai.Content
	// slots are the results of the latest reply that are still stand-ins.
	standIns []*genai.Part
}

// addEvent adds what is left of an event in a shape.
func (t *transcript) addEvent(event *sessionstore.Event, s eventFormat) {
	parts := s.parts(event)
	ownSide := event.Author == t.agent || event.Author == sessionstore.UserAuthor
	switch {
	case !ownSide:
		if s.reduction == hidden && event.Text() != "" {
			// The reader might otherwise take that agent's answer from an earlier turn for this one's.
			parts = append(parts, &genai.Part{Text: "something that cannot be shown"})
		}
		t.add(genai.RoleUser, narrate(event.Author, parts, s.narratedBytes))
	case s.reduction >= plainText:
		t.closeStandIns(event.Results(), resultFollows)
		t.addPlain(event.Author, parts, s.narratedBytes)
	default:
		t.addOwn(event, parts, s.narratedBytes)
	}
}

// addOwn keeps the agent's calls and their results as such. One that has no place is retold.
func (t *transcript) addOwn(event *sessionstore.Event, parts []*genai.Part, retoldBytes int) {
	var kept, misplaced []*genai.Part
	for _, part := range parts {
		switch {
		case asksApproval(part):
		case part.FunctionResponse != nil && conversation.IsProgress(part.FunctionResponse):
			// In the call's slot it would pass for the result.
			misplaced = append(misplaced, part)
		case part.FunctionResponse != nil:
			placed := t.replaceStandIn(part.FunctionResponse)
			if !placed {
				misplaced = append(misplaced, part)
			}
		case part.FunctionCall != nil && (event.Author == sessionstore.UserAuthor || part.FunctionCall.Name == ""):
			misplaced = append(misplaced, part)
		case isSendable(part):
			kept = append(kept, part)
		}
	}
	t.add(genai.RoleUser, narrate(event.Author, misplaced, retoldBytes))
	t.addFrom(event.Author, kept, event.LongRunningToolIDs)
}

// addPlain retells tool traffic, in the user's voice so that the model does not take to writing its calls as text.
func (t *transcript) addPlain(author string, parts []*genai.Part, retoldBytes int) {
	var said, traffic []*genai.Part
	for _, part := range parts {
		switch {
		case isTraffic(part):
			traffic = append(traffic, part)
		case isFile(part):
			said = append(said, part)
		case part.Text != "" && !part.Thought:
			said = append(said, &genai.Part{Text: part.Text})
		}
	}
	t.addFrom(author, said, nil)
	t.add(genai.RoleUser, narrate(author, traffic, retoldBytes))
}

// addDropped stands for steps of the running turn that there is no room for. It names their tools, lest they be called again.
func (t *transcript) addDropped(events []*sessionstore.Event) {
	if len(events) == 0 {
		return
	}
	calls := map[string]int{}
	for _, event := range events {
		t.closeStandIns(event.Results(), resultNotShown)
		for _, call := range event.Calls() {
			calls[call.Name]++
		}
	}
	delete(calls, sessionstore.ConfirmationCall)
	line := contextPreface + "the first steps of this turn are done, and are not shown."
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		line += fmt.Sprintf(" Calls to %s in them: %d.", name, calls[name])
	}
	t.add(genai.RoleUser, []*genai.Part{{Text: line}})
}

func (t *transcript) addFrom(author string, parts []*genai.Part, longRunning []string) {
	switch {
	case author == sessionstore.UserAuthor:
		t.add(genai.RoleUser, parts)
	case slices.ContainsFunc(parts, func(part *genai.Part) bool { return !part.Thought || part.FunctionCall != nil }):
		t.addReply(parts, longRunning)
	}
}

func (t *transcript) addReply(parts []*genai.Part, longRunning []string) {
	t.endWithUser()
	t.add(genai.RoleModel, parts)
	t.standIns = nil
	for _, part := range parts {
		call := part.FunctionCall
		if call == nil {
			continue
		}
		standIn := sessionstore.InterruptedResult()
		if slices.Contains(longRunning, call.ID) {
			standIn = StartedResult()
		}
		t.standIns = append(t.standIns, &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: standIn}})
	}
	t.add(genai.RoleUser, slices.Clone(t.standIns))
}

// fill puts a result in its call's slot, if that is still open.
func (t *transcript) replaceStandIn(result *genai.FunctionResponse) bool {
	i := slices.IndexFunc(t.standIns, func(slot *genai.Part) bool {
		return conversation.Answers(result, slot.FunctionResponse.ID, slot.FunctionResponse.Name)
	})
	if i < 0 {
		return false
	}
	filled := *result
	filled.Name = t.standIns[i].FunctionResponse.Name
	filled.Response = conversation.FillEmptyResult(result.Response)
	t.standIns[i].FunctionResponse = &filled
	if !WaitsForApproval(result) {
		t.standIns = slices.Delete(t.standIns, i, i+1)
	}
	return true
}

// settle closes the slots of results that are not shown in them. Left as they are, they would say that the calls never ended.
func (t *transcript) closeStandIns(results []*genai.FunctionResponse, status string) {
	for _, result := range results {
		switch {
		case conversation.IsProgress(result):
		case WaitsForApproval(result):
			t.replaceStandIn(result)
		default:
			t.replaceStandIn(withStatusAlone(result, status))
		}
	}
}

// yieldToModel makes it the model's turn to speak.
func (t *transcript) endWithUser() {
	if len(t.contents) == 0 || t.contents[len(t.contents)-1].Role == genai.RoleModel {
		t.add(genai.RoleUser, []*genai.Part{{Text: "Continue."}})
	}
}

func (t *transcript) add(role string, parts []*genai.Part) {
	if len(parts) > 0 {
		t.contents = append(t.contents, &genai.Content{Role: role, Parts: parts})
	}
}

const contextPreface = "For context, "

// retell puts what an author said and did into the user's voice. maxBytes bounds the JSON of each call and result.
func narrate(author string, parts []*genai.Part, maxBytes int) []*genai.Part {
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

// WaitsForApproval reports whether a result is the stand-in NotYet.
func WaitsForApproval(result *genai.FunctionResponse) bool {
	return result.Response["error"] == AwaitingApproval
}

// IsFinal reports whether a response ends its call.
func IsFinal(result *genai.FunctionResponse) bool { return !conversation.IsProgress(result) }

// asksApproval reports whether a part is a question or an answer between Hearth and the client.
func asksApproval(part *genai.Part) bool {
	return part.FunctionCall != nil && part.FunctionCall.Name == sessionstore.ConfirmationCall ||
		part.FunctionResponse != nil && part.FunctionResponse.Name == sessionstore.ConfirmationCall
}

func isTraffic(part *genai.Part) bool {
	return part.FunctionCall != nil || part.FunctionResponse != nil
}

func isFile(part *genai.Part) bool { return part.InlineData != nil || part.FileData != nil }

// worthSending leaves out parts with no data, which Gemini refuses, and thoughts that their provider did not mark as wanted back.
func isSendable(part *genai.Part) bool {
	hasData := part.Text != "" || part.FunctionCall != nil || isFile(part) ||
		part.ExecutableCode != nil || part.CodeExecutionResult != nil || part.ToolCall != nil || part.ToolResponse != nil
	wantedBack := len(part.ThoughtSignature) > 0 || len(part.PartMetadata) > 0
	return hasData && (!part.Thought || wantedBack)
}
