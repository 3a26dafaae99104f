package gemini

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file decides whether a failed attempt is made again, and after how long a pause.

// timeToAnswer is how long the context must still have after a wait that the server asked for. With less, the call fails at once.
const timeToAnswer = 5 * time.Second

var temporaryStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// A failure is what an attempt's error says about trying again.
type failure struct {
	// status is 0 if no error came from the server.
	status int
	// wait is how long the server asked to be left alone, or 0.
	wait time.Duration
	// dailyQuota says that a quota for the whole day has run out.
	dailyQuota bool
}

// errorDetail has the fields of google.rpc.RetryInfo and google.rpc.QuotaFailure that matter here.
type errorDetail struct {
	RetryDelay string `json:"retryDelay"`
	Violations []struct {
		QuotaID string `json:"quotaId"`
	} `json:"violations"`
}

// readFailure gathers what the SDK's error and the HTTP exchange say about a failed attempt.
func readFailure(err error, x *exchange) failure {
	apiError, _ := errors.AsType[genai.APIError](err)
	f := failure{status: apiError.Code, wait: parseRetryAfter(x.retryAfter)}
	if f.status == 0 {
		f.status = x.failedStatus
	}
	for _, fields := range apiError.Details {
		var detail errorDetail
		if err := jsonx.Convert(fields, &detail); err != nil {
			continue
		}
		if delay, err := time.ParseDuration(detail.RetryDelay); err == nil {
			f.wait = max(f.wait, delay)
		}
		for _, violation := range detail.Violations {
			if strings.Contains(violation.QuotaID, "PerDay") {
				f.dailyQuota = true
			}
		}
	}
	return f
}

// parseRetryAfter reads the header, which has seconds or a date. It returns 0 for anything else.
func parseRetryAfter(header string) time.Duration {
	if wait, err := time.ParseDuration(header + "s"); err == nil {
		return max(0, wait)
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, time.Until(date))
	}
	return 0
}

// isTemporary reports whether the same request may succeed soon.
func (f failure) isTemporary() bool {
	if f.dailyQuota {
		return false
	}
	return f.status == 0 || slices.Contains(temporaryStatuses, f.status)
}

// A retrier spaces the attempts of one call.
type retrier struct {
	pauses       *backoff.ExponentialBackOff
	attemptsLeft int
	waitLeft     time.Duration
}

func newRetrier(settings Retry) *retrier {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = settings.InitialDelay
	pauses.MaxInterval = settings.MaxDelay
	pauses.Multiplier = 2
	return &retrier{pauses: pauses, attemptsLeft: settings.Attempts, waitLeft: settings.MaxWait}
}

// pauseAfter returns the pause before the next attempt, or false if there is to be none.
func (r *retrier) pauseAfter(ctx context.Context, f failure) (time.Duration, bool) {
	r.attemptsLeft--
	if r.attemptsLeft == 0 || !f.isTemporary() || f.wait > r.waitLeft {
		return 0, false
	}
	r.waitLeft -= f.wait

	// Add the usual pause to the server's wait, so that callers who were given the same wait do not all come back together.
	pause := f.wait + r.pauses.NextBackOff()
	deadline, hasDeadline := ctx.Deadline()
	leavesTooLittle := hasDeadline && time.Until(deadline) < pause+timeToAnswer
	if f.wait > 0 && leavesTooLittle {
		return 0, false
	}
	return pause, true
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
