package functions

import (
	"cmp"
	"errors"
	"fmt"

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
	session, err := h.store.Fork(x.ctx, x.session(), body.Before, body.SessionID)
	if err != nil {
		return err
	}
	session.State = x.visibleState(session.State)
	return x.reply(session)
}

func (h *Handler) exportSession(x *exchange) error {
	out := &document{x: x}
	if err := h.writeExport(out, x.session()); err != nil {
		return err
	}
	return out.close()
}

// errGone marks a session that was missing before any of it was written.
var errGone = fmt.Errorf("%w", sessionstore.ErrNotFound)

// writeExport writes a session in ADK's shape, with what else it takes to import it whole.
func (h *Handler) writeExport(out *document, key sessionstore.Key) error {
	session, events, err := h.store.Read(out.x.ctx, key)
	if errors.Is(err, sessionstore.ErrNotFound) {
		return fmt.Errorf("%w: %s", errGone, key.ID)
	} else if err != nil {
		return err
	}
	initial, err := h.store.InitialState(out.x.ctx, key)
	if err != nil {
		return err
	}
	session.State = session.State.In(sessionstore.SessionScope)
	if err := out.item().session(session, events); err != nil {
		return err
	}
	if err := h.writeArtifacts(out.text(`,"initialState":`).value(initial).text(","), key); err != nil {
		return err
	}
	return out.text("}").err
}

func (h *Handler) writeArtifacts(out *document, key sessionstore.Key) error {
	out.text(`"artifacts":[`)
	for artifact, err := range h.store.AllArtifacts(out.x.ctx, key) {
		if err := cmp.Or(err, out.err); err != nil {
			return err
		}
		out.item().value(artifact)
	}
	return out.text("]").err
}
