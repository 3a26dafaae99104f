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

// This file has DB, through which the store and the built-in memory bank reach a backend. It gives each
// call a deadline and a span. Attempts, at the end, decides which failures are retried and for how long.

const (
	// callTimeout turns a call that hangs into ErrUnavailable, which can be retried.
	callTimeout = 10 * time.Second
	// outageLimit is how long an unavailable backend is retried. It outlasts a failover, and is much shorter than a lease.
	outageLimit = 5 * time.Second
	// contentionLimit is how long conflicts are retried. It is long because each conflict means that another writer succeeded.
	contentionLimit = 45 * time.Second

	// The pauses between attempts grow from firstPause to longestPause.
	firstPause   = 4 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// A DB is a backend with deadlines on its calls and retries on its reads.
type DB struct {
	Backend backend.Backend
}

// Load reads, trying again while the backend is unavailable.
func (db DB) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	attempts := NewAttempts()
	for {
		result, err := call(ctx, "load", func(ctx context.Context) (backend.Result, error) {
			return db.Backend.Load(ctx, query)
		})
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

// Commit makes one attempt. It does not retry, because only the caller can tell whether a
// commit whose reply was lost has been applied.
func (db DB) Commit(ctx context.Context, writes ...backend.Write) ([]backend.Version, error) {
	return call(ctx, "commit", func(ctx context.Context) ([]backend.Version, error) {
		return db.Backend.Commit(ctx, writes)
	})
}

// Update loads the query, passes the result to decide, and commits the writes that decide returns.
// After a conflict or a lost reply it starts again from the load. So decide must recognise
// work that is already done, and return no writes for it.
func (db DB) Update(ctx context.Context, query backend.Query, decide func(backend.Result) ([]backend.Write, error)) error {
	attempts := NewAttempts()
	for {
		result, err := db.Load(ctx, query)
		if err != nil {
			return err
		}
		writes, err := decide(result)
		if err != nil {
			return err
		}
		if len(writes) == 0 {
			return nil
		}
		_, err = db.Commit(ctx, writes...)
		if err == nil {
			return nil
		}
		if err := attempts.Again(ctx, err); err != nil {
			return err
		}
	}
}

// All yields every record of a scan, reading scan.Limit at a time. It is not one snapshot.
func (db DB) All(ctx context.Context, scan backend.Scan) iter.Seq2[backend.Record, error] {
	return func(yield func(backend.Record, error) bool) {
		next := scan // Advance a copy, so that another iteration starts from the beginning.
		for {
			records, err := db.Scan(ctx, next)
			if err != nil {
				yield(backend.Record{}, err)
				return
			}
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
				next.From = After(Position(r, scan.Order))
			}
			if len(records) < scan.Limit {
				return
			}
		}
	}
}

// call makes one call to the backend, with a deadline and a span.
func call[T any](ctx context.Context, name string, do func(context.Context) (T, error)) (T, error) {
	ctx, work := observe.Store.Start(ctx, name)
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := do(limited)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if limited.Err() != nil {
			err = fmt.Errorf("%w: no answer in %v", backend.ErrUnavailable, callTimeout)
		}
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
	pacer *retry.Pacer
	// firstError is when the operation first failed.
	firstError time.Time
	// outageStart is when the backend stopped answering. It is zero if there is no outage.
	outageStart time.Time
}

// NewAttempts starts counting the tries of one operation.
func NewAttempts() *Attempts {
	return &Attempts{pacer: retry.NewPacer(firstPause, longestPause)}
}

// Again returns nil, after a pause, if the operation that failed with err should
// be tried again. Otherwise it returns the error to report.
func (a *Attempts) Again(ctx context.Context, err error) error {
	isFirst := a.firstError.IsZero()
	if isFirst {
		a.firstError = time.Now()
	}

	if errors.Is(err, backend.ErrUnavailable) {
		if a.outageStart.IsZero() {
			a.outageStart = time.Now()
		}
		if time.Since(a.outageStart) > outageLimit {
			return err
		}
		return a.pacer.Pause(ctx)
	}

	if !errors.Is(err, backend.ErrConflict) {
		return err
	}
	if isFirst {
		// Retry at once. A first conflict most likely comes from a stale read, with no other writer to wait for.
		return nil
	}
	if time.Since(a.firstError) > contentionLimit {
		return fmt.Errorf("%w: too many writers at once", backend.ErrUnavailable)
	}
	a.outageStart = time.Time{} // A conflict is an answer, so any outage is over.
	return a.pacer.Pause(ctx)
}
