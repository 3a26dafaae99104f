package style

import (
	"go/ast"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Go evaluates every argument of cmp.Or, so a step that is written after a failing one still runs.
func TestCmpOrRunsNoSteps(t *testing.T) {
	files := token.NewFileSet()
	checker := types.Config{Importer: compiledPackages(t, files)}
	for _, listed := range goList(t, "-f", `{{.ImportPath}}{{range .GoFiles}}{{"\t"}}{{.}}{{end}}`, "./...") {
		path, names := listed[0], listed[1:]
		var sources []*ast.File
		for _, name := range names {
			sources = append(sources, parse(t, files, filepath.Join(root, strings.TrimPrefix(path, module), name), nil))
		}
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		if _, err := checker.Check(path, files, sources, info); err != nil {
			t.Fatal(err)
		}
		for expression, known := range info.Types {
			if known.Type.String() == "error" && isOrOfCalls(expression) {
				t.Errorf("%s: cmp.Or runs every argument; check each error in turn", place(files, expression))
			}
		}
	}
}

// isOrOfCalls reports whether an expression is a cmp.Or with a call among its arguments.
func isOrOfCalls(expression ast.Expr) bool {
	or, ok := expression.(*ast.CallExpr)
	if !ok || types.ExprString(or.Fun) != "cmp.Or" {
		return false
	}
	for _, argument := range or.Args {
		if _, isCall := argument.(*ast.CallExpr); isCall {
			return true
		}
	}
	return false
}

// compiledPackages imports from the build cache, which is much quicker than from source.
func compiledPackages(t *testing.T, files *token.FileSet) types.Importer {
	exports := map[string]string{}
	for _, listed := range goList(t, "-export", "-deps", "-f", `{{.ImportPath}}{{"\t"}}{{.Export}}`, "./...") {
		exports[listed[0]] = listed[1]
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}
