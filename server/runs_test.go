package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore"
)

const (
	secret = "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRlc3RzIHVzZQ=="
	queue  = "projects/p/locations/l/queues/q"
)

func emptyApp(agent.Models) (server.Apps, error) {
	return server.Apps{"shop": &agent.Sequence{Name: "nothing"}}, nil
}

type idleQueue struct{}

func (idleQueue) Enqueue(context.Context, sessionstore.Job) error { return nil }

func openIdleQueue(context.Context, runs.QueueConfig) (runs.Queue, error) { return idleQueue{}, nil }

// open returns what the program logs while it opens, too.
func open(t *testing.T, program server.Program, args ...string) (*server.Service, string, error) {
	t.Helper()
	var log bytes.Buffer
	program.Logger = slog.New(slog.NewTextHandler(&log, nil))
	settings, err := server.ParseSettings(append([]string{"--store", "memory:"}, args...))
	apitest.Equal(t, "the error of the flags", err, nil)
	service, err := program.Open(t.Context(), settings)
	if err == nil {
		t.Cleanup(func() { apitest.Equal(t, "the error of Close", service.Close(context.Background()), nil) })
	}
	return service, log.String(), err
}

func TestSettingsOfRunsThatAreAtOddsAreNamed(t *testing.T) {
	for mention, args := range map[string][]string{
		"--worker-url":     {"--queue", queue},
		"--worker-account": {"--worker-account", "a@p.iam.gserviceaccount.com"},
		"--webhook-secret": {"--webhook-url", "http://127.0.0.1/hook"},
		"whsec_":           {"--webhook-url", "http://127.0.0.1/hook", "--webhook-secret", "password"},
	} {
		_, _, err := open(t, server.Program{Apps: emptyApp}, args...)
		apitest.Contains(t, "the error", fmt.Sprint(err), mention)
	}
}

func TestAProgramThatWasWrittenWithoutRunsStillStarts(t *testing.T) {
	deployed := []string{"--role", "worker", "--queue", queue, "--worker-url", "https://worker.example"}
	lacksKey := func(agent.Models) (server.Apps, error) { return nil, errors.New("no key") }

	_, log, err := open(t, server.Program{Apps: lacksKey}, deployed...)
	apitest.Equal(t, "the error", err, nil)
	apitest.Contains(t, "the log", log, "built without a Queue", "no key")
	_, _, err = open(t, server.Program{}, "--role", "worker")
	apitest.Equal(t, "the error of a worker with no apps", err, nil)

	_, log, err = open(t, server.Program{Apps: lacksKey, Queue: openIdleQueue}, deployed...)
	apitest.Equal(t, "the error of a worker that lacks the API's secrets", err, nil)
	apitest.Contains(t, "the log", log, "level=ERROR", "will start no runs", "no key")
}

func TestAWorkerTriesAgainToLoadItsApps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		apps := func(agent.Models) (server.Apps, error) { return nil, errors.New("down") }
		program := server.Program{Apps: func(models agent.Models) (server.Apps, error) { return apps(models) }}
		service, _, err := open(t, program, "--role", "worker")
		apitest.Equal(t, "the error", err, nil)
		status := func() int {
			response := httptest.NewRecorder()
			job := strings.NewReader(`{"appName":"shop","userId":"u","sessionId":"s"}`)
			service.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), "POST", "http://localhost/tasks/run", job))
			return response.Code
		}
		apps = emptyApp
		apitest.Equal(t, "the status at once", status(), 503)
		time.Sleep(time.Minute)
		apitest.Equal(t, "the status after a minute", status(), 200)
	})
}

func TestTheWebhookAndTheProgramBothGetTheNews(t *testing.T) {
	ids := make(chan string, 2)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { ids <- r.Header.Get("webhook-id") }))
	defer receiver.Close()
	program := server.Program{Apps: emptyApp, Deliver: func(_ context.Context, delivery sessionstore.Delivery) error {
		ids <- delivery.ID
		return nil
	}}
	service, _, err := open(t, program, "--webhook-url", receiver.URL, "--webhook-secret", secret)
	apitest.Equal(t, "the error", err, nil)
	request := sessionstore.RunRequest{Session: sessionstore.Key{App: "shop", User: "u", ID: "s"}, Message: agent.Text("hi"), Create: true}
	_, err = service.Runs().Create(t.Context(), request)
	apitest.Equal(t, "the error", err, nil)
	first := <-ids
	apitest.Contains(t, "the id", first, "msg_")
	apitest.Equal(t, "the other id", <-ids, first)
}
