package builtin

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"unsafe"

	"github.com/hearth/hearth/internal/base/rank"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A pack is a segment's entries, still as JSON. A search needs only a few of the thousands, so each is decoded on demand.
type pack struct {
	key     backend.Key
	entries []packedEntry
	// bytes is the memory that the pack keeps alive.
	bytes int
}

type packedEntry struct {
	number int
	json   []byte
}

// entryStart opens every stored entry. It cannot occur inside one, where a quotation mark is escaped.
const entryStart = `{"n":`

var errNotEntries = errors.New("it is not a list of memories in order")

// newPack finds a segment's entries in a JSON array. It leaves out any that were added to the record after the manifest was read.
func newPack(key backend.Key, array []byte, seg segment) (*pack, error) {
	p := &pack{key: key}
	rest := bytes.TrimSpace(array)
	if len(rest) == 0 || string(rest) == "null" {
		return p, nil
	}
	rest, opened := bytes.CutPrefix(rest, []byte("["))
	rest, closed := bytes.CutSuffix(rest, []byte("]"))
	if !opened || !closed {
		return nil, record.Damaged(key, errNotEntries)
	}
	least := seg.First // The numbers must rise.
	for len(rest) > 0 {
		e, after, ok := cutEntry(rest)
		if !ok || e.number < least {
			return nil, record.Damaged(key, errNotEntries)
		}
		if e.number >= seg.End {
			break
		}
		p.entries = append(p.entries, e)
		least = e.number + 1
		rest = after
	}
	p.bytes = cap(array) + cap(p.entries)*int(unsafe.Sizeof(packedEntry{}))
	return p, nil
}

// cutEntry takes the first entry off a list of them.
func cutEntry(list []byte) (e packedEntry, rest []byte, ok bool) {
	afterStart, ok := bytes.CutPrefix(list, []byte(entryStart))
	if !ok {
		return e, nil, false
	}
	digits, _, _ := bytes.Cut(afterStart, []byte(","))
	number, err := strconv.Atoi(string(digits))
	if err != nil {
		return e, nil, false
	}
	length := bytes.Index(afterStart, []byte(entryStart))
	if length < 0 {
		return packedEntry{number: number, json: list}, nil, true
	}
	next := len(entryStart) + length
	text := bytes.TrimSuffix(list[:next], []byte(","))
	return packedEntry{number: number, json: text}, list[next:], true
}

// position returns where the entry with a number is, or would be.
func (p *pack) position(number int) (at int, found bool) {
	return slices.BinarySearchFunc(p.entries, number, func(e packedEntry, number int) int { return e.number - number })
}

// entry decodes the entry at a position.
func (p *pack) entry(at int) (e entry, err error) {
	if err := json.Unmarshal(p.entries[at].json, &e); err != nil {
		return entry{}, record.Damaged(p.key, err)
	}
	return e, nil
}

// index decodes all the entries and indexes them for ranking.
func (p *pack) index() (*rank.Index, error) {
	docs := make([]rank.Doc, len(p.entries))
	for at, packed := range p.entries {
		e, err := p.entry(at)
		if err != nil {
			return nil, err
		}
		docs[at] = rank.Doc{Number: packed.number, Session: e.Session, Author: e.Author, Time: e.Time, Text: e.Text}
	}
	return rank.NewIndex(docs), nil
}
