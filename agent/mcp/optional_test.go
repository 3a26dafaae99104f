package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

const notice = "are unavailable for now"

func TestAnOptionalServerThatRefuses(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusUnauthorized} {
		server := listing(tool("count"))
		var up atomic.Bool
		var refused atomic.Int32
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if up.Load() {
				server.ServeHTTP(w, r)
				return
			}
			refused.Add(1)
			w.WriteHeader(status)
		})) + "/?key=hush"
		apitest.Contains(t, "when it is required", newBot(t, overHTTP(url, "")).say("hello"), "the turn failed", http.StatusText(status))
		oneAttempt := refused.Swap(0)

		b := newBot(t, overHTTP(url, "optional: true, tool_name_prefix: yard"), overHTTP(serve(t, listing(tool("other"))), ""))
		apitest.Contains(t, "a turn of two model calls", b.say("other"), "other ran")
		apitest.Equal(t, "requests in that turn", refused.Load(), oneAttempt)
		apitest.Equal(t, "tools", fmt.Sprint(b.offered()), "[other]")
		apitest.Contains(t, "instruction", b.last.Instruction, "Help.", "start with yard_", notice)
		apitest.Contains(t, "log", b.log.String(), http.StatusText(status))
		apitest.Equal(t, "the URL is told", strings.Contains(b.last.Instruction+b.log.String(), "hush"), false)

		up.Store(true)
		apitest.Contains(t, "when it is back", b.say("yard_count"), "count ran")
		apitest.Equal(t, "the notice stays", strings.Contains(b.last.Instruction, notice), false)
	}
}

func TestAnOptionalServerThatHangsCostsOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := listing(tool("count"))
		var up atomic.Bool
		url := serveInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if up.Load() {
				server.ServeHTTP(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
		b := newBot(t, fmt.Sprintf(`{optional: true, streamable_http_connection_params: {url: %q, timeout: 10}}`, url))
		wait := func() time.Duration {
			start := time.Now()
			apitest.Equal(t, "answer", b.say("hello"), "hi")
			return time.Since(start)
		}
		apitest.Equal(t, "the first turn's wait", wait(), 10*time.Second)
		apitest.Equal(t, "the second's", wait(), 0)
		apitest.Contains(t, "instruction", b.last.Instruction, notice)

		time.Sleep(30 * time.Second)
		var waited atomic.Int64
		var turns sync.WaitGroup
		for range 3 {
			turns.Go(func() { waited.Add(int64(wait())) })
		}
		turns.Wait()
		apitest.Equal(t, "the waits of three turns at once", time.Duration(waited.Load()), 10*time.Second)

		up.Store(true)
		time.Sleep(30 * time.Second)
		apitest.Contains(t, "when it is back", b.say("count"), "count ran")
	})
}

func TestOtherFailuresOfAnOptionalServer(t *testing.T) {
	url := serve(t, listing(tool("count")))
	hangsUp := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	for what, args := range map[string]string{
		"a missing program":   `{optional: true, stdio_server_params: {command: no-such-program}}`,
		"no token":            fmt.Sprintf(`{optional: true, streamable_http_connection_params: {url: %q, headers: {Key: "{temp:token}"}}}`, url),
		"a broken connection": fmt.Sprintf(`{optional: true, sse_connection_params: {url: %q}}`, strings.Replace(hangsUp, "//", "//me:pass@", 1)+"/hush"),
	} {
		b := newBot(t, args)
		apitest.Equal(t, what, b.say("hello"), "hi")
		apitest.Contains(t, what, b.last.Instruction, notice)
		apitest.Equal(t, "the URL is logged", strings.Contains(b.log.String(), "hush"), false)
	}
	b := newBot(t, overHTTP(url, "optional: true, tool_filter: [count, gone]"))
	apitest.Contains(t, "a slip in the filter", b.say("count"), "count ran")
	apitest.Contains(t, "log", b.log.String(), `no tool named \"gone\"`)
}

// An approval, or a resumed call, may come long after the model chose the name.
func TestASuffixedNameOutlivesItsClash(t *testing.T) {
	steady := overHTTP(serve(t, listing(tool("search"))), "")
	flaky := httptest.NewServer(listing(tool("search")))
	t.Cleanup(flaky.Close)
	toolsets := []string{steady, overHTTP(flaky.URL, "optional: true")}
	before := newBot(t, toolsets...)
	apitest.Equal(t, "answer", before.say("hello"), "hi")
	names := before.offered()

	flaky.Close()
	after := newBot(t, toolsets...)
	apitest.Equal(t, "the steady server's tool", after.say(names[0]), "search ran as call 1")
	apitest.Contains(t, "the other's", after.say(names[1]), "there is no tool named")
}
