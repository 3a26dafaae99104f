package embedders

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/memorybank"
)

type openAIEmbedder struct {
	post  openaiapi.Post
	model string
}

// OpenAI returns an embedder on an OpenAI-compatible server. post must reach the server's embeddings.
func OpenAI(model string, post openaiapi.Post) memorybank.Embedder {
	return openAIEmbedder{post: post, model: model}
}

func (e openAIEmbedder) Name() string { return openaiapi.Prefix + e.model }

func (e openAIEmbedder) Embed(ctx context.Context, texts []string, _ bool) ([][]float32, error) {
	return inBatches(ctx, texts, batchSize, e.embedBatch)
}

type openAIRequest struct {
	Input          []string `json:"input"`
	Model          string   `json:"model"`
	EncodingFormat string   `json:"encoding_format"`
}

type openAIReply struct {
	Data []openAIVector `json:"data"`
}

type openAIVector struct {
	Index     int       `json:"index"`
	Embedding []float32 `json:"embedding"`
}

func (e openAIEmbedder) embedBatch(ctx context.Context, texts []string) ([][]float32, error) {
	body, err := jsonx.Marshal(openAIRequest{Input: texts, Model: e.model, EncodingFormat: "float"})
	if err != nil {
		return nil, err
	}
	response, err := e.post(ctx, body, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	var reply openAIReply
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return nil, fmt.Errorf("the server's answer is not a list of embeddings: %w", err)
	}
	slices.SortStableFunc(reply.Data, func(a, b openAIVector) int { return cmp.Compare(a.Index, b.Index) })
	var vectors [][]float32
	for _, item := range reply.Data {
		vectors = append(vectors, item.Embedding)
	}
	return vectors, nil
}
