// Package sqlstore is the session store backend on SQLite, PostgreSQL and MySQL.
//
// It imports no driver. The packages below it each open one kind of URL; use New
// for a database/sql pool of your own.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hearth/hearth/sessionstore/backend"
)

// Config says how to use a database.
type Config struct {
	Dialect Dialect
	// TablePrefix starts the name of each table and index. The default is "hearth_".
	TablePrefix string
	// Writer, if not nil, is used for commits. SQLite needs a pool of one connection whose transactions begin as IMMEDIATE,
	// and should have secure_delete on.
	Writer *sql.DB
}

// A Backend implements [backend.Backend].
type Backend struct {
	reader, writer *sql.DB
	dialect        dialect
	prefix         string

	get, inspect, put, remove *sql.Stmt
	// scans is by order, and then by whether only keys are wanted.
	scans [3]map[bool]*sql.Stmt

	rewrites rewrites
}

var prefixPattern = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// New creates or migrates the tables, which any number of processes may do at once. Close closes the pools, as does a failure.
func New(ctx context.Context, db *sql.DB, config Config) (*Backend, error) {
	b := &Backend{reader: db, writer: cmp.Or(config.Writer, db), dialect: dialects[config.Dialect], prefix: cmp.Or(config.TablePrefix, "hearth_")}
	var err error
	switch {
	case b.dialect.upsert == "":
		err = fmt.Errorf("the dialect %q is not SQLite, Postgres or MySQL", config.Dialect)
	case !prefixPattern.MatchString(b.prefix):
		err = fmt.Errorf("the table prefix %q must be up to 40 lower-case letters, digits and _", b.prefix)
	default:
		if err = b.migrate(ctx); err == nil {
			err = b.prepare(ctx)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", config.Dialect, err), b.Close())
	}
	return b, nil
}

// Close releases the connections.
func (b *Backend) Close() error { return errors.Join(b.reader.Close(), b.writer.Close()) }

const (
	columns = "app, owner, id, version, data, ranked, due, counters"
	// keyColumns has the shape of columns.
	keyColumns = "app, owner, id, version, NULL, NULL, NULL, NULL"
	byKey      = " WHERE app = ? AND owner = ? AND id = ?"
)

func (b *Backend) prepare(ctx context.Context) (err error) {
	prepare := func(db *sql.DB, text string) (statement *sql.Stmt) {
		if err == nil {
			statement, err = db.PrepareContext(ctx, b.sql(text))
		}
		return statement
	}
	b.get = prepare(b.reader, "SELECT "+columns+" FROM {records}"+byKey)
	b.inspect = prepare(b.writer, "SELECT version, counters FROM {records}"+byKey)
	b.put = prepare(b.writer, "INSERT INTO {records} ("+columns+") VALUES (?, ?, ?, ?, ?, ?, ?, ?) "+b.dialect.upsert)
	b.remove = prepare(b.writer, "DELETE FROM {records}"+byKey)
	for order, where := range [...]string{
		backend.ByID:   "app = ? AND owner = ? AND id >= ? AND id < ? ORDER BY id",
		backend.ByRank: "app = ? AND owner = ? AND ranked >= ? AND ranked < ? ORDER BY ranked",
		backend.ByDue:  "due >= ? AND due < ? ORDER BY due",
	} {
		b.scans[order] = map[bool]*sql.Stmt{
			false: prepare(b.reader, "SELECT "+columns+" FROM {records} WHERE "+where+" LIMIT ?"),
			true:  prepare(b.reader, "SELECT "+keyColumns+" FROM {records} WHERE "+where+" LIMIT ?"),
		}
	}
	return err
}

var tableName = regexp.MustCompile(`\{(\w+)\}`)

// sql fills in the names of tables, and the dialect's placeholders.
func (b *Backend) sql(text string) string {
	text = tableName.ReplaceAllString(text, b.prefix+"$1")
	for n := 1; b.dialect.numbered && strings.Contains(text, "?"); n++ {
		text = strings.Replace(text, "?", fmt.Sprint("$", n), 1)
	}
	return text
}

// transact reports any failure of the database as ErrUnavailable, since that of a commit leaves its outcome unknown.
func (b *Backend) transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err == nil {
		if err = work(tx); err == nil {
			err = tx.Commit()
		} else {
			_ = tx.Rollback() // A connection that cannot roll back is dropped.
		}
	}
	switch {
	case err == nil || errors.Is(err, backend.ErrConflict):
		return err
	case busy(err):
		err = errBusy
	}
	return fmt.Errorf("%w: %w", backend.ErrUnavailable, cmp.Or(ctx.Err(), err))
}

var errBusy = errors.New("another program has been writing to the SQLite file for too long")

func busy(err error) bool {
	const sqliteBusy = 5
	var coded interface{ Code() int }
	return errors.As(err, &coded) && coded.Code()&0xff == sqliteBusy
}
