package main

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/examples"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/server"
)

const secret = "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRoZXNlIHRlc3RzIHVzZQ=="

// A chatRoom takes each line that the bridge posts.
type chatRoom chan string

func (c chatRoom) Write(line []byte) (int, error) {
	c <- strings.TrimSpace(string(line))
	return len(line), nil
}

func (c chatRoom) next(t *testing.T) string {
	t.Helper()
	select {
	case line := <-c:
		return line
	case <-time.After(time.Minute):
		t.Fatal("nothing was posted to the chat")
		return ""
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// deliveringTwice repeats each of Hearth's webhooks, as Hearth does when a reply is lost.
func deliveringTwice(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/answers" {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			handler.ServeHTTP(httptest.NewRecorder(), r)
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		handler.ServeHTTP(w, r)
	})
}

// agentsFor copies the agent to a new directory, with its shop at another address.
func agentsFor(t *testing.T, shopAddr string) string {
	text, err := os.ReadFile("../root_agent.yaml")
	must(t, err)
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "support"), 0o755))
	text = bytes.ReplaceAll(text, []byte("127.0.0.1:8070"), []byte(shopAddr))
	must(t, os.WriteFile(filepath.Join(dir, "support", "root_agent.yaml"), text, 0o644))
	return dir
}

// start runs Hearth and the bridge, each on a port of its own.
func start(t *testing.T) (apitest.API, chatRoom, *emulator.Cloud) {
	scripts, err := scripted.LoadFS(examples.FS)
	must(t, err)
	cloud := emulator.New(t, emulator.Options{InMemory: true, Scripts: scripts})
	bridge := httptest.NewUnstartedServer(nil)
	t.Cleanup(bridge.Close)
	addr := bridge.Listener.Addr().String()

	settings, err := server.ParseSettings([]string{
		"--agents", agentsFor(t, addr), "--store=memory:", "--auth=none", "--webhook-url=http://" + addr + "/answers", "--webhook-secret", secret,
	})
	must(t, err)
	service, err := server.Program{Models: cloud.Models(), Logger: slog.New(slog.DiscardHandler)}.Open(t.Context(), settings)
	must(t, err)
	hearth := httptest.NewServer(service)
	t.Cleanup(func() {
		hearth.Close()
		must(t, service.Close(context.Background()))
	})

	chat := make(chatRoom, 100)
	handler, err := newHandler(hearth.URL, secret, chat)
	must(t, err)
	bridge.Config.Handler = deliveringTwice(handler)
	bridge.Start()
	return apitest.API{T: t, URL: bridge.URL}, chat, cloud
}

// Each webhook is sent twice, so an answer too many would be the next line of the chat.
func TestTheManualsConversation(t *testing.T) {
	page, err := os.ReadFile("../../../docs/support-agent.md")
	must(t, err)
	bridge, chat, _ := start(t)
	for _, step := range []struct {
		path, body string
		answers    []string
	}{
		{"/chat", `{"id": "m1", "user": "ada", "text": "Where is order A100?"}`, []string{`to "ada": "Your kettle is being packed."`}},
		{"/chat", `{"id": "m2", "user": "bo", "text": "Where is order A100?"}`, []string{`to "bo": "I cannot find that order among yours."`}},
		{"/shipping", `{"id": "s1", "order": "A100"}`, []string{`to "ada": "News of order A100: your kettle is on its way."`}},
		{"/chat", `{"id": "m3", "user": "ada", "text": "Remind me in 2 seconds to check the mailbox"}`,
			[]string{`to "ada": "I will remind you."`, `to "ada": "Here is your reminder: check the mailbox."`}},
	} {
		apitest.Contains(t, "the page", string(page), append(step.answers, "8070"+step.path+" -d '"+step.body+"'")...)
		for range 2 {
			apitest.Equal(t, "the status for "+step.body, bridge.Do("POST", step.path, step.body).Status, http.StatusAccepted)
		}
		var posted []string
		for range step.answers {
			posted = append(posted, chat.next(t))
		}
		// Deliveries keep no order, so on a slow machine the reminder may come first.
		apitest.Contains(t, "the chat", strings.Join(posted, "\n"), step.answers...)
	}
	bridge.Do("POST", "/chat", `{"id": "m4", "user": "ada", "text": "Which reminders do I have?"}`)
	apitest.Equal(t, "the last line", chat.next(t), `to "ada": "You have no reminders."`)
}

func TestAMessageIsAcknowledgedBeforeTheModelAnswers(t *testing.T) {
	bridge, chat, cloud := start(t)
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	cloud.Gemini.Respond(func(context.Context, *scripted.Request) *scripted.Reply {
		<-held
		return &scripted.Reply{Text: "At last."}
	})
	response := bridge.Do("POST", "/chat", `{"id": "m1", "user": "zoë/7 b", "text": "Hello"}`)
	apitest.Equal(t, "the status", response.Status, http.StatusAccepted)
	release()
	apitest.Equal(t, "the chat", chat.next(t), `to "zoë/7 b": "At last."`)
}

func TestAnUnsignedAnswerIsNotPosted(t *testing.T) {
	bridge, chat, _ := start(t)
	body := `{"type": "run.succeeded", "data": {"appName": "support", "userId": "ada", "answer": "It is free."}}`
	apitest.Equal(t, "the status", bridge.Do("POST", "/answers", body).Status, http.StatusUnauthorized)
	apitest.Equal(t, "the lines in the chat", len(chat), 0)
}
