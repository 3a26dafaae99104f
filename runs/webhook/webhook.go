// Package webhook posts the news of runs and approvals to a URL, signed as Standard Webhooks says.
//
// A receiver checks a request with any Standard Webhooks library, and drops a webhook-id that it has seen.
package webhook

// This file makes one attempt at a delivery. The caller decides when to try again.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hearth/hearth/internal/base/version"
	"github.com/hearth/hearth/sessionstore"
)

// maxReplyBytes is how much of a reply is read and dropped, so that its connection can be used again.
const maxReplyBytes = 4 << 10

// A Sender posts deliveries to one URL. It is safe for concurrent use.
type Sender struct {
	url     string
	signers []*standardwebhooks.Webhook
	client  *http.Client
}

// New returns a Sender that posts to url. A secret is "whsec_" and the base64 of 24 to 64 random bytes.
// To rotate it, give the old and the new, separated by a space or a comma: each request is then signed with both.
//
// No error of this package quotes a secret, the URL or a receiver's reply.
func New(url, secret string) (*Sender, error) {
	url = strings.TrimSpace(url)
	if err := checkURL(url); err != nil {
		return nil, err
	}
	signers, err := newSigners(secret)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Sender{url: url, signers: signers, client: client}, nil
}

// Deliver posts the delivery once, and waits until ctx ends at the longest. Only a status of 2xx succeeds,
// and a redirect is not followed.
//
// If the receiver refuses, the error has a method RetryAfter() time.Duration. It returns the wait that a
// 429 or a 503 asked for, and otherwise zero.
func (s *Sender) Deliver(ctx context.Context, delivery sessionstore.Delivery) error {
	request, err := s.signedRequest(ctx, delivery)
	if err != nil {
		return fmt.Errorf("preparing the webhook: %w", err)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return unanswered(ctx, err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxReplyBytes) // The status alone decides.
	if response.StatusCode/100 != 2 {
		return newRefusal(response)
	}
	return nil
}

func (s *Sender) signedRequest(ctx context.Context, delivery sessionstore.Delivery) (*http.Request, error) {
	body, err := json.Marshal(delivery)
	if err != nil {
		return nil, err
	}
	// Sign the time of this attempt, since a receiver refuses an old one.
	now := time.Now()
	var signatures []string
	for _, signer := range s.signers {
		signature, err := signer.Sign(delivery.ID, now, body)
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "hearth/"+version.Number)
	request.Header.Set(standardwebhooks.HeaderWebhookID, delivery.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return request, nil
}
