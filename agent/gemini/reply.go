package gemini

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file gathers the chunks of a reply into one response. A reply that is not streamed is a single chunk.

// CodeEmpty is the ErrorCode of a reply that ended normally and said nothing.
// Other codes are Gemini's block and finish reasons, such as SAFETY and MAX_TOKENS.
const CodeEmpty = modelrules.CodeEmpty

// These are added to the size of a reply's content, so that an endless stream of tiny or empty chunks also reaches the limit.
const (
	// partCost is about what a part takes in memory.
	partCost = 256
	// idleChunkCost is for a chunk that adds nothing.
	idleChunkCost = 1024
)

// A reply gathers the chunks of one answer.
type reply struct {
	parts []*genai.Part
	// text builds the last part's text, if that part is unsigned text which the next chunk may continue. Otherwise it is nil.
	text  *strings.Builder
	calls streamedCalls
	// partsSize is the size of the reply, without the streamed arguments that calls counts.
	partsSize int

	version       string
	finish        genai.FinishReason
	finishMessage string
	blocked       *genai.GenerateContentResponsePromptFeedback
	usage         *genai.GenerateContentResponseUsageMetadata
	grounding     *genai.GroundingMetadata
}

func (r *reply) size() int { return r.partsSize + r.calls.size }

// add takes in a chunk, and returns its text as a partial response, or nil.
func (r *reply) add(chunk *genai.GenerateContentResponse) (*agent.ModelResponse, error) {
	sizeBefore := r.size()
	candidate := firstCandidate(chunk)
	r.keepMetadata(chunk, candidate)

	var texts []*genai.Part
	for _, part := range partsOf(candidate) {
		addsNothing := part == nil || (isEmpty(part) && !isSigned(part))
		if addsNothing {
			continue
		}
		if part.Text != "" {
			texts = append(texts, &genai.Part{Text: part.Text, Thought: part.Thought})
		}
		if err := r.addPart(part); err != nil {
			return nil, err
		}
	}

	if r.size() == sizeBefore {
		r.partsSize += idleChunkCost
	}
	if r.size() > modelrules.MaxReplyBytes {
		return nil, modelrules.ErrReplyTooLarge
	}
	if len(texts) == 0 {
		return nil, nil
	}
	content := genai.NewContentFromParts(texts, genai.RoleModel)
	return &agent.ModelResponse{Content: content, Partial: true, ModelVersion: r.version}, nil
}

// firstCandidate returns the candidate with index 0, which is the only one that is used.
// It returns nil if the chunk has none, or only others.
func firstCandidate(chunk *genai.GenerateContentResponse) *genai.Candidate {
	for _, candidate := range chunk.Candidates {
		if candidate != nil && candidate.Index == 0 {
			return candidate
		}
	}
	return nil
}

func partsOf(candidate *genai.Candidate) []*genai.Part {
	if candidate == nil || candidate.Content == nil {
		return nil
	}
	return candidate.Content.Parts
}

// keepMetadata keeps what a chunk and its candidate, which may be nil, say about the reply.
func (r *reply) keepMetadata(chunk *genai.GenerateContentResponse, candidate *genai.Candidate) {
	r.version = cmp.Or(chunk.ModelVersion, r.version)
	r.usage = cmp.Or(chunk.UsageMetadata, r.usage)
	if feedback := chunk.PromptFeedback; feedback != nil && feedback.BlockReason != "" {
		r.blocked = feedback
	}
	if candidate == nil {
		return
	}
	r.grounding = cmp.Or(candidate.GroundingMetadata, r.grounding)
	if reason := candidate.FinishReason; reason != "" && reason != genai.FinishReasonUnspecified {
		r.finish = reason
		r.finishMessage = candidate.FinishMessage
	}
}

// addPart keeps a part, or joins it to the text or the call that it continues.
func (r *reply) addPart(part *genai.Part) error {
	if isText(part) && !isSigned(part) {
		r.addText(part)
		return nil
	}
	if isCall(part) {
		beginsCall := r.calls.add(part)
		if !beginsCall {
			return nil
		}
	}
	encoded, err := jsonx.Marshal(part)
	if err != nil {
		return err
	}
	r.partsSize += partCost + len(encoded)
	r.parts = append(r.parts, part)
	r.text = nil
	return nil
}

// addText joins a run of unsigned text into one part, keeping thoughts apart from the answer.
func (r *reply) addText(part *genai.Part) {
	continuesRun := r.text != nil && r.parts[len(r.parts)-1].Thought == part.Thought
	if !continuesRun {
		r.text = new(strings.Builder)
		r.parts = append(r.parts, &genai.Part{Thought: part.Thought})
		r.partsSize += partCost
	}
	r.text.WriteString(part.Text)
	r.parts[len(r.parts)-1].Text = r.text.String()
	r.partsSize += len(part.Text)
}

func (r *reply) finished() bool { return r.finish != "" || r.blocked != nil }

func (r *reply) endedEarly() bool { return r.finish != "" && r.finish != genai.FinishReasonStop }

// response returns the whole reply, once all of it has arrived.
func (r *reply) response(from backend) *agent.ModelResponse {
	response := &agent.ModelResponse{ModelVersion: r.version, FinishReason: r.finish, Usage: r.usage, Grounding: r.grounding}
	if r.blocked != nil {
		response.ErrorCode = string(r.blocked.BlockReason)
		response.ErrorMessage = cmp.Or(r.blocked.BlockReasonMessage, fmt.Sprintf("Gemini blocked the prompt (%s).", r.blocked.BlockReason))
		return response
	}

	callsErr := r.calls.finish()
	switch {
	case r.endedEarly():
		response.ErrorCode = string(r.finish)
		response.ErrorMessage = cmp.Or(r.finishMessage, fmt.Sprintf("Gemini ended its reply early (%s).", r.finish))
	case callsErr != nil:
		response.FinishReason = genai.FinishReasonMalformedFunctionCall
		response.ErrorCode = string(response.FinishReason)
		response.ErrorMessage = fmt.Sprintf("Gemini gave a malformed call: %v.", callsErr)
	}

	parts := withoutEmptyParts(r.parts)
	if response.ErrorCode != "" {
		// Drop the calls of a faulty reply. Half a plan must not run, and a stored call with no result would spoil the history.
		parts = slices.DeleteFunc(parts, isCall)
	}
	from.noteSigner(parts)

	hasAnswer := slices.ContainsFunc(parts, func(part *genai.Part) bool { return !isThought(part) })
	if hasAnswer {
		response.Content = genai.NewContentFromParts(parts, genai.RoleModel)
	} else if response.ErrorCode == "" {
		response.ErrorCode = CodeEmpty
		response.ErrorMessage = "Gemini gave an empty reply."
	}
	return response
}
