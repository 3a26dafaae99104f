package functions

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// An apiError is a failure as a client is told of it.
type apiError struct {
	status int
	code   string
	text   string
	// endUserText, if it is set, stands in for a text that could quote an app: or temp: value.
	endUserText string
	retryAfter  time.Duration
}

func (e *apiError) Error() string { return e.text }

func (e *apiError) told() gate.Failure {
	return gate.Failure{Status: e.status, Code: e.code, Text: e.text, EndUserText: e.endUserText, RetryAfter: e.retryAfter}
}

func badInput(format string, args ...any) error {
	return fmt.Errorf("%w: %s", sessionstore.ErrInvalid, fmt.Sprintf(format, args...))
}

// errClientLeft has the status that is customary in a log line about a client that has gone.
var errClientLeft = &apiError{status: 499, code: "client_left", text: "The client has gone."}

// kinds maps errors to responses. A refusal promises that nothing was written,
// so it does not apply to a turn that had begun. Where text is set, it stands in
// for particulars that are the operator's to read.
var kinds = []struct {
	err     error
	refusal bool
	apiError
}{
	{sessionstore.ErrInvalid, true, apiError{status: http.StatusBadRequest, code: "invalid_input"}},
	{sessionstore.ErrTooLarge, true, apiError{status: http.StatusRequestEntityTooLarge, code: "too_large"}},
	{sessionstore.ErrExists, true, apiError{status: http.StatusConflict, code: "session_exists"}},
	{sessionstore.ErrKeyReused, true, apiError{status: http.StatusUnprocessableEntity, code: "idempotency_key_reused"}},
	{sessionstore.ErrBusy, true, apiError{status: http.StatusConflict, code: "session_busy", retryAfter: time.Second}},
	{sessionstore.ErrRewound, true, apiError{status: http.StatusConflict, code: "turn_rewound"}},
	{sessionstore.ErrNoArtifact, true, apiError{status: http.StatusNotFound, code: "artifact_not_found"}},
	{sessionstore.ErrNoInvocation, true, apiError{status: http.StatusNotFound, code: "invocation_not_found"}},
	{context.Canceled, true, *errClientLeft},
	{gate.ErrClientLeft, false, *errClientLeft},
	{gate.ErrTooSlow, false, apiError{
		status: http.StatusRequestTimeout, code: "reader_too_slow",
		text: "The stream was read too slowly. The turn is stored: GET the session's /stream?after=SEQ for the rest.",
	}},
	{memorybank.ErrNotFound, true, apiError{status: http.StatusNotFound, code: "memory_not_found"}},
	{sessionstore.ErrErasing, false, apiError{status: http.StatusConflict, code: "user_being_erased", retryAfter: 5 * time.Second}},
	{sessionstore.ErrNotFound, false, apiError{status: http.StatusNotFound, code: "session_not_found"}},
	{sessionstore.ErrLeaseLost, false, apiError{status: http.StatusConflict, code: "lease_lost", retryAfter: time.Second}},
	{sessionstore.ErrCancelled, false, apiError{status: http.StatusConflict, code: "cancelled"}},
	{agent.ErrMissingKey, false, apiError{status: http.StatusInternalServerError, code: "missing_state_key"}},
	{sessionstore.ErrFormat, false, apiError{status: http.StatusInternalServerError, code: "unreadable_data", endUserText: "Unreadable stored data."}},
	{membudget.ErrFull, false, apiError{status: http.StatusServiceUnavailable, code: "overloaded", retryAfter: 5 * time.Second}},
	{agent.ErrSuspended, false, apiError{
		status: http.StatusServiceUnavailable, code: "shutting_down", retryAfter: time.Second,
		text: "This instance is stopping. Send the request again, with the same Idempotency-Key.",
	}},
	{sessionstore.ErrUnavailable, false, apiError{
		status: http.StatusServiceUnavailable, code: "unavailable", retryAfter: 2 * time.Second,
		text: "A service that this one depends on is unavailable. Send the request again, with the same Idempotency-Key.",
	}},
}

func explain(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	text := sentence(err.Error())
	if failure, ok := errors.AsType[*agent.ModelError](err); ok {
		return explainModel(failure, text)
	}
	_, begun := errors.AsType[*agent.TurnError](err)
	for _, kind := range kinds {
		if errors.Is(err, kind.err) && (!begun || !kind.refusal) {
			if kind.text == "" && begun {
				kind.endUserText = sentence(kind.err.Error()) // An agent's code may have added to the text.
			}
			if kind.text == "" {
				kind.text = text
			}
			if busy, ok := errors.AsType[*sessionstore.BusyError](err); ok {
				kind.retryAfter = busy.RetryAfter
			}
			return &kind.apiError
		}
	}
	if begun {
		return &apiError{status: http.StatusInternalServerError, code: "agent_failed", text: text, endUserText: gate.AgentFailed}
	}
	return &apiError{status: http.StatusInternalServerError, code: "internal", text: "Internal error. The server's log has the cause."}
}

// usualModelWait is the Retry-After for a provider's 429 that named no wait.
const usualModelWait = 5 * time.Second

// explainModel passes on the wait that the provider asked for, whatever its status.
func explainModel(failure *agent.ModelError, text string) *apiError {
	if failure.Status != http.StatusTooManyRequests {
		return &apiError{status: http.StatusBadGateway, code: "model_failed", text: text, endUserText: gate.ModelFailed, retryAfter: failure.RetryAfter}
	}
	wait := failure.RetryAfter
	if wait <= 0 {
		wait = usualModelWait
	}
	return &apiError{status: http.StatusTooManyRequests, code: "model_rate_limited", text: text, endUserText: gate.ModelFailed, retryAfter: wait}
}

// sentence gives Go's "session not found" the capital that ADK's clients see.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return text
	}
	return string(unicode.ToUpper(first)) + text[size:]
}
