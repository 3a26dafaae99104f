package sessionstore

import (
	"context"
	"iter"

	"github.com/hearth/hearth/internal/core/record"
)

// UserState returns a user's user: keys.
func (s *Store) UserState(ctx context.Context, user User) (State, error) {
	if err := user.Validate(); err != nil {
		return nil, err
	}
	r, err := s.db.Get(ctx, user.stateRecord())
	if err != nil {
		return nil, err
	}
	if err := claimKeys(ctx, r); err != nil {
		return nil, err
	}
	var stored userRecord
	err = record.Decode(r, &stored)
	return stored.State.clone(), err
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
