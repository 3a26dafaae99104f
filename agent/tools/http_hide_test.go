package tools_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

const hideTestLimit = 100

// runnerThatSends returns a runner whose model calls the tool once in each turn, and a request for it.
func runnerThatSends(t *testing.T, tool *agent.Function) (*agent.Runner, agent.Request) {
	t.Helper()
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	cloud.Gemini.Respond(func(_ context.Context, r *scripted.Request) *scripted.Reply {
		if len(r.Results) > 0 {
			return nil
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "send"}}}
	})
	model, err := cloud.Models()("")
	must(t, err)
	runner := &agent.Runner{Agent: &agent.LLM{Name: "bot", Model: model, Tools: []agent.Tool{tool}}, Store: cloud.Store()}
	request := agent.Request{Session: sessionstore.Key{App: "a", User: "u", ID: "s"}, CreateSession: true, Message: agent.Text("go")}
	return runner, request
}

// storedBody returns, as JSON, what a session keeps of a server's reply to a tool with one header.
func storedBody(t *testing.T, header, token, reply string) string {
	t.Helper()
	config := tools.HTTPConfig{MaxResultBytes: hideTestLimit, Headers: map[string]string{"X-Context": header}}
	tool := serve(t, config, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) })
	runner, request := runnerThatSends(t, tool)
	must(t, request.Delta.Set("user:city", "Lisbon"))
	must(t, request.Delta.Set("temp:token", token))
	for _, err := range runner.Run(t.Context(), request) {
		must(t, err)
	}
	session, err := runner.Store.Get(t.Context(), request.Session)
	must(t, err)
	return encode(t, session.Events[2].Results()[0].Response["body"])
}

func TestOnlyTheCredentialIsHiddenHoweverJSONSpellsIt(t *testing.T) {
	const bearer, gone = "Bearer {temp:token}", `["[hidden]"]`
	for name, c := range map[string]struct{ header, token, reply, want string }{
		"beside another value":  {"{user:city} {temp:token}", "top-secret", `["Lisbon","top-secret"]`, `["Lisbon","[hidden]"]`},
		"none was sent":         {"{user:city}{temp:absent?}", "top-secret", `["Lisbon"]`, `["Lisbon"]`},
		"a header of JSON":      {`{"token": "{temp:token}", "n": 1}`, "top-secret", `{"token":"top-secret","z":1}`, `{"token":"[hidden]","z":1}`},
		"also in the template":  {"{temp:token} realm=staging-2", "staging", `["staging"]`, gone},
		"short":                 {`"admin:{temp:token}", {user:city}`, "1234", `["admin:1234","Lisbon",1234]`, `["[hidden]","Lisbon",1234]`},
		"short and quoted":      {`pin="{temp:token}"`, "1234", `got pin="1234"`, `"got [hidden]\""`},
		"short with a comma":    {"admin:{temp:token}", "1,234", `["admin:1,234"]`, gone},
		"short and common":      {"tenant={temp:token}; version=2024", "2", `["version=2024"]`, `["version=2024"]`},
		"short in a cookie":     {"sid={temp:token};theme=dark", "83921", `["sid=83921"]`, gone},
		"short and padded":      {"admin:{temp:token}", " 1234", `["admin: 1234"]`, gone},
		"a secret within it":    {"{temp:token}", "Bearer a/b12", `["Bearer a\/b12"]`, gone},
		"a pair of escapes":     {bearer, "top😀secret", `["top\ud83d\ude00secret"]`, gone},
		"an escaped slash":      {bearer, "top/secret", `["top\/secret"]`, gone},
		"escapes by number":     {bearer, "top+sécret=", `["top\u002Bs\u00e9cret\u003d"]`, gone},
		"a quote and backslash": {bearer, `top"sec\ret`, `["top\u0022sec\\ret"]`, gone},
		"not JSON":              {bearer, `top\/secret`, `is top\/secret`, `"is [hidden]"`},
		"overlapping itself":    {bearer, "abcabc", `is abcabcabc`, `"is [hidden]"`},
		"beside a backslash":    {bearer, "top-secret", `top-secret a\/b`, `"[hidden] a\\/b"`},
	} {
		t.Run(name, func(t *testing.T) {
			apitest.Equal(t, "the body", storedBody(t, c.header, c.token, c.reply), c.want)
		})
	}
}

func TestACredentialIsHiddenWhereverALongReplyIsCut(t *testing.T) {
	for echo, token := range map[string]string{
		`zzzzzz\/zz\u002Bzz\"zzz9`: `zzzzzz/zz+zz"zzz9`,
		`zz\ud83d\ude00zzzz9`:      "zz😀zzzz9",
		`zz\/zzzzzz9`:              `zz\/zzzzzz9`,
	} {
		for read := 1; read <= len(echo); read++ {
			before := strings.Repeat(".", hideTestLimit+1-read)
			body := storedBody(t, "Bearer {temp:token}", token, before+echo+" and more")
			want := before + "[hidden]"
			apitest.Equal(t, fmt.Sprint("with ", read, " bytes of ", echo), body, `"`+want[:min(len(want), hideTestLimit)]+`"`)
		}
	}
}

func TestACredentialInAHeaderIsSentAndNeverInAResult(t *testing.T) {
	var got string
	headers := map[string]string{
		"Authorization": "Bearer {temp:token}", "X-Partner": "key={app:key}", "X-Version": "{app:version}", "X-Login": "admin:{temp:pin}",
	}
	tool := serve(t, tools.HTTPConfig{Headers: headers}, func(w http.ResponseWriter, r *http.Request) {
		got = r.Header.Get("Authorization")
		fmt.Fprint(w, "you sent ", got, " and ", strings.TrimPrefix(r.Header.Get("X-Partner"), "key="), " for ", r.Header.Get("X-Version"))
		fmt.Fprint(w, " as ", r.Header.Get("X-Login"))
	})
	runner, request := runnerThatSends(t, tool)
	must(t, request.Delta.Set("app:key", "staff-only"))
	must(t, request.Delta.Set("app:version", "2024-06-01"))
	must(t, request.Delta.Set("temp:pin", "83921"))
	for _, token := range []string{"top-secret", "top-secret\r\nX: y"} {
		must(t, request.Delta.Set("temp:token", token))
		for _, err := range runner.Run(t.Context(), request) {
			must(t, err)
		}
	}
	session, err := runner.Store.Get(t.Context(), request.Session)
	must(t, err)
	apitest.Equal(t, "the header", got, "Bearer top-secret")
	apitest.Contains(t, "the session", encode(t, session), "you sent Bearer [hidden] and [hidden] for 2024-06-01 as [hidden]", "line break")
	apitest.Equal(t, "the token is stored", strings.Contains(encode(t, session), "top-secret"), false)
}
