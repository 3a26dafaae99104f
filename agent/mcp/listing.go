package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/mcp/internal/schema"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/toolname"
)

const (
	// maxTools is the most that are offered. More are read, so that a filter can pick from them.
	maxTools       = 1000
	maxListedTools = 10 * maxTools
	maxPages       = maxTools
)

// readPages reads the server's list of tools. If the list is too long or repeats a cursor, it returns the tools read so far.
func readPages(ctx context.Context, session *sdk.ClientSession, logger *slog.Logger) ([]*sdk.Tool, error) {
	ctx = markListing(ctx)
	var tools []*sdk.Tool
	var cursors []string
	cursor := ""
	for {
		page, err := session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		tools = append(tools, page.Tools...)
		cursor = page.NextCursor
		if cursor == "" {
			return tools, nil
		}
		if slices.Contains(cursors, cursor) || len(cursors) >= maxPages || len(tools) >= maxListedTools {
			logger.Warn("an MCP server's list of tools does not end, so the rest is left out", "read", len(tools))
			return tools, nil
		}
		cursors = append(cursors, cursor)
	}
}

// offer makes functions of the tools that pass the filter, in the order of their names. It logs each that it must leave out.
func (l *link) offer(tools []*sdk.Tool, logger *slog.Logger) ([]*agent.Function, error) {
	config := l.set.config
	if err := checkFilter(config.Tools, tools); err != nil {
		if !config.Optional {
			return nil, err
		}
		logger.Warn("an optional MCP server lacks a tool that its filter names", "error", l.explain(err, config.Timeout))
	}
	var functions []*agent.Function
	offered := map[string]bool{}
	for i, tool := range tools {
		if len(config.Tools) > 0 && !slices.Contains(config.Tools, tool.Name) {
			continue
		}
		if len(functions) == maxTools {
			logger.Warn("an MCP server has too many tools, so the last are left out; a filter can choose among them",
				"offered", maxTools, "unread", len(tools)-i)
			break
		}
		toolLog := logger.With("tool", fmt.Sprintf("%.200s", l.hide(tool.Name)))
		if offered[tool.Name] {
			toolLog.Warn("an MCP tool is left out", "error", "an earlier tool of its server has the same name")
			continue
		}
		function, err := l.function(tool, toolLog)
		if err != nil {
			toolLog.Warn("an MCP tool is left out", "error", fmt.Sprintf("%.500s", l.hide(err.Error())))
			continue
		}
		offered[tool.Name] = true
		functions = append(functions, function)
	}
	// A server may list its tools in a new order each time, which would change the start of every request.
	slices.SortStableFunc(functions, func(a, b *agent.Function) int { return strings.Compare(a.Name, b.Name) })
	return functions, nil
}

func checkFilter(wanted []string, tools []*sdk.Tool) error {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return fmt.Errorf("it has no tool named %q; it has: %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func (l *link) function(tool *sdk.Tool, logger *slog.Logger) (*agent.Function, error) {
	if tool.Name == "" {
		return nil, errors.New("it has no name")
	}
	parameters, dropped, err := schema.Mend(tool.InputSchema)
	if err != nil {
		return nil, err
	}
	hints := cmp.Or(tool.Annotations, &sdk.ToolAnnotations{})
	function := &agent.Function{
		ToolSpec:             agent.ToolSpec{Name: l.set.offeredName(tool.Name), Description: tool.Description, Parameters: parameters},
		Alias:                l.set.alias(tool.Name),
		Idempotent:           hints.ReadOnlyHint || hints.IdempotentHint,
		RequireApproval:      l.set.config.RequireApproval,
		RequireStaffApproval: l.set.config.RequireStaffApproval,
		Run: func(ctx context.Context, call *agent.Call) (map[string]any, error) {
			// This link may have been closed since the listing.
			return l.set.link(l.headers).run(ctx, tool.Name, call)
		},
	}
	if err := function.Validate(); err != nil {
		return nil, err
	}
	if len(dropped) > 0 {
		logger.Info("parts of an MCP tool's schema cannot be used, and are left for its server to check",
			"parts", fmt.Sprintf("%.500s", l.hide(strings.Join(dropped, ", "))))
	}
	return function, nil
}

// offeredName returns the name that the model knows a server's tool by.
func (t *Toolset) offeredName(serverName string) string {
	name := t.config.Prefix + serverName
	if isValidName(name) {
		return name
	}
	portable := toolname.Portable(name)
	if isValidName(portable) {
		return portable
	}
	return t.alias(serverName) // The name is reserved.
}

// isValidName reports whether package agent accepts a name for a function.
func isValidName(name string) bool {
	probe := agent.Function{
		ToolSpec: agent.ToolSpec{Name: name},
		Run:      func(context.Context, *agent.Call) (map[string]any, error) { return nil, nil },
	}
	return probe.Validate() == nil
}

// alias returns a name that no other toolset gives its tool, and that is the same on every instance.
func (t *Toolset) alias(serverName string) string {
	c := t.config
	settings := fmt.Appendf(nil, "%q %q %q %q %q %q %t", c.URL, c.Headers, c.Command, c.Env, c.Dir, c.Tools, c.RequireApproval)
	if c.RequireStaffApproval {
		settings = append(settings, " staff"...)
	}
	identity := record.Digest(settings)
	return toolname.Portable(c.Prefix + serverName + "@" + identity[:6])
}
