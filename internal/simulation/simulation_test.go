package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	diff "github.com/google/go-cmp/cmp"

	"github.com/hearth/hearth/internal/retry"
	"github.com/hearth/hearth/internal/teststores"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var (
	seedCount = flag.Int("seeds", 0, "run this many seeds, and not each test's own few")
	onlySeed  = flag.Int("seed", 0, "run this seed alone, and log its trace")
)

func TestMain(m *testing.M) {
	retry.Jitter = 0
	os.Exit(m.Run())
}

func TestInMemory(t *testing.T) {
	struck := simulate(t, 100, func(*testing.T) backend.Backend { return memstore.New() })
	if t.Failed() || *onlySeed != 0 || *seedCount != 0 {
		return
	}
	for at, own := range faultsAt {
		for _, f := range slices.Concat(own, processFaults) {
			if struck[strike{at, f}] == 0 {
				t.Errorf("no seed had the fault %q %s", f, at)
			}
		}
	}
}

func TestOnOtherStores(t *testing.T) {
	for _, kind := range teststores.All[1:] {
		t.Run(kind.Name, func(t *testing.T) { simulate(t, 1, kind.Open) })
	}
}

func TestSeedAloneDecidesARun(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed int) {
		first, second := runSeed(t, seed, memstore.New()), runSeed(t, seed, memstore.New())
		if changes := diff.Diff(first.trace, second.trace); changes != "" {
			t.Errorf("two runs differ:\n%s", changes)
		}
	})
}

// simulate runs each seed on an empty backend, and returns how often each fault struck.
func simulate(t *testing.T, seeds int, open func(*testing.T) backend.Backend) map[strike]int {
	struck, turns, faults := map[strike]int{}, 0, 0
	eachSeed(t, seeds, func(t *testing.T, seed int) {
		w := runSeed(t, seed, open(t))
		for s, n := range w.struck {
			struck[s] += n
			faults += n
		}
		turns += w.turns
	})
	t.Logf("%d turns, %d faults", turns, faults)
	return struck
}

// eachSeed stops at the first seed that fails.
func eachSeed(t *testing.T, seeds int, test func(*testing.T, int)) {
	first, last, name := cmp.Or(*onlySeed, 1), cmp.Or(*onlySeed, *seedCount, seeds), t.Name()
	for seed := first; seed <= last && !t.Failed(); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("seed %d failed. Repeat it with: go test ./internal/simulation -run '^%s$' -seed %d", seed, name, seed)
				}
			})
			test(t, seed)
		})
	}
}

// runSeed also fails if a goroutine is left, as any synctest bubble does.
func runSeed(t *testing.T, seed int, b backend.Backend) (w *world) {
	database := newDatabase(t, b)
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed, database)
		defer func() {
			if slices.Sort(w.trace); *onlySeed != 0 {
				t.Log("\n" + strings.Join(w.trace, "\n"))
			}
		}()
		w.runClients()
		w.check()
	})
	return w
}
