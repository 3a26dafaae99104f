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

// Forget implements [memorybank.Bank]. It deletes the text and its vectors from the database.
func (b *Bank) Forget(ctx context.Context, user sessionstore.User, id string) error {
	// existed stays true through a retry after a lost reply, which finds the entry already gone.
	existed := false
	query := backend.Query{Keys: []backend.Key{manifestKey(user)}}
	err := b.db.Update(ctx, query, func(result backend.Result) ([]backend.Write, error) {
		writes, err := b.writesToForget(ctx, user, result.Records[0], id)
		if len(writes) > 0 {
			existed = true
		}
		return writes, err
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

// writesToForget returns the writes that remove the entry with an id, or none if the user has no such entry.
func (b *Bank) writesToForget(
	ctx context.Context, user sessionstore.User, storedManifest backend.Record, id string,
) ([]backend.Write, error) {
	var current manifest
	if err := record.Decode(storedManifest, &current); err != nil {
		return nil, err
	}
	digits, _, _ := strings.Cut(id, "-")
	number, _ := strconv.Atoi(digits) // A malformed id matches no entry below.

	holder := slices.IndexFunc(current.Segments, func(s segment) bool { return s.holds(number) })
	inSegment := holder >= 0
	entries := current.Tail
	if inSegment {
		stored, err := b.readSegment(ctx, user, current.Segments[holder])
		if err != nil {
			return nil, err
		}
		entries = stored
	}
	at, found := position(entries, number)
	if !found || entries[at].id() != id {
		return nil, nil
	}

	entries = slices.Delete(entries, at, at+1)
	var writes []backend.Write
	if inSegment {
		writes = append(writes, put(current.Segments[holder].key(user), backend.Any, entries))
	} else {
		current.Tail = entries
	}
	for _, tag := range current.Embedders {
		writes = append(writes, backend.Write{Op: backend.Delete, Key: vectorKey(user, tag, number), If: backend.Any})
	}
	current.Epoch = rand.Text()
	return append(writes, put(manifestKey(user), storedManifest.Version, current)), nil
}

// deletesPerCommit is how many records one commit of ForgetUser deletes.
const deletesPerCommit = 400

// ForgetUser implements [memorybank.Bank]. The manifest sorts first, so the first commit hides everything.
func (b *Bank) ForgetUser(ctx context.Context, user sessionstore.User) error {
	defer b.uncache(user)
	scan := record.Prefix(manifestKey(user).Partition, prefix, deletesPerCommit)
	scan.KeysOnly = true
	query := backend.Query{Scans: []backend.Scan{scan}}
	more := true
	for more {
		err := b.db.FencedUpdate(ctx, query, func(result backend.Result) ([]backend.Write, error) {
			var writes []backend.Write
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
