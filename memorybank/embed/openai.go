package embed

import (
	"cmp"
	"context"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/hearth/hearth/memorybank"
)

type openAIEmbedder struct {
	service openai.EmbeddingService
	model   string
}

// OpenAI returns an embedder on an OpenAI-compatible server. The options give its address and key.
func OpenAI(model string, options ...option.RequestOption) memorybank.Embedder {
	return openAIEmbedder{service: openai.NewEmbeddingService(options...), model: model}
}

func (e openAIEmbedder) Name() string { return "openai/" + e.model }

func (e openAIEmbedder) Embed(ctx context.Context, texts []string, _ bool) ([][]float32, error) {
	return inBatches(ctx, texts, batchSize, func(ctx context.Context, texts []string) ([][]float32, error) {
		response, err := e.service.New(ctx, openai.EmbeddingNewParams{
			Model:          e.model,
			Input:          openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: texts},
			EncodingFormat: openai.EmbeddingNewParamsEncodingFormatFloat,
		})
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(response.Data, func(a, b openai.Embedding) int { return cmp.Compare(a.Index, b.Index) })
		vectors := make([][]float32, len(response.Data))
		for i, item := range response.Data {
			for _, x := range item.Embedding {
				vectors[i] = append(vectors[i], float32(x))
			}
		}
		return vectors, nil
	})
}
