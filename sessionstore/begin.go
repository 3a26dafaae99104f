package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/base/membudget"
)

// Begin commits the user's message and takes the session for one turn. The
// caller must End the turn, whose context comes from ctx.
//
// If the request repeats an idempotency key, the events of that key's turn go to
// request.Replay, for as long as the turn runs elsewhere. If it then turns out to
// have stopped midway, and no later turn has followed it, Begin returns it to be
// resumed. Otherwise the error is ErrReplayed.
func (s *Store) Begin(ctx context.Context, request TurnRequest) (*Turn, error) {
	a, err := s.newAdmission(request)
	if err != nil {
		return nil, err
	}
	defer a.admitted()
	membudget.Queue(ctx)
	turn, err := a.run(ctx)
	if err != nil {
		a.place.Leave()
		a.leaveQueue(ctx)
	}
	return turn, err
}

// An admission is one request's way to a turn.
type admission struct {
	TurnRequest
	store       *Store
	message     *draft
	fingerprint string
	birth       birth
	reach       reach

	// owner names this request in the queue and in the lease.
	owner    string
	place    *line.Place
	twin     *line.Place
	deadline time.Time
	observer observer
	queued   bool
	// replayed is the seq up to which an earlier request's events have been passed on.
	replayed int64
}

func (s *Store) newAdmission(request TurnRequest) (a *admission, err error) {
	request.Window = cmp.Or(request.Window, DefaultWindow)
	a = &admission{
		TurnRequest: request, store: s, owner: rand.Text(), observer: observer{},
		deadline: time.Now().Add(s.maxWait), reach: reach{pages: windowPages(request.Window)},
	}
	if a.message, err = request.messageDraft(); err != nil {
		return nil, err
	}
	if a.birth, err = newBirth(request.InitialState); err != nil {
		return nil, err
	}
	if request.IdempotencyKey != "" {
		a.reach.receipt = request.Session.receiptRecord("key", request.IdempotencyKey)
		if a.fingerprint, err = fingerprint(a.message); err != nil {
			return nil, err
		}
	}
	// Both lines are joined at once, or two twins could each be ahead in one of them.
	s.joining.Lock()
	defer s.joining.Unlock()
	if request.IdempotencyKey != "" {
		a.twin = s.twins.Join(a.reach.receipt)
	}
	a.place = s.turns.Join(request.Session)
	return a, nil
}

// admitted lets the next request with the same key go on, now that it can find this one's receipt.
func (a *admission) admitted() {
	if a.twin != nil {
		a.twin.Leave()
	}
}

var errRepeat = errors.New("the request repeats an earlier one")

func (a *admission) run(ctx context.Context) (*Turn, error) {
	// A request with a key looks before it waits, since it may repeat the very turn that is ahead of it.
	wait := a.awaitPlace
	if a.twin != nil {
		wait = a.awaitTwin
	}
	if err := wait(ctx); err != nil {
		return nil, err
	}
	for {
		atFront := a.place.AtFront()
		u, err := a.store.update(ctx, a.Session, a.reach, func(c *change) error { return a.step(c, atFront) })
		switch {
		case errors.Is(err, errRepeat):
			a.admitted()
			a.place.Leave()
			a.leaveQueue(ctx)
			return a.repeat(ctx, u.snap)
		case err != nil:
			return nil, err
		case len(u.placed) > 0:
			a.queued = false
			return a.start(ctx, u)
		case !atFront:
			err = a.awaitPlace(ctx)
		default:
			err = standBy(ctx, a.awaitSession)
		}
		if err != nil {
			return nil, err
		}
	}
}

// step starts the turn if it can, and otherwise keeps its place in the session's queue.
func (a *admission) step(c *change, atFront bool) error {
	switch {
	case c.head.visible() && c.receipt.Seq > 0 && c.receipt.Fingerprint != a.fingerprint:
		return ErrKeyReused
	case c.head.visible() && c.head.Rewound.hold(c.receipt.Seq):
		return ErrRewound
	case c.head.visible() && c.receipt.Seq > 0:
		return errRepeat
	case !c.head.visible() && !a.Create:
		return notFound(a.Session)
	case !atFront:
		return errUnchanged
	case !c.head.visible():
		if err := a.birth.begin(c, storedScopes...); err != nil {
			return err
		}
	case a.mustWait(c.head, c.now):
		return a.joinQueue(c)
	}
	c.head.Queue = slices.DeleteFunc(c.head.Queue, func(q claim) bool { return q.Owner == a.owner || !a.observer.live(q, c.now) })
	return a.openTurn(c)
}

// openTurn closes what earlier turns left, stores the message and takes the lease.
func (a *admission) openTurn(c *change) error {
	if err := c.supersedeTurn(); err != nil {
		return err
	}
	if err := c.closeCalls(abandoned); err != nil {
		return err
	}
	answered, err := c.head.readAnswers(&a.message.event)
	if err != nil {
		return err
	}
	if len(a.message.event.Results()) == 0 {
		if err := c.closeOldest(); err != nil {
			return err
		}
	}
	if err := c.append(a.message); err != nil {
		return err
	}
	invocation := a.message.event.InvocationID
	c.head.Turn = turnRecord{
		Invocation: invocation, Flow: cmp.Or(answered.flow, invocation), First: c.head.Seq, Lease: a.lease(c.now),
		Checkpoint: c.head.Paused[answered.flow], Answered: answered.questions, OnlyProgress: answered.onlyProgress(),
	}
	if a.IdempotencyKey == "" {
		return nil
	}
	return c.put(a.reach.receipt, receipt{Seq: c.head.Seq, Invocation: c.head.Turn.Invocation, Fingerprint: a.fingerprint})
}

func (a *admission) lease(now time.Time) claim { return claim{a.owner, now, a.store.lease} }

// start hands over a turn whose message has just been committed.
func (a *admission) start(ctx context.Context, u *update) (*Turn, error) {
	membudget.Lead(ctx)
	message := u.placed[len(u.placed)-1]
	own, err := eventsOf([]placement{message})
	if err != nil {
		return nil, err
	}
	return a.newTurn(ctx, u.snap, own, false)
}

// supersedeTurn ends the latest turn for good, because something else now follows it.
func (c *change) supersedeTurn() error {
	// A turn that was asked to end by a cancel, and died first, is still a cancelled one.
	if c.head.Turn.running() && c.head.Cancelled == c.head.Turn.Invocation {
		if err := c.endTurn(Cancelled); err != nil {
			return err
		}
	}
	turn := c.head.Turn
	var err error
	switch {
	case !turn.resumable():
	case len(turn.Answered) > 0:
		err = c.reopenQuestions()
	default:
		err = c.abandon(turn)
	}
	c.head.Turn = turnRecord{}
	// A turn that failed has its notice already.
	if err != nil || !turn.resumable() || turn.Outcome == Failed {
		return err
	}
	return c.appendEvents(notice(turn.Invocation, CodeInterrupted, "The turn stopped midway and the conversation has moved on."))
}

// notice is an event that says why a turn ended.
func notice(invocation, code, message string) *Event {
	return &Event{InvocationID: invocation, Author: SystemAuthor, ErrorCode: code, ErrorMessage: message}
}
