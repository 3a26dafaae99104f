package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/hearth/hearth/internal/app/scaffold"
)

type initCommand struct {
	Dir    string `arg:"" name:"name" help:"The directory to create. Its last part names the project."`
	Lang   string `default:"yaml" enum:"yaml,go" help:"What the agent is written in: yaml or go."`
	Module string `placeholder:"PATH" help:"The Go module's path. Default: example.com/NAME."`
	From   string `placeholder:"DIR|URL" help:"A checkout or a git URL of Hearth. Default: the checkout that this command was built in, or is run in."`
}

func (c *initCommand) Run() error {
	name := filepath.Base(c.Dir)
	project := scaffold.Project{Name: name, Module: cmp.Or(c.Module, "example.com/"+name), InGo: c.Lang == "go"}
	if err := project.Validate(); err != nil {
		return err
	}
	if !isEmptyOrMissing(c.Dir) {
		return fmt.Errorf("%s is in the way: give a new or empty directory", c.Dir)
	}
	from := cmp.Or(c.From, nearestCheckout())
	if from == "" {
		return errors.New("no checkout of Hearth was found; name one, or its git URL, with --from")
	}
	checkout := from
	if _, err := os.Stat(from); err != nil {
		// from is not on this machine, so treat it as a git URL.
		checkout, err = os.MkdirTemp("", "hearth")
		if err != nil {
			return err
		}
		defer os.RemoveAll(checkout)
		clone := exec.Command("git", "clone", "--quiet", "--depth=1", "--", from, checkout)
		if output, err := clone.CombinedOutput(); err != nil {
			return fmt.Errorf("--from is no directory, and git cannot clone it: %w: %s", err, output)
		}
	}
	if err := project.Write(c.Dir, os.DirFS(checkout)); err != nil {
		return fmt.Errorf("copying Hearth from %s: %w", from, err)
	}
	fmt.Printf("Wrote %s. Next:\n\n  cd %[1]s\n  go run ./cmd/dev\n", c.Dir)
	return nil
}

func isEmptyOrMissing(dir string) bool {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return len(entries) == 0
}

// nearestCheckout returns the checkout of Hearth that holds the working directory,
// or else the checkout that this binary was built in. It returns "" if there is neither.
func nearestCheckout() string {
	workingDir, _ := os.Getwd() // On failure this is "", which the loop skips.
	_, sourceFile, _, _ := runtime.Caller(0)
	for _, start := range []string{workingDir, sourceFile} {
		for dir := start; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if scaffold.IsCheckout(os.DirFS(dir)) {
				return dir
			}
		}
	}
	return ""
}
