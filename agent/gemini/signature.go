package gemini

import (
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file tracks which backend made each thought signature. A backend is sent only its own
// signatures, and a dummy signature for calls that another model made.

// dummySignature is the one that Google documents for calls Gemini did not make.
const dummySignature = "skip_thought_signature_validator"

// foreignIDPrefixes begin the ids of calls from the agent and from other providers' models.
// They show that a call is foreign even if it was stored with no note of where it came from.
var foreignIDPrefixes = []string{localID, "call_", "toolu_", "chatcmpl-"}

// A backend is where a request goes. A thought signature is good only on the backend that gave it.
type backend struct {
	vertex bool
	// gemma says that the model is a Gemma. Gemini's models take each other's signatures, but Gemma counts as another backend.
	gemma bool
	// name is what a signed part has under modelrules.GeminiKey, such as "vertex" or "api/gemma".
	name string
}

func newBackend(vertex bool, model string) backend {
	gemma := strings.HasPrefix(path.Base(model), "gemma")
	b := backend{vertex: vertex, gemma: gemma, name: "api"}
	if b.vertex {
		b.name = "vertex"
	}
	if b.gemma {
		b.name += "/gemma"
	}
	return b
}

// noteSigner marks the signed parts of a reply as this backend's.
// It marks Gemma's calls too, though they are unsigned, so that Gemini is later sent the dummy with them.
func (b backend) noteSigner(parts []*genai.Part) {
	for _, part := range parts {
		isGemmaCall := b.gemma && isCall(part)
		if isSigned(part) || isGemmaCall {
			metadata := map[string]any{}
			maps.Copy(metadata, part.PartMetadata)
			metadata[modelrules.GeminiKey] = b.name
			part.PartMetadata = metadata
		}
	}
}

// isForeign reports whether a part's notes say that it came from elsewhere.
func (b backend) isForeign(part *genai.Part) bool {
	if signer, noted := part.PartMetadata[modelrules.GeminiKey]; noted {
		return signer != b.name
	}
	_, fromOpenAI := part.PartMetadata[modelrules.OpenAIKey]
	return fromOpenAI
}

// needsDummy reports whether a stored reply with an unsigned call was made elsewhere.
// If one of Gemini's own has lost its signature, it is left for Gemini to refuse,
// because the dummy would hide the loss and weaken the answers.
func (b backend) needsDummy(stored *genai.Content) bool {
	if b.gemma {
		return false
	}
	return slices.ContainsFunc(stored.Parts, func(part *genai.Part) bool {
		if part == nil {
			return false
		}
		hasForeignID := isCall(part) && isForeignID(part.FunctionCall.ID)
		return b.isForeign(part) || hasForeignID
	})
}

func isForeignID(id string) bool {
	if id == "" {
		return true
	}
	return slices.ContainsFunc(foreignIDPrefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
}
