package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
)

func (p Program) loadApps(ctx context.Context, dir string) (Apps, error) {
	models := p.Models
	if models == nil {
		models = DefaultModels(ctx)
	}
	apps := Apps{}
	if p.Apps != nil {
		built, err := p.Apps(models)
		if err != nil {
			return nil, err
		}
		maps.Copy(apps, built)
	}
	if dir == "" {
		if len(apps) == 0 {
			return nil, errors.New("--agents (HEARTH_AGENTS) is required: a directory that holds <app>/root_agent.yaml")
		}
		return apps, nil
	}
	loader := p.YAML
	if loader.Dir = dir; loader.Models == nil {
		loader.Models = models
	}
	loaded, err := loader.Load(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("--agents (HEARTH_AGENTS): %w", err)
	}
	for name, root := range loaded {
		if apps[name] != nil {
			return nil, fmt.Errorf("--agents (HEARTH_AGENTS): the program already has an app named %q", name)
		}
		apps[name] = root
	}
	return apps, nil
}

// DefaultModels finds Gemini's models, with credentials from the environment. It looks for those only when it is first asked.
func DefaultModels(ctx context.Context) agent.Models {
	client := sync.OnceValues(func() (*gemini.Client, error) { return gemini.NewClient(ctx, gemini.Config{}) })
	return func(name string) (agent.Model, error) {
		c, err := client()
		if err != nil {
			return nil, err
		}
		return c.Models()(name)
	}
}
