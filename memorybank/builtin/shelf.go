package builtin

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/hearth/hearth/internal/rank"
	"github.com/hearth/hearth/internal/record"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A shelf is one user's entries, as this process last saw them.
type shelf struct {
	lock *semaphore.Weighted
	contents
}

type contents struct {
	version backend.Version
	epoch   string
	next    int
	entries []entry
	// index covers the first indexed entries. It is built only when someone searches.
	index   *rank.Index
	indexed int
	// vectors are those of the entries numbered below vectorsEnd, on a backend that cannot search them.
	vectors    []numberedVector
	vectorsEnd int
	bytes      int
}

// withShelf brings a user's shelf up to date, which takes one read if nothing has changed, and lends it to use.
func (b *Bank) withShelf(ctx context.Context, user sessionstore.User, use func(*shelf) error) error {
	stored, err := b.db.Get(ctx, manifestKey(user))
	if err != nil || stored.Version == backend.Absent {
		b.cache.drop(user)
		return err
	}
	s := b.cache.get(user)
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.lock.Release(1)
	defer func() { b.cache.resize(user, s, s.size()) }()
	for stored.Version != s.version {
		if stored, err = b.restock(ctx, user, s, stored); err != nil {
			return err
		}
	}
	return use(s)
}

// restock adds what a manifest has and the shelf lacks. If something is removed
// meanwhile it adds nothing, and returns the newer manifest.
func (b *Bank) restock(ctx context.Context, user sessionstore.User, s *shelf, stored backend.Record) (backend.Record, error) {
	var m manifest
	if err := record.Decode(stored, &m); err != nil {
		return stored, err
	}
	if m.Epoch != s.epoch {
		s.contents = contents{epoch: m.Epoch}
	}
	missing := slices.DeleteFunc(m.Segments, func(g segment) bool { return g.End <= s.next })
	if len(missing) > 0 {
		query := backend.Query{Keys: []backend.Key{stored.Key}}
		for _, g := range missing {
			query.Keys = append(query.Keys, g.key(user))
		}
		result, err := b.db.Load(ctx, query)
		if err != nil {
			return stored, err
		}
		var latest manifest
		if err := record.Decode(result.Records[0], &latest); err != nil || latest.Epoch != m.Epoch {
			s.contents = contents{}
			return result.Records[0], err
		}
		for _, r := range result.Records[1:] {
			var entries []entry
			if r.Version == backend.Absent {
				return stored, record.Damaged(r.Key, errors.New("it is missing"))
			} else if err := record.Decode(r, &entries); err != nil {
				return stored, err
			}
			s.add(entries)
		}
	}
	s.add(m.Tail)
	s.version = stored.Version
	return stored, nil
}

// entryOverhead is an entry's struct and its short strings.
const entryOverhead = 200

func (s *shelf) add(entries []entry) {
	for _, e := range entries {
		if e.Number >= s.next {
			s.entries, s.next, s.bytes = append(s.entries, e), e.Number+1, s.bytes+len(e.Text)+entryOverhead
		}
	}
}

// ranked returns an index whose doc numbers are positions in entries.
func (s *shelf) ranked() *rank.Index {
	if s.index == nil {
		s.index = rank.New()
	}
	for _, e := range s.entries[s.indexed:] {
		s.index.Add(rank.Doc{Session: e.Session, Author: e.Author, Time: e.Time, Text: e.Text})
	}
	s.indexed = len(s.entries)
	return s.index
}

func (s *shelf) size() int {
	if s.index == nil {
		return s.bytes
	}
	return s.bytes + s.index.Bytes()
}
