// Package vertex is the memory bank on Vertex AI Memory Bank, which keeps facts
// that a model draws from conversations.
//
// It has run only against the stand-in in emulator/vertexai, not against Google.
package vertex

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// Config says which Agent Engine's bank to use.
type Config struct {
	Project, Location, Engine string
	// EmulatorHost, if set, is the host:port of a stand-in. No credentials are then looked up.
	EmulatorHost string
	// ClientOptions go to Google's clients, for gRPC and for HTTP.
	// WithGRPCConn and WithGRPCDialOption work only for gRPC, so they imply KeepRevisions.
	ClientOptions []option.ClientOption
	// KeepRevisions lets the service keep each version of a memory. An erased memory can then be read for 48 hours.
	KeepRevisions bool
}

// A Bank implements [memorybank.Bank] and [memorybank.Editor].
type Bank struct {
	client *vertexapi.Client
	engine string
	// generator is nil if the bank keeps revisions.
	generator *generator
}

// Open returns the bank for vertex://PROJECT/LOCATION/ENGINE, which may end in ?revisions=keep.
// If HEARTH_VERTEX_EMULATOR_HOST is set, it uses that stand-in.
func Open(ctx context.Context, url string) (memorybank.Bank, error) {
	address, query, _ := strings.Cut(url, "?")
	keepRevisions := query == "revisions=keep"
	if query != "" && !keepRevisions {
		return nil, fmt.Errorf("%q is not an option of Memory Bank, which has only revisions=keep", query)
	}
	engine, err := vertexapi.Parse(address, "vertex", "ENGINE")
	if err != nil {
		return nil, err
	}
	b, err := New(ctx, Config{
		Project:       engine.Project,
		Location:      engine.Location,
		Engine:        engine.ID,
		EmulatorHost:  os.Getenv(vertexapi.EmulatorVariable),
		KeepRevisions: keepRevisions,
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// New returns a bank. It connects on first use.
func New(ctx context.Context, config Config) (*Bank, error) {
	engine := vertexapi.Resource{Project: config.Project, Location: config.Location, ID: config.Engine}
	options, err := engine.Options(config.EmulatorHost, config.ClientOptions)
	if err != nil {
		return nil, err
	}
	b := &Bank{engine: engine.Parent() + "/reasoningEngines/" + engine.ID}
	if !config.KeepRevisions && !hasOwnConnection(config.ClientOptions) {
		b.generator, err = newGenerator(ctx, config, engine.Host())
		if err != nil {
			return nil, err
		}
	}
	b.client, err = vertexapi.NewClient(ctx, options)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Close releases the connections.
func (b *Bank) Close() error {
	if b.generator != nil {
		b.generator.client.CloseIdleConnections()
	}
	return b.client.Close()
}

// Caveat says what the service cannot promise.
func (b *Bank) Caveat() string {
	const repeats = "Memory Bank has no request id, so a crash just after a save has begun can repeat its extraction"
	if b.generator == nil {
		return repeats + "; it keeps revisions, so an erased memory can be read for 48 hours"
	}
	return repeats
}

// scopeOf returns the scope of a user's memories, which is the one that ADK Python uses.
// The service refuses "*", so an id that contains it is escaped.
func scopeOf(user sessionstore.User) map[string]string {
	const marker = "hearth-escaped:"
	value := func(id string) string {
		if strings.Contains(id, "*") || strings.HasPrefix(id, marker) {
			return marker + url.QueryEscape(id)
		}
		return id
	}
	return map[string]string{"app_name": value(user.App), "user_id": value(user.ID)}
}

// Search implements [memorybank.Bank]. The service has no threshold, so it returns the
// nearest facts however far they are.
func (b *Bank) Search(ctx context.Context, user sessionstore.User, query string, limit int) ([]memorybank.Memory, error) {
	if strings.TrimSpace(query) == "" {
		return nil, nil
	}
	response, err := vertexapi.Call(ctx, b.client.RetrieveMemories, &vertexpb.RetrieveMemoriesRequest{
		Parent: b.engine,
		Scope:  scopeOf(user),
		RetrievalParams: &vertexpb.RetrieveMemoriesRequest_SimilaritySearchParams_{
			SimilaritySearchParams: &vertexpb.RetrieveMemoriesRequest_SimilaritySearchParams{
				SearchQuery: query,
				TopK:        int32(limit),
			},
		},
	})
	if err != nil {
		return nil, err
	}
	var found []memorybank.Memory
	for _, hit := range response.GetRetrievedMemories() {
		found = append(found, memoryOf(hit.GetMemory(), 1/(1+hit.GetDistance())))
	}
	return found, nil
}

// List implements [memorybank.Bank].
func (b *Bank) List(ctx context.Context, user sessionstore.User, page sessionstore.Page) ([]memorybank.Memory, string, error) {
	response, err := vertexapi.Call(ctx, b.client.RetrieveMemories, &vertexpb.RetrieveMemoriesRequest{
		Parent: b.engine,
		Scope:  scopeOf(user),
		RetrievalParams: &vertexpb.RetrieveMemoriesRequest_SimpleRetrievalParams_{
			SimpleRetrievalParams: &vertexpb.RetrieveMemoriesRequest_SimpleRetrievalParams{
				PageSize:  int32(page.Size),
				PageToken: page.Token,
			},
		},
	})
	if page.Token != "" && status.Code(err) == codes.InvalidArgument {
		return nil, "", fmt.Errorf("%w: the page token: %w", sessionstore.ErrInvalid, err)
	}
	if err != nil {
		return nil, "", err
	}
	var found []memorybank.Memory
	for _, hit := range response.GetRetrievedMemories() {
		found = append(found, memoryOf(hit.GetMemory(), 0))
	}
	return found, response.GetNextPageToken(), nil
}

func memoryOf(m *vertexpb.Memory, score float64) memorybank.Memory {
	return memorybank.Memory{
		ID:     path.Base(m.GetName()),
		Kind:   memorybank.KindFact,
		Text:   m.GetFact(),
		Author: sessionstore.UserAuthor,
		Time:   m.GetUpdateTime().AsTime(),
		Score:  score,
	}
}

// Forget implements [memorybank.Bank]. It checks that the memory is the user's, since the service deletes any memory by name.
func (b *Bank) Forget(ctx context.Context, user sessionstore.User, id string) error {
	if _, err := b.get(ctx, user, id); err != nil {
		return err
	}
	return b.remove(ctx, id)
}

// get returns one of a user's memories. Any other id is ErrNotFound.
func (b *Bank) get(ctx context.Context, user sessionstore.User, id string) (memorybank.Memory, error) {
	if !vertexapi.IsID(id) {
		return memorybank.Memory{}, notFound(id)
	}
	memory, err := vertexapi.Call(ctx, b.client.GetMemory, &vertexpb.GetMemoryRequest{Name: b.nameOf(id)})
	if status.Code(err) == codes.NotFound {
		return memorybank.Memory{}, notFound(id)
	}
	if err != nil {
		return memorybank.Memory{}, err
	}
	if !maps.Equal(memory.GetScope(), scopeOf(user)) {
		return memorybank.Memory{}, notFound(id)
	}
	return memoryOf(memory, 0), nil
}

func (b *Bank) nameOf(id string) string { return b.engine + "/memories/" + id }

func notFound(id string) error { return fmt.Errorf("%w: %.64q", memorybank.ErrNotFound, id) }

// ForgetUser implements [memorybank.Bank]. The client has no purge, so it deletes one by one.
func (b *Bank) ForgetUser(ctx context.Context, user sessionstore.User) error {
	for {
		memories, _, err := b.List(ctx, user, sessionstore.Page{Size: memorybank.MaxLimit})
		if err != nil {
			return err
		}
		if len(memories) == 0 {
			return nil
		}
		const deletesAtOnce = 4
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(deletesAtOnce)
		for _, memory := range memories {
			group.Go(func() error { return b.remove(ctx, memory.ID) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
}

func (b *Bank) remove(ctx context.Context, id string) error {
	request := &vertexpb.DeleteMemoryRequest{Name: b.nameOf(id)}
	err := vertexapi.Finish(ctx, b.client, b.client.DeleteMemory, request)
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
