package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Commit implements [backend.Backend] with one transaction. It takes the locks, and then checks and applies each write.
func (b *Backend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	versions := make([]backend.Version, len(writes))
	options := &sql.TxOptions{Isolation: b.dialect.commitIsolation}
	err := b.transact(ctx, b.writer, options, func(tx *sql.Tx) error {
		if err := b.lock(ctx, tx, writes); err != nil {
			return err
		}
		for i, w := range writes {
			version, err := b.write(b.statementContext(ctx), tx, w)
			if err != nil {
				return err
			}
			versions[i] = version
		}
		return nil
	})
	return versions, err
}

// CountsOnCondition implements [backend.ConditionalCounter].
func (b *Backend) CountsOnCondition() {}

// stripes is the number of rows in the table of locks. It is part of the stored format.
const stripes = 1024

// lock keeps other commits away from the records that the writes touch, until the transaction ends.
// It locks rows in the table of locks, because a record that is absent has no row of its own to lock.
func (b *Backend) lock(ctx context.Context, tx *sql.Tx, writes []backend.Write) error {
	if !b.dialect.rowLocks || len(writes) == 0 {
		return nil
	}
	wanted := map[string]bool{}
	for _, w := range writes {
		wanted[fmt.Sprint(stripeOf(w.Key))] = true
	}
	list := strings.Join(slices.Collect(maps.Keys(wanted)), ",")
	// Every commit locks its rows in the same order, so no two commits deadlock.
	_, err := tx.ExecContext(ctx, b.sql("SELECT stripe FROM {locks} WHERE stripe IN ("+list+") ORDER BY stripe FOR UPDATE"))
	return err
}

// stripeOf returns the row that locks a record. All of a user's records share a row. An app's own records are locked one by one.
func stripeOf(key backend.Key) uint32 {
	name := key.App + "/" + cmp.Or(key.User, key.ID)
	return crc32.ChecksumIEEE([]byte(name)) % stripes
}

// write checks one write's condition, applies the write, and returns the record's new version.
func (b *Backend) write(ctx context.Context, tx *sql.Tx, w backend.Write) (backend.Version, error) {
	stored := backend.Absent
	var counters []byte
	hasCondition := w.If != backend.Any
	if hasCondition || w.Op == backend.Count {
		row := tx.StmtContext(ctx, b.selectVersion).QueryRowContext(ctx, keyArgs(w.Key)...)
		err := row.Scan(&stored, &counters)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return 0, err
		}
	}
	if hasCondition && w.If != stored {
		return 0, backend.ErrConflict
	}

	switch w.Op {
	case backend.Check:
		return w.If, nil
	case backend.Delete:
		_, err := tx.StmtContext(ctx, b.deleteRecord).ExecContext(ctx, keyArgs(w.Key)...)
		return backend.Absent, err
	case backend.Count:
		updated, err := recount(counters, w)
		if err != nil {
			return 0, err
		}
		counters = updated
	}
	version := record.NewVersion()
	args := append(keyArgs(w.Key), int64(version), w.Data, orNull([]byte(w.Rank)), orNull([]byte(w.Due)), orNull(counters))
	_, err := tx.StmtContext(ctx, b.upsertRecord).ExecContext(ctx, args...)
	return version, err
}

// recount applies a Count write to counters that are stored as JSON.
func recount(stored []byte, w backend.Write) ([]byte, error) {
	var counters map[string]int64
	if len(stored) > 0 {
		if err := json.Unmarshal(stored, &counters); err != nil {
			return nil, err
		}
	}
	return json.Marshal(record.Count(counters, w))
}

// orNull stores an empty value as NULL, which keeps a record with no rank or due out of that order.
func orNull(value []byte) sql.Null[[]byte] { return sql.Null[[]byte]{V: value, Valid: len(value) > 0} }
