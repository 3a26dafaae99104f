package gemini

import (
	"encoding/json"
	"errors"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file puts together calls whose arguments are streamed, one value or piece of a string at a time.

const (
	// valueCost is what each value of a streamed call adds to the reply's size, on top of its text.
	valueCost = 64
	// maxSkippedItems bounds how far past a list's end an index may be.
	// Items can be skipped, because an empty object in a list has no value to stream.
	maxSkippedItems = 1000
)

var (
	errNamelessCall = errors.New("it has no name")
	errCutString    = errors.New("a string in its arguments was left unfinished")
	errPathClash    = errors.New("the paths of its arguments do not fit together")
)

// streamedCalls puts together the calls of a reply. With streamFunctionCallArguments, a call comes as
// one part with its name and then parts with values. It ends at the first part that does not say willContinue.
type streamedCalls struct {
	all []*streamedCall
	// current is the call that a piece with no id belongs to, or nil.
	current *streamedCall
	// open holds the unfinished calls by id.
	open map[string]*streamedCall
	// size is what the pieces have added to the reply.
	size int
	// err is the first fault in any call.
	err error
}

// A streamedCall is a call as far as it has arrived.
type streamedCall struct {
	// part is the call's first part, which becomes the whole call.
	part *genai.Part
	// args are the arguments so far. Each streamed string in them is a *streamedString until the reply is finished.
	args any
	// closed means that the last piece did not say willContinue.
	closed bool
}

// A streamedString is a string argument as far as it has arrived.
type streamedString struct {
	strings.Builder
	unfinished bool
}

// add takes in a part with a call or a piece of one. It reports whether the part begins a call.
func (s *streamedCalls) add(part *genai.Part) bool {
	piece := part.FunctionCall
	call := s.continuedBy(piece)
	begins := call == nil
	if begins && piece.Name == "" {
		// An empty call only marks the end of another.
		if len(piece.PartialArgs) > 0 || len(piece.Args) > 0 {
			s.fail(errNamelessCall)
		}
		return false
	}
	if begins {
		call = s.begin(part)
	} else {
		s.extend(call, part)
	}
	for _, arg := range piece.PartialArgs {
		s.addArgument(call, arg)
	}
	call.closed = !isSet(piece.WillContinue)
	s.track(call)
	return begins
}

// track records whether later pieces can belong to a call.
func (s *streamedCalls) track(call *streamedCall) {
	id := call.part.FunctionCall.ID
	if call.closed {
		s.current = nil
		delete(s.open, id)
		return
	}
	s.current = call
	s.open[id] = call
}

// continuedBy returns the unfinished call that a piece belongs to, or nil.
func (s *streamedCalls) continuedBy(piece *genai.FunctionCall) *streamedCall {
	if piece.ID != "" && s.open[piece.ID] != nil {
		return s.open[piece.ID]
	}
	if s.current == nil {
		return nil
	}
	current := s.current.part.FunctionCall
	otherName := piece.Name != "" && piece.Name != current.Name
	otherID := piece.ID != "" && current.ID != ""
	if otherName || otherID {
		return nil
	}
	return s.current
}

// begin starts a call from its first part.
func (s *streamedCalls) begin(part *genai.Part) *streamedCall {
	piece := part.FunctionCall
	part.FunctionCall = &genai.FunctionCall{ID: piece.ID, Name: piece.Name, Args: piece.Args}
	call := &streamedCall{part: part, args: piece.Args}
	s.all = append(s.all, call)
	if s.open == nil {
		s.open = map[string]*streamedCall{}
	}
	return call
}

// extend gives a call what its first part lacked.
func (s *streamedCalls) extend(call *streamedCall, part *genai.Part) {
	whole := call.part.FunctionCall
	piece := part.FunctionCall
	if whole.ID == "" {
		whole.ID = piece.ID
		s.size += len(piece.ID)
	}
	if !isSigned(call.part) {
		call.part.ThoughtSignature = part.ThoughtSignature
		s.size += len(part.ThoughtSignature)
	}
	// Arguments that come whole take the place of any pieces.
	if len(piece.Args) > 0 {
		call.args = piece.Args
		encoded, _ := json.Marshal(piece.Args) // This cannot fail: they were decoded from JSON.
		s.size += len(encoded)
	}
}

// addArgument puts one streamed value in a call's arguments. It does nothing once the reply is faulty or too large.
func (s *streamedCalls) addArgument(call *streamedCall, arg *genai.PartialArg) {
	if arg == nil || s.err != nil || s.size > modelrules.MaxReplyBytes {
		return
	}
	path, err := parsePath(arg.JsonPath)
	if err != nil {
		s.fail(err)
		return
	}
	call.args = s.put(call.args, path, arg)
}

// put returns node with the argument's value at the path. It makes the objects and lists on the way.
func (s *streamedCalls) put(node any, path []pathStep, arg *genai.PartialArg) any {
	if len(path) == 0 {
		return s.valueOf(arg, node)
	}
	step, rest := path[0], path[1:]
	if step.isIndex {
		return s.putInList(node, step.index, rest, arg)
	}
	return s.putInObject(node, step.key, rest, arg)
}

func (s *streamedCalls) putInList(node any, index int, rest []pathStep, arg *genai.PartialArg) any {
	list, isList := node.([]any)
	isOtherKind := node != nil && !isList
	skipsTooMany := index > len(list)+maxSkippedItems
	if isOtherKind || skipsTooMany {
		s.fail(errPathClash)
		return node
	}
	for len(list) <= index {
		list = append(list, nil)
		s.size += valueCost
	}
	list[index] = s.put(list[index], rest, arg)
	return list
}

func (s *streamedCalls) putInObject(node any, key string, rest []pathStep, arg *genai.PartialArg) any {
	object, isObject := node.(map[string]any)
	isOtherKind := node != nil && !isObject
	if isOtherKind {
		s.fail(errPathClash)
		return node
	}
	if object == nil {
		object = map[string]any{}
		s.size += partCost
	}
	member, found := object[key]
	if !found {
		s.size += valueCost + len(key)
	}
	// Copy the key, so that it does not keep in memory the whole path that it was cut from.
	key = strings.Clone(key)
	object[key] = s.put(member, rest, arg)
	return object
}

// valueOf returns an argument's value. A piece of a string is added to the string that is present.
func (s *streamedCalls) valueOf(arg *genai.PartialArg, present any) any {
	switch {
	case arg.NumberValue != nil:
		return *arg.NumberValue
	case arg.BoolValue != nil:
		return *arg.BoolValue
	case arg.NULLValue != "":
		return nil
	}
	text, found := present.(*streamedString)
	if !found && present != nil && arg.StringValue == "" {
		// Keep what is there. A piece with no value only marks the end of its path.
		return present
	}
	if !found {
		text = new(streamedString)
	}
	text.WriteString(arg.StringValue)
	text.unfinished = isSet(arg.WillContinue)
	s.size += len(arg.StringValue)
	return text
}

// finish gives each call's part its arguments. An error means that no call may run.
func (s *streamedCalls) finish() error {
	for _, call := range s.all {
		args := s.finishStrings(call.args, call.closed)
		// The root is an object from the start, and put keeps it one.
		call.part.FunctionCall.Args, _ = args.(map[string]any)
	}
	return s.err
}

// finishStrings turns the streamed strings under a node into plain ones.
func (s *streamedCalls) finishStrings(node any, callClosed bool) any {
	switch node := node.(type) {
	case *streamedString:
		if node.unfinished && !callClosed {
			s.fail(errCutString)
		}
		return node.String()
	case []any:
		for i, item := range node {
			node[i] = s.finishStrings(item, callClosed)
		}
	case map[string]any:
		for key, member := range node {
			node[key] = s.finishStrings(member, callClosed)
		}
	}
	return node
}

// fail records a fault, unless there has been one already.
func (s *streamedCalls) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func isSet(flag *bool) bool { return flag != nil && *flag }
