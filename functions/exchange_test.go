package functions_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// A pipeServer is an http.Server whose connections are in memory, so that it runs on synctest's clock.
type pipeServer struct {
	t     *testing.T
	conns chan net.Conn
}

func (s pipeServer) Accept() (net.Conn, error) {
	if conn, open := <-s.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (s pipeServer) Close() error   { close(s.conns); return nil }
func (s pipeServer) Addr() net.Addr { return &net.TCPAddr{} }

// A ponderer is a model that takes its time.
type ponderer time.Duration

func (ponderer) Name() string { return "ponderer" }

func (p ponderer) Generate(context.Context, *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		time.Sleep(time.Duration(p))
		yield(&agent.ModelResponse{Content: genai.NewContentFromText("seen", genai.RoleModel)}, nil)
	}
}

// onPipes runs a test on a server whose GOMEMLIMIT is so many MiB.
func onPipes(t *testing.T, limitMiB int64, model ponderer, test func(*testing.T, pipeServer)) {
	synctest.Test(t, func(t *testing.T) {
		handler := handlerWithLimit(t, limitMiB, functions.Config{
			Apps:  map[string]agent.Agent{"shop": &agent.LLM{Name: "clerk", Model: model}},
			Store: sessionstore.New(memstore.New(), sessionstore.Options{}), Logger: slog.New(slog.DiscardHandler),
		})
		pipes := pipeServer{t, make(chan net.Conn)}
		server := &http.Server{Handler: handler}
		go func() { _ = server.Serve(pipes) }()
		test(t, pipes)
		_ = server.Close()
		time.Sleep(time.Hour) // Turns outlast their clients.
	})
}

// open sends the head of a request that states a length, and has send write its body in the background.
func (s pipeServer) open(method, path string, length int, send func(io.Writer)) net.Conn {
	near, far := net.Pipe()
	s.conns <- far
	go func() {
		fmt.Fprintf(near, "%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", method, path, length)
		send(near)
	}()
	synctest.Wait()
	return near
}

func writing(text string) func(io.Writer) {
	return func(w io.Writer) { _, _ = io.WriteString(w, text) }
}

func (s pipeServer) run(body string) net.Conn {
	return s.open("POST", "/run", len(body), writing(body))
}

func (s pipeServer) response(conn net.Conn) apitest.Response {
	s.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return apitest.Response{T: s.t, Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

func sessionOf(user string, n int) sessionstore.Key {
	return sessionstore.Key{App: "shop", User: user, ID: fmt.Sprint(n)}
}

func longMessage(key sessionstore.Key, size int) string {
	return apitest.RunBody(key, strings.Repeat("x", size))
}

func TestStalledUploadsKeepNobodyWaitingAndAreCutOff(t *testing.T) {
	onPipes(t, 410, 0, func(t *testing.T, s pipeServer) {
		start := time.Now()
		var stalled []net.Conn
		for i := range 4 {
			stalled = append(stalled, s.open("POST", "/run", 16_000_000, writing(longMessage(sessionOf(fmt.Sprint(i), 0), 400_000)[:300_000])))
		}
		s.response(s.run(longMessage(chat, 2_700_000))).OK()
		apitest.Equal(t, "the other user's wait", time.Since(start), 0)
		for _, conn := range stalled {
			s.response(conn).Fails(408, "body_too_slow", "16 KiB")
		}
		apitest.Equal(t, "the time until they were cut off", time.Since(start), 10*time.Second)
	})
}

func TestABodyMustKeepArriving(t *testing.T) {
	body := longMessage(chat, 3<<20)
	for name, c := range map[string]struct{ atOnce, perSecond, status int }{
		"at the least rate":            {0, 16 << 10, 200},
		"below it":                     {0, 14 << 10, 408},
		"below it after a quick start": {len(body) - 100<<10, 1 << 10, 408},
	} {
		onPipes(t, 410, 0, func(t *testing.T, s pipeServer) {
			conn := s.open("POST", "/run", len(body), func(w io.Writer) {
				_, err := io.WriteString(w, body[:c.atOnce])
				for sent := c.atOnce; sent < len(body) && err == nil; sent += c.perSecond {
					time.Sleep(time.Second)
					_, err = io.WriteString(w, body[sent:min(len(body), sent+c.perSecond)])
				}
			})
			apitest.Equal(t, name, s.response(conn).Status, c.status)
		})
	}
}

func TestABodyThatBreaksOffIsRefused(t *testing.T) {
	api := inMemory(t).start()
	conn, err := net.Dial("tcp", strings.TrimPrefix(api.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	body := longMessage(chat, 300_000)
	fmt.Fprintf(conn, "POST /run HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body)+1, body)
	apitest.Equal(t, "closing", conn.(*net.TCPConn).CloseWrite(), nil)
	pipeServer{t: t}.response(conn).Fails(400, "invalid_input", "unexpected EOF")
}

func TestOneUsersTurnsLeaveRoomForOthers(t *testing.T) {
	const thinking = 20 * time.Second
	for name, arrange := range map[string]func(string) string{
		"userId first": func(body string) string { return body },
		"userId last": func(body string) string {
			const member = `"userId":"greedy"`
			return strings.Replace(body[:len(body)-1], member+",", "", 1) + "," + member + "}"
		},
	} {
		// Ten would fill this room.
		onPipes(t, 12, ponderer(thinking), func(t *testing.T, s pipeServer) {
			start := time.Now()
			var greedy []net.Conn
			for i := range 10 {
				greedy = append(greedy, s.run(arrange(longMessage(sessionOf("greedy", i), 600<<10))))
			}
			s.response(s.run(longMessage(chat, 600<<10))).OK()
			apitest.Equal(t, name+": the other user's wait", time.Since(start), thinking)
			s.response(greedy[0]).OK()
		})
	}
}

func TestAClientThatDoesNotReadItsReplyLosesItsRoom(t *testing.T) {
	for name, unsentBody := range map[string]int{"it reads nothing": 0, "it also states a body that never comes": 10} {
		// One read is all of a user's share of this room.
		onPipes(t, 8, 0, func(t *testing.T, s pipeServer) {
			s.response(s.run(longMessage(chat, 600<<10))).OK()
			start := time.Now()
			s.open("GET", chatPath, unsentBody, writing(""))
			time.Sleep(time.Second)
			apitest.Equal(t, name, s.response(s.open("GET", chatPath, 0, writing(""))).Status, 200)
			apitest.Equal(t, name+": the next read had to wait", time.Since(start) > time.Second, true)
			apitest.Equal(t, name+": but no longer than 30 s", time.Since(start) <= 30*time.Second, true)
		})
	}
}

func TestAMessageOfTooManyObjectsOrKeysIsRefused(t *testing.T) {
	objects := `"padding":[` + strings.Repeat(`{},`, 100_000) + `{}]`
	api := inMemory(t).start()
	api.Say(chat, "hi", objects).Fails(413, "too_large", "100000 JSON objects")
	api.Say(chat, "hi", `"padding":{`+strings.Repeat(`"k":0,`, 400_000)+`"k":0}`).Fails(413, "too_large", "400000 keys")
	api.Do("POST", sessionsPath, "{"+objects+"}").OK()
}
