package openaichat

import (
	"strings"
	"unicode"
)

// This file finds a model's thinking, which comes in a field of its own or between tags at the start of the text.

// thoughtIn returns the text of a field that holds thinking: a string, or a list of parts.
func thoughtIn(value any) string {
	var text strings.Builder
	switch value := value.(type) {
	case string:
		return value
	case []any:
		for _, item := range value {
			text.WriteString(thoughtIn(item))
		}
	case object:
		for _, name := range textKeys {
			text.WriteString(thoughtIn(value[name]))
		}
	}
	return text.String()
}

// A tagSplitter separates the thinking at the start of a text from the answer, however the text is cut into pieces.
// A tag later in the answer is only text.
type tagSplitter struct {
	state splitState
	// space is the white space that the text began with.
	space strings.Builder
	// held is the end of the text so far, if it may be the start of a tag.
	held string
	// closingTag ends the thinking.
	closingTag string
}

type splitState int

const (
	atStart splitState = iota
	inThought
	afterThought
	inAnswer
)

// split takes the next piece, and returns the text that is now known to be thought, and known to be answer.
func (s *tagSplitter) split(piece string) (thought, answer string) {
	piece = s.held + piece
	s.held = ""
	if s.state == atStart {
		piece = s.readStart(piece)
	}
	if s.state == inThought {
		thought, piece = s.readThought(piece)
	}
	if s.state == afterThought {
		piece = strings.TrimLeftFunc(piece, unicode.IsSpace)
		if piece != "" {
			s.state = inAnswer
		}
	}
	return thought, piece
}

// readStart looks for an opening tag, and returns the text that is left to read.
func (s *tagSplitter) readStart(piece string) string {
	text := strings.TrimLeftFunc(piece, unicode.IsSpace)
	s.space.WriteString(piece[:len(piece)-len(text)])
	for _, tag := range thoughtTags {
		if rest, opens := strings.CutPrefix(text, tag.open); opens {
			s.state = inThought
			s.closingTag = tag.close
			return rest
		}
		if strings.HasPrefix(tag.open, text) {
			s.held = text
			return ""
		}
	}
	s.state = inAnswer
	return s.space.String() + text
}

// readThought returns the thinking up to the closing tag, and the text after that tag if it has come.
func (s *tagSplitter) readThought(piece string) (thought, rest string) {
	thought, rest, closed := strings.Cut(piece, s.closingTag)
	if closed {
		s.state = afterThought
		return thought, rest
	}
	// Hold back the longest end of the piece that could be the start of the closing tag.
	longest := min(len(piece), len(s.closingTag)-1)
	for length := longest; length > 0; length-- {
		if strings.HasSuffix(piece, s.closingTag[:length]) {
			s.held = s.closingTag[:length]
			break
		}
	}
	return strings.TrimSuffix(piece, s.held), ""
}

// end returns what was held back and was no tag after all.
func (s *tagSplitter) end() (thought, answer string) {
	if s.state == inThought {
		return s.held, ""
	}
	return "", s.held
}
