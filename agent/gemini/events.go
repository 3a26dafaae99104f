package gemini

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file reads a stream of server-sent events before the SDK does, to limit each event's size and to tidy its form.

// An eventReader rewrites server-sent events into the one form that the SDK reads:
// a data line with a JSON object, then a blank line. The SDK takes anything else, even a comment, for an error.
type eventReader struct {
	source   *bufio.Reader
	exchange *exchange
	// ready is what is left of the event that is being handed over.
	ready []byte
	// afterCR means that the last line ended in CR, so an LF that follows belongs to it.
	afterCR bool
}

func (r *eventReader) Read(into []byte) (int, error) {
	for len(r.ready) == 0 {
		event, err := r.readEvent()
		if err != nil {
			return 0, err
		}
		r.ready = event.forSDK()
		if len(r.ready) > 0 {
			r.exchange.pendingBytes = 0
		}
	}
	n := copy(into, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// readEvent reads up to a blank line. The last event of a stream may lack one.
func (r *eventReader) readEvent() (*event, error) {
	var gathered event
	for {
		line, err := r.readLine()
		gathered.add(line)
		hasContent := len(gathered.data) > 0 || len(gathered.bare) > 0
		if errors.Is(err, io.EOF) && hasContent {
			return &gathered, nil
		}
		if err != nil {
			return nil, err
		}
		if len(line) == 0 {
			return &gathered, nil
		}
	}
}

// readLine reads up to a CR, an LF or both. It does not wait to see whether an LF follows a CR.
func (r *eventReader) readLine() ([]byte, error) {
	var line []byte
	for {
		if r.exchange.overflowed() {
			return nil, modelrules.ErrReplyTooLarge
		}
		next, err := r.source.ReadByte()
		if err != nil {
			return line, err
		}
		r.exchange.pendingBytes++
		endsCRLF := r.afterCR && next == '\n'
		r.afterCR = next == '\r'
		switch {
		case endsCRLF:
			// The CR has already ended the line.
		case next == '\r' || next == '\n':
			return line, nil
		default:
			line = append(line, next)
		}
	}
}

// An event is one server-sent event, as far as it has been read.
type event struct {
	data []byte
	// bare holds the lines that are not a known field. Google may end a stream with an error as plain JSON.
	bare    []byte
	isError bool
}

func (e *event) add(line []byte) {
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "", "id", "retry":
		// Comments and these fields are ignored.
	case "event":
		e.isError = string(bytes.TrimSpace(value)) == "error"
	case "data":
		// Join the lines with a space, which means the same in JSON as the line break did.
		e.data = append(e.data, value...)
		e.data = append(e.data, ' ')
	default:
		e.bare = append(e.bare, line...)
	}
}

// forSDK returns the event as the SDK reads it, or nil for a keep-alive or a marker such as [DONE].
func (e *event) forSDK() []byte {
	data := bytes.TrimSpace(e.data)
	if len(data) == 0 {
		data = bytes.TrimSpace(e.bare)
	}
	isObject := bytes.HasPrefix(data, []byte("{"))
	if !isObject && !e.isError {
		return nil
	}
	if bytes.Contains(data, []byte(`"partialArgs"`)) {
		data = nullArgument.ReplaceAll(data, []byte(`"nullValue":"NULL_VALUE"`))
	}
	return bytes.Join([][]byte{[]byte("data:"), data, []byte("\n\n")}, nil)
}

// nullArgument is how protobuf writes a streamed null. The SDK would decode it as an empty string.
var nullArgument = regexp.MustCompile(`"nullValue"\s*:\s*null`)
