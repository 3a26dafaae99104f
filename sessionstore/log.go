package sessionstore

import (
	"context"
	"errors"
	"iter"

	"github.com/hearth/hearth/internal/jsonx"
	"github.com/hearth/hearth/internal/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// scanEvents is how much of the log one round trip reads.
const scanEvents = 10 * pageEvents

// entries yields the log from one seq to another, both included. It reads only
// the pages that the snapshot lacks.
func (s *Store) entries(ctx context.Context, snap *snapshot, from, to int64) iter.Seq2[*entry, error] {
	return func(yield func(*entry, error) bool) {
		pages := snap.pages
		for seq := max(from, 1); seq <= to; seq++ {
			p, ok := pageOf(pages, snap, seq)
			if !ok {
				var err error
				scan := pageScan(snap.key, min(to, seq+scanEvents-1), max(seq-pageEvents+1, 1), scanEvents+pageEvents)
				if pages, err = s.scanPages(ctx, scan); err != nil {
					yield(nil, err)
					return
				}
				if p, ok = pageOf(pages, snap, seq); !ok {
					yield(nil, s.explainGap(ctx, snap, pageRecord(snap.key, seq)))
					return
				}
			}
			if e, err := p.entry(seq); !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func pageOf(pages []page, snap *snapshot, seq int64) (page, bool) {
	for _, p := range pages {
		if p.first <= seq && seq <= p.last() && p.incarnation == snap.head.Incarnation {
			return p, true
		}
	}
	return page{}, false
}

func (s *Store) scanPages(ctx context.Context, scan backend.Scan) ([]page, error) {
	records, err := s.db.Scan(ctx, scan)
	if err != nil {
		return nil, err
	}
	return decodePages(records)
}

// explainGap says why a record that the snapshot points to is missing.
func (s *Store) explainGap(ctx context.Context, snap *snapshot, missing backend.Key) error {
	now, err := s.loadHead(ctx, snap.key)
	switch {
	case err != nil:
		return err
	case now.Incarnation != snap.head.Incarnation || now.Phase == deleting:
		return notFound(snap.key)
	}
	return record.Damaged(missing, errors.New("it is missing"))
}

// stream yields the events that keep accepts, from one seq to another, holding only a few at a time. A nil keep accepts all.
func (s *Store) stream(ctx context.Context, snap *snapshot, from, to int64, keep func(*entry) bool) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		var batch []*entry
		blobBytes := 0
		for e, err := range s.entries(ctx, snap, from, to) {
			if err != nil {
				yield(nil, err)
				return
			}
			if keep == nil || keep(e) {
				batch, blobBytes = append(batch, e), blobBytes+e.blobBytes()
			}
			if e.seq < to && len(batch) < scanEvents && blobBytes < blobReadBytes {
				continue
			}
			events, err := s.resolve(ctx, snap, batch)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, event := range events {
				if !yield(event, nil) {
					return
				}
			}
			batch, blobBytes = nil, 0
		}
	}
}

func collect(stream iter.Seq2[*Event, error]) ([]*Event, error) {
	events := []*Event{}
	for event, err := range stream {
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// resolve turns entries into events, reading the blobs that they point to.
func (s *Store) resolve(ctx context.Context, snap *snapshot, entries []*entry) ([]*Event, error) {
	var reads []blobRead
	for _, e := range entries {
		if e.BodyBlob != nil {
			reads = append(reads, blobRead{e.BodyBlob, func(data []byte) error {
				e.Body = new(eventBody)
				return jsonx.Unmarshal(data, e.Body)
			}})
		}
		if e.MirrorBlob != nil {
			reads = append(reads, blobRead{e.MirrorBlob, func(data []byte) error { return jsonx.Unmarshal(data, &e.Mirror) }})
		}
	}
	if err := s.readBlobs(ctx, snap, snap.key.record(""), reads); err != nil {
		return nil, err
	}
	events := make([]*Event, len(entries))
	for i, e := range entries {
		events[i] = e.event()
	}
	return events, nil
}
