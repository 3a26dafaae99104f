package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// An Example is a message, and how the model should deal with it.
type Example struct {
	Input *genai.Content
	// Output is what follows: text, function calls and their results. A content with no role is the model's.
	Output []*genai.Content
}

// Examples returns a tool that has no function, and adds the examples to the agent's instruction.
// They are not templates.
func Examples(examples ...Example) (agent.Tool, error) {
	if len(examples) == 0 {
		return nil, errors.New("there are no examples")
	}
	var text strings.Builder
	text.WriteString("<EXAMPLES>\nThese show how to deal with a message. They are not part of this conversation.\n")
	for i, example := range examples {
		fmt.Fprintf(&text, "\nExample %d\n", i+1)
		if err := example.write(&text); err != nil {
			return nil, fmt.Errorf("example %d: %w", i+1, err)
		}
	}
	text.WriteString("</EXAMPLES>")
	return exampleTool{text: text.String()}, nil
}

func (e Example) write(text *strings.Builder) error {
	if len(e.Output) == 0 {
		return errors.New("it has no output")
	}
	if err := writeContent(text, e.Input, genai.RoleUser); err != nil {
		return fmt.Errorf("its input: %w", err)
	}
	for _, content := range e.Output {
		if err := writeContent(text, content, genai.RoleModel); err != nil {
			return fmt.Errorf("its output: %w", err)
		}
	}
	return nil
}

func writeContent(text *strings.Builder, content *genai.Content, defaultRole string) error {
	if content == nil || len(content.Parts) == 0 {
		return errors.New("it is empty")
	}
	role := content.Role
	if role == "" {
		role = defaultRole
	}
	for _, part := range content.Parts {
		line, err := exampleLine(role, part)
		if err != nil {
			return err
		}
		text.WriteString(line + "\n")
	}
	return nil
}

var errBadExamplePart = errors.New("a part must be text, a function call or a function response")

func exampleLine(role string, part *genai.Part) (string, error) {
	if part == nil {
		return "", errBadExamplePart
	}
	switch {
	case part.FunctionCall != nil:
		args, err := objectText(part.FunctionCall.Args)
		return fmt.Sprintf("(%s calls the tool %s with %s)", role, part.FunctionCall.Name, args), err
	case part.FunctionResponse != nil:
		result, err := objectText(part.FunctionResponse.Response)
		return fmt.Sprintf("(the tool %s returns %s)", part.FunctionResponse.Name, result), err
	case part.Text != "":
		return role + ": " + strings.TrimSpace(part.Text), nil
	}
	return "", errBadExamplePart
}

func objectText(object map[string]any) (string, error) {
	if object == nil {
		return "{}", nil
	}
	data, err := jsonx.Marshal(object)
	return string(data), err
}

type exampleTool struct{ text string }

func (exampleTool) Functions(context.Context, *agent.Turn) ([]*agent.Function, error) {
	return nil, nil
}

func (t exampleTool) PrepareRequest(_ context.Context, _ *agent.Turn, request *agent.ModelRequest) error {
	request.Instruction += "\n\n" + t.text
	return nil
}
