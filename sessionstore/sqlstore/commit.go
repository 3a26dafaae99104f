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

// Commit implements [backend.Backend].
func (b *Backend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	versions := make([]backend.Version, len(writes))
	err := b.transact(ctx, b.writer, &sql.TxOptions{Isolation: b.dialect.latest}, func(tx *sql.Tx) (err error) {
		if err := b.lock(ctx, tx, writes); err != nil {
			return err
		}
		for i, w := range writes {
			if versions[i], err = b.write(b.statementContext(ctx), tx, w); err != nil {
				return err
			}
		}
		return nil
	})
	return versions, err
}

// stripes is the number of rows in the table of locks. It is part of the stored format.
const stripes = 1024

// lock takes a row for each user that the writes touch, and for each record of an
// app. Unlike a lock on the record itself, that also covers one that is absent.
func (b *Backend) lock(ctx context.Context, tx *sql.Tx, writes []backend.Write) error {
	if !b.dialect.rowLocks || len(writes) == 0 {
		return nil
	}
	wanted := map[string]bool{}
	for _, w := range writes {
		wanted[fmt.Sprint(crc32.ChecksumIEEE([]byte(w.Key.App+"/"+cmp.Or(w.Key.User, w.Key.ID)))%stripes)] = true
	}
	list := strings.Join(slices.Collect(maps.Keys(wanted)), ",")
	_, err := tx.ExecContext(ctx, b.sql("SELECT stripe FROM {locks} WHERE stripe IN ("+list+") ORDER BY stripe FOR UPDATE"))
	return err
}

func (b *Backend) write(ctx context.Context, tx *sql.Tx, w backend.Write) (version backend.Version, err error) {
	var counters []byte
	if w.If != backend.Any || w.Op == backend.Count {
		err := tx.StmtContext(ctx, b.inspect).QueryRowContext(ctx, keyArgs(w.Key)...).Scan(&version, &counters)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return 0, err
		} else if w.If != backend.Any && w.If != version {
			return 0, backend.ErrConflict
		}
	}
	switch w.Op {
	case backend.Check:
		return w.If, nil
	case backend.Delete:
		_, err := tx.StmtContext(ctx, b.remove).ExecContext(ctx, keyArgs(w.Key)...)
		return backend.Absent, err
	case backend.Count:
		if counters, err = recount(counters, w); err != nil {
			return 0, err
		}
	}
	version = record.NewVersion()
	args := append(keyArgs(w.Key), int64(version), w.Data, orNull([]byte(w.Rank)), orNull([]byte(w.Due)), orNull(counters))
	_, err = tx.StmtContext(ctx, b.put).ExecContext(ctx, args...)
	return version, err
}

func recount(stored []byte, w backend.Write) ([]byte, error) {
	var counters map[string]int64
	if len(stored) > 0 {
		if err := json.Unmarshal(stored, &counters); err != nil {
			return nil, err
		}
	}
	return json.Marshal(record.Count(counters, w))
}

func orNull(value []byte) sql.Null[[]byte] { return sql.Null[[]byte]{V: value, Valid: len(value) > 0} }
