package embedders_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hearth/hearth/internal/provider/embedders"
	"github.com/hearth/hearth/internal/provider/openaiapi"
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
		{200, `{"data":[{"index":1.0,"embedding":["2"]},{"index":"0","embedding":[1]}]}`, "[[1] [2]] <nil>"},
		{200, `{"data":[{"embedding":["` + key + `"]}]}`, "not a list of embeddings"},
		{200, `{"data":[{"index":null,"embedding":[1]},{"embedding":[2]}]}`, "[[1] [2]] <nil>"},
		{200, `{"data":[{"embedding":[1e39]},{"embedding":[2]}]}`, "not a list of embeddings"},
		{401, `{"error":"wrong key sk-secret***"}`, "401 Unauthorized"},
		{422, `{"detail":[{"msg":"too long","input":["private"]}]}`, "422 Unprocessable Entity"},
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

		got := fmt.Sprint(embedder.Embed(t.Context(), []string{"private", "b"}, false))
		apitest.Contains(t, c.body, got, c.want)
		apitest.Equal(t, "the key is in "+got, strings.Contains(got, "sk-secret"), false)
		apitest.Equal(t, "the text is in "+got, strings.Contains(got, "private"), false)
	}
}

func TestAConnectionIsUsedAgainThoughAReplyEndsLateOrIsAnError(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1)%2 == 1 {
			w.Header().Set("Retry-After-Ms", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{"data":[{"embedding":[1]}]}`)
		w.(http.Flusher).Flush()
		time.Sleep(10 * time.Millisecond)
	}))
	var connections atomic.Int32
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	t.Setenv("OPENAI_BASE_URL", server.URL)
	embedder, err := embedders.Open(t.Context(), "openai/m")
	apitest.Equal(t, "Open", err, nil)

	for range 5 {
		_, err := embedder.Embed(t.Context(), []string{"a"}, true)
		apitest.Equal(t, "Embed", err, nil)
	}
	apitest.Equal(t, "connections", connections.Load(), 1)
}

func TestACancelWithinAReplyIsReportedAsOne(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	post := func(context.Context, []byte, openaiapi.Watch) (*http.Response, error) {
		cause := errors.New("the caller's own cause")
		cancel(cause)
		return &http.Response{Body: io.NopCloser(iotest.ErrReader(cause))}, nil // As net/http's body does.
	}
	_, err := embedders.OpenAI("m", post).Embed(ctx, []string{"a"}, true)
	apitest.Equal(t, "the error", err, context.Canceled)
}
