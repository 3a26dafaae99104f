package embedders

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"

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
	Index     number   `json:"index"`
	Embedding []number `json:"embedding"`
}

// A number may come in any form that OpenAI's SDK takes, such as 0.0, "0" or null.
type number float32

func (n *number) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	unquoted := bytes.Trim(data, `"`)
	value, err := strconv.ParseFloat(string(unquoted), 32)
	*n = number(value)
	return err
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

	// Read to the end, or the connection could not be used again.
	data, err := io.ReadAll(response.Body)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err() // A read gives the context's cause, which callers cannot recognise.
	}
	if err != nil {
		return nil, err
	}
	return decodeVectors(data)
}

// decodeVectors returns a reply's vectors, in the order of their texts.
func decodeVectors(data []byte) ([][]float32, error) {
	var reply openAIReply
	if err := json.Unmarshal(data, &reply); err != nil {
		// Leave out the decoder's error, which may quote the answer.
		return nil, errors.New("the server's answer is not a list of embeddings: check OPENAI_BASE_URL, which usually ends in /v1")
	}
	slices.SortStableFunc(reply.Data, func(a, b openAIVector) int { return cmp.Compare(a.Index, b.Index) })
	vectors := make([][]float32, len(reply.Data))
	for i, item := range reply.Data {
		vectors[i] = make([]float32, len(item.Embedding))
		for j, value := range item.Embedding {
			vectors[i][j] = float32(value)
		}
	}
	return vectors, nil
}
