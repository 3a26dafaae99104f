// Package release takes the source of the last release out of the repository's history,
// for the tests and the benchmark that run it beside this one.
package release

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// Commit is the last release.
const Commit = "accccf312eaf669456b8a9ff48621bacbf114d79"

// InHistory reports whether git is installed, and the clone at root has the release.
func InHistory(root string) bool {
	return exec.Command("git", "-C", root, "cat-file", "-e", Commit).Run() == nil
}

// Extract writes the release's source to a new directory in parent, and returns that directory.
func Extract(root, parent string) (string, error) {
	archive := filepath.Join(parent, "released.tar")
	for _, step := range [][]string{
		{"git", "-C", root, "archive", "--prefix=released/", "--output", archive, Commit},
		{"tar", "-C", parent, "-xf", archive},
	} {
		if output, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w: %s", step[0], err, output)
		}
	}
	return filepath.Join(parent, "released"), nil
}
