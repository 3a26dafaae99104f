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
	"github.com/hearth/hearth/internal/core/agentcheck"
)

// This file builds the apps, from Go and from YAML, and finds the models that they name.

// loadApps returns the program's own apps, together with those in the directory of --agents, if that is set.
func (p Program) loadApps(dir string, models agent.Models, logger *slog.Logger) (Apps, error) {
	apps := Apps{}
	if p.Apps != nil {
		fromGo, err := p.Apps(models)
		if err != nil {
			return nil, err
		}
		maps.Copy(apps, fromGo)
		logWarnings(fromGo, logger)
	}
	if dir == "" {
		if len(apps) == 0 {
			return nil, errors.New("--agents (HEARTH_AGENTS) is required: a directory that holds <app>/root_agent.yaml")
		}
		return apps, nil
	}
	fromYAML, err := p.loadYAML(dir, models, logger)
	if err != nil {
		return nil, fmt.Errorf("--agents (HEARTH_AGENTS): %w", err)
	}
	for name, root := range fromYAML {
		if apps[name] != nil {
			return nil, fmt.Errorf("--agents (HEARTH_AGENTS): the program already has an app named %q", name)
		}
		apps[name] = root
	}
	return apps, nil
}

// loadYAML loads the apps in dir with p.YAML. It uses the given models and logger unless p.YAML has its own.
func (p Program) loadYAML(dir string, models agent.Models, logger *slog.Logger) (Apps, error) {
	loader := p.YAML
	loader.Dir = dir
	loader.Logger = cmp.Or(loader.Logger, logger)
	if loader.Models == nil {
		loader.Models = models
	}
	return loader.Load(os.DirFS(dir))
}

// logWarnings warns of each setting or tool that an agent's model does not support.
// It is for agents written in Go: the YAML loader warns of its own.
func logWarnings(apps Apps, logger *slog.Logger) {
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		for _, llm := range agentcheck.LLMs(apps[app]) {
			for _, warning := range agentcheck.Warnings(llm) {
				logger.Warn(warning.Message, "app", app, "agent", llm.Name)
			}
		}
	}
}

// models returns the lookup of every model that the program has. An empty name stands for defaultName.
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

// summaries returns the settings of summaries, with the model that --summary-model names.
func (s Settings) summaries(models agent.Models) (agent.Summaries, error) {
	summaries := agent.Summaries{Off: s.NoSummaries, Tokens: s.SummaryTokens}
	if s.SummaryModel == "" {
		return summaries, nil
	}
	model, err := models(s.SummaryModel)
	if err != nil {
		return summaries, fmt.Errorf("--summary-model (HEARTH_SUMMARY_MODEL): %w", err)
	}
	summaries.Model = model
	return summaries, nil
}

// DefaultModels finds Gemini's models. It looks for credentials in the environment, but only when a model is first asked for.
func DefaultModels(ctx context.Context) agent.Models {
	var mu sync.Mutex
	var client *gemini.Client
	// Keep the client and not a failure, which may pass.
	connect := func() (_ *gemini.Client, err error) {
		mu.Lock()
		defer mu.Unlock()
		if client == nil {
			client, err = gemini.NewClient(ctx, gemini.Config{})
		}
		return client, err
	}
	return func(name string) (agent.Model, error) {
		client, err := connect()
		if err != nil {
			return nil, err
		}
		models := client.Models()
		return models(name)
	}
}
