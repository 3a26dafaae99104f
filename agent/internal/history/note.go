package history

import (
	"encoding/json"
	"slices"

	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// NoteKey is where, in an event's metadata, a Repair is kept. So it is rewound,
// forked and exported with the log, and costs a turn no read or write of its own.
const NoteKey = "hearth/repair"

// maxSpans bounds the work that an imported note can cause.
const maxSpans = 256

// A note is a Repair as it is stored.
type note struct {
	Model string `json:"model"`
	Limit
	Spans   []notedSpan `json:"spans,omitempty"`
	Summary string      `json:"summary,omitempty"`
}

// A notedSpan names its events by id, since a fork or an import can give them other seqs.
type notedSpan struct {
	From string `json:"from"`
	To   string `json:"to"`
	Form form   `json:"form"`
}

// Note returns what to keep under NoteKey in a model's reply, or nil, given the repair that
// the events hold and the one now in force. A span leaves the window before its note does,
// so it is noted once. A limit would be forgotten, so each reply repeats it.
func Note(events []*sessionstore.Event, model string, stored, now Repair) json.RawMessage {
	news := note{Model: model, Limit: now.Limit}
	if now.Summary != stored.Summary {
		news.Summary = now.Summary
	}
	for _, s := range now.Spans {
		if !slices.Contains(stored.Spans, s) {
			news.Spans = append(news.Spans, notedSpan{From: idAt(events, s.From), To: idAt(events, s.To), Form: s.Form})
		}
	}
	if news.Capacity == 0 && news.Summary == "" && len(news.Spans) == 0 {
		return nil
	}
	data, _ := json.Marshal(news) // It has only strings and integers.
	return data
}

// Recall returns the repair that the notes among some events come to, for a model that reads a branch.
func Recall(events []*sessionstore.Event, model, path string) Repair {
	var repair Repair
	for i, event := range events {
		n, ok := noteOf(event)
		if !ok || n.Model != model {
			continue
		}
		if branch.ToolScope(event.Branch) != branch.ToolScope(path) {
			// An agent within a call has a history of its own, and only the model is the same.
			n = note{Limit: n.Limit}
		}
		repair = repair.Merge(n.repairOf(events[:i]))
	}
	return repair
}

// recallAll returns all that any model has refused of the conversation.
func recallAll(events []*sessionstore.Event) Repair {
	var repair Repair
	for i, event := range events {
		n, ok := noteOf(event)
		if ok && !event.InTool() {
			repair = repair.Merge(n.repairOf(events[:i]))
		}
	}
	return repair
}

// noteOf ignores a note that it cannot read: at worst the repair is found again.
func noteOf(event *sessionstore.Event) (note, bool) {
	var n note
	data := event.Metadata[NoteKey]
	if data == nil {
		return n, false
	}
	err := json.Unmarshal(data, &n)
	return n, err == nil
}

// repairOf finds the note's spans among the events before it. One may have left the window, wholly or in part.
func (n note) repairOf(before []*sessionstore.Event) Repair {
	repair := Repair{Limit: n.Limit, Summary: n.Summary}
	for _, noted := range n.Spans[:min(len(n.Spans), maxSpans)] {
		s := span{From: seqOf(before, noted.From), To: seqOf(before, noted.To), Form: min(noted.Form, hidden)}
		if s.To == 0 {
			continue
		}
		s.From = max(s.From, before[0].Seq)
		repair.Spans = append(repair.Spans, s)
	}
	return repair
}

// seqOf returns 0 for an event that is not there.
func seqOf(events []*sessionstore.Event, id string) int64 {
	for _, event := range slices.Backward(events) {
		if event.ID == id {
			return event.Seq
		}
	}
	return 0
}

func idAt(events []*sessionstore.Event, seq int64) string {
	for _, event := range events {
		if event.Seq == seq {
			return event.ID
		}
	}
	return ""
}
