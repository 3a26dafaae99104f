package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

func rawCommand(entries string) string {
	return fmt.Sprintf(`{stdio_server_params: {command: %q, env: {BE_A_RAW_SERVER: %q}}}`, os.Args[0], entries)
}

func TestAnErrorFromACallKeepsTheConnection(t *testing.T) {
	entries := strings.Join([]string{tool("count"), tool("picky"), tool("busy"), tool("garbled")}, ",")
	streamable, sse := listing(entries), listing(entries)
	for transport, args := range map[string]string{
		"HTTP":  overHTTP(serve(t, streamable), ""),
		"SSE":   overSSE(serve(t, sse.overSSE("/messages")), ""),
		"stdio": rawCommand(entries),
	} {
		t.Run(transport, func(t *testing.T) {
			b := newBot(t, args)
			apitest.Equal(t, "picky", b.say("picky"), `error: the MCP server answered with error -32602: the shelf must be a letter {"field":"shelf"}`)
			apitest.Contains(t, "busy", b.say("busy"), "-32005: too many calls", "may or may not")
			apitest.Contains(t, "garbled", b.say("garbled"), "hologram", "may or may not")
			apitest.Equal(t, "the same process", b.say("count"), "count ran as call 4")
		})
	}
	apitest.Equal(t, "HTTP sessions", streamable.handshakes.Load(), 1)
	apitest.Equal(t, "SSE sessions", sse.handshakes.Load(), 1)
}

func TestACommandThatDiesIsStartedAgain(t *testing.T) {
	b := newBot(t, rawCommand(tool("count")+","+tool("crash")))
	apitest.Contains(t, "crash", b.say("crash"), "may or may not")
	apitest.Equal(t, "afterwards", b.say("count"), "count ran as call 1")
}

func TestWhatACommandPrintsBesideItsMessagesIsPassedOver(t *testing.T) {
	b := newBot(t, rawCommand(tool("count")+","+tool("noisy")))
	apitest.Equal(t, "noisy", b.say("noisy"), "noisy ran as call 1")
	apitest.Equal(t, "the same process", b.say("count"), "count ran as call 2")
}

func TestATurnDoesNotWaitForAStuckCommandToExit(t *testing.T) {
	b := newBot(t, fmt.Sprintf(`{stdio_connection_params: {timeout: 0.1, server_params: {command: %q, env: {BE_STUCK: "1"}}}}`, os.Args[0]))
	start := time.Now()
	apitest.Contains(t, "answer", b.say("hello"), "timed out after 100ms")
	if waited := time.Since(start); waited >= 5*time.Second {
		t.Errorf("the turn took %v", waited)
	}
	b.close()
	if waited := time.Since(start); waited < 5*time.Second || waited >= time.Minute {
		t.Errorf("Close returned after %v; want it to give the command 5 seconds, and then end it", waited)
	}
}

// Servers differ in how they say that they have forgotten a session. Only a 404 proves that the call did not run.
func TestAForgottenSessionIsReplaced(t *testing.T) {
	for status, want := range map[int]string{http.StatusNotFound: "count ran as call 1", http.StatusBadRequest: "no such session"} {
		server := listing(tool("count"))
		var forgotten atomic.Bool
		b := newBot(t, overHTTP(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Session-Id") == "" || !forgotten.Load() || server.handshakes.Load() > 1 {
				server.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"no such session"}}`)
		})), ""))
		apitest.Equal(t, "answer", b.say("hello"), "hi")
		forgotten.Store(true)
		apitest.Contains(t, "the first call", b.say("count"), want)
		apitest.Contains(t, "the next", b.say("count"), "count ran")
	}
}

func TestTerminateOnClose(t *testing.T) {
	for setting, want := range map[string]int32{"": 1, "terminate_on_close: true": 1, "terminate_on_close: false": 0} {
		server := listing(tool("count"))
		b := newBot(t, fmt.Sprintf(`{streamable_http_connection_params: {url: %q, sse_read_timeout: 300.0, %s}}`, serve(t, server), setting))
		apitest.Equal(t, "answer", b.say("hello"), "hi")
		b.close()
		apitest.Equal(t, "goodbyes with "+setting, server.goodbyes.Load(), want)
	}
}

func TestACommandRunsInItsDirectory(t *testing.T) {
	dir, program := filepath.Split(os.Args[0])
	b := newBot(t, fmt.Sprintf(`{use_mcp_resources: false, stdio_connection_params: {server_params: {command: "./%s", cwd: %q,
    encoding: utf-8, encoding_error_handler: strict, env: {BE_A_RAW_SERVER: %q}}}}`, program, dir, tool("count")))
	apitest.Contains(t, "count", b.say("count"), "count ran")
}

func TestSettingsThatCannotWorkStopTheStart(t *testing.T) {
	for args, want := range map[string]string{
		`{sse_connection_params: {timeout: 5}}`:                                          "sse_connection_params with a url",
		`{sse_connection_params: {url: localhost/sse}}`:                                  "a whole http://",
		overSSE("http://localhost", "sse_read_timeout: -1"):                              "cannot be negative",
		overSSE("http://localhost", `headers: {Key: "${HEARTH_NOT_SET}"}`):               "HEARTH_NOT_SET",
		overHTTP("http://localhost", `sse_connection_params: {url: "http://localhost"}`): "not both",
		overHTTP("http://localhost", "use_mcp_resources: true"):                          "use_mcp_resources is not supported",
		`{stdio_server_params: {command: x, encoding: cp1252}}`:                          "must be utf-8",
	} {
		_, err := load(&bot{}, args)
		apitest.Contains(t, args, fmt.Sprint(err), want)
	}
}
