// Package jsonx reads and writes JSON without changing it: numbers keep their
// digits and text is not escaped for HTML.
package jsonx

import (
	"bytes"
	"encoding/json"
)

// Marshal is json.Marshal without HTML escapes.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return out.Bytes()[:out.Len()-1], nil
}

// Unmarshal is json.Unmarshal with json.Number in place of float64.
func Unmarshal(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(v)
}

// Convert copies from into to through JSON.
func Convert(from, to any) error {
	data, err := Marshal(from)
	if err != nil {
		return err
	}
	return Unmarshal(data, to)
}

// Depth returns how deeply the arrays and objects of valid JSON nest.
func Depth(data []byte) int {
	deepest, _ := Measure(data)
	return deepest
}

// Measure returns the Depth of JSON, and about how many values it has.
func Measure(data []byte) (deepest, values int) {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			depth++
			deepest, values = max(deepest, depth), values+1
		case c == ']' || c == '}':
			depth--
		case c == ',':
			values++
		}
	}
	return deepest, values
}
