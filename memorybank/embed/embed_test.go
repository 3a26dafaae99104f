package embed_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/hearth/hearth/agent/gemini"
	"github.com/hearth/hearth/emulator/embeddings"
	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/embed"
)

type bearer struct{}

func (bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer test")
	return http.DefaultTransport.RoundTrip(r)
}

func TestEachTextGetsItsOwnVector(t *testing.T) {
	server := httptest.NewServer(embeddings.Handler())
	defer server.Close()
	t.Setenv("GOOGLE_GENAI_USE_VERTEXAI", "")
	t.Setenv("GOOGLE_API_KEY", "test")
	t.Setenv("GOOGLE_GEMINI_BASE_URL", server.URL)
	t.Setenv("OPENAI_BASE_URL", server.URL+"/v1")
	onVertex, err := gemini.NewClient(t.Context(), gemini.Config{Project: "demo", BaseURL: server.URL, HTTPClient: &http.Client{Transport: bearer{}}})
	apitest.Equal(t, "NewClient", err, nil)
	byKey, err := embed.Open(t.Context(), "gemini-embedding-001")
	apitest.Equal(t, "Open", err, nil)
	local, err := embed.Open(t.Context(), "openai/minilm")
	apitest.Equal(t, "Open", err, nil)

	withoutSDK, err := embedders.Open(t.Context(), "openai/minilm")
	apitest.Equal(t, "Open", err, nil)

	var texts []string
	for i := range 205 {
		texts = append(texts, fmt.Sprint("text ", i))
	}
	for embedder, dimensions := range map[*memorybank.Embedder]int{
		&byKey: 768, &local: 384, &withoutSDK: 384,
		new(embed.Gemini(onVertex.GenAI(), "gemini-embedding-001")): 768, new(embed.Gemini(onVertex.GenAI(), "text-embedding-005")): 768,
	} {
		vectors, err := (*embedder).Embed(t.Context(), texts, false)
		if err != nil {
			t.Fatalf("%s: %v", (*embedder).Name(), err)
		}
		for i, text := range texts {
			if !slices.Equal(vectors[i], embeddings.Vector(text, dimensions)) {
				t.Fatalf("%s: the vector of %q is wrong, and has %d dimensions", (*embedder).Name(), text, len(vectors[i]))
			}
		}
	}
}

func TestAMissingServerIsNamed(t *testing.T) {
	t.Setenv("OPENAI_BASE_URL", "")
	t.Setenv("OPENAI_API_KEY", "")
	_, err := embed.Open(t.Context(), "openai/minilm")
	apitest.Contains(t, "the error", fmt.Sprint(err), "OPENAI_BASE_URL")
}
