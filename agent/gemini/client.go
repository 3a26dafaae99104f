// Package gemini is an [agent.Model] for Gemini, by API key or on Vertex AI.
//
// It has run only against the stand-in in emulator/scripted, not against Google.
package gemini

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
)

// This file makes a Client, and the models on it.

// DefaultModel is the model that the empty name stands for.
const DefaultModel = "gemini-3.8-flash"

// A Client holds the credentials and connections that its models share.
type Client struct {
	sdk    *genai.Client
	vertex bool
	key    string
	retry  Retry
}

// New returns the named model on a client of its own. See [NewClient].
func New(ctx context.Context, name string, cfg Config) (*Model, error) {
	client, err := NewClient(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return client.Model(name)
}

// NewClient prepares a client without calling Gemini. With no key and no Vertex AI
// project it returns [ErrNoCredentials], and does not look for default credentials.
func NewClient(ctx context.Context, cfg Config) (*Client, error) {
	retry, err := cfg.Retry.withDefaults()
	if err != nil {
		return nil, err
	}
	config, err := cfg.resolve(ctx)
	if err != nil {
		return nil, err
	}
	config.HTTPClient = withExchanges(config.HTTPClient)
	sdk, err := genai.NewClient(ctx, config)
	if err != nil {
		// Keep only the reason. The rest of the SDK's error is the whole config, with the key.
		reason, _, _ := strings.Cut(err.Error(), " ClientConfig:")
		return nil, fmt.Errorf("gemini: %s", reason)
	}
	vertex := config.Backend == genai.BackendVertexAI
	return &Client{sdk: sdk, vertex: vertex, key: config.APIKey, retry: retry}, nil
}

// modelName matches ids and resource names. Nothing else is allowed, since the name becomes part of a URL's path.
var modelName = regexp.MustCompile(`^[\w@-]+([./:][\w@-]+)*$`)

// Model returns the named model, or DefaultModel for the empty name.
func (c *Client) Model(name string) (*Model, error) {
	name = cmp.Or(name, DefaultModel)
	if !modelName.MatchString(name) {
		return nil, fmt.Errorf("gemini: %q is not a model name such as %s", name, DefaultModel)
	}
	return &Model{client: c, name: name, backend: newBackend(c.vertex, name)}, nil
}

// Models finds models on this client.
func (c *Client) Models() agent.Models {
	return func(name string) (agent.Model, error) {
		model, err := c.Model(name)
		if err != nil {
			return nil, err
		}
		return model, nil
	}
}

// GenAI returns the SDK's client, for other calls such as embeddings. Those are
// not retried unless they set RetryOptions.
func (c *Client) GenAI() *genai.Client { return c.sdk }

// shortestKey is well below a real key's length. A placeholder such as "test" is
// no secret, and hiding it would garble messages.
const shortestKey = 12

// redact hides the key, which a server or proxy may quote back.
func (c *Client) redact(err error) error {
	if len(c.key) < shortestKey || !strings.Contains(err.Error(), c.key) {
		return err
	}
	redacted := strings.ReplaceAll(err.Error(), c.key, "[API key]")
	return errors.New(redacted)
}
