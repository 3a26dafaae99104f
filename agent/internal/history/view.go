package history

import (
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// Values of ErrorCode that decide what is shown.
const (
	// CodeRejected ends a turn whose request the model refused.
	CodeRejected = "MODEL_REJECTED"
	// CodeFailed ends a turn whose model failed.
	CodeFailed = "MODEL_ERROR"
)

// A Reader is an agent at its place in a turn.
type Reader struct {
	Agent, Branch string
	// Apart are the branches that run in parallel with it. It sees nothing of them, from this turn or an earlier one.
	Siblings []string
}

func (r Reader) sees(path string) bool {
	if branch.ToolScope(path) != branch.ToolScope(r.Branch) {
		return false
	}
	return !slices.ContainsFunc(r.Siblings, func(sibling string) bool { return branch.Within(path, sibling) })
}

// A View is all that one request to a model may hold, but for its instruction and tools.
type View struct {
	Reader
	// Opening and Preface are the agent's own. The first starts the history, and the second goes before the message.
	Opening, Preface []*genai.Part
	// Loaded are files that the model has just asked for. They come last.
	Loaded []File
	// Overhead is about the bytes that the instruction, the tools and the reply take of the model's context.
	Overhead int

	summary *sessionstore.Summary
	// earlier are the events before the message, and since are those after it.
	earlier []*sessionstore.Event
	message *sessionstore.Event
	since   []*sessionstore.Event
	// failedBefore says that the model gave no answer the last time either.
	failedBefore bool
	// reopened says that the message is an earlier one, whose work the turn carries on.
	joined bool
}

// Session returns what a reader may see of a summary, of the window that follows it, and of the running turn.
func SessionView(reader Reader, summary *sessionstore.Summary, window, turn []*sessionstore.Event) View {
	v := View{Reader: reader, summary: summary, message: turn[0]}
	v.earlier = reader.visible(withoutRejected(window))
	v.since = reader.visible(turn[1:])
	v.failedBefore = reader.endsUnanswered(slices.Concat(window, turn))
	return v
}

// FromSeq returns a View that starts at a message: that of the turn, or the one whose work the turn carries on.
func ViewFromSeq(reader Reader, from int64, window, turn []*sessionstore.Event) View {
	events := slices.Concat(withoutRejected(window), turn)
	start := slices.IndexFunc(events, func(event *sessionstore.Event) bool {
		return event.Seq >= from && event.Author == sessionstore.UserAuthor && event.Content != nil
	})
	return SessionView(reader, nil, nil, events[start:])
}

// InTool returns what an agent within a call may see: its request, its own events, and the client's results for its calls.
func NestedView(reader Reader, request *genai.Content, events []*sessionstore.Event) View {
	scope := branch.ToolScope(reader.Branch)
	own := []*sessionstore.Event{{Author: sessionstore.UserAuthor, Branch: scope, Content: request}}
	var awaited []string
	for _, event := range events {
		if branch.ToolScope(event.Branch) == scope {
			own = append(own, event)
			awaited = append(awaited, event.LongRunningToolIDs...)
		}
		if event.Author != sessionstore.UserAuthor {
			continue
		}
		for _, result := range event.Results() {
			if slices.Contains(awaited, result.ID) {
				content := &genai.Content{Parts: []*genai.Part{{FunctionResponse: result}}}
				own = append(own, &sessionstore.Event{Seq: event.Seq, Author: event.Author, Branch: scope, Content: content})
			}
		}
	}
	return SessionView(reader, nil, nil, own)
}

// pick returns the events that say something which the reader may see.
func (r Reader) visible(events []*sessionstore.Event) []*sessionstore.Event {
	var picked []*sessionstore.Event
	for _, event := range events {
		if event.Content != nil && r.sees(event.Branch) {
			picked = append(picked, event)
		}
	}
	return picked
}

// withoutRejected returns a copy of finished turns, less the messages that a model
// refused outright. Each would otherwise have to be repaired away in the next turn.
func withoutRejected(events []*sessionstore.Event) []*sessionstore.Event {
	kept := make([]*sessionstore.Event, 0, len(events))
	for i, event := range events {
		if !wasRejected(event, events[i+1:]) {
			kept = append(kept, event)
		}
	}
	return kept
}

// rejected reports whether an event is a message that was refused, with nothing else to come of its turn.
func wasRejected(event *sessionstore.Event, later []*sessionstore.Event) bool {
	if event.Author != sessionstore.UserAuthor || event.Content == nil {
		return false
	}
	refused := false
	for _, next := range later {
		sameTurn := next.InvocationID == event.InvocationID
		if next.Content != nil {
			return refused && !sameTurn
		}
		refused = refused || sameTurn && marksRefusal(next)
	}
	return refused
}

// refuses reports whether an event with no content stands for a refused request or a blocked prompt.
func marksRefusal(event *sessionstore.Event) bool {
	if event.Author == sessionstore.SystemAuthor {
		return event.ErrorCode == CodeRejected
	}
	return Reply{Code: event.ErrorCode, Finish: event.FinishReason}.promptBlocked()
}

// endsUnanswered reports whether the reader's model failed, or gave no answer, the last time that it was asked.
func (r Reader) endsUnanswered(events []*sessionstore.Event) bool {
	for _, event := range slices.Backward(events) {
		own := event.Author == r.Agent && r.sees(event.Branch)
		switch {
		case event.Author == sessionstore.SystemAuthor && event.ErrorCode == CodeFailed:
			return true
		case event.Author == sessionstore.UserAuthor && len(event.Results()) > 0:
			// The model may have been silent while it waited. Without this result in view it would call again.
			return false
		case own && event.ErrorCode != "":
			return Reply{Code: event.ErrorCode, HasCalls: len(event.Calls()) > 0}.unusable()
		case own && event.Content != nil:
			return false
		}
	}
	return false
}

// A telling is the choices with which a View is told.
type renderOptions struct {
	repair Repair
	// earlier are the events before the message that are shown, at most.
	earlier []*sessionstore.Event
	summary string
	// earlierForm is the fullest form of those events.
	earlierReduction reduction
	// These bound the summary, each part before the message, and each after it.
	summaryBytes, earlierBytes, currentBytes int
	// Of the events after the message, the first retold are plain at best, and the first dropped are only counted.
	narrated, dropped int
}

// Contents returns the history that the model is sent.
func (v View) Contents(repair Repair) []*genai.Content {
	room := repair.Budget(v.Overhead)
	if room > 0 {
		v = v.withResultsCut(room)
	}
	t := renderOptions{repair: repair, earlier: v.earlier, summaryBytes: unlimited, earlierBytes: unlimited, currentBytes: unlimited}
	if !repair.hides(v.summary) {
		t.summary = summaryFor(v.Reader, v.summary)
	}
	contents := v.render(t)
	if room == 0 || size(contents) <= room {
		return contents
	}
	v, t = v.joinPausedTurn(t)
	return v.render(v.fit(t, room))
}

// Alone returns the message with no history at all.
func (v View) MessageAlone() []*genai.Content {
	v.since, v.Loaded = nil, nil
	return v.render(renderOptions{repair: Repair{}.with(hidden, v.clientResults())})
}

func (v View) render(t renderOptions) []*genai.Content {
	script := transcript{agent: v.Agent}
	script.add(genai.RoleUser, v.Opening)
	if t.summary != "" {
		text := abridge.Text(t.summary, t.summaryBytes)
		script.add(genai.RoleUser, []*genai.Part{{Text: summaryPreface + text}})
	}
	// Nothing may come between a call and the message that answers it.
	prefaceAt := len(t.earlier) - len(v.continuedTurn(t.earlier))
	t.addEarlier(&script, t.earlier[:prefaceAt])
	script.add(genai.RoleUser, v.Preface)
	t.addEarlier(&script, t.earlier[prefaceAt:])

	last := newEventFormat(t.repair.reductionOf(v.message.Seq), t.currentBytes, true)
	asMessage := last
	asMessage.isMessage = !v.joined
	script.addEvent(v.message, asMessage)
	script.addDropped(v.since[:t.dropped])
	for i := t.dropped; i < len(v.since); i++ {
		f := t.repair.reductionOf(v.since[i].Seq)
		if i < t.narrated {
			f = max(f, plainText)
		}
		last = newEventFormat(f, t.currentBytes, true)
		script.addEvent(v.since[i], last)
	}
	for _, file := range v.Loaded {
		script.add(genai.RoleUser, file.loaded(last))
	}
	script.endWithUser()
	return script.contents
}

func (t renderOptions) addEarlier(script *transcript, events []*sessionstore.Event) {
	for _, event := range events {
		f := max(t.repair.reductionOf(event.Seq), t.earlierReduction)
		if f == hidden {
			script.closeStandIns(event.Results(), resultNotShown)
			continue
		}
		script.addEvent(event, newEventFormat(f, t.earlierBytes, false))
	}
}

// carriedOn returns the last of the earlier turns if the message answers a call, and so carries that turn on.
func (v View) continuedTurn(earlier []*sessionstore.Event) []*sessionstore.Event {
	if startsAfresh(v.message) {
		return nil
	}
	return lastTurnOf(earlier)
}

// ownTraffic returns the message if it brings a client's results, which a repair may change as it does any other.
func (v View) clientResults() []*sessionstore.Event {
	if len(v.message.Results()) == 0 {
		return nil
	}
	return []*sessionstore.Event{v.message}
}

func (v View) events() []*sessionstore.Event {
	if v.message == nil {
		return nil
	}
	return slices.Concat(v.earlier, []*sessionstore.Event{v.message}, v.since)
}

// LatestResults returns a tool's results for the calls of the agent's last reply, in this turn or in the one that it carries on.
func (v View) LatestResults(tool string) []*genai.FunctionResponse {
	var results []*genai.FunctionResponse
	for _, event := range slices.Backward(v.events()) {
		if startsAfresh(event) {
			break
		}
		isQuestion := len(event.Calls()) > 0 && slices.ContainsFunc(event.Content.Parts, asksApproval)
		if event.Author != v.Agent || isQuestion {
			continue
		}
		if len(event.Results()) == 0 {
			break
		}
		others := func(result *genai.FunctionResponse) bool { return result.Name != tool }
		results = slices.Concat(slices.DeleteFunc(event.Results(), others), results)
	}
	return results
}

// startsAfresh reports whether history can be cut before an event, without parting a call from its result.
func startsAfresh(event *sessionstore.Event) bool {
	return conversation.StartsAfresh(event.Author, event.Content)
}

// turnsOf splits events before each that starts afresh.
func turnsOf(events []*sessionstore.Event) [][]*sessionstore.Event {
	var turns [][]*sessionstore.Event
	start := 0
	for i := 1; i <= len(events); i++ {
		if i == len(events) || startsAfresh(events[i]) {
			turns = append(turns, events[start:i])
			start = i
		}
	}
	return turns
}

func lastTurnOf(events []*sessionstore.Event) []*sessionstore.Event {
	turns := turnsOf(events)
	if len(turns) == 0 {
		return nil
	}
	return turns[len(turns)-1]
}

// TextOf joins a content's text parts, without thoughts.
func TextOf(content *genai.Content) string { return (&sessionstore.Event{Content: content}).Text() }

const (
	// bytesPerToken holds for English prose.
	bytesPerToken = 4
	// fileBytes is what a file is taken to weigh, whatever its size: about an image's tokens.
	fileBytes = 1000 * bytesPerToken
	// partBytes and trafficBytes are for the marks that a provider puts around any part, and around a call or a result.
	partFramingBytes    = 32
	trafficFramingBytes = 64
	// leastPartBytes is the shortest that a part is clipped to.
	minPartBytes = 128
)

// BytesOfTokens is the least text that so many tokens are likely to hold.
func BytesOfTokens(tokens int) int { return tokens * denseBytesPerToken }

// size is about what a history weighs to a model, in bytes of text.
func size(contents []*genai.Content) int {
	total := 0
	for _, content := range contents {
		for _, part := range content.Parts {
			total += sizeOfPart(part)
		}
	}
	return total
}

func sizeOfPart(part *genai.Part) int {
	switch {
	case part.FunctionCall != nil:
		return partFramingBytes + trafficFramingBytes + abridge.Size(part.FunctionCall.Args)
	case part.FunctionResponse != nil:
		return partFramingBytes + trafficFramingBytes + abridge.Size(part.FunctionResponse.Response) + fileBytes*len(part.FunctionResponse.Parts)
	case isFile(part):
		return fileBytes
	case part.ExecutableCode != nil:
		return partFramingBytes + len(part.ExecutableCode.Code)
	case part.CodeExecutionResult != nil:
		return partFramingBytes + len(part.CodeExecutionResult.Output)
	}
	return partFramingBytes + len(part.Text)
}
