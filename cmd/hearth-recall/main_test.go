package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestRecallIsTheShareOfEvidenceFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.json")
	apitest.Equal(t, "write", os.WriteFile(path, []byte("\ufeff"+`[{"id": "c", "sessions": [
		{"timestamp": 1700000000, "turns": [{"id": "a", "speaker": "A", "text": "I keep bees"}]},
		{"timestamp": 1700090000, "turns": [{"id": "b", "speaker": "A", "text": "It rained"}]}],
		"questions": [{"question": "bees?", "evidence": ["a", "b"]}, {"question": "rain?", "evidence": ["b"]}]}]`), 0o600), nil)
	file, err := os.Open(path)
	apitest.Equal(t, "open", err, nil)
	defer file.Close()
	var out strings.Builder
	apitest.Equal(t, "run", command{Data: file}.run(t.Context(), &out), nil)
	apitest.Contains(t, "the output", out.String(), "recall@10: 75.0% of 2 questions")
}
