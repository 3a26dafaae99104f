// Package embed has embedders for Hearth's own memory bank: Gemini's, and any OpenAI-compatible server's.
package embed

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

// batchSize is the Gemini Developer API's limit, and a modest one elsewhere.
const batchSize = 100

// Open returns the embedder for a Gemini model's name, or for openai/NAME. Credentials and addresses come from the SDKs' variables.
func Open(ctx context.Context, name string) (memorybank.Embedder, error) {
	if model, ok := strings.CutPrefix(name, "openai/"); ok {
		options, err := openaiapi.Options("", "")
		if err != nil {
			return nil, err
		} else if model == "" {
			return nil, errors.New("openai/ must be followed by a model's name")
		}
		return OpenAI(model, options...), nil
	}
	client, err := gemini.NewClient(ctx, gemini.Config{})
	if err == nil {
		_, err = client.Model(name)
	}
	if err != nil {
		return nil, err
	}
	return Gemini(client.GenAI(), name), nil
}

// inBatches embeds texts a few requests at a time, and keeps their order.
func inBatches(ctx context.Context, texts []string, size int, embed func(context.Context, []string) ([][]float32, error)) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for start := 0; start < len(texts); start += size {
		group.Go(func() error {
			batch := texts[start:min(start+size, len(texts))]
			found, err := embed(ctx, batch)
			if err == nil && len(found) != len(batch) {
				return fmt.Errorf("got %d vectors for %d texts", len(found), len(batch))
			}
			copy(vectors[start:], found)
			return err
		})
	}
	return vectors, group.Wait()
}
