package openaichat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file puts together the calls of a reply, which a stream sends in pieces.

// A callPiece is one item of tool_calls: a whole call, or in a stream any part of one.
type callPiece struct {
	// index is empty if the server gave none.
	index               string
	id, name, arguments string
	fields              object
}

func callPieceOf(item any) callPiece {
	fields, _ := item.(object)
	function := childObject(fields, "function")
	index, _ := fields["index"].(json.Number)
	piece := callPiece{
		index:  string(index),
		id:     childText(fields, "id"),
		name:   childText(function, "name"),
		fields: fields,
	}
	switch arguments := function["arguments"].(type) {
	case nil:
	case string:
		piece.arguments = arguments
	default:
		// The arguments came as a value, not as text. Encoding cannot fail, since they were read from JSON.
		text, _ := jsonx.Marshal(arguments)
		piece.arguments = string(text)
	}
	return piece
}

// A madeCall is a call as far as it has arrived.
type madeCall struct {
	index, id, name string
	arguments       jsonText
	extras          object
}

// madeCalls puts calls together. Servers repeat or leave out each of index, id
// and name, so no one of them can be trusted to say where a call begins.
type madeCalls struct {
	calls   []*madeCall
	byID    map[string]*madeCall
	byIndex map[string]*madeCall
	// offered maps the names that were sent to the tools' own.
	offered map[string]string
	merger  *merger
	size    int
}

// addWhole adds an item of a reply that was not streamed.
func (c *madeCalls) addWhole(piece callPiece) {
	call := c.begin(piece)
	c.extend(call, piece)
}

// addStreamed adds a piece to the call that it continues, or else begins a call with it.
func (c *madeCalls) addStreamed(piece callPiece) {
	call := c.candidate(piece)
	if call == nil || c.startsAnother(call, piece) {
		call = c.begin(piece)
	}
	c.extend(call, piece)
}

// candidate returns the call that a piece may continue, or nil. It goes by the id, then by the index, and otherwise takes the last call.
func (c *madeCalls) candidate(piece callPiece) *madeCall {
	if call := c.byID[piece.id]; call != nil {
		indexFits := piece.index == "" || piece.index == call.index
		if indexFits {
			return call
		}
	}
	if piece.index != "" {
		return c.byIndex[piece.index]
	}
	if len(c.calls) > 0 {
		return c.calls[len(c.calls)-1]
	}
	return nil
}

// startsAnother reports whether a piece begins a new call, though its id or its index points to this one.
func (c *madeCalls) startsAnother(call *madeCall, piece callPiece) bool {
	if piece.name == "" || call.name == "" {
		return false
	}
	if call.arguments.isWhole() {
		return true
	}
	otherName := piece.name != call.name
	otherID := piece.id != "" && call.id != "" && piece.id != call.id
	if otherID {
		opensArguments := piece.arguments == "" || strings.HasPrefix(piece.arguments, "{")
		return opensArguments || otherName
	}
	// Another name may be the rest of this call's name, unless that is already whole.
	_, namesATool := c.offered[call.name]
	nameIsWhole := namesATool || call.arguments.Len() > 0
	return otherName && nameIsWhole
}

func (c *madeCalls) begin(piece callPiece) *madeCall {
	call := &madeCall{index: piece.index, extras: object{}}
	c.calls = append(c.calls, call)
	c.byIndex[piece.index] = call
	c.size += 4*valueCost + len(piece.index)
	return call
}

// maxNameLength is far more than any tool's name.
const maxNameLength = 1024

// extend adds what a piece brings to a call. Even the name may come in pieces.
func (c *madeCalls) extend(call *madeCall, piece callPiece) {
	if call.id == "" && piece.id != "" {
		call.id = piece.id
		c.byID[piece.id] = call
		c.size += len(piece.id)
	}
	if piece.name != call.name && len(call.name) < maxNameLength {
		call.name += piece.name
		c.size += len(piece.name)
	}
	// Some servers open a call with empty arguments, and then send the real ones.
	if call.arguments.String() == "{}" && strings.HasPrefix(piece.arguments, "{") {
		call.arguments = jsonText{}
	}
	call.arguments.add(piece.arguments)
	c.size += len(piece.arguments)
	c.merger.mergeExtras(call.extras, piece.fields, standardCallFields)
}

// dropEchoes drops each streamed call that only repeats the one before it, so that no tool runs twice.
func (c *madeCalls) dropEchoes() {
	var kept []*madeCall
	for _, call := range c.calls {
		if len(kept) == 0 {
			kept = append(kept, call)
			continue
		}
		previous := kept[len(kept)-1]
		arguments := call.arguments.String()
		switch {
		case !call.mayRepeat(previous):
			kept = append(kept, call)
		case strings.TrimSpace(arguments) == "":
			// Only the name came again.
		case call.id != "" && arguments == previous.arguments.String():
			// The whole call came again.
		case call.id != "" && previous.arguments.String() == "{}":
			// The previous one was only the opening of this call, so it takes these arguments.
			previous.arguments = jsonText{}
			previous.arguments.add(arguments)
		default:
			kept = append(kept, call)
		}
	}
	c.calls = kept
}

// mayRepeat reports whether a call has an earlier one's index and name, and no id that sets it apart.
func (c *madeCall) mayRepeat(earlier *madeCall) bool {
	hasOtherID := c.id != "" && c.id != earlier.id
	return c.index == earlier.index && c.name == earlier.name && !hasOtherID
}

// args decodes the call's arguments. It returns an error if they are not an object, or if the call has no name.
func (c *madeCall) args() (object, error) {
	text := c.argumentsJSON()
	if c.name == "" || !json.Valid(text) {
		return nil, c.malformedError()
	}
	var args object
	if err := jsonx.Unmarshal(text, &args); err != nil {
		return nil, c.malformedError()
	}
	return args, nil
}

// argumentsJSON returns the JSON of the arguments, or "{}" if there are none.
// Some models wrap that JSON in a string, which this unwraps.
func (c *madeCall) argumentsJSON() []byte {
	text := strings.TrimSpace(c.arguments.String())
	var inner string
	if err := json.Unmarshal([]byte(text), &inner); err == nil {
		text = inner
	}
	return []byte(cmp.Or(text, "{}"))
}

func (c *madeCall) malformedError() error {
	return fmt.Errorf("the model's call of %q lacks a name, or arguments that are a JSON object", c.name)
}

// A jsonText is JSON that arrives in pieces. It tracks its braces and strings as
// they come, so that it can tell when it is whole without reading itself again.
type jsonText struct {
	strings.Builder
	depth                     int
	opened, inString, escaped bool
}

func (t *jsonText) add(piece string) {
	t.WriteString(piece)
	for _, c := range []byte(piece) {
		switch {
		case t.escaped:
			t.escaped = false
		case c == '\\':
			t.escaped = true
		case c == '"':
			t.inString = !t.inString
		case t.inString:
			// A brace in a string is only text.
		case c == '{':
			t.depth++
			t.opened = true
		case c == '}':
			t.depth--
		}
	}
}

func (t *jsonText) isWhole() bool { return t.opened && t.depth == 0 }
