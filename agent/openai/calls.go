package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
)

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
	piece := callPiece{index: string(index), id: childText(fields, "id"), name: childText(function, "name"), fields: fields}
	switch arguments := function["arguments"].(type) {
	case nil:
	case string:
		piece.arguments = arguments
	default:
		// It was read from JSON, so it can be written.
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
func (c *madeCalls) addWhole(piece callPiece) { c.extend(c.begin(piece), piece) }

func (c *madeCalls) addStreamed(piece callPiece) {
	call := c.candidate(piece)
	if call == nil || c.startsAnother(call, piece) {
		call = c.begin(piece)
	}
	c.extend(call, piece)
}

// candidate returns the call that a piece would be more of, or nil.
func (c *madeCalls) candidate(piece callPiece) *madeCall {
	if call := c.byID[piece.id]; call != nil && (piece.index == "" || piece.index == call.index) {
		return call
	}
	if piece.index != "" {
		return c.byIndex[piece.index]
	}
	if len(c.calls) > 0 {
		return c.calls[len(c.calls)-1]
	}
	return nil
}

func (c *madeCalls) startsAnother(call *madeCall, piece callPiece) bool {
	if piece.name == "" || call.name == "" {
		return false
	}
	opensArguments := piece.arguments == "" || strings.HasPrefix(piece.arguments, "{")
	_, nameIsWhole := c.offered[call.name]
	switch {
	case call.arguments.isWhole():
		return true
	case piece.id != "" && call.id != "" && piece.id != call.id:
		return opensArguments || piece.name != call.name
	default:
		return piece.name != call.name && (nameIsWhole || call.arguments.Len() > 0)
	}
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

// dropEchoes drops what only repeated a streamed call, so that no tool runs twice for it.
func (c *madeCalls) dropEchoes() {
	var kept []*madeCall
	for _, call := range c.calls {
		last := len(kept) - 1
		switch {
		case last < 0 || !call.mayRepeat(kept[last]):
			kept = append(kept, call)
		case strings.TrimSpace(call.arguments.String()) == "":
			// Only the name came again.
		case call.id != "" && call.arguments.String() == kept[last].arguments.String():
			// The whole call came again.
		case call.id != "" && kept[last].arguments.String() == "{}":
			// The first was only its opening.
			kept[last].arguments = jsonText{}
			kept[last].arguments.add(call.arguments.String())
		default:
			kept = append(kept, call)
		}
	}
	c.calls = kept
}

func (c *madeCall) mayRepeat(earlier *madeCall) bool {
	return c.index == earlier.index && c.name == earlier.name && (c.id == "" || c.id == earlier.id)
}

// args reads the arguments. Some models write them as a string that holds the JSON.
func (c *madeCall) args() (object, error) {
	text := cmp.Or(strings.TrimSpace(c.arguments.String()), "{}")
	var inner string
	if json.Unmarshal([]byte(text), &inner) == nil {
		text = cmp.Or(inner, "{}")
	}
	var args object
	if c.name == "" || !json.Valid([]byte(text)) || jsonx.Unmarshal([]byte(text), &args) != nil {
		return nil, fmt.Errorf("the model's call of %q lacks a name, or arguments that are a JSON object", c.name)
	}
	return args, nil
}

// A jsonText is JSON that arrives in pieces. It knows where it stands without reading itself again.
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
		case c == '{':
			t.depth++
			t.opened = true
		case c == '}':
			t.depth--
		}
	}
}

func (t *jsonText) isWhole() bool { return t.opened && t.depth == 0 }
