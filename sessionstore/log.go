package sessionstore

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file has the log as it is stored: the pages that hold entries, how they are read, and how a change adds to them.

const (
	// A page is full at either of these. Each append rewrites the newest page, so they trade the bytes of a write
	// against the documents of a read. A window of 200 short events is five pages, and the two commits of a
	// short turn write under 64 kB. A reader takes pages of any size: earlier releases filled them to 256 KiB.
	pageEvents = 50
	pageBytes  = 28 << 10
	// A body or a mirror that is larger than these is kept out of the page, as a blob.
	inlineBodyBytes   = 64 << 10
	inlineMirrorBytes = 2 << 10
	// Once a commit has added this much to its pages, all further bodies are blobs.
	// Blobs can be written ahead of a commit that is too large, and pages cannot.
	inlineCommitBytes = 1 << 20

	maxSeq = math.MaxInt64
)

// A page is a run of the log in one record: the session's incarnation on a line,
// and then a line for each entry. A page only ever grows.
type page struct {
	key         backend.Key
	incarnation string
	// first is the seq of the first entry.
	first int64
	lines [][]byte
}

// pageScan finds the pages whose first seqs lie from newest down to oldest.
func pageScan(key Key, newest, oldest int64, limit int) backend.Scan {
	return backend.Scan{
		Partition: key.Owner().partition(),
		From:      pageRecord(key, newest).ID,
		To:        pageRecord(key, oldest-1).ID,
		Limit:     limit,
	}
}

func decodePages(records []backend.Record) ([]page, error) {
	pages := make([]page, len(records))
	for i, r := range records {
		p, err := decodePage(r)
		if err != nil {
			return nil, err
		}
		pages[i] = p
	}
	return pages, nil
}

// decodePage splits a page into lines, and leaves each line to be decoded when it is wanted.
func decodePage(r backend.Record) (page, error) {
	body, err := record.Body(r)
	if err != nil {
		return page{}, err
	}
	number := r.Key.ID[strings.LastIndexByte(r.Key.ID, '.')+1:]
	countdown, err := strconv.ParseInt(number, 16, 64)
	if err != nil {
		return page{}, record.Damaged(r.Key, err)
	}
	lines := bytes.Split(body, []byte("\n"))
	return page{key: r.Key, incarnation: string(lines[0]), first: maxSeq - countdown, lines: lines[1:]}, nil
}

func (p page) last() int64 { return p.first + int64(len(p.lines)) - 1 }

func (p page) line(seq int64) []byte { return p.lines[seq-p.first] }

func (p page) bytes() int {
	size := 0
	for _, line := range p.lines {
		size += len(line)
	}
	return size
}

func (p page) full() bool { return len(p.lines) >= pageEvents || p.bytes() >= pageBytes }

func (p page) entry(seq int64, decoder *jsonx.Series) (*entry, error) {
	e := &entry{seq: seq}
	if err := decoder.Unmarshal(p.line(seq), e); err != nil {
		return nil, record.Damaged(p.key, err)
	}
	if e.Body == nil && e.BodyBlob == nil {
		return nil, record.Damaged(p.key, errors.New("an entry has no event"))
	}
	return e, nil
}

// write returns the write that stores the page. It needs no condition: the head's guards it.
func (p page) write() backend.Write {
	lines := slices.Concat([][]byte{[]byte(record.Header + p.incarnation)}, p.lines)
	return backend.Write{Op: backend.Put, Key: p.key, If: backend.Any, Data: bytes.Join(lines, []byte("\n"))}
}

const (
	// scanEvents is how much of the log one round trip reads, if its events are small.
	scanEvents = 10 * pageEvents
	// scanPageCount is the most pages that one round trip asks for. So many full ones make a large scan.
	scanPageCount = largeScanBytes / pageBytes
)

// entries yields the log from one seq to another, both included. It reads only
// the pages that the snapshot lacks.
func (s *Store) entries(ctx context.Context, snap *snapshot, from, to int64) iter.Seq2[*entry, error] {
	return streamOf(func(yield func(*entry) bool) error {
		log := s.newLogReader(snap, to)
		for seq := max(from, 1); seq <= to; seq++ {
			e, _, err := log.entry(ctx, seq)
			if err != nil {
				return err
			}
			if !yield(e) {
				return nil
			}
		}
		return nil
	})
}

// A logReader reads a log forwards, holding a few pages at a time.
//
// A scan finds the newest page first, so the page that is wanted next comes last, and the scan cannot just stop
// when it has enough bytes. The reader therefore fits how far it reads ahead to the size of the events.
type logReader struct {
	store   *Store
	snap    *snapshot
	scanner scanner
	decoder jsonx.Series
	// end is the last seq that is wanted.
	end int64
	// span is how many events to read ahead.
	span  int64
	pages []page
	// nextPage is the seq that follows the last page used.
	nextPage int64
}

func (s *Store) newLogReader(snap *snapshot, end int64) *logReader {
	return &logReader{store: s, snap: snap, scanner: scanner{db: s.db}, end: end, span: scanEvents}
}

// entry returns the entry at a seq, and the length of its line.
func (l *logReader) entry(ctx context.Context, seq int64) (*entry, int, error) {
	p, err := l.pageOf(ctx, seq)
	if err != nil {
		return nil, 0, err
	}
	l.nextPage = p.last() + 1
	e, err := p.entry(seq, &l.decoder)
	return e, len(p.line(seq)), err
}

// pageOf returns the page that holds a seq, and reads it if neither the reader nor the snapshot has it.
func (l *logReader) pageOf(ctx context.Context, seq int64) (page, error) {
	if p, ok := pageOf(l.pages, l.snap, seq); ok {
		return p, nil
	}
	if p, ok := pageOf(l.snap.pages, l.snap, seq); ok {
		return p, nil
	}
	if err := l.readFrom(ctx, seq); err != nil {
		return page{}, err
	}
	if p, ok := pageOf(l.pages, l.snap, seq); ok {
		return p, nil
	}
	return page{}, l.store.explainMissing(ctx, l.snap, pageRecord(l.snap.key, seq))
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
	// The page may start up to a page's length before seq, unless seq is known to start one.
	oldest := max(seq-pageEvents+1, 1)
	if seq == l.nextPage {
		oldest = seq
	}
	l.pages = nil
	limit := int(min(newest-seq+1, scanPageCount))
	for r, err := range l.scanner.all(ctx, pageScan(l.snap.key, newest, oldest, limit), 0) {
		if err != nil {
			return 0, err
		}
		p, err := decodePage(r)
		if err != nil {
			return 0, err
		}
		l.pages = append(l.pages, p)
		size += len(r.Data)
		if p.first <= seq || size >= largeScanBytes {
			break
		}
	}
	return size, nil
}

// pageOf finds the page that holds a seq. It ignores the pages of another session with the same id.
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

// explainMissing returns the error for a record that the snapshot points to and that is not there.
// Either the session has been deleted since, or the data is damaged.
func (s *Store) explainMissing(ctx context.Context, snap *snapshot, missing backend.Key) error {
	present, err := s.loadHead(ctx, snap.key)
	if err != nil {
		return err
	}
	if present.isGone(snap.head.Incarnation) {
		return notFound(snap.key)
	}
	return record.Damaged(missing, errors.New("it is missing"))
}

// streamEvents yields the events from one seq to another, holding only a few at a time. keep chooses
// among their entries, and may edit an entry to spare the read of a blob. A nil keep accepts all.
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

// wantsMore reports whether to go on gathering. A batch with no blob has nothing to wait for.
func (b *entryBatch) wantsMore() bool {
	hasRoom := len(b.entries) < scanEvents && b.lineBytes < smallScanBytes && b.blobBytes < largeScanBytes
	return b.blobBytes > 0 && hasRoom
}

// readEvents turns entries into events, reading the blobs that they point to.
func (s *Store) readEvents(ctx context.Context, snap *snapshot, entries []*entry) ([]*Event, error) {
	var reads []blobRead
	for _, e := range entries {
		if e.BodyBlob != nil {
			reads = append(reads, blobRead{blob: e.BodyBlob, use: e.decodeBody})
		}
		if e.MirrorBlob != nil {
			reads = append(reads, blobRead{blob: e.MirrorBlob, use: e.decodeMirror})
		}
	}
	if len(reads) > 0 {
		if err := s.readBlobs(ctx, snap, snap.key.blobHome(), reads); err != nil {
			return nil, err
		}
	}
	events := make([]*Event, len(entries))
	for i, e := range entries {
		events[i] = e.event()
	}
	return events, nil
}

// eventAt reads one event that the head or a receipt points to.
func (s *Store) eventAt(ctx context.Context, snap *snapshot, seq int64) (*Event, error) {
	events, err := collect(s.streamEvents(ctx, snap, seq, seq, nil))
	if err != nil {
		return nil, err
	}
	if len(events) == 0 {
		return nil, record.Damaged(snap.key.headRecord(), errors.New("it points outside the log"))
	}
	return events[0], nil
}

// Adding to the log.

func (c *change) appendEvents(events ...*Event) error {
	drafts, err := newDrafts(events)
	if err != nil {
		return err
	}
	return c.append(drafts...)
}

// append adds events to the log and applies their deltas.
func (c *change) append(drafts ...*draft) error {
	for _, d := range drafts {
		changesHistory := d.event.RewindBefore != "" || d.event.Summary != nil
		if changesHistory && d.bounds == nil {
			return invalid("a rewind or a summary cannot be appended as an event")
		}
		if c.head.answersClientCall(&d.event) {
			if err := c.saveClientWait(); err != nil {
				return err
			}
		}
		if err := c.apply(d.event.Delta); err != nil {
			return err
		}
		if err := c.place(d); err != nil {
			return err
		}
	}
	return nil
}

// place gives an event its seq and its line in the log. The caller has applied its delta.
func (c *change) place(d *draft) error {
	c.advanceHead(d)
	e := entry{
		ID:         d.event.ID,
		Time:       c.head.Updated,
		Invocation: d.event.InvocationID,
		OpensTurn:  d.event.opensTurn(),
		Artifacts:  slices.Clone(d.event.Artifacts),
		Bounds:     d.bounds,
		Mirror:     mirror(d.event.Delta, c.head.State),
		seq:        c.head.Seq,
	}
	if !d.event.Time.IsZero() {
		e.Time = storedTime(d.event.Time)
	}
	for _, artifact := range d.artifacts {
		if err := c.saveArtifact(artifact, &e); err != nil {
			return err
		}
	}
	c.placed = append(c.placed, d.placedAt(e))
	c.largestEvent = max(c.largestEvent, len(d.body))
	c.addShort(&e, d.short)
	line, err := c.encodeEntry(e, d.body)
	if err != nil {
		return err
	}
	return c.addLine(e.seq, line)
}

// advanceHead brings the head up to date with one more event.
func (c *change) advanceHead(d *draft) {
	h := &c.head
	h.Seq++
	// Keep times strictly rising, even across skewed clocks: ADK's clients sort and cut by them.
	h.Updated = h.Updated.Add(time.Microsecond)
	if c.now.After(h.Updated) {
		h.Updated = c.now
	}
	h.trackCalls(&d.event, h.Seq)
	if d.bounds == nil {
		return
	}
	h.historyBounds = *d.bounds
	if d.event.RewindBefore != "" {
		h.Open = slices.DeleteFunc(h.Open, func(call openCall) bool { return h.Rewound.contains(call.madeAt()) })
	}
}

// addLine puts an encoded entry on the newest page, or on a new one if that is full.
func (c *change) addLine(seq int64, line []byte) error {
	isFirst := seq == 1
	followsLog := len(c.pages) > 0 && c.pages[0].last() == seq-1
	if !isFirst && !followsLog {
		return record.Damaged(pageRecord(c.key, seq-1), errors.New("the log does not end where its head says"))
	}
	if isFirst || c.pages[0].full() {
		c.pages = slices.Insert(c.pages, 0, page{key: pageRecord(c.key, seq), incarnation: c.head.Incarnation, first: seq})
		c.dirtyPages++
		if c.pagesSinceWindow > 0 {
			c.pagesSinceWindow++
		}
	}
	c.dirtyPages = max(c.dirtyPages, 1)
	c.lineBytes += len(line)
	// Clip makes append copy the lines, which the snapshot shares.
	c.pages[0].lines = append(slices.Clip(c.pages[0].lines), line)
	return nil
}
