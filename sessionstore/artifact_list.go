package sessionstore

import (
	"context"
	"iter"
	"slices"

	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// ArtifactNames returns the names of the session's artifacts and its user's, in order.
func (s *Store) ArtifactNames(ctx context.Context, key Key) ([]string, error) {
	return collect(s.StreamArtifactNames(ctx, key))
}

// StreamArtifactNames is ArtifactNames for a list that may be too large to hold.
func (s *Store) StreamArtifactNames(ctx context.Context, key Key) iter.Seq2[string, error] {
	return s.artifactNames(ctx, key, namesPerPass)
}

// namesPerPass bounds the names that are held. Records are in the order of their names' digests, so each pass reads them all.
const namesPerPass = 10_000

func (s *Store) artifactNames(ctx context.Context, key Key, perPass int) iter.Seq2[string, error] {
	return streamOf(func(yield func(string) bool) error {
		snap, err := s.loadVisible(ctx, key)
		if err != nil {
			return err
		}
		for after := ""; ; {
			names, err := s.namesAfter(ctx, snap, after, perPass)
			if err != nil {
				return err
			}
			for _, name := range names {
				if !yield(name) {
					return nil
				}
				after = name
			}
			if len(names) < perPass {
				return nil
			}
		}
	})
}

// namesAfter returns the first count names that follow one.
func (s *Store) namesAfter(ctx context.Context, snap *snapshot, after string, count int) ([]string, error) {
	var names []string
	keepFirst := func() {
		slices.Sort(names)
		names = names[:min(len(names), count)]
	}
	previous, size := "", 0
	for _, scope := range []Scope{SessionScope, UserScope} {
		for a, err := range s.currentArtifacts(ctx, snap, artifactScan(artifactHome(snap.key, string(scope)), "", artifactBatch)) {
			if err != nil {
				return nil, err
			}
			if a.Name == previous || a.Name <= after {
				continue
			}
			previous, size = a.Name, size+len(a.Name)
			if err := membudget.Claim(ctx, membudget.Reply, min(size, count*MaxIDBytes)); err != nil {
				return nil, err
			}
			names = append(names, a.Name)
			if len(names) == 2*count {
				keepFirst()
			}
		}
	}
	keepFirst()
	return names, nil
}

// ArtifactVersions returns the versions of a name, oldest first, each without its Part.
func (s *Store) ArtifactVersions(ctx context.Context, key Key, name string) ([]Artifact, error) {
	versions, err := collect(s.StreamArtifactVersions(ctx, key, name))
	if len(versions) == 0 {
		return nil, err
	}
	return versions, nil
}

// StreamArtifactVersions is ArtifactVersions for a list that may be too large to hold.
func (s *Store) StreamArtifactVersions(ctx context.Context, key Key, name string) iter.Seq2[Artifact, error] {
	return streamOf(func(yield func(Artifact) bool) error {
		snap, scan, err := s.findVersions(ctx, key, name)
		if err != nil {
			return err
		}
		// Versions are stored newest first, so all but the oldest run of them are read twice.
		run, newer, err := s.splitVersions(ctx, snap, scan)
		for err == nil {
			for _, a := range slices.Backward(run) {
				if !yield(a.Artifact) {
					return nil
				}
			}
			if len(newer) == 0 {
				return nil
			}
			last := len(newer) - 1
			run, err = collect(s.currentArtifacts(ctx, snap, newer[last]))
			newer = newer[:last]
		}
		return err
	})
}

// splitVersions cuts a scan into runs that can be held. It returns the oldest, and a scan for each of the others, newest first.
func (s *Store) splitVersions(ctx context.Context, snap *snapshot, scan backend.Scan) (oldest []artifactRecord, newer []backend.Scan, err error) {
	size := 0
	for a, err := range s.currentArtifacts(ctx, snap, scan) {
		if err != nil {
			return nil, nil, err
		}
		if size >= smallScanBytes {
			run := scan
			run.From = oldest[0].key(snap.key).ID
			run.To = record.After(oldest[len(oldest)-1].key(snap.key).ID)
			newer = append(newer, run)
			oldest, size = nil, 0
		}
		oldest = append(oldest, a)
		size += a.noteBytes()
	}
	return oldest, newer, nil
}

// noteBytes is about how much a version holds, less its Part.
func (a artifactRecord) noteBytes() int {
	const fixedFields = 200
	size := fixedFields + len(a.Name) + len(a.MIMEType)
	if a.Inline != nil {
		size += len(a.Inline.MIMEType) + len(a.Inline.DisplayName)
	}
	for name, value := range a.Metadata {
		size += len(name) + len(value)
	}
	return size
}
