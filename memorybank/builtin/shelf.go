package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A shelf is one user's entries, as one reading of the manifest lists them. It reads them a few segments at a time.
type shelf struct {
	bank      *Bank
	user      sessionstore.User
	epoch     string
	embedders []string
	// segments are newest first. The first stands for the manifest's tail.
	segments []segment
	tail     *pack
}

// errEmptied means that a user was forgotten while their shelf was being read.
var errEmptied = errors.New("the shelf has been emptied")

// withShelf calls use with a user's shelf, if there is one. If that is emptied meanwhile, it begins again.
func (b *Bank) withShelf(ctx context.Context, user sessionstore.User, use func(*shelf) error) error {
	for {
		s, err := b.openShelf(ctx, user)
		if err != nil || s == nil {
			return err
		}
		if err := use(s); !errors.Is(err, errEmptied) {
			return err
		}
	}
}

// openShelf takes one read. It returns nil for a user with no memories.
func (b *Bank) openShelf(ctx context.Context, user sessionstore.User) (*shelf, error) {
	stored, err := b.db.Get(ctx, manifestKey(user))
	if err != nil {
		return nil, err
	}
	if stored.Version == backend.Absent {
		b.uncache(user)
		return nil, nil
	}
	var m struct {
		manifest
		// Tail takes the place of the manifest's, and stays as JSON.
		Tail json.RawMessage `json:"tail"`
	}
	if err := record.Decode(stored, &m); err != nil {
		return nil, err
	}

	tail := segment{End: m.Next, Bytes: len(m.Tail)}
	for _, g := range m.Segments {
		if g.First < tail.First || g.End < g.First || g.Bytes < 0 {
			return nil, record.Damaged(stored.Key, errNotEntries)
		}
		tail.First = g.End
	}
	if tail.End < tail.First {
		return nil, record.Damaged(stored.Key, errNotEntries)
	}
	s := &shelf{bank: b, user: user, epoch: m.Epoch, embedders: m.Embedders, segments: append(m.Segments, tail)}
	slices.Reverse(s.segments)
	s.tail, err = newPack(stored.Key, m.Tail, tail)
	return s, err
}

func (s *shelf) isTail(g segment) bool { return g == s.segments[0] }

// slotOf gives the tail a slot of its own, since its first number moves on each time that it is packed.
func (s *shelf) slotOf(k kind, g segment) slot {
	if s.isTail(g) {
		return slot{k, -1}
	}
	return slot{k, g.First}
}

// cached returns a segment's item, or nil if the cache has none that is up to date.
func (s *shelf) cached(c *cache, k kind, g segment) *item {
	it := c.get(s.user, s.epoch, s.slotOf(k, g))
	if it == nil || it.first != g.First || it.end != g.End {
		return nil
	}
	return it
}

// segmentsPerLoad trades round trips against memory: a segment is up to 900 KiB.
const segmentsPerLoad = 4

// read calls use with the entries of each segment, in no set order. use must not keep the pack.
func (s *shelf) read(ctx context.Context, segments []segment, use func(segment, *pack) error) error {
	var missing []segment
	for _, g := range segments {
		p := s.atHand(g)
		if p == nil {
			missing = append(missing, g)
		} else if err := use(g, p); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(missing, segmentsPerLoad) {
		if err := s.load(ctx, batch, use); err != nil {
			return err
		}
	}
	return nil
}

// atHand returns nil if a segment must be loaded.
func (s *shelf) atHand(g segment) *pack {
	if s.isTail(g) {
		return s.tail
	}
	if it := s.cached(s.bank.texts, textKind, g); it != nil {
		return it.text
	}
	return nil
}

func (s *shelf) load(ctx context.Context, batch []segment, use func(segment, *pack) error) error {
	release, err := s.bank.rooms.reading.take(ctx, storedBytes(batch))
	if err != nil {
		return err
	}
	defer release()

	var query backend.Query
	for _, g := range batch {
		query.Keys = append(query.Keys, g.key(s.user))
	}
	result, err := s.bank.db.Load(ctx, query)
	if err != nil {
		return err
	}
	for i, g := range batch {
		p, err := s.unpack(ctx, result.Records[i], g)
		if err != nil {
			return err
		}
		s.bank.texts.put(s.user, s.epoch, s.slotOf(textKind, g), &item{first: g.First, end: g.End, text: p, bytes: p.bytes})
		if err := use(g, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *shelf) unpack(ctx context.Context, r backend.Record, g segment) (*pack, error) {
	if r.Version == backend.Absent {
		return nil, s.explainMissing(ctx, r.Key)
	}
	array, err := record.Body(r)
	if err != nil {
		return nil, err
	}
	return newPack(r.Key, array, g)
}

// explainMissing tells a user who has been forgotten from a record that has been lost.
func (s *shelf) explainMissing(ctx context.Context, key backend.Key) error {
	latest, err := s.bank.openShelf(ctx, s.user)
	if err != nil {
		return err
	}
	if latest == nil || latest.epoch != s.epoch {
		return errEmptied
	}
	return record.Damaged(key, errors.New("it is missing"))
}

func storedBytes(segments []segment) (bytes int) {
	for _, g := range segments {
		bytes += g.Bytes
	}
	return bytes
}
