// Package agentcheck finds, at startup, the settings and tools of an agent that its model does not support,
// and the likely mistakes in its templates.
package agentcheck

import (
	"fmt"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/internal/core/slots"
)

// A configChecker is a model that does not take all of Gemini's settings.
type configChecker interface {
	CheckConfig(config *genai.GenerateContentConfig) (ignored []string, err error)
}

// A geminiTool is a tool that Gemini runs itself.
type geminiTool interface {
	GeminiTool() (name string, builtIn *genai.Tool)
}

// A Warning is about an agent's Instruction, about one of its tools, or else about its Config.
type Warning struct {
	Instruction bool
	// Tool is an index of the agent's Tools, or -1.
	Tool int
	// Setting is a path within the Config, such as thinking_config.thinking_budget. It is empty for the whole Config.
	Setting string
	Message string
}

// Warnings checks one agent.
func Warnings(llm *agent.LLM) []Warning {
	warnings := checkSettings(llm.Model, llm.Config)
	for _, message := range slots.Warnings(llm.Instruction) {
		warnings = append(warnings, Warning{Instruction: true, Tool: -1, Message: message})
	}
	for i, tool := range llm.Tools {
		for _, message := range ownWarnings(tool) {
			warnings = append(warnings, Warning{Tool: i, Message: message})
		}
		if message := checkTool(llm.Model, tool); message != "" {
			warnings = append(warnings, Warning{Tool: i, Message: message})
		}
	}
	return warnings
}

// ownWarnings returns what a function or a toolset has found in its own settings.
func ownWarnings(tool agent.Tool) []string {
	switch tool := tool.(type) {
	case *agent.Function:
		return tool.Warnings
	case interface{ Warnings() []string }:
		return tool.Warnings()
	}
	return nil
}

func checkSettings(model agent.Model, config *genai.GenerateContentConfig) []Warning {
	checker, ok := model.(configChecker)
	if !ok || config == nil {
		return nil
	}
	var warnings []Warning
	ignored, err := checker.CheckConfig(config)
	if err != nil {
		message := fmt.Sprintf("every call of the model %s will fail: %v", model.Name(), err)
		warnings = append(warnings, Warning{Tool: -1, Message: message})
	}
	for _, setting := range ignored {
		message := fmt.Sprintf("%s cannot be sent to the model %s, and is ignored", setting, model.Name())
		warnings = append(warnings, Warning{Tool: -1, Setting: setting, Message: message})
	}
	return warnings
}

// checkTool returns why the tool will not work on the model, or "".
func checkTool(model agent.Model, tool agent.Tool) string {
	own, ok := tool.(geminiTool)
	if !ok {
		return ""
	}
	name, builtIn := own.GeminiTool()
	needsVertex := builtIn.Retrieval != nil || builtIn.EnterpriseWebSearch != nil
	if needsVertex && onDeveloperAPI(model) {
		return fmt.Sprintf("%s will fail, because it needs Vertex AI and the model %s is on the Gemini Developer API: "+
			"set GOOGLE_GENAI_USE_VERTEXAI=true and GOOGLE_CLOUD_PROJECT", name, model.Name())
	}
	checker, ok := model.(configChecker)
	if !ok {
		return ""
	}
	if _, err := checker.CheckConfig(&genai.GenerateContentConfig{Tools: []*genai.Tool{builtIn}}); err != nil {
		return fmt.Sprintf("%s will fail on the model %s: %v", name, model.Name(), err)
	}
	return ""
}

func onDeveloperAPI(model agent.Model) bool {
	geminiModel, ok := model.(*gemini.Model)
	return ok && geminiModel.Client().GenAI().ClientConfig().Backend == genai.BackendGeminiAPI
}

// LLMs returns the agents with a model among root and its sub-agents. It cannot see into agent.AsTool.
func LLMs(root agent.Agent) []*agent.LLM {
	var found []*agent.LLM
	// The tree may not have been validated yet, so it may hold a nil or a cycle.
	seen := map[string]bool{}
	var visit func(agent.Agent)
	visit = func(a agent.Agent) {
		if a == nil || seen[a.Describe().Name] {
			return
		}
		seen[a.Describe().Name] = true
		if llm, ok := a.(*agent.LLM); ok {
			found = append(found, llm)
		}
		for _, sub := range a.Describe().SubAgents {
			visit(sub)
		}
	}
	visit(root)
	return found
}
