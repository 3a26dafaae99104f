// Package config builds agents from YAML files in ADK's format.
package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"path/filepath"
	"strings"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

const rootFile = "root_agent.yaml"

// ErrNoAgents means that a directory holds no app.
var ErrNoAgents = errors.New("no agents")

// A Loader builds agents. Only Models is required.
//
// The maps hold Go code under the names that YAML uses for it. Any name is allowed,
// including a dotted one. An entry replaces the built-in that has the same name.
type Loader struct {
	Models agent.Models
	// Dir is where the files came from. It is used only to name them in errors.
	Dir string
	// Logger receives a warning for each thing that loads but will not work as written. The default is slog.Default.
	Logger *slog.Logger

	Tools map[string]agent.Tool
	// Agents holds the agents that a sub-agent's code key can name.
	// Schemas holds the schemas that input_schema and output_schema can name.
	Agents  map[string]agent.Agent
	Schemas map[string]json.RawMessage
	// AgentCallbacks is used for both before_agent_callbacks and after_agent_callbacks.
	AgentCallbacks       map[string]agent.Callback
	BeforeModelCallbacks map[string]agent.BeforeModelCallback
	AfterModelCallbacks  map[string]agent.AfterModelCallback
	BeforeToolCallbacks  map[string]agent.BeforeToolCallback
	AfterToolCallbacks   map[string]agent.AfterToolCallback
}

// Load returns the root agent of each <app>/root_agent.yaml, by app. It skips other
// directories and hidden ones. The error joins the first *Error of each faulty app.
func (l Loader) Load(fsys fs.FS) (map[string]agent.Agent, error) {
	if l.Models == nil {
		return nil, errors.New("a config.Loader needs Models")
	}
	entries, err := fs.ReadDir(fsys, ".")
	if err != nil {
		return nil, l.fileError(".", err)
	}
	apps := map[string]agent.Agent{}
	var faults []error
	for _, entry := range entries {
		app := entry.Name()
		if strings.HasPrefix(app, ".") || !isDir(fsys, app) {
			continue
		}
		root, err := l.loadApp(fsys, app)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		if root != nil {
			apps[app] = root
		}
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	if len(apps) == 0 {
		hint := "each app is a directory that holds a " + rootFile
		if _, err := fs.Stat(fsys, rootFile); err == nil {
			hint = "this is the directory of one app, so give its parent"
		}
		return nil, l.fileError(".", fmt.Errorf("%w: %s", ErrNoAgents, hint))
	}
	return apps, nil
}

// isDir follows a symbolic link, which fs.DirEntry.IsDir does not.
func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

// loadApp builds an app's root agent. It returns nil for a directory that is not an app.
func (l Loader) loadApp(fsys fs.FS, app string) (agent.Agent, error) {
	name := path.Join(app, rootFile)
	if _, err := fs.Stat(fsys, name); errors.Is(err, fs.ErrNotExist) {
		return nil, l.checkMisnamed(fsys, app)
	}
	// The directory's name becomes the app's name, so the store must accept it.
	anyUser := sessionstore.User{App: app, ID: "any"}
	if err := anyUser.Validate(); err != nil {
		return nil, l.fileError(app, err)
	}
	loader := fileLoader{Loader: l, fsys: fsys, review: &review{}}
	root, err := loader.load(name)
	if err != nil {
		return nil, err
	}
	loader.review.report(cmp.Or(l.Logger, slog.Default()))
	return root, nil
}

// checkMisnamed fails on a name such as root_agent.yml, so that the app is not skipped silently.
func (l Loader) checkMisnamed(fsys fs.FS, app string) error {
	entries, _ := fs.ReadDir(fsys, app)
	for _, entry := range entries {
		switch strings.ReplaceAll(strings.ToLower(entry.Name()), "-", "_") {
		case rootFile, "root_agent.yml", rootFile + ".txt":
			return l.fileError(path.Join(app, entry.Name()), errors.New("the file must be named "+rootFile))
		}
	}
	return nil
}

// displayPath returns a file's path as errors show it.
func (l Loader) displayPath(name string) string {
	return filepath.Join(l.Dir, filepath.FromSlash(name))
}

// fileError returns an *Error for a whole file. It unwraps an fs.PathError, which would repeat the path.
func (l Loader) fileError(name string, err error) error {
	var relative *fs.PathError
	if errors.As(err, &relative) {
		err = relative.Err
	}
	return &Error{File: l.displayPath(name), Err: err}
}
