package builtin

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// maxCommitVectors keeps a commit within its limit at the greatest vector length.
const maxCommitVectors = 50

// Save implements [memorybank.Bank].
func (b *Bank) Save(ctx context.Context, batch memorybank.Batch) error {
	for rest := batch.Entries; len(rest) > 0; {
		count, size := 0, 0
		for count < len(rest) && size < maxCommitBytes && (b.embedder == nil || count < maxCommitVectors) {
			count, size = count+1, size+encodedSize(entryOf(batch.Session, rest[count], 0))
		}
		if err := b.commit(ctx, batch, rest[:count]); err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}

func entryOf(session sessionstore.Key, e memorybank.Entry, number int) entry {
	return entry{number, session.ID, e.EventID, e.Author, e.Time.UTC(), e.Text}
}

// commit adds those of the entries that are past the session's mark.
func (b *Bank) commit(ctx context.Context, batch memorybank.Batch, entries []memorybank.Entry) error {
	user := batch.Session.Owner()
	markKey := keyOf(user, "mark."+record.Escape(batch.Incarnation))
	var vectors [][]float32
	return b.db.FencedUpdate(ctx, backend.Query{Keys: []backend.Key{manifestKey(user), markKey}}, func(result backend.Result) (writes []backend.Write, err error) {
		m, saved := manifest{Epoch: rand.Text()}, mark{}
		if err := cmp.Or(record.Decode(result.Records[0], &m), record.Decode(result.Records[1], &saved)); err != nil {
			return nil, err
		}
		if saved.covers(entries[len(entries)-1]) {
			return nil, nil
		}
		if b.embedder != nil && vectors == nil {
			if vectors, err = b.embedEntries(ctx, entries); err != nil {
				return nil, err
			}
		}
		for i, e := range entries {
			if saved.covers(e) {
				continue
			}
			if vectors != nil {
				writes = append(writes, m.addVector(user, tagOf(b.embedder), vectors[i]))
			}
			m.Tail, m.Next, saved = append(m.Tail, entryOf(batch.Session, e, m.Next)), m.Next+1, mark{e.Seq, e.Part}
		}
		if size := encodedSize(m.Tail...); size > maxTailBytes {
			packed, err := b.packTail(ctx, user, &m, size)
			if err != nil {
				return nil, err
			}
			writes = append(writes, packed)
		}
		return append(writes, put(manifestKey(user), result.Records[0].Version, m), put(markKey, backend.Any, saved)), nil
	})
}

// packTail moves the tail into the last segment, or into a new one if that is full.
func (b *Bank) packTail(ctx context.Context, user sessionstore.User, m *manifest, tailBytes int) (backend.Write, error) {
	var entries []entry
	if n := len(m.Segments); n == 0 || m.Segments[n-1].Bytes+tailBytes > maxSegmentBytes {
		m.Segments = append(m.Segments, segment{First: m.Tail[0].Number})
	} else {
		stored, err := b.readSegment(ctx, user, m.Segments[n-1])
		if err != nil {
			return backend.Write{}, err
		}
		entries = stored
	}
	last := &m.Segments[len(m.Segments)-1]
	write := put(last.key(user), backend.Any, append(entries, m.Tail...))
	last.End, last.Bytes, m.Tail = m.Next, len(write.Data), nil
	return write, nil
}
