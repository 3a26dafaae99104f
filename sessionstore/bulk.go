package sessionstore

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// bulkBytes is the size from which a part's text or file is worth setting aside.
const bulkBytes = 4 << 10

// A splitBody is a large event's body with its long texts and files set aside.
// JSON would give those back unchanged, so a copy of the event need not decode them.
type splitBody struct {
	rest []byte
	bulk []bulkPart
	// lent says that the files stay as they are for as long as a copy is in use, so that it may share them.
	lent bool
}

// A bulkPart is what was taken out of one of the content's parts.
type bulkPart struct {
	index int
	text  string
	file  []byte
}

// splitBodyOf returns nil if the event has nothing to set aside.
func splitBodyOf(event Event) (*splitBody, error) {
	parts := slices.Clone(event.parts())
	var bulk []bulkPart
	for i, original := range parts {
		// JSON replaces what is not UTF-8.
		hasText := len(original.Text) >= bulkBytes && utf8.ValidString(original.Text)
		hasFile := original.InlineData != nil && len(original.InlineData.Data) >= bulkBytes
		if !hasText && !hasFile {
			continue
		}
		part, taken := *original, bulkPart{index: i}
		if hasText {
			taken.text, part.Text = part.Text, ""
		}
		if hasFile {
			file := *part.InlineData
			taken.file, file.Data = file.Data, nil
			part.InlineData = &file
		}
		parts[i] = &part
		bulk = append(bulk, taken)
	}
	if len(bulk) == 0 {
		return nil, nil
	}
	event.Content = &genai.Content{Role: event.Content.Role, Parts: parts}
	rest, err := jsonx.Marshal(eventBody{eventFields(event), event.foreign})
	return &splitBody{rest: rest, bulk: bulk}, err
}

// decode returns what decoding the whole body would.
func (s *splitBody) decode() (*eventBody, error) {
	body := new(eventBody)
	if err := jsonx.Unmarshal(s.rest, body); err != nil {
		return nil, err
	}
	for _, taken := range s.bulk {
		part := body.Content.Parts[taken.index]
		if taken.text != "" {
			part.Text = taken.text
		}
		switch {
		case taken.file == nil:
		case s.lent:
			part.InlineData.Data = taken.file
		default:
			part.InlineData.Data = slices.Clone(taken.file)
		}
	}
	return body, nil
}
