package scripted

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// A partialArg is one value of a streamed call, or a piece of a string. It has one of the four values.
type partialArg struct {
	Path   string      `json:"jsonPath"`
	String *string     `json:"stringValue,omitempty"`
	Number json.Number `json:"numberValue,omitempty"`
	Bool   *bool       `json:"boolValue,omitempty"`
	// Null is written as null, as protobuf's JSON has it.
	Null         json.RawMessage `json:"nullValue,omitempty"`
	WillContinue bool            `json:"willContinue,omitempty"`
}

// callInPieces lays a call out as Vertex AI streams it: the name with the signature,
// a part for each partial argument, and an empty call that closes it.
func callInPieces(whole wirePart) []wirePart {
	var args map[string]any
	if err := decodeJSON([]byte(toJSON(whole.Call.Args)), &args); err != nil {
		return []wirePart{whole} // The arguments are not JSON. Encoding the reply reports that.
	}
	if len(args) == 0 {
		return []wirePart{whole}
	}
	opening := &wireCall{ID: whole.Call.ID, Name: whole.Call.Name, WillContinue: true}
	parts := []wirePart{{Call: opening, Signature: whole.Signature}}
	for _, arg := range partialArgs("$", args) {
		parts = append(parts, wirePart{Call: &wireCall{PartialArgs: []partialArg{arg}, WillContinue: true}})
	}
	return append(parts, wirePart{Call: &wireCall{}})
}

var plainKey = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// partialArgs lists the values under a JSON path. The format has no way to give an empty list or object.
func partialArgs(path string, value any) []partialArg {
	var args []partialArg
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			step := "[" + toJSON(key) + "]"
			if plainKey.MatchString(key) {
				step = "." + key
			}
			args = append(args, partialArgs(path+step, value[key])...)
		}
	case []any:
		for i, item := range value {
			args = append(args, partialArgs(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	case string:
		for _, piece := range splitText(value) {
			args = append(args, partialArg{Path: path, String: &piece, WillContinue: true})
		}
		args = append(args, partialArg{Path: path, String: new("")})
	case json.Number:
		args = append(args, partialArg{Path: path, Number: value})
	case bool:
		args = append(args, partialArg{Path: path, Bool: &value})
	default:
		args = append(args, partialArg{Path: path, Null: json.RawMessage("null")})
	}
	return args
}
