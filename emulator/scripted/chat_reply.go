package scripted

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"

	"google.golang.org/genai"
)

// chatCallSignature is told by its form, so it stays good when the server restarts.
const chatCallSignature = "c2NyaXB0ZWQgY2hhdCBjYWxs"

// A chatAnswer lays a reply out for the wire, in one dialect.
type chatAnswer struct {
	dialect Dialect
	request *Request
	reply   *Reply
}

// A chatStream is the chunks of a streamed reply. A fault keeps the ending from being sent.
type chatStream struct{ pieces, ending []any }

func (a chatAnswer) whole() any {
	message := a.thinking(a.reply.Thought)
	message["role"] = "assistant"
	thinking, inParts := message["content"].([]any)
	switch {
	case inParts && a.text() != "":
		message["content"] = append(thinking, chatTextPart(a.text()))
	case a.text() != "":
		message["content"] = a.text()
	case !inParts:
		message["content"] = nil
	}
	if a.signsThinking() {
		message["reasoning_details"] = chatDetails(map[string]any{
			"text":      a.reply.Thought,
			"signature": thinkingSignature(a.reply.Thought),
		})
	}
	if calls := a.calls(); len(calls) > 0 {
		message["tool_calls"] = calls
	}
	whole := chatEnvelope("chat.completion", map[string]any{"index": 0, "message": message, "finish_reason": a.finishReason()})
	whole["usage"] = a.usage()
	return whole
}

func (a chatAnswer) chunks() chatStream {
	var stream chatStream
	for _, delta := range a.deltas() {
		stream.pieces = append(stream.pieces, chatChunk(delta, nil))
	}
	last := chatChunk(map[string]any{}, a.finishReason())
	stream.ending = []any{last}

	// A server that cannot be asked for usage gives it unasked.
	options, _ := a.request.Config["stream_options"].(map[string]any)
	if options["include_usage"] == true {
		usage := chatEnvelope("chat.completion.chunk")
		usage["usage"] = a.usage()
		stream.ending = append(stream.ending, usage)
	} else if a.dialect.refuses("stream_options") {
		last["usage"] = a.usage()
	}
	return stream
}

func (a chatAnswer) deltas() []map[string]any {
	var deltas []map[string]any
	for _, piece := range splitText(a.reply.Thought) {
		if delta := a.thinking(piece); len(delta) > 0 {
			deltas = append(deltas, delta)
		}
	}
	if a.signsThinking() {
		signature := map[string]any{"signature": thinkingSignature(a.reply.Thought)}
		deltas = append(deltas, map[string]any{"reasoning_details": chatDetails(signature)})
	}
	for _, piece := range a.textPieces() {
		deltas = append(deltas, map[string]any{"content": piece})
	}
	for i, call := range a.calls() {
		for _, piece := range a.callPieces(i, call) {
			deltas = append(deltas, map[string]any{"tool_calls": []any{piece}})
		}
	}
	if len(deltas) == 0 {
		deltas = append(deltas, map[string]any{"content": ""})
	}
	deltas[0]["role"] = "assistant"
	if a.dialect.needsReasoning && a.reply.Thought == "" {
		deltas[0]["reasoning_content"] = ""
	}
	return deltas
}

// thinking returns the fields of a message, or of a delta, that hold a thought.
func (a chatAnswer) thinking(thought string) map[string]any {
	fields := map[string]any{}
	if thought == "" && !a.dialect.needsReasoning {
		return fields
	}
	switch a.dialect.thinking {
	case thinkingInReasoningContent:
		fields["reasoning_content"] = thought
	case thinkingInReasoning:
		fields["reasoning"] = thought
	case thinkingInDetails:
		fields["reasoning"] = thought
		fields["reasoning_details"] = chatDetails(map[string]any{"text": thought})
	case thinkingInParts:
		fields["content"] = []any{map[string]any{"type": "thinking", "thinking": []any{chatTextPart(thought)}}}
	case thinkingHidden, thinkingInTags:
	}
	return fields
}

func (a chatAnswer) signsThinking() bool {
	return a.dialect.thinking == thinkingInDetails && a.reply.Thought != ""
}

func (a chatAnswer) tagsThinking() bool {
	return a.dialect.thinking == thinkingInTags && a.reply.Thought != ""
}

func (a chatAnswer) text() string {
	if a.tagsThinking() {
		return "<think>\n" + a.reply.Thought + "\n</think>\n\n" + a.reply.Text
	}
	return a.reply.Text
}

// textPieces cuts through both tags, if there are any.
func (a chatAnswer) textPieces() []string {
	pieces := splitText(a.reply.Text)
	if a.tagsThinking() {
		return append([]string{"<thi", "nk>\n" + a.reply.Thought + "\n</th", "ink>\n\n"}, pieces...)
	}
	return pieces
}

func (a chatAnswer) calls() []map[string]any {
	var calls []map[string]any
	for i, made := range a.reply.Calls {
		arguments := "{}"
		if made.Args != nil {
			arguments = toJSON(made.Args)
		}
		call := map[string]any{
			"id":       a.newID(),
			"type":     "function",
			"function": map[string]string{"name": made.Name, "arguments": arguments},
		}
		if a.dialect.signsCalls && i == 0 {
			call["extra_content"] = map[string]any{"google": map[string]any{"thought_signature": chatCallSignature}}
		}
		calls = append(calls, call)
	}
	return calls
}

func (a chatAnswer) newID() string {
	switch {
	case a.reply.NoCallIDs:
		return ""
	case a.dialect.shortIDs:
		return rand.Text()[:9]
	}
	return a.dialect.words().idPrefix + rand.Text()[:24]
}

func (a chatAnswer) callPieces(index int, call map[string]any) []map[string]any {
	pieces := []map[string]any{call}
	switch a.dialect.callChunks {
	case callsWithoutIndex:
	case callsAtIndexZero:
		call["index"] = 0
	case callsInPieces:
		call["index"] = index
		function, _ := call["function"].(map[string]string)
		for _, piece := range splitText(function["arguments"]) {
			pieces = append(pieces, map[string]any{"index": index, "function": map[string]string{"arguments": piece}})
		}
		function["arguments"] = ""
	}
	return pieces
}

func (a chatAnswer) finishReason() string {
	switch a.reply.FinishReason {
	case "", genai.FinishReasonStop:
	case genai.FinishReasonMaxTokens:
		return "length"
	case genai.FinishReasonMalformedFunctionCall:
		return "function_call_filter: MALFORMED_FUNCTION_CALL"
	case genai.FinishReasonOther:
		return "error"
	default:
		return "content_filter"
	}
	saysStop := a.request.Stream && a.dialect.callChunks == callsWithoutIndex
	if len(a.reply.Calls) == 0 || saysStop {
		return "stop"
	}
	return "tool_calls"
}

func (a chatAnswer) usage() map[string]any {
	size := len(a.reply.Text)
	for _, call := range a.reply.Calls {
		size += len(call.Name) + len(toJSON(call.Args))
	}
	thinking := countTokens(len(a.reply.Thought))
	completion := countTokens(size) + thinking
	return map[string]any{
		"prompt_tokens": a.request.tokens, "completion_tokens": completion, "total_tokens": a.request.tokens + completion,
		"completion_tokens_details": map[string]any{"reasoning_tokens": thinking},
	}
}

func chatEnvelope(object string, choices ...any) map[string]any {
	return map[string]any{
		"id":      "chatcmpl-scripted",
		"object":  object,
		"created": 0,
		"model":   ModelVersion,
		"choices": append([]any{}, choices...),
	}
}

func chatChunk(delta map[string]any, finishReason any) map[string]any {
	return chatEnvelope("chat.completion.chunk", map[string]any{"index": 0, "delta": delta, "finish_reason": finishReason})
}

func chatTextPart(text string) any { return map[string]any{"type": "text", "text": text} }

// chatDetails completes the one item of reasoning_details.
func chatDetails(detail map[string]any) []any {
	detail["type"] = "reasoning.text"
	detail["format"] = "anthropic-claude-v1"
	detail["index"] = 0
	return []any{detail}
}

func thinkingSignature(thought string) string {
	digest := sha256.Sum256([]byte(thought))
	return base64.StdEncoding.EncodeToString(digest[:])
}
