package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/server/oidc"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has the doctor's flags and its quick checks. doctor_queue.go has those of the queue, and doctor_full.go runs the full ones.

type doctorCommand struct {
	server.Settings
	Full     bool   `help:"Test what each service promises, under a throwaway app name. Clean up, and print a report that is fit for a bug."`
	Emulator bool   `help:"With --full, start the local cloud and check that."`
	CleanUp  string `placeholder:"APP" help:"Only remove what the run of --full with this app name left behind."`
}

// A checkup is one thing to try, and what to do if it fails.
type checkup struct {
	what   string
	remedy string
	try    func(context.Context) error
}

const (
	checkupTimeout = 30 * time.Second
	deployIndexes  = "Apply the Terraform module, or deploy terraform/firestore.indexes.json, and wait for the indexes to build."
)

func (c *doctorCommand) Run() error {
	// HEARTH_EMULATOR may be set for the sake of "hearth dev". Only the flag is a mistake here.
	hasEmulatorFlag := c.Emulator && os.Getenv("HEARTH_EMULATOR") == ""
	switch {
	case hasEmulatorFlag && c.CleanUp != "":
		return errors.New("--emulator leaves nothing to clean up; leave out --clean-up (HEARTH_CLEAN_UP)")
	case hasEmulatorFlag && !c.Full:
		return errors.New("--emulator goes with --full")
	case c.Full || c.CleanUp != "":
		return c.runFull()
	default:
		return c.runQuick()
	}
}

func (c *doctorCommand) runQuick() error {
	ctx := context.Background()
	program := bundle.Program()
	var warnings bytes.Buffer
	program.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	models := recordModels(ctx, &program)
	var queue runs.Queue
	program.Configure = func(config *functions.Config) {
		queue = config.Queue
		// Always give the service a queue. With none it would keep timers, and start the users' runs.
		config.Queue = noQueue{}
	}
	if c.Agents == "" {
		// Open as a worker, which can do without agents: those written in Go are not in this binary.
		c.Role = "worker"
		fmt.Println("skip  agents and models: no --agents")
	}
	var signIn []checkup
	if c.Auth == "oidc" && c.OIDCIssuer != "" && c.OIDCAudience != "" {
		// Check the issuer by itself, and open the service without it.
		signIn = append(signIn, issuerCheckup(c.OIDCIssuer, c.OIDCAudience))
		if len(c.StaffClaim) > 0 {
			signIn = append(signIn, staffCheckup(c.Settings))
		}
		c.Auth = "iam"
		c.StaffClaim = nil
		c.OIDCIssuer, c.OIDCAudience = "", ""
	}

	var service *server.Service
	settings := checkup{
		what:   "settings",
		remedy: `Mend the setting that is named. "hearth serve --help" lists them all.`,
		try: func(context.Context) (err error) {
			// Open with the outer context, because the service outlives this checkup.
			service, err = program.Open(ctx, c.Settings)
			if err != nil || c.Role != "worker" || c.Agents == "" {
				return err
			}
			// A worker starts even if its agents do not load, but it then starts no runs.
			if err := service.Reload(); err != nil {
				return errors.Join(err, service.Close(ctx))
			}
			return nil
		},
	}
	if !settings.run(ctx) {
		return errors.New("nothing else can be checked until the settings are right")
	}
	defer service.Close(ctx)
	if c.WebhookURL != "" {
		fmt.Println("ok    webhook: the URL and the secret") // The service would not have opened otherwise.
	}

	checkups := c.storeCheckups(program, service)
	checkups = append(checkups, c.memoryCheckups(service.Memory, &warnings)...)
	checkups = append(checkups, queueCheckups(queue)...)
	for _, name := range slices.Sorted(maps.Keys(models)) {
		checkups = append(checkups, modelCheckup(models[name]))
	}
	checkups = append(checkups, signIn...)
	return runCheckups(ctx, checkups)
}

// recordModels returns a map that fills, by name, with the models that the program's agents ask for.
func recordModels(ctx context.Context, program *server.Program) map[string]agent.Model {
	models := map[string]agent.Model{}
	find := server.DefaultModels(ctx)
	program.Models = func(name string) (agent.Model, error) {
		model, err := find(name)
		if err != nil {
			return nil, err
		}
		models[model.Name()] = model
		return model, nil
	}
	return models
}

func runCheckups(ctx context.Context, checkups []checkup) error {
	failed := 0
	for _, check := range checkups {
		if !check.run(ctx) {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of the checks failed", failed)
	}
	return nil
}

// run tries the checkup, prints the outcome and reports whether it passed or was skipped.
func (c checkup) run(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, checkupTimeout)
	defer cancel()
	err := c.try(ctx)
	if errors.Is(err, errNotAllowed) {
		fmt.Printf("skip  %s: %v\n", c.what, err)
		return true
	}
	if err != nil {
		fmt.Printf("FAIL  %s: %s\n      %s\n", c.what, terminal.Printable(err.Error()), c.remedy)
		return false
	}
	fmt.Println("ok    " + c.what)
	return true
}

// probeKey returns a new key for the data that a checkup writes and then deletes. No real app has its app name.
func probeKey() sessionstore.Key {
	return sessionstore.Key{App: "hearth-doctor", User: "doctor", ID: uuid.NewString()}
}

func (c *doctorCommand) storeCheckups(program server.Program, service *server.Service) []checkup {
	key := probeKey()
	access := checkup{
		what: "store: write, read and delete",
		remedy: "Check that the database in --store exists and can be reached. " +
			"On Firestore the account needs roles/datastore.user.",
		try: func(ctx context.Context) error {
			if _, err := service.Store.Create(ctx, key, sessionstore.Seed{}); err != nil {
				return err
			}
			_, getErr := service.Store.Get(ctx, key)
			deleteErr := service.Store.Delete(ctx, key)
			return errors.Join(getErr, deleteErr)
		},
	}
	listIndex := checkup{
		what:   "store: the index for listing sessions",
		remedy: deployIndexes,
		try: func(ctx context.Context) error {
			_, _, err := service.Store.List(ctx, key.Owner(), sessionstore.Page{Size: 1})
			return err
		},
	}
	sweepIndex := checkup{
		what:   "store: the index for the sweep",
		remedy: deployIndexes,
		try: func(ctx context.Context) error {
			// Query the index directly, because a sweep would do real work.
			database, err := program.Stores.Open(ctx, c.Store)
			if err != nil {
				return err
			}
			scan := backend.Scan{Order: backend.ByDue, From: "a", To: "b", Limit: 1}
			_, loadErr := database.Load(ctx, backend.Query{Scans: []backend.Scan{scan}})
			closeErr := database.Close()
			return errors.Join(loadErr, closeErr)
		},
	}
	return []checkup{access, listIndex, sweepIndex}
}

func (c *doctorCommand) memoryCheckups(keeper *memorybank.Keeper, warnings *bytes.Buffer) []checkup {
	key := probeKey()
	checkups := []checkup{{
		what:   "memory: search",
		remedy: "Check --memory. On Vertex AI, enable aiplatform.googleapis.com and grant the account roles/aiplatform.user.",
		try: func(ctx context.Context) error {
			_, err := keeper.Search(ctx, key.Owner(), "hello", 1)
			return err
		},
	}}
	if c.Embedder != "" {
		checkups = append(checkups, embedderCheckup(keeper.Bank, warnings))
	}
	if keeper.Publisher != nil {
		checkups = append(checkups, checkup{
			what:   "topic: publish",
			remedy: "Check that --topic exists, and grant the account roles/pubsub.publisher on it.",
			try: func(ctx context.Context) error {
				// No such session exists, so the worker acknowledges the notice and does nothing.
				notice := memorybank.Notice{Version: 1, App: key.App, User: key.User, Session: key.ID, Incarnation: "none"}
				return keeper.Publisher.Publish(ctx, notice)
			},
		})
	}
	return checkups
}

func embedderCheckup(bank memorybank.Bank, warnings *bytes.Buffer) checkup {
	return checkup{
		what:   "memory: the embedder and the vector index",
		remedy: "Check --embedder and its key. " + deployIndexes,
		try: func(ctx context.Context) error {
			key := probeKey()
			searchErr := saveAndSearch(ctx, bank, key, warnings)
			forgetErr := bank.ForgetUser(ctx, key.Owner())
			return errors.Join(searchErr, forgetErr)
		},
	}
}

// saveAndSearch saves one memory and searches for it. A logged warning counts as a failure,
// because the bank only warns when its embedder fails, and then searches by words.
func saveAndSearch(ctx context.Context, bank memorybank.Bank, key sessionstore.Key, warnings *bytes.Buffer) error {
	warnings.Reset()
	entry := memorybank.Entry{Seq: 1, EventID: "1", Author: sessionstore.UserAuthor, Time: time.Now(), Text: "hello"}
	batch := memorybank.Batch{Session: key, Incarnation: "probe", Entries: []memorybank.Entry{entry}}
	if err := bank.Save(ctx, batch); err != nil {
		return err
	}
	if _, err := bank.Search(ctx, key.Owner(), "hello", 1); err != nil {
		return err
	}
	if warnings.Len() > 0 {
		return errors.New(strings.TrimSpace(warnings.String()))
	}
	return nil
}

func modelCheckup(model agent.Model) checkup {
	return checkup{
		what:   "model " + model.Name() + ": one short request",
		remedy: "Check the model's name and the key. On Vertex AI, grant roles/aiplatform.user and set GOOGLE_CLOUD_LOCATION=global.",
		try: func(ctx context.Context) error {
			request := &agent.ModelRequest{
				Contents: []*genai.Content{agent.Text("Say OK.")},
				Config:   &genai.GenerateContentConfig{MaxOutputTokens: 16},
			}
			for _, err := range model.Generate(ctx, request) {
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func issuerCheckup(issuer, audience string) checkup {
	return checkup{
		what:   "sign-in: the issuer's configuration",
		remedy: "--oidc-issuer must be exactly the iss of the tokens. For Firebase: https://securetoken.google.com/PROJECT.",
		try: func(ctx context.Context) error {
			verifier, err := oidc.New(issuer, audience)
			if err != nil {
				return err
			}
			return verifier.Discover(ctx)
		},
	}
}

func staffCheckup(settings server.Settings) checkup {
	return checkup{
		what:   "sign-in: the claim of staff",
		remedy: "Set --staff-claim to a claim that only the tokens of staff have.",
		try: func(context.Context) error {
			verifier, err := oidc.New(settings.OIDCIssuer, settings.OIDCAudience)
			if err != nil {
				return err
			}
			_, err = verifier.WithStaff(settings.StaffClaim...)
			return err
		},
	}
}
