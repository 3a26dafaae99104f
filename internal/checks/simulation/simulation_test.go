package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"github.com/hearth/hearth/internal/base/retry"
	"github.com/hearth/hearth/internal/testkit/teststores"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var (
	seedCount = flag.Int("seeds", 0, "run this many seeds, and not each test's own few")
	firstSeed = flag.Int("from", 1, "begin with this seed")
	onlySeed  = flag.Int("seed", 0, "run this seed alone, and log its trace")
	keepGoing = flag.Bool("keep-going", false, "go on after a seed has failed")
)

func TestMain(m *testing.M) {
	retry.Jitter = 0
	// A seed makes much garbage and keeps little, so by default the collector would hardly rest.
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

// A suite is the themes that seeds draw from, and what its usual few seeds must reach.
type suite struct {
	name       string
	themes     []theme
	boundaries []boundary
	verbs      []verb
	milestones []milestone
}

var (
	turnSuite = suite{"turns", turnThemes, turnBoundaries, verbs, milestones}
	runSuite  = suite{"runs", runThemes, runBoundaries, runVerbs, runMilestones}
)

func TestInMemory(t *testing.T) { simulateInMemory(t, turnSuite, 200) }

func TestRuns(t *testing.T) { simulateInMemory(t, runSuite, 150) }

func simulateInMemory(t *testing.T, s suite, seeds int) {
	total := simulate(t, s, seeds, func(*testing.T) backend.Backend { return memstore.New() })
	if t.Failed() || *onlySeed != 0 || *seedCount != 0 {
		return
	}
	for _, gap := range total.gaps(s) {
		t.Errorf("no seed had %s", gap)
	}
}

func TestOnOtherStores(t *testing.T) {
	for _, kind := range teststores.All[1:] {
		t.Run(kind.Name, func(t *testing.T) {
			eachSuite(t, func(t *testing.T, s suite) {
				simulate(t, s, 2, func(t *testing.T) backend.Backend { return newDatabase(t, kind.Open(t)) })
			})
		})
	}
}

func TestSeedAloneDecidesARun(t *testing.T) {
	eachSuite(t, compareTwoRuns)
}

func compareTwoRuns(t *testing.T, s suite) {
	eachSeed(t, 15, func(t *testing.T, seed int) {
		first, second := runSeed(t, s, seed, memstore.New(), true), runSeed(t, s, seed, memstore.New(), true)
		for i := range min(len(first.trace), len(second.trace)) {
			if first.trace[i] != second.trace[i] {
				t.Fatalf("two runs part ways:\n%s\n%s", first.trace[i], second.trace[i])
			}
		}
		if len(first.trace) != len(second.trace) {
			t.Errorf("one run has %d steps and the other %d", len(first.trace), len(second.trace))
		}
	})
}

func eachSuite(t *testing.T, test func(*testing.T, suite)) {
	for _, s := range []suite{turnSuite, runSuite} {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

// simulate runs each seed on an empty backend.
func simulate(t *testing.T, s suite, seeds int, open func(*testing.T) backend.Backend) tally {
	total := newTally()
	eachSeed(t, seeds, func(t *testing.T, seed int) {
		total.add(runSeed(t, s, seed, open(t), *onlySeed != 0).tally)
	})
	t.Log(total.report(s))
	return total
}

// eachSeed stops at the first seed that fails.
func eachSeed(t *testing.T, seeds int, test func(*testing.T, int)) {
	first, count, name := *firstSeed, cmp.Or(*seedCount, seeds), t.Name()
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	for seed := first; seed < first+count && (!t.Failed() || *keepGoing); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("seed %d failed. Repeat it with: go test ./internal/checks/simulation -run '^%s$' -seed %d", seed, name, seed)
				}
			})
			test(t, seed)
		})
	}
}

// runSeed also fails if a goroutine is left, as any synctest bubble does.
func runSeed(t *testing.T, s suite, seed int, database backend.Backend, tracing bool) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		// Records that are named by an incarnation are scanned in its order, so those must be the seed's too.
		cryptotest.SetGlobalRandom(t, uint64(seed))
		w = newWorld(t, seed, s.themes, database, tracing)
		defer func() {
			slices.Sort(w.trace)
			if *onlySeed != 0 {
				t.Log("\n" + strings.Join(w.trace, "\n"))
			}
		}()
		w.runClients()
		w.calmDown()
		w.tidyUp()
		w.check()
	})
	return w
}
