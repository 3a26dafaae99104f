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
// Every commit rewrites the manifest, so a condition on the manifest's version guards all the other records.
const (
	prefix = "memory."

	// maxTailBytes bounds what an ordinary save rewrites.
	maxTailBytes = 64 << 10
	// maxSegmentBytes has room for a full tail and one commit's entries, and fits a record.
	maxSegmentBytes = 900 << 10
	// A save starts a new commit once its entries reach maxCommitBytes.
	maxCommitBytes = 512 << 10
)

func keyOf(user sessionstore.User, name string) backend.Key {
	return backend.Key{Partition: backend.Partition{App: user.App, User: user.ID}, ID: prefix + name}
}

func manifestKey(user sessionstore.User) backend.Key { return keyOf(user, "index") }

// A manifest lists a user's segments, and holds the entries that are too new to be in one.
type manifest struct {
	// Epoch changes when anything is removed. Within one epoch entries are only added, so what is cached stays true.
	Epoch string `json:"epoch"`
	// Next is the number that the next entry gets.
	Next int `json:"next"`
	// Segments are oldest first.
	Segments []segment `json:"segments,omitempty"`
	// Tail holds the entries that follow the last segment.
	Tail []entry `json:"tail,omitempty"`
	// Embedders lists the tags of the embedders that have stored vectors.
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

// An entry is one stored message, or a part of a long one.
type entry struct {
	// Number must stay the first field, because a pack finds where an entry starts by searching for {"n":.
	Number  int       `json:"n"`
	Session string    `json:"session"`
	Event   string    `json:"event"`
	Author  string    `json:"author"`
	Time    time.Time `json:"time"`
	Text    string    `json:"text"`
}

// id returns the memory's id: its number, and a digest of its content. The digest is there
// because numbers start again once a user has been forgotten.
func (e entry) id() string {
	digest := record.Digest(fmt.Append(nil, e.Session, e.Event, e.Time.UnixNano(), e.Text))
	return fmt.Sprint(e.Number, "-", digest[:8])
}

func (e entry) memory(score float64) memorybank.Memory {
	return memorybank.Memory{
		ID: e.id(), Text: e.Text, Author: e.Author, Time: e.Time, SessionID: e.Session, EventID: e.Event, Score: score,
	}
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

// covers reports whether the entry has been saved already.
func (m mark) covers(e memorybank.Entry) bool {
	if e.Seq == m.Seq {
		return e.Part <= m.Part
	}
	return e.Seq < m.Seq
}

// put returns a write that stores a value, on the condition that its record has the version.
func put[T manifest | mark | []entry](key backend.Key, version backend.Version, value T) backend.Write {
	data, _ := record.Encode(value) // These types always encode.
	write := backend.Write{Key: key, If: version, Data: data}
	if _, isManifest := any(value).(manifest); isManifest {
		write.Due = record.Anchor(key) // This lets a copy of the store find a user who has only memories.
	}
	return write
}

func encodedSize(entries ...entry) int { return len(put(backend.Key{}, backend.Any, entries).Data) }

func (b *Bank) readSegment(ctx context.Context, user sessionstore.User, s segment) ([]entry, error) {
	stored, err := b.db.Get(ctx, s.key(user))
	if err != nil {
		return nil, err
	}
	var entries []entry
	if err := record.Decode(stored, &entries); err != nil {
		return nil, err
	}
	return entries, nil
}
