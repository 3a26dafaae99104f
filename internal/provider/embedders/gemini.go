package embedders

import (
	"context"

	"google.golang.org/genai"

	"github.com/hearth/hearth/memorybank"
)

// dimensions is below Gemini's default, which is more than Firestore can index.
const dimensions int32 = 768

type geminiEmbedder struct {
	client *genai.Client
	model  string
}

// Gemini returns an embedder on a model such as gemini-embedding-001.
func Gemini(client *genai.Client, model string) memorybank.Embedder {
	return geminiEmbedder{client: client, model: model}
}

func (e geminiEmbedder) Name() string { return e.model }

func (e geminiEmbedder) Embed(ctx context.Context, texts []string, query bool) ([][]float32, error) {
	size := batchSize
	if e.client.ClientConfig().Backend == genai.BackendVertexAI {
		size = 1 // On Vertex AI, some models accept only one text in a request.
	}
	task := "RETRIEVAL_DOCUMENT"
	if query {
		task = "RETRIEVAL_QUERY"
	}
	return inBatches(ctx, texts, size, func(ctx context.Context, texts []string) (vectors [][]float32, err error) {
		var contents []*genai.Content
		for _, text := range texts {
			contents = append(contents, genai.NewContentFromText(text, genai.RoleUser))
		}
		response, err := e.client.Models.EmbedContent(ctx, e.model, contents, &genai.EmbedContentConfig{
			TaskType:             task,
			OutputDimensionality: new(dimensions),
			HTTPOptions:          &genai.HTTPOptions{RetryOptions: &genai.HTTPRetryOptions{Attempts: new(int32(3))}},
		})
		if err != nil {
			return nil, err
		}
		for _, embedding := range response.Embeddings {
			vectors = append(vectors, embedding.Values)
		}
		return vectors, nil
	})
}
