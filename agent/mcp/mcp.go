// Package mcp offers the tools of a Model Context Protocol server to an agent.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/headers"
	"github.com/hearth/hearth/internal/core/tap"
)

// Config names a server, by URL or by Command.
type Config struct {
	// URL is that of a server that speaks streamable HTTP. Redirects are not followed.
	URL string
	// SSE says that the server at URL speaks the older HTTP+SSE transport instead.
	SSE bool
	// Headers are templates, such as "Bearer {temp:token}" or "{$user}". Each set of values has a connection of its own.
	Headers map[string]string
	// KeepSession leaves a streamable HTTP server's session open when the connection is closed.
	KeepSession bool

	// Command starts a server that speaks on standard input and output. Its environment is PATH, HOME and Env.
	Command []string
	Env     map[string]string
	// Dir is the command's working directory. The default is the program's.
	Dir string

	// Tools, if not empty, names the only tools to offer, as the server does. Prefix goes before each name.
	Tools  []string
	Prefix string
	// Optional lets a turn go on without these tools when the server cannot list them. The model is told so.
	Optional bool
	// RequireApproval has the user approve each call.
	RequireApproval bool
	// RequireStaffApproval has staff approve each call instead.
	RequireStaffApproval bool
	// Timeout bounds connecting, listing and each call. The default is 30 seconds.
	Timeout time.Duration
	// ReadTimeout, if set, bounds each call in place of Timeout. An SSE stream that is silent for so long is closed.
	ReadTimeout time.Duration
	// MaxResultBytes is where a result is cut. The default is 64 KiB, and the most is 1 MiB.
	MaxResultBytes int
}

func (c Config) check() error {
	target, err := url.Parse(c.URL)
	wholeURL := err == nil && target.Host != "" && (target.Scheme == "http" || target.Scheme == "https")
	switch {
	case (c.URL == "") == (len(c.Command) == 0):
		return errors.New("an MCP server needs a URL or a command, and not both")
	case c.URL != "" && !wholeURL:
		return errors.New("an MCP server's URL must be a whole http:// or https:// one")
	case c.URL == "" && len(c.Headers) > 0:
		return errors.New("an MCP server that is a command takes no headers")
	case c.URL == "" && c.SSE:
		return errors.New("an MCP server that speaks SSE needs a URL")
	case c.Timeout < 0 || c.ReadTimeout < 0 || c.MaxResultBytes < 0 || c.MaxResultBytes > 1<<20:
		return errors.New("the timeout cannot be negative, and the most bytes of a result must be from 1 to 1048576")
	}
	return headers.Check(c.Headers)
}

func (c Config) callTimeout() time.Duration { return cmp.Or(c.ReadTimeout, c.Timeout) }

// A Toolset is an agent.Tool. It connects on first use, and closes a connection that is idle.
type Toolset struct {
	config  Config
	mu      sync.Mutex
	links   *lru.Cache[string, *link]
	closing sync.WaitGroup
}

const (
	maxLinks  = 64
	idleAfter = 5 * time.Minute
)

// New checks the configuration. It does not connect.
func New(config Config) (*Toolset, error) {
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.MaxResultBytes = cmp.Or(config.MaxResultBytes, 64<<10)
	if err := config.check(); err != nil {
		return nil, err
	}
	t := &Toolset{config: config}
	var err error
	t.links, err = lru.NewWithEvict(maxLinks, func(_ string, l *link) { t.closing.Go(l.close) })
	return t, err
}

// Close ends the connections, and the server if it is a command.
func (t *Toolset) Close() error {
	t.links.Purge()
	t.closing.Wait()
	return nil
}

// Functions implements [agent.Tool]. A tool that cannot be offered is left out, and logged.
func (t *Toolset) Functions(ctx context.Context, turn *agent.Turn) ([]*agent.Function, error) {
	recorder, ok := tap.From[listRecorder](ctx)
	if !ok {
		return t.functions(ctx, turn)
	}
	return recorder.List(ctx, turn.Agent, t, t.outline(), func() ([]*agent.Function, error) {
		functions, err := t.functions(ctx, turn)
		if t.config.Optional && t.isDown(ctx, turn) {
			return nil, err
		}
		return append([]*agent.Function{}, functions...), err
	})
}

func (t *Toolset) functions(ctx context.Context, turn *agent.Turn) ([]*agent.Function, error) {
	if t.config.Optional {
		return t.optionalFunctions(ctx, turn)
	}
	filled, err := headers.Fill(ctx, turn, t.config.Headers)
	if err != nil {
		return nil, err
	}
	l := t.link(filled)
	functions, err := l.list(ctx, turn.Logger())
	if err != nil {
		return nil, l.explain(err, t.config.Timeout)
	}
	return functions, nil
}

// Warnings describes likely mistakes in the configuration. A server logs them when it starts.
func (t *Toolset) Warnings() []string { return headers.Warnings(t.config.Headers) }

// link returns the link for a set of headers, and restarts its idle timer.
func (t *Toolset) link(filled headers.Filled) *link {
	key := filled.Digest()
	t.mu.Lock()
	defer t.mu.Unlock()
	l, ok := t.links.Get(key)
	if !ok {
		l = &link{set: t, headers: filled, busy: make(chan struct{}, 1)}
		l.idle = time.AfterFunc(idleAfter, func() { t.links.Remove(key) })
		t.links.Add(key, l)
	}
	l.idle.Reset(idleAfter + max(t.config.Timeout, t.config.ReadTimeout))
	return l
}
