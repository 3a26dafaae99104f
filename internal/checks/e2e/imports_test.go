package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hearth/hearth/"

func TestImportsPointOneWay(t *testing.T) {
	clients := []string{
		"cloud.google.com/go/firestore", "cloud.google.com/go/pubsub", "cloud.google.com/go/aiplatform",
		"modernc.org", "github.com/jackc", "github.com/go-sql-driver", "github.com/openai",
	}
	testOnly := []string{module + "emulator", module + "examples", "github.com/testcontainers"}
	above := func(layers ...string) []string {
		for i := range layers {
			layers[i] = module + layers[i]
		}
		return slices.Concat(layers, clients, testOnly)
	}
	for pkg, banned := range map[string][]string{
		"sessionstore":      above("memorybank", "agent", "functions", "server"),
		"memorybank":        above("agent", "functions", "server"),
		"agent":             above("functions", "server"),
		"functions":         above("server"),
		"server":            above("server/function"),
		"server/function":   above(),
		"cmd/hearth-server": testOnly,
		".":                 testOnly,
	} {
		cmd := exec.Command("go", "list", "-deps", "./"+pkg)
		cmd.Dir = root
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("go list %s: %v", pkg, err)
		}
		for dependency := range strings.FieldsSeq(string(output)) {
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
				t.Errorf("%s links %s", pkg, dependency)
			}
		}
	}
}
