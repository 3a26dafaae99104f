package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore"
)

// This file is what a turn has to do with runs, the turns that nobody waits for: how a tool
// schedules and cancels them, who is told, and which failures are worth another try.

// A Waker sees that stored work is done on time. A runs.Dispatcher is one: set Runner.Waker to it.
type Waker interface {
	// Wake is given the jobs that a turn calls for. They are stored already, so it has no error to report.
	Wake(ctx context.Context, jobs []sessionstore.Job)
	// Announces reports whether there is a receiver for news of runs and approvals.
	Announces() bool
}

// ScheduleRun schedules a run in the call's session, with the rights of the call's turn. Of the request
// it takes the message, the delta, the trigger and the time. The run is stored with the call's
// result, or not at all, and a rewind past that result cancels it. An end user's run can schedule another no sooner than a minute ahead.
func (c *Call) ScheduleRun(ctx context.Context, request sessionstore.RunRequest) (sessionstore.Run, error) {
	if err := c.catchUp(); err != nil {
		return sessionstore.Run{}, err
	}
	request.EndUser = c.EndUser
	if c.EndUser && c.attempt.request.run() != nil && isWithinAMinute(request, c.attempt.runner.Store.Now()) {
		// No rate limit sees a run's turn, so one message could otherwise start turns without end, as fast as they go.
		return sessionstore.Run{}, fmt.Errorf("%w: a run can schedule another only a minute or more ahead", sessionstore.ErrInvalid)
	}
	request.Session = c.Session
	request, err := c.attempt.runner.ScreenRun(ctx, request)
	if err != nil {
		return sessionstore.Run{}, privateIfFault(err)
	}
	run, change, err := inside.Of(c.attempt.turn).PlanRun(ctx, request, c.State.pendingChanges().runs...)
	if err != nil {
		return sessionstore.Run{}, privateIfFault(err)
	}
	return run, c.changeRun(change)
}

func isWithinAMinute(request sessionstore.RunRequest, now time.Time) bool {
	return request.Cron == "" && request.Delay < time.Minute && request.At.Sub(now) < time.Minute
}

// CancelRun cancels one of the session's scheduled runs, when the call's result is stored.
func (c *Call) CancelRun(ctx context.Context, id string) (sessionstore.Run, error) {
	if err := c.catchUp(); err != nil {
		return sessionstore.Run{}, err
	}
	run, change, err := inside.Of(c.attempt.turn).PlanCancel(ctx, id)
	if err != nil {
		return sessionstore.Run{}, privateIfFault(err)
	}
	return run, c.changeRun(change)
}

// ScheduledRuns returns the session's scheduled runs, the next to start first. They show the changes of earlier calls, and not of this one.
func (c *Call) ScheduledRuns(ctx context.Context) ([]sessionstore.Run, error) {
	if err := c.catchUp(); err != nil {
		return nil, err
	}
	runs, err := inside.Of(c.attempt.turn).ScheduledRuns(ctx)
	return runs, privateIfFault(err)
}

func (c *Call) changeRun(change sessionstore.RunChange) error {
	return c.State.merge(stateChanges{runs: []sessionstore.RunChange{change}})
}

// A listingError is the failure of a Tool to list its functions, as when an MCP server is down.
type listingError struct{ error }

func (e listingError) Unwrap() error { return e.error }

// retryAfter returns how soon a turn that stopped with err is worth resuming, or 0 if the cause will not pass by itself.
func retryAfter(err error) time.Duration {
	const soon = time.Second
	_, listing := errors.AsType[listingError](err)
	if listing || errors.Is(err, sessionstore.ErrUnavailable) {
		return soon
	}
	failure, ok := errors.AsType[*ModelError](err)
	if !ok || errors.Is(err, ErrBadOutput) {
		return 0
	}
	unanswered := failure.Status == 0 || failure.Status == http.StatusRequestTimeout
	overloaded := failure.Status == http.StatusTooManyRequests || failure.Status >= http.StatusInternalServerError
	if !unanswered && !overloaded {
		return 0
	}
	return max(failure.RetryAfter, soon)
}
