// Package storecopy moves everything from one backend to another, record by record.
// Sessions keep their idempotency keys and saved marks, and Hearth's own memories come along.
package storecopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// ErrDiffers means that the destination holds other data under a name that the source has.
var ErrDiffers = errors.New("the destination already holds different data")

// A Copy is one run. The source should not be in use. A run that was cut short can be repeated.
type Copy struct {
	From, To backend.Backend
	// Overwrite lets the source's records replace those that differ.
	Overwrite bool
	// Progress is told after each user, and each app's own state.
	Progress func(Report)
}

// A Report counts the work so far.
type Report struct {
	Done, Total     int
	Copied, Present int
}

// batchRecords keeps a batch of the largest records within a modest amount of memory.
const batchRecords = 32

// Run copies, and returns what it did.
func (c Copy) Run(ctx context.Context) (Report, error) {
	from := record.DB{Backend: c.From}
	roots := map[backend.Partition][]backend.Key{}
	for r, err := range from.All(ctx, backend.Scan{Order: backend.ByDue, From: "A", To: "zz", Limit: batchRecords}) {
		if err != nil {
			return Report{}, fmt.Errorf("reading the source: %w", err)
		}
		roots[r.Key.Partition] = append(roots[r.Key.Partition], r.Key)
	}
	report := Report{Total: len(roots)}
	for partition, keys := range roots {
		if err := c.partition(ctx, partition, keys, &report); err != nil {
			return report, fmt.Errorf("app %q, user %q: %w", partition.App, partition.User, err)
		}
		if report.Done++; c.Progress != nil {
			c.Progress(report)
		}
	}
	return report, nil
}

// partition looks at its roots first, to write nothing if one differs, and writes them last, so that nothing shows until it is whole.
func (c Copy) partition(ctx context.Context, partition backend.Partition, roots []backend.Key, report *Report) error {
	from := record.DB{Backend: c.From}
	eachRoot := func(report *Report) error {
		for keys := range slices.Chunk(roots, batchRecords) {
			result, err := from.Load(ctx, backend.Query{Keys: keys})
			if err == nil {
				err = c.batch(ctx, result.Records, report)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := eachRoot(nil); err != nil {
		return err
	}
	var batch []backend.Record
	for r, err := range from.All(ctx, backend.Scan{Partition: partition, From: "A", To: "zz", Limit: batchRecords}) {
		if r.Due == "" {
			batch = append(batch, r)
		}
		if err == nil && len(batch) == batchRecords {
			batch, err = nil, c.batch(ctx, batch, report)
		}
		if err != nil {
			return err
		}
	}
	if err := c.batch(ctx, batch, report); err != nil {
		return err
	}
	return eachRoot(report)
}

// batch writes the records that the destination lacks. With no report it only looks.
func (c Copy) batch(ctx context.Context, records []backend.Record, report *Report) error {
	records = slices.DeleteFunc(records, func(r backend.Record) bool { return r.Version == backend.Absent })
	for len(records) > 0 {
		var query backend.Query
		for size := 0; len(query.Keys) < len(records) && size < backend.MaxCommitBytes-backend.MaxRecordBytes; {
			next := records[len(query.Keys)]
			query.Keys, size = append(query.Keys, next.Key), size+len(next.Data)
		}
		copied := 0
		err := record.DB{Backend: c.To}.Update(ctx, query, func(result backend.Result) (writes []backend.Write, err error) {
			for i, there := range result.Records {
				if here := records[i]; there.Version != backend.Absent && bytes.Equal(here.Data, there.Data) && maps.Equal(here.Counters, there.Counters) {
					continue
				} else if there.Version != backend.Absent && !c.Overwrite {
					return nil, fmt.Errorf("%w, in the record %s", ErrDiffers, here.Key.ID)
				} else if report != nil {
					writes = append(writes, writeOf(here, there))
				}
			}
			copied = max(copied, len(writes))
			return writes, nil
		})
		if err != nil {
			return err
		}
		if records = records[len(query.Keys):]; report != nil {
			report.Copied, report.Present = report.Copied+copied, report.Present+len(query.Keys)-copied
		}
	}
	return nil
}

func writeOf(here, there backend.Record) backend.Write {
	if len(here.Data) == 0 {
		return backend.Write{Op: backend.Count, Key: here.Key, If: backend.Any, Reset: slices.Collect(maps.Keys(there.Counters)), Add: here.Counters}
	}
	w := backend.Write{Key: here.Key, If: there.Version, Data: here.Data, Rank: here.Rank, Due: here.Due}
	if record.IsVector(here) {
		w.Vector, _ = record.DecodeVector(here) // A damaged one is copied as it is.
	}
	return w
}
