package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/internal/app/agentcheck"
)

func (p Program) loadApps(dir string, logger *slog.Logger) (Apps, error) {
	apps := Apps{}
	if p.Apps != nil {
		built, err := p.Apps(p.Models)
		if err != nil {
			return nil, err
		}
		maps.Copy(apps, built)
		warnOfApps(built, logger)
	}
	if dir == "" {
		if len(apps) == 0 {
			return nil, errors.New("--agents (HEARTH_AGENTS) is required: a directory that holds <app>/root_agent.yaml")
		}
		return apps, nil
	}
	loader := p.YAML
	loader.Dir = dir
	loader.Logger = cmp.Or(loader.Logger, logger)
	if loader.Models == nil {
		loader.Models = p.Models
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

// warnOfApps logs what agents written in Go ask of a model that cannot do it. The loader does that for YAML.
func warnOfApps(apps Apps, logger *slog.Logger) {
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		for _, llm := range agentcheck.LLMs(apps[app]) {
			for _, warning := range agentcheck.Warnings(llm) {
				logger.Warn(warning.Message, "app", app, "agent", llm.Name)
			}
		}
	}
}

func (p Program) models(ctx context.Context, defaultName string) agent.Models {
	models := p.Models
	if models == nil {
		models = DefaultModels(ctx)
	}
	if p.MoreModels != nil {
		models = p.MoreModels(models)
	}
	return func(name string) (agent.Model, error) { return models(cmp.Or(name, defaultName)) }
}

func (p Program) summaries(settings Settings) (summaries agent.Summaries, err error) {
	summaries = agent.Summaries{Off: settings.NoSummaries, Tokens: settings.SummaryTokens}
	if settings.SummaryModel != "" {
		if summaries.Model, err = p.Models(settings.SummaryModel); err != nil {
			err = fmt.Errorf("--summary-model (HEARTH_SUMMARY_MODEL): %w", err)
		}
	}
	return summaries, err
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
