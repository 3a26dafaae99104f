package gemini

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

// CodeEmpty is the ErrorCode of a reply that ended normally and said nothing.
// Other codes are Gemini's block and finish reasons, such as SAFETY and MAX_TOKENS.
const CodeEmpty = "EMPTY_RESPONSE"

// A reply gathers the chunks of one answer.
type reply struct {
	parts         []*genai.Part
	version       string
	finish        genai.FinishReason
	finishMessage string
	blocked       *genai.GenerateContentResponsePromptFeedback
	usage         *genai.GenerateContentResponseUsageMetadata
	grounding     *genai.GroundingMetadata
}

// add takes in a chunk, and returns its text as a partial response, or nil.
func (r *reply) add(chunk *genai.GenerateContentResponse) *agent.ModelResponse {
	r.version, r.usage = cmp.Or(chunk.ModelVersion, r.version), cmp.Or(chunk.UsageMetadata, r.usage)
	if feedback := chunk.PromptFeedback; feedback != nil && feedback.BlockReason != "" {
		r.blocked = feedback
	}
	// Only the first candidate is used, and a chunk may hold just another.
	first := slices.IndexFunc(chunk.Candidates, func(c *genai.Candidate) bool { return c != nil && c.Index == 0 })
	if first < 0 {
		return nil
	}
	candidate := chunk.Candidates[first]
	r.grounding = cmp.Or(candidate.GroundingMetadata, r.grounding)
	if reason := candidate.FinishReason; reason != "" && reason != genai.FinishReasonUnspecified {
		r.finish, r.finishMessage = reason, candidate.FinishMessage
	}
	var texts []*genai.Part
	for _, part := range copyOf(candidate.Content).Parts {
		if part == nil || isEmpty(part) && !isSigned(part) {
			continue
		}
		r.parts = append(r.parts, part)
		if part.Text != "" {
			texts = append(texts, &genai.Part{Text: part.Text, Thought: part.Thought})
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return &agent.ModelResponse{Content: genai.NewContentFromParts(texts, genai.RoleModel), Partial: true, ModelVersion: r.version}
}

func (r *reply) finished() bool { return r.finish != "" || r.blocked != nil }

func (r *reply) response() *agent.ModelResponse {
	response := &agent.ModelResponse{ModelVersion: r.version, FinishReason: r.finish, Usage: r.usage, Grounding: r.grounding}
	if r.blocked != nil {
		response.ErrorCode = string(r.blocked.BlockReason)
		response.ErrorMessage = cmp.Or(r.blocked.BlockReasonMessage, fmt.Sprintf("Gemini blocked the prompt (%s).", r.blocked.BlockReason))
		return response
	}
	parts := withoutEmptyParts(mergeText(r.parts))
	if r.finish != "" && r.finish != genai.FinishReasonStop {
		response.ErrorCode = string(r.finish)
		response.ErrorMessage = cmp.Or(r.finishMessage, fmt.Sprintf("Gemini ended its reply early (%s).", r.finish))
		// Half a plan must not run, and a stored call with no result spoils the history.
		parts = slices.DeleteFunc(parts, isCall)
	}
	if slices.ContainsFunc(parts, func(part *genai.Part) bool { return !part.Thought || isCall(part) }) {
		response.Content = genai.NewContentFromParts(parts, genai.RoleModel)
	} else if response.ErrorCode == "" {
		response.ErrorCode, response.ErrorMessage = CodeEmpty, "Gemini gave an empty reply."
	}
	return response
}
