package gemini

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/provider/modelrules"
)

// This file copies a history into the form that a backend takes. The stored events are never changed.

// localID begins the ids that the agent gives to calls that came with none.
const localID = "adk-"

// prepareContents returns a copy of the history in the form that the backend takes.
func prepareContents(history []*genai.Content, to backend) []*genai.Content {
	var contents []*genai.Content
	// foreignCalls are the calls that need the dummy signature: the first of a reply, in the current turn only.
	var foreignCalls []*genai.Part
	for _, content := range history {
		if content == nil {
			continue
		}
		parts := prepareParts(content.Parts, to)
		if len(parts) == 0 {
			continue
		}
		contents = append(contents, &genai.Content{Role: content.Role, Parts: parts})

		beginsTurn := content.Role != genai.RoleModel && !slices.ContainsFunc(parts, isResponse)
		if beginsTurn {
			foreignCalls = nil
		}
		firstCall := slices.IndexFunc(parts, isCall)
		lacksSignature := firstCall >= 0 && !isSigned(parts[firstCall])
		if lacksSignature && to.needsDummy(content) {
			foreignCalls = append(foreignCalls, parts[firstCall])
		}
	}
	for _, call := range foreignCalls {
		call.ThoughtSignature = []byte(dummySignature)
	}
	return contents
}

func prepareParts(originals []*genai.Part, to backend) []*genai.Part {
	var parts []*genai.Part
	for _, original := range originals {
		parts = append(parts, preparePart(original, to))
	}
	parts = withoutEmptyParts(parts)
	// Drop the thoughts that have no signature. They are of no use to the model, and may be another provider's.
	isUnsignedThought := func(part *genai.Part) bool { return isThought(part) && !isSigned(part) }
	return slices.DeleteFunc(parts, isUnsignedThought)
}

// preparePart copies a part, and its call or response, without what the backend rejects.
func preparePart(original *genai.Part, to backend) *genai.Part {
	part := copyOf(original)
	if to.isForeign(part) {
		part.ThoughtSignature = nil
	}
	if call := part.FunctionCall; call != nil {
		part.FunctionCall = &genai.FunctionCall{ID: sentID(call.ID), Name: call.Name, Args: call.Args}
	}
	if response := part.FunctionResponse; response != nil {
		part.FunctionResponse = &genai.FunctionResponse{
			ID:       sentID(response.ID),
			Name:     response.Name,
			Parts:    response.Parts,
			Response: conversation.FillEmptyResult(response.Response),
		}
	}
	if to.vertex {
		return trimForVertex(part)
	}
	return trimForDeveloperAPI(part)
}

// trimForVertex removes a part's metadata. For a server-side tool's call or response it returns an empty part, which is dropped later.
func trimForVertex(part *genai.Part) *genai.Part {
	if part.ToolCall != nil || part.ToolResponse != nil {
		return &genai.Part{}
	}
	part.PartMetadata = nil
	return part
}

// trimForDeveloperAPI removes Hearth's own metadata from a part, and the display name from a file.
func trimForDeveloperAPI(part *genai.Part) *genai.Part {
	part.PartMetadata = withoutOwnKeys(part.PartMetadata)
	if blob := part.InlineData; blob != nil {
		part.InlineData = &genai.Blob{MIMEType: blob.MIMEType, Data: blob.Data}
	}
	if file := part.FileData; file != nil {
		part.FileData = &genai.FileData{MIMEType: file.MIMEType, FileURI: file.FileURI}
	}
	return part
}

// sentID returns the id to send for a call or a response. An id that the agent made up is left out.
func sentID(id string) string {
	if strings.HasPrefix(id, localID) {
		return ""
	}
	return id
}

// withoutOwnKeys returns a copy of the metadata without what Hearth has noted there.
func withoutOwnKeys(metadata map[string]any) map[string]any {
	kept := maps.Clone(metadata)
	maps.DeleteFunc(kept, func(key string, _ any) bool { return strings.HasPrefix(key, modelrules.MetadataPrefix) })
	return kept
}
