// Package jsonx reads and writes JSON without changing it: numbers keep their
// digits and text is not escaped for HTML. It also measures JSON without decoding
// it, and decodes the looser JSON that ADK's runtimes write.
package jsonx

import (
	"bytes"
	"encoding/json"
)

// Marshal is json.Marshal without HTML escapes.
func Marshal(v any) ([]byte, error) {
	var out []byte
	err := Lend(v, func(data []byte) { out = bytes.Clone(data) })
	return out, err
}

// MarshalIndented is Marshal for a file that people read. It ends with a line break.
func MarshalIndented(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(v)
	return out.Bytes(), err
}

// Lend encodes v as Marshal does, and passes the result to use, which must not keep it. That saves a copy.
func Lend(v any, use func([]byte)) error {
	encoder := json.NewEncoder(borrower(use))
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// A borrower is a writer that passes each encoded value to a function. It relies on
// a json.Encoder writing a whole value in one call, with a newline after it.
type borrower func([]byte)

func (use borrower) Write(line []byte) (int, error) {
	use(line[:len(line)-1])
	return len(line), nil
}

// largeBytes is the size above which Unmarshal scans its input first, in order to save a copy.
const largeBytes = 64 << 10

// Unmarshal is json.Unmarshal with json.Number in place of float64.
func Unmarshal(data []byte, v any) error {
	// Only a Decoder can keep numbers, but it copies its input into a buffer that grows by
	// doubling. So do without one for a large input that has no numbers.
	if len(data) > largeBytes && !Count(data).hasNumber {
		return json.Unmarshal(data, v)
	}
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
	counts := Count(data)
	return counts.Depth, counts.Values
}

// Counts describe some JSON. Values is an estimate, and includes the Objects.
type Counts struct {
	Depth, Values, Objects, Keys int
	// SecondLevelKeys counts the keys of the objects that are directly inside the outermost value.
	SecondLevelKeys int
	hasNumber       bool
}

// Count looks through JSON without decoding it.
func Count(data []byte) Counts {
	var counts Counts
	depth := 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			i = endOfString(data, i)
		case c == '[' || c == '{':
			depth++
			counts.Depth = max(counts.Depth, depth)
			counts.Values++
			if c == '{' {
				counts.Objects++
			}
		case c == ']' || c == '}':
			depth--
		case c == ',':
			counts.Values++
		case c == ':':
			counts.Keys++
			if depth == 2 {
				counts.SecondLevelKeys++
			}
		case '0' <= c && c <= '9':
			counts.hasNumber = true
		}
	}
	return counts
}

// endOfString returns the index of the quote that closes the one at start, or the data's length.
func endOfString(data []byte, start int) int {
	from := start + 1
	for {
		length := bytes.IndexByte(data[from:], '"')
		if length < 0 {
			return len(data)
		}
		quote := from + length
		// An odd number of backslashes escapes the quote.
		backslashes := 0
		for data[quote-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return quote
		}
		from = quote + 1
	}
}
