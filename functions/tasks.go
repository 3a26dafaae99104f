package functions

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the worker's routes, which the platform calls: Pub/Sub to save a session to
// memory, Cloud Tasks to start a run or a delivery, and a scheduler to run the sweep.

const (
	// pushTimeout is within both the 540 s that an event function may run and Pub/Sub's longest ack deadline.
	pushTimeout = 8 * time.Minute
	// sweepTimeout is within Cloud Scheduler's default deadline of 3 minutes. Only a turn that the sweep has started goes on past it.
	sweepTimeout = 150 * time.Second
)

// SaveMemory handles one delivery from Pub/Sub: the body of a push, which is also
// the data of a CloudEvent. An error asks Pub/Sub to deliver the message again. A
// message that can never succeed is only logged, since failures slow the whole
// subscription.
func (h *Handler) SaveMemory(ctx context.Context, delivery []byte) error {
	if h.memory == nil {
		return agent.ErrNoMemory
	}
	leave, err := h.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	ctx, release := h.drain.WithAbort(ctx)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	return h.memory.Receive(ctx, messageData(delivery))
}

// messageData returns the data of the message in a delivery. It returns nil for a
// malformed delivery, which Keeper.Receive then logs like any other that is not a notice.
func messageData(delivery []byte) []byte {
	var envelope struct {
		Message struct {
			Data []byte `json:"data"`
		} `json:"message"`
	}
	if err := json.Unmarshal(delivery, &envelope); err != nil {
		return nil
	}
	return envelope.Message.Data
}

// saveMemory is the target of a push subscription.
func (h *Handler) saveMemory(ex *exchange) error {
	delivery, err := ex.readBody()
	// A body that is too large can never succeed. Go on without it, so that it is logged and acknowledged.
	if err != nil && !errors.Is(err, sessionstore.ErrTooLarge) {
		return err
	}
	if err := h.SaveMemory(ex.ctx, delivery); err != nil {
		return err
	}
	return ex.reply(gate.Null())
}

// runJob is the target of a queue's tasks. Its work goes on if the queue stops waiting.
func (h *Handler) runJob(ex *exchange) error {
	var job sessionstore.Job
	if err := ex.decodeBody(&job); err != nil {
		return err
	}
	if job.DeliveryID == "" && len(*h.runners.Load()) == 0 {
		return &apiError{status: http.StatusServiceUnavailable, code: "no_apps", text: "This worker has no apps, so it cannot start runs.", retryAfter: time.Minute}
	}
	if err := h.runs.Work(ex.ctx, job); err != nil {
		return err
	}
	return ex.reply(gate.Null())
}

// sweep sweeps the sessions and the runs side by side, so that neither starves the other, and sends one report.
func (h *Handler) sweep(ex *exchange) error {
	ctx, cancel := context.WithTimeout(ex.ctx, sweepTimeout)
	defer cancel()
	var report, ofRuns sessionstore.SweepReport
	var both errgroup.Group
	both.Go(func() (err error) {
		report, err = h.sweepSessions(ctx)
		return err
	})
	both.Go(func() (err error) {
		ofRuns, err = h.runs.Sweep(ctx)
		return err
	})
	if err := both.Wait(); err != nil {
		return err
	}
	report.Ran = ofRuns.Ran
	report.Delivered = ofRuns.Delivered
	report.Failed += ofRuns.Failed
	report.Complete = report.Complete && ofRuns.Complete
	return ex.reply(gate.Plain(report))
}

func (h *Handler) sweepSessions(ctx context.Context) (sessionstore.SweepReport, error) {
	if h.memory != nil {
		return h.memory.Sweep(ctx)
	}
	// With no memory there is nothing to save, but a delete or an erase may have been cut short.
	logFailure := func(user sessionstore.User, err error) {
		h.log.ErrorContext(ctx, "a chore of the sweep failed", "app", user.App, "error", err)
	}
	return h.store.Sweep(ctx, sessionstore.Sweep{Failed: logFailure})
}
