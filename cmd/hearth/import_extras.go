package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/sessionstore"
)

// sessionExtras holds the parts of a session's file that sessionstore.Session does not decode.
type sessionExtras struct {
	initialState sessionstore.State
	artifacts    []sessionstore.Artifact
	// unread names the members that are not empty and that the import ignores.
	unread []string
}

func readSessionExtras(data []byte) (sessionExtras, error) {
	var file struct {
		InitialState sessionstore.State `json:"initialState"`
		Artifacts    json.RawMessage    `json:"artifacts"`

		// sessionstore.Session decodes these members. They are listed so that they do not count as unread.
		ID             json.RawMessage    `json:"id"`
		SessionID      json.RawMessage    `json:"sessionId"`
		AppName        json.RawMessage    `json:"appName"`
		UserID         json.RawMessage    `json:"userId"`
		State          sessionstore.State `json:"state"`
		Context        json.RawMessage    `json:"context"`
		Events         json.RawMessage    `json:"events"`
		LastUpdateTime json.RawMessage    `json:"lastUpdateTime"`
	}
	others, err := jsonx.DecodeADK(data, &file)
	if err != nil {
		return sessionExtras{}, err
	}
	artifacts, err := readFileArtifacts(file.Artifacts)
	if err != nil {
		return sessionExtras{}, fmt.Errorf("artifacts: %w", err)
	}
	extras := sessionExtras{initialState: file.InitialState, artifacts: artifacts}
	contextIsState := len(file.State) == 0 && bytes.HasPrefix(file.Context, []byte("{"))
	if !contextIsState && holdsSomething(file.Context) {
		extras.unread = append(extras.unread, "context")
	}
	for _, member := range others {
		if holdsSomething(member.Value) {
			extras.unread = append(extras.unread, member.Path.String())
		}
	}
	return extras, nil
}

func holdsSomething(value json.RawMessage) bool {
	compact := bytes.Join(bytes.Fields(value), nil)
	return !slices.Contains([]string{"", "null", "{}", "[]", `""`}, string(compact))
}

// readFileArtifacts reads Hearth's list of versions, or the map by name that early ADK files have.
func readFileArtifacts(data json.RawMessage) ([]sessionstore.Artifact, error) {
	if data == nil {
		return nil, nil
	}
	var artifacts []sessionstore.Artifact
	if data[0] != '{' {
		_, err := jsonx.DecodeADK(data, &artifacts)
		return artifacts, err
	}
	var byName map[string]json.RawMessage
	if err := json.Unmarshal(data, &byName); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		parts, err := readArtifactVersions(byName[name])
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		for version, part := range parts {
			artifacts = append(artifacts, sessionstore.Artifact{Name: name, Version: version, Part: part})
		}
	}
	return artifacts, nil
}

// readArtifactVersions reads one part, or a list of them.
func readArtifactVersions(data json.RawMessage) ([]*genai.Part, error) {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var parts []*genai.Part
	unknown, err := jsonx.DecodeADK(data, &parts)
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 || slices.Contains(parts, nil) {
		return nil, errors.New(`want a part, such as {"text": …} or {"inline_data": …}, or a list of parts`)
	}
	return parts, nil
}
