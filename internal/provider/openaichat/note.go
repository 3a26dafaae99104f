package openaichat

import (
	"net/url"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file stores what a server attached to a reply, and reads it back for later requests. Where that
// repeats the reply's thinking, it stores a span of the thinking in place of a second copy.

// A note is what a server attached to its reply, and may want back. It is stored
// in a part's metadata. Each call has one, and the message's is on the first part.
type note struct {
	// Origin says which server and model it goes back to.
	Origin string `json:"origin"`
	// ID is the call's id as the server gave it, and Call the call's other fields.
	ID   string `json:"id,omitempty"`
	Call object `json:"call,omitempty"`
	// Message holds the message's other fields, and Thinking the thinking part of its content.
	// Text in them that the part itself holds is stored as a span.
	Message  object `json:"message,omitempty"`
	Thinking object `json:"thinking,omitempty"`
}

// originOf identifies a model on a server. It returns a digest and not the address, since a session's user can read the notes.
func originOf(server *url.URL, model string) string {
	const length = 16
	address := strings.ToLower(server.Host) + strings.TrimRight(server.Path, "/")
	return record.Digest([]byte(address + "\n" + model))[:length]
}

// attachTo stores the note as plain JSON values, which is how a store gives it back.
func (n note) attachTo(part *genai.Part) error {
	var stored object
	if err := jsonx.Convert(n, &stored); err != nil {
		return err
	}
	part.PartMetadata = object{modelrules.OpenAIKey: stored}
	return nil
}

// noteOf returns a part's note if it is from this origin, or else an empty one.
func noteOf(part *genai.Part, origin string) note {
	stored, _ := part.PartMetadata[modelrules.OpenAIKey].(object)
	if stored["origin"] != origin {
		return note{}
	}
	var n note
	if err := jsonx.Convert(stored, &n); err != nil {
		return note{}
	}
	return n
}

// messageNote returns the note of a whole reply, with text in place of its spans.
// It returns an empty note if a span no longer fits the part's text.
func messageNote(content *genai.Content, origin string) note {
	for _, part := range content.Parts {
		if part == nil {
			continue
		}
		n := noteOf(part, origin)
		if n.Message == nil && n.Thinking == nil {
			continue
		}
		filler := &spanFiller{thought: part.Text}
		filler.fill(n.Message)
		filler.fill(n.Thinking)
		if filler.failed {
			return note{}
		}
		return n
	}
	return note{}
}

const (
	// spanKey marks an object that stands for a stretch of the part's text.
	spanKey = modelrules.MetadataPrefix + "span"
	// minSpanLength is the shortest text that becomes a span. Shorter text is stored as it is.
	minSpanLength = 32
	// maxSpanGap allows for what a server puts between the pieces of a thought.
	maxSpanGap = 8
)

// A span is a stretch of a part's text, in bytes.
type span struct {
	Start int `json:"start"`
	End   int `json:"end"`
	// Of is the length of the whole text. If the length differs when the span is read, the text has been changed.
	Of int `json:"of"`
}

// withSpans replaces, in each field, the text that repeats the thought.
func withSpans(fields object, thought string) object {
	for name, value := range fields {
		finder := &spanFinder{thought: thought}
		fields[name] = finder.replace(value)
	}
	return fields
}

// A spanFinder finds the pieces of a thought in it. It reads the thought only once, since the pieces come in order.
type spanFinder struct {
	thought string
	// read is where the last piece that was found ends.
	read int
}

// replace puts spans in place of the thinking within a value, and returns the value.
func (f *spanFinder) replace(value any) any {
	switch value := value.(type) {
	case string:
		return f.find(value)
	case []any:
		for i, item := range value {
			value[i] = f.replace(item)
		}
	case object:
		for _, name := range textKeys {
			if field, ok := value[name]; ok {
				value[name] = f.replace(field)
			}
		}
	}
	return value
}

// find returns a span if the text comes next in the thought and is long enough. Otherwise it returns the text.
func (f *spanFinder) find(text string) any {
	rest := f.thought[f.read:]
	searched := min(len(rest), len(text)+maxSpanGap)
	gap := strings.Index(rest[:searched], text)
	if gap < 0 {
		return text
	}
	start := f.read + gap
	f.read = start + len(text)
	if len(text) < minSpanLength {
		return text
	}
	return object{spanKey: span{Start: start, End: f.read, Of: len(f.thought)}}
}

// A spanFiller puts the text of a thought back in place of its spans.
type spanFiller struct {
	thought string
	// failed says that some span did not fit the thought.
	failed bool
}

// fill replaces the spans within a value, in place, and returns the value.
func (f *spanFiller) fill(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = f.fill(item)
		}
	case object:
		if stored, isSpan := value[spanKey]; isSpan {
			text, fits := spanText(stored, f.thought)
			if !fits {
				f.failed = true
			}
			return text
		}
		for name, field := range value {
			value[name] = f.fill(field)
		}
	}
	return value
}

func spanText(stored any, thought string) (text string, fits bool) {
	var s span
	if err := jsonx.Convert(stored, &s); err != nil {
		return "", false
	}
	inRange := 0 <= s.Start && s.Start <= s.End && s.End <= s.Of
	if s.Of != len(thought) || !inRange {
		return "", false
	}
	return thought[s.Start:s.End], true
}
