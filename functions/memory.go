package functions

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the routes of long-term memory: saving a session to it, searching, listing and forgetting
// memories, and writing and distilling facts. memorybank.Keeper does the work.

// needsMemory wraps a route that cannot work without Config.Memory.
func (h *Handler) needsMemory(serve func(*exchange) error) func(*exchange) error {
	return func(ex *exchange) error {
		if h.memory == nil {
			return &apiError{status: http.StatusBadRequest, code: "no_memory", text: "This server has no long-term memory."}
		}
		return serve(ex)
	}
}

// endSession has the session saved to memory, and says whether that is done, queued or left to the sweep.
func (h *Handler) endSession(ex *exchange) error {
	saved, err := h.saveSession(ex, ex.session())
	if err != nil {
		return err
	}
	return ex.gate.Send(httpStatusOf(saved), gate.Object(gate.Field("memory", gate.Plain(string(saved)))))
}

// addToMemory is ADK's spelling of endSession.
func (h *Handler) addToMemory(ex *exchange) error {
	var body struct {
		SessionID string `json:"sessionId"`
	}
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	if body.SessionID == "" {
		return badInput("sessionId is required")
	}
	key := ex.session()
	key.ID = body.SessionID
	saved, err := h.saveSession(ex, key)
	if err != nil {
		return err
	}
	return ex.gate.Send(httpStatusOf(saved), gate.Null())
}

// saveTimeout bounds a save within a request. The sweep saves whatever is left.
const saveTimeout = time.Minute

// saveSession has a session saved to memory, even if the client disconnects meanwhile.
func (h *Handler) saveSession(ex *exchange, key sessionstore.Key) (memorybank.Status, error) {
	ctx, release := h.detach(ex, saveTimeout)
	defer release()
	return h.memory.End(ctx, key)
}

func httpStatusOf(saved memorybank.Status) int {
	if saved == memorybank.Deferred {
		return http.StatusAccepted
	}
	return http.StatusOK
}

// getMemories searches the user's memories or, with no query, lists a page of them.
func (h *Handler) getMemories(ex *exchange) error {
	limit, err := ex.querySize("limit")
	if err != nil {
		return err
	}
	pageSize, err := ex.querySize("pageSize")
	if err != nil {
		return err
	}
	history, err := ex.queryBool("history")
	if err != nil {
		return err
	}
	filter := memorybank.Filter{Kind: memorybank.Kind(ex.query("kind")), History: history}
	var memories []memorybank.Memory
	var next string
	if query := ex.query("query"); query != "" {
		memories, err = h.memory.SearchFiltered(ex.ctx, ex.user(), query, limit, filter)
	} else {
		page := sessionstore.Page{Size: cmp.Or(pageSize, limit), Token: ex.query("pageToken")}
		memories, next, err = h.memory.ListFiltered(ex.ctx, ex.user(), page, filter)
	}
	if err != nil {
		return err
	}
	ex.setNextPage(next)
	members := []gate.Member{gate.Field("memories", gate.List(gate.Items(memories), gate.Plain))}
	if next != "" {
		members = append(members, gate.Field("nextPageToken", gate.Plain(next)))
	}
	return ex.reply(gate.Object(members...))
}

// forgetMemory goes on if the client disconnects, since a forgetting can take several commits.
func (h *Handler) forgetMemory(ex *exchange) error {
	ctx, release := h.detach(ex, saveTimeout)
	defer release()
	if err := h.memory.Forget(ctx, ex.user(), ex.pathValue("memory")); err != nil {
		return err
	}
	return ex.reply(gate.Null())
}

func (h *Handler) addFact(ex *exchange) error {
	var body struct {
		Text    string `json:"text"`
		Profile bool   `json:"profile"`
	}
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	text, err := h.screenText(ex, body.Text)
	if err != nil {
		return err
	}
	fact, err := h.memory.AddFact(ex.ctx, ex.user(), memorybank.NewFact{Text: text, Profile: body.Profile})
	if err != nil {
		return err
	}
	return ex.reply(gate.Plain(fact))
}

func (h *Handler) correctFact(ex *exchange) error {
	var body struct {
		Text string `json:"text"`
	}
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	text, err := h.screenText(ex, body.Text)
	if err != nil {
		return err
	}
	fact, err := h.memory.CorrectFact(ex.ctx, ex.user(), ex.pathValue("memory"), text)
	if err != nil {
		return err
	}
	return ex.reply(gate.Plain(fact))
}

// distil distils the facts of an app's users, or of one, for as long as a sweep may take. Its reply says how to go on.
func (h *Handler) distil(ex *exchange) error {
	var body struct {
		UserID    string `json:"userId"`
		Again     bool   `json:"again"`
		PageToken string `json:"pageToken"`
	}
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ex.ctx, sweepTimeout)
	defer cancel()
	backlog := memorybank.Backlog{App: ex.pathValue("app"), User: body.UserID, Again: body.Again, Token: body.PageToken}
	report, err := h.memory.Distil(ctx, backlog)
	if err != nil {
		return err
	}
	return ex.reply(gate.Plain(report))
}
