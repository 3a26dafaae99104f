package tools_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

var orderParameters = json.RawMessage(`{"type":"object","properties":{"order":{},"line-id":{},"note":{}}}`)

// requestFor has a user call a tool. It returns the request's URI, body and X-User header, or else the tool's error.
func requestFor(t *testing.T, method, path, user, args string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s%s as %s", r.RequestURI, body, r.Header.Get("X-User"))
	}))
	defer server.Close()
	tool, err := tools.HTTP(tools.HTTPConfig{
		Name: "send", Method: method, URL: server.URL + path, Parameters: orderParameters, Headers: map[string]string{"X-User": "{$user}"},
	})
	must(t, err)
	call := &agent.Call{Turn: agent.Turn{Session: sessionstore.Key{App: "shop", User: user, ID: "s 1"}}}
	must(t, jsonx.Unmarshal([]byte(args), &call.Args))
	before := encode(t, call.Args)
	result, err := tool.Run(t.Context(), call)
	apitest.Equal(t, "the arguments that a callback sees afterwards", encode(t, call.Args), before)
	if err != nil {
		return strings.TrimPrefix(err.Error(), "the request was not sent: ")
	}
	return result["body"].(string)
}

func TestPlaceholdersInAURL(t *testing.T) {
	const notASegment = `, but it is a part of a URL's path, so it cannot be empty, "." or ".."`
	for _, c := range []struct{ method, path, user, args, want string }{
		{"GET", "/{$app}/{$user}/{$session}/{order}", "ada", `{"order":"A7","note":"n"}`, "/shop/ada/s%201/A7?note=n as ada"},
		{"POST", "/{order}/{line-id}.json", "ada", `{"order":9007199254740993,"line-id":true,"note":"n"}`,
			`/9007199254740993/true.json{"note":"n"} as ada`},
		{"POST", "/x?o={order}", "ada", `{"order":".."}`, `/x?o=..{} as ada`},
		{"GET", "/{order}/x", "ada", `{"order":"../b?c#d;e%2F"}`, "/..%2Fb%3Fc%23d%3Be%252F/x as ada"},
		{"GET", "/{order}", "ada", `{"order":"{$user}"}`, "/%7B$user%7D as ada"},
		{"GET", "/café|/{$user}", "zoë/../a b", `{}`, "/caf%C3%A9%7C/zo%C3%AB%2F..%2Fa%20b as zoë/../a b"},
		{"GET", "/a%2Fb/{order}/{order}", "ada", `{"order":"c/d"}`, "/a%2Fb/c%2Fd/c%2Fd as ada"},
		{"GET", "/x?u={$user}&q=id:{order}", "a+b&c", `{"order":"1&u=bo"}`, "/x?u=a%2Bb%26c&q=id:1%26u%3Dbo as a+b&c"},
		{"POST", "/{$user}", "ada", `{"$user":"bo","user":"bo"}`, `/ada{"user":"bo"} as ada`},
		{"GET", "/x?note={$user}", "ada", `{"note":"bo"}`, `the argument "note" is fixed by the tool and cannot be given`},
		{"GET", "/{order}", "ada", `{"order":".."}`, `order is ".."` + notASegment},
		{"GET", "/.{order}", "ada", `{"order":"."}`, `order is "."` + notASegment},
		{"DELETE", "/orders/{order}", "ada", `{"order":""}`, `order is ""` + notASegment},
		{"GET", "/{$user}/orders", "..", `{}`, `$user is ".."` + notASegment},
		{"GET", "/{order}", "ada", `{"order":null}`, `the argument "order" is missing`},
		{"GET", "/{order}", "ada", `{"order":[1]}`, `the argument "order" must be one string, number or boolean`},
	} {
		apitest.Equal(t, c.path+" with "+c.args, requestFor(t, c.method, c.path, c.user, c.args), c.want)
	}
}

func TestAMistakeInAURLIsFoundAtOnce(t *testing.T) {
	const server = "cannot choose the scheme, the host or the port"
	for address, want := range map[string]string{
		"{order}://shop.example/":           server,
		"https://{order}/x":                 server,
		"https://shop.example{order}":       server,
		"https://shop.example:{order}/":     server,
		"https://{$user}@shop.example/":     server,
		"${SHOP}/orders":                    server,
		"https://shop.example/${order}":     "cannot hold ${NAME}",
		"https://shop.example/{$usr}":       "{$usr} is not one of {$app}, {$user}, {$session}, {$today}, {$now}",
		"https://shop.example/{ordre}":      `{ordre} is not one of the properties in parameters, which are ["line-id" "note" "order"]`,
		"https://shop.example/{user:id}":    "a URL cannot read state",
		"https://shop.example/x?{order}=1":  "cannot choose a name",
		"https://shop.example/x#{order}":    "cannot follow a #",
		"https://shop.example/{order":       "a brace outside",
		"https://shop.example/{{order}}":    "a brace outside",
		"https://shop.example/x%2{order}/y": "must be a whole",
	} {
		_, err := tools.HTTP(tools.HTTPConfig{Name: "send", URL: address, Parameters: orderParameters})
		apitest.Contains(t, address, fmt.Sprint(err), "url: ", want)
	}
}

func TestAnErrorHidesAURLsFixedTextAndNotItsArguments(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.RequestURI, http.StatusNotFound)
	}))
	defer server.Close()
	address := server.URL + "/path-secret{order}?number={order}&key=query-secret"
	tool, err := tools.HTTP(tools.HTTPConfig{Name: "send", URL: address, Parameters: orderParameters})
	must(t, err)
	apitest.Equal(t, "the error", send(t, tool, `{"order":"A-10045"}`),
		"the endpoint answered 404 Not Found: /[hidden]A-10045?number=A-10045&key=[hidden]")
}
