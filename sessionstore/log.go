package sessionstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

const (
	// A page is rewritten by each append until it is full, so these trade the
	// bytes of a write against the documents of a read: a window of 200 events is five pages.
	pageEvents = 50
	pageBytes  = 256 << 10
	// Larger bodies and mirrors are kept out of the page, as blobs.
	inlineBodyBytes   = 64 << 10
	inlineMirrorBytes = 2 << 10
	// So are all that follow this much in one commit, since pages cannot be written ahead of it.
	inlineCommitBytes = 1 << 20

	maxSeq = math.MaxInt64
)

// A page is a run of the log in one record: the session's incarnation on a line,
// and then a line for each entry. A page only ever grows.
type page struct {
	key         backend.Key
	incarnation string
	first       int64
	lines       [][]byte
}

// pageScan finds the pages that start from newest down to oldest.
func pageScan(key Key, newest, oldest int64, limit int) backend.Scan {
	return backend.Scan{
		Partition: key.Owner().partition(), Limit: limit,
		From: pageRecord(key, newest).ID, To: pageRecord(key, oldest-1).ID,
	}
}

func decodePages(records []backend.Record) ([]page, error) {
	pages := make([]page, len(records))
	for i, r := range records {
		body, err := record.Body(r)
		if err != nil {
			return nil, err
		}
		countdown, err := strconv.ParseInt(r.Key.ID[strings.LastIndexByte(r.Key.ID, '.')+1:], 16, 64)
		if err != nil {
			return nil, record.Damaged(r.Key, err)
		}
		lines := bytes.Split(body, []byte("\n"))
		pages[i] = page{key: r.Key, incarnation: string(lines[0]), first: maxSeq - countdown, lines: lines[1:]}
	}
	return pages, nil
}

func (p page) last() int64 { return p.first + int64(len(p.lines)) - 1 }

func (p page) full() bool {
	size := 0
	for _, line := range p.lines {
		size += len(line)
	}
	return len(p.lines) >= pageEvents || size >= pageBytes
}

func (p page) entry(seq int64) (*entry, error) {
	e := &entry{seq: seq}
	if err := jsonx.Unmarshal(p.lines[seq-p.first], e); err != nil {
		return nil, record.Damaged(p.key, err)
	}
	if e.Body == nil && e.BodyBlob == nil {
		return nil, record.Damaged(p.key, errors.New("an entry has no event"))
	}
	return e, nil
}

// write needs no condition of its own: it goes with one on the head.
func (p page) write() backend.Write {
	lines := slices.Concat([][]byte{[]byte(record.Header + p.incarnation)}, p.lines)
	return backend.Write{Op: backend.Put, Key: p.key, If: backend.Any, Data: bytes.Join(lines, []byte("\n"))}
}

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
		return nil, 0, l.store.explainMissing(ctx, l.snap, pageRecord(l.snap.key, seq))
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

// explainMissing says why a record that the snapshot points to is missing.
func (s *Store) explainMissing(ctx context.Context, snap *snapshot, missing backend.Key) error {
	now, err := s.loadHead(ctx, snap.key)
	switch {
	case err != nil:
		return err
	case now.Incarnation != snap.head.Incarnation || now.Phase == deleting:
		return notFound(snap.key)
	}
	return record.Damaged(missing, errors.New("it is missing"))
}

// streamEvents yields the events that keep accepts, from one seq to another, holding only a few at a time. A nil keep accepts all.
func (s *Store) streamEvents(ctx context.Context, snap *snapshot, from, to int64, keep func(*entry) bool) iter.Seq2[*Event, error] {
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
			events, err := s.readEvents(ctx, snap, batch.entries)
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

// readEvents turns entries into events, reading the blobs that they point to.
func (s *Store) readEvents(ctx context.Context, snap *snapshot, entries []*entry) ([]*Event, error) {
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

// findPage returns the page that holds a seq. If it is not among those at hand, it reads that one and some before it.
func (s *Store) findPage(ctx context.Context, snap *snapshot, pages []page, seq int64, ahead int) (page, []page, error) {
	if p, ok := pageOf(pages, snap, seq); ok {
		return p, pages, nil
	}
	pages, err := s.scanPages(ctx, pageScan(snap.key, seq, 1, ahead))
	p, ok := pageOf(pages, snap, seq)
	if err == nil && !ok {
		err = s.explainMissing(ctx, snap, pageRecord(snap.key, seq))
	}
	return p, pages, err
}

func (s *Store) eventAt(ctx context.Context, snap *snapshot, seq int64) (*Event, error) {
	events, err := collect(s.streamEvents(ctx, snap, seq, seq, nil))
	if err != nil {
		return nil, err
	} else if len(events) == 0 {
		return nil, record.Damaged(snap.key.headRecord(), errors.New("it points outside the log"))
	}
	return events[0], nil
}

const (
	pieceBytes = 900 << 10
	// A read of blobs is split so that it holds no more than this at once, one large blob aside.
	blobReadBytes = 8 << 20
	// It is also split so that the names of many small pieces fit one request.
	blobReadCount = 500
)

// A blob points to bytes kept in immutable pieces. Pieces are named by content,
// so writing them again is harmless, and mean nothing until a commit points to them.
type blob struct {
	Digest string `json:"digest"`
	Size   int    `json:"size"`
}

func blobOf(data []byte) *blob { return &blob{Digest: record.Digest(data), Size: len(data)} }

// pieces names the records, whose ids start with that of home.
func (b blob) pieces(home backend.Key) []backend.Key {
	var keys []backend.Key
	for i := 0; i*pieceBytes < b.Size; i++ {
		keys = append(keys, backend.Key{Partition: home.Partition, ID: fmt.Sprintf("%spiece.%s.%d", home.ID, b.Digest, i)})
	}
	return keys
}

// addBlob makes the data part of the change.
func (c *change) addBlob(data []byte) *blob {
	b := blobOf(data)
	c.addPieces(c.key.record(""), b, data)
	return b
}

func (c *change) addPieces(home backend.Key, b *blob, data []byte) {
	for i, key := range b.pieces(home) {
		if !slices.ContainsFunc(c.pieces, func(w backend.Write) bool { return w.Key == key }) {
			piece := data[i*pieceBytes : min(len(data), (i+1)*pieceBytes)]
			c.pieces = append(c.pieces, backend.Write{
				Op: backend.Put, Key: key, If: backend.Any, Data: slices.Concat([]byte(record.Header), piece),
			})
		}
	}
}

// A blobRead is a blob and what to do with its bytes.
type blobRead struct {
	blob *blob
	use  func([]byte) error
}

func (s *Store) readBlobs(ctx context.Context, snap *snapshot, home backend.Key, reads []blobRead) error {
	// The caller keeps what it makes of each blob, so the batches add up.
	held, overhead := 0, 0
	for len(reads) > 0 {
		var keys []backend.Key
		count, size := 0, 0
		for ; count < min(len(reads), blobReadCount) && size < blobReadBytes; count++ {
			if reads[count].blob.Size > MaxEventBytes {
				return record.Damaged(snap.key.headRecord(), errors.New("a blob is larger than any that is written"))
			}
			size += reads[count].blob.Size
			for _, key := range reads[count].blob.pieces(home) {
				if !slices.Contains(keys, key) {
					keys = append(keys, key)
				}
			}
		}
		held += size
		if err := membudget.Claim(ctx, membudget.Blobs, held); err != nil {
			return err
		}
		result, err := s.db.Load(ctx, backend.Query{Keys: keys})
		if err != nil {
			return err
		}
		for _, read := range reads[:count] {
			var bodies [][]byte
			for _, key := range read.blob.pieces(home) {
				piece := result.Records[slices.Index(keys, key)]
				if piece.Version == backend.Absent {
					return s.explainMissing(ctx, snap, key)
				}
				body, err := record.Body(piece)
				if err != nil {
					return err
				}
				bodies = append(bodies, body)
			}
			data := bytes.Join(bodies, nil)
			// The bytes of an artifact's file are not decoded.
			if isJSON := bytes.HasPrefix(data, []byte("{")); isJSON {
				overhead += membudget.Overhead(jsonx.Count(data))
			}
			if err := membudget.Claim(ctx, membudget.BlobValues, overhead); err != nil {
				return err
			}
			if err := read.use(data); err != nil {
				return record.Damaged(snap.key.record("piece."+read.blob.Digest), err)
			}
		}
		reads = reads[count:]
	}
	return nil
}
