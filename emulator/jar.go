package emulator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A jar is an emulator as the Cloud SDK ships it. It is run directly, because
// gcloud would look for updates and for the metadata server.
type jar struct {
	component string // what to give "gcloud components install"
	pattern   string // under the SDK's platform directory
	args      func(path, port string) []string
	ready     string // what it prints once it serves
}

var firestoreJar = jar{
	component: "cloud-firestore-emulator",
	pattern:   "cloud-firestore-emulator/cloud-firestore-emulator.jar",
	args: func(path, port string) []string {
		return []string{"-cp", path, "com.google.cloud.datastore.emulator.firestore.CloudFirestore", "--host", "127.0.0.1", "--port", port}
	},
	ready: "is now running",
}

var pubsubJar = jar{
	component: "pubsub-emulator",
	pattern:   "pubsub-emulator/lib/cloud-pubsub-emulator-*-all.jar",
	args:      func(path, port string) []string { return []string{"-jar", path, "--host=127.0.0.1", "--port=" + port} },
	ready:     "Server started",
}

// These favour a quick start, and leave no file behind when the JVM is killed.
var jvmFlags = []string{"-Duser.language=en", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}

func (j jar) start(ctx context.Context) (string, error) {
	path, err := j.locate()
	if err != nil {
		return "", err
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return "", errors.New("java is not on the PATH")
	}
	// Another process may take the free port before Java binds it.
	for attempt := 1; ; attempt++ {
		addr, err := j.run(ctx, java, path)
		if err == nil || attempt == 3 || !strings.Contains(err.Error(), "bind") {
			return addr, err
		}
	}
}

func (j jar) locate() (string, error) {
	gcloud, err := exec.LookPath("gcloud")
	if err != nil {
		return "", errors.New("gcloud is not on the PATH")
	}
	if gcloud, err = filepath.EvalSymlinks(gcloud); err != nil {
		return "", err
	}
	platform := filepath.Join(filepath.Dir(filepath.Dir(gcloud)), "platform")
	matches, err := fs.Glob(os.DirFS(platform), j.pattern)
	if err != nil || len(matches) == 0 {
		return "", fmt.Errorf("the component %s is not installed in %s", j.component, platform)
	}
	return filepath.Join(platform, matches[len(matches)-1]), nil
}

func (j jar) run(ctx context.Context, java, path string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	addr := listener.Addr().(*net.TCPAddr)
	if err := listener.Close(); err != nil {
		return "", err
	}
	output := &startupLog{marker: j.ready, ready: make(chan struct{})}
	cmd := exec.Command(java, slices.Concat(jvmFlags, j.args(path, strconv.Itoa(addr.Port)))...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, time.Second
	leash, err := startLeashed(cmd)
	if err != nil {
		return "", fmt.Errorf("start java: %w", err)
	}
	exited := make(chan error, 1)
	go func() {
		defer leash.Close() // also keeps the leash from the garbage collector
		exited <- cmd.Wait()
	}()
	select {
	case <-output.ready:
		return addr.String(), nil
	case <-exited:
		return "", fmt.Errorf("java ended (%s): %s", cmd.ProcessState, output)
	case <-ctx.Done():
		return "", errors.Join(fmt.Errorf("java did not start in time: %s", output), cmd.Process.Kill())
	}
}

// A startupLog keeps a process's output until the marker appears, and drops the rest.
type startupLog struct {
	marker string
	ready  chan struct{}

	mu   sync.Mutex
	text strings.Builder
	done bool
}

func (l *startupLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.done {
		l.text.Write(p)
		if l.done = strings.Contains(l.text.String(), l.marker); l.done {
			close(l.ready)
		}
	}
	return len(p), nil
}

func (l *startupLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Sprintf("%.1000s", strings.TrimSpace(l.text.String()))
}
