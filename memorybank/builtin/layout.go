package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A user's entries are numbered as they are saved, and packed so that a search
// reads few records and a save rewrites little:
//
//	memory.index                      the manifest, with the newest entries
//	memory.segment.<first number>     older entries
//	memory.mark.<incarnation>         how far a session has been saved
//	memory.vector.<embedder>.<number> an entry's meaning
//
// Every commit rewrites the manifest, so its version guards all the rest.
const (
	prefix = "memory."

	// maxTailBytes bounds what an ordinary save rewrites.
	maxTailBytes = 64 << 10
	// maxSegmentBytes has room for a full tail and one commit's entries, and fits a record.
	maxSegmentBytes = 900 << 10
	maxCommitBytes  = 512 << 10
)

func keyOf(user sessionstore.User, name string) backend.Key {
	return backend.Key{Partition: backend.Partition{App: user.App, User: user.ID}, ID: prefix + name}
}

func manifestKey(user sessionstore.User) backend.Key { return keyOf(user, "index") }

type manifest struct {
	// Epoch changes when anything is removed. Within one, entries are only added.
	Epoch    string    `json:"epoch"`
	Next     int       `json:"next"`
	Segments []segment `json:"segments,omitempty"`
	Tail     []entry   `json:"tail,omitempty"`
	// Embedders lists the tags of those that have left vectors.
	Embedders []string `json:"embedders,omitempty"`
}

// A segment holds the entries numbered from First up to, but not including, End.
type segment struct {
	First int `json:"first"`
	End   int `json:"end"`
	Bytes int `json:"bytes"`
}

func (s segment) holds(number int) bool { return s.First <= number && number < s.End }

func (s segment) key(user sessionstore.User) backend.Key {
	return keyOf(user, fmt.Sprintf("segment.%012d", s.First))
}

type entry struct {
	// Number stays the first field: a pack finds entries by it.
	Number  int       `json:"n"`
	Session string    `json:"session"`
	Event   string    `json:"event"`
	Author  string    `json:"author"`
	Time    time.Time `json:"time"`
	Text    string    `json:"text"`
}

// id has a check part because numbers start again once a user has been forgotten.
func (e entry) id() string {
	return fmt.Sprint(e.Number, "-", record.Digest(fmt.Append(nil, e.Session, e.Event, e.Time.UnixNano(), e.Text))[:8])
}

func (e entry) memory(score float64) memorybank.Memory {
	return memorybank.Memory{ID: e.id(), Text: e.Text, Author: e.Author, Time: e.Time, SessionID: e.Session, EventID: e.Event, Score: score}
}

// position returns where the entry with a number is, or would be.
func position(entries []entry, number int) (at int, found bool) {
	return slices.BinarySearchFunc(entries, number, func(e entry, number int) int { return cmp.Compare(e.Number, number) })
}

// A mark names the last entry that was saved of a session.
type mark struct {
	Seq  int64 `json:"seq"`
	Part int   `json:"part"`
}

func (m mark) covers(e memorybank.Entry) bool {
	return e.Seq < m.Seq || e.Seq == m.Seq && e.Part <= m.Part
}

// put returns a write of a value. The values here always encode.
func put[T manifest | mark | []entry](key backend.Key, version backend.Version, value T) backend.Write {
	data, _ := record.Encode(value)
	w := backend.Write{Key: key, If: version, Data: data}
	if _, root := any(value).(manifest); root {
		w.Due = record.Anchor(key)
	}
	return w
}

func encodedSize(entries ...entry) int { return len(put(backend.Key{}, backend.Any, entries).Data) }

func (b *Bank) readSegment(ctx context.Context, user sessionstore.User, s segment) (entries []entry, err error) {
	r, err := b.db.Get(ctx, s.key(user))
	if err != nil {
		return nil, err
	}
	return entries, record.Decode(r, &entries)
}
