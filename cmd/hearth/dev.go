package main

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
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/examples"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/bundle"
	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/listen"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

type devCommand struct {
	server.Settings
	Emulator     bool   `help:"Run on the local cloud: Google's emulators."`
	InitialState string `aliases:"initial_state" placeholder:"JSON" help:"State that every new session starts with."`
	Faults       faults `embed:"" prefix:"fault-" group:"Faults to inject:"`
}

// A workbench is the dev server's program, and what stands in for the cloud around it.
type workbench struct {
	program  server.Program
	settings server.Settings
	// banner says what is real and what is not.
	banner  []string
	apps    []string
	closers []func() error
}

func (c *devCommand) Run() (err error) {
	ctx, stop := listen.UntilSignal()
	defer stop()
	addr, err := listen.Resolve(c.Addr, c.Auth != "")
	if err != nil {
		return err
	}
	w := &workbench{program: bundle.Program(), settings: c.Settings}
	defer func() {
		for _, closer := range slices.Backward(w.closers) {
			err = errors.Join(err, closer())
		}
	}()
	w.program.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel}))
	if err := c.prepare(ctx, w); err != nil {
		return err
	}
	service, err := w.program.Open(context.WithoutCancel(ctx), w.settings)
	if err != nil {
		return err
	}
	return listen.Serve(ctx, addr, service, service.Close, func(url string) {
		fmt.Printf("Hearth is listening on %s\n  Apps:  %s\n  %s\n", url, strings.Join(w.apps, ", "), strings.Join(w.banner, "\n  "))
		fmt.Printf("Talk to one with: hearth chat %s --url %s\n", w.apps[len(w.apps)-1], url)
	})
}

func (c *devCommand) prepare(ctx context.Context, w *workbench) error {
	var initial sessionstore.State
	if c.InitialState != "" {
		if _, err := jsonx.DecodeADK([]byte(c.InitialState), &initial); err != nil {
			return fmt.Errorf("--initial-state: %w", err)
		}
	}
	w.program.Configure = func(config *functions.Config) {
		config.InitialState = initial
		w.apps = slices.Sorted(maps.Keys(config.Apps))
	}
	files := examples.FS
	if c.Agents != "" {
		files = os.DirFS(c.Agents)
	} else {
		w.program.Apps = func(models agent.Models) (server.Apps, error) {
			loader := w.program.YAML
			loader.Dir, loader.Models = "examples", models
			return loader.Load(examples.FS)
		}
	}
	if err := c.Faults.check(); err != nil {
		return err
	}
	if err := c.chooseModel(ctx, w, files); err != nil {
		return err
	}
	return c.chooseStore(ctx, w)
}

func (c *devCommand) chooseStore(ctx context.Context, w *workbench) error {
	switch {
	case c.Emulator && c.Store != "":
		return errors.New("--emulator chooses the store; leave out --store (HEARTH_STORE)")
	case c.Emulator:
		return c.startCloud(ctx, w)
	case c.Faults.inStore():
		return errors.New("the --fault-store flags need --emulator")
	case c.Store == "":
		w.settings.Store = "memory:"
		w.banner = append(w.banner, "Store: in memory, until this process ends")
	default:
		scheme, _, _ := strings.Cut(c.Store, ":")
		w.banner = append(w.banner, "Store: "+scheme)
	}
	return nil
}

func (c *devCommand) startCloud(ctx context.Context, w *workbench) error {
	fmt.Println("Starting the local cloud…")
	cloud, err := emulator.Start(ctx, emulator.Options{Project: "demo-hearth", Logger: w.program.Logger})
	if err != nil {
		return err
	}
	w.closers = append(w.closers, cloud.Close)
	w.settings.Store = cloud.StoreURL()
	if cloud.Proxy == nil {
		if c.Faults.inStore() {
			return errors.New("the --fault-store flags need Google's Firestore emulator, which was not found")
		}
		w.banner = append(w.banner, "Store: in memory, because Google's Firestore emulator was not found")
		return nil
	}
	c.Faults.injectInStore(cloud.Proxy)
	w.program.Stores["firestore"] = func(context.Context, string) (backend.Backend, error) { return cloud.Backend(), nil }
	w.banner = append(w.banner, fmt.Sprintf("Store: Google's Firestore emulator (%s), project %s, at %s", cloud.Source, cloud.Project, cloud.Proxy.Addr()))
	return nil
}

func (c *devCommand) chooseModel(ctx context.Context, w *workbench, files fs.FS) error {
	ctx = context.WithoutCancel(ctx)
	client, err := gemini.NewClient(ctx, gemini.Config{})
	switch {
	case err == nil && c.Faults.inModel():
		return errors.New("the --fault-model flags work on the scripted model, and a key for Gemini is set")
	case err == nil:
		w.banner = append(w.banner, "Model: Gemini")
	case errors.Is(err, gemini.ErrNoCredentials):
		w.banner = append(w.banner, "Model: scripted, not a language model. Put GOOGLE_API_KEY=… in .env to use Gemini")
		client, err = c.startScripted(ctx, w, files)
	}
	if err != nil {
		return err
	}
	w.program.Models = client.Models()
	return nil
}

func (c *devCommand) startScripted(ctx context.Context, w *workbench, files fs.FS) (*gemini.Client, error) {
	scripts, err := scripted.LoadFS(files)
	if err != nil {
		return nil, fmt.Errorf("--agents %s: %w", c.Agents, err)
	}
	model := scripted.New(scripts...)
	c.Faults.injectInModel(model)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	standIn := &http.Server{Handler: model, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = standIn.Serve(listener) }() // It ends only when it is closed.
	w.closers = append(w.closers, standIn.Close)
	return gemini.NewClient(ctx, gemini.Config{APIKey: "scripted", BaseURL: "http://" + listener.Addr().String()})
}
