// Package memstore is a session store backend that lives in one process's memory.
//
// It refuses whatever the backend contract forbids, so that code which works on
// it also works on a real database.
package memstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/google/btree"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// The backend is a map of records, with an index for scans, which is at the end of this file.
// validate.go has the checks of the contract.

// Backend implements [backend.Backend].
type Backend struct {
	mu      sync.RWMutex
	records map[backend.Key]backend.Record
	index   index
	// version counts the commits. Each record that a commit changes gets the commit's number as its version.
	version backend.Version
}

// New returns an empty backend.
func New() *Backend {
	return &Backend{records: map[backend.Key]backend.Record{}, index: newIndex()}
}

// Load implements [backend.Backend].
func (b *Backend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	if err := ctx.Err(); err != nil {
		return backend.Result{}, err
	}
	if err := validateQuery(query); err != nil {
		return backend.Result{}, fmt.Errorf("memstore: %w", err)
	}
	result := backend.Result{
		Records: make([]backend.Record, len(query.Keys)),
		Scans:   make([][]backend.Record, len(query.Scans)),

		OneInstant: true,
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i, key := range query.Keys {
		result.Records[i] = b.copyOf(key)
	}
	for i, scan := range query.Scans {
		result.Scans[i] = b.scan(scan)
	}
	return result, nil
}

func (b *Backend) scan(scan backend.Scan) []backend.Record {
	var found []backend.Record
	size := 0
	for _, key := range b.index.scan(scan) {
		record := backend.Record{Key: key, Version: b.records[key].Version, Rank: b.records[key].Rank}
		if !scan.KeysOnly {
			record = b.copyOf(key)
		}
		found = append(found, record)
		size += len(record.Data)
		if scan.Enough(size) {
			break
		}
	}
	return found
}

// copyOf returns a record that shares no memory with the stored one.
func (b *Backend) copyOf(key backend.Key) backend.Record {
	record := b.records[key]
	record.Key = key
	record.Data = bytes.Clone(record.Data)
	record.Counters = maps.Clone(record.Counters)
	return record
}

// Commit implements [backend.Backend].
func (b *Backend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := validateCommit(writes); err != nil {
		return nil, fmt.Errorf("memstore: %w", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()

	// Work out every new record before storing any, so that a commit that fails changes nothing.
	next := make([]backend.Record, len(writes))
	for i, write := range writes {
		old := b.records[write.Key]
		if write.If != backend.Any && write.If != old.Version {
			return nil, backend.ErrConflict
		}
		next[i] = apply(old, write, b.version+1)
		if err := validateRecord(next[i]); err != nil {
			return nil, fmt.Errorf("memstore: record %q: %w", write.Key.ID, err)
		}
	}

	b.version++
	versions := make([]backend.Version, len(writes))
	for i, write := range writes {
		b.replace(write.Key, next[i])
		versions[i] = next[i].Version
		if write.Op == backend.Check {
			versions[i] = write.If // As in Firestore, a Check on Any does not reveal the version.
		}
	}
	return versions, nil
}

// CountsOnCondition implements [backend.ConditionalCounter].
func (b *Backend) CountsOnCondition() {}

// replace stores a record, or deletes it if its version is Absent, and updates the index.
func (b *Backend) replace(key backend.Key, record backend.Record) {
	old := b.records[key]
	if old.Version == record.Version {
		return
	}
	if old.Version != backend.Absent {
		b.index.remove(old)
		delete(b.records, key)
	}
	if record.Version != backend.Absent {
		b.index.add(record)
		b.records[key] = record
	}
}

// Close does nothing, so several stores may share one Backend.
func (b *Backend) Close() error { return nil }

// apply returns the record that old becomes after the write. As in Firestore, a write
// that changes nothing keeps the old version.
func apply(old backend.Record, write backend.Write, version backend.Version) backend.Record {
	next := old
	switch write.Op {
	case backend.Check:
		return old
	case backend.Delete:
		return backend.Record{}
	case backend.Put:
		next.Data = append([]byte(nil), write.Data...)
		next.Rank = write.Rank
		next.Due = write.Due
	case backend.Count:
		next.Counters = record.Count(old.Counters, write)
	}
	if old.Version == backend.Absent || !sameContent(old, next) {
		next.Key = write.Key
		next.Version = version
	}
	return next
}

func sameContent(a, b backend.Record) bool {
	return bytes.Equal(a.Data, b.Data) && a.Rank == b.Rank && a.Due == b.Due && maps.Equal(a.Counters, b.Counters)
}

// An index holds every order in one tree, so a scan costs only what it returns.
type index struct {
	tree *btree.BTreeG[entry]
}

// An entry is a record's place in one order.
type entry struct {
	order    backend.Order
	scope    backend.Partition // empty in the order that spans partitions
	position string
	key      backend.Key
}

func newIndex() index {
	const degree = 16
	less := func(a, b entry) bool { return compareEntries(a, b) < 0 }
	return index{tree: btree.NewG(degree, less)}
}

func compareEntries(a, b entry) int {
	return cmp.Or(
		cmp.Compare(a.order, b.order),
		comparePartitions(a.scope, b.scope),
		cmp.Compare(a.position, b.position),
		comparePartitions(a.key.Partition, b.key.Partition),
		cmp.Compare(a.key.ID, b.key.ID),
	)
}

func comparePartitions(a, b backend.Partition) int {
	return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.User, b.User))
}

// entriesOf returns an entry for each order that the record is in.
func entriesOf(record backend.Record) []entry {
	key := record.Key
	entries := []entry{{order: backend.ByID, scope: key.Partition, position: key.ID, key: key}}
	if record.Rank != "" {
		entries = append(entries, entry{order: backend.ByRank, scope: key.Partition, position: record.Rank, key: key})
	}
	if record.Due != "" {
		entries = append(entries, entry{order: backend.ByDue, position: record.Due, key: key})
	}
	return entries
}

func (x index) add(record backend.Record) {
	for _, e := range entriesOf(record) {
		x.tree.ReplaceOrInsert(e)
	}
}

func (x index) remove(record backend.Record) {
	for _, e := range entriesOf(record) {
		x.tree.Delete(e)
	}
}

func (x index) scan(scan backend.Scan) []backend.Key {
	if scan.Order == backend.ByDue {
		scan.Partition = backend.Partition{}
	}
	from := entry{order: scan.Order, scope: scan.Partition, position: scan.From}
	to := entry{order: scan.Order, scope: scan.Partition, position: scan.To}
	var keys []backend.Key
	x.tree.AscendRange(from, to, func(e entry) bool {
		keys = append(keys, e.key)
		return len(keys) < scan.Limit
	})
	return keys
}
