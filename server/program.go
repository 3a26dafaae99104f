// Package server wires agents, a store and settings into a running service. A
// program with agents written in Go calls [Main], and gets the flags and the
// behaviour of "hearth serve". Package server/function does the same for Cloud Functions.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/config"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// Apps maps the name of each app to its root agent.
type Apps = map[string]agent.Agent

// Stores maps the scheme of a --store URL to the function that opens it, such as
// firestore.Open. A binary links only the backends that it names. "memory" is always there.
type Stores map[string]func(ctx context.Context, url string) (backend.Backend, error)

// A Program is what is compiled into a server. Settings say the rest.
type Program struct {
	// Apps builds the agents that are written in Go. It may be nil.
	Apps func(models agent.Models) (Apps, error)
	// YAML loads the agents of --agents. Fill it in to give them tools and callbacks written in Go.
	YAML   config.Loader
	Stores Stores
	// Models finds models by name. The default is Gemini, with credentials from the environment.
	Models agent.Models
	// Configure, if not nil, has the last word on the handler's configuration.
	Configure func(*functions.Config)
	// Logger defaults to JSON lines on standard error.
	Logger *slog.Logger
}

// A Service is a Program that is ready for requests.
type Service struct {
	*functions.Handler
	Store  *sessionstore.Store
	Logger *slog.Logger
}

// Open builds the service. It never falls back: whatever is missing is an error that names the setting.
func (p Program) Open(ctx context.Context, settings Settings) (*Service, error) {
	if err := settings.check(); err != nil {
		return nil, err
	}
	if p.Logger == nil {
		p.Logger = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: settings.LogLevel}))
	}
	database, err := p.Stores.open(ctx, settings.Store)
	if err != nil {
		return nil, fmt.Errorf("--store (HEARTH_STORE): %w", err)
	}
	service := &Service{Store: sessionstore.New(database, sessionstore.Options{Lease: settings.Lease}), Logger: p.Logger}
	if service.Handler, err = p.newHandler(ctx, settings, service); err != nil {
		return nil, errors.Join(err, service.Store.Close())
	}
	return service, nil
}

func (p Program) newHandler(ctx context.Context, settings Settings, service *Service) (*functions.Handler, error) {
	apps, err := p.loadApps(ctx, settings.Agents)
	if err != nil {
		return nil, err
	}
	c := functions.Config{
		Apps: apps, Store: service.Store, Logger: service.Logger,
		Limits: agent.Limits{MaxModelCalls: settings.MaxModelCalls, Timeout: settings.TurnTimeout, Window: settings.Window},
	}
	if p.Configure != nil {
		p.Configure(&c)
	}
	return functions.New(c)
}

// Close stops the service's requests, as Handler.Shutdown does, and then closes its store.
func (s *Service) Close(ctx context.Context) error { return errors.Join(s.Shutdown(ctx), s.Store.Close()) }

func (s Stores) open(ctx context.Context, url string) (backend.Backend, error) {
	if url == "memory:" {
		return memstore.New(), nil
	}
	scheme, _, _ := strings.Cut(url, ":")
	if open := s[scheme]; open != nil {
		return open(ctx, url)
	}
	known := strings.Join(append([]string{"memory"}, slices.Sorted(maps.Keys(s))...), ":, ") + ":"
	if url == "" {
		return nil, fmt.Errorf("it is required; this program has %s", known)
	}
	// The rest of the URL may hold a password.
	return nil, fmt.Errorf("no store of the form %.20q; this program has %s", scheme, known)
}

func (p Program) loadApps(ctx context.Context, dir string) (Apps, error) {
	models := p.Models
	if models == nil {
		models = geminiModels(ctx)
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

// geminiModels asks for credentials only if an agent asks for a model.
func geminiModels(ctx context.Context) agent.Models {
	client := sync.OnceValues(func() (*gemini.Client, error) { return gemini.NewClient(ctx, gemini.Config{}) })
	return func(name string) (agent.Model, error) {
		c, err := client()
		if err != nil {
			return nil, err
		}
		return c.Models()(name)
	}
}
