package sessionstore

import (
	"context"
	"errors"
	"iter"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

const (
	// scanEvents is how much of the log one round trip reads, if its events are small.
	scanEvents = 10 * pageEvents
	// scanPageCount is how many pages that can take.
	scanPageCount = scanEvents/pageEvents + 2
)

// entries yields the log from one seq to another, both included. It reads only
// the pages that the snapshot lacks.
func (s *Store) entries(ctx context.Context, snap *snapshot, from, to int64) iter.Seq2[*entry, error] {
	return func(yield func(*entry, error) bool) {
		log := s.newLogReader(snap, to)
		for seq := max(from, 1); seq <= to; seq++ {
			e, _, err := log.entry(ctx, seq)
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// A logReader reads a log forward, holding a few pages at a time. A scan meets the newest page first,
// so it cannot just stop when it has enough: the reader fits the span that it asks for to the size of the events.
type logReader struct {
	store   *Store
	snap    *snapshot
	scanner scanner
	// end is the last seq that is wanted, and span how many to read ahead.
	end, span int64
	pages     []page
	// nextPage is the seq that follows the last page used.
	nextPage int64
}

func (s *Store) newLogReader(snap *snapshot, end int64) *logReader {
	return &logReader{store: s, snap: snap, scanner: scanner{db: s.db}, end: end, span: scanEvents}
}

// entry returns the entry at a seq, and the length of its line.
func (l *logReader) entry(ctx context.Context, seq int64) (*entry, int, error) {
	p, ok := pageOf(l.pages, l.snap, seq)
	if !ok {
		p, ok = pageOf(l.snap.pages, l.snap, seq)
	}
	if !ok {
		if err := l.readFrom(ctx, seq); err != nil {
			return nil, 0, err
		}
		p, ok = pageOf(l.pages, l.snap, seq)
	}
	if !ok {
		return nil, 0, l.store.explainGap(ctx, l.snap, pageRecord(l.snap.key, seq))
	}
	l.nextPage = p.last() + 1
	e, err := p.entry(seq)
	return e, len(p.lines[seq-p.first]), err
}

// readFrom reads the page that holds a seq, and some that follow.
func (l *logReader) readFrom(ctx context.Context, seq int64) error {
	for {
		newest := min(l.end, seq+l.span-1)
		size, err := l.scanBack(ctx, newest, seq)
		if err != nil {
			return err
		}
		if size < largeScanBytes {
			l.widenSpan(size)
			return nil
		}
		reached := l.pages[len(l.pages)-1].first
		l.narrowSpan(newest - reached + 1)
		if reached <= seq {
			return nil
		}
		// The scan was full before it came to the seq, so the next ends below the pages that it read.
		l.span = min(l.span, reached-seq)
	}
}

// widenSpan doubles the span if twice the last scan's size would still leave a third of a scan spare.
func (l *logReader) widenSpan(size int) {
	if size < largeScanBytes/3 {
		l.span = min(2*l.span, scanEvents)
	}
}

// narrowSpan takes a quarter off the events that filled a scan, so that the next has room for somewhat larger ones.
func (l *logReader) narrowSpan(fitted int64) { l.span = max(fitted*3/4, 1) }

// scanBack reads pages from newest down to the one that holds a seq, or until it has largeScanBytes. It returns their size.
func (l *logReader) scanBack(ctx context.Context, newest, seq int64) (size int, err error) {
	oldest := max(seq-pageEvents+1, 1)
	if seq == l.nextPage {
		oldest = seq
	}
	l.pages = nil
	scan := pageScan(l.snap.key, newest, oldest, int(min(newest-seq+1, scanPageCount)))
	for r, err := range l.scanner.all(ctx, scan, 0) {
		if err != nil {
			return 0, err
		}
		decoded, err := decodePages([]backend.Record{r})
		if err != nil {
			return 0, err
		}
		l.pages = append(l.pages, decoded[0])
		size += len(r.Data)
		if decoded[0].first <= seq || size >= largeScanBytes {
			break
		}
	}
	return size, nil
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
	return streamOf(func(yield func(*Event) bool) error {
		log := s.newLogReader(snap, to)
		var batch entryBatch
		for seq := max(from, 1); seq <= to; seq++ {
			e, lineBytes, err := log.entry(ctx, seq)
			if err != nil {
				return err
			}
			if keep == nil || keep(e) {
				batch.add(e, lineBytes)
			}
			if seq < to && batch.wantsMore() {
				continue
			}
			events, err := s.resolve(ctx, snap, batch.entries)
			if err != nil {
				return err
			}
			hadBlobs := batch.blobBytes > 0
			batch = entryBatch{}
			for _, event := range events {
				if !yield(event) {
					return nil
				}
			}
			if hadBlobs {
				membudget.Sent(ctx)
			}
		}
		return nil
	})
}

// An entryBatch gathers entries so that their blobs are read in one round trip.
type entryBatch struct {
	entries              []*entry
	lineBytes, blobBytes int
}

func (b *entryBatch) add(e *entry, lineBytes int) {
	b.entries = append(b.entries, e)
	b.lineBytes += lineBytes
	b.blobBytes += e.blobBytes()
}

func (b *entryBatch) wantsMore() bool {
	hasRoom := len(b.entries) < scanEvents && b.lineBytes < smallScanBytes && b.blobBytes < largeScanBytes
	return b.blobBytes > 0 && hasRoom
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
