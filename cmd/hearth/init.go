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
	if entries, err := os.ReadDir(c.Dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is in the way: give a new or empty directory", c.Dir)
	}
	from := cmp.Or(c.From, nearestCheckout())
	if from == "" {
		return errors.New("no checkout of Hearth was found; name one, or its git URL, with --from")
	}
	checkout := from
	if _, err := os.Stat(from); err != nil {
		if checkout, err = os.MkdirTemp("", "hearth"); err != nil {
			return err
		}
		defer os.RemoveAll(checkout)
		if output, err := exec.Command("git", "clone", "--quiet", "--depth=1", "--", from, checkout).CombinedOutput(); err != nil {
			return fmt.Errorf("--from is no directory, and git cannot clone it: %w: %s", err, output)
		}
	}
	if err := project.Write(c.Dir, os.DirFS(checkout)); err != nil {
		return fmt.Errorf("copying Hearth from %s: %w", from, err)
	}
	fmt.Printf("Wrote %s. Next:\n\n  cd %[1]s\n  go run ./cmd/dev\n", c.Dir)
	return nil
}

func nearestCheckout() string {
	_, built, _, _ := runtime.Caller(0)
	here, _ := os.Getwd() // With none, only the other place is tried.
	for _, dir := range []string{here, built} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if scaffold.IsCheckout(os.DirFS(dir)) {
				return dir
			}
		}
	}
	return ""
}
