// Package vertex is the session store backend on Vertex AI Sessions.
//
// The service has no conditional write and no transaction, so the guarantees that depend
// on those hold only among the requests of one process. Each of Hearth's records is
// one of the service's sessions, whose state holds the record's bytes. So every id,
// event and number is stored unchanged, but ADK cannot read them.
//
// It has run only against the stand-in in emulator/vertexai, not against Google.
package vertex

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"sync"

	aiplatform "cloud.google.com/go/aiplatform/apiv1beta1"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/option"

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
	client *aiplatform.SessionClient
	engine string
	// locks keep this process's commits to a partition apart from each other and from its loads.
	locks [64]sync.RWMutex
}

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
	client, err := aiplatform.NewSessionClient(ctx, options...)
	if err != nil {
		return nil, err
	}
	return &Backend{client: client, engine: engine.Parent() + "/reasoningEngines/" + engine.ID}, nil
}

// Close releases the connection.
func (b *Backend) Close() error { return b.client.Close() }

// Caveat says what the service cannot promise.
func (b *Backend) Caveat() string {
	return "Vertex AI Sessions has no conditional write or transaction: across instances turns can interleave, retries can repeat " +
		"and updates can be lost, a crash can part an event from its user: and app: changes, and a turn reads its session's whole log"
}

type lockMode int

const (
	shared    lockMode = iota // for a load
	exclusive                 // for a commit
)

// lock locks the partitions. It always takes the locks in the same order, so that no two calls deadlock.
func (b *Backend) lock(partitions []backend.Partition, mode lockMode) (unlock func()) {
	var wanted [len(b.locks)]bool
	for _, p := range partitions {
		hash := crc32.ChecksumIEEE([]byte(p.App + "/" + p.User))
		wanted[hash%uint32(len(wanted))] = true
	}
	var held []sync.Locker
	for i := range wanted {
		if !wanted[i] {
			continue
		}
		locker := b.locks[i].RLocker()
		if mode == exclusive {
			locker = &b.locks[i]
		}
		locker.Lock()
		held = append(held, locker)
	}
	return func() {
		for _, locker := range held {
			locker.Unlock()
		}
	}
}

// inParallel calls call for each i below n, a few at a time.
func inParallel(ctx context.Context, n int, call func(ctx context.Context, i int) error) error {
	const atOnce = 8
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return call(groupCtx, i) })
	}
	err := group.Wait()
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, ctx.Err())
	}
	return err
}
