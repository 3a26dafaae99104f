package gemini

import (
	"reflect"
	"slices"

	"google.golang.org/genai"
)

// This file tells the kinds of part apart, and removes empty parts. Both requests and replies use it.

func isCall(part *genai.Part) bool { return part.FunctionCall != nil }

func isResponse(part *genai.Part) bool { return part.FunctionResponse != nil }

func isSigned(part *genai.Part) bool { return len(part.ThoughtSignature) > 0 }

// isText reports whether a part holds nothing but text. That text may be empty, a thought, or signed.
func isText(part *genai.Part) bool {
	rest := *part
	rest.Text = ""
	rest.Thought = false
	rest.ThoughtSignature = nil
	return reflect.ValueOf(rest).IsZero()
}

// isEmpty reports whether a part has no data. A signature and metadata do not count as data.
func isEmpty(part *genai.Part) bool {
	if part.Text != "" {
		return false
	}
	rest := *part
	rest.PartMetadata = nil
	return isText(&rest)
}

// isThought reports whether a part is only the model's thinking. A call is not, however it is marked.
func isThought(part *genai.Part) bool { return part.Thought && !isCall(part) && !isResponse(part) }

// withoutEmptyParts removes, in place, the parts with no data, because Gemini refuses them.
// It keeps their signatures where it can: a stream may bring one on empty text, which the SDK cannot send back.
func withoutEmptyParts(parts []*genai.Part) []*genai.Part {
	for i, part := range parts {
		if isSigned(part) && isEmpty(part) {
			giveSignatureToNeighbour(parts, i)
		}
	}
	return slices.DeleteFunc(parts, isEmpty)
}

// giveSignatureToNeighbour copies the signature of parts[i] to an unsigned part beside it, where a whole
// reply would have had it. If there is no such part the signature is lost, but only a call's is required.
func giveSignatureToNeighbour(parts []*genai.Part, i int) {
	// Prefer the part before, unless a call follows.
	neighbours := []int{i - 1, i + 1}
	callFollows := i+1 < len(parts) && isCall(parts[i+1])
	if callFollows {
		slices.Reverse(neighbours)
	}
	for _, j := range neighbours {
		exists := j >= 0 && j < len(parts)
		if exists && !isSigned(parts[j]) && !isEmpty(parts[j]) {
			parts[j].ThoughtSignature = parts[i].ThoughtSignature
			return
		}
	}
}
