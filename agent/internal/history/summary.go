package history

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genai"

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

func branchOf(part *genai.Part) string {
	path, _ := part.PartMetadata[branchKey].(string)
	return path
}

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

// DigestLimit returns the most bytes that a model is known to take for a summary, or 0.
func DigestLimit(summary *sessionstore.Summary, recent []*sessionstore.Event, model string, overhead int) int {
	room := Recall(recent, model, "").Room(overhead)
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
	return lower(known, limit)
}

// SummaryLimits say when history is summarised.
type SummaryLimits struct {
	// Window is the most events that a turn loads, and Tokens the size of history that is summarised.
	Window, Tokens int
	// Room is a SummaryRoom.
	Room int
}

// SummaryRoom returns the bytes of history that summaries aim for, or 0 if the reader has no known limit.
// It has a floor, since what is summarised away is lost, and an instruction may be large for one turn only.
func SummaryRoom(reader Repair, overhead int) int {
	return max(reader.Room(overhead), reader.Capacity/4)
}

// tokens is lower for a model with little room, so that history is summarised before it has to be dropped.
func (l SummaryLimits) tokens() int {
	if l.Room == 0 {
		return l.Tokens
	}
	return min(l.Tokens, l.Room/bytesPerToken*3/4)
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
	if limits.Room == 0 && counted > 0 && counted <= most {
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
