package gemini

import (
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

// localID begins the ids that the agent gives to calls that came with none.
const localID = "adk-"

// foreignIDs begin the ids of calls from the agent and from other providers' models.
var foreignIDs = []string{localID, "call_", "toolu_", "chatcmpl-"}

// dummySignature is the one that Google documents for calls Gemini did not make.
const dummySignature = "skip_thought_signature_validator"

// prepareConfig returns a config that the SDK is free to change, as it does.
func prepareConfig(request *agent.ModelRequest) *genai.GenerateContentConfig {
	config := copyOf(request.Config)
	config.HTTPOptions = copyOf(config.HTTPOptions)

	instruction := copyOf(config.SystemInstruction).Parts
	if request.Instruction != "" {
		instruction = append([]*genai.Part{{Text: request.Instruction}}, instruction...)
	}
	config.SystemInstruction = nil
	if len(instruction) > 0 {
		config.SystemInstruction = genai.NewContentFromParts(instruction, genai.RoleUser)
	}

	var functions []*genai.FunctionDeclaration
	for _, tool := range request.Tools {
		function := &genai.FunctionDeclaration{Name: tool.Name, Description: tool.Description}
		if len(tool.Parameters) > 0 {
			function.ParametersJsonSchema = tool.Parameters
		}
		functions = append(functions, function)
	}
	if len(functions) > 0 {
		config.Tools = append(slices.Clip(config.Tools), &genai.Tool{FunctionDeclarations: functions})
	}
	return config
}

// prepareContents returns a copy of the history in the form that the backend takes.
func prepareContents(history []*genai.Content, vertex bool) []*genai.Content {
	var contents []*genai.Content
	for _, content := range history {
		if content == nil {
			continue
		}
		var parts []*genai.Part
		for _, part := range content.Parts {
			parts = append(parts, preparePart(part, vertex))
		}
		if parts = withoutEmptyParts(parts); len(parts) > 0 {
			contents = append(contents, &genai.Content{Role: content.Role, Parts: parts})
		}
	}
	signForeignCalls(contents)
	for _, content := range contents {
		for _, part := range content.Parts {
			if call := part.FunctionCall; call != nil && strings.HasPrefix(call.ID, localID) {
				call.ID = ""
			}
			if response := part.FunctionResponse; response != nil && strings.HasPrefix(response.ID, localID) {
				response.ID = ""
			}
		}
	}
	return contents
}

// preparePart copies a part, with its call or response, less what the backend rejects.
func preparePart(original *genai.Part, vertex bool) *genai.Part {
	part := copyOf(original)
	if call := part.FunctionCall; call != nil {
		part.FunctionCall = &genai.FunctionCall{ID: call.ID, Name: call.Name, Args: call.Args}
	}
	if response := part.FunctionResponse; response != nil {
		part.FunctionResponse = &genai.FunctionResponse{
			ID: response.ID, Name: response.Name, Response: response.Response, Parts: response.Parts,
		}
		if len(response.Response) == 0 {
			// The field is required, and the SDK leaves an empty object out.
			part.FunctionResponse.Response = map[string]any{"result": nil}
		}
	}
	if vertex {
		part.PartMetadata = nil
		if part.ToolCall != nil || part.ToolResponse != nil {
			return &genai.Part{}
		}
		return part
	}
	if blob := part.InlineData; blob != nil {
		part.InlineData = &genai.Blob{MIMEType: blob.MIMEType, Data: blob.Data}
	}
	if file := part.FileData; file != nil {
		part.FileData = &genai.FileData{MIMEType: file.MIMEType, FileURI: file.FileURI}
	}
	return part
}

// signForeignCalls gives the dummy signature to the current turn's steps that
// Gemini did not make. One of its own that lost its signature is left to be
// refused, because the dummy would hide the loss and weaken the answers.
func signForeignCalls(contents []*genai.Content) {
	for _, content := range slices.Backward(contents) {
		if content.Role != genai.RoleModel && !slices.ContainsFunc(content.Parts, isResponse) {
			return
		}
		if i := slices.IndexFunc(content.Parts, isCall); i >= 0 {
			if first := content.Parts[i]; !isSigned(first) && isForeign(first.FunctionCall.ID) {
				first.ThoughtSignature = []byte(dummySignature)
			}
		}
	}
}

func isForeign(id string) bool {
	return id == "" || slices.ContainsFunc(foreignIDs, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
}

// copyOf returns a shallow copy, or a zero value for nil.
func copyOf[T any](original *T) *T {
	if original == nil {
		return new(T)
	}
	return new(*original)
}
