package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/hearth/hearth/sessionstore/backend"
)

// Load implements [backend.Backend] with one read-only transaction.
func (b *Backend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result := backend.Result{
		Records: make([]backend.Record, len(query.Keys)),
		Scans:   make([][]backend.Record, len(query.Scans)),

		OneInstant: true,
	}
	options := &sql.TxOptions{Isolation: b.dialect.loadIsolation, ReadOnly: true}
	err := b.transact(ctx, b.reader, options, func(tx *sql.Tx) error {
		for i, key := range query.Keys {
			found, err := b.readKey(ctx, tx, key)
			if err != nil {
				return err
			}
			result.Records[i] = found
		}
		for i, scan := range query.Scans {
			found, err := b.readScan(ctx, tx, scan)
			if err != nil {
				return err
			}
			result.Scans[i] = found
		}
		return nil
	})
	return result, err
}

func (b *Backend) readKey(ctx context.Context, tx *sql.Tx, key backend.Key) (backend.Record, error) {
	found, err := b.read(ctx, tx, b.selectRecord, keyArgs(key), 0)
	if err != nil {
		return backend.Record{}, err
	}
	if len(found) == 0 {
		return backend.Record{Key: key, Version: backend.Absent}, nil
	}
	return found[0], nil
}

func (b *Backend) readScan(ctx context.Context, tx *sql.Tx, scan backend.Scan) ([]backend.Record, error) {
	var args []any
	if scan.Order != backend.ByDue {
		args = append(args, []byte(scan.Partition.App), []byte(scan.Partition.User))
	}
	args = append(args, []byte(scan.From), []byte(scan.To), scan.Limit)
	return b.read(ctx, tx, b.scans[scan.Order][scan.KeysOnly], args, scan.EnoughBytes)
}

// keyArgs returns the arguments for byKey.
func keyArgs(key backend.Key) []any { return []any{[]byte(key.App), []byte(key.User), []byte(key.ID)} }

// read returns the records that a statement selects. If enoughBytes is positive, it stops once they have so many bytes of data.
func (b *Backend) read(ctx context.Context, tx *sql.Tx, statement *sql.Stmt, args []any, enoughBytes int) ([]backend.Record, error) {
	ctx = b.statementContext(ctx)
	rows, err := tx.StmtContext(ctx, statement).QueryContext(ctx, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []backend.Record
	size := 0
	for rows.Next() {
		r, err := recordOf(rows)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
		size += len(r.Data)
		if enoughBytes > 0 && size >= enoughBytes {
			break
		}
	}
	return records, rows.Err()
}

// recordOf decodes the current row, which has the shape of columns.
func recordOf(rows *sql.Rows) (backend.Record, error) {
	var r backend.Record
	var app, user, id, rank, due, counters sql.RawBytes
	if err := rows.Scan(&app, &user, &id, &r.Version, &r.Data, &rank, &due, &counters); err != nil {
		return backend.Record{}, err
	}
	r.Key = backend.Key{Partition: backend.Partition{App: string(app), User: string(user)}, ID: string(id)}
	r.Rank = string(rank)
	r.Due = string(due)
	if len(counters) > 0 {
		if err := json.Unmarshal(counters, &r.Counters); err != nil {
			return backend.Record{}, err
		}
	}
	return r, nil
}

// statementContext returns the context for one statement of a transaction. On SQLite it cannot be
// cancelled, which saves the driver from starting a goroutine for each statement. That is safe because
// SQLite's statements never wait for a lock there, and the transaction still ends with ctx.
func (b *Backend) statementContext(ctx context.Context) context.Context {
	if b.dialect.rowLocks {
		return ctx
	}
	return context.WithoutCancel(ctx)
}
