// Package openaiapi says how to reach an OpenAI-compatible server.
package openaiapi

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"strings"
)

// Prefix starts the name of a model on such a server, in YAML and in flags.
const Prefix = "openai/"

// A Server is an address, and a key if it needs one.
type Server struct {
	BaseURL *url.URL
	Key     string
}

var errBaseURL = errors.New("OPENAI_BASE_URL must look like http://HOST:PORT/v1")

// Find checks an address and a key. An empty address is read from OPENAI_BASE_URL, and an empty key from OPENAI_API_KEY.
func Find(baseURL, key string) (Server, error) {
	baseURL = strings.TrimSpace(cmp.Or(baseURL, os.Getenv("OPENAI_BASE_URL")))
	key = strings.TrimSpace(cmp.Or(key, os.Getenv("OPENAI_API_KEY")))
	if baseURL == "" && key == "" {
		return Server{}, errors.New("openai/ models need OPENAI_BASE_URL, such as http://127.0.0.1:11434/v1, or OPENAI_API_KEY")
	}
	parsed, err := url.Parse(cmp.Or(baseURL, "https://api.openai.com/v1"))
	if err != nil {
		return Server{}, errBaseURL
	}
	isHTTP := parsed.Scheme == "http" || parsed.Scheme == "https"
	if !isHTTP || parsed.Host == "" {
		return Server{}, errBaseURL
	}
	return Server{BaseURL: parsed, Key: key}, nil
}
