package sessionstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// MaxArtifactBytes bounds one version of an artifact.
const MaxArtifactBytes = 16 << 20

// maxArtifactNoteBytes bounds what is kept beside an artifact's bytes: its metadata, media type and display name.
const maxArtifactNoteBytes = 64 << 10

// An Artifact is one version of a named file. A name that starts with "user:" is
// shared by the user's sessions, and any other belongs to one session.
//
// To save one, put it in Event.Artifacts with its Name and Part. A stored event
// has only the Name and Version, and Store.Artifact gives the rest. An event may save a
// name more than once. Each save is a version, and ADK's artifactDelta has the last.
type Artifact struct {
	Name string `json:"filename"`
	// Version counts from 0. A Store sets it.
	Version int         `json:"version"`
	Part    *genai.Part `json:"artifact,omitempty"`
	// MIMEType is that of the Part. A Store sets it.
	MIMEType string                     `json:"mimeType,omitempty"`
	Metadata map[string]json.RawMessage `json:"customMetadata,omitempty"`
	// Time and Seq are those of the event that saved it.
	Time time.Time `json:"time,omitzero"`
	Seq  int64     `json:"seq,omitempty"`
	// Deleted marks the point at which a session's artifact was deleted, so that a rewind can bring it back.
	Deleted bool `json:"deleted,omitempty"`
}

func isUserArtifact(name string) bool { return ScopeOf(name) == UserScope }

// Validate checks an artifact that is to be saved.
func (a Artifact) Validate() error {
	_, err := newArtifactDraft(a)
	return err
}

// Type returns the media type of the artifact's Part.
func (a Artifact) Type() string {
	switch {
	case a.Part == nil:
		return a.MIMEType
	case a.Part.InlineData != nil:
		return a.Part.InlineData.MIMEType
	case a.Part.FileData != nil:
		return a.Part.FileData.MIMEType
	}
	return "text/plain"
}

// An artifactRecord is a version, less its bytes.
type artifactRecord struct {
	Artifact
	// Inline says that Bytes is the data of this blob. Otherwise it is the Part as JSON.
	Inline *genai.Blob `json:"inline,omitempty"`
	Bytes  *blob       `json:"bytes,omitempty"`
}

// An artifactDraft is checked and encoded once, however often its commit is tried.
type artifactDraft struct {
	artifactRecord
	data []byte
}

func newArtifactDraft(a Artifact) (d artifactDraft, err error) {
	d.Artifact = a
	if err := checkID("artifact's name", a.Name); err != nil || a.Deleted {
		return d, err
	}
	switch part := a.Part; {
	case part == nil || part.Text == "" && part.InlineData == nil && part.FileData == nil:
		return d, invalid("the artifact %q needs text, inlineData or fileData", a.Name)
	case part.InlineData != nil:
		d.Inline = &genai.Blob{MIMEType: part.InlineData.MIMEType, DisplayName: part.InlineData.DisplayName}
		d.data = part.InlineData.Data
	default:
		d.data, err = jsonx.Marshal(part)
	}
	d.Part, d.MIMEType = nil, a.Type()
	note, noteErr := jsonx.Marshal(d.artifactRecord)
	switch {
	case err != nil || noteErr != nil:
		return d, invalid("the artifact %q is not JSON: %v", a.Name, cmp.Or(err, noteErr))
	case len(d.data) > MaxArtifactBytes:
		return d, fmt.Errorf("%w: the artifact %q has %d bytes and the limit is %d (16 MiB)", ErrTooLarge, a.Name, len(d.data), MaxArtifactBytes)
	case len(note) > maxArtifactNoteBytes:
		return d, fmt.Errorf("%w: the metadata of the artifact %q has over %d bytes (64 KiB)", ErrTooLarge, a.Name, maxArtifactNoteBytes)
	}
	if d.Bytes = blobOf(d.data); isUserArtifact(a.Name) {
		d.Bytes.Digest = rand.Text() // No two versions share pieces, so each can be purged by itself.
	}
	return d, nil
}

// artifactDrafts takes an event's saves and deletions, in order. The rest only mention a version, as imported events do.
func artifactDrafts(artifacts []Artifact) (drafts []artifactDraft, mentions []Artifact, err error) {
	for _, a := range artifacts {
		switch {
		case a.Part == nil && !a.Deleted:
			mentions = append(mentions, Artifact{Name: a.Name, Version: a.Version})
		case a.Deleted && isUserArtifact(a.Name):
			return nil, nil, invalid("an event cannot delete the artifact %q; use DeleteArtifact", a.Name)
		default:
			d, err := newArtifactDraft(a)
			if err != nil {
				return nil, nil, err
			}
			drafts = append(drafts, d)
		}
	}
	return drafts, mentions, nil
}

// saveArtifact gives a draft the next version of its name, as a part of the entry that is being placed.
func (c *change) saveArtifact(d artifactDraft, e *entry) error {
	latest, known := c.artifactVersions[d.Name]
	if !known {
		records, err := c.scan(artifactScan(artifactHome(c.key, d.Name), d.Name, 1))
		newest := artifactRecord{Artifact: Artifact{Version: -1}}
		if len(records) > 0 {
			err = record.Decode(records[0], &newest)
		}
		if latest = newest.Version; err != nil {
			return err
		}
		if d.Deleted && (latest < 0 || newest.Deleted) {
			latest++ // Its place is taken by a deletion that was rewound.
		}
	} else if d.Deleted {
		latest++
	}
	if d.Version, d.Seq, d.Time = latest, e.seq, e.Time; !d.Deleted {
		d.Version++
		e.Artifacts = append(e.Artifacts, Artifact{Name: d.Name, Version: d.Version})
	}
	c.artifactVersions[d.Name] = d.Version
	return c.putArtifact(d)
}

func (c *change) putArtifact(d artifactDraft) error {
	if !d.Deleted {
		c.addPieces(artifactHome(c.key, d.Name), d.Bytes, d.data)
	}
	w, err := putWrite(d.key(c.key), backend.Any, d.artifactRecord)
	if isUserArtifact(d.Name) {
		// The head does not guard it, and an erase must not miss it.
		w.If, w.Due, c.userChecked = backend.Absent, record.Anchor(w.Key), true
	}
	c.otherWrites = append(c.otherWrites, w)
	return err
}

// Latest asks Artifact for the newest version.
const Latest = -1

const artifactBatch = 50

// artifactRecords yields the versions that an artifactScan finds. Each name's come together, newest first.
func (s *Store) artifactRecords(ctx context.Context, scan backend.Scan) iter.Seq2[artifactRecord, error] {
	return func(yield func(artifactRecord, error) bool) {
		for r, err := range s.scanRecords(ctx, scan, 0) {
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
			case err == nil && !isUserArtifact(a.Name) && (a.Seq > snap.head.Seq || snap.head.Rewound.contains(a.Seq) || a.Name == deleted):
			case a.Deleted:
				deleted = a.Name
			case !yield(a, err):
				return
			}
		}
	}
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
	if !isUserArtifact(name) {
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
