// Package embeddings is a stand-in for the embedding routes of Gemini, by API key
// and on Vertex AI, and of OpenAI. Its vectors are hashed words, so texts lie close
// when they share words: it shows the plumbing at work, and says nothing of quality.
package embeddings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/genai"

	"github.com/hearth/hearth/sessionstore"
)

// Vector returns the stand-in's vector for a text, of length 1.
func Vector(text string, dimensions int) []float32 {
	vector := make([]float32, dimensions)
	vector[0] = 0.01 // A text with no words still has a direction.
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
		hash := fnv.New32a()
		_, _ = io.WriteString(hash, word) // A hash takes any write.
		vector[hash.Sum32()%uint32(dimensions)] = 1
	}
	var sum float32
	for _, x := range vector {
		sum += x * x
	}
	for i := range vector {
		vector[i] /= float32(math.Sqrt(float64(sum)))
	}
	return vector
}

type geminiInput struct {
	Content              genai.Content
	OutputDimensionality int
	EmbedContentConfig   struct{ OutputDimensionality int }
}

type request struct {
	geminiInput
	Requests   []geminiInput
	Instances  []struct{ Content string }
	Parameters struct{ OutputDimensionality int }
	Model      string
	Input      []string
}

type values struct {
	Values []float32 `json:"values"`
}

// Handler serves the routes. It refuses an empty text, a batch past the service's limit, and on Gemini a request with no credentials.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in request
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 32<<20)).Decode(&in)
		var out any
		if err == nil {
			out, err = in.answer(r)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			out = map[string]any{"error": map[string]any{"code": http.StatusBadRequest, "status": "INVALID_ARGUMENT", "message": err.Error()}}
		}
		_ = json.NewEncoder(w).Encode(out) // It fails only if the client has gone.
	})
}

func (in request) answer(r *http.Request) (any, error) {
	if strings.HasSuffix(r.URL.Path, "/embeddings") {
		vectors, err := embed(in.Input, 384, 2048)
		var data []map[string]any
		for i, v := range slices.Backward(vectors) { // Only the index gives the order.
			data = append(data, map[string]any{"object": "embedding", "index": i, "embedding": v.Values})
		}
		return map[string]any{"object": "list", "model": in.Model, "data": data}, err
	}
	if r.Header.Get("X-Goog-Api-Key") == "" && r.Header.Get("Authorization") == "" {
		return nil, errors.New("the request has no API key or bearer token")
	}
	var texts []string
	dimensions, limit := in.Parameters.OutputDimensionality, 100
	if strings.Contains(r.URL.Path, "/publishers/") {
		if limit = 250; strings.Contains(r.URL.Path, "gemini-embedding-001") {
			limit = 1
		}
	}
	for _, instance := range in.Instances {
		texts = append(texts, instance.Content)
	}
	if len(in.Content.Parts) > 0 {
		in.Requests = append(in.Requests, in.geminiInput)
	}
	for _, input := range in.Requests {
		texts = append(texts, (&sessionstore.Event{Content: &input.Content}).Text())
		dimensions = cmp.Or(input.OutputDimensionality, input.EmbedContentConfig.OutputDimensionality)
	}
	vectors, err := embed(texts, cmp.Or(dimensions, 3072), limit)
	if err != nil {
		return nil, err
	}
	switch _, method, _ := strings.Cut(r.URL.Path, ":"); method {
	case "embedContent":
		return map[string]values{"embedding": vectors[0]}, nil
	case "batchEmbedContents":
		return map[string][]values{"embeddings": vectors}, nil
	case "predict":
		var predictions []map[string]values
		for _, v := range vectors {
			predictions = append(predictions, map[string]values{"embeddings": v})
		}
		return map[string]any{"predictions": predictions}, nil
	}
	return nil, errors.New("no such method")
}

func embed(texts []string, dimensions, limit int) (vectors []values, err error) {
	if len(texts) == 0 || len(texts) > limit || slices.Contains(texts, "") || dimensions < 1 || dimensions > 3072 {
		return nil, fmt.Errorf("want 1 to %d texts, none of them empty, and 1 to 3072 dimensions", limit)
	}
	for _, text := range texts {
		vectors = append(vectors, values{Vector(text, dimensions)})
	}
	return vectors, nil
}
