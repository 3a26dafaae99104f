package tools_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/agent/tools/internal/webpage"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestLoadWebPageGivesTheModelTextOrTheCause(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "<html><h1>Tides</h1><p>High at six.")
		if r.URL.Path == "/long" {
			fmt.Fprint(w, strings.Repeat("word ", 20_000))
		}
	}))
	defer server.Close()
	// Every URL names the test's own server, and every connection goes there.
	tool := tools.LoadWebPageOn(webpage.Network{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("11.0.0.1")}, nil
		},
		Dial: func(context.Context, netip.AddrPort) (net.Conn, error) {
			return net.Dial("tcp", server.Listener.Addr().String())
		},
	})
	load := func(url string) string {
		result, _ := run(t, tool, `{}`, fmt.Sprintf(`{"url":%q}`, url))
		return result
	}
	byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	apitest.Equal(t, "a page", load(byName), `{"result":"Tides\nHigh at six."}`)
	apitest.Contains(t, "a long page", load(byName+"/long"), `"truncated":true`)
	apitest.Equal(t, "loopback", load(server.URL), `{"error":"the host is unknown, or is not on the public internet"}`)
}
