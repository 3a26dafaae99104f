package functions

import (
	"context"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/sessionstore"
)

type cutBody struct {
	Before    string `json:"beforeInvocationId"`
	SessionID string `json:"sessionId"`
}

func (h *Handler) rewind(x *exchange) error {
	var body cutBody
	if err := x.decode(&body); err != nil {
		return err
	} else if body.Before == "" {
		return badInput("beforeInvocationId is required")
	}
	if _, err := x.filters(); err != nil {
		return err
	}
	if _, err := h.store.Rewind(x.ctx, x.session(), body.Before); err != nil {
		return err
	}
	return h.getSession(x)
}

func (h *Handler) fork(x *exchange) error {
	var body cutBody
	if err := x.decode(&body); err != nil {
		return err
	}
	filters, err := x.filters()
	if err != nil {
		return err
	}
	session, events, err := h.store.StreamFork(x.ctx, x.session(), body.Before, body.SessionID, filters...)
	if err != nil {
		return err
	}
	return x.reply(gate.Session(session, events))
}

func (h *Handler) exportSession(x *exchange) error {
	export, err := h.readExport(x.ctx, x.session())
	if err != nil {
		return err
	}
	return x.reply(export)
}

// readExport returns a session in ADK's shape, with what else it takes to import it whole. Its events and artifacts are read as they are sent.
func (h *Handler) readExport(ctx context.Context, key sessionstore.Key) (gate.Value, error) {
	session, events, err := h.store.Read(ctx, key)
	if err != nil {
		return gate.Value{}, err
	}
	initial, err := h.store.InitialState(ctx, key)
	if err != nil {
		return gate.Value{}, err
	}
	session.State = session.State.In(sessionstore.SessionScope)
	var lastSeq int64
	counted := func(yield func(*sessionstore.Event, error) bool) {
		for event, err := range events {
			if err == nil {
				lastSeq = event.Seq
			}
			if !yield(event, err) {
				return
			}
		}
	}
	// The artifacts are read after the events. One that was saved since has no event here, and could not be imported.
	artifacts := func(yield func(*sessionstore.Artifact, error) bool) {
		for artifact, err := range h.store.AllArtifacts(ctx, key) {
			tooNew := err == nil && artifact.Seq > lastSeq
			if !tooNew && !yield(artifact, err) {
				return
			}
		}
	}
	return gate.Session(session, counted,
		gate.Field("initialState", gate.State(initial)),
		gate.Field("artifacts", gate.List(artifacts, gate.Plain)),
	), nil
}
