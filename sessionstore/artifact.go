package sessionstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/membudget"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// This file saves, reads, lists and deletes the versions of artifacts.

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

// An artifactRecord is one stored version of an artifact. Its bytes are in a blob.
type artifactRecord struct {
	Artifact
	// Inline is set, with no data, if Bytes is a file's own data. Otherwise Bytes is the Part as JSON.
	Inline *genai.Blob `json:"inline,omitempty"`
	Bytes  *blob       `json:"bytes,omitempty"`
}

// An artifactDraft is a version that is ready to be stored. It is checked and encoded once, however often its commit is tried.
type artifactDraft struct {
	artifactRecord
	data []byte
}

func newArtifactDraft(a Artifact) (artifactDraft, error) {
	if err := checkID("artifact's name", a.Name); err != nil {
		return artifactDraft{}, err
	}
	d := artifactDraft{artifactRecord: artifactRecord{Artifact: a}}
	if a.Deleted {
		return d, nil
	}
	if err := d.takeData(); err != nil {
		return artifactDraft{}, err
	}
	if err := d.checkSize(); err != nil {
		return artifactDraft{}, err
	}
	d.Bytes = blobOf(d.data)
	if isUserArtifact(a.Name) {
		// Give each version pieces of its own, so that deleting one never breaks another.
		d.Bytes.Digest = rand.Text()
	}
	return d, nil
}

// takeData moves the Part's content out of the record, and into the data.
func (d *artifactDraft) takeData() error {
	part := d.Part
	if part == nil {
		part = &genai.Part{}
	}
	if part.Text == "" && part.InlineData == nil && part.FileData == nil {
		return invalid("the artifact %q needs text, inlineData or fileData", d.Name)
	}
	d.MIMEType = d.Type()
	d.Part = nil
	if file := part.InlineData; file != nil {
		d.Inline = &genai.Blob{MIMEType: file.MIMEType, DisplayName: file.DisplayName}
		d.data = file.Data
		return nil
	}
	data, err := jsonx.Marshal(part)
	if err != nil {
		return invalid("the artifact %q is not JSON: %v", d.Name, err)
	}
	d.data = data
	return nil
}

func (d *artifactDraft) checkSize() error {
	note, err := jsonx.Marshal(d.artifactRecord)
	if err != nil {
		return invalid("the artifact %q is not JSON: %v", d.Name, err)
	}
	if len(d.data) > MaxArtifactBytes {
		return fmt.Errorf("%w: the artifact %q has %d bytes and the limit is %d (16 MiB)", ErrTooLarge, d.Name, len(d.data), MaxArtifactBytes)
	}
	if len(note) > maxArtifactNoteBytes {
		return fmt.Errorf("%w: the metadata of the artifact %q has over %d bytes (64 KiB)", ErrTooLarge, d.Name, maxArtifactNoteBytes)
	}
	return nil
}

// addArtifact adds one of an event's artifacts to its draft.
func (d *draft) addArtifact(a Artifact) error {
	// An imported or copied event only mentions the versions that it once saved.
	onlyMentioned := a.Part == nil && !a.Deleted
	if onlyMentioned {
		d.event.Artifacts = append(d.event.Artifacts, Artifact{Name: a.Name, Version: a.Version})
		return nil
	}
	if a.Deleted && isUserArtifact(a.Name) {
		return invalid("an event cannot delete the artifact %q; use DeleteArtifact", a.Name)
	}
	artifact, err := newArtifactDraft(a)
	if err != nil {
		return err
	}
	d.artifacts = append(d.artifacts, artifact)
	return nil
}

// saveArtifact gives a draft its version, and stores it with the entry that is being placed.
func (c *change) saveArtifact(d artifactDraft, e *entry) error {
	version, err := c.versionFor(d)
	if err != nil {
		return err
	}
	c.artifactVersions[d.Name] = version
	d.Version = version
	d.Seq = e.seq
	d.Time = e.Time
	if !d.Deleted {
		e.Artifacts = append(e.Artifacts, Artifact{Name: d.Name, Version: version})
	}
	return c.putArtifact(d)
}

// versionFor returns the version after the name's newest. A deletion shares
// the number of the version that it follows, if that is a stored save.
func (c *change) versionFor(d artifactDraft) (int, error) {
	if inThisChange, ok := c.artifactVersions[d.Name]; ok {
		return inThisChange + 1, nil
	}
	records, err := c.scan(artifactScan(artifactHome(c.key, d.Name), d.Name, 1))
	if err != nil {
		return 0, err
	}
	if len(records) == 0 {
		return 0, nil
	}
	var newest artifactRecord
	if err := record.Decode(records[0], &newest); err != nil {
		return 0, err
	}
	// If the newest is a deletion too, which a rewind has undone, it has taken that place.
	if d.Deleted && !newest.Deleted {
		return newest.Version, nil
	}
	return newest.Version + 1, nil
}

// putArtifact adds the writes of a version and its bytes.
func (c *change) putArtifact(d artifactDraft) error {
	if !d.Deleted {
		c.addPieces(artifactHome(c.key, d.Name), d.Bytes, d.data)
	}
	if !isUserArtifact(d.Name) {
		return c.putRecord(d.key(c.key), d.artifactRecord)
	}
	// The head does not guard a user's artifact. So insist that no other session
	// has taken the version, and that no erase has begun, which could miss it.
	w, err := anchoredWrite(d.key(c.key), backend.Absent, d.artifactRecord)
	if err != nil {
		return err
	}
	c.userChecked = true
	c.otherWrites = append(c.otherWrites, w)
	return nil
}

// Latest asks Artifact for the newest version.
const Latest = -1

const artifactBatch = 50

// artifactRecords yields the versions that an artifactScan finds. The versions of a name come together, newest first.
func (s *Store) artifactRecords(ctx context.Context, scan backend.Scan) iter.Seq2[artifactRecord, error] {
	return mapStream(s.scanRecords(ctx, scan), func(r backend.Record) (artifactRecord, error) {
		var a artifactRecord
		err := record.Decode(r, &a)
		return a, err
	})
}

// currentArtifacts is artifactRecords without the versions that were rewound or deleted, or saved after the snapshot.
func (s *Store) currentArtifacts(ctx context.Context, snap *snapshot, scan backend.Scan) iter.Seq2[artifactRecord, error] {
	return streamOf(func(yield func(artifactRecord) bool) error {
		// A deletion hides the older versions of its name, which come straight after it.
		deletedName := ""
		for a, err := range s.artifactRecords(ctx, scan) {
			if err != nil {
				return err
			}
			outsideHistory := a.Seq > snap.head.Seq || snap.head.Rewound.contains(a.Seq)
			if !isUserArtifact(a.Name) && (outsideHistory || a.Name == deletedName) {
				continue
			}
			if a.Deleted {
				deletedName = a.Name
				continue
			}
			if !yield(a) {
				return nil
			}
		}
		return nil
	})
}

// findVersions returns a session's head, and the scan for the versions of a name.
func (s *Store) findVersions(ctx context.Context, key Key, name string) (*snapshot, backend.Scan, error) {
	snap, err := s.loadVisible(ctx, key)
	if err != nil {
		return nil, backend.Scan{}, err
	}
	if err := checkID("artifact's name", name); err != nil {
		return nil, backend.Scan{}, err
	}
	return snap, artifactScan(artifactHome(key, name), name, artifactBatch), nil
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
		}
		if version == Latest || a.Version == version {
			return s.readArtifact(ctx, snap, a)
		}
	}
	return nil, fmt.Errorf("%w: %s", ErrNoArtifact, name)
}

// readArtifact reads a version's bytes.
func (s *Store) readArtifact(ctx context.Context, snap *snapshot, a artifactRecord) (*Artifact, error) {
	if a.Bytes == nil {
		return &a.Artifact, nil
	}
	read := blobRead{blob: a.Bytes, use: a.setPart}
	err := s.readBlobs(ctx, snap, artifactHome(snap.key, a.Name), []blobRead{read})
	mayBeDeleted := errors.Is(err, ErrFormat) || errors.Is(err, ErrNotFound)
	if mayBeDeleted && s.isAbsent(ctx, a.key(snap.key)) {
		return nil, fmt.Errorf("%w: %s", ErrNoArtifact, a.Name)
	}
	if err != nil {
		return nil, err
	}
	return &a.Artifact, nil
}

// setPart is the reverse of takeData.
func (a *artifactRecord) setPart(data []byte) error {
	if a.Inline == nil {
		return jsonx.Unmarshal(data, &a.Part)
	}
	a.Inline.Data = data
	a.Part = &genai.Part{InlineData: a.Inline}
	return nil
}

// isAbsent reports whether a record is known not to exist.
func (s *Store) isAbsent(ctx context.Context, key backend.Key) bool {
	r, err := s.db.Get(ctx, key)
	return err == nil && r.Version == backend.Absent
}

// AllArtifacts yields every stored version of a session's artifacts, the rewound and the deleted too.
// If key.ID is empty it yields those of the user.
func (s *Store) AllArtifacts(ctx context.Context, key Key) iter.Seq2[*Artifact, error] {
	return streamOf(func(yield func(*Artifact) bool) error {
		snap, scan, err := s.findAllArtifacts(ctx, key)
		if err != nil {
			return err
		}
		for stored, err := range s.artifactRecords(ctx, scan) {
			if err != nil {
				return err
			}
			a, err := s.readArtifact(ctx, snap, stored)
			deletedMeanwhile := errors.Is(err, ErrNoArtifact)
			if deletedMeanwhile {
				membudget.Sent(ctx)
				continue
			}
			if err != nil {
				return err
			}
			if !yield(a) {
				return nil
			}
			membudget.Sent(ctx)
		}
		return nil
	})
}

// findAllArtifacts is findVersions for every name: of the session, or of the user if key.ID is empty.
func (s *Store) findAllArtifacts(ctx context.Context, key Key) (*snapshot, backend.Scan, error) {
	if key.ID == "" {
		err := key.Owner().Validate()
		return &snapshot{key: key}, allArtifactsScan(key, UserScope), err
	}
	snap, err := s.loadVisible(ctx, key)
	return snap, allArtifactsScan(key, SessionScope), err
}

// DeleteArtifact removes every version of a name, which need not exist. A user:
// artifact is gone for good. A session's is hidden by an event, which a rewind
// can undo, and its bytes go with the session.
func (s *Store) DeleteArtifact(ctx context.Context, key Key, name string) error {
	snap, scan, err := s.findVersions(ctx, key, name)
	if err != nil {
		return err
	}
	exists, err := s.hasCurrentArtifact(ctx, snap, scan)
	if err != nil {
		return err
	}
	if !exists {
		return nil
	}
	if isUserArtifact(name) {
		return s.purgeArtifact(ctx, artifactHome(key, name), scan)
	}
	_, err = s.Append(ctx, key, &Event{Author: UserAuthor, Artifacts: []Artifact{{Name: name, Deleted: true}}})
	return err
}

func (s *Store) hasCurrentArtifact(ctx context.Context, snap *snapshot, scan backend.Scan) (bool, error) {
	for _, err := range s.currentArtifacts(ctx, snap, scan) {
		return err == nil, err
	}
	return false, nil
}

// purgeArtifact deletes the versions that a scan finds, each in the same commit as its pieces.
func (s *Store) purgeArtifact(ctx context.Context, home backend.Key, scan backend.Scan) error {
	scan.EnoughBytes = smallScanBytes
	query := backend.Query{Scans: []backend.Scan{scan}}
	err := s.updateUntilDone(ctx, query, func(result backend.Result) (writes []backend.Write, done bool, err error) {
		versions := result.Scans[0]
		for _, r := range versions {
			a := artifactRecord{Bytes: &blob{}}
			if err := record.Decode(r, &a); err != nil {
				return nil, false, err
			}
			writes = append(writes, backend.Write{Op: backend.Delete, Key: r.Key, If: r.Version})
			for _, piece := range a.Bytes.pieces(home) {
				writes = append(writes, deleteWrite(piece))
			}
		}
		return writes, !mayHaveMore(scan, versions), nil
	})
	if err != nil {
		return err
	}
	s.db.TryScrub(ctx)
	return nil
}

// ArtifactNames returns the names of the session's artifacts and its user's, in order.
func (s *Store) ArtifactNames(ctx context.Context, key Key) ([]string, error) {
	return collect(inside.Of(s).StreamArtifactNames(ctx, key))
}

// StreamArtifactNames is ArtifactNames for a list that may be too large to hold.
func (s storeInside) StreamArtifactNames(ctx context.Context, key Key) iter.Seq2[string, error] {
	return s.artifactNames(ctx, key, namesPerPass)
}

// namesPerPass bounds how many names are held at once. Records are in the order of
// their names' digests, so each pass has to read them all to find the next names in order.
const namesPerPass = 10_000

func (s *Store) artifactNames(ctx context.Context, key Key, perPass int) iter.Seq2[string, error] {
	return streamOf(func(yield func(string) bool) error {
		snap, err := s.loadVisible(ctx, key)
		if err != nil {
			return err
		}
		after := ""
		for {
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

// namesAfter returns the first count names that sort after the given one.
func (s *Store) namesAfter(ctx context.Context, snap *snapshot, after string, count int) ([]string, error) {
	var names []string
	previous := ""
	size := 0
	for _, scope := range []Scope{SessionScope, UserScope} {
		for a, err := range s.currentArtifacts(ctx, snap, allArtifactsScan(snap.key, scope)) {
			if err != nil {
				return nil, err
			}
			if a.Name == previous || a.Name <= after {
				continue
			}
			previous = a.Name
			size += len(a.Name)
			if err := membudget.Claim(ctx, membudget.Reply, min(size, count*MaxIDBytes)); err != nil {
				return nil, err
			}
			names = append(names, a.Name)
			if len(names) == 2*count {
				names = firstInOrder(names, count)
			}
		}
	}
	return firstInOrder(names, count), nil
}

func firstInOrder(names []string, count int) []string {
	slices.Sort(names)
	return names[:min(len(names), count)]
}

// ArtifactVersions returns the versions of a name, oldest first, each without its Part.
func (s *Store) ArtifactVersions(ctx context.Context, key Key, name string) ([]Artifact, error) {
	versions, err := collect(inside.Of(s).StreamArtifactVersions(ctx, key, name))
	if err != nil {
		return nil, err
	}
	if len(versions) == 0 {
		return nil, nil
	}
	return versions, nil
}

// StreamArtifactVersions is ArtifactVersions for a list that may be too large to hold.
func (s storeInside) StreamArtifactVersions(ctx context.Context, key Key, name string) iter.Seq2[Artifact, error] {
	return streamOf(func(yield func(Artifact) bool) error {
		snap, scan, err := s.findVersions(ctx, key, name)
		if err != nil {
			return err
		}
		// Versions are stored newest first and wanted oldest first, so all but the oldest run of them are read twice.
		run, newer, err := s.splitVersions(ctx, snap, scan)
		if err != nil {
			return err
		}
		for {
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
			if err != nil {
				return err
			}
			newer = newer[:last]
		}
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
