// Package devserver is "hearth dev" for a program of your own: the API on this
// machine, with a scripted model until a key is set. Keep it out of what you deploy.
//
// If the first argument is "eval", the program is "hearth eval" for its apps instead, with that command's exit status.
package devserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/console"
	"github.com/hearth/hearth/internal/app/console/traces"
	"github.com/hearth/hearth/internal/base/appname"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/listen"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/sqlstore/sqlite"
)

// Main runs the program with the process's flags, until an interrupt. It exits with status 1 if it cannot start.
// scripts holds each <app>/script.yaml for the scripted model.
func Main(program server.Program, scripts fs.FS) {
	exitOnError(Run(program, scripts, os.Args[1:]))
}

// Options say what a program's development server needs beside the program.
type Options struct {
	// Scripts holds each <app>/script.yaml for the scripted model.
	Scripts fs.FS
	// MemoryBank is the kind of bank that the program is deployed with, as in the Terraform module's input "memory":
	// store, firestore or "" for Hearth's own, or vertex or rag for a stand-in. The flag --memory still names any other bank.
	MemoryBank string
}

// MainWith is Main with options.
func MainWith(program server.Program, options Options) {
	c := &command{}
	if options.MemoryBank != "" {
		kind, err := parseBank([]byte(options.MemoryBank))
		exitOnError(err)
		c.deployedBank = kind
	}
	exitOnError(c.parseAndRun(program, options.Scripts, os.Args[1:]))
}

func exitOnError(err error) {
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	if own, ok := errors.AsType[exitError](err); ok {
		os.Exit(own.status)
	}
	os.Exit(1)
}

// Run is Main with flags of your choice. It reads .env into the environment.
// With --agents, that directory's apps and scripts take the place of the program's,
// and its memory-bank.txt, if it has one, names the kind of bank as Options.MemoryBank does.
func Run(program server.Program, scripts fs.FS, args []string) error {
	return new(command).parseAndRun(program, scripts, args)
}

func (c *command) parseAndRun(program server.Program, scripts fs.FS, args []string) error {
	if len(args) > 0 && args[0] == "eval" {
		return runEval(program, scripts, args[1:])
	}
	if err := loadDotEnv(".env"); err != nil {
		return err
	}
	parser := kong.Must(c, kong.Name("hearth dev"), kong.DefaultEnvars("HEARTH"),
		kong.Description(`Run agents on this machine. To test them instead, give "eval" as the first argument.`))
	if _, err := parser.Parse(args); err != nil {
		return err
	}
	if c.Agents != "" {
		program.Apps = nil
		scripts = os.DirFS(c.Agents)
		if err := c.readBankFile(); err != nil {
			return err
		}
	}
	stores := server.Stores{"sqlite": sqlite.Open}
	maps.Copy(stores, program.Stores)
	program.Stores = stores
	return c.run(program, scripts)
}

type command struct {
	server.Settings
	Emulator     bool   `help:"Run on the local cloud: Google's emulators."`
	InitialState string `aliases:"initial_state" placeholder:"JSON" help:"State that every new session starts with. A user: or app: key is set only if it is missing."`
	Faults       faults `embed:"" prefix:"fault-" group:"Faults to inject:"`

	// deployedBank is the kind of bank that the deployment uses, if that is known.
	deployedBank string
}

// A workbench is the dev server's program, and what stands in for the cloud around it.
type workbench struct {
	program  server.Program
	settings server.Settings
	url      string
	// banner says what is real and what is not.
	banner []string
	// apps holds the apps' names, once the program is open.
	apps []string
	// closers stop the stand-ins. They run in reverse order.
	closers []func() error
	// standIn is the scripted model. It is nil if Gemini's credentials are set.
	standIn *scripted.Server
}

// close stops the stand-ins, and returns all their errors.
func (w *workbench) close() error {
	var all error
	for _, closer := range slices.Backward(w.closers) {
		all = errors.Join(all, closer())
	}
	return all
}

func (c *command) run(program server.Program, scripts fs.FS) (err error) {
	ctx, stop := listen.UntilSignal()
	defer stop()
	listener, err := listen.Open(c.Addr, c.Auth != "")
	if err != nil {
		return err
	}
	defer listener.Close()
	w := &workbench{program: program, settings: c.Settings, url: listen.URL(listener)}
	defer func() { err = errors.Join(err, w.close()) }()
	w.program.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel}))
	if err := c.prepare(ctx, w, scripts); err != nil {
		return err
	}
	kept := traces.NewKeeper(c.traceDir(), w.program.Logger)
	if c.servesConsole(program) {
		// Watch before the service opens, since that starts the runs that are overdue.
		stopWatching := observe.WatchTurns(kept.NewWatcher)
		defer stopWatching()
	}
	service, err := w.program.Open(context.WithoutCancel(ctx), w.settings)
	if err != nil {
		return err
	}
	agents := &reloader{dir: c.Agents, scripts: scripts, service: service, standIn: w.standIn}
	agents.refresh()
	fmt.Printf("Hearth is listening on %s\n  Apps: %s\n  %s\n", w.url, strings.Join(w.apps, ", "), strings.Join(w.banner, "\n  "))
	handler := http.Handler(service)
	if c.servesConsole(program) {
		describe := func() console.Info {
			info := agents.refresh()
			info.Scripted = w.standIn != nil && !strings.HasPrefix(c.Model, openaiapi.Prefix)
			info.Setup = w.banner
			return info
		}
		handler = console.Wrap(console.Config{API: service, Info: describe, Traces: kept})
		fmt.Printf("Open %s for the console, or run: hearth chat %s --url %[1]s\n", w.url, w.apps[0])
	}
	var background sync.WaitGroup
	background.Go(func() { sweepUntilDone(ctx, service.Memory.Sweep, c.IdleAfter, service.Logger) })
	background.Go(func() { agents.watch(ctx) })
	// Runs have a loop of their own, since a turn may be long. It is not waited for: Close is what stops its turns.
	go sweepUntilDone(ctx, service.Runs().Sweep, c.IdleAfter, service.Logger)
	return listen.Serve(ctx, listener, handler, func(ctx context.Context) error {
		stop()
		background.Wait()
		return service.Close(ctx)
	})
}

// servesConsole reports whether to serve the web console. A server that signs in end users does not:
// the console cannot sign in, and its traces show what end users must not see.
func (c *command) servesConsole(program server.Program) bool {
	return !c.signsIn(program) && c.Role != "worker"
}

// traceDir returns where traces are kept between runs, or "" if the sessions that they belong to are not.
func (c *command) traceDir() string {
	scheme, _, _ := strings.Cut(c.Store, ":")
	if c.Emulator || scheme == "memory" {
		return ""
	}
	return ".hearth/traces"
}

func (c *command) signsIn(program server.Program) bool {
	return c.Auth == "oidc" || program.Authenticate != nil
}

// The sweep runs twice in each --idle-after, within these bounds.
const (
	minSweepInterval = 200 * time.Millisecond
	maxSweepInterval = 15 * time.Second
)

// A sweep does the chores of one kind that are due.
type sweep func(context.Context) (sessionstore.SweepReport, error)

// sweepUntilDone runs a sweep at intervals, as Cloud Scheduler does for a deployed server.
func sweepUntilDone(ctx context.Context, sweep sweep, idleAfter time.Duration, logger *slog.Logger) {
	ticker := time.NewTicker(min(max(idleAfter/2, minSweepInterval), maxSweepInterval))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if _, err := sweep(ctx); err != nil {
				logger.ErrorContext(ctx, "the sweep failed", "error", err)
			}
		}
	}
}

// prepare applies the flags to the workbench, and starts the stand-ins that they call for.
func (c *command) prepare(ctx context.Context, w *workbench, files fs.FS) error {
	var initial sessionstore.State
	if c.InitialState != "" {
		if _, err := jsonx.DecodeADK([]byte(c.InitialState), &initial); err != nil {
			return fmt.Errorf("--initial-state: %w", err)
		}
	}
	configure := w.program.Configure
	w.program.Configure = func(config *functions.Config) {
		config.InitialState = initial
		if configure != nil {
			configure(config)
		}
		w.apps = slices.Sorted(maps.Keys(config.Apps))
	}
	if err := c.Faults.check(); err != nil {
		return err
	}
	if err := c.chooseModel(ctx, w, files); err != nil {
		return err
	}
	if err := c.chooseStore(ctx, w); err != nil {
		return err
	}
	return c.chooseBank(w)
}

// chooseModel serves Gemini's model names from Gemini if its credentials are set, and otherwise from the scripted model.
func (c *command) chooseModel(ctx context.Context, w *workbench, files fs.FS) error {
	ctx = context.WithoutCancel(ctx)
	description := "Gemini"
	client, err := gemini.NewClient(ctx, gemini.Config{})
	if errors.Is(err, gemini.ErrNoCredentials) {
		description = "scripted, not a language model. Put GOOGLE_API_KEY=… in .env to use Gemini"
		client, err = c.startScripted(ctx, w, files)
	}
	if err != nil {
		return err
	}
	if w.standIn == nil && c.Faults.inModel() {
		return errors.New("the --fault-model flags work on the scripted model, and a key for Gemini is set")
	}
	if strings.HasPrefix(c.Model, openaiapi.Prefix) {
		description = c.Model
	}
	w.banner = append(w.banner, "Model: "+description)
	w.program.Models = client.Models()
	return nil
}

// startScripted serves the scripted model on a loopback port, and returns a Gemini client for it.
func (c *command) startScripted(ctx context.Context, w *workbench, files fs.FS) (*gemini.Client, error) {
	scripts, err := scripted.LoadFS(files)
	if err != nil {
		return nil, fmt.Errorf("--agents %s: %w", c.Agents, err)
	}
	model := scripted.New(scripts...)
	w.standIn = model
	c.Faults.injectInModel(model)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	standIn := &http.Server{Handler: model, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = standIn.Serve(listener) }() // Serve returns only when the server is closed.
	w.closers = append(w.closers, standIn.Close)
	return gemini.NewClient(ctx, gemini.Config{
		APIKey:     "scripted",
		BaseURL:    "http://" + listener.Addr().String(),
		HTTPClient: &http.Client{Transport: appname.Transport{Base: http.DefaultTransport}},
	})
}
