package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/hearth/hearth/sessionstore/backend"
)

// Load implements [backend.Backend].
func (b *Backend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result := backend.Result{Records: make([]backend.Record, len(query.Keys)), Scans: make([][]backend.Record, len(query.Scans))}
	err := b.transact(ctx, b.reader, &sql.TxOptions{Isolation: b.dialect.snapshot, ReadOnly: true}, func(tx *sql.Tx) (err error) {
		for i, key := range query.Keys {
			found, err := b.read(ctx, tx, b.get, keyArgs(key), 0)
			if err != nil {
				return err
			}
			result.Records[i] = append(found, backend.Record{Key: key})[0]
		}
		for i, scan := range query.Scans {
			args := []any{[]byte(scan.Partition.App), []byte(scan.Partition.User), []byte(scan.From), []byte(scan.To), scan.Limit}
			if scan.Order == backend.ByDue {
				args = args[2:]
			}
			if result.Scans[i], err = b.read(ctx, tx, b.scans[scan.Order][scan.KeysOnly], args, scan.EnoughBytes); err != nil {
				return err
			}
		}
		return nil
	})
	return result, err
}

func keyArgs(key backend.Key) []any { return []any{[]byte(key.App), []byte(key.User), []byte(key.ID)} }

// read returns the rows of a statement. If enoughBytes is positive, it stops once it has so many.
func (b *Backend) read(ctx context.Context, tx *sql.Tx, statement *sql.Stmt, args []any, enoughBytes int) (records []backend.Record, err error) {
	ctx = b.statementContext(ctx)
	rows, err := tx.StmtContext(ctx, statement).QueryContext(ctx, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	size := 0
	for rows.Next() {
		var r backend.Record
		var app, user, id, rank, due, counters sql.RawBytes
		if err := rows.Scan(&app, &user, &id, &r.Version, &r.Data, &rank, &due, &counters); err != nil {
			return nil, err
		}
		r.Key.App, r.Key.User, r.Key.ID, r.Rank, r.Due = string(app), string(user), string(id), string(rank), string(due)
		if len(counters) > 0 {
			if err := json.Unmarshal(counters, &r.Counters); err != nil {
				return nil, err
			}
		}
		records = append(records, r)
		size += len(r.Data)
		if enoughBytes > 0 && size >= enoughBytes {
			break
		}
	}
	return records, rows.Err()
}

// statementContext spares SQLite's driver a goroutine for each statement. Those never wait, and the transaction still ends with ctx.
func (b *Backend) statementContext(ctx context.Context) context.Context {
	if b.dialect.rowLocks {
		return ctx
	}
	return context.WithoutCancel(ctx)
}
