package mcp_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/agent/mcp"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// A rawServer speaks MCP by hand, so that it can send what the SDK's server will not.
// A tool answers with its own name and the number of calls so far, but for a few that fail.
type rawServer struct {
	// pages are the entries of each page of its list, as JSON with commas between.
	pages []string
	// circular has the last page point to the first.
	circular bool
	// asEvents has replies sent as server-sent events.
	asEvents bool

	calls, handshakes, listings, goodbyes atomic.Int32
}

func tool(name string) string { return toolWith(name, `{"type":"object"}`) }

func toolWith(name, schema string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":%s}`, name, schema)
}

func listing(entries ...string) *rawServer {
	return &rawServer{pages: []string{strings.Join(entries, ",")}}
}

// answer returns the reply to a message, or "" for a notification.
func (s *rawServer) answer(message []byte) string {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct{ Name, Cursor string }
	}
	if json.Unmarshal(message, &request) != nil || request.ID == nil {
		return ""
	}
	outcome := `"error":{"code":-32601,"message":"no such method"}`
	switch request.Method {
	case "initialize":
		s.handshakes.Add(1)
		outcome = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"raw","version":"1"}}`
	case "tools/list":
		outcome = s.page(request.Params.Cursor)
	case "tools/call":
		outcome = s.call(request.Params.Name)
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, request.ID, outcome)
}

func (s *rawServer) page(cursor string) string {
	s.listings.Add(1)
	at, _ := strconv.Atoi(cursor)
	next := ""
	if at+1 < len(s.pages) || s.circular {
		next = strconv.Itoa((at + 1) % len(s.pages))
	}
	return fmt.Sprintf(`"result":{"tools":[%s],"nextCursor":%q}`, s.pages[at], next)
}

func (s *rawServer) call(name string) string {
	count := s.calls.Add(1)
	switch name {
	case "picky":
		return `"error":{"code":-32602,"message":"the shelf must be a letter","data":{"field":"shelf"}}`
	case "busy":
		return `"error":{"code":-32005,"message":"too many calls"}`
	case "garbled":
		return `"result":{"content":[{"type":"hologram"}]}`
	case "noisy":
		fmt.Print("counting...\n\n{'crates': 3}\n" + `{"level":"debug"}` + "\n")
	case "crash":
		os.Exit(0)
	}
	return fmt.Sprintf(`"result":{"content":[{"type":"text","text":"%s ran as call %d"}]}`, name, count)
}

func (s *rawServer) serveStdio() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		reply := s.answer(lines.Bytes())
		if reply != "" {
			fmt.Println(reply)
		}
	}
}

// ServeHTTP speaks streamable HTTP.
func (s *rawServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodDelete {
		s.goodbyes.Add(1)
		return
	}
	message, _ := io.ReadAll(r.Body)
	reply := s.answer(message)
	if strings.Contains(reply, "serverInfo") {
		w.Header().Set("Mcp-Session-Id", "one")
	}
	switch {
	case reply == "":
		w.WriteHeader(http.StatusAccepted)
	case s.asEvents:
		w.Header().Set("Content-Type", "text/event-stream")
		first, rest, _ := strings.Cut(reply, ",")
		_, _ = fmt.Fprintf(w, ": hello\r\n\r\nevent: message\r\ndata: %s,\r\ndata: %s\r\n\r\n", first, rest)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, reply)
	}
}

// overSSE serves one client at a time by the HTTP+SSE transport.
func (s *rawServer) overSSE(endpoint string) http.Handler {
	replies := make(chan string, 10)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			message, _ := io.ReadAll(r.Body)
			replies <- s.answer(message)
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", endpoint)
		for {
			w.(http.Flusher).Flush()
			select {
			case reply := <-replies:
				_, _ = fmt.Fprintf(w, "event: message\ndata: %s\n\n", reply)
			case <-r.Context().Done():
				return
			}
		}
	})
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// serveInMemory is serve for a synctest bubble, whose clock does not move while a socket is read.
func serveInMemory(t *testing.T, handler http.Handler) string {
	listener := &pipeListener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	usual := http.DefaultTransport
	http.DefaultTransport = &http.Transport{DialContext: listener.dial}
	t.Cleanup(func() {
		http.DefaultTransport = usual
		_ = server.Close()
	})
	return "http://localhost"
}

type pipeListener struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.accepted <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// A bot is an agent with toolsets, and its model: that calls the tool that a message
// names and answers with the result. To "hello" it answers "hi".
type bot struct {
	t      *testing.T
	agent  *agent.LLM
	runner *agent.Runner
	user   string
	// state goes with each message.
	state map[string]string

	mu   sync.Mutex
	log  bytes.Buffer
	last *agent.ModelRequest
}

func load(model agent.Model, toolsets ...string) (*agent.LLM, error) {
	text := "name: bot\ninstruction: Help.\ntools:"
	for _, args := range toolsets {
		text += "\n- name: McpToolset\n  args: " + args
	}
	models := func(string) (agent.Model, error) { return model, nil }
	apps, err := config.Loader{Models: models}.Load(fstest.MapFS{"a/root_agent.yaml": {Data: []byte(text)}})
	if err != nil {
		return nil, err
	}
	return apps["a"].(*agent.LLM), nil
}

// newBot takes the args of each toolset, in YAML.
func newBot(t *testing.T, toolsets ...string) *bot {
	b := &bot{t: t, user: "u"}
	var err error
	b.agent, err = load(b, toolsets...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.close)
	store := sessionstore.New(memstore.New(), sessionstore.Options{})
	b.runner = &agent.Runner{Agent: b.agent, Store: store, Logger: slog.New(slog.NewTextHandler(b, nil))}
	return b
}

func overHTTP(url, more string) string {
	return fmt.Sprintf(`{streamable_http_connection_params: {url: %q}, %s}`, url, more)
}

func overSSE(url, more string) string {
	return fmt.Sprintf(`{sse_connection_params: {url: %q, %s}}`, url, more)
}

func (b *bot) close() {
	for _, tool := range b.agent.Tools {
		if toolset, ok := tool.(*mcp.Toolset); ok {
			_ = toolset.Close()
		}
	}
}

// say runs a turn, whose context then ends. It returns the answer or the error.
func (b *bot) say(text string) string {
	ctx, cancel := context.WithCancel(b.t.Context())
	defer cancel()
	request := agent.Request{Session: sessionstore.Key{App: "a", User: b.user, ID: rand.Text()}, CreateSession: true, Message: agent.Text(text)}
	for key, value := range b.state {
		if err := request.Delta.Set(key, value); err != nil {
			b.t.Fatal(err)
		}
	}
	answer := ""
	for event, err := range b.runner.Run(ctx, request) {
		if err != nil {
			return "the turn failed: " + err.Error()
		}
		answer = event.Text()
	}
	return answer
}

// offered returns the names of the tools in the last request.
func (b *bot) offered() []string {
	var names []string
	for _, spec := range b.last.Tools {
		names = append(names, spec.Name)
	}
	return names
}

func (b *bot) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.Write(p)
}

func (b *bot) Name() string { return "caller" }

func (b *bot) Generate(_ context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = request
	heard := request.Contents[len(request.Contents)-1].Parts[0]
	reply := &genai.Part{Text: "hi"}
	if heard.FunctionResponse != nil {
		reply.Text = fmt.Sprint(heard.FunctionResponse.Response["result"])
		if failure, failed := heard.FunctionResponse.Response["error"]; failed {
			reply.Text = fmt.Sprint("error: ", failure)
		}
	} else if heard.Text != "hello" {
		name, args, _ := strings.Cut(heard.Text, " ")
		reply = &genai.Part{FunctionCall: &genai.FunctionCall{Name: name}}
		_ = json.Unmarshal([]byte(args), &reply.FunctionCall.Args) // There may be none.
	}
	return func(yield func(*agent.ModelResponse, error) bool) {
		yield(&agent.ModelResponse{Content: &genai.Content{Role: genai.RoleModel, Parts: []*genai.Part{reply}}}, nil)
	}
}
