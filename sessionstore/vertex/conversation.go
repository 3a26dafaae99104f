package vertex

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hearth/hearth/internal/core/journal"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file finds the session that holds a conversation, and replays its events.

// A conversation is one of the service's sessions, as it stood when it was read. It never changes.
type conversation struct {
	journal.Conversation
	key journal.Key
	// session has no state.
	session *vertexpb.Session
	header  header
	// lastEvent is the latest timestamp among the events.
	lastEvent time.Time
	sent      sentValues
}

func (c *conversation) id() string { return idOf(c.session) }

// record returns one of the records that are made from the conversation's events.
func (c *conversation) record(key backend.Key) (backend.Record, bool) {
	held := c.Records(key.ID, record.After(key.ID), 1)
	if len(held) == 0 || held[0].Key != key {
		return backend.Record{}, false
	}
	return held[0], true
}

func withoutState(session *vertexpb.Session) *vertexpb.Session {
	return &vertexpb.Session{
		Name:       session.GetName(),
		UserId:     session.GetUserId(),
		CreateTime: session.GetCreateTime(),
		UpdateTime: session.GetUpdateTime(),
		Expiration: session.GetExpiration(),
		Labels:     session.GetLabels(),
	}
}

// isAsOf reports whether nobody has written to the session since the conversation was read.
func (c *conversation) isAsOf(session *vertexpb.Session) bool {
	sameSession := c.id() == idOf(session) && proto.Equal(c.session.GetCreateTime(), session.GetCreateTime())
	sameLabels := maps.Equal(c.session.GetLabels(), session.GetLabels())
	return sameSession && sameLabels && proto.Equal(c.session.GetUpdateTime(), session.GetUpdateTime())
}

// A found is the result of looking for a conversation.
type found struct {
	// conversation is nil if there is none, or if its head is a record of its own, as in format 1.
	*conversation
	// latest is its session as GetSession just gave it, with the user: and app: keys of other sessions.
	latest *vertexpb.Session
	// ownIDTaken says that someone else's session has the id.
	ownIDTaken bool
	// noHead says that the head is neither in a conversation nor a record of its own.
	noHead bool
}

func (b *Backend) find(ctx context.Context, key journal.Key) (found, error) {
	if known := b.cache.Get(key); known != nil {
		session, unchanged, err := b.recheck(ctx, known)
		if err != nil {
			return found{}, err
		}
		if unchanged {
			return found{conversation: known, latest: session}, nil
		}
		b.cache.Remove(key)
	}
	return b.lookUp(ctx, key)
}

// recheck reads a known conversation's session. It also asks for new
// events, since Google does not document that an append changes the update time.
func (b *Backend) recheck(ctx context.Context, known *conversation) (session *vertexpb.Session, unchanged bool, err error) {
	var newEvents []*vertexpb.SessionEvent
	var calls errgroup.Group
	calls.Go(func() (err error) {
		session, err = b.service.get(ctx, known.id())
		return err
	})
	calls.Go(func() (err error) {
		newEvents, err = b.service.eventsFrom(ctx, known.id(), known.nextEventTime())
		return err
	})
	err = calls.Wait()
	if status.Code(err) == codes.NotFound {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	return session, session != nil && known.isAsOf(session) && len(newEvents) == 0, nil
}

// nextEventTime is zero if there is no event.
func (c *conversation) nextEventTime() time.Time {
	if c.lastEvent.IsZero() {
		return time.Time{}
	}
	return c.lastEvent.Add(time.Microsecond)
}

// lookUp asks for each session that could hold the conversation.
func (b *Backend) lookUp(ctx context.Context, key journal.Key) (found, error) {
	ids := []string{recordID(b.format.HeadKey(key)), standbyID(key)}
	if possibleID.MatchString(key.Session) {
		ids = append(ids, key.Session)
	}
	sessions, err := inParallel(ctx, ids, b.getIfValid)
	if err != nil {
		return found{}, err
	}
	headRecord, candidates := sessions[0], sessions[1:]
	if headRecord != nil {
		return found{}, nil
	}
	for _, session := range candidates {
		held, ok, err := conversationIn(key.Partition, session)
		if err != nil {
			return found{}, err
		}
		if ok && held == key {
			conv, err := b.replay(ctx, key, session)
			return found{conversation: conv, latest: session}, err
		}
	}
	ownIDTaken := len(candidates) > 1 && candidates[1] != nil
	return found{ownIDTaken: ownIDTaken, noHead: true}, nil
}

// getIfValid takes it that there is no session with an id that the service calls invalid.
func (b *Backend) getIfValid(ctx context.Context, id string) (*vertexpb.Session, error) {
	session, err := b.service.get(ctx, id)
	if status.Code(err) == codes.InvalidArgument && !choosableID.MatchString(id) {
		return nil, nil
	}
	return session, err
}

// conversationsOf returns all of a user's conversations in an app.
func (b *Backend) conversationsOf(ctx context.Context, partition backend.Partition) ([]*conversation, error) {
	sessions, err := b.service.list(ctx, equals("user_id", userIDOf(partition.User)), keepAll)
	if err != nil {
		return nil, err
	}
	byKey := map[journal.Key]*vertexpb.Session{}
	for _, session := range sessions {
		key, ok, err := conversationIn(partition, session)
		if err != nil {
			return nil, err
		}
		// Prefer the standby id, as lookUp does.
		if ok && (byKey[key] == nil || idOf(session) == standbyID(key)) {
			byKey[key] = session
		}
	}
	return b.openAll(ctx, byKey)
}

// openAll returns the conversations of sessions that were just listed, less any that have been deleted since.
func (b *Backend) openAll(ctx context.Context, listed map[journal.Key]*vertexpb.Session) ([]*conversation, error) {
	keys := slices.Collect(maps.Keys(listed))
	all, err := inParallel(ctx, keys, func(ctx context.Context, key journal.Key) (*conversation, error) {
		if known := b.cache.Get(key); known != nil && known.isAsOf(listed[key]) {
			return known, nil
		}
		// Read the session again: the listing may be minutes old by now, and a sweep's keeps no state.
		session, err := b.service.get(ctx, idOf(listed[key]))
		if err != nil {
			return nil, err
		}
		held, ok, err := conversationIn(key.Partition, session)
		if err != nil || !ok || held != key {
			return nil, err
		}
		return b.replay(ctx, key, session)
	})
	return slices.DeleteFunc(all, func(conv *conversation) bool { return conv == nil }), err
}

// replay reads a session's whole log. It returns nil if the session has just been deleted.
func (b *Backend) replay(ctx context.Context, key journal.Key, session *vertexpb.Session) (*conversation, error) {
	h, err := headerOf(session)
	if err != nil {
		return nil, err
	}
	amendment, err := b.amendmentOf(ctx, key, h)
	if err != nil {
		return nil, err
	}
	events, err := b.service.eventsFrom(ctx, idOf(session), time.Time{})
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	conv := &conversation{key: key, session: withoutState(session), header: h, sent: sentAtCreation(h)}
	source := journal.Source{
		Key:         key,
		Incarnation: incarnationOf(session),
		Created:     session.GetCreateTime().AsTime(),
		State:       stateOf(session.GetSessionState()),
		Amendment:   amendment,
	}
	for i, event := range events {
		conv.noteEvent(event)
		source.Events = append(source.Events, journalEvent(event))
		events[i] = nil // Let go of it, or a long log would be in memory twice.
	}
	conv.Conversation, err = b.format.Replay(source)
	if err != nil {
		return nil, err
	}
	b.cache.keep(conv)
	return conv, nil
}

// noteEvent is for a conversation that is still being built.
func (c *conversation) noteEvent(event *vertexpb.SessionEvent) {
	if at := event.GetTimestamp().AsTime(); at.After(c.lastEvent) {
		c.lastEvent = at
	}
	c.sent.note(event)
}

// incarnationOf tells a session that another program created from a deleted one with the same id.
func incarnationOf(session *vertexpb.Session) string {
	return strings.ToUpper(record.Digest(fmt.Append(nil, idOf(session), session.GetCreateTime().AsTime().UnixMicro())))
}

// asideKey names the record for an amendment that labels cannot hold. It is deleted with the session's other records.
func (b *Backend) asideKey(key journal.Key) backend.Key {
	return backend.Key{Partition: key.Partition, ID: b.format.SessionScan(key, 1).From + "amendment"}
}

func (b *Backend) amendmentOf(ctx context.Context, key journal.Key, h header) ([]byte, error) {
	if !h.Aside {
		return h.amendment, nil
	}
	aside, err := b.getRecord(ctx, b.asideKey(key))
	return aside.Data, err
}
