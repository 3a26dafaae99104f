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

// This file lists a user's sessions, a page at a time.

// A Page asks for part of a list.
type Page struct {
	// Size is the most items to return. Zero means all.
	Size int
	// Token is the one that came with the page before, or empty for the first.
	Token string
}

const listBatch = 200

// A rank is a time in 16 hex digits, a dot, and the escaped id of a session.
var rankPattern = regexp.MustCompile(`^[0-9a-f]{16}\.[A-Za-z0-9_%-]+$`)

const maxRankBytes = 16 + len(".") + len("%XX")*MaxIDBytes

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
	wholePage := s.sessionsOf(ctx, func(yield func(backend.Record) bool) error {
		var err error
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
// If one of the first 200 is updated meanwhile, it comes last.
func (s storeInside) StreamList(ctx context.Context, user User, page Page) (sessions iter.Seq2[*Session, error], next string, err error) {
	scan, err := page.scan(user)
	if err != nil {
		return nil, "", err
	}
	if page.Size == 0 {
		all := s.sessionsOf(ctx, func(yield func(backend.Record) bool) error {
			_, err := s.yieldPage(ctx, scan, 0, yield)
			return err
		})
		return all, "", nil
	}
	// Walk the page to its end first, because the caller gets the token before the sessions.
	walked := &walkedPage{scan: scan}
	end, err := s.walkPage(ctx, scan, page.Size, walked.add)
	if err != nil {
		return nil, "", err
	}
	sessions = s.sessionsOf(ctx, func(yield func(backend.Record) bool) error {
		return s.yieldWalked(ctx, walked, end, yield)
	})
	return sessions, pageToken(end.nextRank), nil
}

// A walkedPage holds the first heads of a page, as many as are cheap to hold, and knows how to read the others again.
type walkedPage struct {
	scan      backend.Scan
	held      []backend.Record
	heldBytes int
	// rest finds the heads that are not held. It is zero if there are none.
	rest backend.Scan
	// restKeys names the first of those, in case an update moves one before it is read again.
	restKeys []backend.Key
}

// add takes the page's next head. It always asks for more.
func (p *walkedPage) add(r backend.Record) bool {
	if p.heldBytes < smallScanBytes {
		p.held = append(p.held, r)
		p.heldBytes += len(r.Data)
		return true
	}
	if !p.hasRest() {
		p.rest = p.scan
		p.rest.From = r.Rank
	}
	p.rest.To = record.After(r.Rank)
	if len(p.restKeys) < listBatch {
		p.restKeys = append(p.restKeys, r.Key)
	}
	return true
}

func (p *walkedPage) hasRest() bool { return p.rest.From != "" }

// scan finds the user's sessions from the start of the page on.
func (p Page) scan(user User) (backend.Scan, error) {
	if err := user.Validate(); err != nil {
		return backend.Scan{}, err
	}
	if p.Size < 0 {
		return backend.Scan{}, invalid("the page size cannot be negative")
	}
	// Every rank starts with a hex digit, and so lies from "0" up to "g".
	scan := backend.Scan{Order: backend.ByRank, Partition: user.partition(), From: "0", To: "g", Limit: listBatch}
	if p.Token == "" {
		return scan, nil
	}
	rank, err := base64.RawURLEncoding.DecodeString(p.Token)
	if err != nil || len(rank) > maxRankBytes || !rankPattern.Match(rank) {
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
	// missed names the heads that belong on the page, and that moved before the scan came to them.
	missed []backend.Key
}

// yieldPage yields the first size heads of a scan, or all if size is 0. Heads that moved meanwhile come last.
func (s *Store) yieldPage(ctx context.Context, scan backend.Scan, size int, yield func(backend.Record) bool) (pageEnd, error) {
	end, err := s.walkPage(ctx, scan, size, yield)
	if err != nil {
		return pageEnd{}, err
	}
	if err := s.yieldMissed(ctx, end, yield); err != nil {
		return pageEnd{}, err
	}
	return end, nil
}

// walkPage yields the heads that a scan finds for one page, and names those that it missed. If yield stops it, the end is zero.
//
// Large heads take several round trips, and an update between two of them moves a head to the front, where the scan
// has already been. So if the first round trip is cut short, the walk reads the keys that it should expect. It keeps
// a place on the page for each expected head that it has not met yet.
//
// Say the page should hold A, B and C, and C is updated after A has been read. The scan then finds B and D.
// C is still expected, so the page is full after B: C is named as missed, and D starts the next page.
func (s *Store) walkPage(ctx context.Context, scan backend.Scan, size int, yield func(backend.Record) bool) (pageEnd, error) {
	placesLeft := math.MaxInt
	mostToRead := 0
	if size > 0 && size < math.MaxInt {
		placesLeft = size
		mostToRead = size + 1 // The extra head starts the next page.
	}
	heads := &scanner{db: s.headsByRank()}
	var expected []backend.Key
	first := true
	for r, err := range heads.all(ctx, scan, mostToRead) {
		if err != nil {
			return pageEnd{}, err
		}
		if first && heads.cutShort {
			expected, err = s.firstKeys(ctx, scan, min(placesLeft, listBatch))
			if err != nil {
				return pageEnd{}, err
			}
		}
		first = false
		expected = withoutKey(expected, r.Key)
		readBeforeKeys := heads.trips == 1
		if readBeforeKeys && placesLeft > 0 {
			// The keys may lack this head, if it was deleted since. It keeps its place, and the last expected head loses its own.
			expected = expected[:min(len(expected), placesLeft-1)]
		}
		pageIsFull := len(expected) == placesLeft
		if pageIsFull {
			return pageEnd{nextRank: r.Rank, missed: expected}, nil
		}
		placesLeft--
		if !yield(r) {
			return pageEnd{}, nil
		}
	}
	return pageEnd{missed: expected}, nil
}

// yieldWalked yields a page that has been walked: the heads that are held, then the rest, then any that both scans missed.
func (s *Store) yieldWalked(ctx context.Context, walked *walkedPage, end pageEnd, yield func(backend.Record) bool) error {
	for _, r := range walked.held {
		if !yield(r) {
			return nil
		}
	}
	if !walked.hasRest() {
		return s.yieldMissed(ctx, end, yield)
	}
	end.missed = slices.Concat(end.missed, walked.restKeys)
	heads := &scanner{db: s.headsByRank()}
	for r, err := range heads.all(ctx, walked.rest, 0) {
		if err != nil {
			return err
		}
		end.missed = withoutKey(end.missed, r.Key)
		if !yield(r) {
			return nil
		}
	}
	return s.yieldMissed(ctx, end, yield)
}

// firstKeys reads the first keys of a scan without their records, and so in one round trip.
func (s *Store) firstKeys(ctx context.Context, scan backend.Scan, count int) ([]backend.Key, error) {
	scan.KeysOnly = true
	scan.Limit = count
	records, err := s.headsByRank().Scan(ctx, scan)
	if err != nil {
		return nil, err
	}
	var keys []backend.Key
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	return keys, nil
}

func withoutKey(keys []backend.Key, key backend.Key) []backend.Key {
	return slices.DeleteFunc(keys, func(other backend.Key) bool { return other == key })
}

// yieldMissed reads, one by one, the heads that a scan missed because an update moved them to the front.
func (s *Store) yieldMissed(ctx context.Context, end pageEnd, yield func(backend.Record) bool) error {
	for _, key := range end.missed {
		r, err := s.headsByRank().Get(ctx, key)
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

// sessionsOf turns a function that yields heads into a stream of their sessions.
func (s *Store) sessionsOf(ctx context.Context, produce func(yield func(backend.Record) bool) error) iter.Seq2[*Session, error] {
	heads := mapStream(streamOf(produce), func(r backend.Record) (listedHead, error) { return decodeListed(ctx, r) })
	return mapStream(s.withWholeStates(ctx, heads), func(listed listedHead) (*Session, error) { return listed.session(), nil })
}

func decodeListed(ctx context.Context, r backend.Record) (listedHead, error) {
	if err := reserveForState(ctx, r); err != nil {
		return listedHead{}, err
	}
	h, err := decodeHead(r)
	if err != nil {
		return listedHead{}, err
	}
	key, err := sessionKey(r.Key)
	return listedHead{key: key, head: h}, err
}

// Keys yields the key of each of a user's sessions. Unlike List it misses none
// that is updated meanwhile. A key may belong to a session that is being created or deleted.
func (s *Store) Keys(ctx context.Context, user User) iter.Seq2[Key, error] {
	if err := user.Validate(); err != nil {
		return func(yield func(Key, error) bool) { yield(Key{}, err) }
	}
	scan := record.Prefix(user.partition(), headPrefix, listBatch)
	scan.KeysOnly = true
	heads := s.db.All(ctx, scan)
	return mapStream(heads, func(r backend.Record) (Key, error) { return sessionKey(r.Key) })
}
