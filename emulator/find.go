package emulator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

// A Source says where an emulator came from.
type Source string

// The sources, in the order in which they are tried.
const (
	FromVariable  Source = "environment variable"
	FromSDK       Source = "Cloud SDK"
	FromContainer Source = "container"
	InMemory      Source = "in-memory fallback"
)

// startTimeout covers a cold JVM on a busy machine, or pulling an image.
const startTimeout = 5 * time.Minute

// A service is one of Google's emulators. Once started it runs until this
// process ends, and serves every Cloud.
type service struct {
	name     string
	variable string // names an emulator that is already running
	routes   []route

	once     sync.Once
	launched chan struct{} // closed when outcome is set
	outcome  location
}

// A route is a way to start an emulator. It returns the emulator's host:port.
type route struct {
	source Source
	start  func(context.Context) (string, error)
}

// A location says where an emulator was found.
type location struct {
	source Source
	addr   string
	// missing says, for InMemory, why each route failed.
	missing error
}

var firestoreService = &service{
	name:     "Firestore",
	variable: "FIRESTORE_EMULATOR_HOST",
	routes: []route{
		{source: FromSDK, start: firestoreJar.start},
		{source: FromContainer, start: startFirestoreContainer},
	},
}

// pubsubService has no container route, because a container cannot push to this machine's loopback.
var pubsubService = &service{
	name:     "Pub/Sub",
	variable: "PUBSUB_EMULATOR_HOST",
	routes:   []route{{source: FromSDK, start: pubsubJar.start}},
}

// find returns the emulator that the variable names, or else starts one. If the variable names
// an emulator that does not answer, find fails, because whoever set the variable wants no other.
func (s *service) find(ctx context.Context) (location, error) {
	if addr := os.Getenv(s.variable); addr != "" {
		return s.checkRunning(ctx, addr)
	}
	// Launch in the background: all callers share the launch, so it must outlive a caller who gives up.
	s.once.Do(func() {
		s.launched = make(chan struct{})
		go func() {
			defer close(s.launched)
			s.outcome = s.launch()
		}()
	})
	select {
	case <-s.launched:
		return s.outcome, nil
	case <-ctx.Done():
		return location{}, fmt.Errorf("waiting for the %s emulator: %w", s.name, ctx.Err())
	}
}

func (s *service) checkRunning(ctx context.Context, addr string) (location, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return location{}, fmt.Errorf("%s=%q is not the host:port of a running emulator: %w", s.variable, addr, err)
	}
	if err := conn.Close(); err != nil {
		return location{}, err
	}
	return location{source: FromVariable, addr: addr}, nil
}

// launch tries each route in order, until one starts the emulator.
func (s *service) launch() location {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	reasons := s.variable + " is not set"
	for _, route := range s.routes {
		addr, err := route.start(ctx)
		if err == nil {
			return location{source: route.source, addr: addr}
		}
		reasons += fmt.Sprintf("; %s: %v", route.source, err)
	}
	return location{source: InMemory, missing: errors.New(reasons)}
}
