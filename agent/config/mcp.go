package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/mcp"
	"github.com/hearth/hearth/internal/core/tap"
)

// mcpYAML holds the args of ADK's McpToolset, plus optional and max_result_bytes. Timeouts are in seconds.
type mcpYAML struct {
	toolYAML
	HTTP struct {
		mcpURLYAML
		TerminateOnClose *bool `json:"terminate_on_close"`
	} `json:"streamable_http_connection_params"`
	SSE   mcpURLYAML `json:"sse_connection_params"`
	Stdio struct {
		Server  commandYAML `json:"server_params"`
		Timeout float64     `json:"timeout"`
	} `json:"stdio_connection_params"`
	Server         commandYAML `json:"stdio_server_params"`
	Filter         []string    `json:"tool_filter"`
	Prefix         string      `json:"tool_name_prefix"`
	Optional       bool        `json:"optional"`
	MaxResultBytes int         `json:"max_result_bytes"`
	UseResources   bool        `json:"use_mcp_resources"`
}

type mcpURLYAML struct {
	URL         string            `json:"url"`
	Headers     map[string]string `json:"headers"`
	Timeout     float64           `json:"timeout"`
	ReadTimeout float64           `json:"sse_read_timeout"`
}

type commandYAML struct {
	Command  string            `json:"command"`
	Args     []string          `json:"args"`
	Env      map[string]string `json:"env"`
	Dir      string            `json:"cwd"`
	Encoding string            `json:"encoding"`
	// EncodingErrorHandler is a setting of Python's codecs, and has no effect.
	EncodingErrorHandler string `json:"encoding_error_handler"`
}

func mcpToolset(args node) (agent.Tool, error) {
	var spec mcpYAML
	if err := args.decode(&spec); err != nil {
		return nil, err
	}
	config, err := spec.config()
	if err != nil {
		return nil, args.fail(err)
	}
	toolset, err := mcp.New(config)
	if err != nil {
		return nil, args.fail(err)
	}
	return toolset, nil
}

func (y mcpYAML) config() (mcp.Config, error) {
	remote := y.HTTP.mcpURLYAML
	if y.SSE.URL != "" {
		remote = y.SSE
	}
	local := y.Server
	if local.Command == "" {
		local = y.Stdio.Server
	}
	utf8 := slices.Contains([]string{"", "utf-8", "utf8"}, strings.ToLower(local.Encoding))
	switch {
	case remote.URL == "" && local.Command == "":
		return mcp.Config{}, errors.New("give streamable_http_connection_params with a url, " +
			"or stdio_server_params with a command, or sse_connection_params with a url")
	case y.SSE.URL != "" && y.HTTP.URL != "":
		return mcp.Config{}, errors.New("give streamable_http_connection_params or sse_connection_params, and not both")
	case !utf8:
		return mcp.Config{}, fmt.Errorf("the encoding must be utf-8, as MCP requires, not %q", local.Encoding)
	case y.UseResources:
		return mcp.Config{}, errors.New("use_mcp_resources is not supported: only a server's tools are offered")
	}
	if err := expandVariables(remote.Headers); err != nil {
		return mcp.Config{}, err
	}
	if err := expandVariables(local.Env); err != nil {
		return mcp.Config{}, err
	}
	config := mcp.Config{
		URL:                  remote.URL,
		SSE:                  y.SSE.URL != "",
		Headers:              remote.Headers,
		KeepSession:          y.HTTP.TerminateOnClose != nil && !*y.HTTP.TerminateOnClose,
		Env:                  local.Env,
		Dir:                  local.Dir,
		Tools:                y.Filter,
		Optional:             y.Optional,
		RequireApproval:      y.RequireConfirmation == askUser,
		RequireStaffApproval: y.RequireConfirmation == askStaff,
		Timeout:              mcpSeconds(cmp.Or(remote.Timeout, y.Stdio.Timeout)),
		ReadTimeout:          mcpSeconds(remote.ReadTimeout),
		MaxResultBytes:       y.MaxResultBytes,
	}
	if y.Prefix != "" {
		config.Prefix = y.Prefix + "_"
	}
	if local.Command != "" {
		config.Command = append([]string{local.Command}, local.Args...)
	}
	return config, nil
}

func mcpSeconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

var variable = regexp.MustCompile(`\$\{\w+\}`)

// expandVariables fills each ${NAME} from the environment, so that a secret need not be in the file.
func expandVariables(values map[string]string) (err error) {
	for key, value := range values {
		values[key] = variable.ReplaceAllStringFunc(value, func(match string) string {
			found, missing := tap.Variable(key, strings.Trim(match, "${}"))
			if missing != nil {
				err = missing
			}
			return found
		})
	}
	return err
}
