package builtin

import (
	"context"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/base/rank"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// Search implements [memorybank.Bank].
func (b *Bank) Search(ctx context.Context, user sessionstore.User, query string, limit int) ([]memorybank.Memory, error) {
	meaning := b.beginByMeaning(ctx, user, query)
	defer meaning.stop()

	// Run one search at a time for each user. Each then finds the indexes that the one before
	// has cached, and one user cannot fill a room.
	place := b.searches.Join(user)
	defer place.Leave()
	if err := place.Wait(ctx); err != nil {
		return nil, err
	}

	var found []memorybank.Memory
	err := b.withShelf(ctx, user, func(s *shelf) error {
		hits, err := s.rank(ctx, rank.NewQuery(query, time.Now(), limit), meaning)
		if err != nil {
			return err
		}
		found, err = s.memoriesOf(ctx, hits)
		return err
	})
	return found, err
}

// rank returns the best hits for a query. It searches the newest entries first, and leaves out
// the oldest if the search would take more than maxSearchBytes.
func (s *shelf) rank(ctx context.Context, query *rank.Query, meaning *meaningSearch) ([]rank.Hit, error) {
	rooms := s.bank.rooms
	segments := s.newest(rooms.maxSearchBytes / searchBytesPerEntry)
	first := segments[len(segments)-1].First
	end := segments[0].End
	need := min(query.MostBytes(end-first, storedBytes(segments)), rooms.maxSearchBytes)
	release, err := rooms.forSearch(need).take(ctx, need)
	if err != nil {
		return nil, err
	}
	defer release()

	search := rank.NewSearch(query, first, end)
	added := 0
	for batch := range slices.Chunk(segments, segmentsPerLoad) {
		if added > 0 && search.Bytes() > rooms.maxSearchBytes {
			break
		}
		if err := s.addIndexes(ctx, search, batch); err != nil {
			return nil, err
		}
		added += len(batch)
	}
	oldest := segments[added-1].First
	if added < len(s.segments) {
		s.bank.log.WarnContext(ctx, "a search leaves out a user's oldest memories, for want of room",
			"app", s.user.App, "searched", end-oldest)
	}

	similar, err := meaning.hits(s, search, oldest)
	if err != nil {
		s.bank.log.WarnContext(ctx, "searching memory by words alone", "app", s.user.App, "error", err)
	}
	return search.Best(similar), nil
}

// searchBytesPerEntry is what a search usually takes: a fixed part for each entry, and some for sessions and terms.
const searchBytesPerEntry = 64

// newest returns the tail, and as many of the newest segments as fit with it in a count of entries.
func (s *shelf) newest(entries int) []segment {
	end := s.segments[0].End
	count := 1
	for count < len(s.segments) && end-s.segments[count].First <= entries {
		count++
	}
	return s.segments[:count]
}

// addIndexes gives a search each segment's index, from the cache or newly made.
func (s *shelf) addIndexes(ctx context.Context, search *rank.Search, segments []segment) error {
	var missing []segment
	for _, seg := range segments {
		if it := s.cached(s.bank.indexes, indexKind, seg); it != nil {
			search.Add(it.index)
		} else {
			missing = append(missing, seg)
		}
	}
	return s.read(ctx, missing, func(seg segment, p *pack) error {
		release, err := s.bank.rooms.indexing.take(ctx, seg.Bytes)
		if err != nil {
			return err
		}
		defer release()
		index, err := p.index()
		if err != nil {
			return err
		}
		made := &item{first: seg.First, end: seg.End, index: index, bytes: index.Bytes()}
		s.bank.indexes.put(s.user, s.epoch, s.slotOf(indexKind, seg), made)
		search.Add(index)
		return nil
	})
}

// memoriesOf reads the hits' text. It leaves out a hit that has been forgotten since it was ranked.
func (s *shelf) memoriesOf(ctx context.Context, hits []rank.Hit) ([]memorybank.Memory, error) {
	var holders []segment
	for _, seg := range s.segments {
		if slices.ContainsFunc(hits, func(hit rank.Hit) bool { return seg.holds(hit.Number) }) {
			holders = append(holders, seg)
		}
	}
	entries := map[int]entry{}
	err := s.read(ctx, holders, func(_ segment, p *pack) error {
		for _, hit := range hits {
			at, found := p.position(hit.Number)
			if !found {
				continue
			}
			e, err := p.entry(at)
			if err != nil {
				return err
			}
			entries[hit.Number] = e
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var memories []memorybank.Memory
	for _, hit := range hits {
		if e, ok := entries[hit.Number]; ok {
			memories = append(memories, e.memory(hit.Score))
		}
	}
	return memories, nil
}
