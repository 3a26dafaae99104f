package openai

import (
	"net/url"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/provider"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/record"
)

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

// originOf is a digest, since a session's user can read its notes.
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
	part.PartMetadata = object{provider.OpenAIKey: stored}
	return nil
}

// noteOf returns a part's note if it is from this origin, or else an empty one.
func noteOf(part *genai.Part, origin string) note {
	stored, _ := part.PartMetadata[provider.OpenAIKey].(object)
	var n note
	if stored["origin"] != origin || jsonx.Convert(stored, &n) != nil {
		return note{}
	}
	return n
}

// messageNote returns the note of a whole reply, with its spans made text again.
func messageNote(content *genai.Content, origin string) note {
	for _, part := range content.Parts {
		if part == nil {
			continue
		}
		n := noteOf(part, origin)
		if n.Message == nil && n.Thinking == nil {
			continue
		}
		if !fillSpans(n.Message, part.Text) || !fillSpans(n.Thinking, part.Text) {
			return note{}
		}
		return n
	}
	return note{}
}

const (
	// spanKey marks an object that stands for a stretch of the part's text.
	spanKey = provider.MetadataPrefix + "span"
	// Shorter text is stored as it is.
	minSpanLength = 32
	// maxSpanGap allows for what a server puts between the pieces of a thought.
	maxSpanGap = 8
)

type span struct {
	Start int `json:"start"`
	End   int `json:"end"`
	// Of is the length of the whole text. It shows if something has since changed that.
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

// A spanFinder reads through a thought once, since its pieces come in order.
type spanFinder struct {
	thought string
	read    int
}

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

func (f *spanFinder) find(text string) any {
	rest := f.thought[f.read:]
	gap := strings.Index(rest[:min(len(rest), len(text)+maxSpanGap)], text)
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

// fillSpans puts the text back, and reports whether all the spans fit the thought.
func fillSpans(fields object, thought string) bool {
	fits := true
	var fill func(value any) any
	fill = func(value any) any {
		switch value := value.(type) {
		case []any:
			for i, item := range value {
				value[i] = fill(item)
			}
		case object:
			if stored, isSpan := value[spanKey]; isSpan {
				text, ok := spanText(stored, thought)
				fits = fits && ok
				return text
			}
			for name, field := range value {
				value[name] = fill(field)
			}
		}
		return value
	}
	fill(fields)
	return fits
}

func spanText(stored any, thought string) (text string, fits bool) {
	var s span
	if err := jsonx.Convert(stored, &s); err != nil {
		return "", false
	}
	if s.Of != len(thought) || s.Start < 0 || s.Start > s.End || s.End > s.Of {
		return "", false
	}
	return thought[s.Start:s.End], true
}
