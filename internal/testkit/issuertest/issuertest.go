// Package issuertest is an OpenID Connect issuer for tests.
package issuertest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
)

// Audience is whom its tokens are for.
const Audience = "demo"

// An Issuer serves its configuration and keys on loopback.
type Issuer struct {
	URL string
	// Down makes it answer 503.
	Down atomic.Bool

	key *rsa.PrivateKey
}

// Start returns an Issuer that stops when the test ends.
func Start(t testing.TB) *Issuer {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	issuer := &Issuer{key: key}
	keys := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if issuer.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		keys.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	issuer.URL = server.URL
	keys.SetIssuer(server.URL)
	return issuer
}

// Bearer returns an Authorization header for the user, with some claims replaced.
func (i *Issuer) Bearer(user string, replace map[string]any) string {
	claims := map[string]any{"iss": i.URL, "aud": Audience, "sub": user, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, replace)
	data, _ := json.Marshal(claims) // Tests give it plain values.
	return "Bearer " + oidctest.SignIDToken(i.key, "k", oidc.RS256, string(data))
}
