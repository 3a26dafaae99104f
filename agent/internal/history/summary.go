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

const summaryPreface = "For context, here is a summary of the conversation so far:\n"

// Keys in the metadata of a summary's parts.
const (
	// branchKey marks the part that is about one branch of a parallel agent.
	branchKey = "hearth/branch"
	// limitKey holds the most bytes that the model named by limitModelKey has been found to summarise at once.
	limitKey      = "hearth/limit"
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

func branchOf(part *genai.Part) string {
	path, _ := part.PartMetadata[branchKey].(string)
	return path
}

// SummaryLimits say when history is summarised.
type SummaryLimits struct {
	// Window is the most events that a turn loads, and Tokens the size of history that is summarised.
	Window, Tokens int
	// Room is a SummaryRoom.
	Budget int
}

// SummaryRoom returns the bytes of history that summaries aim for, or 0 if the reader has no known limit.
// It has a floor, since what is summarised away is lost, and an instruction may be large for one turn only.
func SummaryBudget(reader Repair, overhead int) int {
	return max(reader.Budget(overhead), reader.Capacity/4)
}

// tokens is lower for a model with little room, so that history is summarised before it has to be dropped.
func (l SummaryLimits) tokens() int {
	if l.Budget == 0 {
		return l.Tokens
	}
	return min(l.Tokens, l.Budget/bytesPerToken*3/4)
}

// SummaryCut returns how many of the recent events to summarise. Once they near a limit that is
// all but half of it, so that summaries are rare. behind says that some history has left the window unsummarised.
func SummaryCut(recent []*sessionstore.Event, limits SummaryLimits, behind bool) int {
	nearlyFull := len(recent) > limits.Window*9/10
	if !behind && !nearlyFull && !exceeds(recent, limits, limits.tokens()) {
		return 0
	}
	keep := limits.Window / 2
	if behind {
		keep = min(keep, len(recent)/2) // Large events have made the window shorter.
	}
	cut, tokens := len(recent), 0
	for i, event := range slices.Backward(recent) {
		tokens += estimateTokens(event)
		kept := len(recent) - i
		// The last turn stays whole if the window can hold it at all.
		haveLastTurn := cut < len(recent)
		if kept >= limits.Window || haveLastTurn && (kept > keep || tokens > limits.tokens()/2) {
			break
		}
		if startsAfresh(event) {
			cut = i
		}
	}
	return cut
}

// SummaryOverdue reports whether the recent events have used up the margin that SummaryCut leaves,
// so that the next turn may be shown less than all of them.
func SummaryOverdue(recent []*sessionstore.Event, limits SummaryLimits) bool {
	return len(recent) >= limits.Window || exceeds(recent, limits, limits.tokens()*4/3)
}

// exceeds reports whether the events have more than so many tokens. It trusts the model's own count when that
// is low, if it was shown everything. A high one may be due to the instruction, which no summary shortens.
func exceeds(events []*sessionstore.Event, limits SummaryLimits, most int) bool {
	counted := countedTokens(events)
	if limits.Budget == 0 && counted > 0 && counted <= most {
		return false
	}
	tokens := 0
	for _, event := range events {
		tokens += estimateTokens(event)
	}
	return tokens > most
}

// countedTokens returns the model's own count at its last reply, or 0 if it gave none.
func countedTokens(events []*sessionstore.Event) int {
	for _, event := range slices.Backward(events) {
		isReply := event.Content != nil && event.Content.Role == genai.RoleModel && !event.InTool()
		if isReply {
			usage := cmp.Or(event.Usage, &genai.GenerateContentResponseUsageMetadata{})
			return int(usage.TotalTokenCount)
		}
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
	// These bound what one part adds to a digest, and what one section adds to every later request.
	maxLineBytes    = 32 << 10
	maxSectionBytes = 32 << 10
	// maxBranches bounds the model calls and the size of one summary. Past it, a branch is not summarised.
	maxBranches = 32
	// summaryWords is the length that is asked for, unless the reader has little room.
	summaryWords = 600
	minWords     = 40
	bytesPerWord = 7

	// EmptyRecord is the record of a conversation in which nothing was said.
	EmptyRecord = "Nothing was said."
	unreadable  = "A part of the conversation could not be summarised."
)

// A Digest gathers the history that one summary is to replace, as text.
type SummaryInput struct {
	earlier *sessionstore.Summary
	// repair keeps out what any model has refused, since a summary might repeat it.
	repair Repair
	// fullBytes is the size at which the digest ends with the turn, and limit, if not 0, is the most of one record.
	fullBytes, limit int
	words            int

	// events have a text part for each line.
	events []*sessionstore.Event
	bytes  int
}

// DigestLimit returns the most bytes that a model is known to take for a summary, or 0.
func RecordLimit(summary *sessionstore.Summary, recent []*sessionstore.Event, model string, overhead int) int {
	room := StoredRepair(recent, model, "").Budget(overhead)
	known := room - room/3 // The rest is for the reply, and for escapes in a record that quotes JSON.
	if summary == nil || summary.Content == nil || len(summary.Content.Parts) == 0 {
		return known
	}
	noted := summary.Content.Parts[0].PartMetadata
	if noted[limitModelKey] != model {
		return known
	}
	number, _ := noted[limitKey].(json.Number)
	limit, _ := strconv.Atoi(number.String()) // One that cannot be read is found again.
	return lowerLimit(known, limit)
}

// LimitAfter returns the DigestLimit to try after a record overflowed, for the given time in a row, from 0.
func RecordLimitAfter(refusal Refusal, recordBytes, overhead, times int) int {
	limit := recordBytes * shrinkPercents[min(times+1, len(shrinkPercents)-1)] / 100
	if stated := BytesOfTokens(refusal.Tokens) - overhead; stated > 0 {
		limit = min(limit, stated)
	}
	return max(limit, minPartBytes)
}

// NewDigest starts a digest that follows the earlier summary, which may be nil. recent are the events in the window, and limit is a DigestLimit.
func NewSummaryInput(earlier *sessionstore.Summary, recent []*sessionstore.Event, limits SummaryLimits, limit int) *SummaryInput {
	d := &SummaryInput{
		earlier: earlier, repair: storedRepairOfAllModels(recent), limit: limit,
		fullBytes: max(min(inputBytes, bytesPerToken*limits.Tokens), 1), words: summaryWords,
	}
	if limit > 0 {
		d.fullBytes = max(min(d.fullBytes, limit/2), 1)
	}
	if limits.Budget > 0 {
		d.words = max(min(summaryWords, limits.Budget/4/bytesPerWord), minWords)
	}
	return d
}

// Add reports false, and adds nothing, once the digest is full and can end before the event.
func (d *SummaryInput) Add(event *sessionstore.Event) bool {
	fullness := max(len(d.events)/inputEvents, d.bytes/d.fullBytes)
	if fullness >= 1 && startsAfresh(event) || fullness >= 2 && len(event.Results()) == 0 {
		return false
	}
	slim := &sessionstore.Event{
		Seq: event.Seq, Time: event.Time, InvocationID: event.InvocationID, Author: event.Author,
		Branch: event.Branch, ErrorCode: event.ErrorCode, FinishReason: event.FinishReason,
	}
	if event.Content != nil {
		slim.Content = &genai.Content{Parts: d.linesOf(event)}
	}
	d.events = append(d.events, slim)
	d.bytes += len(slim.Text())
	return true
}

// trafficLine starts the lines about calls and results.
const trafficLine = "- "

func (d *SummaryInput) linesOf(event *sessionstore.Event) []*genai.Part {
	f := max(d.repair.reductionOf(event.Seq), noFiles)
	if event.InTool() || f == hidden {
		return nil
	}
	lineBytes := maxLineBytes
	if d.limit > 0 {
		lineBytes = max(min(lineBytes, d.limit/4), minPartBytes)
	}
	s := newEventFormat(f, lineBytes, false)
	var lines []*genai.Part
	// A summary is an event that the session's user can read, whoever's turn wrote it.
	for _, part := range s.parts(enduser.WithoutHiddenReadings(event)) {
		for _, told := range narrate(event.Author, []*genai.Part{part}, s.narratedBytes) {
			line := strings.TrimPrefix(told.Text, contextPreface)
			if isTraffic(part) {
				line = trafficLine + line
			}
			lines = append(lines, &genai.Part{Text: line + "\n"})
		}
	}
	return lines
}

// Empty reports whether there is nothing to summarise.
func (d *SummaryInput) Empty() bool { return len(d.events) == 0 }

// Words is the most that a section's summary should have.
func (d *SummaryInput) Words() int { return d.words }

// A Section is summarised in a call of its own, so that no branch learns what a branch beside it said.
type Section struct {
	// Branch is empty for the section that every agent reads.
	Branch string
	// Text is the section's summary. It starts as the earlier one.
	Text string

	// lines are what is new. For a branch they include the user's messages.
	lines  []string
	hasNew bool
	limit  int
}

// sectionOf takes ADK's runs of workflow nodes, such as finder@1, for what all may read.
func sectionOf(path string) string {
	if strings.Contains(path, "@") {
		return ""
	}
	return path
}

// Sections returns the shared section, and then one for each branch.
func (d *SummaryInput) Sections() []*Section {
	sections := []*Section{{limit: d.limit}}
	find := func(path string) *Section {
		i := slices.IndexFunc(sections, func(s *Section) bool { return s.Branch == path })
		if i >= 0 {
			return sections[i]
		}
		section := &Section{Branch: path, limit: d.limit}
		if len(sections) <= maxBranches {
			sections = append(sections, section)
		}
		return section
	}

	events := withoutRejected(d.events)
	for _, event := range events {
		if event.Text() != "" {
			find(sectionOf(event.Branch)).hasNew = true
		}
	}
	for _, part := range d.earlierParts() {
		find(branchOf(part)).Text += part.Text
	}
	for _, section := range sections {
		section.gather(events)
	}
	return sections
}

// earlierParts returns the earlier summary, unless a model refused it.
func (d *SummaryInput) earlierParts() []*genai.Part {
	if d.earlier == nil || d.earlier.Content == nil || d.repair.hides(d.earlier) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.earlier.Content.Parts), func(part *genai.Part) bool { return part.Thought })
}

func (s *Section) gather(events []*sessionstore.Event) {
	for _, event := range events {
		belongs := sectionOf(event.Branch) == s.Branch || event.Author == sessionstore.UserAuthor && event.Branch == ""
		if event.Content == nil || !belongs {
			continue
		}
		for _, line := range event.Content.Parts {
			s.lines = append(s.lines, line.Text)
		}
	}
}

// Records returns what to show the model: the whole section, and then ever less of it, for
// as long as it refuses. It is empty if nothing is new, so that the earlier summary stands.
func (s *Section) Records() []string {
	if !s.hasNew {
		return nil
	}
	talk := slices.DeleteFunc(slices.Clone(s.lines), func(line string) bool { return strings.HasPrefix(line, trafficLine) })
	half := len(talk) / 2
	var records []string
	for _, record := range []string{
		s.record(s.Text, s.lines), s.record(s.Text, talk), s.record(s.Text, talk[half:]), s.record(s.Text, talk[:half]), s.record("", talk),
	} {
		if record != "" && !slices.Contains(records, record) {
			records = append(records, record)
		}
	}
	return records
}

func (s *Section) record(earlier string, lines []string) string {
	text := strings.Join(lines, "")
	if text == "" {
		return ""
	}
	if s.limit > 0 {
		earlier = abridge.Text(earlier, s.limit/3)
		text = abridge.Text(text, s.limit-len(earlier))
	}
	if earlier == "" {
		return text
	}
	return summaryPreface + earlier + "\n\n" + text
}

// GiveUp ends a section of which the model takes no record, so that summaries can move on.
func (s *Section) GiveUp() {
	if !strings.HasSuffix(s.Text, unreadable) {
		s.Text = strings.TrimSpace(s.Text + "\n" + unreadable)
	}
}

// Summary puts the sections together. model is the one that wrote them.
func (d *SummaryInput) Summary(sections []*Section, model string) *sessionstore.Summary {
	first, last := d.events[0], d.events[len(d.events)-1]
	summary := &sessionstore.Summary{From: first.Time, To: last.Time, Through: last.Seq, Content: &genai.Content{Role: genai.RoleModel}}
	if d.earlier != nil && !d.earlier.From.IsZero() {
		summary.From = d.earlier.From
	}
	for _, section := range sections {
		part := &genai.Part{Text: abridge.Text(cmp.Or(section.Text, EmptyRecord), maxSectionBytes)}
		switch {
		case section.Branch != "":
			part.PartMetadata = map[string]any{branchKey: section.Branch}
		case d.limit > 0:
			part.PartMetadata = map[string]any{limitKey: json.Number(strconv.Itoa(d.limit)), limitModelKey: model}
		}
		summary.Content.Parts = append(summary.Content.Parts, part)
	}
	return summary
}
