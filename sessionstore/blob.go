package sessionstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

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
					return s.explainGap(ctx, snap, key)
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
