package tools_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// serve returns a tool whose URL is config.URL on a new server.
func serve(t *testing.T, config tools.HTTPConfig, handler http.HandlerFunc) *agent.Function {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	config.Name, config.URL, config.Parameters = "send", server.URL+config.URL, json.RawMessage(`{"type":"object"}`)
	tool, err := tools.HTTP(config)
	must(t, err)
	return tool
}

// send returns the result as JSON, or the error's text.
func send(t *testing.T, tool *agent.Function, args string) string {
	t.Helper()
	call := &agent.Call{Key: "key-1"}
	must(t, jsonx.Unmarshal([]byte(args), &call.Args))
	result, err := tool.Run(t.Context(), call)
	if err != nil {
		return err.Error()
	}
	return encode(t, result)
}

func TestHTTPRequests(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `[%q,%q,%q,%q,[%s]]`, r.Method, r.RequestURI, r.Header.Get("Idempotency-Key"), r.Header.Get("Content-Type"), body)
	}
	const args = `{"ids":[9007199254740993,2],"no":null,"q":"a&v=2 #é"}`
	for method, want := range map[string]string{
		"":    `{"body":["POST","/x?v=1","key-1","application/json",[` + args + `]],"status":200}`,
		"get": `{"body":["GET","/x?v=1&ids=9007199254740993&ids=2&q=a%26v%3D2+%23%C3%A9","key-1","",[]],"status":200}`,
	} {
		if got := send(t, serve(t, tools.HTTPConfig{URL: "/x?v=1", Method: method}, echo), args); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if got := send(t, serve(t, tools.HTTPConfig{URL: "/x?v=1", Method: "GET"}, echo), `{"v":2}`); !strings.Contains(got, `"v" is fixed`) {
		t.Errorf("overriding the URL's query gave %s", got)
	}
}

func TestHTTPReplies(t *testing.T) {
	const url = "/in/path-secret?key=query%2Bsecret"
	for want, handler := range map[string]http.HandlerFunc{
		`{"body":"","status":204}`: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		`{"body":"` + strings.Repeat("1", 100) + `","status":200,"truncated":true}`: func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, strings.Repeat("1", 1<<20))
		},
		"the endpoint answered 404 Not Found: no /in/[hidden]?key=[hidden] for [hidden]": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "no "+r.RequestURI+" for "+r.FormValue("key"), http.StatusNotFound)
		},
		`the endpoint answered 403 Forbidden: no key [hidden]`: func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `no key query\u002bsecret`, http.StatusForbidden)
		},
		"the endpoint answered 307 Temporary Redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"the request got no answer, and may or may not have taken effect: EOF": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			panic(http.ErrAbortHandler)
		},
	} {
		if got := send(t, serve(t, tools.HTTPConfig{URL: url, MaxResultBytes: 100}, handler), `{}`); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestHTTPTimeout(t *testing.T) {
	tool := serve(t, tools.HTTPConfig{Method: "GET", Timeout: 20 * time.Millisecond},
		func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if got := send(t, tool, `{}`); !strings.HasSuffix(got, "timed out after 20ms") {
		t.Errorf("got %s", got)
	}
}

func TestHTTPSendsARequestOnce(t *testing.T) {
	for _, method := range []string{"GET", "POST", "DELETE"} {
		var requests atomic.Int32
		tool := serve(t, tools.HTTPConfig{Method: method}, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			if requests.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		})
		send(t, tool, `{}`)
		if got := send(t, tool, `{}`); requests.Load() != 2 || !strings.Contains(got, "may or may not") {
			t.Errorf("%s: two calls made %d requests, and the broken one gave %s", method, requests.Load(), got)
		}
	}
}
