// Package mcp offers the tools of a Model Context Protocol server to an agent.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/headers"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/record"
)

// Config names a server, by URL or by Command.
type Config struct {
	// URL is that of a server that speaks streamable HTTP. Redirects are not followed.
	URL string
	// Headers are templates, such as "Bearer {temp:token}". Each set of values has a connection of its own.
	Headers map[string]string

	// Command starts a server that speaks on standard input and output. Its environment is PATH, HOME and Env.
	Command []string
	Env     map[string]string

	// Tools, if not empty, names the only tools to offer. Prefix goes before each name.
	Tools  []string
	Prefix string
	// RequireApproval has the user approve each call.
	RequireApproval bool
	// Timeout bounds connecting, listing and each call. The default is 30 seconds.
	Timeout time.Duration
	// MaxResultBytes is where a result is cut. The default is 64 KiB, and the most is 1 MiB.
	MaxResultBytes int
}

// A Toolset is an agent.Tool. It connects on first use, and lets go of a connection that is idle.
type Toolset struct {
	config  Config
	mu      sync.Mutex
	links   *lru.Cache[string, *link]
	closing sync.WaitGroup
}

const maxLinks = 64

// New checks the configuration. It does not connect.
func New(config Config) (*Toolset, error) {
	config.Timeout, config.MaxResultBytes = cmp.Or(config.Timeout, 30*time.Second), cmp.Or(config.MaxResultBytes, 64<<10)
	target, err := url.Parse(config.URL)
	switch {
	case (config.URL == "") == (len(config.Command) == 0):
		return nil, errors.New("an MCP server needs a URL or a command, and not both")
	case config.URL != "" && (err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https"):
		return nil, errors.New("an MCP server's URL must be a whole http:// or https:// one")
	case config.URL == "" && len(config.Headers) > 0:
		return nil, errors.New("an MCP server that is a command takes no headers")
	case config.Timeout < 0 || config.MaxResultBytes < 0 || config.MaxResultBytes > 1<<20:
		return nil, errors.New("the timeout cannot be negative, and the most bytes of a result must be from 1 to 1048576")
	}
	t := &Toolset{config: config}
	t.links, err = lru.NewWithEvict(maxLinks, func(_ string, l *link) { t.closing.Go(l.close) })
	return t, cmp.Or(err, headers.Check(config.Headers))
}

// Close ends the connections, and the server if it is a command.
func (t *Toolset) Close() error {
	t.links.Purge()
	t.closing.Wait()
	return nil
}

// Functions implements [agent.Tool].
func (t *Toolset) Functions(ctx context.Context, turn *agent.Turn) (functions []*agent.Function, err error) {
	filled, err := headers.Fill(ctx, turn, t.config.Headers)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.config.Timeout)
	defer cancel()
	if functions, err = t.link(filled).list(ctx); err != nil {
		return nil, t.explain(filled, err)
	}
	return functions, nil
}

func (t *Toolset) link(filled headers.Filled) *link {
	key := record.Digest(fmt.Appendf(nil, "%q", filled.Header))
	t.mu.Lock()
	defer t.mu.Unlock()
	l, ok := t.links.Get(key)
	if !ok {
		l = &link{set: t, headers: filled, busy: make(chan struct{}, 1), idle: time.AfterFunc(idleAfter, func() { t.links.Remove(key) })}
		t.links.Add(key, l)
	}
	l.idle.Reset(idleAfter + t.config.Timeout)
	return l
}

// explain keeps the URL, which may hold a secret, from the model and the log.
func (t *Toolset) explain(filled headers.Filled, err error) error {
	text := filled.Hide(err.Error())
	if t.config.URL != "" {
		text = strings.ReplaceAll(text, t.config.URL, "its URL")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		text = fmt.Sprintf("it timed out after %v", t.config.Timeout)
	}
	return fmt.Errorf("the MCP server: %.2000s", text)
}

func (t *Toolset) function(l *link, tool *sdk.Tool) (*agent.Function, error) {
	hints := cmp.Or(tool.Annotations, &sdk.ToolAnnotations{})
	parameters, err := json.Marshal(tool.InputSchema)
	function := &agent.Function{
		ToolSpec:   agent.ToolSpec{Name: t.config.Prefix + tool.Name, Description: tool.Description, Parameters: parameters},
		Idempotent: hints.ReadOnlyHint || hints.IdempotentHint, RequireApproval: t.config.RequireApproval,
		Run: func(ctx context.Context, call *agent.Call) (map[string]any, error) {
			ctx, cancel := context.WithTimeout(ctx, t.config.Timeout)
			defer cancel()
			result, err := t.link(l.headers).call(ctx, &sdk.CallToolParams{Name: tool.Name, Arguments: call.Args, Meta: sdk.Meta{"idempotencyKey": call.Key}})
			if err != nil {
				return nil, fmt.Errorf("%w; the call may or may not have taken effect", t.explain(l.headers, err))
			}
			return t.result(l.headers, result)
		},
	}
	if err := cmp.Or(err, function.Validate()); err != nil {
		return nil, fmt.Errorf("%w; a tool filter can leave it out", err)
	}
	return function, nil
}

func (t *Toolset) result(filled headers.Filled, result *sdk.CallToolResult) (map[string]any, error) {
	var texts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			texts = append(texts, content.Text)
		case *sdk.ResourceLink:
			texts = append(texts, content.URI)
		case *sdk.EmbeddedResource:
			texts = append(texts, cmp.Or(cmp.Or(content.Resource, &sdk.ResourceContents{}).Text, "[a file, left out]"))
		default:
			texts = append(texts, "[an image or a sound, left out]")
		}
	}
	text, structured := strings.Join(texts, "\n"), result.StructuredContent != nil && !result.IsError
	if structured {
		data, err := jsonx.Marshal(result.StructuredContent)
		if text = string(data); err != nil {
			return nil, err
		}
	}
	text = filled.Hide(text)
	cut := strings.ToValidUTF8(text[:min(len(text), t.config.MaxResultBytes)], "")
	switch {
	case result.IsError:
		return nil, errors.New(cut)
	case len(text) > t.config.MaxResultBytes:
		return map[string]any{"result": cut, "truncated": true}, nil
	case structured && json.Valid([]byte(text)):
		return map[string]any{"result": json.RawMessage(text)}, nil
	}
	return map[string]any{"result": text}, nil
}
