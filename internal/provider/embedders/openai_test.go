package embedders_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestAServersAnswerGivesVectorsOrItsCause(t *testing.T) {
	const key = "sk-secret-key"
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{"data":[{"index":1,"embedding":[2]},{"index":0,"embedding":[1,1e-3]}]}`, "[[1 0.001] [2]] <nil>"},
		{200, `{"data":[{"embedding":[1]},{"embedding":[2]}]}`, "[[1] [2]] <nil>"},
		{200, `{"data":[{"embedding":[1]}]}`, "got 1 vectors for 2 texts"},
		{200, `{"data":[{"embedding":"AACAPw=="},{"embedding":"AACAPw=="}]}`, "not a list of embeddings"},
		{200, `<html>`, "not a list of embeddings"},
		{404, `{"error":"no such model"}`, `404 Not Found: {"error":"no such model"}`},
		{401, `{"error":"wrong key sk-secret***"}`, "401 Unauthorized: check OPENAI_API_KEY"},
		{403, key + " is barred", "[OPENAI_API_KEY] is barred"},
		{403, strings.Repeat("x", 1990) + key, "403 Forbidden"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		t.Cleanup(server.Close)
		t.Setenv("OPENAI_BASE_URL", server.URL+"/v1")
		t.Setenv("OPENAI_API_KEY", key)
		embedder, err := embedders.Open(t.Context(), "openai/m")
		apitest.Equal(t, "Open", err, nil)

		got := fmt.Sprint(embedder.Embed(t.Context(), []string{"a", "b"}, false))
		apitest.Contains(t, c.body, got, c.want)
		apitest.Equal(t, "the key is in "+got, strings.Contains(got, "sk-secret"), false)
	}
}
