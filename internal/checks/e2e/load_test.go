package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/client"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func TestManyLargeRequestsFitAnInstanceOf512MiB(t *testing.T) {
	b := newBilling(t)
	b.cloud.Gemini.Respond(func(context.Context, *scripted.Request) *scripted.Reply { return &scripted.Reply{Text: "ok"} })
	server := serveCapped(t, b.cloud.Env(), "--agents", b.agents, "--no-summaries")
	keyOf := func(i int) sessionstore.Key {
		return sessionstore.Key{App: "bills", User: fmt.Sprint("user", i), ID: "s"}
	}
	atOnce := func(what string, requests int, send func(i int) apitest.Response) {
		var clients sync.WaitGroup
		var served atomic.Int64
		for i := range requests {
			clients.Go(func() {
				if response := send(i); response.Status == http.StatusOK {
					served.Add(1)
				} else if response.Status != 0 {
					response.Fails(503, "overloaded", "large")
				}
			})
		}
		clients.Wait()
		server.checkPeak(t, fmt.Sprintf("%s, %d of %d served", what, served.Load(), requests))
		if served.Load() < 2 {
			t.Fail()
		}
	}
	// A client that is refused while it still sends may see only a broken connection.
	post := func(path, body string) apitest.Response {
		response, _ := server.Try("POST", path, body)
		return response
	}
	text := strings.Repeat("word ", 3<<20)
	server.Say(keyOf(0), text).OK()
	atOnce("messages of 15 MiB", 8, func(i int) apitest.Response { return post("/run", apitest.RunBody(keyOf(i+1), text)) })
	atOnce("reads of one", 16, func(int) apitest.Response { return server.Do("GET", client.SessionPath(keyOf(0)), "") })
	server.Say(keyOf(0), text+text[:1<<20]).Fails(413, "too_large", "16 MiB")
	tiny := `{"events":[` + strings.Repeat(`{},`, 5<<20) + `{}]}`
	post(client.UserPath(keyOf(0).Owner())+"/sessions", tiny).Fails(413, "too_large", "values")
	atOnce("turns after all that", 20, func(i int) apitest.Response { return server.Say(keyOf(i), "hi") })
}
