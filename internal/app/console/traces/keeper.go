// Package traces keeps what the console shows of each turn: its timings, its requests to models and its tokens.
//
// A trace is whole in RAM, and is also written to a file as it grows, less whatever could hold a temp: value.
package traces

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/internal/base/observe"
)

// The oldest traces are dropped past either bound, from RAM and from the directory alike.
const (
	maxTraces = 500
	maxBytes  = 64 << 20
)

// A Keeper holds the traces of one server. It is safe for concurrent use.
type Keeper struct {
	mu sync.Mutex
	// inRAM has the traces that have begun, oldest first, and bytes is their size.
	inRAM []*trace
	bytes int
	files files
}

// NewKeeper returns a Keeper whose traces last in dir, or only in RAM if that is empty.
func NewKeeper(dir string, logger *slog.Logger) *Keeper {
	return &Keeper{files: files{dir: dir, logger: logger}}
}

// NewWatcher returns what traces one attempt at a turn.
func (k *Keeper) NewWatcher() observe.Watcher { return &trace{keeper: k, start: time.Now()} }

// begin starts to keep a trace. One that never begins, as that of a replay, is not kept.
func (k *Keeper) begin(t *trace, began observe.Began) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.name != "" {
		return // This is a turn within the trace's own.
	}
	t.name = newName(began, time.Now())
	k.inRAM = append(k.inRAM, t)
	k.files.create(t.name)
	earlier := t.entries
	t.entries = nil
	for _, e := range earlier {
		k.keep(t, e)
	}
	k.dropOldest()
}

func (k *Keeper) add(t *trace, e entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.name == "" {
		t.entries = append(t.entries, e)
		return
	}
	k.keep(t, e)
	k.dropOldest()
}

// keep puts an entry in RAM and in the trace's file, as far as each still has the trace.
func (k *Keeper) keep(t *trace, e entry) {
	if stored, ok := t.storable(e); ok {
		k.files.append(t.name, stored)
	}
	if t.dropped {
		return
	}
	t.entries = append(t.entries, e)
	t.bytes += e.size()
	k.bytes += e.size()
}

func (k *Keeper) dropOldest() {
	for len(k.inRAM) > maxTraces || k.bytes > maxBytes {
		k.drop(k.inRAM[0])
	}
}

func (k *Keeper) drop(t *trace) {
	k.inRAM = slices.DeleteFunc(k.inRAM, func(other *trace) bool { return other == t })
	k.bytes -= t.bytes
	t.dropped = true
	t.entries = nil
}

// Find reports on all the attempts at an invocation. The report is empty if none is kept.
func (k *Keeper) Find(invocation string) Report {
	k.mu.Lock()
	defer k.mu.Unlock()
	attempts := map[name][]entry{}
	for _, t := range k.inRAM {
		if t.name.isOfTurn(invocation) {
			attempts[t.name] = t.entries
		}
	}
	for _, stored := range k.files.names() {
		if stored.isOfTurn(invocation) && attempts[stored] == nil {
			attempts[stored] = k.files.read(stored)
		}
	}
	var report Report
	for _, attempt := range slices.Sorted(maps.Keys(attempts)) {
		report.addAttempt(attempts[attempt])
	}
	return report
}

// Delete removes the traces of a session or, if session is empty, of all the user's. A turn that still runs adds no more.
func (k *Keeper) Delete(app, user, session string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range slices.Clone(k.inRAM) {
		if t.name.isOf(app, user, session) {
			k.drop(t)
		}
	}
	for _, stored := range k.files.names() {
		if stored.isOf(app, user, session) {
			k.files.remove(stored)
		}
	}
}
