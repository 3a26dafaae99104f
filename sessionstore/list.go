package sessionstore

import (
	"context"
	"encoding/base64"
	"iter"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/record"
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
	if page.Size == 0 {
		for session, err := range s.listAll(ctx, scan) {
			if err != nil {
				return nil, "", err
			}
			sessions = append(sessions, session)
		}
		return sessions, "", nil
	}
	nextRank, err := s.walkPage(ctx, scan, page.Size, func(r backend.Record) error {
		session, err := listedSession(r)
		sessions = append(sessions, session)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return sessions, pageToken(nextRank), nil
}

// StreamList is List for a page that may be too large to hold: the sessions are read as they are iterated.
// One of the first 200 that is updated meanwhile comes last.
func (s *Store) StreamList(ctx context.Context, user User, page Page) (sessions iter.Seq2[*Session, error], next string, err error) {
	scan, err := page.scan(user)
	if err != nil {
		return nil, "", err
	}
	if page.Size == 0 {
		return s.listAll(ctx, scan), "", nil
	}
	// The token is due before the sessions, so the page is walked to its end first. What is not held is read again.
	var held []backend.Record
	heldBytes := 0
	rest := backend.Scan{}
	var expected []backend.Key
	nextRank, err := s.walkPage(ctx, scan, page.Size, func(r backend.Record) error {
		if heldBytes < smallScanBytes {
			held = append(held, r)
			heldBytes += len(r.Data)
			return nil
		}
		if rest.From == "" {
			rest = scan
			rest.From = r.Rank
		}
		rest.To = record.After(r.Rank)
		if len(expected) < listBatch {
			expected = append(expected, r.Key)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return s.listRest(ctx, held, rest, expected), pageToken(nextRank), nil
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

// walkPage passes on the first size heads of a scan, or all if size is 0. It returns the rank of the next, if there is one.
func (s *Store) walkPage(ctx context.Context, scan backend.Scan, size int, use func(backend.Record) error) (nextRank string, err error) {
	most := 0
	if size > 0 && size < math.MaxInt {
		most = size + 1
	}
	count := 0
	for r, err := range s.records(ctx, scan, most) {
		if err != nil {
			return "", err
		}
		count++
		if count == most {
			return r.Rank, nil
		}
		if err := use(r); err != nil {
			return "", err
		}
	}
	return "", nil
}

// listAll yields every session of a scan.
func (s *Store) listAll(ctx context.Context, scan backend.Scan) iter.Seq2[*Session, error] {
	return sessionsOf(func(yield func(backend.Record) bool) error {
		heads := &scanner{db: s.db}
		var expected []backend.Key
		first := true
		for r, err := range heads.all(ctx, scan, 0) {
			if err == nil && first && heads.large {
				// One round trip did not bring a whole batch, so note who is in it.
				expected, err = s.keysOf(ctx, scan)
			}
			if err != nil {
				return err
			}
			first = false
			expected = withoutKey(expected, r.Key)
			if !yield(r) {
				return nil
			}
		}
		return s.yieldMoved(ctx, expected, yield)
	})
}

// listRest yields the sessions of some heads, and then those of a scan, unless that is zero. The scan is expected to meet some keys.
func (s *Store) listRest(ctx context.Context, heads []backend.Record, rest backend.Scan, expected []backend.Key) iter.Seq2[*Session, error] {
	return sessionsOf(func(yield func(backend.Record) bool) error {
		for _, r := range heads {
			if !yield(r) {
				return nil
			}
		}
		if rest == (backend.Scan{}) {
			return nil
		}
		missing := slices.Clone(expected)
		for r, err := range s.records(ctx, rest, 0) {
			if err != nil {
				return err
			}
			missing = withoutKey(missing, r.Key)
			if !yield(r) {
				return nil
			}
		}
		return s.yieldMoved(ctx, missing, yield)
	})
}

func (s *Store) keysOf(ctx context.Context, scan backend.Scan) ([]backend.Key, error) {
	scan.KeysOnly = true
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
func (s *Store) yieldMoved(ctx context.Context, keys []backend.Key, yield func(backend.Record) bool) error {
	for _, key := range keys {
		r, err := s.db.Get(ctx, key)
		if err != nil {
			return err
		}
		stillListed := r.Rank != ""
		if stillListed && !yield(r) {
			return nil
		}
	}
	return nil
}

// sessionsOf turns a function that passes on heads into a stream of their sessions.
func sessionsOf(produce func(yield func(backend.Record) bool) error) iter.Seq2[*Session, error] {
	return func(yield func(*Session, error) bool) {
		for r, err := range streamOf(produce) {
			var session *Session
			if err == nil {
				session, err = listedSession(r)
			}
			if !yield(session, err) || err != nil {
				return
			}
		}
	}
}

func listedSession(r backend.Record) (*Session, error) {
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

// sessionKey names the session whose head a record is.
func sessionKey(headKey backend.Key) (Key, error) {
	id, err := url.PathUnescape(strings.TrimPrefix(headKey.ID, headPrefix))
	if err != nil {
		return Key{}, record.Damaged(headKey, err)
	}
	return Key{App: headKey.App, User: headKey.User, ID: id}, nil
}
