package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/textfile"
	"github.com/hearth/hearth/sessionstore"
)

// SaveArtifact adds a version of a named file. A name that starts with "user:" is
// shared by the user's sessions. Like a change to State, it is committed with the agent's next event.
func (t *Turn) SaveArtifact(name string, part *genai.Part) error {
	artifact := sessionstore.Artifact{Name: name, Part: part}
	if err := artifact.Validate(); err != nil {
		return err
	}
	artifact.Part = copyPart(part)
	return t.State.merge(changes{artifacts: []sessionstore.Artifact{artifact}})
}

// LoadArtifact returns a version of a file, or with sessionstore.Latest the newest,
// even if that is not committed yet. If there is none, the error is sessionstore.ErrNoArtifact.
func (t *Turn) LoadArtifact(ctx context.Context, name string, version int) (*genai.Part, error) {
	for _, pending := range slices.Backward(t.State.current().artifacts) {
		if pending.Name == name && version == sessionstore.Latest {
			return copyPart(pending.Part), nil
		}
	}
	stored, err := t.run.runner.Store.Artifact(ctx, t.Session, name, version)
	if err != nil {
		return nil, err
	}
	return stored.Part, nil
}

// copyPart lets a tool reuse its buffer.
func copyPart(part *genai.Part) *genai.Part {
	copied := *part
	if blob := part.InlineData; blob != nil {
		copied.InlineData = &genai.Blob{MIMEType: blob.MIMEType, DisplayName: blob.DisplayName, Data: slices.Clone(blob.Data)}
	}
	return &copied
}

// slotValue returns the JSON for a template's slot, or nil.
func (t *Turn) slotValue(ctx context.Context, key string) (json.RawMessage, error) {
	name, isArtifact := strings.CutPrefix(key, "artifact.")
	if !isArtifact {
		return t.State.lookup(key)
	}
	part, err := t.LoadArtifact(ctx, name, sessionstore.Latest)
	switch {
	case errors.Is(err, sessionstore.ErrNoArtifact):
		return nil, nil
	case err != nil:
		return nil, err
	case part.FileData != nil:
		return json.Marshal(part.FileData.FileURI)
	case part.InlineData == nil:
		return json.Marshal(part.Text)
	}
	text, err := textfile.Decode(part.InlineData.Data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("the artifact %q is not text, so it cannot go in an instruction", name)
	}
	return json.Marshal(string(text))
}
