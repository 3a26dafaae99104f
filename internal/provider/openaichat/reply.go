package openaichat

import (
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/provider/modelrules"
	"github.com/hearth/hearth/internal/provider/toolname"
)

// This file takes in a reply as it arrives, and shows its text to the caller. response.go finishes it.

// A reply gathers what a server sends: one whole body, or the chunks of a stream.
type reply struct {
	origin string
	// earlierIDs are those of the calls in the history.
	earlierIDs map[string]bool
	show       func(*agent.ModelResponse) error
	// shown is set once there has been text. The request cannot then be sent again.
	shown bool

	model, finish string
	usage         object

	thought, answer strings.Builder
	// tags finds thinking that comes within the text.
	tags tagSplitter
	// textSize counts the bytes of that text.
	textSize int
	// thoughtField is the one of thoughtFields that the thought is read from.
	thoughtField string
	// extras are the message's own fields, and thinking is its thinking part.
	extras, thinking object
	merger           merger
	calls            madeCalls
}

func newReply(origin string, request *agent.ModelRequest, show func(*agent.ModelResponse) error) *reply {
	r := &reply{
		origin:     origin,
		earlierIDs: callIDsIn(request.Contents),
		show:       show,
		extras:     object{},
		thinking:   object{},
	}
	r.calls = madeCalls{
		byID:    map[string]*madeCall{},
		byIndex: map[string]*madeCall{},
		offered: map[string]string{},
		merger:  &r.merger,
	}
	for _, tool := range request.Tools {
		sentName := toolname.Portable(tool.Name)
		r.calls.offered[sentName] = tool.Name
	}
	return r
}

func callIDsIn(history []*genai.Content) map[string]bool {
	ids := map[string]bool{}
	for _, content := range history {
		if content == nil {
			continue
		}
		for _, part := range content.Parts {
			if part != nil && part.FunctionCall != nil {
				ids[part.FunctionCall.ID] = true
			}
		}
	}
	return ids
}

// addWhole takes a body that was not streamed.
func (r *reply) addWhole(body object) error {
	choice := r.readEnvelope(body)
	message := childObject(choice, "message")
	for _, item := range childList(message, "tool_calls") {
		piece := callPieceOf(item)
		r.calls.addWhole(piece)
	}
	return r.addMessage(message)
}

// addChunk takes one chunk of a stream.
func (r *reply) addChunk(chunk object) error {
	choice := r.readEnvelope(chunk)
	delta := childObject(choice, "delta")
	for _, item := range childList(delta, "tool_calls") {
		piece := callPieceOf(item)
		r.calls.addStreamed(piece)
	}
	return r.addMessage(delta)
}

// readEnvelope notes what surrounds the message, and returns the choice that holds it.
func (r *reply) readEnvelope(body object) object {
	if model := childText(body, "model"); model != "" {
		r.model = model
	}
	if usage := childObject(body, "usage"); len(usage) > 0 {
		r.usage = usage
	}
	choice := firstChoice(body)
	// A reply that was cut short stays so, whatever a later chunk says.
	finish := childText(choice, "finish_reason")
	if finish != "" && !r.wasCutShort() {
		r.finish = finish
	}
	return choice
}

func (r *reply) wasCutShort() bool { return finishReason(r.finish) != genai.FinishReasonStop }

func firstChoice(body object) object {
	choices := childList(body, "choices")
	if len(choices) == 0 {
		return nil
	}
	choice, _ := choices[0].(object)
	return choice
}

// addMessage takes a message or a delta, except for its calls.
func (r *reply) addMessage(message object) error {
	r.merger.mergeExtras(r.extras, message, standardMessageFields)
	thought, text := r.readContent(message["content"])
	inField := r.readThoughtField(message)
	if inField != "" {
		thought = inField
	}
	text += childText(message, "refusal")
	r.textSize += len(text)
	if r.size() > modelrules.MaxReplyBytes {
		return modelrules.ErrReplyTooLarge
	}
	tagged, answer := r.tags.split(text)
	return r.addText(thought+tagged, answer)
}

// size returns about how many bytes the reply holds. Thinking is counted once,
// where it arrived: among the merged fields, or in the text.
func (r *reply) size() int { return r.textSize + r.merger.size + r.calls.size }

// readThoughtField returns the thinking in a message's fields. Once one field has had some,
// the others are ignored, because some servers put the same text in two.
func (r *reply) readThoughtField(message object) string {
	for _, name := range thoughtFields {
		thought := thoughtIn(message[name])
		mayUse := r.thoughtField == "" || r.thoughtField == name
		if thought != "" && mayUse {
			r.thoughtField = name
			return thought
		}
	}
	return ""
}

// readContent reads a message's content, which is a string or a list of parts. It merges any thinking part into r.thinking.
func (r *reply) readContent(content any) (thought, text string) {
	parts, isList := content.([]any)
	if !isList {
		parts = []any{content}
	}
	var thoughts, texts strings.Builder
	for _, item := range parts {
		if plain, isText := item.(string); isText {
			texts.WriteString(plain)
			continue
		}
		part, _ := item.(object)
		switch childText(part, "type") {
		case "thinking", "reasoning":
			thoughts.WriteString(thoughtIn(part))
			r.merger.mergeObject(r.thinking, part)
		case "refusal":
			texts.WriteString(childText(part, "refusal"))
		default:
			texts.WriteString(childText(part, "text"))
		}
	}
	return thoughts.String(), texts.String()
}

// addText keeps and shows new text.
func (r *reply) addText(thought, answer string) error {
	r.thought.WriteString(thought)
	if r.answer.Len() == 0 && r.thought.Len() > 0 {
		// Drop the line breaks between the thinking and the answer.
		answer = strings.TrimLeft(answer, "\n")
	}
	r.answer.WriteString(answer)
	for _, part := range []*genai.Part{{Text: thought, Thought: true}, {Text: answer}} {
		if part.Text == "" {
			continue
		}
		r.shown = true
		content := genai.NewContentFromParts([]*genai.Part{part}, genai.RoleModel)
		if err := r.show(&agent.ModelResponse{Partial: true, ModelVersion: r.model, Content: content}); err != nil {
			return err
		}
	}
	return nil
}
