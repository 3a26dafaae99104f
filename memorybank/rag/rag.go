// Package rag is the memory bank on a Vertex AI RAG corpus, which keeps each saved
// batch of messages as a file. All users share the corpus, and results are
// filtered here by the owner in each file's name.
//
// It has run only against the stand-in in emulator/vertexai, not against Google.
package rag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"strconv"
	"strings"

	"google.golang.org/api/option"

	"github.com/hearth/hearth/internal/provider/vertexapi"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// maxTopK is the most chunks that one retrieval is asked for.
const maxTopK = 100

// Config says which corpus to use.
type Config struct {
	Project, Location, Corpus string
	// TopK is how many chunks a search takes from the whole corpus, before those of other users
	// are dropped. The default is 100.
	TopK int
	// Threshold, if not zero, drops the chunks at a greater vector distance.
	Threshold float64
	// EmulatorHost, if set, is the host:port of a stand-in. No credentials are then looked up.
	EmulatorHost string
	// ClientOptions go to Google's clients.
	ClientOptions []option.ClientOption
}

// A Bank implements [memorybank.Bank]. A memory is a file.
type Bank struct {
	config   Config
	parent   string
	corpus   string
	client   *vertexapi.Client
	uploader uploader
}

// Open returns the bank for rag://PROJECT/LOCATION/CORPUS?topK=&threshold=.
// If HEARTH_VERTEX_EMULATOR_HOST is set, it uses that stand-in.
func Open(ctx context.Context, address string) (memorybank.Bank, error) {
	config, err := parse(address)
	if err != nil {
		return nil, err
	}
	config.EmulatorHost = os.Getenv(vertexapi.EmulatorVariable)
	b, err := New(ctx, config)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func parse(address string) (Config, error) {
	address, query, _ := strings.Cut(address, "?")
	resource, err := vertexapi.Parse(address, "rag", "CORPUS")
	if err != nil {
		return Config{}, err
	}
	config := Config{Project: resource.Project, Location: resource.Location, Corpus: resource.ID}
	values, err := url.ParseQuery(query)
	if err != nil {
		return Config{}, err
	}
	for name := range values {
		if err := config.setOption(name, values.Get(name)); err != nil {
			return Config{}, fmt.Errorf("the option %q: %w", name, err)
		}
	}
	return config, nil
}

// setOption applies one option of a URL. An empty value leaves the default.
func (c *Config) setOption(name, value string) (err error) {
	if name != "topK" && name != "threshold" {
		return errors.New("the options are topK and threshold")
	}
	if value == "" {
		return nil
	}
	if name == "topK" {
		c.TopK, err = strconv.Atoi(value)
		return err
	}
	c.Threshold, err = strconv.ParseFloat(value, 64)
	return err
}

// New returns a bank. It connects on first use.
func New(ctx context.Context, config Config) (*Bank, error) {
	config.TopK = cmp.Or(config.TopK, maxTopK)
	if config.TopK < 1 || config.TopK > maxTopK {
		return nil, fmt.Errorf("topK is %d and must be from 1 to %d", config.TopK, maxTopK)
	}
	if config.Threshold < 0 || math.IsNaN(config.Threshold) {
		return nil, fmt.Errorf("threshold is %v and must be a distance, from 0 up", config.Threshold)
	}
	resource := vertexapi.Resource{Project: config.Project, Location: config.Location, ID: config.Corpus}
	options, err := resource.Options(config.EmulatorHost, config.ClientOptions)
	if err != nil {
		return nil, err
	}
	b := &Bank{config: config, parent: resource.Parent(), corpus: resource.Parent() + "/ragCorpora/" + resource.ID}
	b.uploader, err = newUploader(ctx, config, resource.Host(), b.corpus)
	if err != nil {
		return nil, err
	}
	b.client, err = vertexapi.NewClient(ctx, options)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Close releases the connection.
func (b *Bank) Close() error { return b.client.Close() }

// Caveat says what the service cannot promise.
func (b *Bank) Caveat() string {
	return "a RAG corpus is searched as a whole, so other users' closer matches can crowd out a user's own"
}

// Search implements [memorybank.Bank].
func (b *Bank) Search(ctx context.Context, user sessionstore.User, query string, limit int) ([]memorybank.Memory, error) {
	if strings.TrimSpace(query) == "" {
		return nil, nil
	}
	settings := &vertexpb.RagRetrievalConfig{TopK: int32(b.config.TopK)}
	if b.config.Threshold > 0 {
		threshold := &vertexpb.RagRetrievalConfig_Filter_VectorDistanceThreshold{VectorDistanceThreshold: b.config.Threshold}
		settings.Filter = &vertexpb.RagRetrievalConfig_Filter{VectorDbThreshold: threshold}
	}
	found, err := b.retrieve(ctx, user, query, settings)
	if err != nil {
		return nil, err
	}
	return found[:min(len(found), limit)], nil
}

// retrieve returns the user's files among the matches, best first, each with the text of its matching chunks.
func (b *Bank) retrieve(
	ctx context.Context, user sessionstore.User, query string, settings *vertexpb.RagRetrievalConfig, fileIDs ...string,
) ([]memorybank.Memory, error) {
	store := &vertexpb.RetrieveContextsRequest_VertexRagStore{
		RagResources: []*vertexpb.RetrieveContextsRequest_VertexRagStore_RagResource{{RagCorpus: b.corpus, RagFileIds: fileIDs}},
	}
	response, err := vertexapi.Call(ctx, b.client.RetrieveContexts, &vertexpb.RetrieveContextsRequest{
		Parent:     b.parent,
		Query:      &vertexpb.RagQuery{Query: &vertexpb.RagQuery_Text{Text: query}, RagRetrievalConfig: settings},
		DataSource: &vertexpb.RetrieveContextsRequest_VertexRagStore_{VertexRagStore: store},
	})
	if err != nil {
		return nil, err
	}
	var found []memorybank.Memory
	indexByName := map[string]int{}
	for _, chunk := range response.GetContexts().GetContexts() {
		name := cmp.Or(chunk.GetSourceDisplayName(), chunk.GetSourceUri())
		if !owns(user, name) {
			continue
		}
		if i, seen := indexByName[name]; seen {
			found[i].Text += "\n…\n" + chunk.GetText()
			continue
		}
		indexByName[name] = len(found)
		found = append(found, memorybank.Memory{
			ID:     chunk.GetChunk().GetFileId(),
			Kind:   memorybank.KindMessage,
			Text:   chunk.GetText(),
			Author: author,
			Time:   timeOf(name),
			// Score by the order. The service's own score is a distance or a similarity, depending on the corpus.
			Score: 1 / float64(1+len(found)),
		})
	}
	return found, nil
}
