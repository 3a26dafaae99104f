package oidc_test

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/testkit/issuertest"
	"github.com/hearth/hearth/server/oidc"
	"github.com/hearth/hearth/sessionstore"
)

func verifier(t *testing.T, issuer *issuertest.Issuer) (*oidc.Verifier, func(string) (functions.Caller, error)) {
	v, err := oidc.New(issuer.URL, issuertest.Audience)
	if err != nil {
		t.Fatal(err)
	}
	return v, func(header string) (functions.Caller, error) {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Authorization", header)
		return v.Authenticate(request)
	}
}

func TestOnlyAGoodTokenNamesAUser(t *testing.T) {
	issuer := issuertest.Start(t)
	_, authenticate := verifier(t, issuer)
	good := issuer.Bearer("u1", nil)
	if caller, err := authenticate(good); err != nil || caller != (functions.Caller{User: "u1"}) {
		t.Errorf("a good token gave %+v, %v", caller, err)
	}
	claims := strings.Split(good, ".")[1]
	for name, header := range map[string]string{
		"no token":         "",
		"another scheme":   "Basic dTE6",
		"not a token":      "Bearer junk",
		"expired":          issuer.Bearer("u1", map[string]any{"exp": time.Now().Add(-time.Minute).Unix()}),
		"no expiry":        issuer.Bearer("u1", map[string]any{"exp": 0}),
		"another audience": issuer.Bearer("u1", map[string]any{"aud": "other"}),
		"another issuer":   issuer.Bearer("u1", map[string]any{"iss": "https://other.example"}),
		"another key":      issuertest.Start(t).Bearer("u1", map[string]any{"iss": issuer.URL}),
		"no subject":       issuer.Bearer("", nil),
		"unsigned":         "Bearer " + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + claims + ".",
	} {
		caller, err := authenticate(header)
		if err == nil || errors.Is(err, sessionstore.ErrUnavailable) || caller != (functions.Caller{}) || strings.Contains(err.Error(), claims) {
			t.Errorf("%s gave %+v, %v", name, caller, err)
		}
	}
}

func TestAnIssuerThatIsDownIsNotABadToken(t *testing.T) {
	issuer := issuertest.Start(t)
	v, authenticate := verifier(t, issuer)
	for _, step := range []string{"discovery", "keys"} {
		issuer.Down.Store(true)
		if _, err := authenticate(issuer.Bearer("u1", nil)); !errors.Is(err, sessionstore.ErrUnavailable) {
			t.Errorf("with no %s: %v", step, err)
		}
		issuer.Down.Store(false)
		if err := v.Discover(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := authenticate(issuer.Bearer("u1", nil)); err != nil {
		t.Errorf("once it is back: %v", err)
	}
}

func TestKeysComeOverTLSOrLoopback(t *testing.T) {
	for _, issuer := range []string{"", "issuer.example", "http://issuer.example"} {
		if _, err := oidc.New(issuer, "demo"); err == nil {
			t.Errorf("%q was accepted", issuer)
		}
	}
}
