package functions

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strconv"

	"google.golang.org/genai"

	"github.com/hearth/hearth/functions/internal/gate"
	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/sessionstore"
)

// This file has the routes of artifacts: the versioned files of a session or of its user.

func (h *Handler) listArtifacts(ex *exchange) error {
	names := inside.Of(h.store).StreamArtifactNames(ex.ctx, ex.session())
	return ex.reply(gate.List(names, gate.Plain))
}

// saveArtifact stores a new version by appending an event that carries it.
func (h *Handler) saveArtifact(ex *exchange) error {
	var body struct {
		Name     string                     `json:"filename"`
		Part     *genai.Part                `json:"artifact"`
		Metadata map[string]json.RawMessage `json:"customMetadata"`
	}
	if err := ex.decodeBody(&body); err != nil {
		return err
	}
	if body.Name == "" {
		return badInput("filename is required")
	}
	artifact := sessionstore.Artifact{Name: body.Name, Part: body.Part, Metadata: body.Metadata}
	if err := artifact.Validate(); err != nil {
		return err
	}
	event := &sessionstore.Event{Author: sessionstore.UserAuthor, Artifacts: []sessionstore.Artifact{artifact}}
	event, err := h.screenEvent(ex, ex.session(), event)
	if err != nil {
		return err
	}
	if len(event.Artifacts) != 1 {
		return forbidden("A plugin refused the file.")
	}
	// Know a repeat by what is stored: a digest of the original could give away what was redacted.
	artifact = event.Artifacts[0]
	body.Name = artifact.Name
	body.Part = artifact.Part
	body.Metadata = artifact.Metadata
	stored, err := h.appendOnce(ex, event, body)
	if err != nil {
		return err
	}
	artifact.Version = stored.Artifacts[0].Version
	artifact.Time = stored.Time
	artifact.MIMEType = artifact.Type()
	return ex.reply(versionRecord(ex.session(), artifact))
}

// getArtifact serves every GET below /artifacts/: a version's content or its record, or a list of versions.
// It always answers with JSON, so that a browser can never run an artifact as a page.
func (h *Handler) getArtifact(ex *exchange) error {
	path := parseArtifactPath(ex.request.PathValue("name"))
	if path.allVersions {
		return h.listVersions(ex, path)
	}
	version, err := parseVersion(cmp.Or(path.version, ex.query("version"), "latest"))
	if err != nil {
		return err
	}
	artifact, err := h.store.Artifact(ex.ctx, ex.session(), path.name, version)
	if err != nil {
		return err
	}
	if path.metadata {
		return ex.reply(versionRecord(ex.session(), *artifact))
	}
	return ex.reply(gate.Plain(artifact.Part))
}

func (h *Handler) listVersions(ex *exchange, path artifactPath) error {
	versions := inside.Of(h.store).StreamArtifactVersions(ex.ctx, ex.session(), path.name)
	return ex.reply(gate.List(versions, func(artifact sessionstore.Artifact) gate.Value {
		if path.metadata {
			return versionRecord(ex.session(), artifact)
		}
		return gate.Plain(artifact.Version)
	}))
}

func (h *Handler) deleteArtifact(ex *exchange) error {
	if err := h.store.DeleteArtifact(ex.ctx, ex.session(), ex.pathValue("name")); err != nil {
		return err
	}
	return ex.reply(gate.Null())
}

// An artifactPath is what follows /artifacts/ in a GET: NAME[/versions[/VERSION][/metadata]].
type artifactPath struct {
	name string
	// version is empty if the path names none.
	version string
	// allVersions says that the path has /versions and names no version.
	allVersions bool
	// metadata asks for the record of a version, in place of its content or its number.
	metadata bool
}

// artifactPathPattern takes the shortest name that fits, because a name may itself hold slashes.
var artifactPathPattern = regexp.MustCompile(`^(.*?)(/versions(?:/([^/]+?))??(/metadata)?)?$`)

// parseArtifactPath splits the path while it is still escaped, so that an escaped slash stays in the name.
func parseArtifactPath(escaped string) artifactPath {
	match := artifactPathPattern.FindStringSubmatch(escaped)
	escapedName, versions, version, metadata := match[1], match[2], match[3], match[4]
	name, _ := url.PathUnescape(escapedName) // It came from EscapedPath, so it is well formed.
	return artifactPath{
		name:        name,
		version:     version,
		allVersions: versions != "" && version == "",
		metadata:    metadata != "",
	}
}

func parseVersion(text string) (int, error) {
	if text == "latest" {
		return sessionstore.Latest, nil
	}
	version, err := strconv.Atoi(text)
	if err != nil || version < 0 {
		return 0, badInput("the version is %.40q and must be latest or a whole number, 0 or more", text)
	}
	return version, nil
}

// versionRecord describes one version of an artifact, in ADK's shape.
func versionRecord(key sessionstore.Key, artifact sessionstore.Artifact) gate.Value {
	const microsPerSecond = 1e6
	metadata := artifact.Metadata
	if metadata == nil {
		metadata = map[string]json.RawMessage{} // Send {} and not null.
	}
	uri := fmt.Sprintf("artifact://apps/%s/users/%s/sessions/%s/artifacts/%s/versions/%d",
		url.PathEscape(key.App), url.PathEscape(key.User), url.PathEscape(key.ID),
		url.PathEscape(artifact.Name), artifact.Version)
	return gate.Plain(gate.ArtifactVersion{
		Version:      artifact.Version,
		CanonicalURI: uri,
		Metadata:     metadata,
		CreateTime:   float64(artifact.Time.UnixMicro()) / microsPerSecond,
		MIMEType:     artifact.MIMEType,
	})
}
