package style

import (
	"slices"
	"strings"
	"testing"
)

// floors lists the module's directories from the bottom up. A package may import from its own floor
// and from those below. It stands on the floor of the longest path that it lies under.
// docs/architecture.md explains the floors.
var floors = [][]string{
	{"internal/base"},
	{"sessionstore/backend"},
	{"internal/core", "internal/provider"},
	{"sessionstore", "internal/core/enduser", "internal/core/tap", "internal/provider/modelrules"},
	{"memorybank"},
	{"agent", "memorybank/embed", "internal/core/agentcheck", "internal/provider/openaichat", "internal/provider/embedders"},
	{"runs"},
	{"functions"},
	{"server"},
	{"emulator", "examples", "terraform"},
	{"internal/app", "devserver", "evaltest", "cmd", "."},
	{"internal/testkit"},
	{"internal/checks", "internal/compat"},
}

// floorOf returns the number of a package's floor, or -1 if it has none.
func floorOf(pkg string) int {
	floor := -1
	longest := 0
	for number, dirs := range floors {
		for _, dir := range dirs {
			if isUnder(pkg, dir) && len(dir) > longest {
				floor = number
				longest = len(dir)
			}
		}
	}
	return floor
}

func isUnder(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// inModule gives an import path as a directory of this module, if it is one.
func inModule(importPath string) (dir string, ok bool) {
	if importPath == module {
		return ".", true
	}
	return strings.CutPrefix(importPath, module+"/")
}

func TestNoPackageImportsAHigherFloor(t *testing.T) {
	for _, listed := range goList(t, "-f", `{{.ImportPath}}{{range .Imports}}{{"\t"}}{{.}}{{end}}`, "./...") {
		pkg, _ := inModule(listed[0])
		if floorOf(pkg) < 0 {
			t.Errorf("%s is on no floor; add it to one here and in docs/architecture.md", pkg)
			continue
		}
		for _, importPath := range listed[1:] {
			imported, ok := inModule(importPath)
			if ok && floorOf(imported) > floorOf(pkg) {
				t.Errorf("%s imports %s, which is on a higher floor", pkg, imported)
			}
		}
	}
}

// Each of these packages describes the whole of Vertex AI, of which Hearth makes a few calls.
// One would add most of a CPU-minute to a first build, so only tests may import them.
func TestNoProgramLinksTheSDKOfVertexAI(t *testing.T) {
	largest := []string{
		"cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb",
		"cloud.google.com/go/aiplatform/apiv1/aiplatformpb",
	}
	for _, listed := range goList(t, "-deps", "-f", `{{.ImportPath}}{{range .Imports}}{{"\t"}}{{.}}{{end}}`, "./...") {
		for _, imported := range listed[1:] {
			if slices.Contains(largest, imported) {
				t.Errorf("%s imports %s", listed[0], imported)
			}
		}
	}
}

// OpenAI's SDK would be a quarter of a first build, and a quarter of the binary. Only a user's own program may need it.
func TestHearthsOwnProgramsDoNotLinkTheSDKOfOpenAI(t *testing.T) {
	for _, listed := range goList(t, "-deps", "-f", `{{.ImportPath}}{{range .Imports}}{{"\t"}}{{.}}{{end}}`, ".", "./cmd/...", "./devserver") {
		if slices.Contains(listed[1:], "github.com/openai/openai-go/v3") {
			t.Errorf("%s imports the SDK", listed[0])
		}
	}
}

// A program pays at each cold start for all that it links, so the core leaves the choice of clients to it.
func TestImportsPointOneWay(t *testing.T) {
	clients := []string{
		"cloud.google.com/go/firestore", "cloud.google.com/go/pubsub", "cloud.google.com/go/aiplatform",
		"cloud.google.com/go/cloudtasks", module + "/internal/provider/vertexpb",
		"modernc.org", "github.com/jackc", "github.com/go-sql-driver", "github.com/openai",
	}
	testOnly := []string{module + "/emulator", module + "/examples", "github.com/testcontainers"}
	above := func(layers ...string) []string {
		for i := range layers {
			layers[i] = module + "/" + layers[i]
		}
		return slices.Concat(layers, clients, testOnly)
	}
	for pkg, banned := range map[string][]string{
		"internal/base/...": above(),
		"internal/core/...": above(),
		"sessionstore":      above("memorybank", "agent", "functions", "server"),
		"memorybank":        above("agent", "functions", "server"),
		"agent":             above("runs", "functions", "server"),
		"runs":              above("functions", "server"),
		"functions":         above("server"),
		"server":            above("server/function"),
		"server/function":   above(),
		"cmd/hearth-server": testOnly,
		".":                 testOnly,
	} {
		for _, listed := range goList(t, "-deps", "./"+pkg) {
			dependency := listed[0]
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
				t.Errorf("%s links %s", pkg, dependency)
			}
		}
	}
}
