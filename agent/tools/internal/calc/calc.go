// Package calc evaluates arithmetic that a model wrote.
//
// It uses only the parser of the expr package. The rest of that language has loops and
// ranges, and its integers wrap around. Here each node is visited once and each
// number has a bounded size, so the length of an expression bounds its cost.
package calc

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

const maxExpressionBytes = 2000

var percentage = regexp.MustCompile(`\d%\s*([-+*/)]|of\b|$)`)

// Evaluate returns an int64, a float64, or the digits of a whole number that a float64 would round.
func Evaluate(expression string) (any, error) {
	tree, err := parse(expression)
	if err != nil {
		return nil, err
	}
	result, err := evaluate(tree)
	if err != nil {
		return nil, err
	}
	return result.value(), nil
}

func parse(expression string) (ast.Node, error) {
	switch {
	case strings.TrimSpace(expression) == "":
		return nil, errors.New("the expression is empty")
	case len(expression) > maxExpressionBytes:
		return nil, fmt.Errorf("the expression has %d bytes and the limit is %d", len(expression), maxExpressionBytes)
	// The parser would drop "// 2" as a comment, and read "20% + 5" as a remainder.
	case strings.Contains(expression, "//"), strings.Contains(expression, "/*"):
		return nil, errors.New("// and /* are not operators; to divide and round down, write floor(a / b)")
	case percentage.MatchString(expression):
		return nil, errors.New("% gives a remainder; for a percentage, divide by 100")
	}
	// Declaring the functions stops the parser from treating some as its own.
	config := &conf.Config{Functions: conf.FunctionsTable{}}
	for name := range functions {
		config.Functions[name] = &builtin.Function{Name: name}
	}
	tree, err := parser.ParseWithConfig(expression, config)
	var located *file.Error
	if errors.As(err, &located) {
		if strings.Contains(located.Message, "invalid integer literal") {
			return nil, errors.New("a whole number in the expression does not fit 64 bits; write it like 1.5e20")
		}
		return nil, fmt.Errorf("the expression is not valid at character %d: %s", located.From+1, located.Message)
	}
	if err != nil {
		return nil, err
	}
	return tree.Node, nil
}

func evaluate(node ast.Node) (number, error) {
	switch node := node.(type) {
	case *ast.IntegerNode:
		return whole(node.Value), nil
	case *ast.FloatNode:
		return number{Rat: decimal(node.Value)}, nil
	case *ast.IdentifierNode:
		switch strings.ToLower(node.Value) {
		case "pi":
			return approximate(math.Pi)
		case "e":
			return approximate(math.E)
		}
		return number{}, fmt.Errorf("%q is not a number; the constants are pi and e", node.Value)
	case *ast.UnaryNode:
		return operate(node.Operator, &ast.IntegerNode{}, node.Node)
	case *ast.BinaryNode:
		return operate(node.Operator, node.Left, node.Right)
	case *ast.BuiltinNode:
		return call(node.Name, node.Arguments)
	case *ast.CallNode:
		return call(node.Callee.String(), node.Arguments)
	}
	return number{}, fmt.Errorf("%s is not arithmetic", node)
}

func operate(operator string, left, right ast.Node) (number, error) {
	apply, ok := operators[operator]
	if !ok {
		return number{}, fmt.Errorf("there is no operator %s; the operators are + - * / %% ^", operator)
	}
	a, err := evaluate(left)
	if err != nil {
		return number{}, err
	}
	b, err := evaluate(right)
	if err != nil {
		return number{}, err
	}
	return apply(a, b)
}

func call(name string, arguments []ast.Node) (number, error) {
	f, ok := functions[name]
	if !ok {
		return number{}, fmt.Errorf("there is no function %s; the functions are %s", name, Functions())
	}
	if len(arguments) == 1 && f.most == unlimited {
		if list, ok := arguments[0].(*ast.ArrayNode); ok {
			arguments = list.Nodes
		}
	}
	if len(arguments) < f.least || len(arguments) > f.most {
		return number{}, fmt.Errorf("%s cannot take %d arguments", name, len(arguments))
	}
	values := make([]number, len(arguments))
	for i, argument := range arguments {
		value, err := evaluate(argument)
		if err != nil {
			return number{}, err
		}
		values[i] = value
	}
	result, err := f.apply(values)
	if err != nil {
		return number{}, fmt.Errorf("%s: %w", name, err)
	}
	return result, nil
}

func whole(n int) number { return number{Rat: big.NewRat(int64(n), 1)} }
