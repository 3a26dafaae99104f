package functions

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/conversation"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the routes that list, create, read, change and delete sessions, and those
// that work on a session's history: rewind, fork and export. Each route checks its
// input and makes a call to the store, where the rules are.

func (h *Handler) listSessions(ex *exchange) error {
	page, err := ex.page()
	if err != nil {
		return err
	}
	sessions, next, err := inside.Of(h.store).StreamList(ex.ctx, ex.user(), page)
	if err != nil {
		return err
	}
	ex.setNextPage(next)
	return ex.reply(gate.List(sessions, func(session *sessionstore.Session) gate.Value { return gate.Session(session, nil) }))
}

// A createBody describes a new session. With events or artifacts, it is an import.
type createBody struct {
	SessionID string                  `json:"sessionId"`
	State     sessionstore.State      `json:"state"`
	Events    []*sessionstore.Event   `json:"events"`
	Artifacts []sessionstore.Artifact `json:"artifacts"`
}

func (h *Handler) createSession(ex *exchange) error {
	var body createBody
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	return h.create(ex, body)
}

// createSessionWithID accepts both of ADK's bodies. Python's is the state itself,
// and the others send an envelope: {"state": …, "events": …}.
func (h *Handler) createSessionWithID(ex *exchange) error {
	data, err := ex.readBody()
	if err != nil {
		return err
	}
	var body createBody
	if err := decodeJSON(data, &body.State); err != nil {
		return err
	}
	if isEnvelope(body.State) {
		body = createBody{}
		if err := decodeJSON(data, &body); err != nil {
			return err
		}
	}
	body.SessionID = ex.session().ID
	return h.create(ex, body)
}

// isEnvelope reports whether a body has nothing but an object "state" and an array "events". Either may be null or missing.
func isEnvelope(body map[string]json.RawMessage) bool {
	openings := map[string]string{"state": "{", "events": "["}
	for key, value := range body {
		opening, known := openings[key]
		if !known {
			return false
		}
		if string(value) != "null" && !bytes.HasPrefix(value, []byte(opening)) {
			return false
		}
	}
	return true
}

// create is the common part of the two routes above.
func (h *Handler) create(ex *exchange, body createBody) error {
	isImport := len(body.Events) > 0 || len(body.Artifacts) > 0
	if isImport && !ex.caller.Trusted {
		return forbidden("End users may not import events.")
	}
	if err := h.checkWrite(ex, body.State.Delta()); err != nil {
		return err
	}
	key := ex.session()
	key.ID = body.SessionID
	seed := sessionstore.Seed{State: body.State, Events: body.Events, Artifacts: body.Artifacts}
	seed, err := h.screenSeed(ex, key, seed)
	if err != nil {
		return err
	}
	seed.Defaults = h.config.InitialState
	session, events, err := inside.Of(h.store).StreamCreate(ex.ctx, key, seed)
	if err != nil {
		return err
	}
	return ex.reply(gate.Session(session, events))
}

func (h *Handler) getSession(ex *exchange) error {
	filters, err := ex.eventFilters()
	if err != nil {
		return err
	}
	return h.replyWithSession(ex, filters)
}

// replyWithSession sends the session that the path names, with the events that pass the filters.
func (h *Handler) replyWithSession(ex *exchange, filters []sessionstore.Filter) error {
	session, events, err := h.store.Read(ex.ctx, ex.session(), filters...)
	if err != nil {
		return err
	}
	return ex.reply(gate.Session(session, events))
}

// eventFilters reads the query parameters that narrow the events of a reply: recent, view and after.
// A route that writes must call it first, so that a bad parameter changes nothing.
func (ex *exchange) eventFilters() ([]sessionstore.Filter, error) {
	var filters []sessionstore.Filter
	recent, given, err := ex.queryNumber("recent")
	if err != nil {
		return nil, err
	}
	if given {
		filters = append(filters, sessionstore.Recent(recent))
	}

	view := cmp.Or(ex.query("view"), "all")
	if view != "all" && view != "current" {
		return nil, badInput("view is %.40q; use current or all", view)
	}
	if view == "current" {
		filters = append(filters, sessionstore.Current())
	}

	after, _, err := ex.queryNumber("after")
	if err != nil {
		return nil, err
	}
	return append(filters, sessionstore.After(int64(after))), nil
}

// patchSession changes state by appending an event, which needs no lease and so works during a turn.
func (h *Handler) patchSession(ex *exchange) error {
	var body stateChange
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	if body.StateDelta == nil && body.StateOps == nil {
		return badInput("stateDelta or stateOps is required")
	}
	filters, err := ex.eventFilters()
	if err != nil {
		return err
	}
	delta := body.delta()
	if err := h.checkWrite(ex, delta); err != nil {
		return err
	}
	event, err := h.screenEvent(ex, ex.session(), &sessionstore.Event{Author: sessionstore.UserAuthor, Delta: delta})
	if err != nil {
		return err
	}
	storedPart := event.Delta.In(conversation.StoredScopes[sessionstore.Scope]()...)
	if _, err := h.appendOnce(ex, event, storedPart); err != nil {
		return err
	}
	return h.replyWithSession(ex, filters)
}

// appendOnce appends an event, but only once for each Idempotency-Key. The payload is what a repeat must match.
//
// The event's id comes from the key, so on a repeat the store returns the event that it already has. The
// invocation id comes from the payload too, so it differs if the key was first used for something else.
func (h *Handler) appendOnce(ex *exchange, event *sessionstore.Event, payload any) (*sessionstore.Event, error) {
	if key := ex.request.Header.Get(idempotencyHeader); key != "" {
		encoded, err := jsonx.Marshal(payload)
		if err != nil {
			return nil, err
		}
		id := uuid.NewSHA1(uuid.Nil, []byte(key))
		event.ID = id.String()
		event.InvocationID = "p-" + uuid.NewSHA1(id, encoded).String()
	}
	stored, err := h.store.Append(ex.ctx, ex.session(), event)
	if err != nil {
		return nil, err
	}
	keyReused := event.InvocationID != "" && stored.InvocationID != event.InvocationID
	if keyReused {
		return nil, sessionstore.ErrKeyReused
	}
	return stored, nil
}

func (h *Handler) deleteSession(ex *exchange) error {
	if err := h.store.Delete(ex.ctx, ex.session()); err != nil {
		return err
	}
	return ex.reply(gate.Null())
}

// A cutBody is the body of a rewind or a fork. It says before which turn the history is cut.
type cutBody struct {
	Before string `json:"beforeInvocationId"`
	// SessionID is the id of a fork's new session.
	SessionID string `json:"sessionId"`
}

func (h *Handler) rewind(ex *exchange) error {
	var body cutBody
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	if body.Before == "" {
		return badInput("beforeInvocationId is required")
	}
	filters, err := ex.eventFilters()
	if err != nil {
		return err
	}
	rewind := h.store.RewindAsEndUser
	if ex.caller.Trusted {
		rewind = h.store.Rewind
	}
	if _, err := rewind(ex.ctx, ex.session(), body.Before); err != nil {
		return err
	}
	return h.replyWithSession(ex, filters)
}

func (h *Handler) fork(ex *exchange) error {
	var body cutBody
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	filters, err := ex.eventFilters()
	if err != nil {
		return err
	}
	fork := inside.Of(h.store).StreamForkAsEndUser
	if ex.caller.Trusted {
		fork = inside.Of(h.store).StreamFork
	}
	session, events, err := fork(ex.ctx, ex.session(), body.Before, body.SessionID, filters...)
	if err != nil {
		return err
	}
	return ex.reply(gate.Session(session, events))
}

func (h *Handler) exportSession(ex *exchange) error {
	export, err := h.readExport(ex.ctx, ex.session())
	if err != nil {
		return err
	}
	return ex.reply(export)
}

// readExport returns a session in ADK's shape, plus the initial state and the artifacts that an
// import needs. The events and the artifacts are read from the store only as they are sent.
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

	// The events are sent first. Note the last one, and leave out any artifact that
	// was saved after it: an artifact without its event could not be imported.
	var lastSeq int64
	notedEvents := func(yield func(*sessionstore.Event, error) bool) {
		for event, err := range events {
			if err == nil {
				lastSeq = event.Seq
			}
			if !yield(event, err) {
				return
			}
		}
	}
	artifacts := func(yield func(*sessionstore.Artifact, error) bool) {
		for artifact, err := range h.store.AllArtifacts(ctx, key) {
			if err == nil && artifact.Seq > lastSeq {
				continue
			}
			if !yield(artifact, err) {
				return
			}
		}
	}
	return gate.Session(session, notedEvents,
		gate.Field("initialState", gate.State(initial)),
		gate.Field("artifacts", gate.List(artifacts, gate.Plain)),
	), nil
}
