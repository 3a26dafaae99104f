package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/base/jsonx"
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
	return t.State.merge(stateChanges{artifacts: []sessionstore.Artifact{artifact}})
}

// LoadArtifact returns a version of a file, or with sessionstore.Latest the newest,
// even if that is not committed yet. If there is none, the error is sessionstore.ErrNoArtifact.
func (t *Turn) LoadArtifact(ctx context.Context, name string, version int) (*genai.Part, error) {
	for _, pending := range slices.Backward(t.State.current().artifacts) {
		if pending.Name == name && version == sessionstore.Latest {
			return copyPart(pending.Part), nil
		}
	}
	stored, err := t.attempt.runner.Store.Artifact(ctx, t.Session, name, version)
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

const (
	loadArtifactsName = "load_artifacts"
	// These bound what one request gains: the files that are loaded, and the names in the instruction.
	maxLoadedFiles = 10
	maxLoadedBytes = sessionstore.MaxEventBytes
	maxListedNames = 200
)

// LoadArtifacts returns the tool load_artifacts. The model is told the names of the artifacts, and can
// load those, or a file of the conversation that is shown to it only as a line. What it loads is in
// its next request alone, and is not stored again.
func LoadArtifacts() Tool {
	const description = "Load artifacts, or files of this conversation that are not shown, by name. You see them for your next reply only."
	return loadArtifacts{NewTool(loadArtifactsName, description, checkNames, Idempotent())}
}

type loadArtifacts struct{ function *Function }

func isLoadArtifacts(tool Tool) bool {
	_, ok := tool.(loadArtifacts)
	return ok
}

func (l loadArtifacts) Functions(context.Context, *Turn) ([]*Function, error) {
	return []*Function{l.function}, nil
}

func (loadArtifacts) PrepareRequest(ctx context.Context, turn *Turn, request *ModelRequest) error {
	names, err := turn.artifactNames(ctx)
	if err != nil || len(names) == 0 {
		return err
	}
	// As JSON, a name cannot pass for more of the instruction.
	list, err := json.Marshal(names[:min(len(names), maxListedNames)])
	request.Instruction += "\n\nThese artifacts exist. Call " + loadArtifactsName + " before you answer a question about one: " + string(list)
	return err
}

// artifactNames includes those that are saved and not yet committed.
func (t *Turn) artifactNames(ctx context.Context) ([]string, error) {
	names, err := t.attempt.runner.Store.ArtifactNames(ctx, t.Session)
	if err != nil {
		return nil, err
	}
	for _, pending := range t.State.current().artifacts {
		names = append(names, pending.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// loadRequest is both the arguments of a call and, once they are checked, its result.
type loadRequest struct {
	Names []string `json:"artifact_names" jsonschema:"The names of the artifacts or files"`
}

func checkNames(ctx context.Context, call *Call, asked loadRequest) (loadRequest, error) {
	if len(asked.Names) == 0 || len(asked.Names) > maxLoadedFiles {
		return asked, fmt.Errorf("bad arguments: give from 1 to %d names", maxLoadedFiles)
	}
	known, err := call.artifactNames(ctx)
	if err != nil {
		return asked, err
	}
	view := call.agent.view(call.inv)
	for _, name := range asked.Names {
		_, inView := view.FindFile(name)
		if inView || slices.Contains(known, name) {
			continue
		}
		for _, file := range view.Files() {
			known = append(known, file.Name)
		}
		return asked, fmt.Errorf("nothing is named %q; there are: %q", name, known[:min(len(known), maxListedNames)])
	}
	return asked, nil
}

// filesAskedFor reads the files that the model's last reply asked for.
func (inv *Invocation) filesAskedFor(ctx context.Context, view history.View) ([]history.File, error) {
	var names []string
	for _, result := range view.LatestResults(loadArtifactsName) {
		var asked loadRequest
		if err := jsonx.Convert(result.Response, &asked); err != nil {
			continue // A callback has put a result of its own in its place.
		}
		names = append(names, asked.Names...)
	}
	var files []history.File
	room := maxLoadedBytes
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		file := history.File{Name: name}
		if i < maxLoadedFiles && room > 0 {
			var err error
			if file, err = inv.readFile(ctx, view, name); err != nil {
				return nil, err
			}
		}
		room -= file.Bytes()
		if room < 0 {
			file.Part = nil
		}
		files = append(files, file)
	}
	return files, nil
}

// readFile returns an artifact or else a file of the conversation. It has no Part if it has gone since the call.
func (inv *Invocation) readFile(ctx context.Context, view history.View, name string) (history.File, error) {
	artifact, err := inv.LoadArtifact(ctx, name, sessionstore.Latest)
	// A file's name need not be one that an artifact could have.
	noArtifact := errors.Is(err, sessionstore.ErrNoArtifact) || errors.Is(err, sessionstore.ErrInvalid)
	if !noArtifact {
		return history.File{Name: name, Part: artifact}, err
	}
	file, ok := view.FindFile(name)
	if !ok {
		return history.File{Name: name}, nil
	}
	event, err := inv.attempt.turn.Event(ctx, file.Seq)
	if err != nil {
		return file, err
	}
	file.Part = event.Content.Parts[file.Index]
	return file, nil
}
