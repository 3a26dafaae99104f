package tools

import (
	"context"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools/internal/calc"
)

// Calculator returns the tool calculator(expression). Its arithmetic is exact, so
// 0.1 + 0.2 is 0.3. A whole result past 2^53 is given as a string of digits.
func Calculator() *agent.Function {
	type args struct {
		Expression string `json:"expression" jsonschema:"For example (4 + 10) / 2 or round(sqrt(2), 3)."`
	}
	description := "Work out an arithmetic expression with + - * / % (remainder), ^, pi, e and the functions " +
		calc.Functions() + ". Angles are in radians, and log is the natural logarithm unless a base follows."
	return agent.NewTool("calculator", description,
		func(_ context.Context, _ *agent.Call, in args) (map[string]any, error) {
			result, err := calc.Evaluate(in.Expression)
			return map[string]any{"result": result}, err
		}, agent.Idempotent(), agent.Local())
}
