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

// This file has the blobs, which hold what is too large for a page: how they are read, and how an update writes them.

const (
	// pieceBytes fits one Firestore document.
	pieceBytes = 900 << 10
	// blobReadBytes ends a round trip's batch of blobs, once it is reached.
	blobReadBytes = 8 << 20
	// blobReadCount ends it too, so that the names of many small pieces fit one request.
	blobReadCount = 500
)

// A blob points to bytes that are too many for a page. They are kept in records of their own, called pieces.
// Pieces are named by their content, so writing them again is harmless. They mean nothing until a commit points to them.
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
	c.addPieces(c.key.blobHome(), b, data)
	return b
}

// addPieces adds the writes of a blob's pieces, unless the change has them already.
func (c *change) addPieces(home backend.Key, b *blob, data []byte) {
	for i, key := range b.pieces(home) {
		if slices.ContainsFunc(c.pieces, func(w backend.Write) bool { return w.Key == key }) {
			continue
		}
		piece := data[i*pieceBytes : min(len(data), (i+1)*pieceBytes)]
		c.pieces = append(c.pieces, backend.Write{
			Op: backend.Put, Key: key, If: backend.Any, Data: slices.Concat([]byte(record.Header), piece),
		})
	}
}

// A blobRead is a blob and what to do with its bytes.
type blobRead struct {
	blob *blob
	use  func([]byte) error
}

// readBlobs reads blobs in as few round trips as their size allows, and gives each to its use.
func (s *Store) readBlobs(ctx context.Context, snap *snapshot, home backend.Key, reads []blobRead) error {
	r := &blobReader{store: s, snap: snap, home: home}
	for len(reads) > 0 {
		count, size, err := r.planBatch(reads)
		if err != nil {
			return err
		}
		if err := r.readBatch(ctx, reads[:count], size); err != nil {
			return err
		}
		reads = reads[count:]
	}
	return nil
}

// A blobReader counts the memory that the blobs take. The caller keeps what it makes of each, so the batches add up.
type blobReader struct {
	store *Store
	snap  *snapshot
	home  backend.Key
	// bytes is the size of the blobs read so far, and overhead is what decoding them adds.
	bytes, overhead int
}

// planBatch returns how many of the reads go in the next round trip, and their size.
func (r *blobReader) planBatch(reads []blobRead) (count, size int, err error) {
	for _, read := range reads {
		if count == blobReadCount || size >= blobReadBytes {
			break
		}
		if read.blob.Size > MaxEventBytes {
			return 0, 0, record.Damaged(r.snap.key.headRecord(), errors.New("a blob is larger than any that is written"))
		}
		count++
		size += read.blob.Size
	}
	return count, size, nil
}

func (r *blobReader) readBatch(ctx context.Context, reads []blobRead, size int) error {
	r.bytes += size
	if err := membudget.Claim(ctx, membudget.Blobs, r.bytes); err != nil {
		return err
	}
	pieces, err := r.loadPieces(ctx, reads)
	if err != nil {
		return err
	}
	for _, read := range reads {
		data, err := r.join(ctx, read.blob, pieces)
		if err != nil {
			return err
		}
		// Only JSON is decoded. The bytes of an artifact's file are used as they are.
		isJSON := bytes.HasPrefix(data, []byte("{"))
		if isJSON {
			r.overhead += membudget.Overhead(jsonx.Count(data))
		}
		if err := membudget.Claim(ctx, membudget.BlobValues, r.overhead); err != nil {
			return err
		}
		if err := read.use(data); err != nil {
			return record.Damaged(r.snap.key.record("piece."+read.blob.Digest), err)
		}
	}
	return nil
}

// loadPieces asks for each piece once, though equal blobs share theirs.
func (r *blobReader) loadPieces(ctx context.Context, reads []blobRead) (map[backend.Key]backend.Record, error) {
	var keys []backend.Key
	for _, read := range reads {
		for _, key := range read.blob.pieces(r.home) {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	result, err := r.store.db.Load(ctx, backend.Query{Keys: keys})
	if err != nil {
		return nil, err
	}
	pieces := make(map[backend.Key]backend.Record, len(keys))
	for i, key := range keys {
		pieces[key] = result.Records[i]
	}
	return pieces, nil
}

// join puts a blob together from its pieces.
func (r *blobReader) join(ctx context.Context, b *blob, pieces map[backend.Key]backend.Record) ([]byte, error) {
	var bodies [][]byte
	for _, key := range b.pieces(r.home) {
		if pieces[key].Version == backend.Absent {
			return nil, r.store.explainMissing(ctx, r.snap, key)
		}
		body, err := record.Body(pieces[key])
		if err != nil {
			return nil, err
		}
		bodies = append(bodies, body)
	}
	return bytes.Join(bodies, nil), nil
}

// Writing.

type uploadedPiece struct {
	incarnation string
	key         backend.Key
}

// withPieces adds a change's pieces to its writes or, if they do not fit, writes them ahead.
func (u *update) withPieces(ctx context.Context, c *change, writes []backend.Write) ([]backend.Write, error) {
	pieces := u.piecesToWrite(c)
	if piecesThatFit(pieces, writes) == len(pieces) {
		return append(writes, pieces...), nil
	}
	headVersion, err := u.upload(ctx, c, pieces)
	if err != nil {
		return nil, err
	}
	writes[0].If = headVersion
	return writes, nil
}

// piecesToWrite returns the change's pieces, less those that an earlier attempt uploaded.
func (u *update) piecesToWrite(c *change) []backend.Write {
	if c.head.version == backend.Absent {
		clear(u.uploaded) // They were deleted with the head that owned them.
	}
	return slices.DeleteFunc(c.pieces, func(w backend.Write) bool {
		return u.uploaded[uploadedPiece{incarnation: c.head.Incarnation, key: w.Key}]
	})
}

// upload writes pieces ahead of a commit that is too small for them, and returns the head's new version.
// Each batch changes the head. A delete that has already listed the session's records
// must therefore list them again, and no piece outlives its session.
func (u *update) upload(ctx context.Context, c *change, pieces []backend.Write) (backend.Version, error) {
	if u.uploaded == nil {
		u.uploaded = map[uploadedPiece]bool{}
	}
	staged := newChange(u.snap, c.now)
	if staged.head.version == backend.Absent {
		staged.head = head{Incarnation: c.head.Incarnation, Phase: creating, Updated: c.now}
		staged.userChecked = true
		u.reservedIncarnation = c.head.Incarnation
	}
	for len(pieces) > 0 {
		staged.head.Touches++
		writes, err := staged.writes()
		if err != nil {
			return 0, err
		}
		batch := pieces[:piecesThatFit(pieces, writes)]
		versions, err := u.store.db.Commit(ctx, append(writes, batch...)...)
		if err != nil {
			return 0, err
		}
		for _, w := range batch {
			u.uploaded[uploadedPiece{incarnation: c.head.Incarnation, key: w.Key}] = true
		}
		staged.head.version = versions[0]
		pieces = pieces[len(batch):]
	}
	return staged.head.version, nil
}

// nameBytes allows for the longest name that a piece can have in a request.
const nameBytes = 3 << 10

// piecesThatFit returns how many of the pieces can share a commit with the writes.
func piecesThatFit(pieces, writes []backend.Write) int {
	bytesLeft := backend.MaxCommitBytes - dataBytes(writes)
	for i, piece := range pieces {
		bytesLeft -= nameBytes + len(piece.Data)
		if bytesLeft < 0 {
			return i
		}
	}
	return len(pieces)
}
