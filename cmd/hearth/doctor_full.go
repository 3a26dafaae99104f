package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/cloudtasks"
	"github.com/hearth/hearth/emulator/embeddings"
	"github.com/hearth/hearth/emulator/vertexai"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/app/doctor"
	"github.com/hearth/hearth/internal/base/listen"
	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

// This file runs "hearth doctor --full", on the services that the settings name or on a local cloud of its own.

func (c *doctorCommand) runFull() error {
	// The first signal ends the checks and starts the clean-up. A second ends the process.
	ctx, stop := listen.UntilSignal(syscall.SIGHUP)
	defer stop()
	// Outlive a reader such as tee, which Ctrl-C ends first. Otherwise the next line would end the process.
	signal.Ignore(syscall.SIGPIPE)

	config := doctor.Config{Program: bundle.Program(), Settings: c.Settings, Report: os.Stdout}
	switch {
	case c.CleanUp != "":
		return doctor.CleanUp(ctx, config, c.CleanUp)
	case c.Emulator:
		return runOnLocalCloud(ctx, config)
	default:
		return doctor.Run(ctx, config)
	}
}

// runOnLocalCloud starts the emulators and the stand-ins, and checks those.
func runOnLocalCloud(ctx context.Context, config doctor.Config) error {
	if err := checkIsLocal(config); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting the local cloud…")
	cloud, err := emulator.Start(ctx, emulator.Options{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))})
	if err != nil {
		return err
	}
	defer cloud.Close()
	// Nobody reads the topic. Without the Pub/Sub emulator there is none, and the report says so.
	topic, err := cloud.Topic(ctx, emulator.Subscription{})
	mayGoWithout := errors.Is(err, emulator.ErrNoEmulator) && os.Getenv("HEARTH_REQUIRE_EMULATORS") != "1"
	if err != nil && !mayGoWithout {
		return err
	}
	vertex, err := vertexai.Start()
	if err != nil {
		return err
	}
	defer vertex.Close()
	embedder := httptest.NewServer(embeddings.Handler())
	defer embedder.Close()

	queue := "projects/" + cloud.Project + "/locations/us-central1/queues/runs"
	tasks, err := cloudtasks.Start(queue)
	if err != nil {
		return err
	}
	defer tasks.Close()
	worker, err := openIdleWorker()
	if err != nil {
		return err
	}
	workerServer := httptest.NewServer(worker)
	defer workerServer.Close()

	for _, variable := range slices.Concat(cloud.Env(), vertex.Env(), tasks.Env()) {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	// Give the key outright, which overrides any variable that selects Vertex AI.
	config.Gemini = gemini.Config{APIKey: os.Getenv("GOOGLE_API_KEY")}
	config.Program.Embedder = func(ctx context.Context, name string) (memorybank.Embedder, error) {
		client, err := gemini.NewClient(ctx, gemini.Config{APIKey: config.Gemini.APIKey, BaseURL: embedder.URL})
		if err != nil {
			return nil, err
		}
		return embedders.Gemini(client.GenAI(), name), nil
	}
	settings := &config.Settings
	settings.Topic = topic
	settings.Queue = queue
	settings.WorkerURL = workerServer.URL
	settings.Store = cmp.Or(settings.Store, cloud.StoreURL())
	if settings.Memory == "" && settings.Embedder == "" && settings.MemoryModel == "" {
		settings.Memory = "vertex://" + cloud.Project + "/us-central1/1"
	}
	return doctor.Run(ctx, config)
}

// openIdleWorker returns a worker with an empty store of its own, for the queue to call.
func openIdleWorker() (*functions.Handler, error) {
	store := sessionstore.New(memstore.New(), sessionstore.Options{})
	apps := map[string]agent.Agent{"idle": &agent.Sequence{Name: "idle"}} // A worker with no apps refuses every task.
	return functions.New(functions.Config{Store: store, Apps: apps, Role: functions.RoleWorker})
}

// checkIsLocal refuses a store, bank, topic or queue that the local cloud does not stand in for.
func checkIsLocal(config doctor.Config) error {
	settings := config.Settings
	isStandIn := func(url string) bool {
		return url == "" || strings.HasPrefix(url, "vertex://") || strings.HasPrefix(url, "rag://")
	}
	switch {
	case !isStandIn(settings.Store):
		return errors.New("with --emulator, leave out --store (HEARTH_STORE) or give a vertex:// URL")
	case !isStandIn(settings.Memory):
		return errors.New("with --emulator, leave out --memory (HEARTH_MEMORY) or give a vertex:// or rag:// URL")
	case settings.Topic != "":
		return errors.New("--emulator makes its own topic; leave out --topic (HEARTH_TOPIC)")
	case settings.Queue != "" || settings.WorkerURL != "" || settings.WorkerAccount != "":
		return errors.New("--emulator makes its own queue; leave out --queue, --worker-url and --worker-account")
	}
	return nil
}
