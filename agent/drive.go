package agent

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/sessionstore"
)

// Values of ErrorCode on the event that ends a failed turn.
const (
	// CodeLimit is for a turn that used up its model calls or its time, or outgrew a size limit.
	CodeLimit = "LIMIT_EXCEEDED"
	// CodeModelError is for a model failure that outlasted the retries.
	CodeModelError = history.CodeFailed
	// CodeModelRejected is for a request that the model refused, and no plainer history mended. If nothing
	// else came of the turn, its message is left out of later requests.
	CodeModelRejected = history.CodeRejected
	// CodeAgentError is for any other failure.
	CodeAgentError = "AGENT_ERROR"
)

// stopGrace is how long a stopped turn waits for code that is slow to heed its context.
const stopGrace = time.Second

// A delivery is an event on its way to the caller's loop.
type delivery struct {
	event *sessionstore.Event
	taken chan struct{}
}

// deliver returns once the caller's loop has dealt with the event.
func (r *run) deliver(event *sessionstore.Event) {
	d := delivery{event, make(chan struct{})}
	select {
	case r.outbox <- d:
		select {
		case <-d.taken:
		case <-r.closed:
		}
	case <-r.closed:
	}
}

// An ending is what the root agent left: an error, or a last batch to commit as the session is freed.
type ending struct {
	last batch
	err  error
}

// drive runs the agent on a goroutine of its own, yields its events on this one, and ends the turn.
func (r *run) drive(yield func(*sessionstore.Event) bool) error {
	limited, release := r.runner.withTimeout(r.turn.Context())
	defer release()
	ctx, stop := context.WithCancelCause(limited)
	defer stop(nil)
	// This frees the session if the caller's loop panics. After an ordinary end it does nothing.
	defer func() { _, _ = r.turn.End(sessionstore.Suspended, sessionstore.Step{}) }()

	var end ending
	earlier := r.turn.Events()
	lastSeq := earlier[len(earlier)-1].Seq
	func() {
		defer close(r.closed)
		done := make(chan ending, 1)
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

func (r *run) runRoot(ctx context.Context) (end ending) {
	end.err = r.guard(ctx, "the agent", func() error {
		if err := r.restore(); err != nil {
			return err
		}
		message, err := r.firstMessage(ctx)
		if err != nil {
			return err
		}
		r.toolSteps, err = r.readToolSteps(ctx)
		if err != nil {
			return err
		}
		end.last, err = r.runStep(ctx, r.runner.Agent, place{root: r.runner.Agent, message: message, beforeState: func() {}})
		return err
	})
	if errors.Is(end.err, ErrNoAnswer) {
		return r.unansweredEnding(end.err)
	}
	return end
}

// firstMessage returns the message that began the work. After a pause that is not the turn's
// own, and an agent that chooses its way by the message must choose the same way again.
func (r *run) firstMessage(ctx context.Context) (*genai.Content, error) {
	if r.progress.From == 0 {
		return r.turn.Events()[0].Content, nil
	}
	event, err := r.turn.Event(ctx, r.progress.From)
	if err != nil {
		return nil, err
	}
	return event.Content, nil
}

// unansweredEnding ends the turn with no error, since one of its events gives the cause.
func (r *run) unansweredEnding(err error) ending {
	givesCause := func(event *sessionstore.Event) bool {
		return event.ErrorCode != "" && event.Author != sessionstore.SystemAuthor && !event.InTool()
	}
	if slices.ContainsFunc(r.turn.Events(), givesCause) {
		return ending{}
	}
	cause := causeOfNoAnswer(err)
	cause.Author = r.runner.Agent.Describe().Name
	return ending{last: batch{events: []*sessionstore.Event{cause}}}
}

// end frees the session, and returns the events and the error that are left to yield.
func (r *run) end(ctx context.Context, end ending, lastSeq int64) ([]*sessionstore.Event, error) {
	err, outcome, last := end.err, sessionstore.Completed, sessionstore.Step{Events: end.last.events}
	if errors.Is(err, ErrPaused) {
		outcome = sessionstore.Paused
		last.Checkpoint, err = r.pausedAt(end.last)
	}
	if err == nil {
		var stored []*sessionstore.Event
		if stored, err = r.turn.End(outcome, last); err == nil {
			return withTemp(stored, end.last.events), nil
		}
	}
	// From here on the turn has failed, and err is what the caller must hear. If
	// the end cannot be committed either, the lease lapses and the effect is the same.
	switch {
	case errors.Is(err, sessionstore.ErrCancelled):
		_, _ = r.turn.End(sessionstore.Cancelled, sessionstore.Step{})
		return r.cancellation(ctx, lastSeq), err
	case errors.Is(err, ErrSuspended), errors.Is(err, sessionstore.ErrUnavailable),
		errors.Is(err, context.Cause(r.turn.Context())):
		checkpoint := r.sealCheckpoint()
		_, _ = r.turn.End(sessionstore.Suspended, sessionstore.Step{Checkpoint: checkpoint})
		return nil, err
	}
	notice := &sessionstore.Event{Author: sessionstore.SystemAuthor, ErrorCode: errorCode(err), ErrorMessage: err.Error()}
	checkpoint := r.sealCheckpoint()
	stored, _ := r.turn.End(sessionstore.Failed, sessionstore.Step{Events: []*sessionstore.Event{notice}, Checkpoint: checkpoint})
	if notice.ErrorCode != CodeLimit {
		stored = nil // The error says it all, and a server can still choose its status.
	}
	return stored, err
}

// cancellation reads the events that a cancel, from wherever it came, added to the turn.
func (r *run) cancellation(ctx context.Context, lastSeq int64) []*sessionstore.Event {
	session, err := r.runner.Store.Get(context.WithoutCancel(ctx), r.request.Session, sessionstore.After(lastSeq))
	if err != nil {
		return nil // The caller still learns of the cancel, from the error.
	}
	var events []*sessionstore.Event
	for _, event := range session.Events {
		if event.InvocationID == r.turn.InvocationID() {
			events = append(events, event)
		}
	}
	return events
}

func errorCode(err error) string {
	var failure *ModelError
	switch {
	case errors.Is(err, ErrLimit), errors.Is(err, sessionstore.ErrTooLarge):
		return CodeLimit
	case !errors.As(err, &failure):
		return CodeAgentError
	case failure.Status == http.StatusBadRequest, failure.Status == http.StatusUnprocessableEntity,
		history.Overflows(failure.Status, failure.wording()):
		return CodeModelRejected
	}
	return CodeModelError
}
