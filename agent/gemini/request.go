package gemini

import (
	"encoding/json"
	"maps"
	"reflect"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini/internal/vertexschema"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file splits a request in two: the settings that the SDK encodes, and the body that this package encodes itself.

// A body is the large part of a request, which bypasses the SDK. The SDK would convert it to or from JSON
// three times, which is most of a long turn's CPU. It would also round large integers, and sort a schema's properties.
type body struct {
	contents json.RawMessage
	// functions is one tool that declares all the functions, or nil.
	functions json.RawMessage
	// responseSchema may be nil.
	responseSchema json.RawMessage
}

// prepareRequest returns the config to give the SDK, and the body to insert into the request
// that the SDK builds. The body has no contents yet.
func prepareRequest(request *agent.ModelRequest, to backend) (*genai.GenerateContentConfig, *body, error) {
	functions, err := encodeFunctions(request.Tools, to)
	if err != nil {
		return nil, nil, err
	}
	config := prepareConfig(request, to)
	responseSchema, err := encodeResponseSchema(config.ResponseJsonSchema, to)
	if err != nil {
		return nil, nil, err
	}
	config.ResponseJsonSchema = nil
	// Check that the config can be encoded. The SDK would ignore the error, and send an empty request.
	if _, err := json.Marshal(config); err != nil {
		return nil, nil, err
	}
	return config, &body{functions: functions, responseSchema: responseSchema}, nil
}

// insertInto completes the request that the SDK has built.
func (b *body) insertInto(built map[string]any) {
	built["contents"] = b.contents
	if b.functions != nil {
		tools := itemsOf(built["tools"])
		built["tools"] = append(tools, b.functions)
	}
	if b.responseSchema != nil {
		settings := map[string]any{"responseJsonSchema": b.responseSchema}
		others, _ := built["generationConfig"].(map[string]any)
		maps.Copy(settings, others)
		built["generationConfig"] = settings
	}
}

// itemsOf returns the items of a list. It uses reflection, because the list's type in the SDK's request varies.
func itemsOf(list any) []any {
	value := reflect.ValueOf(list)
	if value.Kind() != reflect.Slice {
		return nil
	}
	var items []any
	for _, item := range value.Seq2() {
		items = append(items, item.Interface())
	}
	return items
}

// prepareConfig returns the request's config, with its instruction. It is a copy, because the SDK changes it.
func prepareConfig(request *agent.ModelRequest, to backend) *genai.GenerateContentConfig {
	config := copyOf(request.Config)
	config.HTTPOptions = copyOf(config.HTTPOptions)
	config.SystemInstruction = joinInstructions(request.Instruction, config.SystemInstruction)

	// Only a stream from Vertex AI can bring a call's arguments in pieces.
	// Elsewhere, drop the setting: the call is the same without it.
	canStreamArguments := to.vertex && request.Stream
	if !canStreamArguments {
		config.ToolConfig = withoutStreamedArguments(config.ToolConfig)
	}
	return config
}

// joinInstructions returns the agent's instruction followed by the config's, or nil if both are empty.
func joinInstructions(fromAgent string, fromConfig *genai.Content) *genai.Content {
	var parts []*genai.Part
	if fromAgent != "" {
		parts = append(parts, &genai.Part{Text: fromAgent})
	}
	if fromConfig != nil {
		parts = append(parts, fromConfig.Parts...)
	}
	if len(parts) == 0 {
		return nil
	}
	return genai.NewContentFromParts(parts, genai.RoleUser)
}

func withoutStreamedArguments(original *genai.ToolConfig) *genai.ToolConfig {
	if original == nil || original.FunctionCallingConfig == nil {
		return original
	}
	config := copyOf(original)
	config.FunctionCallingConfig = copyOf(original.FunctionCallingConfig)
	config.FunctionCallingConfig.StreamFunctionCallArguments = nil
	return config
}

// encodeFunctions returns the JSON of one tool that declares all the functions, or nil if there are none.
func encodeFunctions(tools []agent.ToolSpec, to backend) (json.RawMessage, error) {
	if len(tools) == 0 {
		return nil, nil
	}
	var functions []*genai.FunctionDeclaration
	for _, tool := range tools {
		function := &genai.FunctionDeclaration{Name: tool.Name, Description: tool.Description}
		switch {
		case len(tool.Parameters) == 0:
			// The function takes no arguments.
		case to.vertex:
			function.ParametersJsonSchema = vertexschema.Parameters(tool.Parameters)
		default:
			function.ParametersJsonSchema = tool.Parameters
		}
		functions = append(functions, function)
	}
	return jsonx.Marshal(&genai.Tool{FunctionDeclarations: functions})
}

// encodeResponseSchema returns the JSON of the reply's schema, or nil if there is none.
func encodeResponseSchema(schema any, to backend) (json.RawMessage, error) {
	encoded, err := jsonx.Marshal(schema)
	if err != nil {
		return nil, err
	}
	if string(encoded) == "null" {
		return nil, nil
	}
	if to.vertex {
		return vertexschema.Response(encoded), nil
	}
	return encoded, nil
}

// copyOf returns a shallow copy, or a zero value for nil.
func copyOf[T any](original *T) *T {
	if original == nil {
		return new(T)
	}
	return new(*original)
}
