package e2e

// This file follows the manual's steps for an upgrade, in projects that the last release's "hearth init" wrote.

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
)

// upgradeSteps returns the first block of commands under the manual's heading "Upgrading".
func upgradeSteps(t *testing.T) string {
	page, err := os.ReadFile(filepath.Join(root, "docs/deploy.md"))
	apitest.Equal(t, "read", err, nil)
	block := regexp.MustCompile("(?s)\n## Upgrading\n[^#]*?```sh\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatal(`docs/deploy.md has no commands under "Upgrading"`)
	}
	return string(block[1])
}

func TestAProjectOfTheLastReleaseUpgradesAsTheManualSays(t *testing.T) {
	released := releasedBinary(t)
	// A tidy needs the modules of other modules' tests, which no build downloads.
	tidy := exec.Command("go", "-C", root, "mod", "tidy", "-diff")
	tidy.Env = append(os.Environ(), "GOPROXY=off")
	apitest.Need(t, tidy.Run() == nil, `the modules that "go mod tidy" downloads`)
	checkout, err := filepath.Abs(root)
	apitest.Equal(t, "the checkout", err, nil)
	env := []string{
		"HEARTH=" + checkout,
		"PATH=" + filepath.Dir(binary(t, "cmd/hearth")) + ":" + os.Getenv("PATH"),
		"GOSUMDB=off", // The new modules are downloaded and checked already, and a test reaches only loopback.
		"GOFLAGS=" + os.Getenv("GOFLAGS") + " -vet=off",
	}

	// Go's cache goes by the directory, so the two projects take turns in one, and Hearth is compiled once.
	home := filepath.Join(t.TempDir(), "home")
	dir := filepath.Join(home, "my-agent")
	for _, language := range []string{"yaml", "go"} {
		t.Run(language, func(t *testing.T) {
			apitest.Equal(t, "clear", os.RemoveAll(home), nil)
			runIn(t, binaries, nil, released, "init", dir, "--lang", language, "--from", "released")

			output := runIn(t, dir, env, "sh", "-ec", upgradeSteps(t))
			apitest.Contains(t, "its test", output, "ok  \texample.com/my-agent/agents")
		})
	}

	// The rest is the same in both languages. Only this release has the route of runs.
	runIn(t, dir, nil, "go", "build", "-o", "dev", "./cmd/dev")
	dev := launch(t, command(t, dir+"/dev", nil), freePort(t))
	apitest.Equal(t, "answer", dev.Say(mine, "Note that it rains").Answer(), "I saved that.")
	dev.Do("GET", "/apps/my-agent/users/u1/runs", "").OK()

	tofu := initTofu(t, dir+"/terraform")
	tofu("validate")
}
