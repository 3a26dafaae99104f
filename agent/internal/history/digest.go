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

const (
	// One summary takes in about this much. A longer backlog is worked off over several turns.
	digestEvents = 500
	digestBytes  = 256 << 10
	// These bound what one part adds to a digest, and what one section adds to every later request.
	maxLineBytes    = 32 << 10
	maxSectionBytes = 32 << 10
	// maxBranches bounds the model calls and the size of one summary. Past it, a branch is not summarised.
	maxBranches = 32
	// summaryWords is the length that is asked for, unless the reader has little room.
	summaryWords = 600
	leastWords   = 40
	bytesPerWord = 7

	// EmptyRecord is the record of a conversation in which nothing was said.
	EmptyRecord = "Nothing was said."
	unreadable  = "A part of the conversation could not be summarised."
)

// A Digest gathers the history that one summary is to replace, as text.
type Digest struct {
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

// NewDigest starts a digest that follows the earlier summary, which may be nil. recent are the events in the window, and limit is a DigestLimit.
func NewDigest(earlier *sessionstore.Summary, recent []*sessionstore.Event, limits SummaryLimits, limit int) *Digest {
	d := &Digest{
		earlier: earlier, repair: recallAll(recent), limit: limit,
		fullBytes: max(min(digestBytes, bytesPerToken*limits.Tokens), 1), words: summaryWords,
	}
	if limit > 0 {
		d.fullBytes = max(min(d.fullBytes, limit/2), 1)
	}
	if limits.Room > 0 {
		d.words = max(min(summaryWords, limits.Room/4/bytesPerWord), leastWords)
	}
	return d
}

// Add reports false, and adds nothing, once the digest is full and can end before the event.
func (d *Digest) Add(event *sessionstore.Event) bool {
	fullness := max(len(d.events)/digestEvents, d.bytes/d.fullBytes)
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

func (d *Digest) linesOf(event *sessionstore.Event) []*genai.Part {
	f := max(d.repair.formOf(event.Seq), noFiles)
	if event.InTool() || f == hidden {
		return nil
	}
	lineBytes := maxLineBytes
	if d.limit > 0 {
		lineBytes = max(min(lineBytes, d.limit/4), leastPartBytes)
	}
	s := newShape(f, lineBytes, false)
	var lines []*genai.Part
	// A summary is an event that the session's user can read, whoever's turn wrote it.
	for _, part := range s.parts(enduser.WithoutHiddenReadings(event)) {
		for _, told := range retell(event.Author, []*genai.Part{part}, s.retoldBytes) {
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
func (d *Digest) Empty() bool { return len(d.events) == 0 }

// Words is the most that a section's summary should have.
func (d *Digest) Words() int { return d.words }

// A Section is summarised in a call of its own, so that no branch learns what a branch beside it said.
type Section struct {
	// Branch is empty for the section that every agent reads.
	Branch string
	// Text is the section's summary. It starts as the earlier one.
	Text string

	// lines are what is new. For a branch they include the user's messages.
	lines []string
	news  bool
	limit int
}

// sectionOf takes ADK's runs of workflow nodes, such as finder@1, for what all may read.
func sectionOf(path string) string {
	if strings.Contains(path, "@") {
		return ""
	}
	return path
}

// Sections returns the shared section, and then one for each branch.
func (d *Digest) Sections() []*Section {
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
			find(sectionOf(event.Branch)).news = true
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
func (d *Digest) earlierParts() []*genai.Part {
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
	if !s.news {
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
func (d *Digest) Summary(sections []*Section, model string) *sessionstore.Summary {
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

// LimitAfter returns the DigestLimit to try after a record overflowed, for the given time in a row, from 0.
func LimitAfter(refusal Refusal, recordBytes, overhead, times int) int {
	limit := recordBytes * shrinkPercents[min(times+1, len(shrinkPercents)-1)] / 100
	if stated := BytesOfTokens(refusal.Tokens) - overhead; stated > 0 {
		limit = min(limit, stated)
	}
	return max(limit, leastPartBytes)
}
