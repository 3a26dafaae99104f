package functions

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"
	"sync"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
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

type events = iter.Seq2[*sessionstore.Event, error]

// turn reads a run request and returns its turn, which a client's leaving does not stop.
func (h *Handler) turn(x *exchange, canStream bool, completed func()) (events, error) {
	var body runBody
	if err := x.decode(&body); err != nil {
		return nil, err
	}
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
		Session: sessionstore.Key{App: body.AppName, User: body.UserID, ID: body.SessionID},
		Message: body.NewMessage, Delta: body.delta(), IdempotencyKey: x.r.Header.Get(idempotencyHeader),
		OnBusy: body.OnBusy, CreateSession: body.CreateSession, InitialState: h.config.InitialState,
		Stream: body.Streaming && canStream, Suspend: h.drain.suspended, EndUser: !x.caller.Trusted, Completed: completed,
	}
	return func(yield func(*sessionstore.Event, error) bool) {
		ctx, release := h.drain.bind(context.WithoutCancel(x.ctx))
		defer release()
		var last *sessionstore.Event
		for event, err := range x.visibleEvents(runner.Run(ctx, request)) {
			if err != nil && toldByEvent(last, err) || !yield(event, err) {
				return
			}
			last = event
		}
	}, nil
}

// toldByEvent reports whether a turn's last event already says why it ended, as it does for a limit or a cancel.
func toldByEvent(last *sessionstore.Event, err error) bool {
	return last != nil && last.Author == sessionstore.SystemAuthor &&
		(last.ErrorCode == agent.CodeLimit || errors.Is(err, sessionstore.ErrCancelled))
}

func (h *Handler) run(x *exchange) error {
	all := []*sessionstore.Event{}
	reply := sync.OnceValue(func() error { return x.reply(all) })
	turn, err := h.turn(x, false, func() {
		if reply() == nil {
			_ = http.NewResponseController(x.w).Flush() // The reply does not wait for a summary.
		}
	})
	if err != nil {
		return err
	}
	for event, err := range turn {
		if err != nil {
			return err
		}
		all = append(all, event)
	}
	return reply()
}

func (h *Handler) runStream(x *exchange) error {
	turn, err := h.turn(x, true, nil)
	if err != nil {
		return err
	}
	return h.stream(x, turn, neverWait)
}

func (h *Handler) follow(x *exchange) error {
	after, _, err := x.number("after")
	if err != nil {
		return err
	}
	return h.stream(x, x.visibleEvents(h.store.Follow(x.ctx, x.session(), int64(after))), waitForClient)
}

func (h *Handler) cancel(x *exchange) error {
	cancelled, err := h.store.Cancel(x.ctx, x.session())
	if err != nil {
		return err
	}
	return x.reply(map[string]bool{"cancelled": cancelled})
}
