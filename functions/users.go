package functions

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"time"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

func (h *Handler) exportUser(x *exchange) error {
	user := x.user()
	state, err := h.store.UserState(x.ctx, user)
	if err != nil {
		return err
	}
	return x.reply(gate.Object(
		gate.Field("appName", gate.Plain(user.App)),
		gate.Field("userId", gate.Plain(user.ID)),
		gate.Field("state", gate.State(state)),
		gate.Field("sessions", gate.Array(h.sessionExports(x.ctx, user))),
		gate.Field("artifacts", gate.List(h.store.AllArtifacts(x.ctx, sessionstore.Key{App: user.App, User: user.ID}), gate.Plain)),
		gate.Field("memories", gate.List(h.allMemories(x.ctx, user), gate.Plain)),
	))
}

func (h *Handler) sessionExports(ctx context.Context, user sessionstore.User) iter.Seq2[gate.Value, error] {
	return func(yield func(gate.Value, error) bool) {
		for key, err := range h.store.Keys(ctx, user) {
			if err != nil {
				yield(gate.Value{}, err)
				return
			}
			export, err := h.readExport(ctx, key)
			if errors.Is(err, sessionstore.ErrNotFound) {
				continue // It is being created or deleted.
			}
			if !yield(export, err) || err != nil {
				return
			}
		}
	}
}

func (h *Handler) allMemories(ctx context.Context, user sessionstore.User) iter.Seq2[memorybank.Memory, error] {
	return func(yield func(memorybank.Memory, error) bool) {
		if h.memory == nil {
			return
		}
		var page sessionstore.Page
		for {
			memories, next, err := h.memory.List(ctx, user, page)
			if err != nil {
				yield(memorybank.Memory{}, err)
				return
			}
			for _, memory := range memories {
				if !yield(memory, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			page.Token = next
		}
	}
}

// eraseTimeout is how long a client waits for an erase before the sweep takes it over.
const eraseTimeout = 20 * time.Second

func (h *Handler) eraseUser(x *exchange) (err error) {
	ctx, release := h.detach(x, eraseTimeout)
	defer release()
	if h.memory != nil {
		err = h.memory.Erase(ctx, x.user())
	} else {
		err = h.store.Erase(ctx, x.user(), nil)
	}
	if errors.Is(err, sessionstore.ErrErasing) {
		h.log.WarnContext(ctx, "an erase is left to the sweep", "app", x.user().App, "error", err)
		return x.out.Send(http.StatusAccepted, gate.Object(gate.Field("erased", gate.Plain(false))))
	} else if err != nil {
		return err
	}
	return x.reply(gate.Object(gate.Field("erased", gate.Plain(true))))
}
