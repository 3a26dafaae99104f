// Package emulator is a local cloud, for development and for tests.
//
// Firestore is Google's own emulator, behind a [proxy.Proxy]. The package uses the first
// of these that is available:
//
//  1. the running emulator that FIRESTORE_EMULATOR_HOST names
//  2. the jar of an installed Cloud SDK
//  3. a container
//  4. an in-memory store, with a logged warning
//
// With HEARTH_REQUIRE_EMULATORS=1, falling back to memory is an error.
//
// A process starts at most one Firestore emulator, which ends when the process does.
// Each [Cloud] is a separate project in that emulator.
package emulator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/proxy"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/firestore"
	"github.com/hearth/hearth/sessionstore/memstore"
	"github.com/hearth/hearth/terraform"
)

const requireVariable = "HEARTH_REQUIRE_EMULATORS"

// ErrNoEmulator means that an emulator is missing, and that there is no fallback or HEARTH_REQUIRE_EMULATORS forbids it.
var ErrNoEmulator = errors.New("an emulator is missing")

// Options adjust a Cloud. The zero value is ready to use.
type Options struct {
	// Project names the project, whose data then outlasts Close. By default the
	// name is random and Close removes the data.
	Project string
	// Indexes is the text of the index file that queries are checked against. The default
	// is terraform/firestore.indexes.json.
	Indexes string
	// InMemory asks for the in-memory store, without looking for an emulator.
	InMemory bool
	// Scripts are the rules by which the Gemini stand-in answers.
	Scripts []*scripted.Script
	// Logger announces a fallback. The default is slog's, or the test's log.
	Logger *slog.Logger
}

// A Cloud is one project's worth of local services. It is safe for concurrent use.
type Cloud struct {
	Project string
	// Source says where Firestore came from.
	Source Source
	// Proxy is in front of Firestore. It is nil if Source is InMemory.
	Proxy *proxy.Proxy
	// Gemini is the stand-in for the model.
	Gemini *scripted.Server

	modelURL string
	models   *gemini.Client
	memory   *memstore.Backend // only if Source is InMemory

	options Options

	mu sync.Mutex
	// closers run in reverse order.
	closers []func() error
	// pubsubAddr and topic are set by Topic.
	pubsubAddr, topic string
}

// Start returns a Cloud, which the caller must close. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Cloud, error) {
	return start(ctx, options, firestoreService)
}

func start(ctx context.Context, options Options, store *service) (*Cloud, error) {
	// Google's tools treat a project whose name starts with "demo-" as not real.
	project := cmp.Or(options.Project, "demo-"+strings.ToLower(rand.Text()[:16]))
	c := &Cloud{Project: project, options: options}
	if err := c.startServices(ctx, store); err != nil {
		closeErr := c.Close()
		return nil, errors.Join(fmt.Errorf("emulator: %w", err), closeErr)
	}
	return c, nil
}

func (c *Cloud) startServices(ctx context.Context, store *service) error {
	if err := c.startStore(ctx, store); err != nil {
		return err
	}
	return c.startModel(ctx, c.options.Scripts)
}

func (c *Cloud) startStore(ctx context.Context, store *service) error {
	found, err := locate(ctx, c.options, store)
	if err != nil {
		return err
	}
	c.Source = found.source
	if c.Source == InMemory {
		c.memory = memstore.New()
		return nil
	}
	indexes := cmp.Or(c.options.Indexes, terraform.FirestoreIndexes)
	c.Proxy, err = proxy.Start(proxy.Config{Emulator: found.addr, Project: c.Project, Indexes: indexes})
	if err != nil {
		return err
	}
	if c.options.Project == "" {
		c.onClose(func() error {
			clearProject(found.addr, c.Project)
			return nil
		})
	}
	c.onClose(c.Proxy.Close)
	// Dial once to report a bad project name here, so that Backend need not return an error.
	_, err = c.dial()
	return err
}

// locate finds an emulator. If there is none, it logs a warning and returns the in-memory
// fallback, unless HEARTH_REQUIRE_EMULATORS forbids that.
func locate(ctx context.Context, options Options, s *service) (location, error) {
	if options.InMemory {
		return location{source: InMemory}, nil
	}
	setting := cmp.Or(os.Getenv(requireVariable), "0")
	required, err := strconv.ParseBool(setting)
	if err != nil {
		return location{}, fmt.Errorf("%s=%q must be 1 or 0", requireVariable, setting)
	}
	found, err := s.find(ctx)
	if err != nil {
		return location{}, err
	}
	if found.source != InMemory {
		return found, nil
	}
	if required {
		return location{}, fmt.Errorf("%s is on, but %w: %s: %w", requireVariable, ErrNoEmulator, s.name, found.missing)
	}
	logger := cmp.Or(options.Logger, slog.Default())
	logger.WarnContext(ctx,
		"Google's "+s.name+" emulator was not found; using an in-memory fallback", "tried", found.missing.Error())
	return found, nil
}

// Backend returns a new connection to the Cloud's database, as another instance
// would have. In memory, every call returns the same backend. Close closes them.
func (c *Cloud) Backend() backend.Backend {
	if c.Source == InMemory {
		return c.memory
	}
	b, err := c.dial()
	if err != nil {
		panic(fmt.Sprintf("emulator: settings that worked in Start now fail: %v", err))
	}
	return b
}

// Store returns a new Store on a new Backend.
func (c *Cloud) Store() *sessionstore.Store {
	return sessionstore.New(c.Backend(), sessionstore.Options{})
}

func (c *Cloud) dial() (*firestore.Backend, error) {
	b, err := firestore.New(context.Background(), firestore.Config{Project: c.Project, EmulatorHost: c.Proxy.Addr()})
	if err != nil {
		return nil, err
	}
	c.onClose(func() error {
		_ = b.Close() // fails only if its user has closed it already
		return nil
	})
	return b, nil
}

// StoreURL is the Cloud's database, for a process that has the variables of Env.
// In memory it is "memory:", and another process then shares nothing with this one.
func (c *Cloud) StoreURL() string {
	if c.Source == InMemory {
		return "memory:"
	}
	return "firestore://" + c.Project
}

// Env returns the NAME=value pairs that put a child process on this Cloud.
// Append them to the rest of its environment.
func (c *Cloud) Env() []string {
	env := []string{"HEARTH_STORE=" + c.StoreURL(), "GOOGLE_API_KEY=" + modelKey, "GOOGLE_GEMINI_BASE_URL=" + c.modelURL}
	if c.Proxy != nil {
		env = append(env, "FIRESTORE_EMULATOR_HOST="+c.Proxy.Addr())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.topic != "" {
		env = append(env, "PUBSUB_EMULATOR_HOST="+c.pubsubAddr, "HEARTH_TOPIC="+c.topic)
	}
	return env
}

// Close stops the Cloud's servers and closes its backends.
func (c *Cloud) Close() error {
	c.mu.Lock()
	closers := c.closers
	c.closers = nil
	c.mu.Unlock()
	var errs []error
	for _, closer := range slices.Backward(closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

func (c *Cloud) onClose(closer func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers = append(c.closers, closer)
}

// clearProject deletes a project's data, to free the emulator's memory for later Clouds.
// A failure does no harm, and is expected when addr is another Cloud's proxy.
func clearProject(addr, project string) {
	url := "http://" + addr + "/emulator/v1/projects/" + project + "/databases/(default)/documents"
	request, err := http.NewRequest(http.MethodDelete, url, nil)
	if err != nil {
		return
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return
	}
	response.Body.Close()
}
