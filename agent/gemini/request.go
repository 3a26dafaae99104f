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

// A body is the large part of a request, which goes around the SDK. The SDK would take it through
// JSON three times, which is most of a long turn's CPU, rounds large integers and sorts a schema's properties.
type body struct {
	contents json.RawMessage
	// functions is the tool that declares them, or nil.
	functions json.RawMessage
	// responseSchema may be nil.
	responseSchema json.RawMessage
}

// prepareRequest returns the config for the SDK, and the body to put into what the SDK makes of it. The body has no contents yet.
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
	// The SDK would ignore this error, and go on with an empty request.
	if _, err := json.Marshal(config); err != nil {
		return nil, nil, err
	}
	return config, &body{functions: functions, responseSchema: responseSchema}, nil
}

// insertInto completes the request that the SDK has built.
func (b *body) insertInto(built map[string]any) {
	built["contents"] = b.contents
	if b.functions != nil {
		built["tools"] = append(itemsOf(built["tools"]), b.functions)
	}
	if b.responseSchema != nil {
		settings := map[string]any{"responseJsonSchema": b.responseSchema}
		others, _ := built["generationConfig"].(map[string]any)
		maps.Copy(settings, others)
		built["generationConfig"] = settings
	}
}

// itemsOf returns the items of a list, whose type in the SDK's request varies.
func itemsOf(list any) []any {
	var items []any
	if value := reflect.ValueOf(list); value.Kind() == reflect.Slice {
		for _, item := range value.Seq2() {
			items = append(items, item.Interface())
		}
	}
	return items
}

// prepareConfig returns a config that the SDK is free to change, as it does.
func prepareConfig(request *agent.ModelRequest, to backend) *genai.GenerateContentConfig {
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

	// Only a stream from Vertex AI has arguments in pieces. The call is the same without the setting.
	canStreamArguments := to.vertex && request.Stream
	if !canStreamArguments && config.ToolConfig != nil && config.ToolConfig.FunctionCallingConfig != nil {
		calling := copyOf(config.ToolConfig.FunctionCallingConfig)
		calling.StreamFunctionCallArguments = nil
		config.ToolConfig = copyOf(config.ToolConfig)
		config.ToolConfig.FunctionCallingConfig = calling
	}
	return config
}

func encodeFunctions(tools []agent.ToolSpec, to backend) (json.RawMessage, error) {
	if len(tools) == 0 {
		return nil, nil
	}
	var functions []*genai.FunctionDeclaration
	for _, tool := range tools {
		function := &genai.FunctionDeclaration{Name: tool.Name, Description: tool.Description}
		switch {
		case len(tool.Parameters) == 0:
		case to.vertex:
			function.ParametersJsonSchema = vertexschema.Parameters(tool.Parameters)
		default:
			function.ParametersJsonSchema = tool.Parameters
		}
		functions = append(functions, function)
	}
	return jsonx.Marshal(&genai.Tool{FunctionDeclarations: functions})
}

func encodeResponseSchema(schema any, to backend) (json.RawMessage, error) {
	encoded, err := jsonx.Marshal(schema)
	if err != nil || string(encoded) == "null" {
		return nil, err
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
