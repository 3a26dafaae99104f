// Package vertex is the session store backend on Vertex AI Sessions.
//
// Each conversation is one of the service's sessions, and each event one of its events, in the
// shape that ADK writes. So ADK can read a conversation and add to it, and Hearth carries on from there.
//
// The service has no conditional write and no transaction, so the guarantees that depend on
// those hold only among the requests of one process. docs/stores.md lists what else it cannot hold.
//
// It has run only against the stand-in in emulator/vertexai, not against Google.
//
// # The files
//
// A Store loads and commits records. Package journal translates a session's records to events and back.
//
//   - load.go and commit.go send each record to where it is kept, and commit_stages.go orders the writes.
//   - conversation.go finds a conversation's session and replays it, and cache.go keeps the result.
//   - conversation_write.go creates, extends and amends a conversation.
//   - names.go has a conversation's id, user and labels, and events.go its events.
//   - records.go keeps what is no part of a conversation, such as an artifact, in a session of its own.
//   - shared.go, with shared_witness.go and shared_send.go, keeps Hearth's user: and app: state in step with the service's.
//   - due.go finds what the sweep must see, and expiry.go keeps the service from deleting anything.
//   - service.go makes the calls, and locks.go keeps this process's requests apart.
package vertex

import (
	"context"
	"os"

	"google.golang.org/api/option"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Config says which Agent Engine's sessions to use.
type Config struct {
	Project, Location, Engine string
	// EmulatorHost, if set, is the host:port of a stand-in. No credentials are then looked up.
	EmulatorHost string
	// ClientOptions go to Google's client.
	ClientOptions []option.ClientOption
}

// A Backend implements [backend.Backend], as far as Caveat says.
type Backend struct {
	door

	service service
	format  journal.Format
	locks   *locks
	cache   cache
}

// door makes the Backend a journal.Limited.
type door = inside.Door[journal.Limits]

// Open returns the backend for vertex://PROJECT/LOCATION/ENGINE.
// If HEARTH_VERTEX_EMULATOR_HOST is set, it uses that stand-in.
func Open(ctx context.Context, url string) (backend.Backend, error) {
	engine, err := vertexapi.Parse(url, "vertex", "ENGINE")
	if err != nil {
		return nil, err
	}
	b, err := New(ctx, Config{
		Project:      engine.Project,
		Location:     engine.Location,
		Engine:       engine.ID,
		EmulatorHost: os.Getenv(vertexapi.EmulatorVariable),
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// New returns a backend. It connects on first use.
func New(ctx context.Context, config Config) (*Backend, error) {
	engine := vertexapi.Resource{Project: config.Project, Location: config.Location, ID: config.Engine}
	options, err := engine.Options(config.EmulatorHost, config.ClientOptions)
	if err != nil {
		return nil, err
	}
	client, err := vertexapi.NewClient(ctx, options)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		service: service{client: client, engine: engine.Parent() + "/reasoningEngines/" + engine.ID},
		format:  journal.StoreFormat,
		locks:   newLocks(),
		cache:   newCache(cacheBytes),
	}
	// A save takes five session writes, so a sweep leaves half of the default quota.
	*inside.Of(b) = journal.Limits{Service: "Vertex AI Sessions", EventBytes: maxEventBytes, ChoresPerMinute: 10, FewWrites: true}
	return b, nil
}

// Close releases the connection.
func (b *Backend) Close() error {
	b.cache.Clear()
	return b.service.client.Close()
}

// Caveat says what the service cannot promise.
func (b *Backend) Caveat() string {
	return "Vertex AI Sessions has no conditional write or transaction: across instances turns can interleave, retries can repeat " +
		"and updates can be lost, and a crash can part an event from its user: and app: changes. " +
		"It takes no event over 8 MiB, and by default 300 events a minute"
}
