package config

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
)

// toolCatalog returns the tools that one agent can name.
func (f fileLoader) toolCatalog() catalog[agent.Tool] {
	return catalog[agent.Tool]{noun: "tool", field: "Tools", registered: f.Tools, builtin: map[string]builder[agent.Tool]{
		"get_session_state": plain(tools.GetSessionState),
		"remember":          plain(tools.Remember),
		"save_note":         plain(tools.SaveNote),
		"get_notes":         plain(tools.GetNotes),
		"calculator":        plain(tools.Calculator),
		"schedule_run":      plain(tools.ScheduleRun),
		"list_runs":         plain(tools.ListRuns),
		"cancel_run":        plain(tools.CancelRun),
		"load_memory":       plain(agent.LoadMemory),
		"forget_memory":     plain(agent.ForgetMemory),
		"preload_memory":    plain(agent.PreloadMemory),
		"load_web_page":     plain(tools.LoadWebPage),
		"get_user_choice":   plain(tools.GetUserChoice),
		"load_artifacts":    plain(agent.LoadArtifacts),
		"exit_loop":         plain(agent.ExitLoop),
		"AgentTool":         f.agentTool,
		"McpToolset":        mcpToolset,
		"MCPToolset":        mcpToolset,
		"HttpTool":          httpTool,
		"ExampleTool":       exampleTool,

		"LongRunningFunctionTool": f.longRunningTool,

		"google_search":         geminiTool(agent.GoogleSearch),
		"url_context":           geminiTool(agent.URLContext),
		"enterprise_web_search": geminiTool(agent.EnterpriseWebSearch),
		"google_maps_grounding": geminiTool(agent.GoogleMapsGrounding),
		"VertexAiSearchTool":    new(vertexSearches).build,
	}}
}

func (l Loader) agentCallbacks() catalog[agent.Callback] {
	c := callbacks("AgentCallbacks", l.AgentCallbacks)
	c.builtin = map[string]builder[agent.Callback]{
		"count_turns":    countTurns,
		"save_to_memory": saveToMemory,
	}
	return c
}

// toolYAML holds the args that every built-in tool takes.
type toolYAML struct {
	RequireConfirmation approver `json:"require_confirmation"`
}

// An approver is the value of require_confirmation: false, true or staff.
type approver int

const (
	askNobody approver = iota
	askUser
	askStaff
)

func (t toolYAML) apply(function *agent.Function) *agent.Function {
	function.RequireApproval = t.RequireConfirmation == askUser
	function.RequireStaffApproval = t.RequireConfirmation == askStaff
	return function
}

// refuseConfirmation fails if require_confirmation is set. Only a tool that is a single function can ask for approval.
func (t toolYAML) refuseConfirmation(args node) error {
	if t.RequireConfirmation != askNobody {
		return args.at("require_confirmation").failf("this tool cannot ask for confirmation")
	}
	return nil
}

// plain builds a tool that has no args of its own.
func plain[T agent.Tool](construct func() T) builder[agent.Tool] {
	return func(args node) (agent.Tool, error) {
		var spec toolYAML
		if err := args.decode(&spec); err != nil {
			return nil, err
		}
		tool := agent.Tool(construct())
		if function, ok := tool.(*agent.Function); ok {
			return spec.apply(function), nil
		}
		if err := spec.refuseConfirmation(args); err != nil {
			return nil, err
		}
		return tool, nil
	}
}

func httpTool(args node) (agent.Tool, error) {
	var spec struct {
		toolYAML
		Name           string            `json:"name"`
		Description    string            `json:"description"`
		URL            string            `json:"url"`
		Method         string            `json:"method"`
		Parameters     json.RawMessage   `json:"parameters"`
		Headers        map[string]string `json:"headers"`
		LongRunning    bool              `json:"long_running"`
		Idempotent     bool              `json:"idempotent"`
		Timeout        time.Duration     `json:"timeout"`
		MaxResultBytes int               `json:"max_result_bytes"`
	}
	if err := args.decode(&spec); err != nil {
		return nil, err
	}
	if err := args.require("name", "url"); err != nil {
		return nil, err
	}
	if err := expandVariables(spec.Headers); err != nil {
		return nil, args.at("headers").fail(err)
	}
	tool, err := tools.HTTP(tools.HTTPConfig{
		Name:           spec.Name,
		Description:    spec.Description,
		URL:            spec.URL,
		Method:         spec.Method,
		Headers:        spec.Headers,
		Parameters:     spec.Parameters,
		Idempotent:     spec.Idempotent,
		Timeout:        spec.Timeout,
		MaxResultBytes: spec.MaxResultBytes,
	})
	var setting *tools.SettingError
	if errors.As(err, &setting) {
		return nil, args.at(setting.Setting).fail(setting.Err)
	}
	if err != nil {
		return nil, err
	}
	tool.LongRunning = spec.LongRunning
	return spec.apply(tool), nil
}

// longRunningTool offers a Go function as one whose result the client sends later.
func (f fileLoader) longRunningTool(args node) (agent.Tool, error) {
	var spec struct {
		toolYAML
		Func string `json:"func"`
	}
	if err := args.decode(&spec); err != nil {
		return nil, err
	}
	if err := args.require("func"); err != nil {
		return nil, err
	}
	function, ok := f.Tools[spec.Func].(*agent.Function)
	if !ok {
		return nil, args.at("func").failf(
			"unknown function %q; write it with agent.NewTool and put it in config.Loader.Tools under that name", spec.Func)
	}
	if err := function.Validate(); err != nil {
		return nil, args.at("func").fail(err)
	}
	// Return a copy, because other agents may use the registered function unchanged.
	return &agent.Function{
		ToolSpec:             function.ToolSpec,
		Run:                  function.Run,
		Idempotent:           function.Idempotent,
		RequireApproval:      function.RequireApproval || spec.RequireConfirmation == askUser,
		RequireStaffApproval: function.RequireStaffApproval || spec.RequireConfirmation == askStaff,
		LongRunning:          true,
		Local:                function.Local,
		Endpoint:             function.Endpoint,
	}, nil
}

func saveToMemory(args node) (agent.Callback, error) {
	var noKeys struct{}
	if err := args.decode(&noKeys); err != nil {
		return nil, err
	}
	return agent.SaveToMemory, nil
}

func countTurns(args node) (agent.Callback, error) {
	var spec struct {
		Key string `json:"key"`
	}
	if err := args.decode(&spec); err != nil {
		return nil, err
	}
	if err := args.require("key"); err != nil {
		return nil, err
	}
	callback, err := tools.CountTurns(spec.Key)
	if err != nil {
		return nil, args.at("key").fail(err)
	}
	return callback, nil
}
