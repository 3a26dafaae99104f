package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// testScanBounds compares seeded scans with a sort and a filter. The names are
// ones that a collation other than by bytes would misplace.
func (db rawDB) testScanBounds() {
	ids := []string{"A", "B", "Z", "a", "a%", "a%2F", "a-", "a-b", "a.", "a.b", "a0", "a10", "a9", "aA", "a_", "aa", "b", "z"}
	bounds := append([]string{"", " ", ".", "..", "0", "__x__", "a\x00", "a ", "a/", "a/b", "a~", "a.~", "~", "\x7f"}, ids...)
	random := rand.New(rand.NewPCG(1, 2))
	writes := []backend.Write{rawPut("unindexed", "x")}
	ranks, dues := random.Perm(len(ids)), random.Perm(len(ids))
	for i, id := range ids {
		write := rawPut(id, "data of "+id)
		write.Rank, write.Due = ids[ranks[i]], ids[dues[i]]
		writes = append(writes, write)
	}
	var stored []backend.Record
	for i, version := range db.commit(writes...) {
		stored = append(stored, recordFrom(writes[i], version))
	}

	for i, bound := range bounds {
		var query backend.Query
		for _, order := range []backend.Order{backend.ByID, backend.ByRank, backend.ByDue} {
			from, to := bound, bounds[random.IntN(len(bounds))]
			if i%4 != 0 { // the rest may be backwards, and so empty
				from, to = min(from, to), max(from, to)
			}
			query.Scans = append(query.Scans, backend.Scan{
				Order: order, Partition: rawPartition, From: from, To: to,
				Limit: 1 + random.IntN(len(ids)), KeysOnly: random.IntN(4) == 0, MayLead: random.IntN(4) == 0,
			})
		}
		for n, got := range db.load(query).Scans {
			scan := query.Scans[n]
			db.expect(fmt.Sprintf("%#v", scan), promised(scan, got), promised(scan, scanSlice(stored, scan))...)
		}
	}
}

func scanSlice(records []backend.Record, scan backend.Scan) []backend.Record {
	records = slices.DeleteFunc(slices.Clone(records), func(r backend.Record) bool {
		position := record.Position(r, scan.Order)
		return position == "" || position < scan.From || position >= scan.To
	})
	slices.SortFunc(records, func(a, b backend.Record) int {
		return strings.Compare(record.Position(a, scan.Order), record.Position(b, scan.Order))
	})
	return records[:min(len(records), scan.Limit)]
}

// promised drops the fields that the scan lets a backend leave out.
func promised(scan backend.Scan, records []backend.Record) []backend.Record {
	if scan.KeysOnly {
		for i, record := range records {
			records[i] = backend.Record{Key: record.Key, Version: record.Version}
		}
	}
	return records
}

func (db rawDB) testScansFollowWrites() {
	expectIndexed := func(what string, want ...backend.Record) {
		db.Helper()
		for _, order := range []backend.Order{backend.ByRank, backend.ByDue} {
			db.expect(what, db.scan(backend.Scan{Order: order, Partition: rawPartition, To: "~", Limit: 9}), want...)
		}
	}
	place := func(id, position string) backend.Record {
		write := rawPut(id, "x")
		write.Rank, write.Due = position, position
		return recordFrom(write, db.commit(write)[0])
	}
	a, b := place("a", "1"), place("b", "2")
	expectIndexed("at first", a, b)
	a = place("a", "3")
	expectIndexed("after a move", b, a)
	b = place("b", "")
	expectIndexed("after a position is cleared", a)
	db.commit(backend.Write{Op: backend.Delete, Key: a.Key, If: a.Version})
	expectIndexed("after a delete")
	db.expect("by id after a delete", db.scan(backend.Scan{Partition: rawPartition, To: "~", Limit: 9}), b)
}
