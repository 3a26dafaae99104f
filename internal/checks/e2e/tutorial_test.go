//go:build unix

package e2e

import (
	"encoding/json"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// This file follows docs/tutorial.md as a reader would: it types the page's commands into two terminals, saves its files,
// and checks each output. The reader has an empty home directory, and starts at the root of this checkout.
// tutorial_page_test.go says how the page is read.

const (
	tutorialPage = "docs/tutorial.md"
	// tutorialAddress is the server's address on the page. The test puts a free port in its place.
	tutorialAddress = "127.0.0.1:8080"
)

func TestTheTutorialWorksAsWritten(t *testing.T) {
	apitest.NeedProgram(t, "bash")
	apitest.NeedProgram(t, "curl")
	page, err := os.ReadFile(filepath.Join(root, tutorialPage))
	if err != nil {
		t.Fatal(err)
	}
	reader := newTutorialReader(t)
	steps, err := readSteps(strings.ReplaceAll(string(page), tutorialAddress, "127.0.0.1:"+reader.port))
	if err != nil {
		t.Fatalf("%s: %v", tutorialPage, err)
	}
	if len(steps) == 0 {
		t.Fatalf("%s has no steps", tutorialPage)
	}
	for _, step := range steps {
		switch step.mark {
		case markRun:
			reader.run(step)
		case markChat:
			reader.chat(step)
		case markServe:
			reader.restartServer(step)
		case markWrite:
			reader.write(step)
		}
	}
}

// A tutorialReader has the two terminals that the tutorial asks for.
type tutorialReader struct {
	t    *testing.T
	home string
	port string
	env  []string
	// shellState is a script that restores the first terminal's variables and directory.
	shellState string
	// server runs in the second terminal. It is nil while that terminal is idle.
	server *process
	// banner is what the page last showed the server to print.
	banner string
}

func newTutorialReader(t *testing.T) *tutorialReader {
	r := &tutorialReader{t: t, home: t.TempDir(), port: freePort(t)}
	r.env = append(goSettings(t), "PATH="+os.Getenv("PATH"), "HOME="+r.home, "HEARTH_URL=http://127.0.0.1:"+r.port)
	r.shellState = filepath.Join(t.TempDir(), "state.sh")
	if err := os.WriteFile(r.shellState, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return r
}

// goSettings returns the variables that let Go use this machine's caches from another home directory, and download nothing.
func goSettings(t *testing.T) []string {
	var settings map[string]string
	printed := runIn(t, root, nil, "go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED")
	if err := json.Unmarshal([]byte(printed), &settings); err != nil {
		t.Fatal(err)
	}
	// Vetting every library takes minutes. Git may refuse to describe this checkout without its owner's settings.
	settings["GOFLAGS"] += " -vet=off -buildvcs=false"
	env := []string{"GOPROXY=off"}
	for name, value := range settings {
		env = append(env, name+"="+value)
	}
	return env
}

// run checks commands that read no input. If the page shows no output for them, they must print nothing.
func (r *tutorialReader) run(step tutorialStep) {
	printed := r.inFirstTerminal(step, step.text, "")
	r.compare(step, printed, step.shown)
}

func (r *tutorialReader) chat(step tutorialStep) {
	typed, want := splitChat(step.shown)
	printed := r.inFirstTerminal(step, step.text, typed)
	r.compare(step, printed, want)
}

// write saves a file, with its path taken from the first terminal's directory.
func (r *tutorialReader) write(step tutorialStep) {
	if strings.HasSuffix(step.path, ".go") {
		formatted, err := format.Source([]byte(step.text))
		if err != nil {
			r.t.Fatalf("%s:%d: %v", tutorialPage, step.line, err)
		}
		if string(formatted) != step.text {
			r.t.Errorf("%s:%d: the code is not as gofmt writes it", tutorialPage, step.line)
		}
	}
	// The first terminal starts in this checkout, which a mistake in the page must not change.
	dir := strings.TrimSpace(r.inFirstTerminal(step, "pwd\n", ""))
	if !strings.HasPrefix(dir, r.home) {
		r.t.Fatalf("%s:%d: the reader is in %s, and not in the project", tutorialPage, step.line, dir)
	}
	if err := os.WriteFile(filepath.Join(dir, step.path), []byte(step.text), 0o600); err != nil {
		r.t.Fatalf("%s:%d: %v", tutorialPage, step.line, err)
	}
}

// inFirstTerminal runs commands and returns what they print. Each call has a new shell, which takes over the variables and
// the directory of the one before.
func (r *tutorialReader) inFirstTerminal(step tutorialStep, commands, typed string) string {
	const restore = `set -o allexport -o errexit -o pipefail; source "$0"` + "\n"
	const save = `{ export -p; printf 'cd %q\n' "$PWD"; } > "$0"`
	cmd := exec.Command("bash", "-c", restore+commands+save, r.shellState)
	cmd.Dir = root
	cmd.Env = r.env
	cmd.Stdin = strings.NewReader(typed)
	printed, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s:%d: %v:\n%s", tutorialPage, step.line, err, printed)
	}
	return string(printed)
}

// restartServer runs the step in the second terminal. If the page shows no output for it, the server must print what it
// printed the last time.
func (r *tutorialReader) restartServer(step tutorialStep) {
	r.stopServer()
	r.t.Logf("%s:%d: starting the server", tutorialPage, step.line)
	cmd := exec.Command("bash", "-o", "errexit", "-c", step.text)
	cmd.Dir = r.home
	cmd.Env = r.env
	// A process group lets one signal reach the shell, "go run" and the server, as Ctrl-C does.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.server = launch(r.t, cmd, r.port)
	r.t.Cleanup(r.stopServer)

	if step.shown != "" {
		r.banner = step.shown
	}
	eventually(r.t, "the last line of the server's banner", func() bool {
		return strings.Contains(r.server.printed(), "for the console")
	})
	r.compare(step, r.server.printed(), r.banner)
}

// stopServer presses Ctrl-C in the second terminal, and waits for the server to end.
func (r *tutorialReader) stopServer() {
	if r.server == nil {
		return
	}
	server := r.server
	r.server = nil
	group := -server.cmd.Process.Pid
	if err := syscall.Kill(group, syscall.SIGINT); err != nil {
		r.t.Errorf("stopping the server: %v", err)
	}
	<-server.exited
}

// compare ends the test at the first difference, because each step builds on those before it.
func (r *tutorialReader) compare(step tutorialStep, printed, shown string) {
	got := maskOutput(printed)
	want := maskOutput(shown)
	if got != want {
		r.t.Fatalf("%s:%d: the commands printed:\n%s\n\nbut the page shows:\n%s", tutorialPage, step.line, got, want)
	}
}
