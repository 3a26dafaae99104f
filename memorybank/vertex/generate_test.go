package vertex

// This file tests the REST call as it is made with no stand-in's address.

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestTheRESTCallFollowsTheClientsOptions(t *testing.T) {
	for name, c := range map[string]struct {
		status          int
		body, operation string
		code            codes.Code
	}{
		"accepted":       {200, `{"name":"op"}`, "op", codes.OK},
		"refused":        {400, `{"error":{"code":400,"status":"FAILED_PRECONDITION"}}`, "", codes.FailedPrecondition},
		"a proxy's page": {503, `<html>`, "", codes.Unavailable},
		"cut short":      {200, `{"na`, "", codes.Unknown},
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		defer server.Close()
		options := []option.ClientOption{option.WithEndpoint(server.Listener.Addr().String()), option.WithHTTPClient(server.Client())}
		g, err := newGenerator(t.Context(), Config{ClientOptions: options}, "127.0.0.1:1")
		apitest.Equal(t, "newGenerator", err, nil)
		operation, err := g.generate(t.Context(), &vertexpb.GenerateMemoriesRequest{Parent: "engine"})
		apitest.Equal(t, name, operation, c.operation)
		apitest.Equal(t, name, status.Code(err), c.code)
	}
}

func TestTheRESTCallGoesToTheRegionsHost(t *testing.T) {
	const host = "europe-west4-aiplatform.googleapis.com"
	g, err := newGenerator(t.Context(), Config{ClientOptions: []option.ClientOption{option.WithoutAuthentication()}}, host)
	apitest.Equal(t, "newGenerator", err, nil)
	apitest.Equal(t, "origin", g.origin, "https://"+host)
}

// A caller may bound the time that opening takes. A user's token is fetched later, and again each hour.
func TestTheRESTCallSignsInAfterItsOpeningContextEnds(t *testing.T) {
	var signedIn atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signedIn.Store(r.Header.Get("Authorization") == "Bearer fresh")
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"fresh","expires_in":3600,"name":"op"}`)
	}))
	defer server.Close()
	user := fmt.Appendf(nil, `{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":"r","token_uri":%q}`, server.URL)
	file := filepath.Join(t.TempDir(), "user.json")
	apitest.Equal(t, "write", os.WriteFile(file, user, 0o600), nil)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)

	opening, cancel := context.WithCancel(t.Context())
	g, err := newGenerator(opening, Config{}, server.Listener.Addr().String())
	apitest.Equal(t, "newGenerator", err, nil)
	cancel()
	g.origin = server.URL
	_, err = g.generate(t.Context(), &vertexpb.GenerateMemoriesRequest{Parent: "engine"})
	apitest.Equal(t, "generate", err, nil)
	apitest.Equal(t, "the call had the token", signedIn.Load(), true)
}
