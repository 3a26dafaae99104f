// Package embedders has the embedders for Hearth's own memory bank, and links no SDK of OpenAI's.
// Package memorybank/embed is its public face.
package embedders

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/memorybank"
)

const (
	// batchSize is how many texts go in one request. It is the Gemini Developer API's limit, and is modest for other servers.
	batchSize = 100
	// requestsAtOnce is how many requests one call of Embed has under way.
	requestsAtOnce = 8
)

// Open returns the embedder for a Gemini model's name, or for openai/NAME.
// Credentials and addresses come from the providers' usual environment variables.
func Open(ctx context.Context, name string) (memorybank.Embedder, error) {
	return OpenWith(ctx, name, func(server openaiapi.Server) openaiapi.Post { return server.Embeddings().Post })
}

// OpenWith is Open, with another way to reach an OpenAI-compatible server.
func OpenWith(ctx context.Context, name string, connect func(openaiapi.Server) openaiapi.Post) (memorybank.Embedder, error) {
	if model, ok := strings.CutPrefix(name, openaiapi.Prefix); ok {
		server, err := openaiapi.Find("", "")
		if err != nil {
			return nil, err
		}
		if model == "" {
			return nil, errors.New("openai/ must be followed by a model's name")
		}
		return OpenAI(model, connect(server)), nil
	}
	client, err := gemini.NewClient(ctx, gemini.Config{})
	if err != nil {
		return nil, err
	}
	// Ask for the model only to have its name checked.
	if _, err := client.Model(name); err != nil {
		return nil, err
	}
	return Gemini(client.GenAI(), name), nil
}

// inBatches embeds texts in batches of a size, a few batches at a time. The vectors are in the order of the texts.
func inBatches(
	ctx context.Context, texts []string, size int, embed func(context.Context, []string) ([][]float32, error),
) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for start := 0; start < len(texts); start += size {
		group.Go(func() error {
			batch := texts[start:min(start+size, len(texts))]
			found, err := embed(ctx, batch)
			if err != nil {
				return err
			}
			if len(found) != len(batch) {
				return fmt.Errorf("got %d vectors for %d texts", len(found), len(batch))
			}
			copy(vectors[start:], found)
			return nil
		})
	}
	err := group.Wait()
	return vectors, err
}
