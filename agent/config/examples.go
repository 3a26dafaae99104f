package config

import (
	"errors"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
)

type exampleYAML struct {
	Input  node `json:"input"`
	Output node `json:"output"`
}

func exampleTool(args node) (agent.Tool, error) {
	written := args.at("examples")
	if written.kind == scalar {
		return nil, written.failf("%q names a provider in Python, which Hearth cannot load; "+
			"list the examples here, each with an input and an output", written.text)
	}
	var spec struct {
		Examples []node `json:"examples"`
	}
	if err := args.decode(&spec); err != nil {
		return nil, err
	}
	var examples []tools.Example
	for _, item := range spec.Examples {
		example, err := readExample(item)
		if err != nil {
			return nil, err
		}
		examples = append(examples, example)
	}
	tool, err := tools.Examples(examples...)
	if err != nil {
		return nil, written.fail(err)
	}
	return tool, nil
}

func readExample(n node) (tools.Example, error) {
	if err := n.decode(&exampleYAML{}); err != nil {
		return tools.Example{}, err
	}
	input, err := n.at("input").content(checkExamplePart)
	if err != nil {
		return tools.Example{}, err
	}
	// The output is a list of contents, or one alone.
	output := n.at("output")
	steps := []node{output}
	if output.kind == list && !output.isBlank() {
		steps = output.children
	}
	example := tools.Example{Input: input}
	for _, step := range steps {
		content, err := step.content(checkExamplePart)
		if err != nil {
			return tools.Example{}, err
		}
		example.Output = append(example.Output, content)
	}
	return example, nil
}

func checkExamplePart(part *genai.Part) error {
	if part.Text == "" && part.FunctionCall == nil && part.FunctionResponse == nil {
		return errors.New("must have text, a function_call or a function_response")
	}
	return nil
}
