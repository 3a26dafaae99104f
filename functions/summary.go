package functions

import (
	"context"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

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

// awaitSummary waits for a summary that outlasts its turn, since nothing may outlive
// a request. The client does not wait: its response, which is all written, is ended first.
func (x *exchange) awaitSummary() {
	if x.lateSummary == nil {
		return
	}
	x.out.End()
	x.lateSummary()
}
