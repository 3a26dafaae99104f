package eval

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/server"
)

// This file finds models so that a replay needs no key.

// modelsOf returns the lookup that a program's Models and MoreModels make. Either may be nil.
func (o Options) modelsOf(ctx context.Context, models agent.Models, more func(agent.Models) agent.Models) agent.Models {
	if models == nil {
		models = server.DefaultModels(ctx)
	}
	if more != nil && o.Replay == "" {
		models = more(models)
	}
	return func(name string) (agent.Model, error) {
		name = cmp.Or(name, o.Settings.Model)
		shownName := cmp.Or(name, gemini.DefaultModel)
		if o.Replay != "" {
			return namedModel{Model: absentModel{}, name: shownName}, nil
		}
		model, err := models(name)
		if err != nil || o.Record == "" {
			return model, err
		}
		return namedModel{Model: model, name: shownName}, nil
	}
}

// A namedModel goes by the name under which it was asked for, since that is the only one that a replay knows.
type namedModel struct {
	agent.Model
	name string
}

func (m namedModel) Name() string { return m.name }

// An absentModel stands in a replay, where the tape answers an agent's calls before they reach a model.
type absentModel struct{}

func (absentModel) Name() string { return "" }

func (absentModel) Generate(context.Context, *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		yield(nil, errors.New("a replay has no model for a call that the program makes by itself"))
	}
}
