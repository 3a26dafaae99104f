package sessionstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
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

	lastSeq = math.MaxInt64
)

// A page is a run of the log in one record: the session's incarnation on a line,
// and then a line for each entry. A page only ever grows.
type page struct {
	key         backend.Key
	incarnation string
	first       int64
	lines       [][]byte
}

// pageRecord counts down, so that an ascending scan meets the newest page first.
// Firestore needs an index to scan by name in the other direction.
func pageRecord(key Key, first int64) backend.Key {
	return key.record(fmt.Sprintf("log.%016x", lastSeq-first))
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
		pages[i] = page{key: r.Key, incarnation: string(lines[0]), first: lastSeq - countdown, lines: lines[1:]}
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
