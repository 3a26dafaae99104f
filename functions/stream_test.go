package functions_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

// A liveStream is a response that a test reads at its own pace.
type liveStream struct {
	t        *testing.T
	response *http.Response
	reader   *bufio.Reader
	read     strings.Builder
}

func openStream(t *testing.T, api apitest.API, method, path, body string) *liveStream {
	t.Helper()
	response, err := api.Open(t.Context(), method, path, body)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return &liveStream{t: t, response: response, reader: bufio.NewReader(response.Body)}
}

func (s *liveStream) readUntil(text string) {
	s.t.Helper()
	for !strings.Contains(s.read.String(), text) {
		line, err := s.reader.ReadString('\n')
		s.read.WriteString(line)
		if err != nil {
			s.t.Fatalf("the stream ended without %q: %s", text, &s.read)
		}
	}
}

func (s *liveStream) finish() apitest.Response {
	s.t.Helper()
	if _, err := io.Copy(&s.read, s.reader); err != nil {
		s.t.Fatal(err)
	}
	return apitest.Response{T: s.t, Status: s.response.StatusCode, Header: s.response.Header, Body: s.read.String()}
}

func TestDisconnectDoesNotStopATurn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		a, b := w.start(), w.start(func(s *setup) { s.KeepAlive = 20 * time.Millisecond })
		dropped := openStream(t, a.API, "POST", "/run_sse", apitest.RunBody(chat, "use slow"))
		dropped.readUntil("functionCall")
		dropped.response.Body.Close()

		rest := openStream(t, b.API, "GET", chatPath+"/stream?after=2", "")
		rest.readUntil(": keep-alive\n\n: keep-alive\n\n")
		w.release()
		apitest.Equal(t, "the rest", apitest.Outline(rest.finish().Events()), "result:slow clerk:done")
		apitest.Equal(t, "log", logOf(b.API), slowTurn)
		apitest.Equal(t, "with no turn running", apitest.Outline(b.Do("GET", chatPath+"/stream", "").Events()), slowTurn)
		apitest.Equal(t, "with nothing to send", len(b.Do("GET", chatPath+"/stream?after=4", "").OK().Events()), 0)
	})
}

func TestWaitingClientGetsKeepAlives(t *testing.T) {
	w := inMemory(t)
	api := w.start(func(s *setup) { s.KeepAlive = 20 * time.Millisecond })
	api.Do("GET", chatPath+"/stream?after=x", "").Fails(400, "invalid_input", "after")
	stream := openStream(t, api.API, "POST", "/run_sse", apitest.RunBody(chat, "use slow"))
	stream.readUntil("}\n\n: keep-alive\n\n")
	w.release()
	apitest.Equal(t, "answer", stream.finish().Answer(), "done")
}

// A firehose emits far more than a connection and a backlog hold, and then says that it is done.
type firehose struct{ done chan struct{} }

func (firehose) Describe() agent.Info { return agent.Info{Name: "firehose"} }

func (f firehose) Run(ctx context.Context, inv *agent.Invocation) error {
	defer close(f.done)
	for range 12 {
		if err := inv.Emit(ctx, &sessionstore.Event{Content: agent.Text(strings.Repeat("x", 4<<20))}); err != nil {
			return err
		}
	}
	return nil
}

func TestSlowReaderDoesNotStallATurn(t *testing.T) {
	t.Parallel()
	hose := firehose{make(chan struct{})}
	api := inMemory(t).start(func(s *setup) { s.Apps["shop"] = hose })
	stream := openStream(t, api.API, "POST", "/run_sse", apitest.RunBody(chat, "go"))
	<-hose.done
	body := stream.finish().Body
	apitest.Contains(t, "the last frame", body[len(body)-400:], `"code":"reader_too_slow"`)
	apitest.Equal(t, "the last event", api.Do("GET", chatPath+"?recent=1", "").Session().Events[0].Seq, 13)
}

func TestShutdownLetsAQuickTurnFinish(t *testing.T) {
	w := inMemory(t)
	api := w.start()
	turn := w.startSlow(api.API)
	stopped := make(chan error)
	go func() { stopped <- api.handler.Shutdown(t.Context()) }()
	for api.Do("GET", "/health", "").Status == http.StatusOK {
		time.Sleep(time.Millisecond)
	}
	api.Say(chat, "hi").Fails(503, "shutting_down", "again")
	w.release()
	apitest.Equal(t, "answer", turn().Answer(), "done")
	apitest.Equal(t, "Shutdown", <-stopped, nil)
}

func TestShutdownSuspendsASlowTurnAndFreesItsSession(t *testing.T) {
	t.Parallel()
	w := inMemory(t)
	api := w.start(func(s *setup) { s.Lease = time.Hour })
	turn := w.startSlow(api.Keyed("k"))
	apitest.Equal(t, "Shutdown", api.handler.Shutdown(t.Context()), nil)
	turn().Fails(503, "shutting_down", "again")
	apitest.Equal(t, "the retry", apitest.Outline(w.start().Keyed("k").Say(chat, "use slow").Events()), "call:slow result:slow clerk:done")
	apitest.Equal(t, "runs", w.ran("slow"), 1)
}
