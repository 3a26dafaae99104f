package mcp_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/agent/mcp"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func newServer() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	type sum struct{ A, B int }
	sdk.AddTool(server, &sdk.Tool{Name: "add"}, func(_ context.Context, _ *sdk.CallToolRequest, in sum) (*sdk.CallToolResult, map[string]int, error) {
		return nil, map[string]int{"sum": in.A + in.B}, nil
	})
	for name, run := range map[string]func(context.Context, *sdk.CallToolRequest) (string, error){
		"whoami": func(_ context.Context, r *sdk.CallToolRequest) (string, error) {
			token := r.Extra.Header.Get("Authorization")
			return fmt.Sprintf("%s, ending in %s", token, token[len(token)-3:]), nil
		},
		"large":  func(context.Context, *sdk.CallToolRequest) (string, error) { return strings.Repeat("é", 1000), nil },
		"broken": func(context.Context, *sdk.CallToolRequest) (string, error) { return "", errors.New("out of stock") },
		"slow": func(ctx context.Context, _ *sdk.CallToolRequest) (string, error) {
			<-ctx.Done()
			return "", nil
		},
	} {
		sdk.AddTool(server, &sdk.Tool{Name: name}, func(ctx context.Context, r *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
			text, err := run(ctx, r)
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil, err
		})
	}
	return server
}

func TestMain(m *testing.M) {
	if os.Getenv("BE_A_SERVER") != "" {
		_ = newServer().Run(context.Background(), &sdk.StdioTransport{})
		return
	}
	if os.Getenv("BE_A_RAW_SERVER") != "" {
		(&rawServer{pages: []string{os.Getenv("BE_A_RAW_SERVER")}}).serveStdio()
		return
	}
	if os.Getenv("BE_STUCK") != "" {
		time.Sleep(time.Minute)
		return
	}
	m.Run()
}

// user loads an agent with the toolset's args, and returns a function that has it call a tool, and gives the turn as stored.
func user(t *testing.T, args string) (*scripted.Server, func(tool, token string) string) {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if len(r.Results) > 0 {
			return &scripted.Reply{Text: "done"}
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: r.User, Args: map[string]map[string]any{"add": {"A": 2, "B": 3}}[r.User]}}}
	})
	apps, err := config.Loader{Models: cloud.Models()}.Load(fstest.MapFS{
		"a/root_agent.yaml": {Data: []byte("name: bot\ninstruction: Help.\ntools:\n- name: McpToolset\n  args: " + args)},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = apps["a"].(*agent.LLM).Tools[0].(*mcp.Toolset).Close() })
	runner := &agent.Runner{Agent: apps["a"], Store: cloud.Store()}
	return cloud.Gemini, func(tool, token string) string {
		request := agent.Request{Session: sessionstore.Key{App: "a", User: "u", ID: rand.Text()}, CreateSession: true, Message: agent.Text(tool)}
		if token != "" {
			apitest.Equal(t, "setting", request.Delta.Set("temp:token", token), nil)
		}
		for _, err := range runner.Run(t.Context(), request) {
			if err != nil {
				return err.Error()
			}
		}
		session, err := runner.Store.Get(t.Context(), request.Session)
		stored, jsonErr := json.Marshal(session)
		apitest.Equal(t, "reading", errors.Join(err, jsonErr), nil)
		return string(stored)
	}
}

func TestOverHTTP(t *testing.T) {
	var requests atomic.Int32
	var handler atomic.Pointer[sdk.StreamableHTTPHandler]
	restart := func() {
		handler.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return newServer() }, nil))
	}
	restart()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler.Load().ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	_, call := user(t, `{max_result_bytes: 101, streamable_http_connection_params: {url: "`+server.URL+`", timeout: 3, headers: {Authorization: "Bearer {temp:token}"}}}`)
	apitest.Equal(t, "requests before the first use", requests.Load(), 0)
	apitest.Contains(t, "add", call("add", "secret-ada"), `{"result":{"sum":5}}`)
	for _, name := range []string{"ada", "bob", "ada"} {
		stored := call("whoami", "secret-"+name)
		apitest.Contains(t, "whoami", stored, "Bearer [hidden], ending in "+name)
		apitest.Equal(t, "the token is stored", strings.Contains(stored, "secret-"), false)
	}
	apitest.Contains(t, "with no token", call("add", ""), "temp:token")
	apitest.Contains(t, "large", call("large", "secret-ada"), `"`+strings.Repeat("é", 50)+`","truncated":true`)
	apitest.Contains(t, "broken", call("broken", "secret-ada"), `"error":"out of stock"`)
	apitest.Contains(t, "slow", call("slow", "secret-ada"), "timed out after 3s")
	restart()
	apitest.Contains(t, "after a restart", call("add", "secret-ada"), `"sum":5`)
}

func TestOverStdioWithAFilter(t *testing.T) {
	args := `{tool_filter: [%s], stdio_server_params: {command: %q, env: {BE_A_SERVER: "1"}}}`
	model, call := user(t, fmt.Sprintf(args, "add", os.Args[0]))
	for range 2 {
		apitest.Contains(t, "add", call("add", ""), `"sum":5`)
	}
	apitest.Equal(t, "tools on offer", len(model.Requests()[0].Tools[0].FunctionDeclarations), 1)
	_, call = user(t, fmt.Sprintf(args, "sub", os.Args[0]))
	apitest.Contains(t, "a slip in the filter", call("add", ""), `no tool named "sub"`, "add, broken")
	_, call = user(t, fmt.Sprintf(args, "add", "no-such-program"))
	apitest.Contains(t, "a missing program", call("add", ""), "no-such-program")
}
