package webhook

// This file checks the URL and the secrets. Its errors quote neither, since a URL may hold a password or a token too.

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// The form of a secret, as Standard Webhooks gives it.
const (
	secretPrefix = "whsec_"
	minKeyBytes  = 24
	maxKeyBytes  = 64
)

const howToMakeASecret = `make one with: echo "whsec_$(openssl rand -base64 32)"`

func checkURL(text string) error {
	parsed, err := url.Parse(text)
	if err != nil {
		return errors.New("the webhook's URL is malformed")
	}
	if parsed.Scheme != "https" && parsed.Scheme != "http" {
		return errors.New("the webhook's URL must start with https:// or http://")
	}
	if parsed.Hostname() == "" {
		return errors.New("the webhook's URL names no host")
	}
	return nil
}

// newSigners returns a signer for each secret of a list that spaces, line breaks or commas separate.
func newSigners(list string) ([]*standardwebhooks.Webhook, error) {
	secrets := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(secrets) == 0 {
		return nil, errors.New("the webhook has no secret; " + howToMakeASecret)
	}
	var signers []*standardwebhooks.Webhook
	for i, secret := range secrets {
		name := "the webhook's secret"
		if len(secrets) > 1 {
			name = fmt.Sprintf("the webhook's secret %d of %d", i+1, len(secrets))
		}
		signer, err := newSigner(secret)
		if err != nil {
			return nil, fmt.Errorf("%s %w; %s", name, err, howToMakeASecret)
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	encoded, ok := strings.CutPrefix(secret, secretPrefix)
	if !ok {
		return nil, errors.New("does not start with " + secretPrefix)
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, errors.New("is not base64 after " + secretPrefix)
	}
	if len(key) < minKeyBytes || len(key) > maxKeyBytes {
		return nil, fmt.Errorf("has %d bytes, and needs %d to %d", len(key), minKeyBytes, maxKeyBytes)
	}
	return standardwebhooks.NewWebhookRaw(key)
}
