package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the routes that run, follow and cancel a turn. /run and /run_sse share every
// step up to agent.Runner.Run, and differ only in how they send its events.
// The file ends with runReply, which keeps the events of /run until the turn is over.

// A runBody is the body of /run and /run_sse.
type runBody struct {
	AppName       string              `json:"appName"`
	UserID        string              `json:"userId"`
	SessionID     string              `json:"sessionId"`
	NewMessage    *genai.Content      `json:"newMessage"`
	Streaming     bool                `json:"streaming"`
	OnBusy        sessionstore.OnBusy `json:"onBusy"`
	CreateSession bool                `json:"createSession"`
	stateChange
}

func (b runBody) session() sessionstore.Key {
	return sessionstore.Key{App: b.AppName, User: b.UserID, ID: b.SessionID}
}

// run serves POST /run. It replies only when the turn has ended, since the status depends on how it ends.
func (h *Handler) run(ex *exchange) error {
	body, err := ex.readRunBody()
	if err != nil {
		return err
	}
	body.Streaming = false // Partial events are of no use in a reply that comes all at once.
	reply := &runReply{ex: ex, store: h.store, session: body.session()}
	turn, err := h.prepareTurn(ex, body)
	if err != nil {
		return err
	}
	for event, err := range turn {
		if err != nil {
			return err
		}
		reply.add(event)
	}
	return ex.reply(gate.Array(reply.values))
}

// runSSE serves POST /run_sse. It sends each event of the turn as it comes.
func (h *Handler) runSSE(ex *exchange) error {
	body, err := ex.readRunBody()
	if err != nil {
		return err
	}
	turn, err := h.prepareTurn(ex, body)
	if err != nil {
		return err
	}
	return ex.gate.Stream(ex.ctx, turn, gate.NeverWait, h.config.KeepAlive)
}

// follow streams a session's stored events until its running turn ends, on whichever instance that runs.
func (h *Handler) follow(ex *exchange) error {
	after, _, err := ex.queryNumber("after")
	if err != nil {
		return err
	}
	events := h.store.Follow(ex.ctx, ex.session(), int64(after))
	return ex.gate.Stream(ex.ctx, events, gate.WaitForClient, h.config.KeepAlive)
}

// cancel stops a session's running turn, on whichever instance that runs.
func (h *Handler) cancel(ex *exchange) error {
	cancelled, err := h.store.Cancel(ex.ctx, ex.session())
	if err != nil {
		return err
	}
	return ex.reply(gate.Object(gate.Field("cancelled", gate.Plain(cancelled))))
}

// readRunBody reads the body of a run, and checks that it names a session.
func (ex *exchange) readRunBody() (runBody, error) {
	var body runBody
	if err := ex.decodeBody(&body); err != nil {
		return runBody{}, err
	}
	// The path of a run names no user, so only now is it certain whose share of memory pays.
	if err := ex.chargeToUser(body.UserID); err != nil {
		return runBody{}, err
	}
	switch {
	case body.AppName == "":
		return runBody{}, badInput("appName is required")
	case body.UserID == "":
		return runBody{}, badInput("userId is required")
	case body.SessionID == "":
		return runBody{}, badInput("sessionId is required")
	}
	return body, nil
}

// prepareTurn returns the events of the turn that a body asks for. The turn starts only when a loop ranges over them.
func (h *Handler) prepareTurn(ex *exchange, body runBody) (gate.Events, error) {
	turn, err := h.turnAsCaller(ex, agent.Request{
		Session:        body.session(),
		Message:        body.NewMessage,
		Delta:          body.delta(),
		IdempotencyKey: ex.request.Header.Get(idempotencyHeader),
		OnBusy:         body.OnBusy,
		CreateSession:  body.CreateSession,
		Stream:         body.Streaming,
	})
	if err != nil {
		return nil, err
	}
	return withoutReportedError(turn), nil
}

// turnAsCaller checks that the caller may make a request, and returns the events of its turn, which has the caller's rights.
func (h *Handler) turnAsCaller(ex *exchange, request agent.Request) (gate.Events, error) {
	if err := h.checkOwner(ex, request.Session.Owner()); err != nil {
		return nil, err
	}
	if err := h.checkWrite(ex, slices.Concat(request.Delta, request.InitialState.Delta(), request.Defaults.Delta())); err != nil {
		return nil, err
	}
	runner, err := h.runner(request.Session.App)
	if err != nil {
		return nil, err
	}
	if request.Defaults == nil {
		request.Defaults = h.config.InitialState
	}
	request.Suspend = h.drain.Suspended()
	request.EndUser = request.EndUser || !ex.caller.Trusted
	request.Sender = cmp.Or(ex.caller.User, request.Sender)
	return h.runTurn(ex, runner, request), nil
}

// runTurn returns the events of runner.Run. The turn goes on if the client disconnects.
// The events end with the turn: a summary that is still being written is left for awaitSummary.
func (h *Handler) runTurn(ex *exchange, runner *agent.Runner, request agent.Request) gate.Events {
	// Assume a late summary until the turn has ended, since a stream sends its headers before that.
	ex.gate.MayEndEarly(!runner.Summaries.Off)
	return func(yield func(*sessionstore.Event, error) bool) {
		ctx, release := h.drain.WithAbort(context.WithoutCancel(ex.ctx))
		// A late summary still needs ctx, and so takes over the duty to release it.
		request.Summarizing = func(wait func()) {
			ex.lateSummary = func() {
				defer release()
				wait()
			}
		}
		defer func() {
			if ex.lateSummary == nil {
				ex.gate.MayEndEarly(false)
				release()
			}
		}()
		events := runner.Run(ctx, request)
		events(yield)
	}
}

// withoutReportedError drops a turn's error if its last event already reports it.
// That is why a turn that is cancelled or reaches a limit is answered with 200.
func withoutReportedError(turn gate.Events) gate.Events {
	return func(yield func(*sessionstore.Event, error) bool) {
		var last *sessionstore.Event
		for event, err := range turn {
			if err != nil && reportsError(last, err) {
				return
			}
			if !yield(event, err) {
				return
			}
			last = event
		}
	}
}

// reportsError reports whether a turn's last event, which may be nil, is the notice of a limit or of a cancel.
func reportsError(last *sessionstore.Event, err error) bool {
	if last == nil || last.Author != sessionstore.SystemAuthor {
		return false
	}
	reachedLimit := last.ErrorCode == agent.CodeLimit || last.ErrorCode == sessionstore.CodeBudget
	return reachedLimit || errors.Is(err, sessionstore.ErrCancelled)
}

// awaitSummary waits for a summary that outlasts its turn, since no work may outlive its request.
// It first ends the response, which is all written by then, so that the client does not wait too.
func (ex *exchange) awaitSummary() {
	if ex.lateSummary == nil {
		return
	}
	ex.gate.EndEarly()
	ex.lateSummary()
}

// A runReply keeps a turn's events for /run. It holds the first ones in memory. Once the gate
// will hold no more, it notes only where each further event is stored, and reads those back to send them.
type runReply struct {
	ex      *exchange
	store   *sessionstore.Store
	session sessionstore.Key

	// held are the first events, encoded, and inStore all that came after them.
	held    []gate.Value
	inStore []eventRef
}

// An eventRef identifies an event in a session's log.
type eventRef struct {
	id  string
	seq int64
}

func refTo(event *sessionstore.Event) eventRef { return eventRef{id: event.ID, seq: event.Seq} }

func (r *runReply) add(event *sessionstore.Event) {
	// Hold nothing after an event that was left in the store, or the order would be lost.
	if len(r.inStore) == 0 {
		value, ok := r.ex.gate.Hold(r.ex.ctx, event)
		if ok {
			r.held = append(r.held, value)
			return
		}
	}
	if !event.Partial { // A partial event is never stored.
		r.inStore = append(r.inStore, refTo(event))
	}
}

// values yields the events in the order in which they were added.
func (r *runReply) values(yield func(gate.Value, error) bool) {
	for _, value := range r.held {
		if !yield(value, nil) {
			return
		}
	}
	if len(r.inStore) == 0 {
		return
	}
	err := r.readBack(func(event *sessionstore.Event) bool { return yield(gate.Event(event), nil) })
	if err != nil {
		yield(gate.Value{}, err)
	}
}

// readBack reads the events of r.inStore from the log. It skips any others among them, such as that of a PATCH.
func (r *runReply) readBack(yield func(*sessionstore.Event) bool) error {
	wanted := r.inStore
	_, events, err := r.store.Read(r.ex.ctx, r.session, sessionstore.After(wanted[0].seq-1))
	if err != nil {
		return err
	}
	for event, err := range events {
		if err != nil {
			return err
		}
		if refTo(event) != wanted[0] {
			continue
		}
		if !yield(event) {
			return nil
		}
		wanted = wanted[1:]
		if len(wanted) == 0 {
			return nil
		}
	}
	// The log lacks an event of this turn, so the session was deleted and a new one has its id.
	return fmt.Errorf("%w: %s", sessionstore.ErrNotFound, r.session.ID)
}
