package builtin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hearth/hearth/internal/rank"
	"github.com/hearth/hearth/internal/record"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A meaningSearch embeds a query, and asks the backend's vector index if it has
// one, while the shelf is being loaded.
type meaningSearch struct {
	bank   *Bank
	user   sessionstore.User
	cancel context.CancelFunc
	work   errgroup.Group

	// vector is nil if there is nothing to search by.
	vector    []float32
	neighbors []backend.Neighbor
}

type numberedVector struct {
	number int
	vector []float32
}

func (b *Bank) beginByMeaning(ctx context.Context, user sessionstore.User, query string) *meaningSearch {
	m := &meaningSearch{bank: b, user: user}
	if ctx, m.cancel = context.WithCancel(ctx); b.embedder == nil || strings.TrimSpace(query) == "" {
		return m
	}
	m.work.Go(func() error {
		vectors, err := b.embed(ctx, []string{query}, true)
		if err != nil {
			return err
		}
		m.vector = vectors[0]
		if index, ok := b.db.Backend.(backend.VectorIndex); ok {
			m.neighbors, err = index.Nearest(ctx, manifestKey(user).Partition, m.vector, neighbors)
		}
		return err
	})
	return m
}

func (m *meaningSearch) stop() {
	m.cancel()
	_ = m.work.Wait() // Whoever wanted the outcome has had it from hits.
}

// hits returns the shelf's entries that are nearest to the query, best first.
func (m *meaningSearch) hits(ctx context.Context, s *shelf) (hits []rank.Hit, err error) {
	if err := m.work.Wait(); err != nil || m.vector == nil {
		return nil, err
	}
	add := func(number int, cosine float64) {
		if at, found := position(s.entries, number); found {
			hits = append(hits, rank.Hit{Doc: at, Score: cosine})
		}
	}
	tag := tagOf(m.bank.embedder)
	for _, neighbor := range m.neighbors {
		if number, ok := numberOf(neighbor.Key, tag); ok {
			add(number, neighbor.Cosine)
		}
	}
	if _, indexed := m.bank.db.Backend.(backend.VectorIndex); !indexed {
		if err := m.loadVectors(ctx, s, tag); err != nil {
			return nil, err
		}
		for _, v := range s.vectors {
			add(v.number, dot(v.vector, m.vector))
		}
	}
	slices.SortFunc(hits, func(a, b rank.Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), b.Doc-a.Doc) })
	return hits[:min(len(hits), neighbors)], nil
}

func (m *meaningSearch) loadVectors(ctx context.Context, s *shelf, tag string) error {
	if s.vectorsEnd == s.next {
		return nil
	}
	from := vectorKey(m.user, tag, s.vectorsEnd)
	for r, err := range m.bank.db.All(ctx, backend.Scan{Partition: from.Partition, From: from.ID, To: vectorKey(m.user, tag, s.next).ID, Limit: 500}) {
		if err != nil {
			return err
		}
		vector, err := record.DecodeVector(r)
		if err != nil {
			return err
		}
		number, _ := numberOf(r.Key, tag)
		s.vectors, s.vectorsEnd, s.bytes = append(s.vectors, numberedVector{number, vector}), number+1, s.bytes+4*len(vector)
	}
	s.vectorsEnd = s.next
	return nil
}
