package main

// This file has the programs that are compared, and builds them.

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hearth/hearth/internal/testkit/release"
)

// A program is one of the servers that are compared.
type program string

const (
	hearth   program = "hearth"
	released program = "released"
	adk      program = "adk"
)

// These say which programs a measure applies to.
var (
	allThree     = []program{hearth, released, adk}
	bothReleases = []program{hearth, released}
	hearthAlone  = []program{hearth}
)

//go:embed agents peer/*.py
var agentFiles embed.FS

// A workshop is a temporary directory that has the agents. It builds each server when that is first needed.
type workshop struct {
	dir    string
	python string
	// given has the binaries that flags name, and ready has those that have been prepared.
	given, ready map[program]string
	// releasedSource is empty until the release has been extracted.
	releasedSource string
}

func newWorkshop(o options) (*workshop, error) {
	dir, err := os.MkdirTemp("", "hearth-bench")
	if err != nil {
		return nil, err
	}
	w := &workshop{
		dir:    dir,
		python: o.Python,
		given:  map[program]string{hearth: o.Server, released: o.Released},
		ready:  map[program]string{},
	}
	if err := os.CopyFS(dir, agentFiles); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *workshop) close() {
	if err := os.RemoveAll(w.dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// command returns the command that starts a program's server.
func (w *workshop) command(p program) ([]string, error) {
	if p == adk {
		return []string{w.python, filepath.Join(w.dir, "peer/serve.py")}, nil
	}
	if w.ready[p] == "" {
		binary, err := w.prepareServer(p)
		if err != nil {
			return nil, err
		}
		w.ready[p] = binary
	}
	return []string{w.ready[p], "--agents", filepath.Join(w.dir, "agents")}, nil
}

// prepareServer returns a release's binary, which it builds unless a flag names one.
func (w *workshop) prepareServer(p program) (string, error) {
	if given := w.given[p]; given != "" {
		return given, evict(given)
	}
	built, err := w.buildServer(p)
	if err != nil {
		return "", fmt.Errorf("building the server: %w", err)
	}
	return built, evict(built)
}

// buildServer builds a release's server as cloudbuild.yaml does.
func (w *workshop) buildServer(p program) (string, error) {
	source, err := w.source(p)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(w.dir, string(p)+"-server")
	build := goBuild(source, "-ldflags=-s -w", "-o", binary, "./cmd/hearth-server")
	build.Env = append(build.Env, "CGO_ENABLED=0")
	return binary, build.Run()
}

// goBuild returns a build with Go's default flags, whatever the caller has set.
func goBuild(source string, args ...string) *exec.Cmd {
	build := exec.Command("go", append([]string{"build"}, args...)...)
	build.Dir = source
	// Give GOFLAGS a harmless value, because an empty one would let that of "go env -w" apply.
	build.Env = append(os.Environ(), "GOFLAGS=-buildvcs=false")
	build.Stderr = os.Stderr
	return build
}

// source returns the directory that has a release's source.
func (w *workshop) source(p program) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if p == hearth {
		return root, nil
	}
	if w.releasedSource != "" {
		return w.releasedSource, nil
	}
	if !release.InHistory(root) {
		return "", errors.New("the last release is not in git's history: use a full clone, or --without released")
	}
	w.releasedSource, err = release.Extract(root, w.dir)
	return w.releasedSource, err
}

func moduleRoot() (string, error) {
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/hearth/hearth").Output()
	if err != nil {
		return "", fmt.Errorf("run the benchmark from Hearth's repository: %w", err)
	}
	return strings.TrimSpace(string(output)), nil
}
