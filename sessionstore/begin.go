package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file takes a request from Begin to its Turn.

// OnBusy says what a turn does when another holds its session.
type OnBusy string

const (
	// Enqueue waits its turn, for up to Options.MaxWait. It is the default.
	Enqueue OnBusy = "enqueue"
	// Reject fails at once with ErrBusy.
	Reject OnBusy = "reject"
	// Interrupt waits as Enqueue does, and meanwhile asks each turn ahead of it to give way at its next safe point.
	Interrupt OnBusy = "interrupt"
)

// DefaultWindow is how many earlier events a turn is given: 200.
const DefaultWindow = defaults.Window

// A TurnRequest asks to start a turn.
type TurnRequest struct {
	Session Key
	// Message is what the user says. A function response in it must answer an open call.
	// The turn shares the bytes of its files, so do not change those until it ends.
	Message *genai.Content
	// Delta is committed with the message.
	Delta Delta
	// IdempotencyKey makes the request safe to repeat, for as long as the session lasts.
	IdempotencyKey string
	// Sent, if not nil, is the message as the client sent it, before it was rewritten.
	Sent   *Sent
	OnBusy OnBusy
	// Create makes the session if it is missing, with InitialState on top of Defaults, as in a Seed.
	// A protected user: or app: key is set only if it is missing.
	Create       bool
	InitialState State
	Defaults     State
	// Window is the most earlier events to load. Zero means DefaultWindow.
	Window int
	// Replay receives the events that earlier requests with the same key stored,
	// as they are stored. An error from it ends Begin. It may be nil.
	Replay func(*Event) error
	// EndUser says that the sender is not staff, and so may answer no question that is for staff.
	// It is kept for a message that carries a run on, since a worker may have to resume its turn.
	EndUser bool
	// Sender is the id of the member of staff who sent the message, if that is known. It is recorded with an answer to a request for approval.
	Sender string
	// TokensPerDay, if positive, is the user's budget. Once they have spent it, Begin returns ErrBudget for a new turn.
	// Only the turns of an agent.Runner count toward it.
	TokensPerDay int64

	turnRequestDoor
}

// turnRequestInside is what a TurnRequest has to do with runs.
type turnRequestInside struct {
	// Run, if not nil, makes this the turn of a run. If another request has got to it first, Begin returns ErrReplayed.
	Run *DueRun
	// Announce stores a Delivery for each request for approval, and for the outcomes of the runs that the turn schedules.
	Announce bool
	// Wake, if not nil, is given the jobs that should not wait for the turn's end. They are for runs that the request meets.
	Wake func([]Job)
}

// Sent is a message as it came from its client. It is never stored.
// A repeat of the request is known by it, since a second rewrite may have another result.
type Sent struct {
	Message *genai.Content
	Delta   Delta
}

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
	a.joinLocalQueues()
	defer a.releaseKey()
	defer a.stopInterrupting()
	membudget.Queue(ctx)
	turn, err := a.run(ctx)
	if err != nil {
		a.sessionPlace.Leave()
		a.leaveQueue(ctx)
		return nil, err
	}
	return turn, nil
}

// An admission takes one request from Begin to its turn: through the queues, and to the commit of its message.
type admission struct {
	TurnRequest
	turnRequestInside
	store   *Store
	message *draft
	// fingerprint is set if the request has an idempotency key. A repeat must have the same one.
	fingerprint string
	// creation makes the session, if it is missing and the request allows that.
	creation creation
	options  loadOptions
	budget   budget

	// owner names this request in the head's queue and in the lease.
	owner string
	// sessionPlace is the request's place among this process's turns on the session.
	sessionPlace *line.Place
	// keyPlace is its place among this process's requests with its idempotency key. It is nil if there is no key.
	keyPlace *line.Place
	// deadline is when the request stops waiting for a busy session.
	deadline time.Time
	watcher  claimWatcher
	// queued says that the head's queue may hold a claim of this request's.
	queued bool
	// interrupting says that the request is among the store's interrupters.
	interrupting bool
	// wouldBeRefused says that the message answers no open call, as of the last look. It then interrupts nothing.
	wouldBeRefused bool
	// replayed is the seq up to which an earlier request's events have been passed to Replay.
	replayed int64
	// wokeRun says that the request has asked for the resume of a run that it waits for.
	wokeRun bool
	// earlierPages is set while the start of the window is being read.
	earlierPages pendingRead
}

// newAdmission checks a request, and prepares all that does not depend on the stored session.
func (s *Store) newAdmission(request TurnRequest) (*admission, error) {
	request.Window = cmp.Or(request.Window, DefaultWindow)
	a := &admission{
		TurnRequest:       request,
		turnRequestInside: *inside.Of(&request),
		store:             s,
		options:           loadOptions{pages: windowPages(request.Window)},
		owner:             rand.Text(),
		deadline:          time.Now().Add(s.maxWait),
		watcher:           claimWatcher{},
	}
	var err error
	a.message, err = request.messageDraft()
	if err != nil {
		return nil, err
	}
	a.budget, err = s.newBudget(request.TokensPerDay)
	if err != nil {
		return nil, err
	}
	_, countsOnCondition := s.db.Backend.(backend.ConditionalCounter)
	a.budget.keepsExact = countsOnCondition && a.Run == nil
	// A bad InitialState is refused even where it would not be used.
	if request.Create || request.InitialState != nil {
		a.creation, err = s.newCreationForTurn(request.Defaults, request.InitialState)
		if err != nil {
			return nil, err
		}
	}
	if a.meetsRuns() {
		a.options.records = a.runRecords()
	}
	a.options.records = append(a.options.records, a.budget.records(request.Session.Owner(), s.now())...)
	if request.IdempotencyKey != "" {
		a.options.receipt = request.Session.receiptRecord("key", request.IdempotencyKey)
		a.fingerprint, err = fingerprintAsSent(a.message, request.Sent)
		if err != nil {
			return nil, err
		}
	}
	return a, nil
}

// meetsRuns reports whether the request is a run's, or may bring what a run waits for.
func (a *admission) meetsRuns() bool { return a.Run != nil || len(a.message.event.Results()) > 0 }

// joinLocalQueues joins both of this process's queues in one step. Otherwise
// two requests with one key could each be first in one queue, and wait for each other.
func (a *admission) joinLocalQueues() {
	a.store.joinMu.Lock()
	defer a.store.joinMu.Unlock()
	if a.IdempotencyKey != "" {
		a.keyPlace = a.store.sameKeyQueues.Join(a.options.receipt)
	}
	a.sessionPlace = a.store.sessionQueues.Join(a.Session)
}

// releaseKey lets this process's next request with the same key go on, now that it can find the receipt.
func (a *admission) releaseKey() {
	if a.keyPlace != nil {
		a.keyPlace.Leave()
	}
}

// errRepeat is how tryToOpen says that the request's idempotency key has a receipt.
var errRepeat = errors.New("the request repeats an earlier one")

// run tries to open the turn, and waits between tries for as long as the session is busy.
func (a *admission) run(ctx context.Context) (*Turn, error) {
	if a.Run != nil && a.Run.resumes() {
		return a.resumeRun(ctx)
	}
	if err := a.awaitFirstTry(ctx); err != nil {
		return nil, err
	}
	for {
		atFront := a.sessionPlace.AtFront()
		u, err := a.try(ctx, atFront)
		if errors.Is(err, errRepeat) {
			return a.serveRepeat(ctx, u.snap)
		}
		if err != nil {
			return nil, err
		}
		opened := len(u.placed) > 0
		if opened {
			return a.start(ctx, u)
		}
		a.startInterrupting()
		if atFront {
			err = waitParked(ctx, a.awaitOtherInstances)
		} else {
			err = a.awaitLocalTurns(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// try commits what tryToOpen makes of the session.
func (a *admission) try(ctx context.Context, atFront bool) (u *update, err error) {
	step := func(c *change) error {
		err := a.tryToOpen(c, atFront)
		if err == nil && len(c.placed) > 0 {
			a.readEarlierPages(ctx, c)
		}
		return err
	}
	g := a.usableGuess()
	if g != nil && atFront {
		u, err = a.updateOnGuess(ctx, g, step)
	} else {
		u, err = a.store.update(ctx, a.Session, a.options, step)
	}
	a.addEarlierPages(u)
	return u, err
}

// awaitFirstTry waits until the store is worth a look. A request with a key does not
// wait for the turns ahead of it first, since it may be a repeat of one of them. Nor does one that interrupts them.
func (a *admission) awaitFirstTry(ctx context.Context) error {
	if a.keyPlace != nil {
		return a.awaitSameKey(ctx)
	}
	if a.OnBusy == Interrupt {
		return nil
	}
	return a.awaitLocalTurns(ctx)
}

// tryToOpen opens the turn if the session is free, and otherwise keeps the request's place in the head's queue.
// atFront says that no turn of this process is ahead of the request.
func (a *admission) tryToOpen(c *change, atFront bool) error {
	if err := a.budget.readFrom(c); err != nil {
		return err
	}
	exists := c.head.visible()
	if exists && c.receipt.Seq > 0 {
		return a.checkRepeat(c)
	}
	if !exists && !a.Create {
		return notFound(a.Session)
	}
	if a.Run != nil {
		if err := a.checkRunIsDue(c); err != nil {
			return err
		}
	}
	// What staff approve is done whatever the budget. The turn then ends before it calls a model.
	bringsStaffAnswer := a.Run != nil && a.Run.run().StaffAnswer
	if !bringsStaffAnswer {
		if err := a.budget.check(c.now); err != nil {
			return err
		}
	}
	if a.OnBusy == Interrupt {
		_, err := c.head.readAnswers(&a.message.event)
		a.wouldBeRefused = err != nil
	}
	if !atFront && exists && a.interrupts() {
		return a.joinQueue(c)
	}
	if !atFront {
		return errUnchanged
	}
	if exists && a.mustWait(c.head, c.now) {
		return a.joinQueue(c)
	}
	if !exists {
		if err := a.creation.startSession(c, storedScopes...); err != nil {
			return err
		}
	}
	c.head.Queue = slices.DeleteFunc(c.head.Queue, func(waiter claim) bool {
		return a.owns(waiter) || !a.watcher.isLive(waiter, c.now)
	})
	a.disarmRepeats(c)
	return a.openTurn(c)
}

// checkRepeat returns errRepeat for a request whose key has a receipt, or the reason why it cannot be repeated.
func (a *admission) checkRepeat(c *change) error {
	if !sameFingerprint(c.receipt.Fingerprint, a.fingerprint) {
		return ErrKeyReused
	}
	if c.head.Rewound.contains(c.receipt.Seq) {
		return ErrRewound
	}
	return errRepeat
}

// openTurn closes what earlier turns left open, stores the message and takes the lease, all in one change.
func (a *admission) openTurn(c *change) error {
	overtakesRun := c.head.Turn.OfRun && c.head.Turn.resumable()
	if overtakesRun {
		c.wakeAt(c.now)
	}
	if err := c.supersedeTurn(); err != nil {
		return err
	}
	if err := c.closeCalls(endsWithTurn); err != nil {
		return err
	}
	if a.Run != nil {
		if err := a.makeWayForRun(c); err != nil {
			return err
		}
	}
	message := &a.message.event
	answered, err := c.head.readAnswers(message)
	if err != nil {
		return err
	}
	if len(answered.questions) > 0 {
		if err := a.checkAnswers(c, answered.questions); err != nil {
			return err
		}
	}
	if len(message.Results()) == 0 {
		if err := c.closeExcessCalls(); err != nil {
			return err
		}
	}
	if err := c.append(a.message); err != nil {
		return err
	}
	c.head.Turn = turnRecord{
		Invocation:   message.InvocationID,
		First:        c.head.Seq,
		Flow:         cmp.Or(answered.flow, message.InvocationID),
		Lease:        a.newLease(c.now),
		Checkpoint:   c.head.Paused[answered.flow],
		OnlyProgress: answered.onlyProgress(),
		Answered:     answered.questions,
		Uncounted:    !a.store.limits.FewWrites,
	}
	if a.meetsRuns() {
		if err := a.noteTurnInRuns(c); err != nil {
			return err
		}
	}
	if a.IdempotencyKey == "" {
		return nil
	}
	return c.putRecord(a.options.receipt, receipt{Seq: c.head.Seq, Invocation: message.InvocationID, Fingerprint: a.fingerprint})
}

func (a *admission) newLease(now time.Time) claim {
	return claim{Owner: a.owner, Renewed: now, Term: a.store.lease}
}

func (a *admission) owns(c claim) bool { return c.Owner == a.owner }

// start returns the Turn whose message has just been committed.
func (a *admission) start(ctx context.Context, u *update) (*Turn, error) {
	a.queued = false // The same commit took the request's claim out of the queue.
	a.stopInterrupting()
	if a.Run != nil {
		a.noteRunBegan(ctx)
	}
	membudget.Lead(ctx)
	message, err := u.lastPlaced().event()
	if err != nil {
		return nil, err
	}
	turn, err := a.newTurn(ctx, u.snap, []*Event{message}, false)
	a.wake(u.jobs)
	return turn, err
}

func (a *admission) wake(jobs []Job) {
	if a.Wake != nil && len(jobs) > 0 {
		a.Wake(jobs)
	}
}

// messageDraft checks the request, and returns the event that stores its message.
func (r TurnRequest) messageDraft() (*draft, error) {
	switch {
	case !slices.Contains([]OnBusy{"", Enqueue, Reject, Interrupt}, r.OnBusy):
		return nil, invalid("onBusy is %.40q; use %q, %q or %q", r.OnBusy, Enqueue, Reject, Interrupt)
	case len(r.IdempotencyKey) > MaxKeyBytes:
		return nil, invalid("the idempotency key has %d bytes and the limit is %d", len(r.IdempotencyKey), MaxKeyBytes)
	case r.Window < 0:
		return nil, invalid("the window cannot be negative")
	}
	if err := r.Session.Validate(); err != nil {
		return nil, err
	}
	if err := checkMessage(r.Message); err != nil {
		return nil, err
	}
	event := &Event{
		InvocationID: "e-" + uuid.NewString(),
		Author:       UserAuthor,
		Content:      &genai.Content{Role: genai.RoleUser, Parts: r.Message.Parts},
		Delta:        r.Delta,
	}
	if due := inside.Of(&r).Run; due != nil && due.run().Trigger != "" {
		name, _ := json.Marshal(due.run().Trigger) // A string always encodes.
		event.setMetadata(conversation.TriggerKey, name)
	}
	if len(event.Results()) > 0 {
		if err := r.noteAnswerer(event); err != nil {
			return nil, err
		}
	}
	message, err := newDraft(event)
	if err != nil {
		return nil, err
	}
	if message.split != nil {
		message.split.sharesFiles = true // As TurnRequest.Message says.
	}
	return message, nil
}

// checkMessage refuses what a model would refuse, since a stored message is sent with every later turn.
func checkMessage(message *genai.Content) error {
	switch {
	case message == nil:
		return invalid("newMessage is required")
	case message.Role != "" && message.Role != genai.RoleUser:
		return invalid("newMessage.role is %.40q and must be %q", message.Role, genai.RoleUser)
	case len(message.Parts) == 0:
		return invalid("newMessage.parts is empty")
	}
	for i, part := range message.Parts {
		switch {
		case part == nil:
			return invalid("newMessage.parts[%d] is null", i)
		case reflect.ValueOf(*part).IsZero():
			return invalid("newMessage.parts[%d] is empty", i)
		case part.FunctionCall != nil:
			return invalid("newMessage.parts[%d] is a functionCall, which only a model can make", i)
		case part.InlineData != nil && (part.InlineData.MIMEType == "" || len(part.InlineData.Data) == 0):
			return invalid("newMessage.parts[%d].inlineData needs a mimeType and data", i)
		case part.FileData != nil && part.FileData.FileURI == "":
			return invalid("newMessage.parts[%d].fileData needs a fileUri", i)
		}
	}
	return nil
}

// fingerprintAsSent is fingerprint for a message that may have been rewritten. If it was, only one byte of the original's
// digest is kept. That still catches a client that reuses keys, and is too little to find a redacted number by trial.
func fingerprintAsSent(message *draft, sent *Sent) (string, error) {
	stored, err := fingerprint(message)
	if err != nil || sent == nil {
		return stored, err
	}
	original, err := newDraft(&Event{Author: UserAuthor, Content: &genai.Content{Role: genai.RoleUser, Parts: sent.Message.Parts}, Delta: sent.Delta})
	if err != nil {
		return "", err
	}
	asSent, err := fingerprint(original)
	if err != nil || asSent == stored {
		return asSent, err
	}
	return asSent[:2], nil
}

// sameFingerprint compares as much as both have, since a message may have been rewritten in only one of two tries.
func sameFingerprint(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// fingerprint returns a digest of what a message and its delta mean. The order of an object's keys does not count.
func fingerprint(message *draft) (string, error) {
	delta := slices.Clone(message.event.Delta)
	slices.SortStableFunc(delta, func(a, b Op) int { return strings.Compare(a.Key, b.Key) })
	// Decoded objects are maps, and a map encodes with its keys in order.
	var sorted any
	if err := jsonx.Convert(delta, &sorted); err != nil {
		return "", err
	}
	var digest string
	err := jsonx.Lend([]any{message.event.Content, sorted}, func(data []byte) { digest = record.Digest(data) })
	return digest, err
}
