package sessionstore

import (
	"errors"
	"fmt"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// The kinds of failure. Test for them with errors.Is; the text of an error adds the particulars.
var (
	// ErrNotFound means that the session does not exist.
	ErrNotFound = errors.New("session not found")
	// ErrNoArtifact means that there is no such artifact, or no such version of it.
	ErrNoArtifact = errors.New("artifact not found")
	// ErrNoInvocation means that no event of the session has the invocation id.
	ErrNoInvocation = errors.New("invocation not found")
	// ErrRewound means that an idempotency key came again after its turn was rewound.
	ErrRewound = errors.New("the turn with this idempotency key was rewound")
	// ErrExists means that the session id is taken.
	ErrExists = errors.New("session already exists")
	// ErrInvalid means that the input breaks a rule. Nothing was written.
	ErrInvalid = errors.New("invalid input")
	// ErrTooLarge means that an event or a scope's state would pass its size limit. Nothing was written.
	ErrTooLarge = errors.New("too large")
	// ErrBusy means that a turn holds the session. The error is a *BusyError.
	ErrBusy = errors.New("session is busy with another turn")
	// ErrLeaseLost means that another request has taken the session from this turn.
	ErrLeaseLost = errors.New("the turn lost its session to another request")
	// ErrCancelled means that the turn was cancelled.
	ErrCancelled = errors.New("the turn was cancelled")
	// ErrKeyReused means that an idempotency key came again with another request.
	ErrKeyReused = errors.New("the idempotency key was used for a different request")
	// ErrReplayed is how Begin says that the request repeats a turn that has nothing left to run.
	ErrReplayed = errors.New("the turn has already run")
	// ErrErasing means that the user is being erased, and that is not done yet.
	ErrErasing = errors.New("the user is being erased")
	// ErrUnavailable means that the database stayed out of reach. A write that
	// fails this way may have been applied, so repeat it with the same key or event id.
	ErrUnavailable = backend.ErrUnavailable
	// ErrFormat means that stored data is damaged or was written by a newer release.
	ErrFormat = record.ErrFormat
)

// A BusyError is ErrBusy with a hint.
type BusyError struct {
	// RetryAfter is a sensible wait before the next try.
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return ErrBusy.Error() }

func (e *BusyError) Unwrap() error { return ErrBusy }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func notFound(key Key) error { return fmt.Errorf("%w: %s", ErrNotFound, key.ID) }
