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

	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/core/defaults"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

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
}

// Limits bound a turn. A zero field takes its default.
type Limits struct {
	// MaxModelCalls is the most model calls in one turn. The default is 100.
	MaxModelCalls int
	// Timeout is the longest that one attempt at a turn may hold its session. The default is 5 minutes.
	Timeout time.Duration
	// Window is the most events of earlier turns that the model sees. The default is 200.
	Window int
}

// A Request is one message from a user.
type Request struct {
	Session sessionstore.Key
	// Message shares its files' bytes with the turn, so they must not be changed while it runs.
	Message *genai.Content
	// Delta is committed with the message. Its temp: keys go to the turn alone, and are not echoed.
	Delta sessionstore.Delta
	// IdempotencyKey makes the request safe to repeat. A repeat replays a finished
	// turn, follows a running one, and resumes one that crashed or failed.
	IdempotencyKey string
	// OnBusy says whether to wait for another turn on the session. The default is to wait.
	OnBusy sessionstore.OnBusy
	// CreateSession makes the session, with InitialState, if it is missing.
	CreateSession bool
	InitialState  sessionstore.State
	// Stream asks for partial events while the model writes.
	Stream bool
	// EndUser says that the events go straight to the user, who must not be shown app: state.
	EndUser bool
	// Suspend, once closed, stops the turn before its next model call or tool, with ErrSuspended.
	Suspend <-chan struct{}
	// Completed, if not nil, is called after the last event of a turn that ran to its end, when Run may still have a summary to write.
	// To leave the loop without waiting for that summary, use Summarizing.
	Completed func()
	// Summarizing, if not nil, lets the loop over Run end with the turn while a summary is still under way. It is then
	// called once, with a function that waits for the summary. Call that when the reply is sent, and before ctx ends.
	Summarizing func(wait func())
}

// Text returns a message that holds only text.
func Text(text string) *genai.Content { return genai.NewContentFromText(text, genai.RoleUser) }

// A TurnError is the failure of a turn that had begun: its message is stored, and so are the events that were yielded.
type TurnError struct {
	InvocationID string
	Err          error
}

func (e *TurnError) Error() string { return e.Err.Error() }

func (e *TurnError) Unwrap() error { return e.Err }

// Run runs one turn and yields its events. Each is committed before it is
// yielded, partial ones aside, and the user's own message is not among them. An
// error comes last; the session stays usable after it.
//
// The turn waits for the loop's body. Breaking out of the loop cancels the turn
// for good, while the end of ctx leaves it for a repeat to resume.
//
// No event waits for a summary, but the end of the loop does, unless the request has Summarizing.
func (r *Runner) Run(ctx context.Context, request Request) iter.Seq2[*sessionstore.Event, error] {
	return func(yield func(*sessionstore.Event, error) bool) {
		ctx, work := observe.Turn.Start(ctx, request.Session.App)
		listening := true
		err := r.run(ctx, request, func(event *sessionstore.Event) bool {
			work.Note("invocation", event.InvocationID)
			listening = listening && yield(event, nil)
			return listening
		})
		if work.End(observe.Outcome(err)); err != nil && listening {
			yield(nil, err)
		}
	}
}

func (r *Runner) run(ctx context.Context, request Request, yield func(*sessionstore.Event) bool) error {
	if r.Agent == nil || r.Store == nil {
		return errors.New("a Runner needs an Agent and a Store")
	}
	temp, err := sessionstore.State{}.With(request.Delta.In(sessionstore.TempScope))
	if err != nil {
		return err
	}
	callerCtx := ctx // A summary may go on after this function has returned.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	recall := r.newMemorySearch(ctx, request)
	defer recall.stop()
	admitted := stopOnSuspend(request.Suspend, stop)
	turn, err := r.Store.Begin(ctx, sessionstore.TurnRequest{
		Session: request.Session, Message: request.Message, Delta: request.Delta,
		IdempotencyKey: request.IdempotencyKey, OnBusy: request.OnBusy,
		Create: request.CreateSession, InitialState: request.InitialState, Window: r.Window,
		Replay: func(event *sessionstore.Event) error {
			if !yield(event) {
				return sessionstore.ErrCancelled
			}
			return nil
		},
	})
	admitted()
	if errors.Is(err, sessionstore.ErrReplayed) {
		return nil
	} else if err != nil {
		return err
	}
	observe.Show(ctx, observe.Began{Invocation: turn.InvocationID()})
	attempt, listening := newAttempt(r, request, turn, temp, recall), true
	attempt.summary = newSummaryJob(callerCtx, attempt)
	handedOver := false
	defer func() {
		if !handedOver {
			attempt.summary.abandon()
		}
	}()
	err = attempt.drive(func(event *sessionstore.Event) bool {
		observe.Show(ctx, event)
		listening = yield(event)
		return listening
	})
	if err != nil {
		return &TurnError{InvocationID: turn.InvocationID(), Err: err}
	}
	if request.Completed != nil {
		request.Completed()
	}
	if !listening {
		return nil
	}
	underWay := attempt.summary.endTurn()
	if underWay && request.Summarizing != nil {
		handedOver = true
		request.Summarizing(attempt.summary.wait)
		return nil
	}
	attempt.summary.wait()
	return nil
}

// stopOnSuspend ends a wait for the session, during which there is no work to finish first.
func stopOnSuspend(suspend <-chan struct{}, stop context.CancelCauseFunc) (release func()) {
	released, done := make(chan struct{}), make(chan struct{})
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

// stopGrace is how long a stopped turn waits for code that is slow to heed its context.
const stopGrace = time.Second

// An ending is what the root agent left: an error, or a last batch to commit as the session is freed.
type rootResult struct {
	last batch
	err  error
}

// drive runs the agent on a goroutine of its own, yields its events on this one, and ends the turn.
func (r *attempt) drive(yield func(*sessionstore.Event) bool) error {
	limited, release := r.runner.withTimeout(r.turn.Context())
	defer release()
	ctx, stop := context.WithCancelCause(limited)
	defer stop(nil)
	// This frees the session if the caller's loop panics. After an ordinary end it does nothing.
	defer func() { _, _ = r.turn.End(sessionstore.Suspended, sessionstore.Step{}) }()

	var end rootResult
	earlier := r.turn.Events()
	lastSeq := earlier[len(earlier)-1].Seq
	func() {
		defer close(r.outboxClosed)
		done := make(chan rootResult, 1)
		go func() { done <- r.runRoot(ctx) }()
		var giveUp <-chan time.Time
		for stopped := ctx.Done(); ; {
			select {
			case d := <-r.outbox:
				if lastSeq = max(lastSeq, d.event.Seq); !yield(d.event) {
					stop(sessionstore.ErrCancelled)
				}
				close(d.taken)
			case <-stopped:
				stopped, giveUp = nil, time.After(stopGrace)
			case <-giveUp:
				end.err = ctx.Err()
				return
			case end = <-done:
				return
			}
		}
	}()
	if end.err != nil && ctx.Err() != nil && !errors.Is(end.err, ErrPaused) {
		end.err = context.Cause(ctx)
	}
	events, err := r.end(ctx, end, lastSeq)
	for _, event := range events {
		yield(event)
	}
	return err
}

// A delivery is an event on its way to the caller's loop.
type delivery struct {
	event *sessionstore.Event
	taken chan struct{}
}

// deliver returns once the caller's loop has dealt with the event.
func (r *attempt) deliver(event *sessionstore.Event) {
	d := delivery{event, make(chan struct{})}
	select {
	case r.outbox <- d:
		select {
		case <-d.taken:
		case <-r.outboxClosed:
		}
	case <-r.outboxClosed:
	}
}

func (r *attempt) runRoot(ctx context.Context) (end rootResult) {
	end.err = r.catchPanic(ctx, "the agent", func() error {
		if err := r.restore(); err != nil {
			return err
		}
		message, err := r.firstMessage(ctx)
		if err != nil {
			return err
		}
		r.nestedEvents, err = r.readNestedEvents(ctx)
		if err != nil {
			return err
		}
		end.last, err = r.runAgent(ctx, r.runner.Agent, place{root: r.runner.Agent, message: message, beforeState: func() {}})
		return err
	})
	if errors.Is(end.err, ErrNoAnswer) {
		return r.noAnswerResult(end.err)
	}
	return end
}

// firstMessage returns the message that began the work. After a pause that is not the turn's
// own, and an agent that chooses its way by the message must choose the same way again.
func (r *attempt) firstMessage(ctx context.Context) (*genai.Content, error) {
	if r.checkpoint.FirstMessageSeq == 0 {
		return r.turn.Events()[0].Content, nil
	}
	event, err := r.turn.Event(ctx, r.checkpoint.FirstMessageSeq)
	if err != nil {
		return nil, err
	}
	return event.Content, nil
}

// unansweredEnding ends the turn with no error, since one of its events gives the cause.
func (r *attempt) noAnswerResult(err error) rootResult {
	givesCause := func(event *sessionstore.Event) bool {
		return event.ErrorCode != "" && event.Author != sessionstore.SystemAuthor && !event.InTool()
	}
	if slices.ContainsFunc(r.turn.Events(), givesCause) {
		return rootResult{}
	}
	cause := causeOfNoAnswer(err)
	cause.Author = r.runner.Agent.Describe().Name
	return rootResult{last: batch{events: []*sessionstore.Event{cause}}}
}

func (r *Runner) maxModelCalls() int { return cmp.Or(r.MaxModelCalls, defaults.MaxModelCalls) }

func (r *Runner) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := cmp.Or(r.Timeout, defaults.TurnTimeout)
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w: it ran for %v", ErrLimit, timeout))
}

func (r *Runner) logger() *slog.Logger { return cmp.Or(r.Logger, slog.Default()) }
