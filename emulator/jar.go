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
		const mainClass = "com.google.cloud.datastore.emulator.firestore.CloudFirestore"
		return []string{"-cp", path, mainClass, "--host", "127.0.0.1", "--port", port}
	},
	ready: "is now running",
}

var pubsubJar = jar{
	component: "pubsub-emulator",
	pattern:   "pubsub-emulator/lib/cloud-pubsub-emulator-*-all.jar",
	args:      func(path, port string) []string { return []string{"-jar", path, "--host=127.0.0.1", "--port=" + port} },
	ready:     "Server started",
}

// jvmFlags favour a quick start, and leave no file behind when the JVM is killed.
var jvmFlags = []string{"-Duser.language=en", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}

const maxBindAttempts = 3

func (j jar) start(ctx context.Context) (string, error) {
	path, err := j.locate()
	if err != nil {
		return "", err
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return "", errors.New("java is not on the PATH")
	}
	// Retry a failure to bind, because another process may take the free port before Java does.
	for attempt := 1; ; attempt++ {
		addr, err := j.run(ctx, java, path)
		if err == nil {
			return addr, nil
		}
		portTaken := strings.Contains(err.Error(), "bind")
		if !portTaken || attempt == maxBindAttempts {
			return "", err
		}
	}
}

// locate returns the jar's path in the Cloud SDK whose gcloud is on the PATH.
func (j jar) locate() (string, error) {
	gcloud, err := exec.LookPath("gcloud")
	if err != nil {
		return "", errors.New("gcloud is not on the PATH")
	}
	gcloud, err = filepath.EvalSymlinks(gcloud)
	if err != nil {
		return "", err
	}
	platform := filepath.Join(filepath.Dir(filepath.Dir(gcloud)), "platform")
	matches, _ := fs.Glob(os.DirFS(platform), j.pattern) // The pattern is well formed.
	if len(matches) == 0 {
		return "", fmt.Errorf("the component %s is not installed in %s", j.component, platform)
	}
	return filepath.Join(platform, matches[len(matches)-1]), nil
}

// run starts the jar on a free port, and waits until it serves.
func (j jar) run(ctx context.Context, java, path string) (string, error) {
	addr, err := freeLoopbackAddr()
	if err != nil {
		return "", err
	}
	output := &startupLog{marker: j.ready, ready: make(chan struct{})}
	cmd := exec.Command(java, slices.Concat(jvmFlags, j.args(path, strconv.Itoa(addr.Port)))...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = time.Second
	leash, err := startLeashed(cmd)
	if err != nil {
		return "", fmt.Errorf("start java: %w", err)
	}
	exited := make(chan error, 1)
	go func() {
		defer leash.Close() // This reference also stops the garbage collector from closing the leash.
		exited <- cmd.Wait()
	}()
	select {
	case <-output.ready:
		return addr.String(), nil
	case <-exited:
		return "", fmt.Errorf("java ended (%s): %s", cmd.ProcessState, output)
	case <-ctx.Done():
		timeout := fmt.Errorf("java did not start in time: %s", output)
		killErr := cmd.Process.Kill()
		return "", errors.Join(timeout, killErr)
	}
}

func freeLoopbackAddr() (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	addr := listener.Addr().(*net.TCPAddr)
	if err := listener.Close(); err != nil {
		return nil, err
	}
	return addr, nil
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
	if l.done {
		return len(p), nil
	}
	l.text.Write(p)
	if strings.Contains(l.text.String(), l.marker) {
		l.done = true
		close(l.ready)
	}
	return len(p), nil
}

func (l *startupLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Sprintf("%.1000s", strings.TrimSpace(l.text.String()))
}
