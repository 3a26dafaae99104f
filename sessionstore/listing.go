package sessionstore

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/hearth/hearth/sessionstore/backend"
)

// This file lists the sessions of all of an app's users. Each session has a listing, which is a record
// that holds nothing and has a place in the app's list. The head stays the truth, and is read for each one.

// A SessionStatus picks out the sessions that may need an operator.
type SessionStatus string

// The statuses. A session can have both, or neither.
const (
	// SessionFailed is for a session whose last turn failed.
	SessionFailed SessionStatus = "failed"
	// SessionWaiting is for one that waits for an approval, or for a long-running tool.
	SessionWaiting SessionStatus = "waiting"
)

// A SessionQuery says which of an app's sessions to list. A zero Status or UpdatedAfter leaves none out.
type SessionQuery struct {
	App          string
	Status       SessionStatus
	UpdatedAfter time.Time
}

// An AppSession is a session in its app's list. It has no events, and only its own state.
type AppSession struct {
	Session         *Session
	Failed, Waiting bool
}

// ListApp returns a page of the sessions of all of an app's users, latest update first. They are read as they are iterated.
// A session whose turn is running keeps its place until that ends. What a page costs does not depend on how many sessions there are.
func (s *Store) ListApp(ctx context.Context, query SessionQuery, page Page) (iter.Seq2[AppSession, error], PageInfo, error) {
	wanted, err := page.ofIndex(query.App)
	if err != nil {
		return nil, PageInfo{}, err
	}
	lists, err := query.lists()
	if err != nil {
		return nil, PageInfo{}, err
	}
	if s.limits.FewWrites {
		return nil, PageInfo{}, fmt.Errorf("%w: %s has no index across users, so it lists only one user's sessions", ErrUnsupported, s.limits.Service)
	}

	var info PageInfo
	info.Indexing, err = s.catchUpBefore(ctx, wanted)
	if err != nil {
		return nil, PageInfo{}, err
	}
	end := endOfIndex
	if !query.UpdatedAfter.IsZero() {
		end = latestFirst(query.UpdatedAfter)
	}
	listings, next, err := s.readIndex(ctx, lists, wanted, end)
	if err != nil {
		return nil, PageInfo{}, err
	}
	info.Next = next
	return s.listedSessions(ctx, listings, query.Status), info, nil
}

func (q SessionQuery) lists() ([]appIndex, error) {
	parts, known := map[SessionStatus][]byte{
		"":             {partOrdinary, partFailed, partWaiting, partFailedWaiting},
		SessionFailed:  {partFailed, partFailedWaiting},
		SessionWaiting: {partWaiting, partFailedWaiting},
	}[q.Status]
	if !known {
		return nil, invalid("status is %.40q; use %s or %s", q.Status, SessionFailed, SessionWaiting)
	}
	var lists []appIndex
	for _, part := range parts {
		lists = append(lists, appIndex{class: listOfSessions, app: q.App, part: part})
	}
	return lists, nil
}

// listedSessions yields the sessions of some listings. It leaves out one that has gone, or has lost the status, since it was listed.
func (s *Store) listedSessions(ctx context.Context, listings []backend.Record, status SessionStatus) iter.Seq2[AppSession, error] {
	headOf := func(key Key) []backend.Key { return []backend.Key{key.headRecord()} }
	heads := streamOf(func(yield func(listedHead) bool) error {
		for listed, err := range s.withRecords(ctx, listings, headOf) {
			if err != nil {
				return err
			}
			if err := reserveForState(ctx, listed.others[0]); err != nil {
				return err
			}
			h, err := decodeHead(listed.others[0])
			if err != nil {
				continue // One damaged head must not fail the list. Its own reader reports it.
			}
			if !h.visible() || !h.has(status) {
				continue
			}
			if !yield(listedHead{key: listed.session, head: h}) {
				return nil
			}
		}
		return nil
	})
	return mapStream(s.withWholeStates(ctx, heads), func(listed listedHead) (AppSession, error) {
		return AppSession{Session: listed.session(), Failed: listed.head.has(SessionFailed), Waiting: listed.head.has(SessionWaiting)}, nil
	})
}
