package history

import (
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file picks the events that one agent may read, which make a View, and puts them
// in the order in which its model is sent them. It ends with the estimate of a history's size.

// These values of an event's ErrorCode affect what later turns are shown.
const (
	// CodeRejected ends a turn whose request the model refused.
	CodeRejected = "MODEL_REJECTED"
	// CodeFailed ends a turn whose model failed.
	CodeFailed = "MODEL_ERROR"
)

// A Reader is the agent for which a history is made, and the branch on which it runs.
type Reader struct {
	Agent, Branch string
	// Siblings are the branches that run in parallel with the reader's.
	// The reader sees nothing of them, from this turn or an earlier one.
	Siblings []string
}

// sees reports whether the reader may see what was said on a branch. Besides its siblings,
// that rules out all that lies on the other side of a call to an agent as a tool.
func (r Reader) sees(path string) bool {
	if branch.ToolScope(path) != branch.ToolScope(r.Branch) {
		return false
	}
	inSibling := slices.ContainsFunc(r.Siblings, func(sibling string) bool { return branch.Within(path, sibling) })
	return !inSibling
}

// A View is all that one request to a model may hold, except for the instruction and the tools.
type View struct {
	Reader
	// Opening and Preface come from the agent, not from the log.
	// Opening starts the history, and Preface goes before the message.
	Opening, Preface []*genai.Part
	// Loaded are files that the model has just asked for. They come last.
	Loaded []File
	// Overhead estimates the bytes of the model's context that the instruction, the tools and the reply take.
	Overhead int

	summary *sessionstore.Summary
	// earlier are the events before the message.
	earlier []*sessionstore.Event
	// message is the event that began the running turn.
	message *sessionstore.Event
	// later are the events after the message.
	later []*sessionstore.Event
	// failedBefore says that the model gave no answer the last time that it was asked.
	failedBefore bool
	// joined says that message is that of a paused turn, which the running turn continues. See joinPausedTurn.
	joined bool
}

// SessionView returns what a reader may see of a summary, of the window that follows it, and of the running turn.
func SessionView(reader Reader, summary *sessionstore.Summary, window, turn []*sessionstore.Event) View {
	return View{
		Reader:       reader,
		summary:      summary,
		earlier:      reader.visible(withoutRejected(window)),
		message:      turn[0],
		later:        reader.visible(turn[1:]),
		failedBefore: reader.endsUnanswered(slices.Concat(window, turn)),
	}
}

// ViewFromSeq returns a View with no history before the first user's message at or after a seq.
// That is the running turn's message, or the earlier message whose work the turn continues.
func ViewFromSeq(reader Reader, from int64, window, turn []*sessionstore.Event) View {
	events := slices.Concat(withoutRejected(window), turn)
	start := slices.IndexFunc(events, func(event *sessionstore.Event) bool {
		return event.Seq >= from && isUserMessage(event)
	})
	return SessionView(reader, nil, nil, events[start:])
}

// NestedView returns what an agent that runs as a tool may see: its request,
// its own events, and the results that the client sent for its calls.
func NestedView(reader Reader, request *genai.Content, events []*sessionstore.Event) View {
	scope := branch.ToolScope(reader.Branch)
	own := []*sessionstore.Event{{Author: sessionstore.UserAuthor, Branch: scope, Content: request}}
	var awaitedIDs []string
	for _, event := range events {
		if branch.ToolScope(event.Branch) == scope {
			own = append(own, event)
			awaitedIDs = append(awaitedIDs, event.LongRunningToolIDs...)
		}
		if event.Author == sessionstore.UserAuthor {
			own = append(own, resultsInScope(event, awaitedIDs, scope)...)
		}
	}
	return SessionView(reader, nil, nil, own)
}

// resultsInScope copies each of a message's results for the given calls to an event in the scope,
// because a reader in the scope cannot see the message itself.
func resultsInScope(message *sessionstore.Event, callIDs []string, scope string) []*sessionstore.Event {
	var copies []*sessionstore.Event
	for _, result := range message.Results() {
		if !slices.Contains(callIDs, result.ID) {
			continue
		}
		content := &genai.Content{Parts: []*genai.Part{{FunctionResponse: result}}}
		copies = append(copies, &sessionstore.Event{Seq: message.Seq, Author: message.Author, Branch: scope, Content: content})
	}
	return copies
}

// visible returns the events that have content and that the reader may see.
func (r Reader) visible(events []*sessionstore.Event) []*sessionstore.Event {
	var seen []*sessionstore.Event
	for _, event := range events {
		if event.Content != nil && r.sees(event.Branch) {
			seen = append(seen, event)
		}
	}
	return seen
}

// withoutRejected returns a copy of finished turns without the messages that a model refused outright.
// If such a message stayed, the next turn would be refused too, and would need a repair.
func withoutRejected(events []*sessionstore.Event) []*sessionstore.Event {
	kept := make([]*sessionstore.Event, 0, len(events))
	for i, event := range events {
		if !wasRejected(event, events[i+1:]) {
			kept = append(kept, event)
		}
	}
	return kept
}

// wasRejected reports whether an event is a user's message that was refused, in a turn that said nothing else.
func wasRejected(event *sessionstore.Event, following []*sessionstore.Event) bool {
	if !isUserMessage(event) {
		return false
	}
	refused := false
	for _, next := range following {
		sameTurn := next.InvocationID == event.InvocationID
		if next.Content != nil {
			return refused && !sameTurn
		}
		if sameTurn && marksRefusal(next) {
			refused = true
		}
	}
	return refused
}

func isUserMessage(event *sessionstore.Event) bool {
	return conversation.FromUser(event.Author, event.Content)
}

// marksRefusal reports whether an event with no content records a refused request or a blocked prompt.
func marksRefusal(event *sessionstore.Event) bool {
	if event.Author == sessionstore.SystemAuthor {
		return event.ErrorCode == CodeRejected
	}
	reply := Reply{Code: event.ErrorCode, Finish: event.FinishReason}
	return reply.promptBlocked()
}

// endsUnanswered reports whether the reader's model failed, or gave no answer, the last time that it was asked.
func (r Reader) endsUnanswered(events []*sessionstore.Event) bool {
	for _, event := range slices.Backward(events) {
		own := event.Author == r.Agent && r.sees(event.Branch)
		switch {
		case event.Author == sessionstore.SystemAuthor && event.ErrorCode == CodeFailed:
			return true
		case event.Author == sessionstore.UserAuthor && hasResults(event):
			// Silence before a client's result is no failure: the model may have been waiting for it.
			// A repair could hide this result, and the model would then make the call again.
			return false
		case own && event.ErrorCode != "":
			reply := Reply{Code: event.ErrorCode, HasCalls: len(event.Calls()) > 0}
			return reply.unusable()
		case own && event.Content != nil:
			return false
		}
	}
	return false
}

// renderOptions say how much of a View is shown.
type renderOptions struct {
	repair Repair

	// summary is the text of the summary, or empty if none is shown.
	summary string
	// summaryBytes bounds that text.
	summaryBytes int

	// earlier are the events before the message that are shown, unless the repair hides them.
	earlier []*sessionstore.Event
	// earlierReduction applies to each of those events, unless the repair reduces it further.
	earlierReduction reduction
	// earlierBytes bounds each part of those events.
	earlierBytes int

	// currentBytes bounds each part of the running turn.
	currentBytes int
	// narrated is how many events after the message, counted from the oldest, are reduced at least to plainText.
	narrated int
	// dropped is how many of them, counted from the oldest, give way to one line that counts their calls.
	dropped int
}

// A Layout is a history as the model is sent it.
type Layout struct {
	Contents []*genai.Content
	// Past is how many of the contents come before the message, or before the turn that the message continues.
	// What changes from turn to turn belongs right after them, where it parts no call from its result.
	Past int
}

// Contents returns the contents of the view's Layout.
func (v View) Contents(repair Repair) []*genai.Content { return v.LayOut(repair).Contents }

// LayOut returns the history that the model is sent. It leaves out what the repair says,
// and then whatever else it must to fit the repair's limit.
func (v View) LayOut(repair Repair) Layout {
	budget := repair.Budget(v.Overhead)
	limited := budget > 0
	if limited {
		v = v.withResultsCut(budget)
	}
	if slices.ContainsFunc(v.earlier, lacksFileBytes) {
		repair = repair.withEach(noFiles, v.filesBeforeStep())
	}

	options := renderOptions{
		repair:       repair,
		summaryBytes: unlimited,
		earlier:      v.earlier,
		earlierBytes: unlimited,
		currentBytes: unlimited,
	}
	if !repair.hides(v.summary) {
		options.summary = summaryFor(v.Reader, v.summary)
	}
	layout := v.render(options)
	if !limited || size(layout.Contents) <= budget {
		return layout
	}

	v, options = v.joinPausedTurn(options)
	options = v.fit(options, budget)
	return v.render(options)
}

// MessageAlone returns the message with no history at all.
func (v View) MessageAlone() Layout {
	v.later = nil
	v.Loaded = nil
	repair := Repair{}.with(hidden, v.clientResults())
	return v.render(renderOptions{repair: repair})
}

// render writes the view as a history, in the order in which the model reads it.
func (v View) render(options renderOptions) Layout {
	script := &transcript{agent: v.Agent}
	script.add(genai.RoleUser, v.Opening)
	if options.summary != "" {
		summary := abridge.Text(options.summary, options.summaryBytes)
		script.addUserText(summaryPreface + summary)
	}

	// If the message answers a call, put the preface before that call's turn: nothing may come between the two.
	continued := v.continuedTurn(options.earlier)
	finished := options.earlier[:len(options.earlier)-len(continued)]
	options.addEarlier(script, finished)
	script.add(genai.RoleUser, v.Preface)
	past := len(script.contents)
	options.addEarlier(script, continued)

	v.addRunningTurn(script, options)
	script.endWithUser()
	return Layout{Contents: script.contents, Past: past}
}

// addEarlier adds events from before the message.
func (o renderOptions) addEarlier(script *transcript, events []*sessionstore.Event) {
	for _, event := range events {
		level := max(o.repair.reductionOf(event.Seq), o.earlierReduction)
		if level == hidden {
			script.closeStandIns(event.Results(), resultNotShown)
			continue
		}
		script.addEvent(event, earlierFormat(level, o.earlierBytes))
	}
}

// addRunningTurn adds the message, the events after it, and the files that the model asked for.
func (v View) addRunningTurn(script *transcript, options renderOptions) {
	level := options.repair.reductionOf(v.message.Seq)
	format := currentFormat(level, options.currentBytes)
	messageFormat := format
	messageFormat.isMessage = !v.joined
	script.addEvent(v.message, messageFormat)

	script.addDropped(v.later[:options.dropped])
	for i := options.dropped; i < len(v.later); i++ {
		event := v.later[i]
		level = options.repair.reductionOf(event.Seq)
		if i < options.narrated {
			level = max(level, plainText)
		}
		format = currentFormat(level, options.currentBytes)
		script.addEvent(event, format)
	}

	// Loaded files have no event of their own, so they take the format of the last one.
	for _, file := range v.Loaded {
		script.add(genai.RoleUser, file.loadedParts(format))
	}
}

// continuedTurn returns the last of the earlier turns if the message answers a call, and so continues that turn.
func (v View) continuedTurn(earlier []*sessionstore.Event) []*sessionstore.Event {
	if startsAfresh(v.message) {
		return nil
	}
	return lastTurnOf(earlier)
}

// clientResults returns the message if it brings the results of calls that the client ran.
// A repair may reduce those like any other results, though it spares an ordinary message.
func (v View) clientResults() []*sessionstore.Event {
	if !hasResults(v.message) {
		return nil
	}
	return []*sessionstore.Event{v.message}
}

// events returns all the view's events, in order. The zero View has none.
func (v View) events() []*sessionstore.Event {
	if v.message == nil {
		return nil
	}
	return slices.Concat(v.earlier, []*sessionstore.Event{v.message}, v.later)
}

// LatestResults returns one tool's results for the calls of the agent's last reply.
// That reply is in the running turn, or in the turn that it continues.
func (v View) LatestResults(tool string) []*genai.FunctionResponse {
	fromOtherTool := func(result *genai.FunctionResponse) bool { return result.Name != tool }
	var results []*genai.FunctionResponse
	for _, event := range slices.Backward(v.events()) {
		if startsAfresh(event) {
			break
		}
		asksForApproval := len(event.Calls()) > 0 && slices.ContainsFunc(event.Content.Parts, isApprovalTraffic)
		if event.Author != v.Agent || asksForApproval {
			continue
		}
		if !hasResults(event) {
			break // This is the reply that made the calls.
		}
		fromTool := slices.DeleteFunc(event.Results(), fromOtherTool)
		results = slices.Concat(fromTool, results)
	}
	return results
}

func hasResults(event *sessionstore.Event) bool { return len(event.Results()) > 0 }

func lacksFileBytes(event *sessionstore.Event) bool {
	return slices.ContainsFunc(event.Content.Parts, lacksBytes)
}

// lacksBytes reports whether a file was loaded without its bytes, because the window had no room for them.
func lacksBytes(part *genai.Part) bool {
	return part.InlineData != nil && len(part.InlineData.Data) == 0
}

// startsAfresh reports whether history can be cut before an event, without parting a call from its result.
func startsAfresh(event *sessionstore.Event) bool {
	return conversation.StartsAfresh(event.Author, event.Content)
}

// turnsOf splits the events before each one that starts afresh.
// So a turn that answers a call stays with the turn that made the call.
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
func TextOf(content *genai.Content) string {
	event := sessionstore.Event{Content: content}
	return event.Text()
}

const (
	// bytesPerToken is the average for English prose.
	bytesPerToken = 4
	// denseBytesPerToken turns a limit in tokens into bytes. It is low, to leave room for JSON and for the reply.
	denseBytesPerToken = 3
	// fileBytes is what any file counts as, whatever its size. It is about the tokens of an image.
	fileBytes = 1000 * bytesPerToken
	// partFramingBytes allows for the marks that a provider puts around any part.
	partFramingBytes = 32
	// trafficFramingBytes allows for the further marks around a call or a result.
	trafficFramingBytes = 64
	// minPartBytes is the shortest that a part is ever cut to.
	minPartBytes = 128
)

// BytesOfTokens returns a low estimate of the text that so many tokens hold.
func BytesOfTokens(tokens int) int { return tokens * denseBytesPerToken }

// size estimates how much of a model's context a history takes, in bytes of text.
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
		result := part.FunctionResponse
		attachedBytes := fileBytes * len(result.Parts)
		return partFramingBytes + trafficFramingBytes + abridge.Size(result.Response) + attachedBytes
	case isFile(part):
		return fileBytes
	case part.ExecutableCode != nil:
		return partFramingBytes + len(part.ExecutableCode.Code)
	case part.CodeExecutionResult != nil:
		return partFramingBytes + len(part.CodeExecutionResult.Output)
	}
	return partFramingBytes + len(part.Text)
}
