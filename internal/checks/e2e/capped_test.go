package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// capMiB is the memory of the default instance, and memoryLimit is 80% of it.
const (
	capMiB      = 512
	memoryLimit = "GOMEMLIMIT=410MiB"
)

// A cappedServer is a hearth-server on an instance of capMiB.
type cappedServer struct {
	*process
	// enforced says that the kernel kills the server at the cap. Otherwise only its peak is checked.
	enforced bool
}

// serveCapped starts hearth-server in a memory cgroup of its own, if the system lets the test make one.
func serveCapped(t *testing.T, env []string, args ...string) cappedServer {
	t.Helper()
	cmd := command(t, binary(t, "cmd/hearth-server"), slices.Concat(env, []string{memoryLimit}), args...)
	return launchCapped(t, cmd)
}

func launchCapped(t *testing.T, cmd *exec.Cmd) cappedServer {
	t.Helper()
	members, err := newCappedGroup(t)
	if err != nil {
		t.Logf("no cgroup caps the server: %v", err)
		return cappedServer{process: launch(t, cmd, freePort(t))}
	}
	// The shell joins the group and then becomes the server, so that all of the server's memory counts.
	cmd.Args = slices.Concat([]string{"sh", "-c", `echo $$ > "$0"; exec "$@"`, members, cmd.Path}, cmd.Args[1:])
	cmd.Path = "/bin/sh"
	server := launch(t, cmd, freePort(t))
	pids, _ := os.ReadFile(members)
	joined := slices.Contains(strings.Fields(string(pids)), strconv.Itoa(cmd.Process.Pid))
	return cappedServer{process: server, enforced: joined}
}

// checkPeak fails the test if the server was killed or has passed the cap. It returns the peak in MiB.
func (s cappedServer) checkPeak(t *testing.T, what string) int {
	t.Helper()
	if _, err := s.Try("GET", "/health", ""); err != nil {
		t.Fatalf("%s: the server is gone: %v", what, err)
	}
	how := "with no cgroup, so only the peak is checked"
	if s.enforced {
		how = fmt.Sprintf("in a cgroup of %d MiB", capMiB)
	}
	peak := peakMiB(t, s.process)
	t.Logf("%s: a peak RSS of %d MiB, %s", what, peak, how)
	if peak > capMiB {
		t.Errorf("%s: the peak is over %d MiB", what, capMiB)
	}
	return peak
}

// peakMiB is the most memory that a process has had. A cgroup's own peak would also count cached files.
func peakMiB(t *testing.T, p *process) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	apitest.Need(t, err == nil, "Linux's /proc")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		t.Fatal(err)
	}
	return kib >> 10
}

// newCappedGroup makes a cgroup inside the test's own, until the test ends. It returns the file that lists its members.
func newCappedGroup(t *testing.T) (string, error) {
	parent, limitFile, err := ownMemoryGroup()
	if err != nil {
		return "", err
	}
	group := filepath.Join(parent, "hearth-test-"+rand.Text())
	if err := os.Mkdir(group, 0o755); err != nil {
		return "", err
	}
	// Cleanups run last to first, so the server has ended by then.
	t.Cleanup(func() {
		if err := os.Remove(group); err != nil {
			t.Error(err)
		}
	})
	limit := []byte(strconv.Itoa(capMiB << 20))
	if err := os.WriteFile(filepath.Join(group, limitFile), limit, 0o644); err != nil {
		return "", err
	}
	return filepath.Join(group, "cgroup.procs"), nil
}

// ownMemoryGroup returns the directory of the test's memory cgroup, and the name of the file that limits such a group.
func ownMemoryGroup() (dir, limitFile string, err error) {
	groups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", "", err
	}
	for line := range strings.Lines(string(groups)) {
		if _, path, isV1 := strings.Cut(strings.TrimSpace(line), ":memory:"); isV1 {
			return filepath.Join("/sys/fs/cgroup/memory", path), "memory.limit_in_bytes", nil
		}
	}
	for line := range strings.Lines(string(groups)) {
		if path, isV2 := strings.CutPrefix(strings.TrimSpace(line), "0::"); isV2 {
			dir = filepath.Join("/sys/fs/cgroup", path)
			_, err = os.Stat(filepath.Join(dir, "cgroup.controllers"))
			return dir, "memory.max", err
		}
	}
	return "", "", errors.New("the test is in no memory cgroup")
}
