// Package scaffold writes a new project that builds by itself. It copies Hearth's source into
// the project, because the module is not published and a cloud build sees only what is uploaded.
package scaffold

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// Module is Hearth's module path.
const Module = "github.com/hearth/hearth"

// hearthDir is where a project keeps its copy of Hearth.
const hearthDir = "third_party/hearth"

//go:embed all:templates
var templates embed.FS

// A Project describes the project to write.
type Project struct {
	// Name names the project and its app, and is the prefix of its cloud resources.
	Name   string
	Module string
	// InGo selects an agent written in Go instead of YAML.
	InGo bool
}

var (
	// namePattern is the rule that the Terraform module applies to its name.
	namePattern   = regexp.MustCompile(`^[a-z][a-z0-9-]{1,20}[a-z0-9]$`)
	modulePattern = regexp.MustCompile(`^[\w.~-]+(/[\w.~-]+)*$`)
)

// Validate checks the project's name and module path.
func (p Project) Validate() error {
	if !namePattern.MatchString(p.Name) || strings.HasPrefix(p.Name, "goog") {
		return fmt.Errorf(
			"the name %q must be 3 to 22 lower-case letters, digits and hyphens, and start with a letter but not with goog", p.Name)
	}
	host, _, _ := strings.Cut(p.Module, "/")
	if !strings.Contains(host, ".") || !modulePattern.MatchString(p.Module) {
		return fmt.Errorf("the module path %q must be like example.com/%s", p.Module, p.Name)
	}
	return nil
}

// Write writes the project into the empty directory dir. It copies Hearth from checkout.
func (p Project) Write(dir string, checkout fs.FS) error {
	files, err := p.files(checkout)
	if err != nil {
		return err
	}
	for name, data := range files {
		target := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(target, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// IsCheckout reports whether the files are Hearth's source.
func IsCheckout(files fs.FS) bool {
	goMod, err := fs.ReadFile(files, "go.mod")
	if err != nil {
		return false
	}
	firstLine, _, _ := strings.Cut(string(goMod), "\n")
	return slices.Equal(strings.Fields(firstLine), []string{"module", Module})
}

// files returns the content of each of the project's files, by its slash-separated path.
func (p Project) files(checkout fs.FS) (map[string][]byte, error) {
	if !IsCheckout(checkout) {
		return nil, fmt.Errorf("it has no go.mod of %s", Module)
	}
	files := map[string][]byte{}
	if err := copyHearth(files, checkout); err != nil {
		return nil, err
	}
	if err := p.renderTemplates(files); err != nil {
		return nil, err
	}
	files["go.mod"] = p.goMod(files[hearthDir+"/go.mod"])
	files["go.sum"] = files[hearthDir+"/go.sum"]
	files["cloudbuild.yaml"] = p.cloudBuild(files[hearthDir+"/cloudbuild.yaml"])
	return files, nil
}

// unwanted matches tests, and the files that collect in a checkout but are not source: keys, state and binaries.
var unwanted = regexp.MustCompile(
	`(^|/)(\.[^/]*|testdata|node_modules|[^/]*_test\.go|[^/]*\.(tfstate[^/]*|tfvars|test|pprof))$` +
		`|^(hearth|hearth-server|terraform/tests)$`)

// copyHearth adds the checkout's source to files, under hearthDir.
func copyHearth(files map[string][]byte, checkout fs.FS) error {
	return fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name == "." {
			return nil
		}
		if entry.IsDir() {
			// Skip a nested module, such as a project that was made inside the checkout.
			if isModule(checkout, name) || unwanted.MatchString(name) {
				return fs.SkipDir
			}
			return nil
		}
		if !entry.Type().IsRegular() || unwanted.MatchString(name) {
			return nil
		}
		data, err := fs.ReadFile(checkout, name)
		if err != nil {
			return err
		}
		files[hearthDir+"/"+name] = data
		return nil
	})
}

func isModule(checkout fs.FS, dir string) bool {
	_, err := fs.Stat(checkout, dir+"/go.mod")
	return err == nil
}

// renderTemplates adds each template's output to files, unless the output is blank.
// In a template's file name, NAME stands for the project's name and DOT for a dot.
func (p Project) renderTemplates(files map[string][]byte) error {
	fileName := strings.NewReplacer("templates/", "", ".tmpl", "", "NAME", p.Name, "DOT", ".")
	return fs.WalkDir(templates, "templates", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return nil
		}
		text, err := p.render(name)
		if err != nil {
			return err
		}
		if len(bytes.TrimSpace(text)) > 0 {
			files[fileName.Replace(name)] = text
		}
		return nil
	})
}

func (p Project) render(name string) ([]byte, error) {
	funcs := template.FuncMap{"hearth": func() string { return Module }}
	parsed, err := template.New(path.Base(name)).Funcs(funcs).ParseFS(templates, name)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := parsed.Execute(&text, p); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}

// goMod derives the project's go.mod from Hearth's.
// Hearth's requirements cover the project's, so the project builds with no further step.
func (p Project) goMod(original []byte) []byte {
	renamed := bytes.Replace(original, []byte(Module), []byte(p.Module), 1)
	return fmt.Appendf(renamed, "\nrequire %s v0.0.0\n\nreplace %[1]s => ./%s\n", Module, hearthDir)
}

// evalStep takes the Go image and the app's name.
const evalStep = `  # This needs no key. It fails if an agent has changed since its cases were recorded, and shows how.
  - id: eval
    name: %s
    args: [go, run, ./cmd/dev, eval, "%s", evals, --replay, evals/recordings]

`

var goImage = regexp.MustCompile(`golang:\S+`)

// cloudBuild derives the project's cloudbuild.yaml from Hearth's, with a step that replays the eval sets.
// It drops the lines that add a directory of agents to the image, because the project's agents are in its binary.
func (p Project) cloudBuild(original []byte) []byte {
	text := strings.ReplaceAll(string(original), "\r\n", "\n")
	edits := strings.NewReplacer(
		"_NAME: hearth", "_NAME: "+p.Name,
		"./cmd/hearth-server", "./cmd/server",
		"  - id: build\n", fmt.Sprintf(evalStep, goImage.FindString(text), p.Name)+"  - id: build\n",
		"terraform/release.sh", hearthDir+"/terraform/release.sh",
		"  _AGENTS: examples\n", "",
		"        cp -r ${_AGENTS} .image/app/agents\n", "",
		"      - --env=HEARTH_AGENTS=/app/agents\n", "",
	)
	return []byte(edits.Replace(text))
}
