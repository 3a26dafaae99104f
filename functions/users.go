package functions

import (
	"errors"
	"net/http"
	"time"

	"github.com/hearth/hearth/sessionstore"
)

func (h *Handler) exportUser(x *exchange) error {
	user := x.user()
	state, err := h.store.UserState(x.ctx, user)
	if err != nil {
		return err
	}
	out := &document{x: x}
	out.text(`{"appName":`).value(user.App).text(`,"userId":`).value(user.ID).text(`,"state":`).value(state).text(`,"sessions":[`)
	for key, err := range h.store.Keys(x.ctx, user) {
		if err != nil {
			return err
		}
		if err := h.writeExport(out, key); errors.Is(err, errGone) {
			continue
		} else if err != nil {
			return err
		}
	}
	if err := h.writeArtifacts(out.text("],"), sessionstore.Key{App: user.App, User: user.ID}); err != nil {
		return err
	}
	out.text(`,"memories":[`)
	for page, more := (sessionstore.Page{}), h.memory != nil; more; more = page.Token != "" {
		memories, next, err := h.memory.List(x.ctx, user, page)
		if page.Token = next; err != nil {
			return err
		}
		for _, memory := range memories {
			out.item().value(memory)
		}
	}
	return out.text("]}").close()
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
		return x.send(http.StatusAccepted, map[string]bool{"erased": false})
	} else if err != nil {
		return err
	}
	return x.reply(map[string]bool{"erased": true})
}
