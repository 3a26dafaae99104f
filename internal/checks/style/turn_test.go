package style

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// maxTurnFiles bounds what a newcomer must open to follow one turn.
const maxTurnFiles = 35

// Run this with -v to see the files.
func TestAPlainTurnPassesThroughFewFiles(t *testing.T) {
	var core, others []string
	for _, file := range plainTurnFiles(t) {
		if isTurnLogic(file) {
			core = append(core, file)
		} else {
			others = append(others, file)
		}
	}
	t.Logf("%d files of the core: %s", len(core), core)
	t.Logf("%d files of the backend and the shared packages: %s", len(others), others)
	for _, step := range []string{"functions/turns.go", "agent/runner.go", "sessionstore/update.go"} {
		if !slices.Contains(core, step) {
			t.Errorf("the profile lacks %s, so it is not that of a turn", step)
		}
	}
	if len(core) > maxTurnFiles {
		t.Errorf("a plain turn passes through %d files of the core, and the limit is %d", len(core), maxTurnFiles)
	}
}

// isTurnLogic reports whether a file belongs to one of the three core packages, or to a package that is private to one.
func isTurnLogic(file string) bool {
	dir := filepath.ToSlash(filepath.Dir(file))
	return slices.ContainsFunc([]string{"functions", "agent", "sessionstore"}, func(pkg string) bool {
		return dir == pkg || isUnder(dir, pkg+"/internal")
	})
}

// plainTurnFiles runs testdata/plainturn with coverage, and returns each file of the module in which a statement ran.
func plainTurnFiles(t *testing.T) []string {
	const program = "internal/checks/style/testdata/plainturn"
	counters := t.TempDir()
	profile := filepath.Join(t.TempDir(), "profile")
	t.Setenv("GOCOVERDIR", counters)
	runGo(t, "run", "-cover", "-covermode=atomic", "./"+program)
	runGo(t, "tool", "covdata", "textfmt", "-i", counters, "-o", profile)
	files := map[string]bool{}
	// A line is "path:range statements count".
	for line := range strings.Lines(readFile(t, profile)) {
		path, _, _ := strings.Cut(line, ":")
		file, ok := inModule(path)
		ran := !strings.HasSuffix(strings.TrimSpace(line), " 0")
		if ok && ran && !isUnder(file, program) {
			files[file] = true
		}
	}
	return slices.Sorted(maps.Keys(files))
}
