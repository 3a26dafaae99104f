package vertex

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file makes a commit's change to one conversation: it creates the session, appends events, or amends the head.

// A conversationWrite is such a change. It is checked and encoded whole before any of the commit is written.
type conversationWrite struct {
	*commit
	// conv is the conversation as far as it has been written. It has no session until it is created.
	conv conversation
	plan journal.Plan
	// start is set if the session is new.
	start      *journal.Start
	ownIDTaken bool

	// createdWith is the new session's state.
	createdWith journal.State
	events      []*vertexpb.SessionEvent
}

// carriesState reports whether the write can take changes of user: and app: state to the service.
func (w *conversationWrite) carriesState() bool { return len(w.plan.Events) > 0 || w.start != nil }

// encode prepares the requests. sharedDelta is the change of user: and app: state that they are to carry.
func (w *conversationWrite) encode(sharedDelta journal.State) error {
	w.createdWith = journal.State{}
	if w.start != nil {
		maps.Copy(w.createdWith, w.start.State)
	}
	if len(w.plan.Events) == 0 {
		maps.Copy(w.createdWith, sharedDelta)
		return nil
	}
	delta := maps.Clone(w.plan.StateDelta)
	maps.Copy(delta, sharedDelta)
	var err error
	w.events, err = serviceEvents(w.plan.Events, delta, w.conv.lastEvent)
	return err
}

// sentAt returns the timestamp under which the write's change of state reaches the service.
func (w *conversationWrite) sentAt() time.Time {
	if len(w.events) == 0 {
		return time.Now()
	}
	return w.events[len(w.events)-1].GetTimestamp().AsTime()
}

func (w *conversationWrite) run(ctx context.Context) error {
	onlyInProcess := w.start == nil && len(w.events) == 0 && w.plan.Amendment == nil
	if onlyInProcess {
		w.conv.Conversation = w.plan.Next
		w.backend.cache.keep(&w.conv)
		return nil
	}
	unread := w.conv.nextEventTime()
	err := w.send(ctx)
	if err != nil {
		w.backend.cache.Remove(w.conv.key)
		return w.explain(err)
	}
	w.conv.Conversation = w.plan.Next
	w.remember(ctx, unread)
	return nil
}

func (w *conversationWrite) send(ctx context.Context) error {
	if w.start != nil {
		if err := w.create(ctx); err != nil {
			return err
		}
	}
	if w.plan.Amendment != nil {
		return w.amend(ctx, *w.plan.Amendment)
	}
	if w.start == nil && needsRenewal(w.conv.session) {
		if err := w.claim(ctx); err != nil {
			return err
		}
	}
	return w.appendEvents(ctx)
}

// explain gives the service's errors the meaning that they have for a Store.
func (w *conversationWrite) explain(err error) error {
	deleted := status.Code(err) == codes.NotFound && w.conv.session != nil
	if deleted {
		return backend.ErrConflict
	}
	if status.Code(err) == codes.InvalidArgument {
		return fmt.Errorf("%w: %w", sessionstore.ErrInvalid, err)
	}
	return err
}

// remember caches the conversation with the update time that the write gave it, unless someone else has written too.
// The events from the time unread on must be just the write's own.
func (w *conversationWrite) remember(ctx context.Context, unread time.Time) {
	session, err := w.backend.service.get(ctx, w.conv.id())
	if err != nil || session == nil || !maps.Equal(session.GetLabels(), w.conv.session.GetLabels()) {
		w.backend.cache.Remove(w.conv.key)
		return
	}
	// List after the get: any later event then changes the update time.
	events, err := w.backend.service.eventsFrom(ctx, w.conv.id(), unread)
	if err != nil || len(events) != len(w.events) {
		w.backend.cache.Remove(w.conv.key)
		return
	}
	w.conv.session = withoutState(session)
	w.backend.cache.keep(&w.conv)
}

func (w *conversationWrite) create(ctx context.Context) error {
	key := w.conv.key
	if mayUseOwnID(key) && !w.ownIDTaken {
		created, err := w.createAs(ctx, key.Session)
		if err != nil || created {
			return err
		}
	}
	created, err := w.createAs(ctx, standbyID(key))
	if err == nil && !created {
		return fmt.Errorf("%w: session %s in Vertex AI Sessions belongs to another user or program", record.ErrFormat, standbyID(key))
	}
	return err
}

// createAs reports false if someone else's session has the id.
func (w *conversationWrite) createAs(ctx context.Context, id string) (created bool, err error) {
	key := w.conv.key
	h := headerFor(key, id)
	h.Given = marksOf(w.createdWith)
	h, err = w.withAmendment(ctx, h, w.start.Amendment)
	if err != nil {
		return false, err
	}
	state, err := structOf(w.createdWith)
	if err != nil {
		return false, err
	}
	session := keptForGood(&vertexpb.Session{
		UserId:       userIDOf(key.User),
		DisplayName:  displayNameOf(key),
		Labels:       h.labels(nil),
		SessionState: state,
	})
	err = w.write(ctx, func() error { return w.backend.service.create(ctx, id, session) })
	if errors.Is(err, errTaken) {
		created, err = w.wasCreated(ctx, id, session)
	} else {
		created = err == nil
	}
	if created {
		w.conv.session = &vertexpb.Session{Name: w.backend.service.nameOf(id), Labels: session.GetLabels()}
		w.conv.header = h
		w.conv.sent = sentAtCreation(h)
	}
	return created, err
}

// wasCreated finds out whose session has an id. It is this commit's own if a call was retried after its reply was lost.
func (w *conversationWrite) wasCreated(ctx context.Context, id string, wanted *vertexpb.Session) (bool, error) {
	session, err := w.backend.service.get(ctx, id)
	if err != nil {
		return false, err
	}
	if maps.Equal(session.GetLabels(), wanted.GetLabels()) {
		return true, nil
	}
	held, ok, err := conversationIn(w.conv.key.Partition, session)
	if err != nil {
		return false, err
	}
	if ok && held == w.conv.key {
		return false, backend.ErrConflict
	}
	return false, nil
}

// withAmendment puts an amendment in a header, or else in a record of its own.
func (w *conversationWrite) withAmendment(ctx context.Context, h header, amendment journal.Amendment) (header, error) {
	h.amendment = amendment.JSON
	h.Aside = false
	if !amendment.Private && len(h.encode()) <= maxHeaderBytes {
		return h, nil
	}
	h.amendment = nil
	h.Aside = true
	old, err := w.backend.getRecord(ctx, w.backend.asideKey(w.conv.key))
	if err != nil {
		return header{}, err
	}
	_, err = w.writeRecord(ctx, old, backend.Write{Op: backend.Put, Key: old.Key, Data: amendment.JSON})
	return h, err
}

// namedHeader returns the conversation's header, or a first one if another program created the session.
func (w *conversationWrite) namedHeader() header {
	if w.conv.header.App == "" {
		return headerFor(w.conv.key, w.conv.id())
	}
	return w.conv.header
}

func (w *conversationWrite) amend(ctx context.Context, amendment journal.Amendment) error {
	h := w.namedHeader()
	h.Due = w.plan.Next.Head().Due
	h.Written = time.Now().UTC()
	h, err := w.withAmendment(ctx, h, amendment)
	if err != nil {
		return err
	}
	return w.relabel(ctx, h)
}

// claim makes a session that another program created this app's, so that the sweep finds it and the service keeps it.
func (w *conversationWrite) claim(ctx context.Context) error { return w.relabel(ctx, w.namedHeader()) }

func (w *conversationWrite) relabel(ctx context.Context, h header) error {
	labels := h.labels(w.conv.session.GetLabels())
	err := w.write(ctx, func() error { return w.backend.service.relabel(ctx, w.conv.id(), labels) })
	if err != nil {
		return err
	}
	w.conv.session = &vertexpb.Session{Name: w.conv.session.GetName(), Labels: labels}
	w.conv.header = h
	return nil
}

func (w *conversationWrite) appendEvents(ctx context.Context) error {
	w.conv.sent = maps.Clone(w.conv.sent)
	for i, event := range w.events {
		err := w.write(ctx, func() error {
			if i == 0 {
				if err := w.checkAfterWait(ctx); err != nil {
					return err
				}
			}
			return w.backend.service.appendOnce(ctx, w.conv.id(), event)
		})
		if err != nil {
			w.discardIfNew(ctx, err)
			return err
		}
		w.conv.noteEvent(event)
	}
	return nil
}

// checkAfterWait returns ErrConflict if someone wrote to the session while the commit waited for the quota, as a cancel does.
func (w *conversationWrite) checkAfterWait(ctx context.Context) error {
	if w.start != nil || !w.waited.Load() {
		return nil
	}
	_, unchanged, err := w.backend.recheck(ctx, &w.conv)
	if err != nil {
		return err
	}
	if !unchanged {
		return backend.ErrConflict
	}
	return nil
}

// discardIfNew frees the id of a session whose first events were refused. If that fails, the sweep clears the session away.
func (w *conversationWrite) discardIfNew(ctx context.Context, failure error) {
	refused := status.Code(failure) == codes.InvalidArgument || isOverQuota(failure)
	if w.start != nil && refused {
		_ = w.backend.service.delete(ctx, w.conv.id())
	}
}
