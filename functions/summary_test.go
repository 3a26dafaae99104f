package functions_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// A heldSummary is an instance whose session is due for a summary, which the model holds until the world is released.
type heldSummary struct {
	instance
	// requestEnded is signalled when the last request in flight leaves its handler.
	requestEnded chan struct{}
	// asked counts the summaries, and gaveUp says that one was stopped while it was held.
	asked  atomic.Int64
	gaveUp atomic.Bool
}

func (w *world) holdSummary(answer string) *heldSummary {
	h := &heldSummary{requestEnded: make(chan struct{}, 100)}
	begun := make(chan struct{})
	w.cloud.Gemini.Respond(func(ctx context.Context, r *scripted.Request) *scripted.Reply {
		if r.Agent == "clerk" {
			select {
			case <-begun: // So a turn ends only if the summary runs beside it.
			case <-ctx.Done():
			}
			return &scripted.Reply{Text: answer}
		}
		if h.asked.Add(1) == 1 {
			close(begun)
		}
		select {
		case <-w.gate:
		case <-ctx.Done():
			h.gaveUp.Store(true)
		}
		return &scripted.Reply{Text: "They talked."}
	})
	h.instance = w.start(func(s *setup) {
		s.Flush = func(context.Context) { h.requestEnded <- struct{}{} }
	})
	if _, err := h.store.Create(w.t.Context(), chat, sessionstore.Seed{Events: conversation(180)}); err != nil {
		w.t.Fatal(err)
	}
	return h
}

// finish lets the summary go on, and checks that it was held all along and is stored before its handler returns.
func (h *heldSummary) finish(w *world) {
	w.t.Helper()
	apitest.Equal(w.t, "a client waited until the summary gave up", h.gaveUp.Load(), false)
	apitest.Equal(w.t, "the handler returned before its summary", len(h.requestEnded) > 0, false)
	w.release()
	<-h.requestEnded
	isSummary := func(event *sessionstore.Event) bool { return event.Summary != nil }
	apitest.Equal(w.t, "the summary is stored", slices.ContainsFunc(h.Session(chat).Events, isSummary), true)
	apitest.Equal(w.t, "summaries asked for", h.asked.Load(), 1)
}

// postTurn returns a turn's body once it has ended, and whether the server closes the connection.
func postTurn(t *testing.T, client *http.Client, url string) (text string, closes bool) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(apitest.RunBody(chat, "hi")))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body), response.Close
}

func TestNoReplyWaitsForASummary(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) { checkNoReplyWaits(t, w, "/run", "hello") })
}

func TestNoStreamWaitsForASummary(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) { checkNoReplyWaits(t, w, "/run_sse", "hello") })
}

func TestNoLongReplyWaitsForASummary(t *testing.T) {
	t.Parallel()
	checkNoReplyWaits(t, inMemory(t), "/run", strings.Repeat("long ", 100_000))
}

func checkNoReplyWaits(t *testing.T, w *world, route, answer string) {
	held := w.holdSummary(answer)
	// With one connection, the next turn would wait behind a handler that kept it.
	client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	defer client.CloseIdleConnections()
	for range 2 {
		body, _ := postTurn(t, client, held.URL+route)
		apitest.Equal(t, "the reply has the answer", strings.Contains(body, answer), true)
	}
	held.finish(w)
}

func TestAStreamToAnOldProxyDoesNotWaitForASummary(t *testing.T) {
	t.Parallel()
	w := inMemory(t)
	held := w.holdSummary("hello")
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(held.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	sent := apitest.RunBody(chat, "hi")
	const request = "POST /run_sse HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(conn, request, len(sent), sent); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	apitest.Equal(t, "the body ends with its last frame", strings.HasSuffix(string(body), "}\n\n"), true)
	held.finish(w)
}

func TestARunWithNoSummaryKeepsItsConnection(t *testing.T) {
	t.Parallel()
	api := inMemory(t).start()
	api.Say(chat, "hi").OK()
	_, closes := postTurn(t, http.DefaultClient, api.URL+"/run")
	apitest.Equal(t, "the connection is closed", closes, false)
}
