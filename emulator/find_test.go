package emulator

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/sessionstore/backend"
)

const testVariable = "HEARTH_TEST_EMULATOR_HOST"

// fakeService has the real routes' order. Only the working ones start, and tried records each attempt.
func fakeService(tried *[]Source, working ...Source) *service {
	s := &service{name: "Firestore", variable: testVariable}
	for _, real := range firestoreService.routes {
		s.routes = append(s.routes, route{real.source, func(context.Context) (string, error) {
			*tried = append(*tried, real.source)
			if !slices.Contains(working, real.source) {
				return "", errors.New("out of order")
			}
			return "from " + string(real.source), nil
		}})
	}
	return s
}

func TestRoutesAreTriedInOrderAndOnce(t *testing.T) {
	for want, test := range map[Source]struct{ working, tried []Source }{
		FromSDK:       {[]Source{FromSDK, FromContainer}, []Source{FromSDK}},
		FromContainer: {[]Source{FromContainer}, []Source{FromSDK, FromContainer}},
		InMemory:      {nil, []Source{FromSDK, FromContainer}},
	} {
		var tried []Source
		s := fakeService(&tried, test.working...)
		for range 2 {
			if found, err := s.find(t.Context()); err != nil || found.source != want || !slices.Equal(tried, test.tried) {
				t.Errorf("find = %+v, %v after trying %v; want %s", found, err, tried, want)
			}
		}
	}
}

func TestVariableComesFirst(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var tried []Source
	s := fakeService(&tried, FromSDK)
	t.Setenv(testVariable, listener.Addr().String())
	if found, err := s.find(t.Context()); err != nil || found.source != FromVariable || found.addr != listener.Addr().String() {
		t.Errorf("find = %+v, %v", found, err)
	}
	t.Setenv(testVariable, "127.0.0.1")
	if _, err := s.find(t.Context()); err == nil || !strings.Contains(err.Error(), testVariable) {
		t.Errorf("with no port, find = %v", err)
	}
	if len(tried) > 0 {
		t.Errorf("tried %v as well", tried)
	}
}

func TestFallback(t *testing.T) {
	s := fakeService(new([]Source))
	var log bytes.Buffer
	options := Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}

	t.Setenv(requireVariable, "1")
	if _, err := start(t.Context(), options, s); !errors.Is(err, ErrNoEmulator) || !strings.Contains(err.Error(), "Cloud SDK: out of order") {
		t.Errorf("when emulators are required, start = %v", err)
	}
	t.Setenv(requireVariable, "yes please")
	if _, err := start(t.Context(), options, s); err == nil || !strings.Contains(err.Error(), "must be 1 or 0") {
		t.Errorf("with a bad setting, start = %v", err)
	}

	t.Setenv(requireVariable, "")
	cloud, err := start(t.Context(), options, s)
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	if text := log.String(); !strings.Contains(text, "in-memory fallback") || !strings.Contains(text, "container: out of order") {
		t.Errorf("the announcement is %q", text)
	}
	if cloud.Source != InMemory || cloud.StoreURL() != "memory:" || cloud.Proxy != nil {
		t.Errorf("source %q, store %q, proxy %v", cloud.Source, cloud.StoreURL(), cloud.Proxy)
	}
	mustCreate(t, cloud)
	if _, err := create(t, cloud); !errors.Is(err, backend.ErrConflict) {
		t.Errorf("a second backend does not share the data: %v", err)
	}
}

func TestContainerRoute(t *testing.T) {
	t.Setenv("DOCKER_HOST", "")
	socket := filepath.Join(t.TempDir(), "docker.sock")
	engineDown := func() (string, error) { panic("no engine") }
	if _, err := startContainer(dockerConfigured([]string{socket}), engineDown); err == nil || !strings.Contains(err.Error(), "no Docker engine") {
		t.Errorf("with no socket: %v", err)
	}
	if err := os.WriteFile(socket, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := startContainer(dockerConfigured([]string{socket}), engineDown); err == nil || !strings.Contains(err.Error(), "did not answer") {
		t.Errorf("with a dead socket: %v", err)
	}
}
