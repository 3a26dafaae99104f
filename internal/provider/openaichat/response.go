package openaichat

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file turns a reply that has all arrived into the agent's response: its parts, their notes, how it ended and its usage.

// response returns the whole reply, once all of it has arrived.
func (r *reply) response() (*agent.ModelResponse, error) {
	heldThought, heldAnswer := r.tags.end()
	if err := r.addText(heldThought, heldAnswer); err != nil {
		return nil, err
	}

	response := &agent.ModelResponse{ModelVersion: r.model, FinishReason: finishReason(r.finish), Usage: usageOf(r.usage)}
	calls, malformed := r.callParts()
	switch {
	case response.FinishReason != genai.FinishReasonStop:
		// Drop the calls of a reply that was cut short: half a plan must not run.
		calls = nil
		response.ErrorCode = string(response.FinishReason)
		response.ErrorMessage = "The reply was cut short (" + r.finish + ")."
	case malformed != nil:
		response.ErrorCode = string(genai.FinishReasonMalformedFunctionCall)
		response.ErrorMessage = malformed.Error()
	}

	thought, answer := r.texts()
	if answer == "" && len(calls) == 0 {
		if response.ErrorCode == "" {
			response.ErrorCode = modelrules.CodeEmpty
			response.ErrorMessage = "The model gave an empty reply."
		}
		return response, nil
	}

	parts := r.notedParts(thought, answer, calls)
	content, err := contentOf(parts, r.origin)
	response.Content = content
	return response, err
}

// notedParts puts the parts of a reply in order, with the message's note on the first. There must be at least one.
func (r *reply) notedParts(thought, answer string, calls []notedPart) []notedPart {
	var parts []notedPart
	if thought != "" {
		parts = append(parts, notedPart{part: &genai.Part{Text: thought, Thought: true}})
	}
	if answer != "" {
		parts = append(parts, notedPart{part: &genai.Part{Text: answer}})
	}
	parts = append(parts, calls...)

	extras := finishedObject(r.extras)
	thinking := finishedObject(r.thinking)
	parts[0].note.Message = withSpans(extras, thought)
	parts[0].note.Thinking = withSpans(thinking, thought)
	return parts
}

// A notedPart is a part, and the note that is to be stored in it.
type notedPart struct {
	part *genai.Part
	note note
}

// contentOf stores each note in its part. A call gets a note even if there is
// nothing to put in it, because that tells other clients whose call it is.
func contentOf(parts []notedPart, origin string) (*genai.Content, error) {
	content := &genai.Content{Role: genai.RoleModel}
	for _, noted := range parts {
		content.Parts = append(content.Parts, noted.part)
		hasFields := len(noted.note.Message) > 0 || len(noted.note.Thinking) > 0
		if !hasFields && noted.part.FunctionCall == nil {
			continue
		}
		noted.note.Origin = origin
		if err := noted.note.attachTo(noted.part); err != nil {
			return nil, err
		}
	}
	return content, nil
}

// texts returns the thought and the answer. Either is empty if it has only white space.
func (r *reply) texts() (thought, answer string) {
	thought = r.thought.String()
	answer = r.answer.String()
	before, after, hasLoneTag := strings.Cut(answer, loneClosingTag)
	if hasLoneTag && thought == "" && !strings.Contains(before, "<think>") {
		thought = before
		answer = strings.TrimLeft(after, "\n")
	}

	// Do not trim thinking that will be sent back to the server: it must stay as it came.
	goesBack := r.thoughtField != "" || len(r.thinking) > 0
	if !goesBack || strings.TrimSpace(thought) == "" {
		thought = strings.TrimSpace(thought)
	}
	if strings.TrimSpace(answer) == "" {
		answer = ""
	}
	return thought, answer
}

// callParts returns the reply's calls. It returns none if any is malformed, since the rest may depend on that one.
func (r *reply) callParts() ([]notedPart, error) {
	var parts []notedPart
	for _, made := range r.calls.calls {
		args, err := made.args()
		if err != nil {
			return nil, err
		}
		name := cmp.Or(r.calls.offered[made.name], made.name)
		call := &genai.FunctionCall{Name: name, Args: args}
		// Leave out an id that the history already has, since some servers count from zero
		// in each reply. The agent gives an id to a call that has none.
		if !r.earlierIDs[made.id] {
			call.ID = made.id
		}
		callNote := note{ID: made.id, Call: finishedObject(made.extras)}
		parts = append(parts, notedPart{part: &genai.Part{FunctionCall: call}, note: callNote})
	}
	return parts, nil
}

// malformedCallResponse stands for a server's error that says it could not read the model's call.
func malformedCallResponse() *agent.ModelResponse {
	return &agent.ModelResponse{
		FinishReason: genai.FinishReasonMalformedFunctionCall,
		ErrorCode:    string(genai.FinishReasonMalformedFunctionCall),
		ErrorMessage: "The server could not read the model's call.",
	}
}

func finishReason(finish string) genai.FinishReason {
	for _, early := range earlyFinishes {
		if early.words.MatchString(finish) {
			return early.reason
		}
	}
	return genai.FinishReasonStop
}

// usageOf counts thinking apart from the answer, as Gemini does. Most servers
// count it within completion_tokens, but some only in the total.
func usageOf(usage object) *genai.GenerateContentResponseUsageMetadata {
	prompt := tokens(usage, "prompt_tokens")
	completion := tokens(usage, "completion_tokens")
	output := max(completion, tokens(usage, "total_tokens")-prompt)

	completionDetails := childObject(usage, "completion_tokens_details")
	thinking := tokens(completionDetails, "reasoning_tokens")
	if thinking == 0 {
		thinking = output - completion
	}
	promptDetails := childObject(usage, "prompt_tokens_details")
	cached := tokens(promptDetails, "cached_tokens")
	if cached == 0 {
		cached = tokens(usage, "prompt_cache_hit_tokens")
	}

	return &genai.GenerateContentResponseUsageMetadata{
		PromptTokenCount:        prompt,
		CachedContentTokenCount: cached,
		CandidatesTokenCount:    max(0, output-thinking),
		ThoughtsTokenCount:      thinking,
		TotalTokenCount:         prompt + output,
	}
}

// tokens reads a count of tokens. It returns 0 for anything that is not a sensible count.
func tokens(usage object, name string) int32 {
	number, _ := usage[name].(json.Number)
	count, err := number.Float64()
	if err != nil || count < 0 || count > math.MaxInt32/2 {
		return 0
	}
	return int32(count)
}
