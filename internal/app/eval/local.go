package eval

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

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/core/tap"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore"
)

// This file runs an app in this process. The program is opened once, for its agents and its plugins.
// Each visit then gets a store and a memory bank of its own.

type local struct {
	app      string
	settings server.Settings
	models   agent.Models
	// service is the program as it was opened, and config what its Configure left.
	service *server.Service
	config  functions.Config
	// turnLogger is quiet unless the program has a logger, since a report has each failure already.
	turnLogger *slog.Logger
}

func openLocal(ctx context.Context, options Options, models agent.Models) (*local, error) {
	l := &local{app: options.App, settings: isolated(options.Settings), models: models, turnLogger: options.Program.Logger}
	program := server.Program{
		Apps:    options.Program.Apps,
		YAML:    options.Program.YAML,
		Plugins: options.Program.Plugins,
		Models:  models,
		Logger:  options.Program.Logger,
	}
	if program.Logger == nil {
		program.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		l.turnLogger = slog.New(slog.DiscardHandler)
	}
	if program.YAML.Models != nil {
		program.YAML.Models = options.modelsOf(ctx, program.YAML.Models, nil)
	}
	program.Configure = func(config *functions.Config) {
		// Let the program change only a copy, so that a store or a queue of its own is never used.
		l.config = *config
		if configure := options.Program.Configure; configure != nil {
			configure(&l.config)
		}
	}

	open := program.Open
	if options.Replay != "" {
		open = withMadeUpVariables(open)
	}
	service, err := open(context.WithoutCancel(ctx), l.settings)
	if err != nil {
		return nil, err
	}
	l.service = service
	if err := l.checkApp(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// isolated returns the settings that shape a turn, on a store in memory. An evaluation must never touch a real one.
func isolated(s server.Settings) server.Settings {
	return server.Settings{
		Store:             "memory:",
		Agents:            s.Agents,
		Model:             s.Model,
		MemoryModel:       s.MemoryModel,
		MemoryInstruction: s.MemoryInstruction,
		ProtectedKeys:     s.ProtectedKeys,
		IdleAfter:         s.IdleAfter,
		Lease:             s.Lease,
		TurnTimeout:       s.TurnTimeout,
		MaxModelCalls:     s.MaxModelCalls,
		Window:            s.Window,
		NoSummaries:       s.NoSummaries,
		SummaryTokens:     s.SummaryTokens,
		SummaryModel:      s.SummaryModel,
		RedactCards:       s.RedactCards,
		Redact:            s.Redact,
	}
}

type openFunc func(context.Context, server.Settings) (*server.Service, error)

// environment is held while variables are made up.
var environment sync.Mutex

// withMadeUpVariables sets each missing variable that an agent's file names, for as long as the files are loaded.
// It goes through the environment because a program may have a config.Loader of its own.
func withMadeUpVariables(open openFunc) openFunc {
	return func(ctx context.Context, settings server.Settings) (*server.Service, error) {
		environment.Lock()
		defer environment.Unlock()
		for {
			service, err := open(ctx, settings)
			missing, ok := errors.AsType[*tap.MissingVariableError](err)
			if !ok {
				return service, err
			}
			if err := os.Setenv(missing.Name, secret.Hidden); err != nil {
				return nil, err
			}
			defer os.Unsetenv(missing.Name)
		}
	}
}

func (l *local) checkApp() error {
	root := l.config.Apps[l.app]
	if root == nil {
		names := slices.Sorted(maps.Keys(l.config.Apps))
		return fmt.Errorf("there is no app named %q; there are: %s", l.app, strings.Join(names, ", "))
	}
	return agent.Validate(root)
}

func (l *local) check(*Case) error { return nil }

func (l *local) Close() error { return l.service.Close(context.Background()) }

func (l *local) admit(ctx context.Context, user string) (visit, error) {
	// Open a worker with no apps, so that the store and the bank are wired as a real one's are.
	program := server.Program{
		Models:    l.models,
		Logger:    l.service.Logger,
		Configure: func(config *functions.Config) { config.Plugins = l.config.Plugins },
	}
	settings := l.settings
	settings.Agents = ""
	settings.Role = "worker"
	storage, err := program.Open(ctx, settings)
	if err != nil {
		return nil, err
	}
	// The Runner has no Waker, so a run that a tool schedules never starts.
	runner := &agent.Runner{
		Agent:     l.config.Apps[l.app],
		Store:     storage.Store,
		Memory:    storage.Memory,
		Limits:    l.config.Limits,
		Summaries: l.config.Summaries,
		Logger:    l.turnLogger,
		Plugins:   l.config.Plugins,
	}
	key := sessionstore.Key{App: l.app, User: user}
	return &localVisit{storage: storage, runner: runner, defaults: l.config.InitialState, key: key}, nil
}

type localVisit struct {
	storage  *server.Service
	runner   *agent.Runner
	defaults sessionstore.State
	key      sessionstore.Key
}

func (v *localVisit) begin(ctx context.Context, id string, seed sessionstore.Seed) error {
	v.key.ID = id
	seed.Defaults = v.defaults
	_, err := v.runner.Store.Create(ctx, v.key, seed)
	return err
}

func (v *localVisit) send(ctx context.Context, message *genai.Content, temp sessionstore.Delta, see func(*sessionstore.Event)) error {
	for event, err := range v.runner.Run(ctx, agent.Request{Session: v.key, Message: message, Delta: temp}) {
		if err != nil {
			return &agentError{err}
		}
		see(event)
	}
	return nil
}

func (v *localVisit) remember(ctx context.Context) error {
	status, err := v.runner.Memory.End(ctx, v.key)
	if err == nil && status != memorybank.Saved {
		return errors.New("the save failed, and the log has the cause")
	}
	return err
}

func (v *localVisit) session(ctx context.Context) (*sessionstore.Session, error) {
	return v.runner.Store.Get(ctx, v.key)
}

func (v *localVisit) leave(ctx context.Context) error { return v.storage.Close(ctx) }
