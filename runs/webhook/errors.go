package webhook

// This file words a failed attempt. These errors are logged, so they hold neither the URL nor any text of the receiver's.

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"
)

// A refusal is a reply whose status is not 2xx.
type refusal struct {
	status int
	wait   time.Duration
}

func newRefusal(response *http.Response) *refusal {
	refused := &refusal{status: response.StatusCode}
	if refused.status == http.StatusTooManyRequests || refused.status == http.StatusServiceUnavailable {
		refused.wait = parseRetryAfter(response.Header.Get("Retry-After"))
	}
	return refused
}

func (r *refusal) Error() string {
	if r.status/100 == 3 {
		return fmt.Sprintf("the webhook's receiver answered %d, and a redirect is not followed", r.status)
	}
	return fmt.Sprintf("the webhook's receiver answered %d", r.status)
}

// RetryAfter returns how long the receiver asked to be left alone, or zero.
func (r *refusal) RetryAfter() time.Duration { return r.wait }

// parseRetryAfter reads a number of seconds or a date. Anything else is no wait.
func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if until, err := http.ParseTime(header); err == nil {
		return max(time.Until(until), 0)
	}
	return 0
}

// unanswered words a request that got no status. It keeps only causes that are known to be safe to log:
// the client's own error quotes the URL, and can quote a malformed reply.
func unanswered(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("the webhook's receiver did not answer in time: %w", ctx.Err())
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("reaching the webhook's receiver: %w", network)
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("reaching the webhook's receiver: %w", certificate)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("reaching the webhook's receiver: %w", http.ErrSchemeMismatch)
	}
	return errors.New("the connection to the webhook's receiver ended without a valid HTTP reply")
}
