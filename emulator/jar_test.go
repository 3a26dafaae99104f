//go:build unix

package emulator

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestJarRouteSaysWhatIsMissing(t *testing.T) {
	sdk, bin := t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	install := func(path, content string) {
		must(os.MkdirAll(filepath.Dir(path), 0o700))
		must(os.WriteFile(path, []byte(content), 0o700))
	}
	expect := func(cause string) {
		t.Helper()
		if _, err := firestoreJar.start(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("start = %v, want %q", err, cause)
		}
	}
	expect("gcloud is not on the PATH")
	install(filepath.Join(sdk, "bin", "gcloud"), "")
	must(os.Symlink(filepath.Join(sdk, "bin", "gcloud"), filepath.Join(bin, "gcloud")))
	expect("cloud-firestore-emulator is not installed")
	install(filepath.Join(sdk, "platform", firestoreJar.pattern), "")
	expect("java is not on the PATH")
	install(filepath.Join(bin, "java"), "#!/bin/sh\necho this Java is too old >&2; exit 1")
	expect("this Java is too old")
}

const childVariable = "HEARTH_TEST_CHILD"

// runChild is a user's test binary with no TestMain. It prints its emulator's
// address and lives until its input ends.
func runChild(t *testing.T) {
	addr, err := firestoreJar.start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	runtime.GC() // must not let go of the leash
	fmt.Println(addr)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		t.Fatal(err)
	}
}

func TestJavaEndsWithItsParent(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		runChild(t)
		return
	}
	if source := New(t).Source; source != FromSDK {
		t.Skipf("the emulator is not from the Cloud SDK but from the %s", source)
	}
	for _, ending := range []string{"exits", "is killed"} {
		t.Run(ending, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestJavaEndsWithItsParent$")
			child.Env = append(os.Environ(), childVariable+"=1")
			stdin, stdinErr := child.StdinPipe()
			stdout, stdoutErr := child.StdoutPipe()
			if err := errors.Join(stdinErr, stdoutErr, child.Start()); err != nil {
				t.Fatal(err)
			}
			line, err := bufio.NewReader(stdout).ReadString('\n')
			if err != nil {
				t.Fatal(err)
			}
			// This connection ends when Java does.
			conn, err := net.Dial("tcp", strings.TrimSpace(line))
			if err != nil {
				t.Fatalf("the child printed %q: %v", line, err)
			}
			defer conn.Close()

			end := map[string]func() error{"exits": stdin.Close, "is killed": child.Process.Kill}[ending]
			if err := errors.Join(end(), conn.SetReadDeadline(time.Now().Add(30*time.Second))); err != nil {
				t.Fatal(err)
			}
			if err := child.Wait(); err != nil && ending == "exits" {
				t.Error(err)
			}
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("Java outlived its parent")
			}
		})
	}
}
