// Package oidc identifies end users by the ID tokens of an OpenID Connect issuer,
// such as Firebase Authentication or Identity Platform.
package oidc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"

	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/sessionstore"
)

// A Verifier checks bearer tokens. It asks the issuer for its keys on first use, so it adds nothing to a start.
type Verifier struct {
	issuer, audience string
	discovery        singleflight.Group
	tokens           atomic.Pointer[oidc.IDTokenVerifier]
}

// New returns a Verifier of the tokens that the issuer has made for the audience.
// For Firebase those are https://securetoken.google.com/PROJECT and PROJECT.
func New(issuer, audience string) (*Verifier, error) {
	u, err := url.Parse(issuer)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !local(u.Hostname())) {
		return nil, fmt.Errorf("the issuer %q must be an https URL", issuer)
	}
	if audience == "" {
		return nil, errors.New("the audience is empty")
	}
	return &Verifier{issuer: issuer, audience: audience}, nil
}

func local(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Authenticate is a functions.Authenticator. The token's subject is the user's id.
func (v *Verifier) Authenticate(r *http.Request) (functions.Caller, error) {
	scheme, raw, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return functions.Caller{}, errors.New("send an ID token as Authorization: Bearer TOKEN")
	}
	if err := v.Discover(r.Context()); err != nil {
		return functions.Caller{}, err
	}
	// The library's errors can quote the token, so only their kind is passed on.
	token, err := v.tokens.Load().Verify(r.Context(), strings.TrimSpace(raw))
	switch _, expired := errors.AsType[*oidc.TokenExpiredError](err); {
	case expired:
		return functions.Caller{}, errors.New("the token has expired")
	case err != nil && strings.Contains(err.Error(), "fetching keys"):
		return functions.Caller{}, fmt.Errorf("%w: the keys of %s could not be fetched", sessionstore.ErrUnavailable, v.issuer)
	case err != nil || token.Subject == "":
		return functions.Caller{}, fmt.Errorf("the token is not one that %s signed for a user of %s", v.issuer, v.audience)
	}
	return functions.Caller{User: token.Subject}, nil
}

// Discover reads the issuer's configuration, unless that has been done. A failure is not remembered.
func (v *Verifier) Discover(ctx context.Context) error {
	if v.tokens.Load() != nil {
		return nil
	}
	_, err, _ := v.discovery.Do("", func() (any, error) {
		ctx := oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: 10 * time.Second})
		provider, err := oidc.NewProvider(ctx, v.issuer)
		if err != nil {
			return nil, fmt.Errorf("%w: reading the configuration of %s: %w", sessionstore.ErrUnavailable, v.issuer, err)
		}
		v.tokens.Store(provider.Verifier(&oidc.Config{ClientID: v.audience}))
		return nil, nil
	})
	return err
}
