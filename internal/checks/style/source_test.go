package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	module = "github.com/hearth/hearth"
	root   = "../../.."
)

// goFiles returns the path of each Go file in the repository, tests included.
func goFiles(t *testing.T) []string {
	t.Helper()
	var paths []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := path != root && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") {
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(paths) == 0 {
		t.Fatalf("there is no Go file under %s", root)
	}
	return paths
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// parse reads the file at path if source is nil.
func parse(t *testing.T, files *token.FileSet, path string, source any) *ast.File {
	t.Helper()
	file, err := parser.ParseFile(files, path, source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// place gives a position as the repository's root sees it.
func place(files *token.FileSet, node ast.Node) string {
	return strings.TrimPrefix(filepath.ToSlash(files.Position(node.Pos()).String()), root+"/")
}

// runGo runs the go command at the repository's root, and returns what it prints.
func runGo(t *testing.T, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = root
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, &complaints)
	}
	return string(output)
}

// goList returns the tab-separated fields of each line that go list prints.
func goList(t *testing.T, args ...string) [][]string {
	t.Helper()
	output := runGo(t, append([]string{"list"}, args...)...)
	var lines [][]string
	for line := range strings.Lines(output) {
		lines = append(lines, strings.Split(strings.TrimRight(line, "\r\n"), "\t"))
	}
	return lines
}
