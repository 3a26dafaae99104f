package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file is the outside of a turn. Runner.Run takes the session from the store, starts
// the root agent on a goroutine, passes its events to the caller's loop, and has the attempt end the turn.
// What the agents share while they run, and every commit of theirs, is in attempt.go.

// A Runner runs the turns of one app. It keeps nothing between turns and is safe for concurrent use.
type Runner struct {
	Agent Agent
	Store *sessionstore.Store
	// Memory is long-term memory, on the same Store. It may be nil if no agent uses it.
	Memory *memorybank.Keeper
	Limits
	Summaries Summaries
	// Logger is told of panics in tools and callbacks. The default is slog.Default.
	Logger *slog.Logger
	// Waker is told of the runs that tools schedule, and of the news that turns store. Without one, only a sweep finds those runs.
	Waker Waker
	// Plugins wrap every agent, model call and tool. They may be nil.
	Plugins *Plugins
}

// Limits bound a turn. A zero field takes its default.
type Limits struct {
	// MaxModelCalls is the most model calls in one turn. The default is 100.
	MaxModelCalls int
	// Timeout is the longest that one attempt at a turn may hold its session. The default is 5 minutes.
	Timeout time.Duration
	// Window is the most events of earlier turns that the model sees. The default is 200.
	Window int
	// UserTokensPerDay, if positive, is each user's budget of input and output tokens for a day in UTC.
	// Once it is spent, their turns are refused, or end before the next model call, with sessionstore.ErrBudget.
	UserTokensPerDay int64
}

// A Request is one message from a user.
type Request struct {
	Session sessionstore.Key
	// Message is what the user sent. The turn shares the bytes of its files, so do not change them while it runs.
	Message *genai.Content
	// Delta is committed with the message. Its temp: keys go to the turn alone, and are not echoed.
	Delta sessionstore.Delta
	// IdempotencyKey makes the request safe to repeat. A repeat replays a finished
	// turn, follows a running one, and resumes one that crashed or failed.
	IdempotencyKey string
	// OnBusy says what to do about another turn on the session. The default is to wait for it.
	OnBusy sessionstore.OnBusy
	// CreateSession makes the session, with InitialState, if it is missing.
	CreateSession bool
	InitialState  sessionstore.State
	// Defaults are the app's initial state, which InitialState overrides. A user: or app: key among them is set only if it is missing.
	Defaults sessionstore.State
	// Stream asks for partial events while the model writes.
	Stream bool
	// EndUser says that the events go straight to the user, who must not be shown app: state, and cannot
	// answer a question that is for staff. Work that an end user began keeps these rights, whoever carries it on.
	EndUser bool
	// Sender is the id of the member of staff who sends the message. It may be empty, and is recorded with an answer to a question.
	Sender string
	// Suspend, once closed, stops the turn before its next model call or tool, with ErrSuspended.
	Suspend <-chan struct{}
	// Completed, if not nil, is called after the last event of a turn that ran to its end. Run may
	// still have a summary to write then. To leave the loop without waiting for it, use Summarizing.
	Completed func()
	// Summarizing, if not nil, lets the loop over Run end with the turn while a summary is still
	// being written. In that case Summarizing is called once, with a function that waits for the
	// summary. Call that function after the reply is sent, and before ctx ends.
	Summarizing func(wait func())

	door
	// sent is the message as it came, if plugins have seen it.
	sent *sessionstore.Sent
}

type door = inside.Door[requestInside]

// requestInside is the part of a Request that package runs sets.
type requestInside struct {
	// Run is set if this is the turn of a run.
	Run *sessionstore.DueRun
}

// run returns the run whose turn this is, or nil.
func (r *Request) run() *sessionstore.DueRun { return inside.Of(r).Run }

// Text returns a message that holds only text.
func Text(text string) *genai.Content { return genai.NewContentFromText(text, genai.RoleUser) }

// A TurnError is the failure of a turn that had begun: its message is stored, and so are the events that were yielded.
type TurnError struct {
	InvocationID string
	Err          error
}

func (e *TurnError) Error() string { return e.Err.Error() }

func (e *TurnError) Unwrap() error { return e.Err }

// Run runs one turn and yields its events. Each event that is not partial is committed
// before it is yielded. The user's own message is not yielded. An error comes last, and
// the session stays usable after it.
//
// The turn waits for the loop's body. Breaking out of the loop cancels the turn for
// good. If ctx ends instead, a repeat of the request can resume the turn.
//
// No event waits for a summary, but the end of the loop does, unless the request has Summarizing.
func (r *Runner) Run(ctx context.Context, request Request) iter.Seq2[*sessionstore.Event, error] {
	return func(yield func(*sessionstore.Event, error) bool) {
		ctx, work := observe.Turn.Start(observe.Watched(ctx), request.Session.App)
		listening := true
		err := r.runTurn(ctx, request, func(event *sessionstore.Event) bool {
			work.Note("invocation", event.InvocationID)
			if listening {
				listening = yield(event, nil)
			}
			return listening
		})
		work.End(observe.Outcome(err))
		if err != nil {
			r.logFailure(ctx, request, err)
		}
		if err != nil && listening {
			yield(nil, err)
		}
	}
}

// runTurn has the store commit the message and give it the session, and then makes one attempt at the turn.
func (r *Runner) runTurn(callerCtx context.Context, request Request, yield func(*sessionstore.Event) bool) error {
	if r.Agent == nil || r.Store == nil {
		return errors.New("a Runner needs an Agent and a Store")
	}
	// A run's message was screened when the run was accepted.
	if r.plugins().seesMessages && request.run() == nil {
		screened, err := r.screenRequest(callerCtx, request)
		if err != nil {
			return err
		}
		request = screened
	}
	temp, err := sessionstore.State{}.With(request.Delta.In(sessionstore.TempScope))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(callerCtx)
	defer stop(nil)

	var search *memorySearch
	if r.Memory != nil {
		search = r.newMemorySearch(ctx, request)
		defer search.stop()
	}

	// Begin may wait for another turn. A shutdown ends that wait at once, since there is no work to finish.
	stopWatching := stopOnSuspend(request.Suspend, stop)
	turn, err := r.Store.Begin(ctx, r.turnRequest(ctx, request, yield))
	stopWatching()
	if errors.Is(err, sessionstore.ErrReplayed) {
		return nil
	}
	if err != nil {
		return err
	}
	key := request.Session
	observe.Show(ctx, observe.Began{App: key.App, User: key.User, Session: key.ID, Invocation: turn.InvocationID()})

	a := newAttempt(r, request, turn, temp, search)
	if len(temp) > 0 {
		a.noteTemp()
	}
	// The summary gets the caller's context, because it may go on after this function has returned.
	a.summary = newSummaryJob(callerCtx, a)
	return a.run(ctx, yield)
}

// wake passes on the jobs that a turn has called for.
func (r *Runner) wake(ctx context.Context, jobs []sessionstore.Job) {
	if r.Waker != nil && len(jobs) > 0 {
		r.Waker.Wake(ctx, jobs)
	}
}

// turnRequest puts a Request in the store's terms. If the request repeats an earlier one,
// the store passes that turn's events to yield.
func (r *Runner) turnRequest(ctx context.Context, request Request, yield func(*sessionstore.Event) bool) sessionstore.TurnRequest {
	turn := sessionstore.TurnRequest{
		Session:        request.Session,
		Message:        request.Message,
		Delta:          request.Delta,
		IdempotencyKey: request.IdempotencyKey,
		Sent:           request.sent,
		OnBusy:         request.OnBusy,
		Create:         request.CreateSession,
		InitialState:   request.InitialState,
		Defaults:       request.Defaults,
		Window:         r.Window,
		EndUser:        request.EndUser,
		Sender:         request.Sender,
		TokensPerDay:   r.UserTokensPerDay,
		Replay: func(event *sessionstore.Event) error {
			if !yield(event) {
				return sessionstore.ErrCancelled
			}
			return nil
		},
	}
	forRuns := inside.Of(&turn)
	forRuns.Run = request.run()
	forRuns.Announce = r.Waker != nil && r.Waker.Announces()
	forRuns.Wake = func(jobs []sessionstore.Job) { r.wake(ctx, jobs) }
	return turn
}

// stopOnSuspend calls stop with ErrSuspended if suspend is closed before stopWatching is called.
func stopOnSuspend(suspend <-chan struct{}, stop context.CancelCauseFunc) (stopWatching func()) {
	// If it is closed already, stop now. A goroutine would race the caller's first request to the store.
	select {
	case <-suspend:
		stop(ErrSuspended)
		return func() {}
	default:
	}
	released := make(chan struct{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-suspend:
			stop(ErrSuspended)
		case <-released:
		}
	}()
	return func() {
		close(released)
		<-done
	}
}

// run drives the turn to its end. It then waits for any summary that is being written, or hands that wait to the caller.
func (a *attempt) run(ctx context.Context, yield func(*sessionstore.Event) bool) error {
	handedOver := false
	defer func() {
		if !handedOver {
			a.summary.abandon()
			a.storeUsage(ctx)
		}
	}()

	listening := true
	err := a.drive(func(event *sessionstore.Event) bool {
		observe.Show(ctx, event)
		listening = yield(event)
		return listening
	})
	a.runner.wake(ctx, inside.Of(a.turn).Jobs())
	if a.runner.Plugins != nil {
		a.tellTurnEnded(ctx, err)
	}
	if err != nil {
		return &TurnError{InvocationID: a.turn.InvocationID(), Err: err}
	}
	if a.request.Completed != nil {
		a.request.Completed()
	}
	if !listening {
		return nil
	}

	underWay := a.summary.endTurn()
	if underWay && a.request.Summarizing != nil {
		handedOver = true
		a.request.Summarizing(func() {
			a.summary.wait()
			a.storeUsage(ctx)
		})
		return nil
	}
	a.summary.wait()
	return nil
}

// storeUsage stores what no commit of the turn or its summary has, such as a call whose session was deleted meanwhile.
func (a *attempt) storeUsage(ctx context.Context) {
	if err := inside.Of(a.turn).StoreUsage(context.WithoutCancel(ctx)); err != nil {
		a.runner.logger().WarnContext(ctx, "some usage may be left uncounted", "app", a.request.Session.App, "error", err)
	}
}

// stopGrace is how long a stopped turn waits for code that is slow to notice the end of its context.
const stopGrace = time.Second

// A rootResult is what the root agent left when it returned.
type rootResult struct {
	// last is still to be committed. It goes in the commit that frees the session.
	last batch
	err  error
}

// drive runs the agents within the turn's time limit, and then ends the turn and yields its last events.
func (a *attempt) drive(yield func(*sessionstore.Event) bool) error {
	limited, release := a.runner.withTimeout(a.turn.Context())
	defer release()
	ctx, stop := context.WithCancelCause(limited)
	defer stop(nil)
	// Free the session even if the caller's loop panics.
	defer a.suspendIfOpen()

	result, lastSeq := a.forwardEvents(ctx, stop, yield)
	failed := result.err != nil && !errors.Is(result.err, ErrPaused)
	if failed && ctx.Err() != nil {
		// Report why the turn was stopped, not the error that this caused in the agent.
		result.err = context.Cause(ctx)
	}
	events, err := a.end(ctx, result, lastSeq)
	for _, event := range events {
		yield(event)
	}
	return err
}

// forwardEvents runs the root agent on a new goroutine, and yields its events on this one.
// It returns when the agent does, or stopGrace after ctx ends. lastSeq is the sequence
// number of the last event that was yielded, or that the turn had when it began.
func (a *attempt) forwardEvents(ctx context.Context, stop context.CancelCauseFunc,
	yield func(*sessionstore.Event) bool,
) (result rootResult, lastSeq int64) {
	earlier := a.turn.Events()
	lastSeq = earlier[len(earlier)-1].Seq
	defer close(a.outboxClosed)

	done := make(chan rootResult, 1)
	go func() { done <- a.runRoot(ctx) }()

	stopped := ctx.Done()
	var giveUp <-chan time.Time
	for {
		select {
		case next := <-a.outbox:
			lastSeq = max(lastSeq, next.event.Seq)
			if !yield(next.event) {
				stop(sessionstore.ErrCancelled)
			}
			close(next.taken)
		case <-stopped:
			stopped = nil
			giveUp = time.After(stopGrace)
		case <-giveUp:
			return rootResult{err: ctx.Err()}, lastSeq
		case result := <-done:
			return result, lastSeq
		}
	}
}

// A delivery is an event on its way to the caller's loop.
type delivery struct {
	event *sessionstore.Event
	// taken is closed when the loop's body has returned.
	taken chan struct{}
}

// deliver passes an event to forwardEvents, and returns once the caller's loop has dealt with it.
func (a *attempt) deliver(event *sessionstore.Event) {
	next := delivery{event: event, taken: make(chan struct{})}
	select {
	case a.outbox <- next:
	case <-a.outboxClosed:
		return
	}
	select {
	case <-next.taken:
	case <-a.outboxClosed:
	}
}

// runRoot runs the app's root agent from where earlier attempts left it.
func (a *attempt) runRoot(ctx context.Context) rootResult {
	var last batch
	err := a.runner.catchPanic(ctx, "the agent", func() error {
		if err := a.restore(); err != nil {
			return err
		}
		message, err := a.firstMessage(ctx)
		if err != nil {
			return err
		}
		if len(a.checkpoint.NestedSteps) > 0 {
			a.nestedEvents, err = a.readNestedEvents(ctx)
			if err != nil {
				return err
			}
		}
		root := a.runner.Agent
		last, err = a.runAgent(ctx, root, place{root: root, message: message.Content, beforeState: func() {}})
		return err
	})
	if errors.Is(err, ErrNoAnswer) {
		return a.noAnswerResult(err)
	}
	return rootResult{last: last, err: err}
}

// firstMessage returns the message that began the work. After a pause this is an earlier turn's
// message, because an agent that chooses its way by the message must choose the same way again.
func (a *attempt) firstMessage(ctx context.Context) (*sessionstore.Event, error) {
	a.mu.Lock()
	seq := a.checkpoint.FirstMessageSeq
	a.mu.Unlock()
	if seq == 0 {
		return a.turn.Events()[0], nil
	}
	return a.turn.Event(ctx, seq)
}

// noAnswerResult ends the turn without an error after ErrNoAnswer, because an event reports the cause.
// If the turn has no such event yet, the result holds one.
func (a *attempt) noAnswerResult(err error) rootResult {
	givesCause := func(event *sessionstore.Event) bool {
		return event.ErrorCode != "" && event.Author != sessionstore.SystemAuthor && !event.InTool()
	}
	if slices.ContainsFunc(a.turn.Events(), givesCause) {
		return rootResult{}
	}
	cause := causeOfNoAnswer(err)
	cause.Author = a.runner.Agent.Describe().Name
	return rootResult{last: batch{events: []*sessionstore.Event{cause}}}
}

func (r *Runner) maxModelCalls() int { return cmp.Or(r.MaxModelCalls, defaults.MaxModelCalls) }

func (r *Runner) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := cmp.Or(r.Timeout, defaults.TurnTimeout)
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w: it ran for %v", ErrLimit, timeout))
}

func (r *Runner) windowEvents() int { return cmp.Or(r.Window, sessionstore.DefaultWindow) }

func (r *Runner) logger() *slog.Logger { return cmp.Or(r.Logger, slog.Default()) }

var noPlugins Plugins

func (r *Runner) plugins() *Plugins { return cmp.Or(r.Plugins, &noPlugins) }

// stoppedOnPurpose reports whether an error is that of a cancel or a shutdown, and so is no failure.
func stoppedOnPurpose(err error) bool {
	return errors.Is(err, sessionstore.ErrCancelled) || errors.Is(err, ErrSuspended)
}
