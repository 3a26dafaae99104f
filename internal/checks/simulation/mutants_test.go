package simulation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the simulation without each safeguard in turn, and expect it to fail")

// A mutant takes one safeguard out of the product, by adding text after an anchor.
type mutant struct {
	// file is relative to package sessionstore.
	name, file, anchor, addition string
	// breaks matches the violations that show that the safeguard was missed.
	breaks string
}

var mutants = []mutant{
	{"fencing", "lease.go", "func (t *Turn) checkLease(h head) error {", "return nil;", oneAtATime + "|" + repeatsNothing},
	{"lost-reply detection", "update.go", "slices.Backward(u.unconfirmed", "[:0]", repeatsNothing},
	{"call closing", "calls.go", "closeCalls(match func(openCall) bool) error {", "return nil;", poisonsNothing},
	{"approvals after a rewind", "calls.go", "rewindClientWait(seq int64) error {", "return nil;", approvalsHold + ".* was refused"},
	{"the mark of a started call", "calls.go", "Unstarted(questionID string) bool {", "return false;", approvalsHold + ".* as interrupted"},
	{"progress reports", "calls.go", "staysOpenAfter(result *genai.FunctionResponse) bool {", "return false;", approvalsHold},
	{"results before a cancel", "lease.go", "runsSeveralCalls() bool {", "return false;", poisonsNothing + ".* had returned"},
	{"saving after an undo", "save.go", "(spanFromTo(1, sv.origin.To))", ".without(spanFromTo(1, state.ledger.Mark))", reachesMemory + ".* once rewound event"},
	{"the fence on the bank", "../internal/core/record/fence.go", "holds func(backend.Record) error) context.Context {", "return ctx;", staysTheirs + ": after the erase|" + reachesMemory + ".* removed the memory"},
	{"saving what a fork inherits", "fork.go", "c.head.Inherits = ", "false && ", reachesMemory + ".* inherited event"},
}

// mutantSeeds is the most that a mutant gets. The run stops at the first that fails.
const mutantSeeds = "2000"

var failedSeed = regexp.MustCompile(`seed \d+ failed`)

// Without -mutants, this only checks that each mutant still fits the source.
func TestMutantsAreFound(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			if !*runMutants {
				return
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", ".",
				"-run", "^TestInMemory$", "-tags", "memoryonly", "-seeds", mutantSeeds).CombinedOutput()
			seed, violation := failedSeed.Find(output), regexp.MustCompile(`(`+m.breaks+`).*`).Find(output)
			if err == nil || seed == nil || violation == nil {
				t.Fatalf("the simulation did not find it (%v):\n%s", err, output)
			}
			t.Logf("%s: %s", seed, violation)
		})
	}
}

// overlay writes the changed file, and returns the path to give to go test -overlay.
func (m mutant) overlay(t *testing.T) string {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs(filepath.Join("..", "..", "..", "sessionstore", m.file))
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), m.anchor); n != 1 {
		t.Fatalf("%s has %q %d times, and the mutant needs it once", m.file, m.anchor, n)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(changed, []byte(strings.Replace(string(source), m.anchor, m.anchor+m.addition, 1)), 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	must(err)
	must(os.WriteFile(overlay, replacements, 0o600))
	return overlay
}
