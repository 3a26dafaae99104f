package builtin

import (
	"context"
	"slices"
	"unsafe"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// On a backend that cannot search vectors, a search goes through them all. They are read and cached in blocks.

// blockSize is how many numbers a block covers. Its vectors take at most 2 MiB.
const blockSize = 256

type numberedVector struct {
	number int
	vector []float32
}

// eachVector visits one embedder's vectors, from the block that has the number first on.
func (s *shelf) eachVector(ctx context.Context, tag string, first int, visit func(numberedVector)) error {
	if !slices.Contains(s.embedders, tag) {
		return nil
	}
	end := s.segments[0].End
	for start := first - first%blockSize; start < end; start += blockSize {
		if err := s.visitBlock(ctx, tag, start, min(start+blockSize, end), visit); err != nil {
			return err
		}
	}
	return nil
}

// visitBlock reads only those vectors that are newer than what the cache has of the block.
func (s *shelf) visitBlock(ctx context.Context, tag string, first, end int, visit func(numberedVector)) error {
	at := slot{vectorKind, first}
	block := s.bank.indexes.get(s.user, s.epoch, at)
	if block == nil {
		block = &item{first: first, end: first}
	}
	if block.end < end {
		release, err := s.bank.rooms.reading.take(ctx, (end-block.end)*4*backend.MaxDimensions)
		if err != nil {
			return err
		}
		defer release()
		newer, err := s.loadVectors(ctx, tag, block.end, end)
		if err != nil {
			return err
		}
		block = newBlock(first, end, slices.Concat(block.vectors, newer))
		s.bank.indexes.put(s.user, s.epoch, at, block)
	}
	for _, v := range block.vectors {
		visit(v)
	}
	return nil
}

func newBlock(first, end int, vectors []numberedVector) *item {
	block := &item{first: first, end: end, vectors: vectors, bytes: cap(vectors) * int(unsafe.Sizeof(numberedVector{}))}
	for _, v := range vectors {
		block.bytes += 4 * cap(v.vector)
	}
	return block
}

func (s *shelf) loadVectors(ctx context.Context, tag string, first, end int) ([]numberedVector, error) {
	from, to := vectorKey(s.user, tag, first), vectorKey(s.user, tag, end)
	records, err := s.bank.db.Scan(ctx, backend.Scan{Partition: from.Partition, From: from.ID, To: to.ID, Limit: blockSize})
	if err != nil {
		return nil, err
	}
	vectors := make([]numberedVector, len(records))
	for i, r := range records {
		vectors[i].number, _ = numberOf(r.Key, tag) // The scan meets no other kind of key.
		vectors[i].vector, err = record.DecodeVector(r)
		if err != nil {
			return nil, err
		}
	}
	return vectors, nil
}
