package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
)

func (l Loader) tools() catalog[agent.Tool] {
	return catalog[agent.Tool]{noun: "tool", field: "Tools", registered: l.Tools, builtin: map[string]builder[agent.Tool]{
		"get_session_state": plain(tools.GetSessionState),
		"remember":          plain(tools.Remember),
		"save_note":         plain(tools.SaveNote),
		"get_notes":         plain(tools.GetNotes),
		"calculator":        plain(tools.Calculator),
		"load_memory":       plain(agent.LoadMemory),
		"preload_memory":    plain(agent.PreloadMemory),
		"HttpTool":          httpTool,
	}}
}

func (l Loader) agentCallbacks() catalog[agent.AgentCallback] {
	c := callbacks("AgentCallbacks", l.AgentCallbacks)
	c.builtin = map[string]builder[agent.AgentCallback]{
		"count_turns":    countTurns,
		"save_to_memory": func(args node) (agent.AgentCallback, error) { return agent.SaveToMemory, args.decode(&struct{}{}) },
	}
	return c
}

// toolYAML holds the args that every built-in tool takes.
type toolYAML struct {
	RequireConfirmation bool `json:"require_confirmation"`
}

func (t toolYAML) check(args node) error {
	if t.RequireConfirmation {
		return args.at("require_confirmation").failf("true is not supported: the tool would run without asking")
	}
	return nil
}

// plain builds a tool that has no args of its own.
func plain[T agent.Tool](construct func() T) builder[agent.Tool] {
	return func(args node) (agent.Tool, error) {
		var source toolYAML
		if err := args.decode(&source); err != nil {
			return nil, err
		}
		return construct(), source.check(args)
	}
}

func httpTool(args node) (agent.Tool, error) {
	var source struct {
		toolYAML
		Name           string          `json:"name"`
		Description    string          `json:"description"`
		URL            string          `json:"url"`
		Method         string          `json:"method"`
		Parameters     json.RawMessage `json:"parameters"`
		Idempotent     bool            `json:"idempotent"`
		Timeout        time.Duration   `json:"timeout"`
		MaxResultBytes int             `json:"max_result_bytes"`
	}
	if err := args.decode(&source); err != nil {
		return nil, err
	}
	if err := cmp.Or(args.require("name", "url"), source.check(args)); err != nil {
		return nil, err
	}
	tool, err := tools.HTTP(tools.HTTPConfig{
		Name: source.Name, Description: source.Description, URL: source.URL, Method: source.Method,
		Parameters: source.Parameters, Idempotent: source.Idempotent,
		Timeout: source.Timeout, MaxResultBytes: source.MaxResultBytes,
	})
	var setting *tools.SettingError
	if errors.As(err, &setting) {
		return nil, args.at(setting.Setting).fail(setting.Err)
	}
	return tool, err
}

func countTurns(args node) (agent.AgentCallback, error) {
	var source struct {
		Key string `json:"key"`
	}
	if err := cmp.Or(args.decode(&source), args.require("key")); err != nil {
		return nil, err
	}
	callback, err := tools.CountTurns(source.Key)
	if err != nil {
		return nil, args.at("key").fail(err)
	}
	return callback, nil
}
