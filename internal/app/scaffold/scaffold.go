// Package scaffold writes a new project that builds by itself: Hearth's source is
// copied into it, since the module is not published and a cloud build sees only what is uploaded.
package scaffold

import (
	"bytes"
	"cmp"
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

const hearthDir = "third_party/hearth"

//go:embed all:templates
var templates embed.FS

// A Project is what to write.
type Project struct {
	// Name is also the name of its app, and starts those of its cloud resources.
	Name   string
	Module string
	// InGo has the agent written in Go, and not in YAML.
	InGo bool
}

// namePattern is that of the Terraform module's name.
var namePattern = regexp.MustCompile(`^[a-z][a-z0-9-]{1,20}[a-z0-9]$`)

// Validate checks the names.
func (p Project) Validate() error {
	host, _, _ := strings.Cut(p.Module, "/")
	switch {
	case !namePattern.MatchString(p.Name) || strings.HasPrefix(p.Name, "goog"):
		return fmt.Errorf("the name %q must be 3 to 22 lower-case letters, digits and hyphens, and start with a letter but not with goog", p.Name)
	case !strings.Contains(host, ".") || !regexp.MustCompile(`^[\w.~-]+(/[\w.~-]+)*$`).MatchString(p.Module):
		return fmt.Errorf("the module path %q must be like example.com/%s", p.Module, p.Name)
	}
	return nil
}

// Write fills the empty directory dir, with Hearth taken from a checkout.
func (p Project) Write(dir string, checkout fs.FS) error {
	files, err := p.files(checkout)
	if err != nil {
		return err
	}
	for name, data := range files {
		name = filepath.Join(dir, filepath.FromSlash(name))
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// IsCheckout reports whether the files are Hearth's source.
func IsCheckout(files fs.FS) bool {
	data, err := fs.ReadFile(files, "go.mod")
	return err == nil && slices.Equal(strings.Fields(string(bytes.SplitN(data, []byte("\n"), 2)[0])), []string{"module", Module})
}

func (p Project) files(checkout fs.FS) (map[string][]byte, error) {
	if !IsCheckout(checkout) {
		return nil, fmt.Errorf("it has no go.mod of %s", Module)
	}
	files := map[string][]byte{}
	if err := cmp.Or(copyHearth(files, checkout), p.render(files)); err != nil {
		return nil, err
	}
	// Hearth's requirements cover the project's, so it builds with no further step.
	files["go.mod"] = fmt.Appendf(bytes.Replace(files[hearthDir+"/go.mod"], []byte(Module), []byte(p.Module), 1),
		"\nrequire %s v0.0.0\n\nreplace %[1]s => ./%s\n", Module, hearthDir)
	files["go.sum"] = files[hearthDir+"/go.sum"]
	files["cloudbuild.yaml"] = []byte(strings.NewReplacer(
		"_NAME: hearth", "_NAME: "+p.Name, "./cmd/hearth-server", "./cmd/server", "  _AGENTS: examples\n", "",
		"        cp -r ${_AGENTS} .image/app/agents\n", "", "      - --env=HEARTH_AGENTS=/app/agents\n", "",
	).Replace(strings.ReplaceAll(string(files[hearthDir+"/cloudbuild.yaml"]), "\r\n", "\n")))
	return files, nil
}

// unwanted matches tests, and what a checkout gathers that is not source: keys, state and binaries.
var unwanted = regexp.MustCompile(`(^|/)(\.[^/]*|testdata|node_modules|[^/]*_test\.go|[^/]*\.(tfstate[^/]*|tfvars|test|pprof))$|^(hearth|hearth-server|terraform/tests)$`)

func copyHearth(files map[string][]byte, checkout fs.FS) error {
	return fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir():
			// Another module within the checkout, such as a project made here, is not Hearth.
			if _, err := fs.Stat(checkout, name+"/go.mod"); err == nil || unwanted.MatchString(name) {
				return fs.SkipDir
			}
		case entry.Type().IsRegular() && !unwanted.MatchString(name):
			files[hearthDir+"/"+name], err = fs.ReadFile(checkout, name)
		}
		return err
	})
}

// render leaves out a template that comes to nothing. In a file's name, NAME stands for the project's, and DOT for a dot.
func (p Project) render(files map[string][]byte) error {
	return fs.WalkDir(templates, "templates", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		parsed, err := template.New(path.Base(name)).Funcs(template.FuncMap{"hearth": func() string { return Module }}).ParseFS(templates, name)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if err := parsed.Execute(&text, p); err != nil || len(bytes.TrimSpace(text.Bytes())) == 0 {
			return err
		}
		files[strings.NewReplacer("templates/", "", ".tmpl", "", "NAME", p.Name, "DOT", ".").Replace(name)] = text.Bytes()
		return nil
	})
}
