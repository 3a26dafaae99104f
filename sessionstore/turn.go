package sessionstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/hearth/hearth/internal/base/line"
)

// An Outcome is how a turn ended.
type Outcome string

// The outcomes. A repeat of its request resumes a turn that failed or was suspended.
const (
	Completed Outcome = "completed"
	Cancelled Outcome = "cancelled"
	Failed    Outcome = "failed"
	// Paused is for a turn that left calls for the client. The turn that answers one starts with its last checkpoint.
	Paused Outcome = "paused"
	// Suspended is for a turn whose process is stopping.
	Suspended Outcome = "suspended"
)

// A Turn holds a session, by a lease that it renews until End. Each of its
// commits is conditional on still holding it. It is safe for concurrent use.
type Turn struct {
	store        *Store
	owner        string
	invocation   string
	incarnation  string
	resumed      bool
	history      turnHistory
	sessionPlace *line.Place

	ctx  context.Context
	stop context.CancelCauseFunc
	// commitLock admits one commit at a time.
	commitLock chan struct{}
	// checkNow asks the keeper to look at the lease; dismiss and keeperDone end it.
	checkNow    chan struct{}
	stopRenewer context.CancelFunc
	renewerDone chan struct{}

	mu     sync.Mutex
	snap   *snapshot
	events []*Event
	// checkpoint is kept apart from snap, which may come to be that of a turn that has taken over.
	checkpoint json.RawMessage
	// endCause is why the turn can commit no more.
	endCause error
}

// A Step is what a turn commits at once.
type Step struct {
	// Events are given the turn's invocation id.
	Events []*Event
	// Checkpoint, if not nil, replaces what a resume of the turn is given.
	Checkpoint json.RawMessage
}

var errEnded = errors.New("the turn has ended")

func (a *admission) newTurn(ctx context.Context, snap *snapshot, own []*Event, resumed bool) (*Turn, error) {
	slim := *snap
	slim.options, slim.pages = loadOptions{pages: 1}, slices.Clone(snap.pages[:min(len(snap.pages), 1)])
	t := &Turn{
		store: a.store, owner: a.owner, invocation: own[0].InvocationID, incarnation: snap.head.Incarnation,
		resumed: resumed, sessionPlace: a.sessionPlace, snap: &slim, events: own, checkpoint: snap.head.Turn.Checkpoint,
		commitLock: make(chan struct{}, 1), checkNow: make(chan struct{}, 1), renewerDone: make(chan struct{}),
	}
	t.ctx, t.stop = context.WithCancelCause(ctx)
	keeping, dismiss := context.WithCancel(context.WithoutCancel(ctx))
	t.stopRenewer = dismiss
	a.store.running.Store(a.Session, t)
	go t.renewLease(keeping)

	// If the reply to the first commit was lost, the session may have moved on before that was found out.
	err := t.checkLease(snap.head)
	if err == nil {
		t.history, err = a.store.loadHistory(ctx, snap, own[0].Seq, a.Window)
	}
	if err != nil {
		_, _ = t.End(Suspended, Step{}) // If this fails too, the lease lapses.
		return nil, err
	}
	return t, nil
}

// Context ends when the turn does. Its cause is ErrCancelled, ErrLeaseLost or
// ErrNotFound if the session was taken from the turn.
func (t *Turn) Context() context.Context { return t.ctx }

// InvocationID is shared by the turn's events.
func (t *Turn) InvocationID() string { return t.invocation }

// Resumed reports whether an earlier request began this turn.
func (t *Turn) Resumed() bool { return t.resumed }

// Window returns the whole turns that came just before this one and after the Summary, less what was rewound.
// An event that there is no room for is shortened: its files have no bytes, and a very long
// result is cut. Event returns it whole. The caller must not change them.
func (t *Turn) Window() []*Event { return t.history.window }

// Events returns the turn's stored events, from the user's message on. The caller must not change them.
func (t *Turn) Events() []*Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.events)
}

// State returns the state as of the turn's last commit. The caller must not change its values.
func (t *Turn) State() State { return t.latest().state() }

// Checkpoint returns the one that the turn last committed, or nil.
func (t *Turn) Checkpoint() json.RawMessage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkpoint
}

func (t *Turn) latest() *snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.snap
}

// Commit stores a step and returns its events as stored. It takes no context,
// because giving up midway would leave the outcome unknown; an outage ends it in seconds.
// If the session was lost just after the commit, it returns the events and an error.
func (t *Turn) Commit(step Step) ([]*Event, error) { return t.commit(step, "") }

// End commits a last step and frees the session. Unless the turn can be resumed,
// calls that have no result are closed. If the step is refused, with ErrInvalid or
// ErrTooLarge, the turn goes on. Any other result is final.
func (t *Turn) End(outcome Outcome, step Step) ([]*Event, error) {
	events, err := t.commit(step, cmp.Or(outcome, Completed))
	if !isRefusal(err) {
		<-t.renewerDone
	}
	return events, err
}

func (t *Turn) commit(step Step, outcome Outcome) ([]*Event, error) {
	drafts, err := newDrafts(step.Events)
	if err != nil {
		return nil, err
	}
	if step.Checkpoint != nil && !json.Valid(step.Checkpoint) {
		return nil, invalid("the checkpoint is not JSON")
	}
	for _, d := range drafts {
		d.event.InvocationID = t.invocation
	}
	t.commitLock <- struct{}{}
	defer func() { <-t.commitLock }()
	u, err := t.update(context.WithoutCancel(t.ctx), func(c *change) error {
		if step.Checkpoint != nil {
			c.head.Turn.Checkpoint = slices.Clone(step.Checkpoint)
		}
		if err := c.append(drafts...); err != nil || outcome == "" {
			return err
		}
		return c.endTurn(outcome)
	})
	if outcome != "" && !isRefusal(err) {
		t.release(errEnded) // Before the keeper can look, and take the freed lease for a lost one.
	}
	if outcome != "" && len(drafts) == 0 && errors.Is(err, ErrLeaseLost) {
		return nil, nil // There was nothing to store, and the session is free: perhaps by this very commit.
	}
	if err != nil {
		return nil, err
	}
	own, err := eventsOf(u.placed)
	if err != nil {
		return nil, err
	}
	for _, event := range own {
		event.mirror = storedMirror(event.mirror) // Or the turn would hold a whole list for each append.
	}
	t.mu.Lock()
	if t.events = append(t.events, own...); step.Checkpoint != nil {
		t.checkpoint = slices.Clone(step.Checkpoint)
	}
	t.mu.Unlock()
	stored, err := eventsOf(u.placed)
	if outcome == "" && err == nil {
		err = t.checkLease(u.snap.head)
	}
	return stored, err
}

// update runs a step under the lease, and renews it. The caller holds t.writer.
func (t *Turn) update(ctx context.Context, step func(*change) error) (*update, error) {
	t.mu.Lock()
	u, over := &update{store: t.store, snap: t.snap, cached: true}, t.endCause
	t.mu.Unlock()
	if over != nil {
		return nil, over
	}
	err := u.run(ctx, func(c *change) error {
		if err := t.checkLease(c.head); err != nil {
			return err
		}
		c.head.Turn.Lease.Renewed = c.now
		return step(c)
	})
	t.mu.Lock()
	t.snap = u.snap
	t.mu.Unlock()
	return u, err
}

// release lets the process's next turn go ahead, even if a tool of this one is slow to stop.
func (t *Turn) release(cause error) {
	t.mu.Lock()
	t.endCause = cmp.Or(t.endCause, cause)
	key := t.snap.key
	t.mu.Unlock()
	t.stop(cause)
	t.stopRenewer()
	t.store.running.CompareAndDelete(key, t)
	t.sessionPlace.Leave()
}

func (c *change) endTurn(outcome Outcome) error {
	turn := &c.head.Turn
	if c.head.Cancelled == turn.Invocation {
		outcome = Cancelled
	}
	turn.Outcome, turn.Lease = outcome, claim{}
	if turn.resumable() {
		return nil
	}
	ended := *turn
	turn.Checkpoint = nil
	if outcome == Paused {
		return c.pause(ended)
	}
	if err := c.closeAfterTurn(ended); err != nil || outcome != Cancelled {
		return err
	}
	c.head.Cancelled = turn.Invocation
	return c.appendEvents(noticeEvent(turn.Invocation, CodeCancelled, "The turn was cancelled."))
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
		err = c.closeAfterTurn(turn)
	}
	c.head.Turn = turnRecord{}
	// A turn that failed has its notice already.
	if err != nil || !turn.resumable() || turn.Outcome == Failed {
		return err
	}
	return c.appendEvents(noticeEvent(turn.Invocation, CodeInterrupted, "The turn stopped midway and the conversation has moved on."))
}

// noticeEvent is an event that says why a turn ended.
func noticeEvent(invocation, code, message string) *Event {
	return &Event{InvocationID: invocation, Author: SystemAuthor, ErrorCode: code, ErrorMessage: message}
}

// Event returns one of the session's events, whole, however old.
func (t *Turn) Event(ctx context.Context, seq int64) (*Event, error) {
	for _, event := range slices.Concat(t.Events(), t.Window()) {
		if event.Seq == seq && !t.history.shortened[seq] {
			return event, nil
		}
	}
	return t.store.eventAt(ctx, t.latest(), seq)
}
