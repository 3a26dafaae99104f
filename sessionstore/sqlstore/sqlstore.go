// Package sqlstore is the session store backend on SQLite, PostgreSQL and MySQL.
//
// It imports no driver. The packages below it each open one kind of URL; use New
// for a database/sql pool of your own.
//
// Each record is a row of one table. A load is one transaction (load.go), and so is a commit (commit.go).
// dialect.go has all that differs between the databases, including the tables' definitions.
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
	// Writer, if not nil, is used for commits. For SQLite it must be a pool of one connection
	// whose transactions begin as IMMEDIATE, and it should have secure_delete on.
	Writer *sql.DB
}

// A Backend implements [backend.Backend].
type Backend struct {
	reader, writer *sql.DB
	dialect        dialect
	prefix         string

	selectRecord, selectVersion, upsertRecord, deleteRecord *sql.Stmt
	// scans has a statement for each Scan.Order and each value of Scan.KeysOnly.
	scans [3]map[bool]*sql.Stmt

	rewrites rewrites
}

var prefixPattern = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// New returns a backend on db, and creates or migrates its tables. Any number of processes may do that at once.
// The backend owns the pools: Close closes them, and so does New if it fails.
func New(ctx context.Context, db *sql.DB, config Config) (*Backend, error) {
	b := &Backend{
		reader: db,
		writer: cmp.Or(config.Writer, db),
		prefix: cmp.Or(config.TablePrefix, "hearth_"),
	}
	if err := b.setUp(ctx, config.Dialect); err != nil {
		closeErr := b.Close()
		return nil, errors.Join(fmt.Errorf("%s: %w", config.Dialect, err), closeErr)
	}
	return b, nil
}

// setUp checks the configuration, brings the tables up to date and prepares the statements.
func (b *Backend) setUp(ctx context.Context, name Dialect) error {
	found, known := dialects[name]
	if !known {
		return fmt.Errorf("the dialect %q is not SQLite, Postgres or MySQL", name)
	}
	b.dialect = found
	if !prefixPattern.MatchString(b.prefix) {
		return fmt.Errorf("the table prefix %q must be up to 40 lower-case letters, digits and _", b.prefix)
	}
	if err := b.migrate(ctx); err != nil {
		return err
	}
	return b.prepare(ctx)
}

// Close releases the connections.
func (b *Backend) Close() error {
	readerErr := b.reader.Close()
	writerErr := b.writer.Close()
	return errors.Join(readerErr, writerErr)
}

const (
	columns = "app, owner, id, version, data, ranked, due, counters"
	// keyColumns is for a scan of keys only. It has as many columns, so the same code reads its rows.
	keyColumns = "app, owner, id, version, NULL, ranked, NULL, NULL"
	byKey      = " WHERE app = ? AND owner = ? AND id = ?"
)

// scanConditions holds the WHERE clause of a scan, for each order.
var scanConditions = [...]string{
	backend.ByID:   "app = ? AND owner = ? AND id >= ? AND id < ? ORDER BY id",
	backend.ByRank: "app = ? AND owner = ? AND ranked >= ? AND ranked < ? ORDER BY ranked",
	backend.ByDue:  "due >= ? AND due < ? ORDER BY due",
}

// prepare prepares the statements that loads and commits use.
func (b *Backend) prepare(ctx context.Context) error {
	statements := []struct {
		into **sql.Stmt
		db   *sql.DB
		text string
	}{
		{&b.selectRecord, b.reader, "SELECT " + columns + " FROM {records}" + byKey},
		{&b.selectVersion, b.writer, "SELECT version, counters FROM {records}" + byKey},
		{&b.upsertRecord, b.writer, "INSERT INTO {records} (" + columns + ") VALUES (?, ?, ?, ?, ?, ?, ?, ?) " + b.dialect.upsert},
		{&b.deleteRecord, b.writer, "DELETE FROM {records}" + byKey},
	}
	for _, statement := range statements {
		prepared, err := statement.db.PrepareContext(ctx, b.sql(statement.text))
		if err != nil {
			return err
		}
		*statement.into = prepared
	}

	for order, condition := range scanConditions {
		rest := " FROM {records} WHERE " + condition + " LIMIT ?"
		whole, err := b.reader.PrepareContext(ctx, b.sql("SELECT "+columns+rest))
		if err != nil {
			return err
		}
		keysOnly, err := b.reader.PrepareContext(ctx, b.sql("SELECT "+keyColumns+rest))
		if err != nil {
			return err
		}
		b.scans[order] = map[bool]*sql.Stmt{false: whole, true: keysOnly}
	}
	return nil
}

var tableName = regexp.MustCompile(`\{(\w+)\}`)

// sql turns text into a statement of the dialect. It replaces {name} by that name with
// the table prefix, and each ? by the dialect's placeholder.
func (b *Backend) sql(text string) string {
	text = tableName.ReplaceAllString(text, b.prefix+"$1")
	if !b.dialect.numberedPlaceholders {
		return text
	}
	for n := 1; strings.Contains(text, "?"); n++ {
		text = strings.Replace(text, "?", fmt.Sprint("$", n), 1)
	}
	return text
}

// transact runs work in a transaction. It reports every failure but a conflict as ErrUnavailable,
// because a commit that fails leaves its outcome unknown.
func (b *Backend) transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	err := runTransaction(ctx, db, options, work)
	if err == nil {
		return nil
	}
	if errors.Is(err, backend.ErrConflict) {
		return err
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	} else if isBusy(err) {
		err = errBusy
	}
	return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
}

func runTransaction(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // A connection that cannot roll back is dropped.
		return err
	}
	return tx.Commit()
}

var errBusy = errors.New("another program has been writing to the SQLite file for too long")

// isBusy reports whether err is SQLITE_BUSY: another connection has the file locked.
func isBusy(err error) bool {
	const (
		sqliteBusy = 5
		// The low byte of SQLite's code is the kind of error, and the rest is detail.
		primaryCodeMask = 0xff
	)
	var coded interface{ Code() int }
	return errors.As(err, &coded) && coded.Code()&primaryCodeMask == sqliteBusy
}
