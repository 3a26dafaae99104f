package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

// classes are the values of agent_class.
func (l Loader) classes() map[string]func(node) (agent.Agent, error) {
	return map[string]func(node) (agent.Agent, error){
		"LlmAgent": l.llm,
		"Agent":    l.llm,
	}
}

// unsupportedKeys are ADK's, so "unknown key" would mislead.
var unsupportedKeys = []string{
	"sub_agents", "input_schema", "output_schema", "static_instruction", "model_code",
	"disallow_transfer_to_parent", "disallow_transfer_to_peers",
}

// commonYAML holds the keys of every class.
type commonYAML struct {
	Class       string `json:"agent_class"`
	Name        string `json:"name"`
	Description string `json:"description"`
	BeforeAgent []node `json:"before_agent_callbacks"`
	AfterAgent  []node `json:"after_agent_callbacks"`
}

type llmYAML struct {
	commonYAML
	Model           string                       `json:"model"`
	Instruction     string                       `json:"instruction"`
	OutputKey       string                       `json:"output_key"`
	IncludeContents string                       `json:"include_contents"`
	Tools           []node                       `json:"tools"`
	Config          *genai.GenerateContentConfig `json:"generate_content_config"`
	BeforeModel     []node                       `json:"before_model_callbacks"`
	AfterModel      []node                       `json:"after_model_callbacks"`
	BeforeTool      []node                       `json:"before_tool_callbacks"`
	AfterTool       []node                       `json:"after_tool_callbacks"`
}

func (l Loader) agent(n node) (agent.Agent, error) {
	class, classes := "LlmAgent", l.classes()
	if err := n.at("agent_class").decode(&class); err != nil {
		return nil, err
	}
	build, ok := classes[strings.TrimPrefix(strings.TrimPrefix(class, "google.adk."), "agents.")]
	if !ok {
		return nil, n.at("agent_class").failf("unknown class %q; %s", class, choices(class, slices.Collect(maps.Keys(classes))))
	}
	var supported []node
	for _, child := range n.children {
		if !slices.Contains(unsupportedKeys, snakeCase(child.key)) {
			supported = append(supported, child)
		} else if len(child.children) > 0 || child.kind == scalar && child.value != false {
			return nil, child.failf("Hearth does not support this key of ADK's")
		}
	}
	n.children = supported
	return build(n)
}

func (l Loader) llm(n node) (agent.Agent, error) {
	var source llmYAML
	if err := n.decode(&source); err != nil {
		return nil, err
	}
	if err := cmp.Or(n.require("name", "instruction"), checkGeneration(n.at("generate_content_config"))); err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "default", "none"}, source.IncludeContents) {
		return nil, n.at("include_contents").mismatch("default or none")
	}
	model, err := l.Models(source.Model)
	if err != nil {
		return nil, n.at("model").fail(err)
	}
	a := &agent.LLM{
		Name: source.Name, Description: source.Description, Model: model, Instruction: source.Instruction,
		Config: source.Config, OmitHistory: source.IncludeContents == "none",
	}
	// Validating after each step puts a fault on the line that caused it.
	if err := agent.Validate(a); err != nil {
		return nil, n.at("name").fail(err)
	}
	a.OutputKey = source.OutputKey
	if err := a.Validate(); err != nil {
		return nil, n.at("output_key").fail(err)
	}
	for _, reference := range source.Tools {
		if err := l.tools().add(&a.Tools, reference); err != nil {
			return nil, err
		}
		if err := a.Validate(); err != nil {
			return nil, reference.fail(err)
		}
	}
	return a, cmp.Or(
		l.agentCallbacks().add(&a.BeforeAgent, source.BeforeAgent...),
		l.agentCallbacks().add(&a.AfterAgent, source.AfterAgent...),
		callbacks("BeforeModelCallbacks", l.BeforeModelCallbacks).add(&a.BeforeModel, source.BeforeModel...),
		callbacks("AfterModelCallbacks", l.AfterModelCallbacks).add(&a.AfterModel, source.AfterModel...),
		callbacks("BeforeToolCallbacks", l.BeforeToolCallbacks).add(&a.BeforeTool, source.BeforeTool...),
		callbacks("AfterToolCallbacks", l.AfterToolCallbacks).add(&a.AfterTool, source.AfterTool...),
	)
}

// checkGeneration refuses the fields of genai's config that are not generation settings.
func checkGeneration(config node) error {
	for _, refused := range []struct{ key, instead string }{
		{"system_instruction", "use the agent's instruction"},
		{"tools", "use the agent's tools"},
		{"http_options", "the model's client decides how requests are sent"},
	} {
		if value := config.at(refused.key); value.kind != null {
			return value.failf("cannot be set here: %s", refused.instead)
		}
	}
	return nil
}

// require checks that each key has some text.
func (n node) require(keys ...string) error {
	for _, key := range keys {
		if value := n.at(key); strings.TrimSpace(value.text) == "" {
			return value.failf("is required")
		}
	}
	return nil
}
