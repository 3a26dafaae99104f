package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"
)

// ErrBadOutput means that the model's answer did not fit the agent's OutputSchema, even when it was asked again.
var ErrBadOutput = errors.New("the answer does not fit the output schema")

// SchemaFor returns the JSON Schema of a type, by the rules of NewTool, for LLM.OutputSchema.
// It panics if the type has none, as a channel does not.
func SchemaFor[T any]() json.RawMessage {
	schema, err := schemaOf[T]()
	if err != nil {
		panic(err)
	}
	return schema
}

// askForOutput has the provider enforce the schema, unless that would keep the model from its tools.
func (a *LLM) askForOutput(request *ModelRequest) {
	request.Config = cmp.Or(request.Config, &genai.GenerateContentConfig{})
	if len(request.Tools)+len(request.Config.Tools) > 0 {
		request.Instruction += "\n\nGive your final answer as JSON alone, to this schema: " + string(a.OutputSchema)
		return
	}
	request.Config.ResponseMIMEType, request.Config.ResponseJsonSchema = "application/json", a.OutputSchema
}

var codeFence = regexp.MustCompile("(?s)^```(?:json)?(.*)```$")

func (a *LLM) parseOutput(text string) (json.RawMessage, error) {
	schema, err := resolveSchema(a.OutputSchema)
	if err != nil {
		return nil, err
	}
	var value json.RawMessage
	if err := json.Unmarshal([]byte(codeFence.ReplaceAllString(strings.TrimSpace(text), "$1")), &value); err != nil {
		return nil, errors.New("it is not JSON")
	}
	return value, checkValue(schema, value)
}

// mendOutput asks once more, with no tools and the schema enforced, if an answer does not fit.
func (a *LLM) mendOutput(ctx context.Context, inv *Invocation, request *ModelRequest, response *ModelResponse) (*ModelResponse, error) {
	value, err := a.parseOutput(textOf(response.Content))
	if err != nil {
		if err := inv.run.countModelCall(); err != nil {
			return nil, err
		}
		again, config := *request, *cmp.Or(request.Config, &genai.GenerateContentConfig{})
		again.Tools, again.Config, config.Tools, config.ToolConfig = nil, &config, nil, nil
		again.Contents = append(slices.Clip(request.Contents), genai.NewContentFromText(textOf(response.Content), genai.RoleModel),
			Text(fmt.Sprintf("That does not fit the schema (%v). Give the answer again, as JSON alone.", err)))
		a.askForOutput(&again)
		grounding := response.Grounding
		if response, err = a.generate(ctx, inv, &again); err != nil {
			return nil, err
		}
		response = new(*response)
		response.Grounding = withSources(response.Grounding, grounding)
		if value, err = a.parseOutput(textOf(response.Content)); err != nil {
			// The validator quotes the answer, which must stay out of logs.
			return nil, &ModelError{Model: a.Model.Name(), Err: fmt.Errorf("agent %s: %w", a.Name, ErrBadOutput)}
		}
	}
	if textOf(response.Content) != string(value) {
		response = new(*response)
		response.Content = genai.NewContentFromText(string(value), genai.RoleModel)
	}
	return response, nil
}
