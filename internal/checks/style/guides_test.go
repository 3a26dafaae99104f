package style

import (
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// guided lists the packages whose doc.go is a guide to their files.
var guided = []string{"sessionstore", "agent", "agent/internal/history", "functions"}

var (
	// listedFile matches a list item such as "- lease.go checks the lease".
	listedFile = regexp.MustCompile(`(?m)^\s*- ([a-z_]+\.go)\b`)
	// placedName matches a reference such as "Turn.checkLease (lease.go)".
	placedName = regexp.MustCompile(`([\w.]+)\]?\s+\(([a-z_]+\.go)\)`)
)

func TestGuidesListEveryFile(t *testing.T) {
	for _, pkg := range guided {
		var listed []string
		for _, match := range listedFile.FindAllStringSubmatch(guideOf(t, pkg), -1) {
			listed = append(listed, match[1])
		}
		slices.Sort(listed)
		files := goList(t, "-f", `{{join .GoFiles "\t"}}`, "./"+pkg)[0]
		files = slices.DeleteFunc(files, func(name string) bool { return name == "doc.go" })
		if !slices.Equal(listed, files) {
			t.Errorf("%s/doc.go lists\n%s\nand the package has\n%s", pkg, listed, files)
		}
	}
}

func TestGuidesPointToTheRightFile(t *testing.T) {
	for _, pkg := range guided {
		references := placedName.FindAllStringSubmatch(guideOf(t, pkg), -1)
		if len(references) == 0 {
			t.Errorf("%s/doc.go points to nothing", pkg)
		}
		for _, reference := range references {
			name, file := reference[1], reference[2]
			declared := declaredNames(parse(t, token.NewFileSet(), filepath.Join(root, pkg, file), nil))
			if !slices.Contains(declared, name) {
				t.Errorf("%s/doc.go puts %s in %s, which does not declare it", pkg, name, file)
			}
		}
	}
}

func guideOf(t *testing.T, pkg string) string {
	return parse(t, token.NewFileSet(), filepath.Join(root, pkg, "doc.go"), nil).Doc.Text()
}

// declaredNames returns a file's top-level names, with each method as Type.method.
func declaredNames(file *ast.File) []string {
	var names []string
	ast.Inspect(file, func(node ast.Node) bool {
		switch declaration := node.(type) {
		case *ast.FuncDecl:
			names = append(names, receiverPrefix(declaration)+declaration.Name.Name)
			return false
		case *ast.TypeSpec:
			names = append(names, declaration.Name.Name)
		case *ast.ValueSpec:
			for _, name := range declaration.Names {
				names = append(names, name.Name)
			}
		}
		return true
	})
	return names
}

func receiverPrefix(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return ""
	}
	return strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*") + "."
}
