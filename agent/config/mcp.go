package config

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/mcp"
)

type commandYAML struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
}

// mcpYAML is ADK's, whose timeouts are in seconds.
type mcpYAML struct {
	toolYAML
	HTTP struct {
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		Timeout float64           `json:"timeout"`
	} `json:"streamable_http_connection_params"`
	Stdio struct {
		Server  commandYAML `json:"server_params"`
		Timeout float64     `json:"timeout"`
	} `json:"stdio_connection_params"`
	Server         commandYAML `json:"stdio_server_params"`
	Filter         []string    `json:"tool_filter"`
	Prefix         string      `json:"tool_name_prefix"`
	MaxResultBytes int         `json:"max_result_bytes"`
}

func mcpToolset(args node) (agent.Tool, error) {
	var y mcpYAML
	if err := args.decode(&y); err != nil {
		return nil, err
	}
	if y.Server.Command == "" {
		y.Server = y.Stdio.Server
	}
	config := mcp.Config{
		URL: y.HTTP.URL, Headers: y.HTTP.Headers, Env: y.Server.Env, Tools: y.Filter, RequireApproval: y.RequireConfirmation,
		Timeout: time.Duration(cmp.Or(y.HTTP.Timeout, y.Stdio.Timeout) * float64(time.Second)), MaxResultBytes: y.MaxResultBytes,
	}
	if y.Prefix != "" {
		config.Prefix = y.Prefix + "_"
	}
	if y.Server.Command != "" {
		config.Command = append([]string{y.Server.Command}, y.Server.Args...)
	}
	if config.URL == "" && config.Command == nil {
		return nil, args.failf("give streamable_http_connection_params with a url, or stdio_server_params with a command")
	}
	toolset, err := mcp.New(config)
	if err := cmp.Or(err, expandVariables(config.Headers), expandVariables(config.Env)); err != nil {
		return nil, args.fail(err)
	}
	return toolset, nil
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// expandVariables fills each ${NAME} from the environment, so that a secret need not be in the file.
func expandVariables(values map[string]string) (err error) {
	for key, value := range values {
		values[key] = variable.ReplaceAllStringFunc(value, func(match string) string {
			found, ok := os.LookupEnv(match[2 : len(match)-1])
			if !ok {
				err = fmt.Errorf("%s needs the environment variable %s, which is not set", key, match)
			}
			return found
		})
	}
	return err
}
