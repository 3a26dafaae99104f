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

var buildMutants = flag.Bool("mutants", false, "build the simulation without each safeguard in turn, and expect it to fail")

// A mutant takes one safeguard out of the product, by adding text after an anchor.
type mutant struct {
	// file is relative to package sessionstore.
	name, file, anchor, addition string
	// breaks matches the violations that show that the safeguard was missed.
	breaks string
}

var turnMutants = []mutant{
	{"fencing", "lease.go", "func (t *Turn) checkLease(h head) error {", "return nil;", oneAtATime + "|" + repeatsNothing},
	{"lost-reply detection", "update.go", "slices.Backward(u.unconfirmed", "[:0]", repeatsNothing},
	{"a guess's check of the receipt", "guess.go", "if w.Key == c.options.receipt", " && false", repeatsNothing},
	{"shared state beside a guess", "guess.go", "if c.userChanged", " || true", neverStale},
	{"reading again after a torn read", "guess.go", "if wasRefused && read.OneInstant", " || wasRefused && len(read.Scans) > 0", neverStale + "|no fault explains"},
	{"a kept state's digest", "apart.go", "if kept != nil && kept.Digest == snap.head.Apart.Digest", " || kept != nil", losesNoUpdate},
	{"call closing", "calls.go", "closeCalls(match func(openCall) bool) error {", "return nil;", poisonsNothing},
	{"approvals after a rewind", "calls.go", "rewindClientWait(seq int64) error {", "return nil;", approvalsHold + ".* was refused"},
	{"the mark of a started call", "calls.go", "Unstarted(questionID string) bool {", "return false;", approvalsHold + ".* as interrupted"},
	{"progress reports", "calls.go", "staysOpenAfter(result *genai.FunctionResponse) bool {", "return false;", approvalsHold},
	{"results before a cancel", "lease.go", "runsSeveralCalls() bool {", "return false;", poisonsNothing + ".* had returned"},
	{"saving after an undo", "save.go", "(spanFromTo(1, sv.origin.To))", ".without(spanFromTo(1, state.ledger.Mark))", reachesMemory + ".* (once rewound|inherited) event"},
	{"the fence on the bank", "../internal/core/record/fence.go", "holds func(backend.Record) error) context.Context {", "return ctx;", staysTheirs + ": after the erase|" + reachesMemory + ".* removed the memory"},
	{"saving what a fork inherits", "fork.go", "c.head.Inherits = ", "false && ", reachesMemory + ".* inherited event"},
	{"dropping usage that is in doubt", "usage_meter.go", "len(u.placed) > 0 || u.inDoubt", " && false", countedOnce + ".* more than the model reported"},
	{"usage in its event's commit", "update.go", "c.charge.underBudget = u.charge.underBudget\n\tif len(c.placed) > 0", " && false", countedOnce + ".* less than its replies"},
	{"storing usage that no event carries", "usage_meter.go", "StoreUsage(ctx context.Context) error {", "return nil;", countedOnce + ".* charged only"},
	{"counting a turn once", "usage_meter.go", "c.head.Turn.Uncounted = false", " || true", countedOnce + ".* were counted"},
	{"moving a listing as a turn ends", "update.go", "return before.Turn.running()", " && false", listsAgree + ".* out of order"},
	{"closing a question's place in the queue", "approval_queue.go", "question.ID); !stays", " && false", listsAgree + ".* has places for"},
}

var runMutants = []mutant{
	{"the start of a run in its message's commit", "run_turn.go", "start(run *runRecord) error {", "return nil;", repeatsNothing + ".* stored twice"},
	{"the second look before a run starts", "run_turn.go", "first, _ := book.agenda.first()", ";if true { return run, nil }", repeatsNothing + ".* stored twice|" + staysCancelled + ".* started when"},
	{"a run's receipt", "run_add.go", "if r.Version == backend.Absent {\n\t\treturn nil, ErrNoRun\n\t}", ";if true { return nil, ErrNoRun }", repeatsNothing + ".* accepted twice"},
	{"a run's time", "run_work.go", "!first.LookAt.After(book.c.now", ".Add(10*time.Second)", onTime + ".* before its time"},
	{"the order of runs due at once", "run_add.go", "if run.AtOnce && earlier.AtOnce", " && false", onTime + ".* ahead of"},
	{"skipping missed cron times", "run_turn.go", "nextCronTime(laterOf(dueAt, b.c.now", ".Add(-time.Hour)", onTime + ".* its next time"},
	{"ending a cron run's last wait", "run_turn.go", "if !last.isPaused(c.head)", " || true", oneAtATime + ".* could still carry on"},
	{"the limit on tries", "run_work.go", "run.Turn.Failures+1 < maxTries", "+1", repeatsNothing + ".* tried 6 times"},
	{"stopping a cancelled run's work", "run_cancel.go", "stopWork(c *change) error {", "return nil;", staysCancelled + ".* went on"},
	{"cancelling runs on a rewind", "run_cancel.go", "cancelRewoundRuns() error {", "return nil;", staysCancelled + ".* was rewound"},
	{"a tool's runs in its result's commit", "run_turn.go", "applyRunChanges(changes []RunChange) error {", "return nil;", getsDone + ".* without its run"},
	{"the wake of the next run", "run_book.go", "wakeForNext() {", "return;", getsDone + ".* still .*work"},
	{"keeping a delivery that failed", "delivery.go", "if sendErr == nil", " || true", isDelivered + ".* never got"},
	{"news of approvals", "delivery.go", "announceApprovals(drafts []*draft) error {", "return nil;", isDelivered + ".* never got approval"},
}

// mutantSeeds is the most that a mutant gets. The run stops at the first that fails.
const mutantSeeds = "2000"

var failedSeed = regexp.MustCompile(`seed \d+ failed`)

// Without -mutants, this only checks that each mutant still fits the source.
func TestMutantsAreFound(t *testing.T) {
	findMutants(t, "TestInMemory", turnMutants)
	findMutants(t, "TestRuns", runMutants)
}

func findMutants(t *testing.T, test string, mutants []mutant) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			if !*buildMutants {
				return
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", ".",
				"-run", "^"+test+"$", "-tags", "memoryonly", "-seeds", mutantSeeds).CombinedOutput()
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
