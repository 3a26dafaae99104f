package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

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

type events = gate.Events

func (h *Handler) run(x *exchange) error {
	var body runBody
	if err := x.decode(&body); err != nil {
		return err
	}
	all := &runReply{x: x, store: h.store, session: body.session()}
	turn, err := h.turn(x, body, false)
	if err != nil {
		return err
	}
	for event, err := range turn {
		if err != nil {
			return err
		}
		all.add(event)
	}
	return x.reply(gate.Array(all.values))
}

func (h *Handler) runStream(x *exchange) error {
	var body runBody
	if err := x.decode(&body); err != nil {
		return err
	}
	turn, err := h.turn(x, body, true)
	if err != nil {
		return err
	}
	return x.out.Stream(x.ctx, turn, gate.NeverWait, h.config.KeepAlive)
}

func (h *Handler) follow(x *exchange) error {
	after, _, err := x.number("after")
	if err != nil {
		return err
	}
	return x.out.Stream(x.ctx, h.store.Follow(x.ctx, x.session(), int64(after)), gate.WaitForClient, h.config.KeepAlive)
}

func (h *Handler) cancel(x *exchange) error {
	cancelled, err := h.store.Cancel(x.ctx, x.session())
	if err != nil {
		return err
	}
	return x.reply(gate.Object(gate.Field("cancelled", gate.Plain(cancelled))))
}

// turn checks a run request and returns its turn, which a client's leaving does not stop.
func (h *Handler) turn(x *exchange, body runBody, canStream bool) (events, error) {
	for _, field := range [][2]string{{"appName", body.AppName}, {"userId", body.UserID}, {"sessionId", body.SessionID}} {
		if field[1] == "" {
			return nil, badInput("%s is required", field[0])
		}
	}
	if err := cmp.Or(h.actAs(x, sessionstore.User{App: body.AppName, ID: body.UserID}), x.checkWrite(body.delta())); err != nil {
		return nil, err
	}
	runner, err := h.runner(body.AppName)
	if err != nil {
		return nil, err
	}
	request := agent.Request{
		Session: body.session(),
		Message: body.NewMessage, Delta: body.delta(), IdempotencyKey: x.r.Header.Get(idempotencyHeader),
		OnBusy: body.OnBusy, CreateSession: body.CreateSession, InitialState: h.config.InitialState,
		Stream: body.Streaming && canStream, Suspend: h.drain.suspended, EndUser: !x.caller.Trusted,
	}
	turn := h.runTurn(x, runner, request)
	return func(yield func(*sessionstore.Event, error) bool) {
		var last *sessionstore.Event
		for event, err := range turn {
			if err != nil && toldByEvent(last, err) || !yield(event, err) {
				return
			}
			last = event
		}
	}, nil
}

// runTurn returns a turn's events, which end with the turn. A client's leaving does
// not stop it. A summary that is still under way then is left for awaitSummary.
func (h *Handler) runTurn(x *exchange, runner *agent.Runner, request agent.Request) events {
	x.out.MayEndEarly(!runner.Summaries.Off)
	return func(yield func(*sessionstore.Event, error) bool) {
		ctx, release := h.drain.bind(context.WithoutCancel(x.ctx))
		request.Summarizing = func(wait func()) {
			x.lateSummary = func() {
				defer release()
				wait()
			}
		}
		defer func() {
			if x.lateSummary == nil {
				x.out.MayEndEarly(false)
				release()
			}
		}()
		runner.Run(ctx, request)(yield)
	}
}

// toldByEvent reports whether a turn's last event already says why it ended, as it does for a limit or a cancel.
func toldByEvent(last *sessionstore.Event, err error) bool {
	return last != nil && last.Author == sessionstore.SystemAuthor &&
		(last.ErrorCode == agent.CodeLimit || errors.Is(err, sessionstore.ErrCancelled))
}

// awaitSummary waits for a summary that outlasts its turn, since nothing may outlive
// a request. The client does not wait: its response, which is all written, is ended first.
func (x *exchange) awaitSummary() {
	if x.lateSummary == nil {
		return
	}
	x.out.End()
	x.lateSummary()
}

// A runReply gathers a turn's events for /run, whose status depends on how the turn
// ends. Once the gate can hold no more, it only notes them, and later reads them from the store.
type runReply struct {
	x       *exchange
	store   *sessionstore.Store
	session sessionstore.Key

	held  []gate.Value
	noted []notedEvent
}

type notedEvent struct {
	id  string
	seq int64
}

func (r *runReply) add(event *sessionstore.Event) {
	if len(r.noted) == 0 {
		value, ok := r.x.out.Hold(r.x.ctx, event)
		if ok {
			r.held = append(r.held, value)
			return
		}
	}
	if !event.Partial {
		r.noted = append(r.noted, notedEvent{event.ID, event.Seq})
	}
}

// values yields the events in the order in which they were added.
func (r *runReply) values(yield func(gate.Value, error) bool) {
	for _, value := range r.held {
		if !yield(value, nil) {
			return
		}
	}
	if len(r.noted) == 0 {
		return
	}
	if err := r.readNoted(func(event *sessionstore.Event) bool { return yield(gate.Event(event), nil) }); err != nil {
		yield(gate.Value{}, err)
	}
}

func (r *runReply) readNoted(yield func(*sessionstore.Event) bool) error {
	wanted := r.noted
	_, events, err := r.store.Read(r.x.ctx, r.session, sessionstore.After(wanted[0].seq-1))
	if err != nil {
		return err
	}
	for event, err := range events {
		if err != nil {
			return err
		}
		if event.Seq != wanted[0].seq || event.ID != wanted[0].id {
			continue
		}
		wanted = wanted[1:]
		if !yield(event) || len(wanted) == 0 {
			return nil
		}
	}
	// Another session has taken the id meanwhile.
	return fmt.Errorf("%w: %s", sessionstore.ErrNotFound, r.session.ID)
}
