package sessionstore

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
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

func sharedArtifact(name string) bool { return ScopeOf(name) == UserScope }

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

// artifactHome returns the prefix of the records of a name's scope. The session's id does not matter for a user: name.
func artifactHome(key Key, name string) backend.Key {
	if sharedArtifact(name) {
		return key.Owner().record("files.")
	}
	return key.record("")
}

func artifactScan(home backend.Key, name string, limit int) backend.Scan {
	prefix := home.ID + "artifact."
	if name != "" {
		prefix += record.Digest([]byte(name)) + "."
	}
	return record.Prefix(home.Partition, prefix, limit)
}

// key counts down, so that a scan meets the newest first. A deletion follows the version that it has.
func (a artifactRecord) key(session Key) backend.Key {
	place := 2 * int64(a.Version)
	if a.Deleted {
		place++
	}
	scan := artifactScan(artifactHome(session, a.Name), a.Name, 1)
	return backend.Key{Partition: scan.Partition, ID: fmt.Sprintf("%s%016x", scan.From, lastSeq-place)}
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
	if d.Bytes = blobOf(d.data); sharedArtifact(a.Name) {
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
		case a.Deleted && sharedArtifact(a.Name):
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
	latest, known := c.versions[d.Name]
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
	c.versions[d.Name] = d.Version
	return c.putArtifact(d)
}

func (c *change) putArtifact(d artifactDraft) error {
	if !d.Deleted {
		c.addPieces(artifactHome(c.key, d.Name), d.Bytes, d.data)
	}
	w, err := put(d.key(c.key), backend.Any, d.artifactRecord)
	if sharedArtifact(d.Name) {
		// The head does not guard it, and an erase must not miss it.
		w.If, w.Due, c.userChecked = backend.Absent, record.Anchor(w.Key), true
	}
	c.others = append(c.others, w)
	return err
}
