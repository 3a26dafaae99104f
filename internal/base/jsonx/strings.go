package jsonx

import (
	"bytes"
	"encoding/json"
)

// EditStrings returns valid JSON with each string that is no key passed through edit. All else keeps its place and its spelling.
func EditStrings(data []byte, edit func(string) string) []byte {
	var out []byte
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(out, data...)
		}
		end := min(endOfString(data, start)+1, len(data))
		quoted := data[start:end]
		isKey := bytes.HasPrefix(bytes.TrimSpace(data[end:]), []byte(":"))
		if !isKey {
			quoted = editString(quoted, edit)
		}
		out = append(append(out, data[:start]...), quoted...)
		data = data[end:]
	}
}

func editString(quoted []byte, edit func(string) string) []byte {
	var text string
	if err := json.Unmarshal(quoted, &text); err != nil {
		return quoted
	}
	edited := edit(text)
	if edited == text {
		return quoted
	}
	requoted, _ := Marshal(edited) // A string always encodes.
	return requoted
}
