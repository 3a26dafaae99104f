package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hearth/hearth/internal/base/line"
	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/sessionstore/backend"
)

// SQLite keeps deleted data in three places:
//
//   - the write-ahead log, until a checkpoint empties it;
//   - free pages, unless the connection that freed them had secure_delete on;
//   - the unused middle of a page whose rows it has rearranged, even with secure_delete on.
//
// Scrub clears the first. Only a VACUUM clears the others.

const (
	// scrubTimeout is how long Scrub waits for other connections, in all.
	scrubTimeout = 8 * time.Second
	// checkpointWait is how long one try waits. It is short, since writers queue behind a checkpoint that waits for a reader.
	checkpointWait = 50 * time.Millisecond
	// restFactor makes the pause after a rewrite this many times as long as the rewrite took.
	// Commits then have the file four fifths of the time, however many users ask for an erase.
	restFactor = 4
)

var errLogInUse = errors.New("another connection has kept a transaction open on the SQLite file, so its log cannot be emptied")

// Scrub implements [backend.Scrubber]. On SQLite it empties the write-ahead log. On a server it does nothing.
func (b *Backend) Scrub(ctx context.Context) error {
	if !b.dialect.ownsFiles {
		return nil
	}
	deadline := time.Now().Add(scrubTimeout)
	pacer := retry.NewPacer(5*time.Millisecond, 200*time.Millisecond)
	for {
		emptied, err := b.checkpoint(ctx)
		if err != nil {
			return fmt.Errorf("%w: emptying the log: %w", backend.ErrUnavailable, err)
		}
		if emptied {
			return nil
		}
		if time.Now().After(deadline) {
			break
		}
		if err := pacer.Pause(ctx); err != nil {
			break
		}
	}
	return fmt.Errorf("%w: %w", backend.ErrUnavailable, errLogInUse)
}

// checkpoint tries once to move the log into the main file and cut it to nothing.
func (b *Backend) checkpoint(ctx context.Context) (emptied bool, err error) {
	conn, err := b.writer.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()

	// The connection must go back to the pool with its usual timeout, even if ctx ends.
	ctx = context.WithoutCancel(ctx)
	var usualWait int64
	if err := conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&usualWait); err != nil {
		return false, err
	}
	if err := setBusyTimeout(ctx, conn, checkpointWait.Milliseconds()); err != nil {
		return false, err
	}
	var blocked, logPages, movedPages int
	err = conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&blocked, &logPages, &movedPages)
	restoreErr := setBusyTimeout(ctx, conn, usualWait)
	return blocked == 0, errors.Join(err, restoreErr)
}

func setBusyTimeout(ctx context.Context, conn *sql.Conn, milliseconds int64) error {
	_, err := conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d", milliseconds))
	return err
}

// rewrites lets the erases that wait together share one VACUUM.
type rewrites struct {
	line line.Lines[struct{}]
	// begun counts the VACUUMs that have started, which gives each a number.
	begun atomic.Int64

	// Only the caller at the front of the line may use the fields below.

	// lastFinished is the number of the latest VACUUM that succeeded.
	lastFinished int64
	// restUntil is the earliest time for the next VACUUM.
	restUntil time.Time
}

// Rewrite implements [backend.Scrubber]. On SQLite it rebuilds the file, and commits
// wait meanwhile. On a server it does nothing.
func (b *Backend) Rewrite(ctx context.Context) error {
	if !b.dialect.ownsFiles {
		return nil
	}
	shared := &b.rewrites
	begunBefore := shared.begun.Load()
	place := shared.line.Join(struct{}{})
	defer place.Leave()
	if err := place.Wait(ctx); err != nil {
		return err
	}
	if shared.lastFinished > begunBefore {
		return nil // A VACUUM that began after this call has done its work.
	}
	select {
	case <-time.After(time.Until(shared.restUntil)):
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	// A VACUUM puts a copy of the whole file in the log, so first check that the log can be emptied.
	if err := b.Scrub(ctx); err != nil {
		return err
	}
	number := shared.begun.Add(1)
	start := time.Now()
	err := b.vacuum(ctx)
	shared.restUntil = time.Now().Add(restFactor * time.Since(start))
	if err != nil {
		return err
	}
	shared.lastFinished = number
	return nil
}

// vacuum rebuilds the file, and then empties the log of the copy that this put there.
func (b *Backend) vacuum(ctx context.Context) error {
	if _, err := b.writer.ExecContext(ctx, "VACUUM"); err != nil {
		return fmt.Errorf("%w: rebuilding the SQLite file: %w", backend.ErrUnavailable, err)
	}
	return b.Scrub(ctx)
}
