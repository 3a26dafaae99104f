package functions

import (
	"cmp"
	"net/http"
	"time"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// withMemory is for the routes that need a bank.
func (h *Handler) withMemory(serve func(*exchange) error) func(*exchange) error {
	return func(x *exchange) error {
		if h.memory == nil {
			return &apiError{status: http.StatusBadRequest, code: "no_memory", text: "This server has no long-term memory."}
		}
		return serve(x)
	}
}

func (h *Handler) endSession(x *exchange) error {
	status, code, err := h.end(x, x.session())
	if err != nil {
		return err
	}
	return x.out.Send(code, gate.Object(gate.Field("memory", gate.Plain(string(status)))))
}

// addToMemory is ADK's spelling of endSession.
func (h *Handler) addToMemory(x *exchange) error {
	var body struct {
		SessionID string `json:"sessionId"`
	}
	if err := x.decode(&body); err != nil {
		return err
	} else if body.SessionID == "" {
		return badInput("sessionId is required")
	}
	key := x.session()
	key.ID = body.SessionID
	_, code, err := h.end(x, key)
	if err != nil {
		return err
	}
	return x.out.Send(code, gate.Null())
}

// endTimeout bounds a save within a request. What is left goes to the sweep.
const endTimeout = time.Minute

func (h *Handler) end(x *exchange, key sessionstore.Key) (memorybank.Status, int, error) {
	ctx, release := h.detach(x, endTimeout)
	defer release()
	status, err := h.memory.End(ctx, key)
	if status == memorybank.Deferred {
		return status, http.StatusAccepted, err
	}
	return status, http.StatusOK, err
}

func (h *Handler) getMemories(x *exchange) error {
	limit, limitErr := x.size("limit")
	size, sizeErr := x.size("pageSize")
	err := cmp.Or(limitErr, sizeErr)
	if err != nil {
		return err
	}
	var memories []memorybank.Memory
	var next string
	if query := x.r.URL.Query(); query.Get("query") != "" {
		memories, err = h.memory.Search(x.ctx, x.user(), query.Get("query"), limit)
	} else {
		page := sessionstore.Page{Size: cmp.Or(size, limit), Token: query.Get("pageToken")}
		memories, next, err = h.memory.List(x.ctx, x.user(), page)
	}
	if err != nil {
		return err
	}
	x.announceNextPage(next)
	body := []gate.Member{gate.Field("memories", gate.List(gate.Items(memories), gate.Plain))}
	if next != "" {
		body = append(body, gate.Field("nextPageToken", gate.Plain(next)))
	}
	return x.reply(gate.Object(body...))
}

func (h *Handler) forgetMemory(x *exchange) error {
	if err := h.memory.Forget(x.ctx, x.user(), x.pathValue("memory")); err != nil {
		return err
	}
	return x.reply(gate.Null())
}
