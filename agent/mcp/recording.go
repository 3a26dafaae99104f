package mcp

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/slots"
	"github.com/hearth/hearth/internal/core/tap"
)

// This file is what an evaluation needs to record a server's tools, so that its replay needs no server.

// A listRecorder is the handler that an evaluation puts in the context.
type listRecorder interface {
	// List returns what list does, or what it did when it was recorded. A change to settings fails a replay.
	List(ctx context.Context, agentName string, toolset agent.Tool, settings string,
		list func() ([]*agent.Function, error)) ([]*agent.Function, error)
	// WasDown reports whether the toolset's last list was nil, which a server that is up never gives.
	WasDown(agentName string, toolset agent.Tool) bool
}

// outline describes the toolset's settings. It leaves out all that may be secret, or differ from one machine to the next.
func (t *Toolset) outline() string {
	c := t.config
	return fmt.Sprintf("MCP at %s; headers=%v tools=%v prefix=%s approval=%t staff=%t",
		c.serverOutline(), c.headerOutlines(), c.Tools, c.Prefix, c.RequireApproval, c.RequireStaffApproval)
}

func (c Config) serverOutline() string {
	if len(c.Command) > 0 {
		return "the command " + filepath.Base(c.Command[0])
	}
	address, _ := url.Parse(c.URL) // New has checked it.
	return tap.OutlineOfPath(address.Path)
}

// headerOutlines returns the name of each header, with the keys that fill it.
func (c Config) headerOutlines() []string {
	var outlines []string
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		outline := name
		for _, slot := range slots.Find(c.Headers[name]) {
			outline += "{" + slot.Name + "}"
		}
		outlines = append(outlines, outline)
	}
	return outlines
}
