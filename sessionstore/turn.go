package sessionstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/line"
)

// This file has the Turn, which commits steps while it holds a session, and the ways in which a turn ends.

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
	// Interrupted is for a turn that gave way to a newer message. It ends as a cancelled turn does, but for its last event.
	// Only the turns of an agent.Runner learn that they should.
	Interrupted Outcome = "interrupted"
)

// A Turn holds a session, by a lease that it renews until End. Each of its
// commits is conditional on still holding it. It is safe for concurrent use.
type Turn struct {
	turnDoor

	store *Store
	// owner is the name in the lease.
	owner       string
	invocation  string
	incarnation string
	resumed     bool
	history     turnHistory
	// announces is turnRequestInside.Announce.
	announces bool
	// byWorker says that a worker runs the turn, and will record its outcome if it is a run's.
	byWorker bool
	// interrupterName is that of the turn's request, whose repeats do not interrupt it.
	interrupterName string
	// sessionPlace holds back this process's next turn on the session.
	sessionPlace *line.Place

	ctx  context.Context
	stop context.CancelCauseFunc
	// commitLock admits one commit at a time. It is a channel so that renewLease can give up waiting for it.
	commitLock chan struct{}

	// checkNow, stopRenewer and renewerDone are how the turn talks to renewLease.
	checkNow    chan struct{}
	stopRenewer context.CancelFunc
	renewerDone chan struct{}
	// poller belongs to renewLease, which starts a new one after each of the turn's commits.
	poller *headPoller

	meter meter

	// mu guards the rest.
	mu sync.Mutex
	// snap is the session as of the turn's last commit or read. The next commit starts from it.
	snap   *snapshot
	events []*Event
	// checkpoint is kept apart from snap, which may show the checkpoint of a turn that has taken over.
	checkpoint json.RawMessage
	// endCause is why the turn can commit no more. It is nil while it can.
	endCause error
	// jobs are those that the turn's commits have called for.
	jobs []Job
	// askedToYield says that the head's queue, as last seen, has a request that interrupts.
	askedToYield bool
	// interruptible holds the cancel functions of the contexts that UntilInterrupted has given out.
	interruptible map[context.Context]context.CancelCauseFunc
}

// turnInside has the methods of a Turn that only package agent needs.
type turnInside struct{ *Turn }

// A Step is what a turn commits at once.
type Step struct {
	// Events are given the turn's invocation id.
	Events []*Event
	// Checkpoint, if not nil, replaces what a resume of the turn is given.
	Checkpoint json.RawMessage

	stepDoor
}

// stepInside is what a Step has to do with runs.
type stepInside struct {
	// Runs are changes to the session's runs. They need at least one event.
	Runs []RunChange
	// RetryAfter is for the last step of a turn that ends as Failed or Suspended. If it is positive, the cause
	// may pass, and a run resumes the turn no sooner than this.
	RetryAfter time.Duration
}

var errEnded = errors.New("the turn has ended")

// newTurn starts to renew the lease that the request has taken, and loads the history.
// events are those that the turn has stored so far, from the user's message on.
func (a *admission) newTurn(ctx context.Context, snap *snapshot, events []*Event, resumed bool) (*Turn, error) {
	t := &Turn{
		store:           a.store,
		owner:           a.owner,
		invocation:      events[0].InvocationID,
		incarnation:     snap.head.Incarnation,
		resumed:         resumed,
		announces:       a.Announce,
		byWorker:        a.Run != nil,
		interrupterName: a.interrupterName(),
		sessionPlace:    a.sessionPlace,
		commitLock:      make(chan struct{}, 1),
		checkNow:        make(chan struct{}, 1),
		renewerDone:     make(chan struct{}),
		snap:            snap.forCommits(),
		events:          events,
		checkpoint:      snap.head.Turn.Checkpoint,
		meter:           meter{budget: a.budget},
	}
	inside.Of(t).Turn = t
	t.ctx, t.stop = context.WithCancelCause(ctx)
	renewing, stopRenewer := context.WithCancel(context.WithoutCancel(ctx))
	t.stopRenewer = stopRenewer
	a.store.running.Store(a.Session, t)
	go t.renewLease(renewing)

	if err := t.prepare(ctx, snap, a.Window); err != nil {
		_, _ = t.End(Suspended, Step{}) // If this fails too, the lease lapses.
		return nil, err
	}
	return t, nil
}

// prepare loads what came before the turn's message.
func (t *Turn) prepare(ctx context.Context, snap *snapshot, window int) (err error) {
	if snap.isGuess {
		snap, err = t.replaceGuess(ctx, snap)
		if err != nil {
			return err
		}
	}
	// If the reply to the first commit was lost, the session may have moved on before that was found out.
	if err := t.checkLease(snap.head); err != nil {
		return err
	}
	history, err := t.store.loadHistory(ctx, snap, t.Events()[0].Seq, window)
	if err != nil {
		return err
	}
	t.history = history
	t.noteWindowPages(history.pages)
	return nil
}

// noteWindowPages lets the next turn read all of its window at once, even if large events spread that over many pages.
func (t *Turn) noteWindowPages(pages int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	snap := *t.snap
	snap.pagesSinceWindow = pages
	t.snap = &snap
}

// forCommits returns a copy of the snapshot with only the newest page, which is all that a commit needs.
func (s *snapshot) forCommits() *snapshot {
	copied := *s
	copied.options = loadOptions{pages: 1}
	copied.records = nil
	copied.pages = slices.Clone(s.pages[:min(len(s.pages), 1)])
	return &copied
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

// Jobs returns the jobs that the turn's commits have called for, for the caller to wake once the turn has ended.
func (t turnInside) Jobs() []Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.jobs)
}

func (t *Turn) latest() *snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.snap
}

func (t *Turn) noteUpdate(u *update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.snap = u.snap
	t.jobs = append(t.jobs, u.jobs...)
}

// whyEnded returns nil while the turn can commit.
func (t *Turn) whyEnded() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.endCause
}

func (t *Turn) lockCommits() { t.commitLock <- struct{}{} }

func (t *Turn) unlockCommits() { <-t.commitLock }

// Commit stores a step and returns its events as stored. It takes no context,
// because giving up midway would leave the outcome unknown; an outage ends it in seconds.
// If the session was lost just after the commit, it returns the events and an error.
func (t *Turn) Commit(step Step) ([]*Event, error) {
	drafts, err := t.draftsOf(step)
	if err != nil {
		return nil, err
	}
	t.lockCommits()
	defer t.unlockCommits()
	u, err := t.update(context.WithoutCancel(t.ctx), func(c *change) error {
		return t.addStep(c, drafts, step)
	})
	if err != nil {
		return nil, err
	}
	stored, err := t.noteCommitted(u, step.Checkpoint)
	if err != nil {
		return nil, err
	}
	// After a lost reply, the head that showed the commit may also show that another request has taken over.
	return stored, t.checkLease(u.snap.head)
}

// End commits a last step and frees the session. Unless the turn can be resumed,
// calls that have no result are closed. If the step is refused, with ErrInvalid or
// ErrTooLarge, the turn goes on. Any other result is final.
func (t *Turn) End(outcome Outcome, step Step) ([]*Event, error) {
	events, err := t.commitLast(step, cmp.Or(outcome, Completed))
	if !isRefusal(err) {
		<-t.renewerDone
	}
	return events, err
}

// commitLast stores a step and gives up the lease, in one commit.
func (t *Turn) commitLast(step Step, outcome Outcome) ([]*Event, error) {
	drafts, err := t.draftsOf(step)
	if err != nil {
		return nil, err
	}
	t.lockCommits()
	defer t.unlockCommits()
	u, err := t.update(context.WithoutCancel(t.ctx), func(c *change) error {
		if err := t.addStep(c, drafts, step); err != nil {
			return err
		}
		c.head.Turn.RetryAfter = inside.Of(&step).RetryAfter
		if c.head.Turn.OfRun && !t.byWorker {
			c.wakeAt(c.now)
		}
		return c.endTurn(outcome)
	})
	if isRefusal(err) {
		return nil, err
	}
	// Release while commits are locked, or renewLease could take the freed lease for a lost one.
	t.release(errEnded)
	if len(drafts) == 0 && errors.Is(err, ErrLeaseLost) {
		// There was nothing to store, and the session is free: perhaps by this very commit, whose reply was lost.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return t.noteCommitted(u, step.Checkpoint)
}

// draftsOf checks a step, and gives its events the turn's invocation id.
func (t *Turn) draftsOf(step Step) ([]*draft, error) {
	drafts, err := newDrafts(step.Events)
	if err != nil {
		return nil, err
	}
	if step.Checkpoint != nil && !json.Valid(step.Checkpoint) {
		return nil, invalid("the checkpoint is not JSON")
	}
	if len(inside.Of(&step).Runs) > 0 && len(drafts) == 0 {
		return nil, invalid("a step that changes runs needs an event, by which a lost reply is recognised")
	}
	for _, d := range drafts {
		d.event.InvocationID = t.invocation
	}
	return drafts, nil
}

// addStep adds a step to a change. drafts are the step's events.
func (t *Turn) addStep(c *change, drafts []*draft, step Step) error {
	if step.Checkpoint != nil {
		c.head.Turn.Checkpoint = slices.Clone(step.Checkpoint)
	}
	if err := c.append(drafts...); err != nil {
		return err
	}
	c.countTurn()
	if t.announces {
		if err := c.announceApprovals(drafts); err != nil {
			return err
		}
	}
	changes := inside.Of(&step).Runs
	if len(changes) == 0 {
		return nil
	}
	return c.applyRunChanges(changes)
}

// noteCommitted adds an update's events to the turn's own, and returns separate copies for the caller.
func (t *Turn) noteCommitted(u *update, checkpoint json.RawMessage) ([]*Event, error) {
	own, err := eventsOf(u.placed)
	if err != nil {
		return nil, err
	}
	for _, event := range own {
		// Keep only what is stored of the mirror, or the turn would hold a whole list for each append to it.
		event.mirror = storedMirror(event.mirror)
	}
	t.mu.Lock()
	t.events = append(t.events, own...)
	if checkpoint != nil {
		t.checkpoint = slices.Clone(checkpoint)
	}
	t.mu.Unlock()
	return eventsOf(u.placed)
}

// update commits a step under the lease, and renews the lease in the same commit. The caller has locked commits.
func (t *Turn) update(ctx context.Context, step stepFunc) (*update, error) {
	if err := t.whyEnded(); err != nil {
		return nil, err
	}
	u := t.newUpdate()
	defer t.meter.settle(u)
	err := u.run(ctx, func(c *change) error {
		if err := t.checkLease(c.head); err != nil {
			return err
		}
		c.head.Turn.Lease.Renewed = c.now
		return step(c)
	})
	t.noteUpdate(u)
	return u, err
}

// newUpdate returns an update that starts from the turn's last commit, and carries its usage. The caller must settle that.
func (t *Turn) newUpdate() *update {
	return &update{store: t.store, snap: t.latest(), cached: true, charge: t.meter.take()}
}

// release ends the turn within this process. The process's next turn can go ahead, even if a tool of this one is slow to stop.
func (t *Turn) release(cause error) {
	t.mu.Lock()
	if t.endCause == nil {
		t.endCause = cause
	}
	key := t.snap.key
	t.mu.Unlock()
	t.stop(cause)
	t.stopRenewer()
	t.store.running.CompareAndDelete(key, t)
	t.sessionPlace.Leave()
}

// endTurn records the outcome of the latest turn and frees its lease. Unless the turn can be resumed, it closes its calls.
func (c *change) endTurn(outcome Outcome) error {
	c.countTurn()
	turn := &c.head.Turn
	if c.head.Cancelled == turn.Invocation {
		outcome = Cancelled
	}
	notice := noticeEvent(turn.Invocation, CodeCancelled, "The turn was cancelled.")
	if outcome == Interrupted {
		outcome = Cancelled // Earlier releases know no other such outcome.
		notice = noticeEvent(turn.Invocation, CodeInterrupted, "A newer message interrupted the turn.")
	}
	turn.Outcome = outcome
	turn.Lease = claim{}
	if turn.OfRun && outcome == Suspended {
		turn.Suspended = c.now
	}
	if turn.resumable() {
		return nil
	}
	ended := *turn
	turn.Checkpoint = nil
	if outcome == Paused {
		return c.pause(ended)
	}
	if err := c.closeAfterTurn(ended); err != nil {
		return err
	}
	if outcome != Cancelled {
		return nil
	}
	c.head.Cancelled = turn.Invocation
	return c.appendEvents(notice)
}

// supersedeTurn makes way for a new message or a rewind. If the latest turn stopped midway, it can no longer be resumed.
func (c *change) supersedeTurn() error {
	c.countTurn()
	diedWhileCancelled := c.head.Turn.running() && c.head.Cancelled == c.head.Turn.Invocation
	if diedWhileCancelled {
		if err := c.endTurn(Cancelled); err != nil {
			return err
		}
	}
	turn := c.head.Turn
	if !turn.resumable() {
		c.head.Turn = turnRecord{}
		return nil
	}
	var err error
	if len(turn.Answered) > 0 {
		err = c.reopenQuestions()
	} else {
		err = c.closeAfterTurn(turn)
	}
	if err != nil {
		return err
	}
	c.head.Turn = turnRecord{}
	if turn.Outcome == Failed {
		return nil // A turn that failed has its notice already.
	}
	return c.appendEvents(noticeEvent(turn.Invocation, CodeInterrupted, "The turn stopped midway and the conversation has moved on."))
}

// noticeEvent returns the event that says why a turn ended early.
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
