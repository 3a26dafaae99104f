package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/core/record"
)

const versionQuery = "SELECT COALESCE(MAX(version), 0) FROM {migrations}"

// busyTimeout is how long a migration is retried while another process has the SQLite file locked.
const busyTimeout = 30 * time.Second

var errMigrationLock = errors.New("waiting for another instance's migration")

// migrate brings the tables up to date. If they are, it only reads, and so needs no right to change the schema.
func (b *Backend) migrate(ctx context.Context) error {
	if b.isUpToDate(ctx) {
		return nil
	}
	// Retry while the file is busy, because SQLite does not wait for another process that is turning a new file to WAL mode.
	deadline := time.Now().Add(busyTimeout)
	pacer := retry.NewPacer(5*time.Millisecond, 200*time.Millisecond)
	for {
		err := b.migrateOnce(ctx)
		if !isBusy(err) {
			return err
		}
		if time.Now().After(deadline) {
			return errBusy
		}
		if err := pacer.Pause(ctx); err != nil {
			return errBusy
		}
	}
}

// isUpToDate is false after any error, since a new database has no table to ask.
func (b *Backend) isUpToDate(ctx context.Context) bool {
	var version int
	if err := b.reader.QueryRowContext(ctx, b.sql(versionQuery)).Scan(&version); err != nil {
		return false
	}
	return version == len(b.dialect.migrations)
}

// migrateOnce applies the missing migrations in one transaction, while it keeps other instances from doing the same.
func (b *Backend) migrateOnce(ctx context.Context) error {
	tx, err := b.writer.BeginTx(ctx, &sql.TxOptions{Isolation: b.dialect.commitIsolation})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // After a commit, Rollback does nothing.
	if err := b.lockMigrations(ctx, tx); err != nil {
		return err
	}
	applyErr := b.applyMigrations(ctx, tx)
	// Unlock after a failure too, because MySQL's lock outlasts the transaction.
	unlockErr := b.unlockMigrations(ctx, tx)
	if applyErr != nil {
		return applyErr
	}
	if unlockErr != nil {
		return unlockErr
	}
	return tx.Commit()
}

func (b *Backend) lockMigrations(ctx context.Context, tx *sql.Tx) error {
	if b.dialect.lockMigrations == "" {
		return nil
	}
	var locked int
	if err := tx.QueryRowContext(ctx, b.sql(b.dialect.lockMigrations)).Scan(&locked); err != nil {
		return errors.Join(errMigrationLock, err)
	}
	if locked != 1 {
		return errMigrationLock
	}
	return nil
}

func (b *Backend) unlockMigrations(ctx context.Context, tx *sql.Tx) error {
	if b.dialect.unlockMigrations == "" {
		return nil
	}
	_, err := tx.ExecContext(ctx, b.sql(b.dialect.unlockMigrations))
	return err
}

// applyMigrations runs each migration that the table of migrations does not list.
func (b *Backend) applyMigrations(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, b.sql("CREATE TABLE IF NOT EXISTS {migrations} (version INTEGER PRIMARY KEY)")); err != nil {
		return err
	}
	var stored int
	if err := tx.QueryRowContext(ctx, b.sql(versionQuery)).Scan(&stored); err != nil {
		return err
	}
	latest := len(b.dialect.migrations)
	if stored > latest {
		return fmt.Errorf("%w: the tables have version %d and this release knows %d; upgrade Hearth",
			record.ErrFormat, stored, latest)
	}
	for version := stored + 1; version <= latest; version++ {
		if err := b.applyMigration(ctx, tx, version); err != nil {
			return fmt.Errorf("migration %d: %w", version, err)
		}
	}
	return nil
}

// applyMigration runs the statements of one version, and then lists the version as applied.
func (b *Backend) applyMigration(ctx context.Context, tx *sql.Tx, version int) error {
	for _, statement := range b.dialect.migrations[version-1] {
		statement = strings.Replace(statement, everyStripe, stripeRows(), 1)
		if _, err := tx.ExecContext(ctx, b.sql(statement)); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, b.sql(fmt.Sprintf("INSERT INTO {migrations} VALUES (%d)", version)))
	return err
}

// stripeRows returns the list that everyStripe stands for.
func stripeRows() string {
	rows := make([]string, stripes)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d)", i)
	}
	return strings.Join(rows, ",")
}
