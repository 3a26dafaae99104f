package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/core/record"
)

const versionQuery = "SELECT COALESCE(MAX(version), 0) FROM {migrations}"

// migrate does nothing, and so needs no right to change the schema, if the tables are up to date.
func (b *Backend) migrate(ctx context.Context) error {
	var version int
	if b.reader.QueryRowContext(ctx, b.sql(versionQuery)).Scan(&version) == nil && version == len(b.dialect.migrations) {
		return nil
	}
	// SQLite does not wait for another process that is turning a new file to WAL mode.
	deadline := time.Now().Add(30 * time.Second)
	for pacer := retry.NewPacer(5*time.Millisecond, 200*time.Millisecond); ; {
		if err := b.migrateLocked(ctx); !busy(err) {
			return err
		} else if time.Now().After(deadline) || pacer.Pause(ctx) != nil {
			return errBusy
		}
	}
}

func (b *Backend) migrateLocked(ctx context.Context) error {
	tx, err := b.writer.BeginTx(ctx, &sql.TxOptions{Isolation: b.dialect.latest})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // After a commit it does nothing.
	if locked := 0; b.dialect.lock != "" {
		if err := tx.QueryRowContext(ctx, b.sql(b.dialect.lock)).Scan(&locked); err != nil || locked != 1 {
			return errors.Join(errors.New("waiting for another instance's migration"), err)
		}
	}
	err = b.applyMigrations(ctx, tx)
	if b.dialect.unlock != "" {
		_, unlockErr := tx.ExecContext(ctx, b.sql(b.dialect.unlock))
		err = cmp.Or(err, unlockErr)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

func (b *Backend) applyMigrations(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, b.sql("CREATE TABLE IF NOT EXISTS {migrations} (version INTEGER PRIMARY KEY)")); err != nil {
		return err
	}
	var version int
	if err := tx.QueryRowContext(ctx, b.sql(versionQuery)).Scan(&version); err != nil {
		return err
	} else if version > len(b.dialect.migrations) {
		return fmt.Errorf("%w: the tables have version %d and this release knows %d; upgrade Hearth", record.ErrFormat, version, len(b.dialect.migrations))
	}
	rows := make([]string, stripes)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d)", i)
	}
	for _, statements := range b.dialect.migrations[version:] {
		version++
		for _, statement := range append(slices.Clip(statements), fmt.Sprintf("INSERT INTO {migrations} VALUES (%d)", version)) {
			if _, err := tx.ExecContext(ctx, b.sql(strings.Replace(statement, everyStripe, strings.Join(rows, ","), 1))); err != nil {
				return fmt.Errorf("migration %d: %w", version, err)
			}
		}
	}
	return nil
}
