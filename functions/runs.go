package functions

import (
	"context"
	"iter"
	"net/http"
	"strings"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the routes that create, read and cancel runs, which are the turns that nobody waits for.

// Runs returns the handler's Dispatcher. With no Config.Queue, call its Start to take up the runs that the store has already.
func (h *Handler) Runs() *runs.Dispatcher { return h.runs }

// enterJob gives a step of a job what a request has: a share of the memory budget, and a flush if nothing else is left.
func (h *Handler) enterJob(ctx context.Context, job sessionstore.Job) (context.Context, func()) {
	leave := h.countWork(ctx)
	ctx, closeAccount := h.budget.Open(ctx)
	_ = membudget.SetUser(ctx, job.User) // The account is empty, so this cannot fail.
	return ctx, func() {
		closeAccount()
		leave()
	}
}

// A newRunBody is the body of a request for a run.
type newRunBody struct {
	NewMessage    *genai.Content `json:"newMessage"`
	CreateSession bool           `json:"createSession"`
	Trigger       string         `json:"trigger"`
	// The three ways to give a time are pointers, so that an empty value is not taken for "now".
	RunAt        *string  `json:"runAt"`
	DelaySeconds *float64 `json:"delaySeconds"`
	Cron         *string  `json:"cron"`
	TimeZone     string   `json:"timeZone"`
	stateChange
}

func (h *Handler) createRun(ex *exchange) error {
	body, err := ex.readNewRun()
	if err != nil {
		return err
	}
	if body.Trigger != "" && !ex.caller.Trusted {
		return forbidden("End users may not set trigger, which marks a message as a system's.")
	}
	if err := h.checkWrite(ex, body.delta()); err != nil {
		return err
	}
	request := sessionstore.RunRequest{
		Session:        ex.session(),
		Message:        body.NewMessage,
		Delta:          body.delta(),
		Trigger:        body.Trigger,
		TimeZone:       body.TimeZone,
		IdempotencyKey: ex.request.Header.Get(idempotencyHeader),
		Create:         body.CreateSession,
		Defaults:       h.config.InitialState,
		EndUser:        !ex.caller.Trusted,
		Sender:         ex.caller.User,
	}
	if err := body.setTime(&request); err != nil {
		return err
	}
	return h.acceptRun(ex, request)
}

// acceptRun stores a run, and answers 202 with it.
func (h *Handler) acceptRun(ex *exchange, request sessionstore.RunRequest) error {
	if _, err := h.runner(request.Session.App); err != nil {
		return err
	}
	// Go on if the client leaves, or a run could be stored with no wake.
	ctx, release := h.detach(ex, acceptTimeout)
	defer release()
	run, err := h.runs.Create(ctx, request)
	if err != nil {
		return err
	}
	return ex.gate.Send(http.StatusAccepted, gate.Run(run))
}

// readNewRun ignores an unknown field, as every route does, unless it looks like a misspelt time. That run would start at once.
func (ex *exchange) readNewRun() (newRunBody, error) {
	data, err := ex.readBody()
	if err != nil {
		return newRunBody{}, err
	}
	var body newRunBody
	unknown, err := decodeWithUnknown(data, &body)
	if err != nil {
		return newRunBody{}, err
	}
	for _, name := range unknown {
		if meant := timeFieldLike(name); meant != "" {
			return newRunBody{}, badInput("request body: %.40q is not a known field; did you mean %s?", name, meant)
		}
	}
	return body, nil
}

// timeFieldLike returns the field that a name is a slip for, or "".
func timeFieldLike(name string) string {
	name = strings.ToLower(strings.ReplaceAll(name, "_", ""))
	switch {
	case name == "at" || name == "when" || name == "scheduletime" || name == "scheduledat" || strings.HasPrefix(name, "runat"):
		return "runAt"
	case strings.HasPrefix(name, "delay"):
		return "delaySeconds"
	case strings.HasPrefix(name, "cron") || strings.HasPrefix(name, "schedule"):
		return "cron"
	case name == "tz" || strings.HasSuffix(name, "zone"):
		return "timeZone"
	}
	return ""
}

// acceptTimeout outlasts the store's own retries.
const acceptTimeout = time.Minute

// setTime reads the field that says when. The store checks its range.
func (b newRunBody) setTime(request *sessionstore.RunRequest) error {
	given := 0
	if b.RunAt != nil {
		given++
		at, err := time.Parse(time.RFC3339, *b.RunAt)
		if err != nil || at.IsZero() {
			return badInput("runAt is %.60q and must be an RFC 3339 time with an offset, as YYYY-MM-DDTHH:MM:SS+HH:MM", *b.RunAt)
		}
		request.At = at
	}
	if b.DelaySeconds != nil {
		given++
		// Keep within what a Duration holds. Either bound is refused all the same.
		const century = 100 * 365 * 24 * 60 * 60
		seconds := min(max(*b.DelaySeconds, -century), century)
		request.Delay = time.Duration(seconds * float64(time.Second))
	}
	if b.Cron != nil {
		given++
		if *b.Cron == "" {
			return badInput(`cron is empty and must have five fields, such as "0 9 * * 1-5"`)
		}
		request.Cron = *b.Cron
	}
	if given > 1 {
		return badInput("give at most one of runAt, delaySeconds and cron")
	}
	return nil
}

func (h *Handler) getRun(ex *exchange) error {
	run, err := h.store.GetRun(ex.ctx, ex.session(), ex.pathValue("run"))
	if err != nil {
		return err
	}
	return ex.reply(gate.Run(run))
}

// checkMayCancel keeps an end user from taking back staff's refusal, which would put their request in the queue again.
func (h *Handler) checkMayCancel(ex *exchange) error {
	if ex.caller.Trusted {
		return nil
	}
	run, err := h.store.GetRun(ex.ctx, ex.session(), ex.pathValue("run"))
	if err != nil {
		return err
	}
	isUnderWay := run.Status == sessionstore.RunScheduled || run.Status == sessionstore.RunRunning
	if run.StaffAnswer && isUnderWay {
		return forbidden("End users may not cancel the run that brings staff's answer.")
	}
	return nil
}

func (h *Handler) cancelRun(ex *exchange) error {
	if err := h.checkMayCancel(ex); err != nil {
		return err
	}
	run, err := h.runs.Cancel(ex.ctx, ex.session(), ex.pathValue("run"))
	if err != nil {
		return err
	}
	return ex.reply(gate.Run(run))
}

// listRuns serves a session's runs or, on a path that names no session, the user's.
func (h *Handler) listRuns(ex *exchange) error {
	page, err := ex.page()
	if err != nil {
		return err
	}
	first, next, err := h.store.ListRuns(ex.ctx, ex.session(), page)
	if err != nil {
		return err
	}
	listed := gate.Items(first)
	if page.Size > 0 {
		ex.setNextPage(next)
	} else {
		listed = h.runsFrom(ex.ctx, ex.session(), first, next)
	}
	return ex.reply(gate.Object(gate.Field("runs", gate.List(listed, gate.Run))))
}

// runsFrom yields a page of runs and all that follow it, which it reads a page at a time.
func (h *Handler) runsFrom(ctx context.Context, key sessionstore.Key, page []sessionstore.Run, next string) iter.Seq2[sessionstore.Run, error] {
	return func(yield func(sessionstore.Run, error) bool) {
		for {
			for _, run := range page {
				if !yield(run, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			var err error
			page, next, err = h.store.ListRuns(ctx, key, sessionstore.Page{Token: next})
			if err != nil {
				yield(sessionstore.Run{}, err)
				return
			}
		}
	}
}
