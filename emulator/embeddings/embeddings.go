// Package embeddings is a stand-in for the embedding routes of Gemini, by API key
// and on Vertex AI, and of OpenAI. Its vectors are hashed words, so texts are close
// when they share words. It tests that requests are right, and says nothing about quality.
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

const (
	maxBodyBytes = 32 << 20
	// maxDimensions is also Gemini's default.
	maxDimensions    = 3072
	openAIDimensions = 384
	openAIBatchLimit = 2048
)

// Vector returns the stand-in's vector for a text, of length 1.
func Vector(text string, dimensions int) []float32 {
	vector := make([]float32, dimensions)
	vector[0] = 0.01 // A text with no words still has a direction.
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), isSeparator) {
		hash := fnv.New32a()
		_, _ = io.WriteString(hash, word) // Writing to a hash cannot fail.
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

// A request has the fields of every route's body.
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

// Handler serves the routes. It refuses an empty text, a batch past the service's limit,
// and on Gemini a request with no credentials.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		reply, err := answer(w, r)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			reply = map[string]any{
				"error": map[string]any{"code": http.StatusBadRequest, "status": "INVALID_ARGUMENT", "message": err.Error()},
			}
		}
		_ = json.NewEncoder(w).Encode(reply) // This fails only if the client has gone.
	})
}

func answer(w http.ResponseWriter, r *http.Request) (any, error) {
	var in request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&in); err != nil {
		return nil, err
	}
	if strings.HasSuffix(r.URL.Path, "/embeddings") {
		return in.answerAsOpenAI()
	}
	return in.answerAsGemini(r)
}

func (in request) answerAsOpenAI() (any, error) {
	vectors, err := embed(in.Input, openAIDimensions, openAIBatchLimit)
	if err != nil {
		return nil, err
	}
	// List the vectors backwards, so that a client must order them by index.
	var data []map[string]any
	for i, vector := range slices.Backward(vectors) {
		data = append(data, map[string]any{"object": "embedding", "index": i, "embedding": vector.Values})
	}
	return map[string]any{"object": "list", "model": in.Model, "data": data}, nil
}

func (in request) answerAsGemini(r *http.Request) (any, error) {
	if r.Header.Get("X-Goog-Api-Key") == "" && r.Header.Get("Authorization") == "" {
		return nil, errors.New("the request has no API key or bearer token")
	}
	texts, dimensions := in.geminiTexts()
	vectors, err := embed(texts, dimensions, geminiBatchLimit(r.URL.Path))
	if err != nil {
		return nil, err
	}
	_, method, _ := strings.Cut(r.URL.Path, ":")
	switch method {
	case "embedContent":
		return map[string]values{"embedding": vectors[0]}, nil
	case "batchEmbedContents":
		return map[string][]values{"embeddings": vectors}, nil
	case "predict":
		var predictions []map[string]values
		for _, vector := range vectors {
			predictions = append(predictions, map[string]values{"embeddings": vector})
		}
		return map[string]any{"predictions": predictions}, nil
	}
	return nil, errors.New("no such method")
}

// geminiTexts returns the texts to embed and the size of their vectors, from whichever fields the route uses.
func (in request) geminiTexts() (texts []string, dimensions int) {
	dimensions = in.Parameters.OutputDimensionality
	for _, instance := range in.Instances {
		texts = append(texts, instance.Content)
	}
	inputs := in.Requests
	if len(in.Content.Parts) > 0 {
		inputs = append(inputs, in.geminiInput)
	}
	for _, input := range inputs {
		event := sessionstore.Event{Content: &input.Content}
		texts = append(texts, event.Text())
		dimensions = cmp.Or(input.OutputDimensionality, input.EmbedContentConfig.OutputDimensionality)
	}
	return texts, cmp.Or(dimensions, maxDimensions)
}

// geminiBatchLimit returns the most texts that one request to a path may hold.
func geminiBatchLimit(path string) int {
	onVertex := strings.Contains(path, "/publishers/")
	switch {
	case !onVertex:
		return 100
	case strings.Contains(path, "gemini-embedding-001"):
		return 1
	default:
		return 250
	}
}

func embed(texts []string, dimensions, limit int) ([]values, error) {
	validTexts := len(texts) >= 1 && len(texts) <= limit && !slices.Contains(texts, "")
	validDimensions := dimensions >= 1 && dimensions <= maxDimensions
	if !validTexts || !validDimensions {
		return nil, fmt.Errorf("want 1 to %d texts, none of them empty, and 1 to %d dimensions", limit, maxDimensions)
	}
	var vectors []values
	for _, text := range texts {
		vectors = append(vectors, values{Values: Vector(text, dimensions)})
	}
	return vectors, nil
}
