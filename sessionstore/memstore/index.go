package memstore

import (
	"cmp"

	"github.com/google/btree"

	"github.com/hearth/hearth/sessionstore/backend"
)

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
	return index{btree.NewG(degree, func(a, b entry) bool {
		return cmp.Or(
			cmp.Compare(a.order, b.order),
			comparePartitions(a.scope, b.scope),
			cmp.Compare(a.position, b.position),
			comparePartitions(a.key.Partition, b.key.Partition),
			cmp.Compare(a.key.ID, b.key.ID),
		) < 0
	})}
}

func comparePartitions(a, b backend.Partition) int {
	return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.User, b.User))
}

func entriesOf(record backend.Record) []entry {
	key := record.Key
	entries := []entry{{backend.ByID, key.Partition, key.ID, key}}
	if record.Rank != "" {
		entries = append(entries, entry{backend.ByRank, key.Partition, record.Rank, key})
	}
	if record.Due != "" {
		entries = append(entries, entry{backend.ByDue, backend.Partition{}, record.Due, key})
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
