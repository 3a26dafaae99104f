package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/internal/headers"
	"github.com/hearth/hearth/internal/version"
)

const (
	idleAfter = 5 * time.Minute
	// relistAfter is how long a list of tools is trusted.
	relistAfter     = time.Minute
	maxTools        = 1000
	maxMessageBytes = 16 << 20
)

// A link is the connection for one set of headers. It is made again after it breaks.
type link struct {
	set     *Toolset
	headers headers.Filled
	idle    *time.Timer

	// busy guards the rest. It is a channel so that a wait for it can end with its turn.
	busy      chan struct{}
	session   *sdk.ClientSession
	closed    bool
	functions []*agent.Function
	listed    time.Time
}

func (l *link) locked(ctx context.Context, work func() error) error {
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *link) close() {
	l.idle.Stop()
	l.busy <- struct{}{}
	defer func() { <-l.busy }()
	l.closed = true
	l.hangUp()
}

func (l *link) hangUp() {
	if session := l.session; session != nil {
		l.set.closing.Go(func() { _ = session.Close() }) // Nothing depends on a clean goodbye.
	}
	l.session, l.listed = nil, time.Time{}
}

func (l *link) connect(ctx context.Context) (err error) {
	if l.closed {
		return errors.New("its connection was closed")
	} else if l.session != nil {
		return nil
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "hearth", Version: version.Number}, nil)
	l.session, err = client.Connect(ctx, l.transport(), nil)
	return err
}

func (l *link) transport() sdk.Transport {
	config := l.set.config
	if config.URL != "" {
		// With no standing stream, nothing runs between requests.
		return &sdk.StreamableClientTransport{Endpoint: config.URL, DisableStandaloneSSE: true, MaxEventSize: maxMessageBytes, HTTPClient: &http.Client{
			Transport: l, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}}
	}
	command := exec.Command(config.Command[0], config.Command[1:]...)
	command.Env, command.Stderr = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, os.Stderr
	for name, value := range config.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	return &sdk.CommandTransport{Command: command, MaxLineLength: maxMessageBytes}
}

// RoundTrip adds the headers, and bounds the reply.
func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, l.headers.Header)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	}
	return response, err
}

func (l *link) list(ctx context.Context) (functions []*agent.Function, err error) {
	err = l.locked(ctx, func() (err error) {
		if time.Since(l.listed) > relistAfter {
			old := l.session != nil
			if err = l.relist(ctx); err != nil && old && ctx.Err() == nil {
				err = l.relist(ctx)
			}
		}
		functions = l.functions
		return err
	})
	return functions, err
}

func (l *link) relist(ctx context.Context) error {
	if err := l.connect(ctx); err != nil {
		return err
	}
	var names []string
	var functions []*agent.Function
	wanted := l.set.config.Tools
	for tool, err := range l.session.Tools(ctx, nil) {
		if err != nil {
			l.hangUp()
			return err
		}
		if names = append(names, tool.Name); len(names) > maxTools {
			return fmt.Errorf("it has over %d tools", maxTools)
		}
		if len(wanted) == 0 || slices.Contains(wanted, tool.Name) {
			function, err := l.set.function(l, tool)
			if functions = append(functions, function); err != nil {
				return err
			}
		}
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return fmt.Errorf("it has no tool named %q; it has: %s", name, strings.Join(names, ", "))
		}
	}
	l.functions, l.listed = functions, time.Now()
	return nil
}

// call sends a call a second time only if the server says that it no longer knows the session, and so did not run it.
func (l *link) call(ctx context.Context, params *sdk.CallToolParams) (result *sdk.CallToolResult, err error) {
	for range 2 {
		var session *sdk.ClientSession
		if err := l.locked(ctx, func() error {
			err := l.connect(ctx)
			session = l.session
			return err
		}); err != nil {
			return nil, err
		}
		if result, err = session.CallTool(ctx, params); err == nil || ctx.Err() != nil {
			break
		}
		_ = l.locked(ctx, func() error { // If the turn has ended, the next call finds out for itself.
			if l.session == session {
				l.hangUp()
			}
			return nil
		})
		if !errors.Is(err, sdk.ErrSessionMissing) {
			break
		}
	}
	return result, err
}
