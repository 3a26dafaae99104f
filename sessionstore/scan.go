package sessionstore

import (
	"context"
	"iter"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

const (
	// smallScanBytes is what a round trip may bring without waiting for room. It is enough for an ordinary list or log.
	smallScanBytes = 512 << 10
	// largeScanBytes is what one brings after that.
	largeScanBytes = 2 << 20
)

// A scanner reads records of unknown size. It starts out as if they were small, and claims room once they prove large.
type scanner struct {
	db    record.DB
	large bool
	// trips counts the round trips so far.
	trips int
	// cutShort says that the backend may have ended the last of them early, for the records' size.
	cutShort bool
}

// all yields the records of a scan, with at most scan.Limit to a round trip. If most is positive, it reads no more than so many.
func (s *scanner) all(ctx context.Context, scan backend.Scan, most int) iter.Seq2[backend.Record, error] {
	return func(yield func(backend.Record, error) bool) {
		scan, fullLimit := scan, scan.Limit
		for read := 0; most <= 0 || read < most; {
			if most > 0 {
				scan.Limit = min(scan.Limit, most-read)
			}
			records, full, err := s.batch(ctx, scan)
			if err != nil {
				yield(backend.Record{}, err)
				return
			}
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
				scan.From = record.After(record.Position(r, scan.Order))
			}
			if !full && len(records) < scan.Limit {
				return
			}
			read += len(records)
			scan.Limit = min(nextLimit(records), fullLimit)
		}
	}
}

// batch makes one round trip. full says that the backend may have stopped for the records' size.
func (s *scanner) batch(ctx context.Context, scan backend.Scan) (records []backend.Record, full bool, err error) {
	scan.EnoughBytes = smallScanBytes
	if s.large {
		scan.EnoughBytes = largeScanBytes
	}
	s.trips++
	s.cutShort = false
	records, err = s.db.Scan(ctx, scan)
	if err != nil || !scan.Enough(recordBytes(records)) {
		return records, false, err
	}
	s.large = true
	readOn := scan.Enough(recordBytes(records[:len(records)-1]))
	s.cutShort = !readOn && len(records) < scan.Limit
	return records, true, membudget.Claim(ctx, membudget.Pages, largeScanBytes+backend.MaxRecordBytes)
}

// nextLimit is how many records like these make a batch. A database that is
// asked for more may send them, and bill for them, though they are not read.
func nextLimit(records []backend.Record) int {
	size := recordBytes(records)
	if size > largeScanBytes+backend.MaxRecordBytes {
		return len(records) // This backend reads past what is enough, so a lower limit would only add round trips.
	}
	average := size/len(records) + 1
	return largeScanBytes/average + 1
}

func recordBytes(records []backend.Record) int {
	size := 0
	for _, r := range records {
		size += len(r.Data)
	}
	return size
}

// records is scanner.all for a single scan.
func (s *Store) records(ctx context.Context, scan backend.Scan, most int) iter.Seq2[backend.Record, error] {
	return (&scanner{db: s.db}).all(ctx, scan, most)
}

// collect gathers all that a stream yields.
func collect[T any](stream iter.Seq2[T, error]) ([]T, error) {
	items := []T{}
	for item, err := range stream {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// streamOf turns a function that passes on items into a stream, which ends with the function's error if it has one.
// The function must return nil once yield has returned false.
func streamOf[T any](produce func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := produce(func(item T) bool { return yield(item, nil) }); err != nil {
			var none T
			yield(none, err)
		}
	}
}
