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

// This file saves and loads artifacts within a turn, and has the tool load_artifacts.
// A saved artifact waits in State, and is stored with the agent's next event.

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
	uncommitted := t.State.current().artifacts
	for _, pending := range slices.Backward(uncommitted) {
		if pending.Name == name && version == sessionstore.Latest {
			return copyPart(pending.Part), nil
		}
	}
	stored, err := t.attempt.runner.Store.Artifact(ctx, t.Session, name, version)
	if err != nil {
		return nil, privateIfFault(err)
	}
	return stored.Part, nil
}

// copyPart copies a part and its bytes, so that a tool can reuse its buffer.
func copyPart(part *genai.Part) *genai.Part {
	copied := *part
	if blob := part.InlineData; blob != nil {
		copied.InlineData = &genai.Blob{MIMEType: blob.MIMEType, DisplayName: blob.DisplayName, Data: slices.Clone(blob.Data)}
	}
	return &copied
}

const (
	loadArtifactsName = "load_artifacts"

	// These bound what the tool adds to one request: the loaded files, and the names in the instruction.
	maxLoadedFiles = 10
	maxLoadedBytes = sessionstore.MaxEventBytes
	maxListedNames = 200
)

// LoadArtifacts returns the tool load_artifacts. The model is told the names of the artifacts, and can
// load them. It can also load a file of the conversation that its history shows only as a line of text.
// A loaded file goes in the model's next request only, and is not stored again.
func LoadArtifacts() Tool {
	const description = "Load artifacts, or files of this conversation that are not shown, by name. You see them for your next reply only."
	return loadArtifacts{function: NewTool(loadArtifactsName, description, checkNames, Idempotent(), Local())}
}

// loadArtifacts is the tool. Its function only checks the names, and returns them as its result.
// Invocation.filesAskedFor then reads the files while the next prompt is built.
type loadArtifacts struct{ function *Function }

func isLoadArtifacts(tool Tool) bool {
	_, ok := tool.(loadArtifacts)
	return ok
}

func (l loadArtifacts) Functions(context.Context, *Turn) ([]*Function, error) {
	return []*Function{l.function}, nil
}

// PrepareRequest lists the artifacts in the instruction.
func (loadArtifacts) PrepareRequest(ctx context.Context, turn *Turn, request *ModelRequest) error {
	names, err := turn.artifactNames(ctx)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return nil
	}
	// Write the names as JSON, so that none can pass for more of the instruction.
	list, err := json.Marshal(names[:min(len(names), maxListedNames)])
	if err != nil {
		return err
	}
	request.Instruction += "\n\nThese artifacts exist. Call " + loadArtifactsName + " before you answer a question about one: " + string(list)
	return nil
}

// artifactNames returns the sorted names of the artifacts, including those that are saved and not yet committed.
func (t *Turn) artifactNames(ctx context.Context) ([]string, error) {
	names, err := t.attempt.runner.Store.ArtifactNames(ctx, t.Session)
	if err != nil {
		return nil, privateIfFault(err)
	}
	for _, pending := range t.State.current().artifacts {
		names = append(names, pending.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// A loadRequest is both the arguments of a call and, once they are checked, its result.
type loadRequest struct {
	Names []string `json:"artifact_names" jsonschema:"The names of the artifacts or files"`
}

// checkNames is the function of load_artifacts. It fails unless each name is that of an artifact or of a file in the conversation.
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

// filesAskedFor reads the files that the model's last reply asked for. A file beyond the limits has no Part.
func (inv *Invocation) filesAskedFor(ctx context.Context, view history.View) ([]history.File, error) {
	names := namesAskedFor(view)
	var files []history.File
	room := maxLoadedBytes
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		file := history.File{Name: name}
		if i < maxLoadedFiles && room > 0 {
			var err error
			file, err = inv.readFile(ctx, view, name)
			if err != nil {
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

// namesAskedFor returns the names in the latest results of load_artifacts.
func namesAskedFor(view history.View) []string {
	var names []string
	for _, result := range view.LatestResults(loadArtifactsName) {
		var asked loadRequest
		if err := jsonx.Convert(result.Response, &asked); err != nil {
			continue // A callback has replaced the result.
		}
		names = append(names, asked.Names...)
	}
	return names
}

// readFile returns the artifact with a name, or else the conversation's file with that name.
// The File has no Part if both have gone since the call.
func (inv *Invocation) readFile(ctx context.Context, view history.View, name string) (history.File, error) {
	artifact, err := inv.LoadArtifact(ctx, name, sessionstore.Latest)
	// ErrInvalid counts too, because a file in the conversation can have a name that no artifact may have.
	noArtifact := errors.Is(err, sessionstore.ErrNoArtifact) || errors.Is(err, sessionstore.ErrInvalid)
	if !noArtifact {
		return history.File{Name: name, Part: artifact}, err
	}

	file, ok := view.FindFile(name)
	if !ok {
		return history.File{Name: name}, nil
	}
	// Read the whole event, since its copy in the window may lack the file's bytes.
	event, err := inv.attempt.turn.Event(ctx, file.Seq)
	if err != nil {
		return file, err
	}
	file.Part = event.Content.Parts[file.Index]
	return file, nil
}
