package tools

import (
	"context"
	"errors"

	"github.com/hearth/hearth/agent"
)

// GetUserChoice returns the tool get_user_choice, with which the model offers the user some options.
// The turn ends with the call, and the client sends the choice as the call's result.
func GetUserChoice() *agent.Function {
	type offer struct {
		Options []string `json:"options" jsonschema:"What the user may choose from"`
	}
	wait := func(_ context.Context, _ *agent.Call, args offer) (any, error) {
		if len(args.Options) == 0 {
			return nil, errors.New("bad arguments: options is empty")
		}
		return nil, nil
	}
	return agent.NewTool("get_user_choice", "Show the user some options, and wait for them to choose one.", wait,
		agent.LongRunning(), agent.SkipSummarization(), agent.Idempotent(), agent.Local())
}
