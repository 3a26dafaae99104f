package mcp_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// A greeter has a server for each user. It notes the X-Who of each call.
type greeter struct {
	servers map[string]*rawServer
	callers []string
}

func (g *greeter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	message, _ := io.ReadAll(r.Body)
	if bytes.Contains(message, []byte("tools/call")) {
		g.callers = append(g.callers, r.Header.Get("X-Who"))
	}
	r.Body = io.NopCloser(bytes.NewReader(message))
	g.servers[r.Header.Get("X-User")].ServeHTTP(w, r)
}

func TestEachUserHasAConnectionThatLastsAsTimePasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &greeter{servers: map[string]*rawServer{"ada": listing(tool("for_ada")), "bo": listing(tool("for_bo"))}}
		b := newBot(t, fmt.Sprintf(`{streamable_http_connection_params: {url: %q, headers: {X-User: "{$user}", X-Who: "{$user} at {$now}"}}}`,
			serveInMemory(t, server)))
		for _, user := range []string{"ada", "bo", "ada", "bo"} {
			b.user = user
			b.say("for_" + user)
			apitest.Equal(t, "the tools of "+user, strings.Join(b.offered(), " "), "for_"+user)
			time.Sleep(time.Second)
		}
		apitest.Equal(t, "ada's connections", server.servers["ada"].handshakes.Load(), int32(1))

		b.state = map[string]string{"user:time_zone": "Asia/Tokyo"}
		b.say("for_bo")
		apitest.Equal(t, "the callers", strings.Join(server.callers, ", "),
			"ada at 2000-01-01T00:00:00Z, bo at 2000-01-01T00:00:01Z, ada at 2000-01-01T00:00:02Z, bo at 2000-01-01T00:00:03Z, "+
				"bo at 2000-01-01T09:00:04+09:00")
	})
}
