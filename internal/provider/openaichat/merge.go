package openaichat

import (
	"encoding/json"
	"slices"
	"strings"
)

// This file merges the server's own fields across the chunks of a stream, so that they can be stored and sent back whole.

var (
	// textKeys hold the text of a piece of thinking, at any depth.
	textKeys = []string{"reasoning_content", "reasoning", "thinking", "text", "summary"}
	// labelKeys say what a thing is. Their values come whole, so a later one replaces an earlier one.
	labelKeys = []string{"type", "id", "format"}
)

// valueCost is counted for each value that is kept, so that an endless stream of empty values also reaches the limit.
const valueCost = 64

// A merger puts together the fields that a server adds to a stream, without knowing what they mean.
// In the objects that it fills, each string is a *strings.Builder until they are finished.
type merger struct {
	// size is about how many bytes it has kept.
	size int
}

// mergeExtras merges the fields of a piece that are set and are not standard.
func (m *merger) mergeExtras(into, piece object, standard []string) {
	for name, value := range piece {
		if isSet(name, value) && !slices.Contains(standard, name) {
			m.mergeField(into, name, value)
		}
	}
}

// isSet reports whether a field has a value that is worth keeping.
func isSet(name string, value any) bool {
	switch value := value.(type) {
	case string:
		// DeepSeek wants this back even if it is empty.
		return value != "" || name == "reasoning_content"
	case []any:
		return len(value) > 0
	}
	return value != nil
}

func (m *merger) mergeObject(into, piece object) {
	for name, value := range piece {
		m.mergeField(into, name, value)
	}
}

// mergeField merges a value into one field. A null does not replace an earlier value.
func (m *merger) mergeField(into object, name string, value any) {
	earlier, known := into[name]
	if !known {
		m.size += len(name) + valueCost
	}
	if value != nil || !known {
		into[name] = m.merge(name, earlier, value)
	}
}

// merge returns what an earlier value and the next piece of it come to. Strings, lists and objects grow. Any other value is replaced.
func (m *merger) merge(name string, earlier, value any) any {
	switch value := value.(type) {
	case string:
		text, _ := earlier.(*strings.Builder)
		return m.mergeText(name, text, value)
	case []any:
		list, _ := earlier.([]any)
		return m.mergeList(list, value)
	case object:
		fields, ok := earlier.(object)
		if !ok {
			fields = object{}
		}
		m.mergeObject(fields, value)
		return fields
	case json.Number:
		if value != earlier {
			m.size += len(value)
		}
	}
	return value
}

// mergeText adds a piece to a string. A piece that repeats the whole string is ignored, unless the string is thinking.
func (m *merger) mergeText(name string, text *strings.Builder, piece string) *strings.Builder {
	if text == nil {
		text = &strings.Builder{}
	}
	repeated := !slices.Contains(textKeys, name) && text.String() == piece
	if repeated || piece == "" {
		return text
	}
	if slices.Contains(labelKeys, name) {
		text.Reset()
	}
	text.WriteString(piece)
	m.size += len(piece)
	return text
}

// mergeList appends items to a list. The first may instead continue the list's last item.
func (m *merger) mergeList(list, items []any) []any {
	if list == nil {
		list = []any{}
	}
	for i, item := range items {
		last := len(list) - 1
		if i == 0 && last >= 0 && continues(list[last], item) {
			list[last] = m.merge("", list[last], item)
			continue
		}
		added := m.merge("", nil, item)
		list = append(list, added)
		m.size += valueCost
	}
	return list
}

// continues reports whether an item is more of the same block of text. A signature ends a block.
func continues(earlier, item any) bool {
	block, _ := earlier.(object)
	piece, _ := item.(object)
	kind := childText(piece, "type")
	isText := kind == "text" || kind == "reasoning.text" || kind == "reasoning.summary"
	if !isText || finished(block["type"]) != kind {
		return false
	}

	blockIndex, _ := block["index"].(json.Number)
	pieceIndex, _ := piece["index"].(json.Number)
	if pieceIndex != "" && pieceIndex != blockIndex {
		return false
	}

	signature, _ := finished(block["signature"]).(string)
	addsTextAfterSignature := signature != "" && childText(piece, "text") != ""
	return !addsTextAfterSignature
}

// finished returns a merged value as plain JSON values.
func finished(value any) any {
	switch value := value.(type) {
	case *strings.Builder:
		return value.String()
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = finished(item)
		}
		return list
	case object:
		return finishedObject(value)
	}
	return value
}

func finishedObject(merged object) object {
	fields := object{}
	for name, value := range merged {
		fields[name] = finished(value)
	}
	return fields
}
