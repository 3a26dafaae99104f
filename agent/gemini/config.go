package gemini

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"google.golang.org/genai"
)

// This file turns a Config and the environment into the SDK's settings: the backend, the credentials and the HTTP client.

// ErrNoCredentials means that neither the Config nor the environment gives access to Gemini.
var ErrNoCredentials = errors.New("no Gemini credentials: set GOOGLE_API_KEY, " +
	"or for Vertex AI set GOOGLE_GENAI_USE_VERTEXAI=true and GOOGLE_CLOUD_PROJECT")

// idleConnections is how many connections are kept for reuse. It covers
// Cloud Run's default of 80 concurrent requests, where Go would keep only 2.
const idleConnections = 128

// Config says how to reach Gemini. The zero Config takes everything from the
// SDK's environment variables, and also knows GOOGLE_GENAI_API_KEY.
type Config struct {
	// APIKey selects the Developer API, unless a field below selects Vertex AI.
	APIKey string
	// Vertex selects Vertex AI, as does any of Project, Location and Credentials.
	Vertex  bool
	Project string
	// Location defaults to GOOGLE_CLOUD_LOCATION, GOOGLE_CLOUD_REGION, then "global".
	Location string
	// Credentials default to Application Default Credentials.
	Credentials *auth.Credentials

	// BaseURL replaces Google's endpoint.
	BaseURL string
	// HTTPClient sends the requests. On Vertex AI, without APIKey or Credentials,
	// it must authenticate them itself.
	HTTPClient *http.Client
	Retry      Retry
}

// Retry says how temporary failures are retried. Each pause is twice the last, with some jitter.
type Retry struct {
	// Attempts counts the first one too. The default is 5.
	Attempts int
	// InitialDelay and MaxDelay default to 500 ms and 8 s.
	InitialDelay time.Duration
	MaxDelay     time.Duration
	// MaxWait bounds the waits that Gemini itself asks for, added up over one call.
	// The default is a minute. A longer wait fails the call at once, with ModelError.RetryAfter.
	MaxWait time.Duration
}

func (r Retry) withDefaults() (Retry, error) {
	if r.Attempts < 0 || r.InitialDelay < 0 || r.MaxDelay < 0 || r.MaxWait < 0 {
		return r, fmt.Errorf("gemini: retry settings must not be negative: %+v", r)
	}
	r.Attempts = cmp.Or(r.Attempts, 5)
	r.MaxDelay = cmp.Or(r.MaxDelay, max(8*time.Second, r.InitialDelay))
	r.InitialDelay = cmp.Or(r.InitialDelay, 500*time.Millisecond)
	r.InitialDelay = min(r.InitialDelay, r.MaxDelay)
	r.MaxWait = cmp.Or(r.MaxWait, time.Minute)
	return r, nil
}

// resolve returns the SDK's config, with every choice made. Left to choose for itself,
// the SDK drops the project when it has a base URL, and prints the key in its errors.
func (c Config) resolve(ctx context.Context) (*genai.ClientConfig, error) {
	c.APIKey = strings.TrimSpace(c.APIKey)
	sdk := &genai.ClientConfig{Backend: genai.BackendGeminiAPI, APIKey: c.APIKey, HTTPClient: c.HTTPClient}
	baseURLVariable := "GOOGLE_GEMINI_BASE_URL"
	if c.selectsVertex() {
		sdk.Backend = genai.BackendVertexAI
		sdk.Project = c.vertexProject()
		baseURLVariable = "GOOGLE_VERTEX_BASE_URL"
	}
	if err := c.setLocationOrKey(sdk); err != nil {
		return nil, err
	}

	baseURL := cmp.Or(c.BaseURL, env(baseURLVariable))
	if baseURL != "" && !isHTTPURL(baseURL) {
		return nil, fmt.Errorf("gemini: the base URL (BaseURL or %s) must look like https://HOST", baseURLVariable)
	}
	sdk.HTTPOptions.BaseURL = baseURL

	if sdk.HTTPClient == nil {
		sdk.HTTPClient = pooledClient()
	}
	// A caller who gives an HTTP client, but no key or credentials, authenticates the requests in that client.
	needsDefaultCredentials := sdk.APIKey == "" && c.HTTPClient == nil
	if c.Credentials != nil || needsDefaultCredentials {
		if err := authorize(ctx, sdk, c.Credentials); err != nil {
			return nil, err
		}
	}
	return sdk, nil
}

// selectsVertex reports whether to use Vertex AI. The environment decides only if no field of the Config does.
func (c Config) selectsVertex() bool {
	hasVertexField := c.Vertex || c.Project != "" || c.Location != "" || c.Credentials != nil
	if hasVertexField {
		return true
	}
	return c.APIKey == "" && vertexInEnv()
}

// vertexProject returns the project on Vertex AI, or "". A Config with a key takes none from the environment.
func (c Config) vertexProject() string {
	if c.APIKey != "" {
		return c.Project
	}
	return cmp.Or(c.Project, env("GOOGLE_CLOUD_PROJECT"))
}

// setLocationOrKey gives the SDK a location if it has a project. Without a project it must have a key.
func (c Config) setLocationOrKey(sdk *genai.ClientConfig) error {
	if sdk.Project != "" {
		sdk.Location = cmp.Or(c.Location, env("GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_REGION"), "global")
		return nil
	}
	if c.Credentials != nil || c.Location != "" {
		return errors.New("gemini: Location and Credentials need a project: set Project or GOOGLE_CLOUD_PROJECT")
	}
	sdk.APIKey = cmp.Or(c.APIKey, env("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENAI_API_KEY"))
	if sdk.APIKey == "" {
		return ErrNoCredentials
	}
	return nil
}

// authorize makes the SDK's HTTP client send tokens. They come from the given credentials, or else from the default ones.
func authorize(ctx context.Context, sdk *genai.ClientConfig, given *auth.Credentials) error {
	sdk.Credentials = given
	if given == nil {
		detected, err := credentials.DetectDefault(&credentials.DetectOptions{
			Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"},
		})
		if err != nil {
			return fmt.Errorf("%w; Vertex AI also needs Application Default Credentials: %w", ErrNoCredentials, err)
		}
		sdk.Credentials = detected
	}

	quotaProject, err := sdk.Credentials.QuotaProjectID(ctx)
	if err != nil {
		return fmt.Errorf("gemini: find the quota project: %w", err)
	}
	if quotaProject != "" {
		sdk.HTTPOptions.Headers = http.Header{"X-Goog-User-Project": {quotaProject}}
	}

	// Change a copy of the client, which may be the caller's.
	client := *sdk.HTTPClient
	sdk.HTTPClient = &client
	return httptransport.AddAuthorizationMiddleware(&client, sdk.Credentials)
}

// pooledClient returns a client that keeps enough connections open for many requests at once.
func pooledClient() *http.Client {
	transport, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		// The program has installed a transport of its own.
		return &http.Client{}
	}
	transport = transport.Clone()
	transport.MaxIdleConns = idleConnections
	transport.MaxIdleConnsPerHost = idleConnections
	return &http.Client{Transport: transport}
}

func isHTTPURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}

func vertexInEnv() bool {
	value := env("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")
	return value == "1" || strings.EqualFold(value, "true")
}

// env returns the value of the first variable that has one. It trims white space, since secrets often end in a newline.
func env(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}
