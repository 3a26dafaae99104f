// Package embed has embedders for Hearth's own memory bank: Gemini's, and any OpenAI-compatible server's.
package embed

import (
	"context"

	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/internal/provider/openaiapi"
	"github.com/hearth/hearth/internal/provider/openaisdk"
	"github.com/hearth/hearth/memorybank"
)

// Open returns the embedder for a Gemini model's name, or for openai/NAME.
// Credentials and addresses come from the SDKs' environment variables.
func Open(ctx context.Context, name string) (memorybank.Embedder, error) {
	throughSDK := func(server openaiapi.Server) openaiapi.Post {
		return openaisdk.Embeddings(openaisdk.Options(server))
	}
	return embedders.OpenWith(ctx, name, throughSDK)
}

// Gemini returns an embedder on a model such as gemini-embedding-001.
func Gemini(client *genai.Client, model string) memorybank.Embedder {
	return embedders.Gemini(client, model)
}

// OpenAI returns an embedder on an OpenAI-compatible server. The options give its address and key.
func OpenAI(model string, options ...option.RequestOption) memorybank.Embedder {
	return embedders.OpenAI(model, openaisdk.Embeddings(options))
}
