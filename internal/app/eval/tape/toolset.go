package tape

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/tap"
)

// This file records and serves the lists of tools that come from a server, as MCP's do.

// A listed is a function as a toolset offered it.
type listed struct {
	agent.ToolSpec
	Alias         string `json:"alias,omitempty"`
	Approval      bool   `json:"approval,omitempty"`
	StaffApproval bool   `json:"staff_approval,omitempty"`
}

// toolsets holds the toolsets of each agent, in the order in which they were first listed.
type toolsets map[string][]*toolset

type toolset struct {
	tool agent.Tool
	// name tells it from the agent's others.
	name string
	// latest is its last list, as JSON.
	latest json.RawMessage
}

// List returns the functions of a toolset that asks a server for them. An agent
// lists them before each model call, so a recording has a list only where it has changed.
func (s *Stage) List(ctx context.Context, agentName string, tool agent.Tool, settings string,
	list func() ([]*agent.Function, error),
) ([]*agent.Function, error) {
	set := s.tape.toolsetOf(agentName, tool)
	made := s.newExchange(tap.Ahead(ctx), request{Agent: agentName, Toolset: settings})
	made.Step += ", " + set.name
	if s.tape.latestOf(set) == nil {
		// The first list has no step, since calls that run together may race to ask for it.
		made = s.newExchange(nil, made.Request)
		made.Step = set.name
	}
	if s.tape.isReplay {
		return s.tape.serveList(set, made)
	}
	functions, err := list()
	if err != nil {
		return nil, err
	}
	var offered []listed
	if functions != nil {
		offered = []listed{}
	}
	for _, f := range functions {
		offered = append(offered, listed{ToolSpec: f.ToolSpec, Alias: f.Alias, Approval: f.RequireApproval, StaffApproval: f.RequireStaffApproval})
	}
	made.Response = encoded(offered)
	s.tape.noteList(set, made)
	return functions, nil
}

// WasDown reports whether a toolset's last list was nil, as that of an optional server is while it is down.
func (s *Stage) WasDown(agentName string, tool agent.Tool) bool {
	return string(s.tape.latestOf(s.tape.toolsetOf(agentName, tool))) == "null"
}

func (t *Tape) toolsetOf(agentName string, tool agent.Tool) *toolset {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.toolsets[agentName]
	if i := slices.IndexFunc(known, func(set *toolset) bool { return set.tool == tool }); i >= 0 {
		return known[i]
	}
	set := &toolset{tool: tool, name: fmt.Sprintf("toolset %d of %s", len(known)+1, agentName)}
	t.toolsets[agentName] = append(known, set)
	return set
}

func (t *Tape) latestOf(set *toolset) json.RawMessage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return set.latest
}

// noteList records a list if it is new.
func (t *Tape) noteList(set *toolset, made *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !bytes.Equal(set.latest, made.Response) {
		set.latest = made.Response
		t.made = append(t.made, made)
	}
}

func (t *Tape) serveList(set *toolset, made *exchange) ([]*agent.Function, error) {
	list := t.latestOf(set)
	if list == nil || t.recordedAt(made) != nil {
		var err error
		list, err = t.serve(made)
		if err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	set.latest = list
	t.mu.Unlock()

	var offered []listed
	if err := jsonx.Unmarshal(list, &offered); err != nil {
		return nil, t.markDamaged(made)
	}
	var functions []*agent.Function
	for _, f := range offered {
		functions = append(functions, &agent.Function{
			ToolSpec: f.ToolSpec, Alias: f.Alias, RequireApproval: f.Approval, RequireStaffApproval: f.StaffApproval, Run: neverRun,
		})
	}
	return functions, nil
}

func neverRun(context.Context, *agent.Call) (map[string]any, error) {
	return nil, errors.New("a replay calls no server")
}
