package style

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
	"testing"
)

// A header may declare what its condition tests, as in "if err := f(); err != nil", and do nothing else.
func TestNoHeaderHidesWork(t *testing.T) {
	files := token.NewFileSet()
	for _, path := range goFiles(t) {
		inTest := strings.HasSuffix(path, "_test.go")
		for node := range ast.Preorder(parse(t, files, path, nil)) {
			if fault := headerFault(node, inTest); fault != "" {
				t.Errorf("%s: %s", place(files, node), fault)
			}
		}
	}
}

const (
	notADeclaration = "the header changes something; give that a line of its own"
	notTested       = "the header declares something that its condition does not begin by testing"
	twoSteps        = "the header tests an error and something else; check the error first"
)

// headerFault says what is wrong with a statement's header, if anything.
func headerFault(node ast.Node, inTest bool) string {
	var init ast.Stmt
	var condition ast.Expr
	switch statement := node.(type) {
	case *ast.IfStmt:
		init, condition = statement.Init, statement.Cond
	case *ast.SwitchStmt:
		init, condition = statement.Init, switchCondition(statement)
	case *ast.TypeSwitchStmt:
		init = statement.Init
	case *ast.ForStmt:
		if statement.Post == nil {
			init, condition = statement.Init, statement.Cond
		}
	}
	if init == nil {
		return ""
	}
	declaration, ok := init.(*ast.AssignStmt)
	if !ok || declaration.Tok != token.DEFINE {
		return notADeclaration
	}
	var names []string
	for _, name := range declaration.Lhs {
		names = append(names, name.(*ast.Ident).Name)
	}
	if condition == nil {
		return notTested
	}
	// A test may check a call's error and its effect in one condition.
	if inTest && mentions(condition, names) {
		return ""
	}
	terms := operands(condition)
	if !mentions(terms[0], names) {
		return notTested
	}
	testsSomethingElse := slices.ContainsFunc(terms, func(term ast.Expr) bool { return !mentions(term, names) })
	if slices.Contains(names, "err") && testsSomethingElse {
		return twoSteps
	}
	return ""
}

// switchCondition returns what a switch tests first.
func switchCondition(statement *ast.SwitchStmt) ast.Expr {
	if statement.Tag != nil {
		return statement.Tag
	}
	for _, clause := range statement.Body.List {
		if tests := clause.(*ast.CaseClause).List; len(tests) > 0 {
			return tests[0]
		}
	}
	return nil
}

// operands splits a condition at each && and ||.
func operands(condition ast.Expr) []ast.Expr {
	binary, ok := ast.Unparen(condition).(*ast.BinaryExpr)
	if !ok || binary.Op != token.LAND && binary.Op != token.LOR {
		return []ast.Expr{condition}
	}
	return append(operands(binary.X), operands(binary.Y)...)
}

func mentions(expression ast.Expr, names []string) bool {
	for node := range ast.Preorder(expression) {
		if name, ok := node.(*ast.Ident); ok && slices.Contains(names, name.Name) {
			return true
		}
	}
	return false
}

func TestHeaderFaultsAreFound(t *testing.T) {
	for statement, want := range map[string]string{
		"if err := f(); err != nil {}":                "",
		"if v, ok := m[k]; ok && other {}":            "",
		"switch n := f(); { case n > 1: }":            "",
		"for i := 0; ; i++ {}":                        "",
		"if x.y = nil; other {}":                      notADeclaration,
		"if x, err = f(); err != nil {}":              notADeclaration,
		"if n++; n > 1 {}":                            notADeclaration,
		"switch f(); kind { case 1: }":                notADeclaration,
		"if n := f(); other {}":                       notTested,
		"if n := f(); other && n > 1 {}":              notTested,
		"for pacer := f(); ; {}":                      notTested,
		"switch n := f(); { case other: }":            notTested,
		`if err := f(); err != nil || other == "" {}`: twoSteps,
	} {
		file := parse(t, token.NewFileSet(), "sample.go", "package p; func _() { "+statement+" }")
		first := file.Decls[0].(*ast.FuncDecl).Body.List[0]
		if got := headerFault(first, false); got != want {
			t.Errorf("%s: got %q, want %q", statement, got, want)
		}
	}
}
