package openaichat

import (
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/provider/toolname"
)

// This file turns a history into the messages of a chat.

// A transcript lays a history out in the order that the strictest servers want:
// the user and the model take turns, the user is first, and results follow their calls.
type transcript struct {
	chat     *chat
	ids      *callIDs
	messages []object
	// pendingUser gathers the user's parts until the model speaks. They then become one message.
	pendingUser []*genai.Part
	// pendingReplies gathers the model's replies until the user or a tool speaks. They too become one message.
	pendingReplies []*genai.Content
}

// layOut returns the messages for an instruction and a history.
func (c *chat) layOut(instruction string, contents []*genai.Content) []object {
	t := &transcript{chat: c, ids: newCallIDs()}
	if instruction != "" {
		t.addInstruction(instruction)
	}
	for _, content := range contents {
		switch {
		case content == nil:
		case content.Role == genai.RoleModel:
			t.addReply(content)
		default:
			t.addUserParts(content.Parts)
		}
	}
	t.flushReplies()
	t.flushUser()
	t.endWithUser()
	t.fillReasoning()
	return t.messages
}

// addInstruction adds a system message, or starts the user's first message if the server refuses that role.
func (t *transcript) addInstruction(instruction string) {
	if t.chat.quirks[refusesSystemRole] {
		t.pendingUser = append(t.pendingUser, &genai.Part{Text: instruction})
		return
	}
	t.messages = append(t.messages, object{"role": "system", "content": instruction})
}

func (t *transcript) lastRole() any {
	if len(t.messages) == 0 {
		return nil
	}
	return t.messages[len(t.messages)-1]["role"]
}

// endWithUser makes it the model's turn to speak. It adds a filler unless the user or a tool spoke last.
func (t *transcript) endWithUser() {
	role := t.lastRole()
	if role != "user" && role != "tool" {
		t.messages = append(t.messages, object{"role": "user", "content": fillerMessage})
	}
}

// addReply adds one of the model's replies, unless it has only thoughts.
func (t *transcript) addReply(content *genai.Content) {
	if !slices.ContainsFunc(content.Parts, isCallOrAnswer) {
		return
	}
	t.flushUser()
	t.pendingReplies = append(t.pendingReplies, content)
}

func isCallOrAnswer(part *genai.Part) bool {
	if part == nil {
		return false
	}
	isAnswer := part.Text != "" && !part.Thought
	return isAnswer || part.FunctionCall != nil
}

func (t *transcript) addUserParts(parts []*genai.Part) {
	for _, part := range parts {
		switch {
		case part == nil || part.Thought:
		case part.FunctionResponse != nil:
			t.flushReplies()
			t.addResult(part.FunctionResponse)
		case part.Text != "" || part.InlineData != nil || part.FileData != nil:
			t.flushReplies()
			t.pendingUser = append(t.pendingUser, part)
		}
	}
}

// addResult adds a result as a tool's message. If no call awaits it, it becomes text from the user.
func (t *transcript) addResult(result *genai.FunctionResponse) {
	text := objectText(result.Response)
	id, isAwaited := t.ids.forResult(result)
	if isAwaited {
		t.messages = append(t.messages, object{"role": "tool", "tool_call_id": id, "content": text})
	} else {
		t.pendingUser = append(t.pendingUser, &genai.Part{Text: "The tool " + result.Name + " returned: " + text})
	}
	// Send the result's files in the user's next message, because a tool's message can hold only text.
	t.pendingUser = append(t.pendingUser, filesOf(result)...)
}

// flushUser makes one message of the user's pending parts.
func (t *transcript) flushUser() {
	if len(t.pendingUser) == 0 {
		return
	}
	if t.lastRole() == "tool" {
		t.messages = append(t.messages, object{"role": "assistant", "content": fillerReply})
	}
	content := t.chat.userContent(t.pendingUser)
	t.messages = append(t.messages, object{"role": "user", "content": content})
	t.pendingUser = nil
}

// flushReplies makes one message of the replies since the user or a tool last spoke.
func (t *transcript) flushReplies() {
	if len(t.pendingReplies) == 0 {
		return
	}
	t.endWithUser()
	t.ids.startReply()

	text := ""
	var calls []object
	for _, content := range t.pendingReplies {
		text = joinTexts(text, answerOf(content))
		for _, part := range content.Parts {
			if part != nil && part.FunctionCall != nil {
				isFirst := len(calls) == 0
				call := t.toolCall(part, isFirst)
				calls = append(calls, call)
			}
		}
	}

	// Send back only the last reply's thinking, because signed thinking cannot be joined.
	lastReply := t.pendingReplies[len(t.pendingReplies)-1]
	note := messageNote(lastReply, t.chat.origin)
	message := t.attached(note.Message)
	message["role"] = "assistant"
	if len(calls) > 0 {
		message["tool_calls"] = calls
	}
	if content := t.replyContent(text, note.Thinking); content != nil {
		message["content"] = content
	}
	t.messages = append(t.messages, message)
	t.pendingReplies = nil
}

// replyContent returns a reply's content: its thinking part if the server takes that back, and then its text.
// It returns nil if there is neither.
func (t *transcript) replyContent(text string, thinking object) any {
	if thinking == nil || t.chat.quirks[refusesAttached("thinking")] {
		if text == "" {
			return nil
		}
		return text
	}
	t.chat.optional[refusesAttached("thinking")] = field{name: "thinking", attached: true}
	if text == "" {
		return []object{thinking}
	}
	return []object{thinking, textPart(text)}
}

// toolCall returns one item of a reply's tool_calls. isFirst says that it is the first, which may need a signature.
func (t *transcript) toolCall(part *genai.Part, isFirst bool) object {
	note := noteOf(part, t.chat.origin)
	call := t.attached(note.Call)
	lacksSignature := isFirst && call["extra_content"] == nil
	if lacksSignature && t.chat.quirks[wantsCallSignatures] {
		call["extra_content"] = object{"google": object{"thought_signature": fillerSignature}}
	}
	ownID := note.ID
	if t.chat.quirks[wantsPlainIDs] {
		ownID = ""
	}
	call["id"] = t.ids.forCall(part.FunctionCall, ownID)
	call["type"] = "function"
	call["function"] = object{
		"name":      toolname.Portable(part.FunctionCall.Name),
		"arguments": objectText(part.FunctionCall.Args),
	}
	return call
}

// attached returns those of the server's own fields that it takes back.
func (t *transcript) attached(fields object) object {
	taken := object{}
	for name, value := range fields {
		t.chat.offerBack(taken, name, value)
	}
	return taken
}

// fillReasoning gives every reply a reasoning_content, because DeepSeek wants one even on replies that
// it did not write. That is done once the server has asked for the field, or has itself put it on a reply.
func (t *transcript) fillReasoning() {
	const name = "reasoning_content"
	_, wasGiven := t.chat.optional[refusesAttached(name)]
	if !wasGiven && !t.chat.quirks[wantsReasoningContent] {
		return
	}
	for _, message := range t.messages {
		if message["role"] == "assistant" && message[name] == nil {
			t.chat.offerBack(message, name, fillerReasoning)
		}
	}
}

// answerOf joins a content's text, without thoughts.
func answerOf(content *genai.Content) string {
	var text strings.Builder
	for _, part := range content.Parts {
		if part != nil && !part.Thought {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}
