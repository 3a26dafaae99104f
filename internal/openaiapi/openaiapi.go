// Package openaiapi says how to reach an OpenAI-compatible server.
package openaiapi

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/openai/openai-go/v3/option"
)

// Options returns the SDK's options for an address and a key. Either, if empty, comes from the SDK's variable.
func Options(baseURL, key string) ([]option.RequestOption, error) {
	baseURL = strings.TrimSpace(cmp.Or(baseURL, os.Getenv("OPENAI_BASE_URL")))
	key = strings.TrimSpace(cmp.Or(key, os.Getenv("OPENAI_API_KEY")))
	if baseURL == "" && key == "" {
		return nil, errors.New("openai/ models need OPENAI_BASE_URL, such as http://127.0.0.1:11434/v1, or OPENAI_API_KEY")
	}
	baseURL = cmp.Or(baseURL, "https://api.openai.com/v1")
	if parsed, err := url.Parse(baseURL); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("OPENAI_BASE_URL must look like http://HOST:PORT/v1")
	}
	options := []option.RequestOption{option.WithBaseURL(baseURL)}
	if key != "" {
		options = append(options, option.WithAPIKey(key))
	}
	return options, nil
}
