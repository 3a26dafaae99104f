package builtin

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Forget implements [memorybank.Bank]. The text and its vectors leave the database.
func (b *Bank) Forget(ctx context.Context, user sessionstore.User, id string) error {
	digits, _, _ := strings.Cut(id, "-")
	number, _ := strconv.Atoi(digits) // A malformed id matches no entry below.
	existed := false
	err := b.db.Update(ctx, backend.Query{Keys: []backend.Key{manifestKey(user)}}, func(result backend.Result) (writes []backend.Write, err error) {
		var m manifest
		if err := record.Decode(result.Records[0], &m); err != nil {
			return nil, err
		}
		holder := slices.IndexFunc(m.Segments, func(s segment) bool { return s.holds(number) })
		entries := m.Tail
		if holder >= 0 {
			if entries, err = b.readSegment(ctx, user, m.Segments[holder]); err != nil {
				return nil, err
			}
		}
		at, found := position(entries, number)
		if !found || entries[at].id() != id {
			return nil, nil
		}
		if existed, entries = true, slices.Delete(entries, at, at+1); holder >= 0 {
			writes = append(writes, put(m.Segments[holder].key(user), backend.Any, entries))
		} else {
			m.Tail = entries
		}
		for _, tag := range m.Embedders {
			writes = append(writes, backend.Write{Op: backend.Delete, Key: vectorKey(user, tag, number), If: backend.Any})
		}
		m.Epoch = rand.Text()
		return append(writes, put(manifestKey(user), result.Records[0].Version, m)), nil
	})
	if err != nil {
		return err
	}
	if !existed {
		return fmt.Errorf("%w: %.64q", memorybank.ErrNotFound, id)
	}
	b.uncache(user)
	b.db.TryScrub(ctx)
	return nil
}

// ForgetUser implements [memorybank.Bank]. The manifest sorts first, so the first commit hides everything.
func (b *Bank) ForgetUser(ctx context.Context, user sessionstore.User) error {
	defer b.uncache(user)
	scan := record.Prefix(manifestKey(user).Partition, prefix, 400)
	scan.KeysOnly = true
	for more := true; more; {
		err := b.db.FencedUpdate(ctx, backend.Query{Scans: []backend.Scan{scan}}, func(result backend.Result) (writes []backend.Write, _ error) {
			for _, r := range result.Scans[0] {
				writes = append(writes, backend.Write{Op: backend.Delete, Key: r.Key, If: backend.Any})
			}
			more = len(writes) == scan.Limit
			return writes, nil
		})
		if err != nil {
			return err
		}
	}
	return b.db.Rewrite(ctx)
}
