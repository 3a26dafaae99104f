package functions

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"

	"github.com/google/uuid"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

func (h *Handler) listSessions(x *exchange) error {
	size, err := x.size("pageSize")
	if err != nil {
		return err
	}
	sessions, next, err := h.store.StreamList(x.ctx, x.user(), sessionstore.Page{Size: size, Token: x.r.URL.Query().Get("pageToken")})
	if err != nil {
		return err
	}
	x.announceNextPage(next)
	return x.reply(gate.List(sessions, func(session *sessionstore.Session) gate.Value { return gate.Session(session, nil) }))
}

type createBody struct {
	SessionID string                  `json:"sessionId"`
	State     sessionstore.State      `json:"state"`
	Events    []*sessionstore.Event   `json:"events"`
	Artifacts []sessionstore.Artifact `json:"artifacts"`
}

func (h *Handler) createSession(x *exchange) error {
	var body createBody
	if err := x.decode(&body); err != nil {
		return err
	}
	return h.create(x, body)
}

// createSessionWithID takes both of ADK's bodies: Python's is the state itself, and the others wrap it.
func (h *Handler) createSessionWithID(x *exchange) error {
	data, err := x.body()
	if err != nil {
		return err
	}
	var body createBody
	if err := decode(data, &body.State); err != nil {
		return err
	}
	if isEnvelope(body.State) {
		body = createBody{}
		if err := decode(data, &body); err != nil {
			return err
		}
	}
	body.SessionID = x.session().ID
	return h.create(x, body)
}

func isEnvelope(body map[string]json.RawMessage) bool {
	opening := map[string]string{"state": "{", "events": "["}
	for key, value := range body {
		if opening[key] == "" || !bytes.HasPrefix(value, []byte(opening[key])) && string(value) != "null" {
			return false
		}
	}
	return true
}

func (h *Handler) create(x *exchange, body createBody) error {
	if len(body.Events)+len(body.Artifacts) > 0 && !x.caller.Trusted {
		return forbidden("End users may not import events.")
	}
	if err := x.checkWrite(body.State.Delta()); err != nil {
		return err
	}
	state := sessionstore.State{}
	maps.Copy(state, h.config.InitialState)
	maps.Copy(state, body.State)
	key := x.session()
	key.ID = body.SessionID
	session, events, err := h.store.StreamCreate(x.ctx, key, sessionstore.Seed{State: state, Events: body.Events, Artifacts: body.Artifacts})
	if err != nil {
		return err
	}
	return x.reply(gate.Session(session, events))
}

func (h *Handler) getSession(x *exchange) error {
	filters, err := x.filters()
	if err != nil {
		return err
	}
	session, events, err := h.store.Read(x.ctx, x.session(), filters...)
	if err != nil {
		return err
	}
	return x.reply(gate.Session(session, events))
}

func (x *exchange) filters() ([]sessionstore.Filter, error) {
	var filters []sessionstore.Filter
	if recent, given, err := x.number("recent"); err != nil {
		return nil, err
	} else if given {
		filters = append(filters, sessionstore.Recent(recent))
	}
	switch view := x.r.URL.Query().Get("view"); view {
	case "current":
		filters = append(filters, sessionstore.Current())
	case "", "all":
	default:
		return nil, badInput("view is %.40q; use current or all", view)
	}
	after, _, err := x.number("after")
	return append(filters, sessionstore.After(int64(after))), err
}

func (h *Handler) patchSession(x *exchange) error {
	var body stateChange
	if err := x.decode(&body); err != nil {
		return err
	}
	if body.StateDelta == nil && body.StateOps == nil {
		return badInput("stateDelta or stateOps is required")
	}
	if _, err := x.filters(); err != nil {
		return err
	}
	if err := x.checkWrite(body.delta()); err != nil {
		return err
	}
	event := &sessionstore.Event{Author: sessionstore.UserAuthor, Delta: body.delta()}
	stored := event.Delta.In(conversation.StoredScopes[sessionstore.Scope]()...)
	if _, err := h.appendOnce(x, event, stored); err != nil {
		return err
	}
	return h.getSession(x)
}

// appendOnce honours the request's idempotency key. The key names the event, and its meaning names the invocation, so the log shows a reused key.
func (h *Handler) appendOnce(x *exchange, event *sessionstore.Event, meaning any) (*sessionstore.Event, error) {
	if key := x.r.Header.Get(idempotencyHeader); key != "" {
		change, err := jsonx.Marshal(meaning)
		if err != nil {
			return nil, err
		}
		id := uuid.NewSHA1(uuid.Nil, []byte(key))
		event.ID, event.InvocationID = id.String(), "p-"+uuid.NewSHA1(id, change).String()
	}
	stored, err := h.store.Append(x.ctx, x.session(), event)
	if err == nil && event.InvocationID != "" && stored.InvocationID != event.InvocationID {
		return nil, sessionstore.ErrKeyReused
	}
	return stored, err
}

func (h *Handler) deleteSession(x *exchange) error {
	if err := h.store.Delete(x.ctx, x.session()); err != nil {
		return err
	}
	return x.reply(gate.Null())
}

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
