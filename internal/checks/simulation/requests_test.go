package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// A verb is a kind of request.
type verb string

const (
	running    verb = "turn"
	patching   verb = "patch"
	cancelling verb = "cancel"
	rewinding  verb = "rewind"
	forking    verb = "fork"
	deleting   verb = "delete"
	ending     verb = "end"
	sweeping   verb = "sweep"
	forgetting verb = "forget"
	erasing    verb = "erase"

	scheduling    verb = "run"
	cancellingRun verb = "cancel run"
	reading       verb = "read runs"
	working       verb = "wake"
	sweepingRuns  verb = "sweep runs"
)

// A request is one try of a client, as the checks need to know it.
type request struct {
	verb verb
	name string
	// session has no id in a request about a user, and is zero in a sweep.
	session sessionstore.Key
	// subject is the invocation that a rewind or a fork names, the call that a turn or a run answers, the run to cancel, or the memory to forget.
	subject string
	// interrupts is the label of a message that asks other turns to give way.
	interrupts string

	// from and to are when it was sent and when it returned.
	from, to tick
	err      error
	// calm says that it was sent when the faults were over.
	calm bool
	// removedHead says that it removed a session, or half of a fork. cutOff says that one of its calls to the store failed.
	removedHead, cutOff bool
}

func (r *request) concerns(user sessionstore.User) bool {
	return r.session == sessionstore.Key{} || r.session.Owner() == user
}

// An attempt makes a request of an instance.
type attempt func(ctx context.Context, in *instance, dice *rand.Rand) error

const triesEach = 5

var (
	errWalkedAway = errors.New("the client broke out of the loop")
	errRefused    = errors.New("the call does not wait for an answer")
	errDeferred   = errors.New("the work is left to a sweep")
	errNoTurn     = errors.New("no turn was running")
)

func always(error) bool { return true }

func notAgain(error) bool { return false }

func ifBusy(err error) bool { return errors.Is(err, sessionstore.ErrBusy) }

// retry makes a request of any instance, and again while it fails and repeatable allows. It reports whether it succeeded.
func (w *world) retry(template request, repeatable func(error) bool, do attempt) bool {
	dice := w.dice("requests", template.name)
	for try := range triesEach {
		r := template
		r.name = fmt.Sprintf("%s try %d", r.name, try)
		w.try(&r, dice, do)
		if r.err == nil {
			return true
		}
		if !repeatable(r.err) || isFinal(r.err) {
			break
		}
		time.Sleep(upTo(dice, w.theme.pause))
	}
	return false
}

func (w *world) try(r *request, dice *rand.Rand, do attempt) {
	var in *instance
	r.from, r.to = w.ledger.now(), never
	w.locked(func() {
		in, r.calm = oneOf(dice, w.instances...), w.calm
		if w.theme.sticky && !oneIn(dice, 4) {
			in = w.instances[0]
		}
		w.requests = append(w.requests, r)
	})
	w.note(r.name, "%s of %s/%s sent to %v", r.verb, r.session.User, r.session.ID, in)
	err := do(actor{r.name, in, r}.within(in.life), in, dice)
	if in.life.Err() != nil {
		err = errCrashed
	}
	w.locked(func() { r.to, r.err = w.ledger.now(), err })
	switch {
	case err == nil:
		w.note(r.name, "ok")
	case errors.Is(err, sessionstore.ErrNoInvocation):
		w.note(r.name, "%v", sessionstore.ErrNoInvocation)
	default:
		w.note(r.name, "%v", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// isFinal reports whether another try would get the same answer.
func isFinal(err error) bool {
	return isAny(err, errRefused, sessionstore.ErrRewound, sessionstore.ErrNoInvocation, sessionstore.ErrExists)
}

// requestsTo returns the requests of some kinds that concern a user.
func (w *world) requestsTo(user sessionstore.User, verbs ...verb) []*request {
	var found []*request
	for _, r := range w.requests {
		if slices.Contains(verbs, r.verb) && r.concerns(user) {
			found = append(found, r)
		}
	}
	return found
}

// explained reports whether a fault, or what other clients did, accounts for a request's error.
func (w *world) explained(r *request) bool {
	session := w.lifeThroughout(r)
	_, fromModel := errors.AsType[*agent.ModelError](r.err)
	switch {
	case errors.Is(r.err, sessionstore.ErrErasing):
		return slices.ContainsFunc(w.ledger.erasures, func(e *erasure) bool { return r.concerns(e.user) && e.began <= r.to && r.from <= e.ended })
	case errors.Is(r.err, sessionstore.ErrNoRun):
		return session == nil || session.runWithID(r.subject) == nil
	case errors.Is(r.err, sessionstore.ErrNotFound):
		return session == nil
	case errors.Is(r.err, sessionstore.ErrNoInvocation):
		return session == nil || session.firstSeq[r.subject] == 0 || session.firstSeq[r.subject] > session.seqAt(r.from)
	case errors.Is(r.err, sessionstore.ErrRewound):
		return session == nil || session.rewinds > 0
	case errors.Is(r.err, sessionstore.ErrExists):
		return r.verb == forking
	case errors.Is(r.err, sessionstore.ErrAnswered):
		return slices.ContainsFunc(w.requests, func(other *request) bool { return other != r && other.subject == r.subject && other.from <= r.to })
	case strings.Contains(r.err.Error(), gatedTool.Name):
		return w.wentMissing
	}
	return fromModel || isAny(r.err,
		errCrashed, errInjected, errWalkedAway, errRefused, errDeferred, errNoTurn,
		context.DeadlineExceeded, agent.ErrSuspended, agent.ErrLimit,
		sessionstore.ErrBusy, sessionstore.ErrUnavailable, sessionstore.ErrLeaseLost, sessionstore.ErrCancelled)
}

// lifeThroughout returns the session that a request was about, if it existed all the while.
func (w *world) lifeThroughout(r *request) *life {
	for _, l := range w.ledger.lives {
		if l.key == r.session && l.existsThroughout(r.from, r.to) {
			return l
		}
	}
	return nil
}

// removedDuring reports whether a request's session was removed before it returned.
func (w *world) removedDuring(r *request) bool {
	return slices.ContainsFunc(w.ledger.lives, func(l *life) bool { return l.key == r.session && r.from < l.removed && l.removed <= r.to })
}
