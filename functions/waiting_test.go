package functions_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// A witness is a backend that keeps the context of the last load, and so that request's account.
type witness struct {
	backend.Backend
	last chan context.Context
}

func (w witness) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	select {
	case <-w.last:
	default:
	}
	select {
	case w.last <- ctx:
	default:
	}
	return w.Backend.Load(ctx, query)
}

// A smallInstance has a GOMEMLIMIT of 40 MiB, so its room is 25 MiB, and 2 MB of data need the overdraft.
type smallInstance struct {
	pipeServer
	handler *functions.Handler
	store   *sessionstore.Store
	witness witness
}

func onSmallInstance(t *testing.T, model ponderer, test func(*testing.T, smallInstance)) {
	synctest.Test(t, func(t *testing.T) {
		s := smallInstance{pipeServer: pipeServer{t, make(chan net.Conn)}, witness: witness{memstore.New(), make(chan context.Context, 1)}}
		s.store = sessionstore.New(s.witness, sessionstore.Options{})
		s.handler = handlerWithLimit(t, 40, functions.Config{
			Apps:  map[string]agent.Agent{"shop": &agent.LLM{Name: "clerk", Model: model}},
			Store: s.store, Logger: slog.New(slog.DiscardHandler), KeepAlive: time.Minute, Summaries: agent.Summaries{Off: true},
		})
		server := &http.Server{Handler: s.handler, Protocols: new(http.Protocols)}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = server.Serve(s.pipeServer) }()
		defer time.Sleep(time.Hour) // Turns outlast their clients.
		defer server.Close()
		test(t, s)
	})
}

// start serves a turn in the background.
func (s smallInstance) start(body, idempotencyKey string) (status <-chan int) {
	request := httptest.NewRequest(http.MethodPost, "http://localhost/run", strings.NewReader(body))
	request.Header.Set("Idempotency-Key", idempotencyKey)
	done := make(chan int, 1)
	go func() {
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, request)
		done <- response.Code
	}()
	synctest.Wait()
	return done
}

func (s smallInstance) seed(key sessionstore.Key, seed sessionstore.Seed) {
	_, err := s.store.Create(s.t.Context(), key, seed)
	apitest.Equal(s.t, "storing a session", err, nil)
}

func (s smallInstance) get(path string) net.Conn { return s.open("GET", path, 0, writing("")) }

func eventOfSize(size int) *sessionstore.Event {
	return &sessionstore.Event{Author: "clerk", InvocationID: "i", Content: agent.Text(strings.Repeat("x", size))}
}

func TestTurnsThatWaitForASessionLeaveRoomForTheOneThatHasIt(t *testing.T) {
	for name, c := range map[string]struct {
		size func(turn int) int
		key  func(turn int) string
	}{
		"large messages": {func(int) int { return 600_000 }, func(int) string { return "" }},
		"with keys":      {func(int) int { return 600_000 }, func(turn int) string { return fmt.Sprint(turn) }},
		"repeated":       {func(int) int { return 600_000 }, func(turn int) string { return fmt.Sprint(max(turn, 1) / 6) }},
		// The second turn holds no room at all when it needs some for its history.
		"a small one ahead": {func(turn int) int { return 10 + 600_000*min(turn/2, 1) }, func(int) string { return "" }},
	} {
		t.Run(name, func(t *testing.T) {
			onSmallInstance(t, ponderer(time.Second), func(t *testing.T, s smallInstance) {
				s.seed(chat, sessionstore.Seed{Events: []*sessionstore.Event{eventOfSize(1_200_000)}})
				start := time.Now()
				var turns []<-chan int
				for i := range 9 {
					turns = append(turns, s.start(longMessage(chat, c.size(i)), c.key(i)))
				}
				for _, status := range turns {
					apitest.Equal(t, "a turn's status", <-status, 200)
				}
				apitest.Equal(t, "the session never stood still", time.Since(start) < 10*time.Second, true)
			})
		})
	}
}

func TestASlowReaderDoesNotKeepThePass(t *testing.T) {
	const size = 2_500_000
	for _, path := range []string{"/sessions/0", "/sessions/0/export", "/export", "/sessions/0/stream", "/sessions/0/artifacts/a"} {
		t.Run(path, func(t *testing.T) {
			onSmallInstance(t, 0, func(t *testing.T, s smallInstance) {
				for _, user := range []string{"slow", "other"} {
					s.seed(sessionOf(user, 0), sessionstore.Seed{
						Events:    []*sessionstore.Event{eventOfSize(size)},
						Artifacts: []sessionstore.Artifact{{Name: "a", Seq: 1, Part: genai.NewPartFromBytes(make([]byte, size), "image/png")}},
					})
				}
				start := time.Now()
				slow := s.get("/apps/shop/users/slow" + path)
				other := s.response(s.get("/apps/shop/users/other" + path)).OK()
				apitest.Equal(t, "the other user's wait", time.Since(start), 0)
				apitest.Equal(t, "their reply has the data", len(other.Body) > size, true)
				apitest.Equal(t, "so has the slow one", len(s.response(slow).Body) > size, true)
			})
		})
	}
}

// The heap is the whole process's, so this test must not be parallel.
func TestAReaderIsChargedForWhatItHoldsAndNoLonger(t *testing.T) {
	const large, small = 4 << 20, 400_000
	for _, path := range []string{chatPath, chatPath + "/stream"} {
		t.Run(path, func(t *testing.T) {
			onSmallInstance(t, 0, func(t *testing.T, s smallInstance) {
				s.seed(chat, sessionstore.Seed{Events: []*sessionstore.Event{eventOfSize(large), eventOfSize(small)}})
				tare, _ := heap()
				conn := s.get(path)
				account := <-s.witness.last
				live, _ := heap()
				charged := membudget.Charged(account)
				apitest.Equal(t, "the charge covers the large event", live-tare <= charged+4*membudget.FreeBytes, true)
				apitest.Equal(t, "it is at most three copies", charged <= 3*large, true)

				_, err := io.CopyN(io.Discard, conn, large+small/2)
				apitest.Equal(t, "reading past it", err, nil)
				synctest.Wait()
				apitest.Equal(t, "it is then for the small one alone", membudget.Charged(account) <= 3*small, true)
			})
		})
	}
}

func TestAnExportIsNotChargedForAnArtifactThatItHasSent(t *testing.T) {
	const large, small = 4 << 20, 100_000
	onSmallInstance(t, 0, func(t *testing.T, s smallInstance) {
		s.seed(chat, sessionstore.Seed{
			Events: []*sessionstore.Event{eventOfSize(10)},
			// An export orders artifacts by the digests of their names, which puts b first.
			Artifacts: []sessionstore.Artifact{
				{Name: "b", Seq: 1, Part: genai.NewPartFromText(strings.Repeat("x", large))},
				{Name: "a", Seq: 1, Part: genai.NewPartFromText(strings.Repeat("x", small))},
			},
		})
		conn := s.get(chatPath + "/export")
		account := <-s.witness.last
		apitest.Equal(t, "the large one is charged", membudget.Charged(account) > large/2, true)

		_, err := io.CopyN(io.Discard, conn, large+small/2)
		apitest.Equal(t, "reading past it", err, nil)
		synctest.Wait()
		apitest.Equal(t, "it is charged no longer", membudget.Charged(account) <= 3*small, true)
	})
}

// The heap is the whole process's, so this test must not be parallel.
func TestAParkedTurnIsChargedForWhatItHolds(t *testing.T) {
	const size = 1_500_000
	onSmallInstance(t, ponderer(time.Second), func(t *testing.T, s smallInstance) {
		s.seed(chat, sessionstore.Seed{})
		s.start(longMessage(chat, 10), "")
		body := longMessage(chat, size)
		tare, _ := heap()
		status := s.start(body, "key")
		live, _ := heap()
		runtime.KeepAlive(body)
		charged := membudget.Charged(<-s.witness.last)
		t.Logf("%d KiB held, %d charged", (live-tare)>>10, charged>>10)
		apitest.Equal(t, "the charge covers it", live-tare <= charged+4*membudget.FreeBytes, true)
		apitest.Equal(t, "it is at most three copies", charged <= 3*size, true)
		apitest.Equal(t, "its status", <-status, 200)
	})
}

func TestAnHTTP2StreamMayBeSilentForLongerThanAWriteMayTake(t *testing.T) {
	onSmallInstance(t, ponderer(100*time.Second), func(t *testing.T, s smallInstance) {
		s.seed(chat, sessionstore.Seed{})
		transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			s.conns <- far
			return near, nil
		}}
		transport.Protocols.SetUnencryptedHTTP2(true)
		defer transport.CloseIdleConnections()
		client := &http.Client{Transport: transport}
		response, err := client.Post("http://localhost/run_sse", "application/json", strings.NewReader(longMessage(chat, 10)))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		apitest.Equal(t, "the stream's error", err, nil)
		apitest.Contains(t, "the stream", string(body), "keep-alive")
		apitest.Contains(t, "the stream", string(body), "seen")
	})
}

func TestAClientThatStopsReadingIsCutOff(t *testing.T) {
	for name, path := range map[string]string{
		"in a write": chatPath, "in a flush": chatPath + "/stream?after=1", "after the handler": "/health",
	} {
		t.Run(name, func(t *testing.T) {
			onSmallInstance(t, 0, func(t *testing.T, s smallInstance) {
				s.seed(chat, sessionstore.Seed{Events: []*sessionstore.Event{eventOfSize(100_000), eventOfSize(10)}})
				conn := s.get(path)
				time.Sleep(31 * time.Second)
				_, err := bufio.NewReader(conn).ReadByte()
				apitest.Equal(t, "a read after 31 s", err, io.EOF)
			})
		})
	}
}

// The heap is the whole process's, so this test must not be parallel.
func TestAFollowerHoldsNoLargeStateUncharged(t *testing.T) {
	const followers, stateBytes = 10, 700_000
	onSmallInstance(t, 0, func(t *testing.T, s smallInstance) {
		s.seed(chat, sessionstore.Seed{State: sessionstore.State{"a": textOfSize(stateBytes)}})
		turn, err := s.store.Begin(t.Context(), sessionstore.TurnRequest{Session: chat, Message: agent.Text("hi")})
		apitest.Equal(t, "beginning a turn", err, nil)
		tare, _ := heap()
		var conn net.Conn
		var account context.Context
		for range followers {
			conn = s.get(chatPath + "/stream")
			account = <-s.witness.last
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			synctest.Wait()
		}
		live, _ := heap()
		apitest.Equal(t, "idle ones hold what is free", live-tare <= followers*membudget.FreeBytes, true)

		apitest.Equal(t, "stalling the last", conn.SetReadDeadline(time.Now()), nil)
		_, err = turn.End(sessionstore.Completed, sessionstore.Step{Events: []*sessionstore.Event{eventOfSize(8000)}})
		apitest.Equal(t, "ending the turn", err, nil)
		time.Sleep(time.Second)
		apitest.Equal(t, "the stalled one is charged for the state", membudget.Charged(account) >= stateBytes, true)
	})
}
