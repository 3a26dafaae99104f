package sessionstore

import (
	"context"
	"encoding/base64"
	"iter"
	"math"
	"regexp"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A Page asks for part of a list.
type Page struct {
	// Size is the most items to return. Zero means all.
	Size int
	// Token is the one that came with the page before, or empty for the first.
	Token string
}

const listBatch = 200

var rankPattern = regexp.MustCompile(`^[0-9a-f]{16}\.[A-Za-z0-9_%-]+$`)

// List returns a user's sessions, latest update first, with no events and with
// session-scoped state only. next is the token of the following page, if there is one.
//
// A session that is updated between two pages moves to the front. It is never
// listed twice, and is missed if it had not been listed yet.
func (s *Store) List(ctx context.Context, user User, page Page) (sessions []*Session, next string, err error) {
	scan, err := page.scan(user)
	if err != nil {
		return nil, "", err
	}
	var end pageEnd
	wholePage := sessionsOf(ctx, func(yield func(backend.Record) bool) (err error) {
		end, err = s.yieldPage(ctx, scan, page.Size, yield)
		return err
	})
	for session, err := range wholePage {
		if err != nil {
			return nil, "", err
		}
		sessions = append(sessions, session)
	}
	return sessions, pageToken(end.nextRank), nil
}

// StreamList is List for a page that may be too large to hold: the sessions are read as they are iterated.
// One of the first 200 that is updated meanwhile comes last.
func (s *Store) StreamList(ctx context.Context, user User, page Page) (sessions iter.Seq2[*Session, error], next string, err error) {
	scan, err := page.scan(user)
	if err != nil {
		return nil, "", err
	}
	if page.Size == 0 {
		return sessionsOf(ctx, func(yield func(backend.Record) bool) error {
			_, err := s.yieldPage(ctx, scan, 0, yield)
			return err
		}), "", nil
	}
	// The token is due before the sessions, so the page is walked to its end first. What is not held is read again.
	var held []backend.Record
	heldBytes := 0
	rest := backend.Scan{}
	var expected []backend.Key
	end, err := s.walkPage(ctx, scan, page.Size, func(r backend.Record) bool {
		if heldBytes < smallScanBytes {
			held = append(held, r)
			heldBytes += len(r.Data)
			return true
		}
		if rest.From == "" {
			rest = scan
			rest.From = r.Rank
		}
		rest.To = record.After(r.Rank)
		if len(expected) < listBatch {
			expected = append(expected, r.Key)
		}
		return true
	})
	if err != nil {
		return nil, "", err
	}
	end.missed = append(end.missed, expected...)
	return s.listRest(ctx, held, rest, end), pageToken(end.nextRank), nil
}

// scan finds the user's sessions from the start of the page on.
func (p Page) scan(user User) (backend.Scan, error) {
	if err := user.Validate(); err != nil {
		return backend.Scan{}, err
	}
	if p.Size < 0 {
		return backend.Scan{}, invalid("the page size cannot be negative")
	}
	scan := backend.Scan{Order: backend.ByRank, Partition: user.partition(), From: "0", To: "g", Limit: listBatch}
	if p.Token == "" {
		return scan, nil
	}
	rank, err := base64.RawURLEncoding.DecodeString(p.Token)
	if err != nil || len(rank) > 17+3*MaxIDBytes || !rankPattern.Match(rank) {
		return backend.Scan{}, invalid("the page token is not one that a list returned")
	}
	scan.From = string(rank)
	return scan, nil
}

func pageToken(rank string) string { return base64.RawURLEncoding.EncodeToString([]byte(rank)) }

// A pageEnd is what is known once a page has been walked.
type pageEnd struct {
	// nextRank is that of the next page's first head, if there is one.
	nextRank string
	// missed are heads that belong on the page, and that no scan has passed on.
	missed []backend.Key
}

// yieldPage passes on the first size heads of a scan, or all if size is 0. Those that moved meanwhile come last.
func (s *Store) yieldPage(ctx context.Context, scan backend.Scan, size int, yield func(backend.Record) bool) (pageEnd, error) {
	end, err := s.walkPage(ctx, scan, size, yield)
	if err != nil {
		return pageEnd{}, err
	}
	return end, s.yieldMoved(ctx, end, yield)
}

// walkPage is yieldPage, but only names the heads that moved. If yield stops it, the end is zero.
//
// An update moves a head to the front, behind a scan that takes several round trips.
// So the walk notes which heads to expect, and keeps a place on the page for each.
func (s *Store) walkPage(ctx context.Context, scan backend.Scan, size int, yield func(backend.Record) bool) (pageEnd, error) {
	places := math.MaxInt
	most := 0
	if size > 0 && size < math.MaxInt {
		places = size
		most = size + 1
	}
	heads := &scanner{db: s.db}
	var expected []backend.Key
	first := true
	for r, err := range heads.all(ctx, scan, most) {
		if err != nil {
			return pageEnd{}, err
		}
		if first && heads.cutShort {
			expected, err = s.firstKeys(ctx, scan, min(places, listBatch))
			if err != nil {
				return pageEnd{}, err
			}
		}
		first = false
		expected = withoutKey(expected, r.Key)
		readBeforeKeys := heads.trips == 1
		if readBeforeKeys && places > 0 {
			// This head may be gone since. It keeps its place, and the last that is expected gives way.
			expected = expected[:min(len(expected), places-1)]
		}
		pageIsFull := len(expected) == places
		if pageIsFull {
			return pageEnd{nextRank: r.Rank, missed: expected}, nil
		}
		places--
		if !yield(r) {
			return pageEnd{}, nil
		}
	}
	return pageEnd{missed: expected}, nil
}

// listRest yields the sessions of some heads, then those of a scan unless that is zero, and then those that are still unmet.
func (s *Store) listRest(ctx context.Context, heads []backend.Record, rest backend.Scan, end pageEnd) iter.Seq2[*Session, error] {
	return sessionsOf(ctx, func(yield func(backend.Record) bool) error {
		for _, r := range heads {
			if !yield(r) {
				return nil
			}
		}
		if rest == (backend.Scan{}) {
			return s.yieldMoved(ctx, end, yield)
		}
		unmet := slices.Clone(end.missed)
		for r, err := range s.scanRecords(ctx, rest, 0) {
			if err != nil {
				return err
			}
			unmet = withoutKey(unmet, r.Key)
			if !yield(r) {
				return nil
			}
		}
		return s.yieldMoved(ctx, pageEnd{nextRank: end.nextRank, missed: unmet}, yield)
	})
}

func (s *Store) firstKeys(ctx context.Context, scan backend.Scan, count int) ([]backend.Key, error) {
	scan.KeysOnly = true
	scan.Limit = count
	records, err := s.db.Scan(ctx, scan)
	var keys []backend.Key
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	return keys, err
}

func withoutKey(keys []backend.Key, key backend.Key) []backend.Key {
	return slices.DeleteFunc(keys, func(other backend.Key) bool { return other == key })
}

// yieldMoved passes on the heads that a scan missed because an update moved them to the front while it was read.
func (s *Store) yieldMoved(ctx context.Context, end pageEnd, yield func(backend.Record) bool) error {
	for _, key := range end.missed {
		r, err := s.db.Get(ctx, key)
		if err != nil {
			return err
		}
		stillListed := r.Rank != ""
		onLaterPage := end.nextRank != "" && r.Rank >= end.nextRank
		if !stillListed || onLaterPage {
			continue
		}
		if !yield(r) {
			return nil
		}
	}
	return nil
}

// sessionsOf turns a function that passes on heads into a stream of their sessions.
func sessionsOf(ctx context.Context, produce func(yield func(backend.Record) bool) error) iter.Seq2[*Session, error] {
	return func(yield func(*Session, error) bool) {
		for r, err := range streamOf(produce) {
			var session *Session
			if err == nil {
				session, err = listedSession(ctx, r)
			}
			if !yield(session, err) || err != nil {
				return
			}
		}
	}
}

func listedSession(ctx context.Context, r backend.Record) (*Session, error) {
	if err := reserveForState(ctx, r); err != nil {
		return nil, err
	}
	h, err := decodeHead(r)
	if err != nil {
		return nil, err
	}
	key, err := sessionKey(r.Key)
	if err != nil {
		return nil, err
	}
	return &Session{Key: key, State: h.State.In(SessionScope), Updated: h.Updated}, nil
}

// Keys yields the key of each of a user's sessions. Unlike List it misses none
// that is updated meanwhile. A key may belong to a session that is being created or deleted.
func (s *Store) Keys(ctx context.Context, user User) iter.Seq2[Key, error] {
	return func(yield func(Key, error) bool) {
		if err := user.Validate(); err != nil {
			yield(Key{}, err)
			return
		}
		scan := record.Prefix(user.partition(), headPrefix, listBatch)
		scan.KeysOnly = true
		for r, err := range s.db.All(ctx, scan) {
			var key Key
			if err == nil {
				key, err = sessionKey(r.Key)
			}
			if !yield(key, err) || err != nil {
				return
			}
		}
	}
}
