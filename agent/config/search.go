package config

import (
	"fmt"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

// geminiToolYAML holds the args of every tool that Gemini runs itself.
type geminiToolYAML struct {
	toolYAML
	// Bypass is ADK's switch for using the tool beside other tools. Hearth always allows that, so it has no effect.
	Bypass bool `json:"bypass_multi_tools_limit"`
}

func geminiTool(construct func() agent.Tool) builder[agent.Tool] {
	return func(args node) (agent.Tool, error) {
		var spec geminiToolYAML
		if err := args.decode(&spec); err != nil {
			return nil, err
		}
		if err := spec.refuseConfirmation(args); err != nil {
			return nil, err
		}
		return construct(), nil
	}
}

type vertexSearchYAML struct {
	geminiToolYAML
	DataStore   string                               `json:"data_store_id"`
	Engine      string                               `json:"search_engine_id"`
	Specs       []*genai.VertexAISearchDataStoreSpec `json:"data_store_specs"`
	Filter      string                               `json:"filter"`
	MaxResults  *int32                               `json:"max_results"`
	Name        string                               `json:"name"`
	Description string                               `json:"description"`
}

// vertexSearches builds the VertexAiSearchTools of one agent. It numbers the tools that have no name,
// because ADK allows several of those and each function needs its own name.
type vertexSearches struct{ unnamed int }

func (v *vertexSearches) build(args node) (agent.Tool, error) {
	var spec vertexSearchYAML
	if err := args.decode(&spec); err != nil {
		return nil, err
	}
	if (spec.DataStore == "") == (spec.Engine == "") {
		return nil, args.failf("give either data_store_id or search_engine_id")
	}
	if spec.Name == "" {
		v.unnamed++
		if v.unnamed > 1 {
			spec.Name = fmt.Sprint("vertex_ai_search_", v.unnamed)
		}
	}
	tool, err := agent.VertexAISearch(spec.Name, spec.Description, genai.VertexAISearch{
		Datastore:      spec.DataStore,
		Engine:         spec.Engine,
		DataStoreSpecs: spec.Specs,
		Filter:         spec.Filter,
		MaxResults:     spec.MaxResults,
	})
	if err != nil {
		return nil, args.fail(err)
	}
	if err := spec.refuseConfirmation(args); err != nil {
		return nil, err
	}
	return tool, nil
}
