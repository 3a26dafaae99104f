// Package openaisdk sends requests through OpenAI's SDK, for the public packages that accept its options.
//
// The SDK sets up the types of OpenAI's whole API as a program starts. So Hearth's own
// binaries, which have no options to give it, use [openaiapi.Endpoint] instead.
package openaisdk

import (
	"context"
	"net/http"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/hearth/hearth/internal/provider/openaiapi"
)

// Options returns the SDK's options for a server.
func Options(server openaiapi.Server) []option.RequestOption {
	options := []option.RequestOption{option.WithBaseURL(server.BaseURL.String())}
	if server.Key != "" {
		options = append(options, option.WithAPIKey(server.Key))
	}
	return options
}

// Chats returns a Post to the chat completions of the server that the options name.
func Chats(options []option.RequestOption) openaiapi.Post {
	return func(ctx context.Context, body []byte, watch openaiapi.Watch) (*http.Response, error) {
		var response *http.Response
		service := openai.NewChatCompletionService(optionsOfCall(options, body, watch, &response)...)
		_, err := service.New(ctx, openai.ChatCompletionNewParams{})
		return response, err
	}
}

// Embeddings returns a Post to the embeddings of the server that the options name.
func Embeddings(options []option.RequestOption) openaiapi.Post {
	return func(ctx context.Context, body []byte, watch openaiapi.Watch) (*http.Response, error) {
		var response *http.Response
		service := openai.NewEmbeddingService(optionsOfCall(options, body, watch, &response)...)
		_, err := service.New(ctx, openai.EmbeddingNewParams{})
		return response, err
	}
}

func optionsOfCall(given []option.RequestOption, body []byte, watch openaiapi.Watch, into **http.Response) []option.RequestOption {
	// Give the body as an option, because the SDK would copy one that came as parameters.
	// That option goes first, so that the caller's options may amend the body.
	first := []option.RequestOption{option.WithRequestBody("application/json", body)}
	last := []option.RequestOption{option.WithResponseBodyInto(into)}
	if watch != nil {
		last = append(last, option.WithMiddleware(watch))
	}
	return slices.Concat(first, given, last)
}
