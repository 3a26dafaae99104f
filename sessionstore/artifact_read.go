package sessionstore

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// Latest asks Artifact for the newest version.
const Latest = -1

const artifactBatch = 50

// artifactRecords yields the versions that an artifactScan finds. Each name's come together, newest first.
func (s *Store) artifactRecords(ctx context.Context, scan backend.Scan) iter.Seq2[artifactRecord, error] {
	return func(yield func(artifactRecord, error) bool) {
		for r, err := range s.records(ctx, scan, 0) {
			var a artifactRecord
			if err == nil {
				err = record.Decode(r, &a)
			}
			if !yield(a, err) || err != nil {
				return
			}
		}
	}
}

// currentArtifacts leaves out the versions that were rewound or deleted.
func (s *Store) currentArtifacts(ctx context.Context, snap *snapshot, scan backend.Scan) iter.Seq2[artifactRecord, error] {
	return func(yield func(artifactRecord, error) bool) {
		deleted := ""
		for a, err := range s.artifactRecords(ctx, scan) {
			switch {
			case err == nil && !sharedArtifact(a.Name) && (a.Seq > snap.head.Seq || snap.head.Rewound.hold(a.Seq) || a.Name == deleted):
			case a.Deleted:
				deleted = a.Name
			case !yield(a, err):
				return
			}
		}
	}
}

// loadVisible reads the head alone, of a session that must exist.
func (s *Store) loadVisible(ctx context.Context, key Key) (*snapshot, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	h, err := s.loadHead(ctx, key)
	if err == nil && !h.visible() {
		err = notFound(key)
	}
	return &snapshot{key: key, head: h}, err
}

// findVersions returns a session's head, and the scan for the versions of a name.
func (s *Store) findVersions(ctx context.Context, key Key, name string) (*snapshot, backend.Scan, error) {
	snap, err := s.loadVisible(ctx, key)
	if err != nil {
		return nil, backend.Scan{}, err
	}
	return snap, artifactScan(artifactHome(key, name), name, artifactBatch), checkID("artifact's name", name)
}

// Artifact returns one version, or the Latest. One that was rewound or deleted is ErrNoArtifact.
func (s *Store) Artifact(ctx context.Context, key Key, name string, version int) (*Artifact, error) {
	snap, scan, err := s.findVersions(ctx, key, name)
	if err != nil {
		return nil, err
	}
	for a, err := range s.currentArtifacts(ctx, snap, scan) {
		if err != nil {
			return nil, err
		} else if version == Latest || a.Version == version {
			return s.readArtifact(ctx, snap, a)
		}
	}
	return nil, fmt.Errorf("%w: %s", ErrNoArtifact, name)
}

func (s *Store) readArtifact(ctx context.Context, snap *snapshot, a artifactRecord) (*Artifact, error) {
	if a.Bytes == nil {
		return &a.Artifact, nil
	}
	err := s.readBlobs(ctx, snap, artifactHome(snap.key, a.Name), []blobRead{{a.Bytes, func(data []byte) error {
		if a.Inline == nil {
			return jsonx.Unmarshal(data, &a.Part)
		}
		a.Inline.Data, a.Part = data, &genai.Part{InlineData: a.Inline}
		return nil
	}}})
	if errors.Is(err, ErrFormat) || errors.Is(err, ErrNotFound) {
		if r, again := s.db.Get(ctx, a.key(snap.key)); again == nil && r.Version == backend.Absent {
			err = fmt.Errorf("%w: %s", ErrNoArtifact, a.Name) // It was deleted meanwhile.
		}
	}
	if err != nil {
		return nil, err
	}
	return &a.Artifact, nil
}

// AllArtifacts yields every stored version of a session's artifacts, the rewound and the deleted too.
// If key.ID is empty it yields those of the user.
func (s *Store) AllArtifacts(ctx context.Context, key Key) iter.Seq2[*Artifact, error] {
	return func(yield func(*Artifact, error) bool) {
		snap, scope, err := &snapshot{key: key}, UserScope, key.Owner().Validate()
		if key.ID != "" {
			snap, err = s.loadVisible(ctx, key)
			scope = SessionScope
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for stored, err := range s.artifactRecords(ctx, artifactScan(artifactHome(key, string(scope)), "", artifactBatch)) {
			var a *Artifact
			if err == nil {
				a, err = s.readArtifact(ctx, snap, stored)
			}
			if !errors.Is(err, ErrNoArtifact) && (!yield(a, err) || err != nil) {
				return
			}
			membudget.Sent(ctx)
		}
	}
}

// DeleteArtifact removes every version of a name, which need not exist. A user:
// artifact is gone for good. A session's is hidden by an event, which a rewind
// can undo, and its bytes go with the session.
func (s *Store) DeleteArtifact(ctx context.Context, key Key, name string) error {
	snap, scan, err := s.findVersions(ctx, key, name)
	if err != nil {
		return err
	}
	exists := false
	for _, err = range s.currentArtifacts(ctx, snap, scan) {
		exists = true
		break
	}
	if err != nil || !exists {
		return err
	}
	if !sharedArtifact(name) {
		_, err := s.Append(ctx, key, &Event{Author: UserAuthor, Artifacts: []Artifact{{Name: name, Deleted: true}}})
		return err
	}
	home := artifactHome(key, name)
	scan.EnoughBytes = smallScanBytes
	for more := true; more && err == nil; {
		err = s.db.Update(ctx, backend.Query{Scans: []backend.Scan{scan}}, func(result backend.Result) (writes []backend.Write, _ error) {
			more = len(result.Scans[0]) == scan.Limit || scan.Enough(recordBytes(result.Scans[0]))
			for _, r := range result.Scans[0] {
				a := artifactRecord{Bytes: &blob{}}
				if err := record.Decode(r, &a); err != nil {
					return nil, err
				}
				writes = append(writes, backend.Write{Op: backend.Delete, Key: r.Key, If: r.Version})
				for _, piece := range a.Bytes.pieces(home) {
					writes = append(writes, backend.Write{Op: backend.Delete, Key: piece, If: backend.Any})
				}
			}
			return writes, nil
		})
	}
	if err != nil {
		return err
	}
	s.db.TryScrub(ctx)
	return nil
}
