package history

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/internal/core/enduser"
	"github.com/hearth/hearth/sessionstore"
)

// This file decides when old history is summarised, and writes the records: the text that the
// summarising model is shown. Package agent calls that model, and stores the summary.

const summaryPreface = "For context, here is a summary of the conversation so far:\n"

// Keys in the metadata of a summary's parts.
const (
	// branchKey marks the part that is about one branch of a parallel agent.
	branchKey = "hearth/branch"
	// limitKey holds the most bytes that a model has been found to summarise at once.
	limitKey = "hearth/limit"
	// limitModelKey holds the name of that model.
	limitModelKey = "hearth/limitOf"
)

// summaryFor returns what a reader may see of a summary.
func summaryFor(reader Reader, summary *sessionstore.Summary) string {
	if summary == nil || summary.Content == nil {
		return ""
	}
	var text strings.Builder
	for _, part := range summary.Content.Parts {
		path := branchOf(part)
		if part.Thought || !reader.sees(path) {
			continue
		}
		if path != "" {
			text.WriteString("\n\nOf " + path + ", which ran beside other agents:\n")
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

// branchOf returns the branch that a part of a summary is about, or "" for the part that all agents share.
func branchOf(part *genai.Part) string {
	path, _ := part.PartMetadata[branchKey].(string)
	return path
}

// SummaryLimits say when history is summarised.
type SummaryLimits struct {
	// Window is the most events that a turn loads.
	Window int
	// Tokens is the size at which history is summarised.
	Tokens int
	// Budget is the result of SummaryBudget.
	Budget int
}

// SummaryBudget returns the bytes of history that summaries aim for, given the repair of the model
// that reads the history. It returns 0 if that model has no known limit.
//
// The budget is at least a quarter of the capacity, because what is summarised
// away is lost for good, while an instruction may be large for one turn only.
func SummaryBudget(reader Repair, overhead int) int {
	return max(reader.Budget(overhead), reader.Capacity/4)
}

// maxTokens returns the size at which history is summarised. It is lower than Tokens
// for a model with a small budget, so that history is summarised before it has to be dropped.
func (l SummaryLimits) maxTokens() int {
	if l.Budget == 0 {
		return l.Tokens
	}
	budgetTokens := l.Budget / bytesPerToken
	return min(l.Tokens, budgetTokens*3/4)
}

// SummaryCut returns how many of the recent events to summarise, counted from the oldest. That is none
// until they near a limit. Then it is enough to bring them down to half of the limit, so that summaries are rare.
// behind says that some history has left the window without being summarised.
func SummaryCut(recent []*sessionstore.Event, limits SummaryLimits, behind bool) int {
	nearlyFull := len(recent) > limits.Window*9/10
	due := behind || nearlyFull || limits.exceeds(recent, limits.maxTokens())
	if !due {
		return 0
	}

	maxKeptTokens := limits.maxTokens() / 2
	maxKeptEvents := limits.Window / 2
	if behind {
		maxKeptEvents = min(maxKeptEvents, len(recent)/2) // Large events may have made the window shorter.
	}

	// Move the cut back a turn at a time, until one more turn would keep too much.
	cut := len(recent)
	keptTokens := 0
	for i, event := range slices.Backward(recent) {
		keptTokens += estimateTokens(event)
		keptEvents := len(recent) - i
		if keptEvents >= limits.Window {
			break
		}
		// The last turn stays whole, however large, if the window can hold it.
		hasLastTurn := cut < len(recent)
		keepsTooMuch := keptEvents > maxKeptEvents || keptTokens > maxKeptTokens
		if hasLastTurn && keepsTooMuch {
			break
		}
		if startsAfresh(event) {
			cut = i
		}
	}
	return cut
}

// SummaryOverdue reports whether the recent events have used up the margin that SummaryCut leaves.
// If they have, the next turn may not be shown all of them.
func SummaryOverdue(recent []*sessionstore.Event, limits SummaryLimits) bool {
	if len(recent) >= limits.Window {
		return true
	}
	return limits.exceeds(recent, limits.maxTokens()*4/3)
}

// exceeds reports whether the events have more than maxTokens.
func (l SummaryLimits) exceeds(events []*sessionstore.Event, maxTokens int) bool {
	// Trust the model's own count if it is low, and the model was shown everything.
	// A high count may be due to the instruction, which no summary shortens.
	counted := countedTokens(events)
	shownEverything := l.Budget == 0
	if shownEverything && counted > 0 && counted <= maxTokens {
		return false
	}

	estimated := 0
	for _, event := range events {
		estimated += estimateTokens(event)
	}
	return estimated > maxTokens
}

// countedTokens returns the model's own count at its last reply, or 0 if it gave none.
func countedTokens(events []*sessionstore.Event) int {
	for _, event := range slices.Backward(events) {
		isReply := event.Content != nil && event.Content.Role == genai.RoleModel && !event.InTool()
		if !isReply {
			continue
		}
		if event.Usage == nil {
			return 0
		}
		return int(event.Usage.TotalTokenCount)
	}
	return 0
}

func estimateTokens(event *sessionstore.Event) int {
	if event.Content == nil {
		return 0
	}
	return size([]*genai.Content{event.Content}) / bytesPerToken
}

const (
	// One summary takes in about this much. A longer backlog is worked off over several turns.
	inputEvents = 500
	inputBytes  = 256 << 10
	// maxLineBytes bounds what one part of an event adds to a record.
	maxLineBytes = 32 << 10
	// maxSectionBytes bounds what one section of a summary adds to every later request.
	maxSectionBytes = 32 << 10
	// maxBranches bounds the model calls and the size of one summary. Any further branch is not summarised.
	maxBranches = 32
	// summaryWords is the length that is asked for. A small budget lowers it, as far as minWords.
	summaryWords = 600
	minWords     = 40
	bytesPerWord = 7

	// EmptyRecord is the record of a conversation in which nothing was said.
	EmptyRecord = "Nothing was said."
	// gaveUpLine ends the summary of a section whose records the model refused.
	gaveUpLine = "A part of the conversation could not be summarised."
)

// A SummaryInput gathers the history that one summary is to replace, as text.
type SummaryInput struct {
	// earlier is the summary that the new one follows, or nil.
	earlier *sessionstore.Summary
	// repair keeps out what any model has refused, since a summary might repeat it.
	repair Repair
	// fullBytes is the size at which the input is full. It then ends where the next turn starts.
	fullBytes int
	// recordLimit is the most bytes of one record, or 0 if no limit is known.
	recordLimit int
	// words is the length to ask for.
	words int

	// events are copies of those that were added. The content of each is a text part for each line.
	events []*sessionstore.Event
	// bytes is the size of all those lines.
	bytes int
}

// RecordLimit returns the most bytes that a model is known to take in one record, or 0 if no limit is known.
func RecordLimit(summary *sessionstore.Summary, recent []*sessionstore.Event, model string, overhead int) int {
	repair := StoredRepair(recent, model, "")
	budget := repair.Budget(overhead)
	// Leave a third of the budget for the reply, and for the escapes in a record that quotes JSON.
	limit := budget - budget/3
	noted := notedRecordLimit(summary, model)
	return lowerLimit(limit, noted)
}

// notedRecordLimit returns the limit that a summary's metadata holds for a model, or 0.
func notedRecordLimit(summary *sessionstore.Summary, model string) int {
	if summary == nil || summary.Content == nil || len(summary.Content.Parts) == 0 {
		return 0
	}
	metadata := summary.Content.Parts[0].PartMetadata
	if metadata[limitModelKey] != model {
		return 0
	}
	number, _ := metadata[limitKey].(json.Number)
	limit, _ := strconv.Atoi(number.String()) // A limit that cannot be read is found again.
	return limit
}

// RecordLimitAfter returns the limit to try after a record has overflowed.
// times is how many overflows in a row came before this one.
func RecordLimitAfter(refusal Refusal, recordBytes, overhead, times int) int {
	limit := shrunkSize(recordBytes, times+1)
	stated := BytesOfTokens(refusal.Tokens) - overhead
	if stated > 0 {
		limit = min(limit, stated)
	}
	return max(limit, minPartBytes)
}

// NewSummaryInput starts the input for the summary that follows earlier, which may be nil.
// recent are the events in the window, and limit is the result of RecordLimit or RecordLimitAfter.
func NewSummaryInput(earlier *sessionstore.Summary, recent []*sessionstore.Event, limits SummaryLimits, limit int) *SummaryInput {
	fullBytes := min(inputBytes, bytesPerToken*limits.Tokens)
	if limit > 0 {
		fullBytes = min(fullBytes, limit/2)
	}
	words := summaryWords
	if limits.Budget > 0 {
		// Ask for no more than would fill a quarter of the budget.
		words = min(words, limits.Budget/4/bytesPerWord)
	}
	return &SummaryInput{
		earlier:     earlier,
		repair:      storedRepairOfAllModels(recent),
		fullBytes:   max(fullBytes, 1),
		recordLimit: limit,
		words:       max(words, minWords),
	}
}

// Add adds the next event. It reports false, and adds nothing, if the input is full and can end before the event.
func (in *SummaryInput) Add(event *sessionstore.Event) bool {
	if in.endsBefore(event) {
		return false
	}
	asLines := &sessionstore.Event{
		Seq:          event.Seq,
		Time:         event.Time,
		InvocationID: event.InvocationID,
		Author:       event.Author,
		Branch:       event.Branch,
		ErrorCode:    event.ErrorCode,
		FinishReason: event.FinishReason,
	}
	if event.Content != nil {
		asLines.Content = &genai.Content{Parts: in.linesOf(event)}
	}
	in.events = append(in.events, asLines)
	in.bytes += len(asLines.Text())
	return true
}

// endsBefore reports whether the input stops short of an event. A full input ends where a turn starts.
// One that is twice full ends within a turn too, but never just before a result.
func (in *SummaryInput) endsBefore(event *sessionstore.Event) bool {
	timesFull := max(len(in.events)/inputEvents, in.bytes/in.fullBytes)
	if timesFull >= 1 && startsAfresh(event) {
		return true
	}
	return timesFull >= 2 && !hasResults(event)
}

// trafficPrefix starts the lines about calls and results.
const trafficPrefix = "- "

// linesOf narrates an event, with a text part for each line.
func (in *SummaryInput) linesOf(event *sessionstore.Event) []*genai.Part {
	level := max(in.repair.reductionOf(event.Seq), noFiles)
	if event.InTool() || level == hidden {
		return nil
	}
	format := earlierFormat(level, in.lineBytes())
	// Leave out what an end user may not see. The session's user can read the summary, whoever's turn wrote it.
	shown := enduser.WithoutHiddenReadings(event)
	parts := format.reduceParts(shown)

	var lines []*genai.Part
	if notice := senderNotice(event, parts); notice != "" {
		lines = append(lines, &genai.Part{Text: notice + "\n"})
	}
	speaker := event.Author
	if event.Trigger() != "" {
		speaker = "the automatic message"
	}
	for _, part := range parts {
		for _, narrated := range narrate(speaker, []*genai.Part{part}, format.narratedBytes) {
			line := strings.TrimPrefix(narrated.Text, contextPreface)
			if isTraffic(part) {
				line = trafficPrefix + line
			}
			lines = append(lines, &genai.Part{Text: line + "\n"})
		}
	}
	return lines
}

// lineBytes returns the most that one part of an event may add to a record.
func (in *SummaryInput) lineBytes() int {
	if in.recordLimit <= 0 {
		return maxLineBytes
	}
	bytes := min(maxLineBytes, in.recordLimit/4)
	return max(bytes, minPartBytes)
}

// Empty reports whether there is nothing to summarise.
func (in *SummaryInput) Empty() bool { return len(in.events) == 0 }

// Words is the most that a section's summary should have.
func (in *SummaryInput) Words() int { return in.words }

// A Section is the part of a summary that is about one branch, or the part that all agents share.
// Each is summarised in a call of its own, so that no branch learns what a branch beside it said.
type Section struct {
	// Branch is empty for the section that every agent reads.
	Branch string
	// Text is the section's summary. It starts as the earlier one.
	Text string

	// lines are what has been said since the earlier summary. For a branch they include the user's messages.
	lines []string
	// hasNew says that some of those lines are the section's own.
	hasNew bool
	// recordLimit is that of the SummaryInput.
	recordLimit int
}

// sectionOf returns the Branch of the section to which events on a branch belong.
// ADK's runs of workflow nodes, such as finder@1, go to the shared section, since all agents may read them.
func sectionOf(path string) string {
	if strings.Contains(path, "@") {
		return ""
	}
	return path
}

// Sections returns the shared section, and then one for each branch.
func (in *SummaryInput) Sections() []*Section {
	sections := []*Section{{recordLimit: in.recordLimit}}
	// Past maxBranches, findOrAdd returns a section that is not in the list, so what is put in it is dropped.
	findOrAdd := func(path string) *Section {
		i := slices.IndexFunc(sections, func(s *Section) bool { return s.Branch == path })
		if i >= 0 {
			return sections[i]
		}
		section := &Section{Branch: path, recordLimit: in.recordLimit}
		if len(sections) <= maxBranches {
			sections = append(sections, section)
		}
		return section
	}

	events := withoutRejected(in.events)
	for _, event := range events {
		if event.Text() != "" {
			section := findOrAdd(sectionOf(event.Branch))
			section.hasNew = true
		}
	}
	for _, part := range in.earlierParts() {
		section := findOrAdd(branchOf(part))
		section.Text += part.Text
	}
	for _, section := range sections {
		section.gatherLines(events)
	}
	return sections
}

// earlierParts returns the parts of the earlier summary without its thoughts, or none if a model refused it.
func (in *SummaryInput) earlierParts() []*genai.Part {
	if in.earlier == nil || in.earlier.Content == nil || in.repair.hides(in.earlier) {
		return nil
	}
	parts := slices.Clone(in.earlier.Content.Parts)
	return slices.DeleteFunc(parts, func(part *genai.Part) bool { return part.Thought })
}

// gatherLines takes the lines of the section's own events, and of the user's messages.
func (s *Section) gatherLines(events []*sessionstore.Event) {
	for _, event := range events {
		isOwn := sectionOf(event.Branch) == s.Branch
		fromUser := event.Author == sessionstore.UserAuthor && event.Branch == ""
		belongs := isOwn || fromUser
		if event.Content == nil || !belongs {
			continue
		}
		for _, line := range event.Content.Parts {
			s.lines = append(s.lines, line.Text)
		}
	}
}

// Records returns the texts to show the model, one after another until it takes one. The first is the whole
// section, and the others leave some of it out. If nothing is new there are none, and the earlier summary stands.
func (s *Section) Records() []string {
	if !s.hasNew {
		return nil
	}
	aboutTraffic := func(line string) bool { return strings.HasPrefix(line, trafficPrefix) }
	talk := slices.DeleteFunc(slices.Clone(s.lines), aboutTraffic)
	half := len(talk) / 2
	candidates := []string{
		s.record(s.Text, s.lines),
		s.record(s.Text, talk),
		s.record(s.Text, talk[half:]),
		s.record(s.Text, talk[:half]),
		s.record("", talk),
	}

	var records []string
	for _, record := range candidates {
		if record != "" && !slices.Contains(records, record) {
			records = append(records, record)
		}
	}
	return records
}

// record joins an earlier summary and new lines, cut to the limit. It returns "" if there are no lines.
func (s *Section) record(earlier string, lines []string) string {
	text := strings.Join(lines, "")
	if text == "" {
		return ""
	}
	if s.recordLimit > 0 {
		earlier = abridge.Text(earlier, s.recordLimit/3)
		text = abridge.Text(text, s.recordLimit-len(earlier))
	}
	if earlier == "" {
		return text
	}
	return summaryPreface + earlier + "\n\n" + text
}

// GiveUp ends the section's summary with a line that says that something is missing.
// It is for when the model has refused every record, so that summaries can move past them.
func (s *Section) GiveUp() {
	if !strings.HasSuffix(s.Text, gaveUpLine) {
		s.Text = strings.TrimSpace(s.Text + "\n" + gaveUpLine)
	}
}

// Summary puts the sections together. model is the one that wrote them.
func (in *SummaryInput) Summary(sections []*Section, model string) *sessionstore.Summary {
	first := in.events[0]
	last := in.events[len(in.events)-1]
	summary := &sessionstore.Summary{
		From:    first.Time,
		To:      last.Time,
		Through: last.Seq,
		Content: &genai.Content{Role: genai.RoleModel},
	}
	if in.earlier != nil && !in.earlier.From.IsZero() {
		summary.From = in.earlier.From
	}

	for _, section := range sections {
		text := cmp.Or(section.Text, EmptyRecord)
		part := &genai.Part{Text: abridge.Text(text, maxSectionBytes)}
		switch {
		case section.Branch != "":
			part.PartMetadata = map[string]any{branchKey: section.Branch}
		case in.recordLimit > 0:
			// Note the limit on the shared section, where notedRecordLimit finds it for the next summary.
			limit := json.Number(strconv.Itoa(in.recordLimit))
			part.PartMetadata = map[string]any{limitKey: limit, limitModelKey: model}
		}
		summary.Content.Parts = append(summary.Content.Parts, part)
	}
	return summary
}
