package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/internal/core/record"
)

// OnBusy says what a turn does when another holds its session.
type OnBusy string

const (
	// Enqueue waits its turn, for up to Options.MaxWait. It is the default.
	Enqueue OnBusy = "enqueue"
	// Reject fails at once with ErrBusy.
	Reject OnBusy = "reject"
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
	OnBusy         OnBusy
	// Create makes the session, with InitialState, if it is missing.
	Create       bool
	InitialState State
	// Window is the most earlier events to load. Zero means DefaultWindow.
	Window int
	// Replay receives the events that earlier requests with the same key stored,
	// as they are stored. An error from it ends Begin. It may be nil.
	Replay func(*Event) error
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
	defer a.releaseKey()
	membudget.Queue(ctx)
	turn, err := a.run(ctx)
	if err != nil {
		a.sessionPlace.Leave()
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
	creation    creation
	options     loadOptions

	// owner names this request in the queue and in the lease.
	owner        string
	sessionPlace *line.Place
	keyPlace     *line.Place
	deadline     time.Time
	watcher      claimWatcher
	queued       bool
	// replayed is the seq up to which an earlier request's events have been passed on.
	replayed int64
}

func (s *Store) newAdmission(request TurnRequest) (a *admission, err error) {
	request.Window = cmp.Or(request.Window, DefaultWindow)
	a = &admission{
		TurnRequest: request, store: s, owner: rand.Text(), watcher: claimWatcher{},
		deadline: time.Now().Add(s.maxWait), options: loadOptions{pages: windowPages(request.Window)},
	}
	if a.message, err = request.messageDraft(); err != nil {
		return nil, err
	}
	if a.creation, err = newCreation(request.InitialState); err != nil {
		return nil, err
	}
	if request.IdempotencyKey != "" {
		a.options.receipt = request.Session.receiptRecord("key", request.IdempotencyKey)
		if a.fingerprint, err = fingerprint(a.message); err != nil {
			return nil, err
		}
	}
	// Both lines are joined at once, or two twins could each be ahead in one of them.
	s.joinMu.Lock()
	defer s.joinMu.Unlock()
	if request.IdempotencyKey != "" {
		a.keyPlace = s.sameKeyQueues.Join(a.options.receipt)
	}
	a.sessionPlace = s.sessionQueues.Join(request.Session)
	return a, nil
}

// releaseKey lets the next request with the same key go on, now that it can find this one's receipt.
func (a *admission) releaseKey() {
	if a.keyPlace != nil {
		a.keyPlace.Leave()
	}
}

var errRepeat = errors.New("the request repeats an earlier one")

func (a *admission) run(ctx context.Context) (*Turn, error) {
	// A request with a key looks before it waits, since it may repeat the very turn that is ahead of it.
	wait := a.awaitLocalTurns
	if a.keyPlace != nil {
		wait = a.awaitSameKey
	}
	if err := wait(ctx); err != nil {
		return nil, err
	}
	for {
		atFront := a.sessionPlace.AtFront()
		u, err := a.store.update(ctx, a.Session, a.options, func(c *change) error { return a.tryToOpen(c, atFront) })
		switch {
		case errors.Is(err, errRepeat):
			a.releaseKey()
			a.sessionPlace.Leave()
			a.leaveQueue(ctx)
			return a.serveRepeat(ctx, u.snap)
		case err != nil:
			return nil, err
		case len(u.placed) > 0:
			a.queued = false
			return a.start(ctx, u)
		case !atFront:
			err = a.awaitLocalTurns(ctx)
		default:
			err = waitParked(ctx, a.awaitOtherInstances)
		}
		if err != nil {
			return nil, err
		}
	}
}

// tryToOpen starts the turn if it can, and otherwise keeps its place in the session's queue.
func (a *admission) tryToOpen(c *change, atFront bool) error {
	switch {
	case c.head.visible() && c.receipt.Seq > 0 && c.receipt.Fingerprint != a.fingerprint:
		return ErrKeyReused
	case c.head.visible() && c.head.Rewound.contains(c.receipt.Seq):
		return ErrRewound
	case c.head.visible() && c.receipt.Seq > 0:
		return errRepeat
	case !c.head.visible() && !a.Create:
		return notFound(a.Session)
	case !atFront:
		return errUnchanged
	case !c.head.visible():
		if err := a.creation.startSession(c, storedScopes...); err != nil {
			return err
		}
	case a.mustWait(c.head, c.now):
		return a.joinQueue(c)
	}
	c.head.Queue = slices.DeleteFunc(c.head.Queue, func(q claim) bool { return q.Owner == a.owner || !a.watcher.isLive(q, c.now) })
	return a.openTurn(c)
}

// openTurn closes what earlier turns left, stores the message and takes the lease.
func (a *admission) openTurn(c *change) error {
	if err := c.supersedeTurn(); err != nil {
		return err
	}
	if err := c.closeCalls(endsWithTurn); err != nil {
		return err
	}
	answered, err := c.head.readAnswers(&a.message.event)
	if err != nil {
		return err
	}
	if len(a.message.event.Results()) == 0 {
		if err := c.closeExcessCalls(); err != nil {
			return err
		}
	}
	if err := c.append(a.message); err != nil {
		return err
	}
	invocation := a.message.event.InvocationID
	c.head.Turn = turnRecord{
		Invocation: invocation, Flow: cmp.Or(answered.flow, invocation), First: c.head.Seq, Lease: a.newLease(c.now),
		Checkpoint: c.head.Paused[answered.flow], Answered: answered.questions, OnlyProgress: answered.onlyProgress(),
	}
	if a.IdempotencyKey == "" {
		return nil
	}
	return c.putRecord(a.options.receipt, receipt{Seq: c.head.Seq, Invocation: c.head.Turn.Invocation, Fingerprint: a.fingerprint})
}

func (a *admission) newLease(now time.Time) claim { return claim{a.owner, now, a.store.lease} }

// start hands over a turn whose message has just been committed.
func (a *admission) start(ctx context.Context, u *update) (*Turn, error) {
	membudget.Lead(ctx)
	message := u.placed[len(u.placed)-1]
	own, err := eventsOf([]placedEvent{message})
	if err != nil {
		return nil, err
	}
	return a.newTurn(ctx, u.snap, own, false)
}

// messageDraft checks the request and returns its event.
func (r TurnRequest) messageDraft() (*draft, error) {
	switch {
	case r.OnBusy != "" && r.OnBusy != Enqueue && r.OnBusy != Reject:
		return nil, invalid("onBusy is %.40q; use %q or %q", r.OnBusy, Enqueue, Reject)
	case len(r.IdempotencyKey) > MaxKeyBytes:
		return nil, invalid("the idempotency key has %d bytes and the limit is %d", len(r.IdempotencyKey), MaxKeyBytes)
	case r.Window < 0:
		return nil, invalid("the window cannot be negative")
	}
	if err := cmp.Or(r.Session.Validate(), checkMessage(r.Message)); err != nil {
		return nil, err
	}
	message, err := newDraft(&Event{
		InvocationID: "e-" + uuid.NewString(), Author: UserAuthor, Delta: r.Delta,
		Content: &genai.Content{Role: genai.RoleUser, Parts: r.Message.Parts},
	})
	if err == nil && message.split != nil {
		message.split.sharesFiles = true
	}
	return message, err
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

// fingerprint tells requests apart by meaning: the order of an object's keys does not count.
func fingerprint(message *draft) (string, error) {
	delta := slices.Clone(message.event.Delta)
	slices.SortStableFunc(delta, func(a, b Op) int { return strings.Compare(a.Key, b.Key) })
	var sorted any
	if err := jsonx.Convert(delta, &sorted); err != nil {
		return "", err
	}
	var digest string
	err := jsonx.Lend([]any{message.event.Content, sorted}, func(data []byte) { digest = record.Digest(data) })
	return digest, err
}

// serveRepeat serves a request whose key is known: it replays, follows, and at last may resume.
func (a *admission) serveRepeat(ctx context.Context, snap *snapshot) (*Turn, error) {
	first, incarnation := snap.receipt, snap.head.Incarnation
	a.replayed = first.Seq
	for {
		if snap.head.Incarnation != incarnation || !snap.head.visible() {
			return nil, notFound(a.Session)
		}
		turn := snap.head.Turn
		ours := turn.Lease.Owner == a.owner
		if ours {
			membudget.Lead(ctx)
		}
		resumable := turn.Invocation == first.Invocation && turn.resumable()
		if err := a.replay(ctx, snap, first.Invocation, resumable); err != nil {
			return nil, err
		}
		var err error
		switch {
		case !resumable:
			return nil, ErrReplayed
		case ours:
			return a.resume(ctx, snap)
		case a.watcher.isLive(turn.Lease, a.store.now()):
			snap, err = a.awaitOriginal(ctx, snap.head.Seq)
		default:
			snap, err = a.takeOver(ctx, snap)
		}
		if err != nil {
			return nil, err
		}
	}
}

// awaitOriginal waits for news, after a seq, of the turn that the request repeats.
func (a *admission) awaitOriginal(ctx context.Context, seq int64) (*snapshot, error) {
	err := membudget.Park(ctx, func() error { return a.store.awaitProgress(ctx, a.Session, seq, a.watcher) })
	if err != nil {
		return nil, err
	}
	return a.store.load(ctx, a.Session, a.options)
}

// takeOver tries for the lease of a turn that has stopped. It goes ahead of the
// queue, since any turn that came first would make this one impossible to finish.
func (a *admission) takeOver(ctx context.Context, snap *snapshot) (*snapshot, error) {
	u := &update{store: a.store, snap: snap}
	err := u.run(ctx, func(c *change) error {
		turn := &c.head.Turn
		if turn.Invocation != snap.receipt.Invocation || !turn.resumable() || a.watcher.isLive(turn.Lease, c.now) {
			return errUnchanged
		}
		turn.Outcome, turn.Lease = "", a.newLease(c.now)
		return nil
	})
	return u.snap, err
}

func (a *admission) resume(ctx context.Context, snap *snapshot) (*Turn, error) {
	own, err := a.store.turnEvents(ctx, snap, snap.head.Turn.Invocation, snap.head.Turn.First)
	if err != nil {
		return nil, err
	}
	return a.newTurn(ctx, snap, own, true)
}

// replay passes on the turn's events that it has not yet. It leaves out the
// notice of a failure that a resume has overtaken, or is about to.
func (a *admission) replay(ctx context.Context, snap *snapshot, invocation string, resumable bool) error {
	if a.Replay == nil {
		return nil
	}
	events, err := a.store.turnEvents(ctx, snap, invocation, a.replayed+1)
	if err != nil {
		return err
	}
	a.replayed = snap.head.Seq
	completed := snap.head.Turn.Invocation == invocation && (snap.head.Turn.Outcome == Completed || snap.head.Turn.Outcome == Paused)
	mirrors := &mirrorReader{store: a.store, snap: snap}
	for i, event := range events {
		if event.Author == SystemAuthor && (resumable || completed || i < len(events)-1) {
			continue
		}
		event, err := mirrors.withAllValues(ctx, event)
		if err != nil {
			return err
		}
		if err := a.Replay(event); err != nil {
			return err
		}
	}
	return nil
}

// turnEvents reads an invocation's events from a seq on. Turns never interleave,
// so they end where the next one opens.
func (s *Store) turnEvents(ctx context.Context, snap *snapshot, invocation string, from int64) ([]*Event, error) {
	var own []*entry
	blobBytes := 0
	for e, err := range s.entries(ctx, snap, from, snap.head.Seq) {
		if err != nil {
			return nil, err
		}
		if e.Invocation == invocation {
			own = append(own, e)
			blobBytes += e.blobBytes()
		} else if e.OpensTurn {
			break
		}
	}
	// They are read in batches, and all held.
	if err := membudget.Claim(ctx, membudget.Blobs, blobBytes); err != nil {
		return nil, err
	}
	return s.readEvents(ctx, snap, own)
}
