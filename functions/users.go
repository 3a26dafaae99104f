package functions

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"time"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the two routes that cover all of a user's data: export and erase.

// exportUser sends all that is stored for a user. The lists are read from the store only as they are sent.
func (h *Handler) exportUser(ex *exchange) error {
	user := ex.user()
	state, err := h.store.UserState(ex.ctx, user)
	if err != nil {
		return err
	}
	ownArtifacts := h.store.AllArtifacts(ex.ctx, sessionstore.Key{App: user.App, User: user.ID})
	return ex.reply(gate.Object(
		gate.Field("appName", gate.Plain(user.App)),
		gate.Field("userId", gate.Plain(user.ID)),
		gate.Field("state", gate.State(state)),
		gate.Field("sessions", gate.Array(h.sessionExports(ex.ctx, user))),
		gate.Field("artifacts", gate.List(ownArtifacts, gate.Plain)),
		gate.ListUnlessEmpty("runs", h.runExports(ex.ctx, user), func(run gate.Value) gate.Value { return run }),
		gate.ListUnlessEmpty("deliveries", ofEachSession(ex.ctx, h.store, user, inside.Of(h.store).Deliveries), gate.Delivery),
		gate.ListUnlessEmpty("feedback", ofEachSession(ex.ctx, h.store, user, h.store.SessionFeedback), gate.Plain),
		gate.ListUnlessEmpty("usage", inside.Of(h.store).AllUsage(ex.ctx, user), gate.Plain),
		gate.Field("memories", gate.List(h.allMemories(ex.ctx, user), exportedMemory)),
	))
}

// sessionExports yields the export of each of a user's sessions.
func (h *Handler) sessionExports(ctx context.Context, user sessionstore.User) iter.Seq2[gate.Value, error] {
	return func(yield func(gate.Value, error) bool) {
		for key, err := range h.store.Keys(ctx, user) {
			if err != nil {
				yield(gate.Value{}, err)
				return
			}
			export, err := h.readExport(ctx, key)
			if errors.Is(err, sessionstore.ErrNotFound) {
				continue // The session is being created or deleted.
			}
			if err != nil {
				yield(gate.Value{}, err)
				return
			}
			if !yield(export, nil) {
				return
			}
		}
	}
}

// runExports yields each of a user's runs with its message, which a run that never started has nowhere else.
func (h *Handler) runExports(ctx context.Context, user sessionstore.User) iter.Seq2[gate.Value, error] {
	return func(yield func(gate.Value, error) bool) {
		everySession := sessionstore.Key{App: user.App, User: user.ID}
		first, next, err := h.store.ListRuns(ctx, everySession, sessionstore.Page{})
		if err != nil {
			yield(gate.Value{}, err)
			return
		}
		for run, err := range h.runsFrom(ctx, everySession, first, next) {
			if err != nil {
				yield(gate.Value{}, err)
				return
			}
			message, err := inside.Of(h.store).RunMessage(ctx, run.Session(), run.ID)
			if errors.Is(err, sessionstore.ErrNotFound) || errors.Is(err, sessionstore.ErrNoRun) {
				continue // The session is being deleted.
			}
			if err != nil {
				yield(gate.Value{}, err)
				return
			}
			if !yield(gate.Object(gate.Field("run", gate.Run(run)), gate.Field("message", gate.Event(message))), nil) {
				return
			}
		}
	}
}

// ofEachSession yields what read finds in each of a user's sessions.
func ofEachSession[T any](ctx context.Context, store *sessionstore.Store, user sessionstore.User,
	read func(context.Context, sessionstore.Key) iter.Seq2[T, error],
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for key, err := range store.Keys(ctx, user) {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for item, err := range read(ctx, key) {
				if !yield(item, err) || err != nil {
					return
				}
			}
		}
	}
}

// exportedMemory leaves out the kind of a message, so that data from before there were facts is exported as it always was.
func exportedMemory(memory memorybank.Memory) gate.Value {
	if memory.Kind == memorybank.KindMessage {
		memory.Kind = ""
	}
	return gate.Plain(memory)
}

// allMemories yields a user's memories, and then their history.
func (h *Handler) allMemories(ctx context.Context, user sessionstore.User) iter.Seq2[memorybank.Memory, error] {
	return func(yield func(memorybank.Memory, error) bool) {
		if h.memory == nil {
			return
		}
		// Take those that hold from the plain list, which a bank that wraps another may have made its own.
		for memory, err := range h.listMemories(ctx, user, memorybank.Filter{}) {
			if !yield(memory, err) || err != nil {
				return
			}
		}
		if _, keepsHistory := h.memory.Bank.(memorybank.FactBank); keepsHistory {
			h.pastMemories(ctx, user)(yield)
		}
	}
}

// pastMemories yields the facts that no longer hold, and then their messages.
func (h *Handler) pastMemories(ctx context.Context, user sessionstore.User) iter.Seq2[memorybank.Memory, error] {
	return func(yield func(memorybank.Memory, error) bool) {
		found := 0
		for memory, err := range h.listMemories(ctx, user, memorybank.Filter{History: true}) {
			// The facts come first. If none has ended, no message has, and those need not be read again.
			if found == 0 && memory.Kind == memorybank.KindMessage {
				return
			}
			if err == nil && memory.ValidUntil.IsZero() {
				continue
			}
			found++
			if !yield(memory, err) || err != nil {
				return
			}
		}
	}
}

// listMemories yields those of a user's memories that pass a filter, which it reads a page at a time.
func (h *Handler) listMemories(ctx context.Context, user sessionstore.User, filter memorybank.Filter) iter.Seq2[memorybank.Memory, error] {
	return func(yield func(memorybank.Memory, error) bool) {
		var page sessionstore.Page
		for {
			memories, next, err := h.memory.ListFiltered(ctx, user, page, filter)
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

// eraseUser deletes all of a user's data, even if the client disconnects meanwhile.
// It answers 202 if the erase has begun and the sweep must finish it.
func (h *Handler) eraseUser(ex *exchange) error {
	ctx, release := h.detach(ex, eraseTimeout)
	defer release()
	err := h.erase(ctx, ex.user())
	if errors.Is(err, sessionstore.ErrErasing) {
		h.log.WarnContext(ctx, "an erase is left to the sweep", "app", ex.user().App, "error", err)
		return ex.gate.Send(http.StatusAccepted, gate.Object(gate.Field("erased", gate.Plain(false))))
	}
	if err != nil {
		return err
	}
	return ex.reply(gate.Object(gate.Field("erased", gate.Plain(true))))
}

// erase deletes the user from the store, and from long-term memory if there is one.
func (h *Handler) erase(ctx context.Context, user sessionstore.User) error {
	if h.memory == nil {
		return h.store.Erase(ctx, user, nil)
	}
	return h.memory.Erase(ctx, user)
}
