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
	"github.com/hearth/hearth/sessionstore"
)

func versionOf(key sessionstore.Key, a sessionstore.Artifact) gate.Value {
	if a.Metadata == nil {
		a.Metadata = map[string]json.RawMessage{}
	}
	uri := fmt.Sprintf("artifact://apps/%s/users/%s/sessions/%s/artifacts/%s/versions/%d",
		url.PathEscape(key.App), url.PathEscape(key.User), url.PathEscape(key.ID), url.PathEscape(a.Name), a.Version)
	return gate.Plain(gate.ArtifactVersion{
		Version: a.Version, CanonicalURI: uri, Metadata: a.Metadata, CreateTime: float64(a.Time.UnixMicro()) / 1e6, MIMEType: a.MIMEType,
	})
}

func (h *Handler) listArtifacts(x *exchange) error {
	return x.reply(gate.List(h.store.StreamArtifactNames(x.ctx, x.session()), gate.Plain))
}

func (h *Handler) saveArtifact(x *exchange) error {
	var body struct {
		Name     string                     `json:"filename"`
		Part     *genai.Part                `json:"artifact"`
		Metadata map[string]json.RawMessage `json:"customMetadata"`
	}
	if err := x.decode(&body); err != nil {
		return err
	} else if body.Name == "" {
		return badInput("filename is required")
	}
	artifact := sessionstore.Artifact{Name: body.Name, Part: body.Part, Metadata: body.Metadata}
	if err := artifact.Validate(); err != nil {
		return err
	}
	event, err := h.appendOnce(x, &sessionstore.Event{Author: sessionstore.UserAuthor, Artifacts: []sessionstore.Artifact{artifact}}, body)
	if err != nil {
		return err
	}
	artifact.Version, artifact.Time, artifact.MIMEType = event.Artifacts[0].Version, event.Time, artifact.Type()
	return x.reply(versionOf(x.session(), artifact))
}

// artifactPath splits what follows /artifacts/. A name may hold slashes, so it is read from the end.
var artifactPath = regexp.MustCompile(`^(.*?)(/versions(?:/([^/]+?))??(/metadata)?)?$`)

// getArtifact answers with JSON alone, so an artifact can never run as a page.
func (h *Handler) getArtifact(x *exchange) error {
	path := artifactPath.FindStringSubmatch(x.r.PathValue("name"))
	name, _ := url.PathUnescape(path[1])
	version, metadata := cmp.Or(path[3], x.r.URL.Query().Get("version"), "latest"), path[4] != ""
	if path[2] != "" && path[3] == "" {
		return h.listVersions(x, name, metadata)
	}
	number, err := strconv.Atoi(version)
	if version == "latest" {
		number = sessionstore.Latest
	} else if err != nil || number < 0 {
		return badInput("the version is %.40q and must be latest or a whole number, 0 or more", version)
	}
	artifact, err := h.store.Artifact(x.ctx, x.session(), name, number)
	if err != nil {
		return err
	} else if metadata {
		return x.reply(versionOf(x.session(), *artifact))
	}
	return x.reply(gate.Plain(artifact.Part))
}

func (h *Handler) listVersions(x *exchange, name string, metadata bool) error {
	artifacts := h.store.StreamArtifactVersions(x.ctx, x.session(), name)
	return x.reply(gate.List(artifacts, func(artifact sessionstore.Artifact) gate.Value {
		if metadata {
			return versionOf(x.session(), artifact)
		}
		return gate.Plain(artifact.Version)
	}))
}

func (h *Handler) deleteArtifact(x *exchange) error {
	if err := h.store.DeleteArtifact(x.ctx, x.session(), x.pathValue("name")); err != nil {
		return err
	}
	return x.reply(gate.Null())
}
