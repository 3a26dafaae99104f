package sessionstore

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/base/recent"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has the Store itself, the keys that name users and sessions, the limits and the errors.

func init() { journal.StoreFormat = journalFormat{} }

// Options tunes a Store. The zero value gives the defaults.
type Options struct {
	// Lease is how long a session stays held after its turn was last heard from.
	// The default is 15 seconds.
	Lease time.Duration
	// MaxWait is how long a turn waits for a busy session. The default is a minute.
	MaxWait time.Duration
	// Now is the clock. The default is time.Now.
	Now func() time.Time
	// ProtectedKeys are state keys that end users may read and never change, such as "user:tier". A * stands for any text.
	ProtectedKeys []string
}

// A Store holds sessions in a backend. It is safe for concurrent use, and any
// number of Stores, in any number of processes, can share one database.
type Store struct {
	storeDoor

	db      record.DB
	lease   time.Duration
	maxWait time.Duration
	clock   func() time.Time
	limits  journal.Limits
	// statesStayInHeads is set for a backend that cannot keep a state apart.
	statesStayInHeads atomic.Bool
	// protected matches the protected keys. It is nil if there are none.
	protected *regexp.Regexp
	// protectedHolders are the keys whose fields have the names of protected keys.
	protectedHolders []string

	// The rest only saves work within this process. The backend alone decides who holds a session.

	// sessionQueues runs this process's turns on each session in the order that they came.
	sessionQueues line.Lines[Key]
	// sameKeyQueues holds back a request while another with its idempotency key is being admitted.
	sameKeyQueues line.Lines[backend.Key]
	// joinMu makes joining the two queues above one step.
	joinMu sync.Mutex
	// retryQueues makes the updates that lost a race for one record retry one at a time.
	retryQueues line.Lines[backend.Key]
	// running maps a Key to the *Turn that holds it in this process.
	running sync.Map
	// interrupters holds this process's requests that wait with Interrupt.
	interrupters interrupters
	// guesses holds the sessions that this process has left idle.
	guesses *recent.Cache[Key, *guess]
	// keptStates holds the large states that this process used last.
	keptStates *recent.Cache[Key, *stateApart]
}

// These doors lead to what only Hearth's own packages may use of a type. Package inside explains them.
type (
	storeDoor       = inside.Door[storeInside]
	turnRequestDoor = inside.Door[turnRequestInside]
	turnDoor        = inside.Door[turnInside]
	stepDoor        = inside.Door[stepInside]
)

// storeInside has the methods of a Store that are not for users. Call them as inside.Of(store).DueJobs.
type storeInside struct{ *Store }

// New returns a Store on the backend.
func New(b backend.Backend, options Options) *Store {
	s := &Store{
		db:      record.DB{Backend: b},
		lease:   cmp.Or(options.Lease, defaults.Lease),
		maxWait: cmp.Or(options.MaxWait, defaults.MaxWait),
		clock:   options.Now,

		guesses:    recent.New[Key, *guess](keptGuessesBytes, keepFor),
		keptStates: recent.New[Key, *stateApart](keptStatesBytes, keepFor),
	}
	inside.Of(s).Store = s
	s.protected = protectedPattern(options.ProtectedKeys)
	s.protectedHolders = holdersOf(options.ProtectedKeys)
	if s.clock == nil {
		s.clock = time.Now
	}
	if limited, ok := b.(journal.Limited); ok {
		s.limits = *inside.Of(limited)
	}
	s.statesStayInHeads.Store(s.limits.FewWrites)
	return s
}

// Close closes the backend.
func (s *Store) Close() error {
	s.guesses.Clear()
	s.keptStates.Clear()
	return s.db.Backend.Close()
}

// keepFor is how long a process keeps anything of a session, and so how long a copy outlasts an erase on another instance.
const keepFor = 10 * time.Minute

// forget drops what this process keeps of a session.
func (s *Store) forget(key Key) {
	s.guesses.Remove(key)
	s.keptStates.Remove(key)
}

// Now returns the time by the store's clock, which decides when a job is due.
func (s *Store) Now() time.Time { return s.now() }

func (s *Store) now() time.Time { return storedTime(s.clock()) }

// storedTime cuts a time to the microsecond, which is all that ADK's float seconds can carry.
func storedTime(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// Limits, the same on every backend.
const (
	// MaxIDBytes bounds the name of an app and the id of a user, session or event.
	MaxIDBytes = 256
	// MaxEventBytes bounds one event, as JSON.
	MaxEventBytes = 16 << 20
	// MaxStateBytes bounds the state of one scope, as JSON, so that it fits one Firestore document.
	MaxStateBytes = 768 << 10
	// MaxKeyBytes bounds a state key and an idempotency key.
	MaxKeyBytes = 512
	// MaxDepth bounds the nesting of a state value, or of a tool's arguments or result.
	MaxDepth = 100
)

// A User names one user of one app.
type User struct {
	App, ID string
}

// Validate checks the ids against the rules given for Key.
func (u User) Validate() error {
	if err := checkID("app name", u.App); err != nil {
		return err
	}
	return checkID("user id", u.ID)
}

func (u User) session(id string) Key { return Key{App: u.App, User: u.ID, ID: id} }

// A Key names a session. Each part is 1 to 256 bytes of UTF-8, case-sensitive,
// with no control character and no space at either end.
type Key struct {
	App, User, ID string
}

// Owner returns the user whose session this is.
func (k Key) Owner() User { return User{App: k.App, ID: k.User} }

// Validate checks the ids.
func (k Key) Validate() error {
	if err := k.Owner().Validate(); err != nil {
		return err
	}
	return checkID("session id", k.ID)
}

func checkID(what, id string) error {
	switch {
	case id == "":
		return invalid("the %s is empty", what)
	case len(id) > MaxIDBytes:
		return invalid("the %s has %d bytes and the limit is %d", what, len(id), MaxIDBytes)
	case !utf8.ValidString(id):
		return invalid("the %s is not valid UTF-8", what)
	case strings.ContainsFunc(id, unicode.IsControl):
		return invalid("the %s %q has a control character", what, id)
	case strings.TrimSpace(id) != id:
		return invalid("the %s %q has a space at one end", what, id)
	}
	return nil
}

// The kinds of failure. Test for them with errors.Is; the text of an error adds the particulars.
var (
	// ErrNotFound means that the session does not exist.
	ErrNotFound = errors.New("session not found")
	// ErrNoArtifact means that there is no such artifact, or no such version of it.
	ErrNoArtifact = errors.New("artifact not found")
	// ErrNoInvocation means that no event of the session has the invocation id.
	ErrNoInvocation = errors.New("invocation not found")
	// ErrNoRun means that the session has no run with the id.
	ErrNoRun = errors.New("run not found")
	// ErrNoApproval means that the session has no request for approval with the id.
	ErrNoApproval = errors.New("approval not found")
	// ErrAnswered means that a request for approval has had its answer, or needs none any more. Nothing was written.
	ErrAnswered = errors.New("the request for approval is answered or closed already")
	// ErrForbidden means that only staff may do what an end user asked for. Nothing was written.
	ErrForbidden = errors.New("not allowed")
	// ErrBudget means that the user has no tokens left today. The error is a *BudgetError.
	ErrBudget = errors.New("the user's budget for today is used up")
	// ErrUnsupported means that the backend cannot hold what was asked for.
	ErrUnsupported = errors.New("not supported by this store")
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
	// ErrInterrupted is the kind of ErrCancelled with which a turn gives way to a request that has Interrupt.
	ErrInterrupted = fmt.Errorf("%w: a newer message interrupted it", ErrCancelled)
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

func busy() error { return &BusyError{RetryAfter: time.Second} }

// isRefusal reports whether a write broke a rule, and so was not made.
func isRefusal(err error) bool {
	refusals := []error{ErrInvalid, ErrTooLarge, ErrAnswered, ErrForbidden, ErrBudget}
	return slices.ContainsFunc(refusals, func(kind error) bool { return errors.Is(err, kind) })
}
