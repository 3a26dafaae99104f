package mcp

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/headers"
	"github.com/hearth/hearth/internal/core/tap"
)

const (
	// After a failure that took slowFailure or more, no turn tries the server for restAfterSlowFailure.
	// A quicker failure costs little, so the next turn tries again.
	slowFailure          = time.Second
	restAfterSlowFailure = 30 * time.Second
)

func (t *Toolset) optionalFunctions(ctx context.Context, turn *agent.Turn) ([]*agent.Function, error) {
	filled, err := headers.Fill(ctx, turn, t.config.Headers)
	if err != nil {
		turn.Logger().InfoContext(ctx, "an optional MCP server's headers cannot be filled, so its tools are left out", "error", err)
		return nil, ctx.Err()
	}
	l := t.link(filled)
	if !l.outage.claimAttempt(turn.InvocationID, t.config.Timeout) {
		return nil, nil
	}
	start := time.Now()
	functions, err := l.list(ctx, turn.Logger())
	if err == nil {
		l.outage.end()
		return functions, nil
	}
	if ctx.Err() != nil {
		// The turn has ended, which says nothing of the server.
		return nil, ctx.Err()
	}
	slow := time.Since(start) >= min(slowFailure, t.config.Timeout)
	l.outage.record(turn.InvocationID, slow)
	turn.Logger().WarnContext(ctx, "an optional MCP server is unavailable, so its tools are left out",
		"agent", turn.Agent, "error", l.explain(err, t.config.Timeout))
	return nil, nil
}

// PrepareRequest implements [agent.RequestPreparer]. It tells the model when an optional
// server's tools are missing. It goes by what Functions found, and does not connect.
func (t *Toolset) PrepareRequest(ctx context.Context, turn *agent.Turn, request *agent.ModelRequest) error {
	if !t.config.Optional || !t.unavailable(ctx, turn) {
		return nil
	}
	notice := t.notice()
	if !strings.Contains(request.Instruction, notice) {
		request.Instruction = strings.TrimSpace(request.Instruction + "\n\n" + notice)
	}
	return nil
}

func (t *Toolset) unavailable(ctx context.Context, turn *agent.Turn) bool {
	if recorder, ok := tap.From[listRecorder](ctx); ok {
		return recorder.WasDown(turn.Agent, t)
	}
	return t.isDown(ctx, turn)
}

func (t *Toolset) isDown(ctx context.Context, turn *agent.Turn) bool {
	filled, err := headers.Fill(ctx, turn, t.config.Headers)
	if err != nil {
		return true
	}
	l, ok := t.links.Peek(filled.Digest())
	return ok && l.outage.ongoing()
}

// notice tells the model that tools are missing, and names them if the configuration does.
// It leaves out the server's address and its error.
func (t *Toolset) notice() string {
	var names []string
	for _, name := range t.config.Tools {
		names = append(names, t.offeredName(name))
	}
	which := ""
	switch {
	case len(names) > 0:
		which = " (" + strings.Join(names, ", ") + ")"
	case t.config.Prefix != "":
		which = " (those whose names start with " + t.config.Prefix + ")"
	}
	return "Some of your tools" + which + " are unavailable for now, because their MCP server cannot be used. " +
		"If the user's request needs them, say so, and do not make up their results."
}

// An outage is what a link remembers of an optional server's last failure.
type outage struct {
	mu     sync.Mutex
	failed bool
	// invocation is the turn in which the server failed. That turn does not try again.
	invocation string
	// restUntil is zero unless the failure was slow.
	restUntil time.Time
}

// claimAttempt reports whether a turn should ask the server. After a slow failure, only one turn at a time asks.
func (o *outage) claimAttempt(invocation string, timeout time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.failed {
		return true
	}
	sameTurn := invocation != "" && invocation == o.invocation
	if sameTurn || time.Now().Before(o.restUntil) {
		return false
	}
	if !o.restUntil.IsZero() {
		o.restUntil = time.Now().Add(timeout)
	}
	return true
}

func (o *outage) record(invocation string, slow bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failed = true
	o.invocation = invocation
	o.restUntil = time.Time{}
	if slow {
		o.restUntil = time.Now().Add(restAfterSlowFailure)
	}
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failed = false
}

func (o *outage) ongoing() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failed
}
