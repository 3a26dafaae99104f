package sessionstore

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file lets a list have the sessions whose state is kept apart (apart.go).

// apartRankPrefix starts the rank of a head in format 2. That puts it where an earlier release does
// not look, since one head that it cannot read would fail its whole list of the user's sessions.
const apartRankPrefix = "h."

// rankedHeads shows a backend as if the heads of both formats were ranked together. It is for one key, or one scan by rank.
// On Firestore, a list can miss a session that changes its format between the two scans: see that backend's Load.
type rankedHeads struct{ backend.Backend }

func (b rankedHeads) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	if len(query.Scans) == 0 {
		result, err := b.Backend.Load(ctx, query)
		dropRankPrefixes(result.Records)
		return result, err
	}
	scan := query.Scans[0]
	apart := scan
	apart.From = apartRankPrefix + scan.From
	apart.To = apartRankPrefix + scan.To
	result, err := b.Backend.Load(ctx, backend.Query{Scans: []backend.Scan{scan, apart}})
	if err != nil {
		return backend.Result{}, err
	}
	dropRankPrefixes(result.Scans[1])
	return backend.Result{Scans: [][]backend.Record{mergeByRank(scan, result.Scans[0], result.Scans[1])}}, nil
}

func dropRankPrefixes(records []backend.Record) {
	for i, r := range records {
		records[i].Rank = strings.TrimPrefix(r.Rank, apartRankPrefix)
	}
}

// mergeByRank returns what one scan would have found of two. Either may have ended at the scan's
// limit on records or on bytes, so the result ends where it first reaches one of them.
func mergeByRank(scan backend.Scan, ordinary, apart []backend.Record) []backend.Record {
	if len(apart) == 0 {
		return ordinary
	}
	merged := slices.Concat(ordinary, apart)
	slices.SortStableFunc(merged, func(a, b backend.Record) int { return strings.Compare(a.Rank, b.Rank) })
	size := 0
	for i, r := range merged {
		size += len(r.Data)
		if i+1 == scan.Limit || scan.Enough(size) {
			return merged[:i+1]
		}
	}
	return merged
}

// A listedHead is a session that a list has found.
type listedHead struct {
	key  Key
	head head
}

func (l listedHead) session() *Session {
	return &Session{Key: l.key, State: l.head.State.In(SessionScope), Updated: l.head.Updated}
}

// withWholeStates yields the heads in their order, and reads the states that are kept apart, several to a round trip.
// It leaves out a session that is deleted meanwhile.
func (s *Store) withWholeStates(ctx context.Context, heads iter.Seq2[listedHead, error]) iter.Seq2[listedHead, error] {
	return streamOf(func(yield func(listedHead) bool) error {
		var batch []listedHead
		batchBytes := 0
		for listed, err := range heads {
			if err != nil {
				return err
			}
			batch = append(batch, listed)
			if listed.head.Apart != nil {
				batchBytes += listed.head.Apart.Size
			}
			// An ordinary head ends a batch, so that no more than one decoded state waits in it.
			if listed.head.Apart != nil && batchBytes < largeScanBytes {
				continue
			}
			wantsMore, err := s.yieldWhole(ctx, batch, yield)
			if !wantsMore {
				return err
			}
			batch = nil
			batchBytes = 0
		}
		_, err := s.yieldWhole(ctx, batch, yield)
		return err
	})
}

// yieldWhole reads the states of one batch, and decodes each only as it is wanted.
func (s *Store) yieldWhole(ctx context.Context, batch []listedHead, yield func(listedHead) bool) (wantsMore bool, err error) {
	states, err := s.readStatesApart(ctx, batch)
	if err != nil {
		return false, err
	}
	for i, listed := range batch {
		if listed.head.Apart != nil {
			listed.head, err = s.wholeHead(ctx, listed, states[i])
		}
		if err != nil {
			return false, err
		}
		if listed.head.visible() && !yield(listed) {
			return false, nil
		}
	}
	return true, nil
}

// readStatesApart returns a record for each head of a batch that needs one. Those come first in it.
func (s *Store) readStatesApart(ctx context.Context, batch []listedHead) ([]backend.Record, error) {
	var keys []backend.Key
	size := 0
	for _, listed := range batch {
		if listed.head.Apart != nil {
			keys = append(keys, listed.key.stateRecord())
			size += listed.head.Apart.Size
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	if size > smallScanBytes {
		if err := membudget.Claim(ctx, membudget.Pages, largeScanBytes+backend.MaxRecordBytes); err != nil {
			return nil, err
		}
	}
	result, err := s.db.Load(ctx, backend.Query{Keys: keys})
	return result.Records, err
}

// wholeHead returns a listed head with its state. If that has changed since the head was read, it reads both again.
func (s *Store) wholeHead(ctx context.Context, listed listedHead, state backend.Record) (head, error) {
	h := listed.head
	if h.Apart.isIn(state) {
		err := h.attachRecord(ctx, state)
		return h, err
	}
	result, err := s.db.Load(ctx, backend.Query{Keys: []backend.Key{listed.key.headRecord(), listed.key.stateRecord()}})
	if err != nil {
		return head{}, err
	}
	h, err = decodeHead(result.Records[0])
	if err != nil || h.Apart == nil {
		return h, err
	}
	err = h.attachRecord(ctx, result.Records[1])
	return h, err
}

// headsByRank returns the database that a user's list reads.
func (s *Store) headsByRank() record.DB {
	if s.statesStayInHeads.Load() {
		return s.db // It keeps no state apart, and each scan takes from its quota.
	}
	return record.DB{Backend: rankedHeads{s.db.Backend}}
}
