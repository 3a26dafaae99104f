// Package function runs a server.Program on Cloud Functions, through the
// Functions Framework. Its settings come from the environment alone.
package function

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	framework "github.com/GoogleCloudPlatform/functions-framework-go/functions"
	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/hearth/hearth/internal/base/listen"
	"github.com/hearth/hearth/server"
)

// The entry points.
const (
	// HTTPTarget serves the API, with the push and sweep routes.
	HTTPTarget = "Hearth"
	// EventTarget saves a session to memory, on a CloudEvent from the Pub/Sub topic.
	EventTarget = "SaveMemory"
)

// Register makes the program's entry points known to the framework. Call it from
// init, in the package at the root of the module. If FUNCTION_TARGET names one of
// them, the service is opened at once, and a bad setting stops the start.
func Register(program server.Program) {
	service := sync.OnceValue(func() *server.Service { return start(program) })
	framework.HTTP(HTTPTarget, func(w http.ResponseWriter, r *http.Request) { service().ServeHTTP(w, r) })
	framework.CloudEvent(EventTarget, func(ctx context.Context, delivery event.Event) error {
		return service().SaveMemory(ctx, delivery.Data())
	})
	if target := os.Getenv("FUNCTION_TARGET"); target == HTTPTarget || target == EventTarget {
		service() // Open it now, and not in the first request.
	}
}

// start opens the service, or exits if it cannot.
func start(program server.Program) *server.Service {
	service, err := open(program)
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	// Handle SIGTERM here, because the framework has no orderly stop of its own.
	signalled, _ := listen.UntilSignal()
	context.AfterFunc(signalled, func() { stop(service) })
	return service
}

func open(program server.Program) (*server.Service, error) {
	settings, err := server.ParseSettings(nil)
	if err != nil {
		return nil, err
	}
	if settings.Auth == "" && program.Authenticate == nil {
		return nil, errors.New("HEARTH_AUTH is required in a function, which other machines can reach")
	}
	return program.Open(context.Background(), settings)
}

// lastResponsesWait gives the framework's server time to send what the handlers wrote.
// The framework does not expose that server, so there is no way to wait for it.
const lastResponsesWait = 200 * time.Millisecond

// stop closes the service and ends the process.
func stop(service *server.Service) {
	ctx, cancel := context.WithTimeout(context.Background(), listen.StopTimeout)
	defer cancel()
	if err := service.Close(ctx); err != nil {
		service.Logger.Error("stopping", "error", err)
	}
	time.Sleep(lastResponsesWait)
	os.Exit(0)
}
