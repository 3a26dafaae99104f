package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

// classes returns the builder for each value of agent_class.
func (f fileLoader) classes() map[string]func(node) (agent.Agent, error) {
	return map[string]func(node) (agent.Agent, error){
		"LlmAgent":        f.buildLLM,
		"Agent":           f.buildLLM,
		"SequentialAgent": f.buildSequence,
		"ParallelAgent":   f.buildParallel,
		"LoopAgent":       f.buildLoop,
	}
}

// unsupportedKeys are keys of ADK that Hearth lacks. They have their own error, because "unknown key" would mislead.
var unsupportedKeys = []string{"model_code"}

// commonYAML holds the keys of every class.
type commonYAML struct {
	Class       string `json:"agent_class"`
	Name        string `json:"name"`
	Description string `json:"description"`
	SubAgents   []node `json:"sub_agents"`
	BeforeAgent []node `json:"before_agent_callbacks"`
	AfterAgent  []node `json:"after_agent_callbacks"`
}

type llmYAML struct {
	commonYAML
	Model           string                       `json:"model"`
	Instruction     string                       `json:"instruction"`
	Static          node                         `json:"static_instruction"`
	InputSchema     json.RawMessage              `json:"input_schema"`
	OutputKey       string                       `json:"output_key"`
	OutputSchema    json.RawMessage              `json:"output_schema"`
	NoParent        bool                         `json:"disallow_transfer_to_parent"`
	NoPeers         bool                         `json:"disallow_transfer_to_peers"`
	IncludeContents string                       `json:"include_contents"`
	Tools           []node                       `json:"tools"`
	Config          *genai.GenerateContentConfig `json:"generate_content_config"`
	BeforeModel     []node                       `json:"before_model_callbacks"`
	AfterModel      []node                       `json:"after_model_callbacks"`
	BeforeTool      []node                       `json:"before_tool_callbacks"`
	AfterTool       []node                       `json:"after_tool_callbacks"`
}

// buildAgent builds the agent that the mapping n describes, according to its agent_class.
func (f fileLoader) buildAgent(n node) (agent.Agent, error) {
	class := "LlmAgent"
	if err := n.at("agent_class").decode(&class); err != nil {
		return nil, err
	}
	classes := f.classes()
	shortName := strings.TrimPrefix(strings.TrimPrefix(class, "google.adk."), "agents.")
	build, ok := classes[shortName]
	if !ok {
		return nil, n.at("agent_class").failf("unknown class %q; %s", class, choices(class, slices.Collect(maps.Keys(classes))))
	}
	supported, err := withoutUnsupportedKeys(n)
	if err != nil {
		return nil, err
	}
	return build(supported)
}

// withoutUnsupportedKeys drops each unsupported key that is blank, and fails on one that has a value.
func withoutUnsupportedKeys(n node) (node, error) {
	var supported []node
	for _, child := range n.children {
		if !slices.Contains(unsupportedKeys, snakeCase(child.key)) {
			supported = append(supported, child)
		} else if !child.isBlank() {
			return node{}, child.failf("Hearth does not support this key of ADK's")
		}
	}
	n.children = supported
	return n, nil
}

func (f fileLoader) buildLLM(n node) (agent.Agent, error) {
	var spec llmYAML
	if err := n.decode(&spec); err != nil {
		return nil, err
	}
	if err := spec.check(n); err != nil {
		return nil, err
	}
	static, err := staticInstruction(spec.Static)
	if err != nil {
		return nil, err
	}
	f.model = cmp.Or(spec.Model, f.model)
	model, err := f.Models(f.model)
	if err != nil {
		return nil, n.at("model").fail(err)
	}
	members, err := f.buildMembers(spec.commonYAML)
	if err != nil {
		return nil, err
	}
	llm := &agent.LLM{
		Name:               spec.Name,
		Description:        spec.Description,
		Model:              model,
		Instruction:        spec.Instruction,
		StaticInstruction:  static,
		Config:             spec.Config,
		OmitHistory:        spec.IncludeContents == "none",
		SubAgents:          members.agents,
		NoTransferToParent: spec.NoParent,
		NoTransferToPeers:  spec.NoPeers,
		BeforeAgent:        members.before,
		AfterAgent:         members.after,
	}
	// Validate after each step, so that an error names the line that caused it.
	if err := agent.Validate(llm); err != nil {
		return nil, n.at("name").fail(err)
	}
	llm.OutputKey = spec.OutputKey
	if err := llm.Validate(); err != nil {
		return nil, n.at("output_key").fail(err)
	}
	if err := f.addSchemas(llm, n, spec); err != nil {
		return nil, err
	}
	if err := f.addTools(llm, spec.Tools); err != nil {
		return nil, err
	}
	f.review.noteAgent(n, llm)
	if err := f.addCallbacks(llm, spec); err != nil {
		return nil, err
	}
	return llm, nil
}

// check validates the values that do not depend on anything being built. n is the mapping that y was decoded from.
func (y llmYAML) check(n node) error {
	required := []string{"name"}
	if y.Static.isBlank() {
		required = append(required, "instruction")
	}
	if err := n.require(required...); err != nil {
		return err
	}
	if err := checkGeneration(n.at("generate_content_config")); err != nil {
		return err
	}
	if !slices.Contains([]string{"", "default", "none"}, y.IncludeContents) {
		return n.at("include_contents").mismatch("default or none")
	}
	return nil
}

func (f fileLoader) addTools(llm *agent.LLM, references []node) error {
	tools := f.toolCatalog()
	for _, reference := range references {
		if err := tools.add(&llm.Tools, reference); err != nil {
			return err
		}
		if err := llm.Validate(); err != nil {
			return reference.fail(err)
		}
	}
	return nil
}

func (f fileLoader) addSchemas(llm *agent.LLM, n node, spec llmYAML) (err error) {
	output := n.at("output_schema")
	llm.OutputSchema, err = f.resolveSchema(output, spec.OutputSchema)
	if err != nil {
		return err
	}
	if err := llm.Validate(); err != nil {
		return output.fail(err)
	}
	input := n.at("input_schema")
	if input.isBlank() {
		return nil
	}
	llm.InputSchema, err = f.resolveSchema(input, spec.InputSchema)
	if err != nil {
		return err
	}
	if err := llm.Validate(); err != nil {
		return input.fail(err)
	}
	return nil
}

func (f fileLoader) addCallbacks(llm *agent.LLM, spec llmYAML) error {
	if err := callbacks("BeforeModelCallbacks", f.BeforeModelCallbacks).add(&llm.BeforeModel, spec.BeforeModel...); err != nil {
		return err
	}
	if err := callbacks("AfterModelCallbacks", f.AfterModelCallbacks).add(&llm.AfterModel, spec.AfterModel...); err != nil {
		return err
	}
	if err := callbacks("BeforeToolCallbacks", f.BeforeToolCallbacks).add(&llm.BeforeTool, spec.BeforeTool...); err != nil {
		return err
	}
	return callbacks("AfterToolCallbacks", f.AfterToolCallbacks).add(&llm.AfterTool, spec.AfterTool...)
}

// resolveSchema returns the JSON Schema that is written in place, or the registered schema that {name: NAME} refers to.
func (f fileLoader) resolveSchema(n node, written json.RawMessage) (json.RawMessage, error) {
	name := n.at("name")
	switch {
	case n.kind != null && n.kind != mapping:
		return nil, n.mismatch("a JSON Schema, or {name: NAME}")
	case name.kind == null:
		return written, nil
	case f.Schemas[name.text] == nil:
		return nil, name.failf(
			"unknown schema %q; write a JSON Schema here, or put one in config.Loader.Schemas under that name", name.text)
	}
	return f.Schemas[name.text], nil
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

// require fails on the first key that is missing or blank.
func (n node) require(keys ...string) error {
	for _, key := range keys {
		if value := n.at(key); strings.TrimSpace(value.text) == "" {
			return value.failf("is required")
		}
	}
	return nil
}
