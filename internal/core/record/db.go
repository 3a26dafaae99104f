package record

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/sessionstore/backend"
)

const (
	// callTimeout turns a call that hangs into one that can be tried again.
	callTimeout = 10 * time.Second
	// outageLimit rides out a failover, and still answers well inside a lease.
	outageLimit = 5 * time.Second
	// contentionLimit is long because every conflict means that a rival got through.
	contentionLimit = 45 * time.Second
)

// A DB is a backend with deadlines on its calls and retries on its reads.
type DB struct {
	Backend backend.Backend
}

// Load reads, trying again while the backend is unavailable.
func (db DB) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	for attempts := NewAttempts(); ; {
		result, err := call(ctx, "load", func(ctx context.Context) (backend.Result, error) { return db.Backend.Load(ctx, query) })
		if err == nil {
			return result, nil
		}
		if err := attempts.Again(ctx, err); err != nil {
			return backend.Result{}, err
		}
	}
}

// Get loads one record.
func (db DB) Get(ctx context.Context, key backend.Key) (backend.Record, error) {
	result, err := db.Load(ctx, backend.Query{Keys: []backend.Key{key}})
	if err != nil {
		return backend.Record{}, err
	}
	return result.Records[0], nil
}

// Scan loads one scan.
func (db DB) Scan(ctx context.Context, scan backend.Scan) ([]backend.Record, error) {
	result, err := db.Load(ctx, backend.Query{Scans: []backend.Scan{scan}})
	if err != nil {
		return nil, err
	}
	return result.Scans[0], nil
}

// Commit makes one attempt, since only the caller can tell whether an earlier one was applied.
func (db DB) Commit(ctx context.Context, writes ...backend.Write) ([]backend.Version, error) {
	return call(ctx, "commit", func(ctx context.Context) ([]backend.Version, error) { return db.Backend.Commit(ctx, writes) })
}

// Update commits what decide makes of the query's result, and starts again after
// a conflict or a lost reply. decide must therefore recognise work that is
// already done, and return no writes for it.
func (db DB) Update(ctx context.Context, query backend.Query, decide func(backend.Result) ([]backend.Write, error)) error {
	for attempts := NewAttempts(); ; {
		result, err := db.Load(ctx, query)
		if err != nil {
			return err
		}
		writes, err := decide(result)
		if err != nil || len(writes) == 0 {
			return err
		}
		if _, err = db.Commit(ctx, writes...); err == nil {
			return nil
		} else if err := attempts.Again(ctx, err); err != nil {
			return err
		}
	}
}

// All yields every record of a scan, reading scan.Limit at a time. It is not one snapshot.
func (db DB) All(ctx context.Context, scan backend.Scan) iter.Seq2[backend.Record, error] {
	return func(yield func(backend.Record, error) bool) {
		for {
			records, err := db.Scan(ctx, scan)
			if err != nil {
				yield(backend.Record{}, err)
				return
			}
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
				scan.From = After(Position(r, scan.Order))
			}
			if len(records) < scan.Limit {
				return
			}
		}
	}
}

func call[T any](ctx context.Context, name string, do func(context.Context) (T, error)) (T, error) {
	ctx, work := observe.Store.Start(ctx, name)
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := do(limited)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case limited.Err() != nil:
		err = fmt.Errorf("%w: no answer in %v", backend.ErrUnavailable, callTimeout)
	}
	if errors.Is(err, backend.ErrConflict) {
		observe.Conflict(ctx)
		work.End("conflict")
	} else {
		work.End(observe.Outcome(err))
	}
	return result, err
}

// Attempts decides whether a failed load or commit is worth another try.
type Attempts struct {
	pacer                   *retry.Pacer
	firstError, firstOutage time.Time
}

// NewAttempts starts counting the tries of one operation.
func NewAttempts() *Attempts {
	return &Attempts{pacer: retry.NewPacer(4*time.Millisecond, 500*time.Millisecond)}
}

// Again returns nil, after a pause, if the operation that failed with err should
// be tried again. Otherwise it returns the error to report.
func (a *Attempts) Again(ctx context.Context, err error) error {
	first := a.firstError.IsZero()
	if first {
		a.firstError = time.Now()
	}
	switch {
	case errors.Is(err, backend.ErrUnavailable):
		if a.firstOutage.IsZero() {
			a.firstOutage = time.Now()
		} else if time.Since(a.firstOutage) > outageLimit {
			return err
		}
	case !errors.Is(err, backend.ErrConflict):
		return err
	case first:
		return nil // Most likely a stale read and not a race, so there is nobody to yield to.
	case time.Since(a.firstError) > contentionLimit:
		return fmt.Errorf("%w: too many writers at once", backend.ErrUnavailable)
	default:
		a.firstOutage = time.Time{}
	}
	return a.pacer.Pause(ctx)
}
