package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/bundle"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/server"
	"github.com/hearth/hearth/server/oidc"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

type doctorCommand struct {
	server.Settings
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
	ctx := context.Background()
	program, models := bundle.Program(), map[string]agent.Model{}
	var warnings bytes.Buffer
	program.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	find := server.DefaultModels(ctx)
	program.Models = func(name string) (agent.Model, error) {
		model, err := find(name)
		if err == nil {
			models[model.Name()] = model
		}
		return model, err
	}
	if c.Agents == "" {
		c.Role = "worker" // Agents written in Go are not in this binary, and the rest can still be checked.
		fmt.Println("skip  agents and models: no --agents")
	}
	var issuer []checkup
	if c.Auth == "oidc" && c.OIDCIssuer != "" && c.OIDCAudience != "" {
		issuer = []checkup{issuerCheckup(c.OIDCIssuer, c.OIDCAudience)}
		c.Auth, c.OIDCIssuer, c.OIDCAudience = "iam", "", ""
	}
	var service *server.Service
	if !report(ctx, checkup{"settings", "Mend the setting that is named. \"hearth serve --help\" lists them all.", func(context.Context) (err error) {
		service, err = program.Open(ctx, c.Settings)
		return err
	}}) {
		return errors.New("nothing else can be checked until the settings are right")
	}
	defer service.Close(ctx)

	checkups := append(c.storeCheckups(program, service), c.memoryCheckups(service.Memory, &warnings)...)
	for _, name := range slices.Sorted(maps.Keys(models)) {
		checkups = append(checkups, modelCheckup(models[name]))
	}
	failed := 0
	for _, check := range append(checkups, issuer...) {
		if !report(ctx, check) {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of the checks failed", failed)
	}
	return nil
}

func report(ctx context.Context, check checkup) bool {
	ctx, cancel := context.WithTimeout(ctx, checkupTimeout)
	defer cancel()
	if err := check.try(ctx); err != nil {
		fmt.Printf("FAIL  %s: %s\n      %s\n", check.what, printable(err.Error()), check.remedy)
		return false
	}
	fmt.Println("ok    " + check.what)
	return true
}

// probe names what the checks make and remove again. No app is served under it.
func probe() sessionstore.Key {
	return sessionstore.Key{App: "hearth-doctor", User: "doctor", ID: uuid.NewString()}
}

func (c *doctorCommand) storeCheckups(program server.Program, service *server.Service) []checkup {
	key := probe()
	return []checkup{
		{"store: write, read and delete", "Check that the database in --store exists and can be reached. On Firestore the account needs roles/datastore.user.",
			func(ctx context.Context) error {
				if _, err := service.Store.Create(ctx, key, sessionstore.Seed{}); err != nil {
					return err
				}
				_, err := service.Store.Get(ctx, key)
				return errors.Join(err, service.Store.Delete(ctx, key))
			}},
		{"store: the index for listing sessions", deployIndexes, func(ctx context.Context) error {
			_, _, err := service.Store.List(ctx, key.Owner(), sessionstore.Page{Size: 1})
			return err
		}},
		{"store: the index for the sweep", deployIndexes, func(ctx context.Context) error {
			// A sweep would do real work, so this only asks the index.
			database, err := program.Stores.Open(ctx, c.Store)
			if err != nil {
				return err
			}
			_, err = database.Load(ctx, backend.Query{Scans: []backend.Scan{{Order: backend.ByDue, From: "a", To: "b", Limit: 1}}})
			return errors.Join(err, database.Close())
		}},
	}
}

func (c *doctorCommand) memoryCheckups(keeper *memorybank.Keeper, warnings *bytes.Buffer) []checkup {
	key := probe()
	checkups := []checkup{{"memory: search", "Check --memory. On Vertex AI, enable aiplatform.googleapis.com and grant the account roles/aiplatform.user.",
		func(ctx context.Context) error {
			_, err := keeper.Search(ctx, key.Owner(), "hello", 1)
			return err
		}}}
	if c.Embedder != "" {
		checkups = append(checkups, embedderCheckup(keeper.Bank, warnings))
	}
	if keeper.Publisher != nil {
		checkups = append(checkups, checkup{"topic: publish", "Check that --topic exists, and grant the account roles/pubsub.publisher on it.",
			func(ctx context.Context) error {
				// No such session exists, so the worker acknowledges this and does nothing.
				return keeper.Publisher.Publish(ctx, memorybank.Notice{Version: 1, App: key.App, User: key.User, Session: key.ID, Incarnation: "none"})
			}})
	}
	return checkups
}

func modelCheckup(model agent.Model) checkup {
	return checkup{"model " + model.Name() + ": one short request",
		"Check the model's name and the key. On Vertex AI, grant roles/aiplatform.user and set GOOGLE_CLOUD_LOCATION=global.",
		func(ctx context.Context) error {
			request := &agent.ModelRequest{Contents: []*genai.Content{agent.Text("Say OK.")}, Config: &genai.GenerateContentConfig{MaxOutputTokens: 16}}
			for _, err := range model.Generate(ctx, request) {
				if err != nil {
					return err
				}
			}
			return nil
		}}
}

func issuerCheckup(issuer, audience string) checkup {
	return checkup{"sign-in: the issuer's configuration", "--oidc-issuer must be exactly the iss of the tokens. For Firebase: https://securetoken.google.com/PROJECT.",
		func(ctx context.Context) error {
			verifier, err := oidc.New(issuer, audience)
			if err != nil {
				return err
			}
			return verifier.Discover(ctx)
		}}
}

// embedderCheckup saves and finds one memory. The bank falls back to words on a failure, so its warnings count too.
func embedderCheckup(bank memorybank.Bank, warnings *bytes.Buffer) checkup {
	return checkup{"memory: the embedder and the vector index", "Check --embedder and its key. " + deployIndexes, func(ctx context.Context) error {
		key := probe()
		entry := memorybank.Entry{Seq: 1, EventID: "1", Author: sessionstore.UserAuthor, Time: time.Now(), Text: "hello"}
		warnings.Reset()
		err := bank.Save(ctx, memorybank.Batch{Session: key, Incarnation: "probe", Entries: []memorybank.Entry{entry}})
		if err == nil {
			_, err = bank.Search(ctx, key.Owner(), "hello", 1)
		}
		if err == nil && warnings.Len() > 0 {
			err = errors.New(strings.TrimSpace(warnings.String()))
		}
		return errors.Join(err, bank.ForgetUser(ctx, key.Owner()))
	}}
}
