package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/hearth/hearth/sessionstore/backend"
)

// testBackend checks the contract of package backend. Each call of open must
// return an empty database.
func testBackend(t *testing.T, open func(*testing.T) backend.Backend) {
	for _, test := range []struct {
		name string
		run  func(rawDB)
	}{
		{"PutAndLoad", rawDB.testPutAndLoad},
		{"Versions", rawDB.testVersions},
		{"Conditions", rawDB.testConditions},
		{"Counters", rawDB.testCounters},
		{"ConditionalCounts", rawDB.testConditionalCounts},
		{"Partitions", rawDB.testPartitions},
		{"Largest", rawDB.testLargest},
		{"NoSharedMemory", rawDB.testNoSharedMemory},
		{"Cancelled", rawDB.testCancelled},
		{"ScanBounds", rawDB.testScanBounds},
		{"ScansFollowWrites", rawDB.testScansFollowWrites},
		{"RacingCreates", rawDB.testRacingCreates},
		{"RacingUpdates", rawDB.testRacingUpdates},
		{"RacingChecks", rawDB.testRacingChecks},
		{"Snapshot", rawDB.testSnapshot},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(rawDB{t, open(t)}) })
	}
}

// A rawDB is a backend whose errors end the test.
type rawDB struct {
	*testing.T
	backend backend.Backend
}

var rawPartition = backend.Partition{App: "app", User: "user"}

func rawKey(id string) backend.Key { return backend.Key{Partition: rawPartition, ID: id} }

func rawPut(id, data string) backend.Write {
	return backend.Write{Op: backend.Put, Key: rawKey(id), If: backend.Any, Data: []byte(data)}
}

func (db rawDB) commit(writes ...backend.Write) []backend.Version {
	db.Helper()
	versions, err := db.backend.Commit(db.Context(), writes)
	if err != nil || len(versions) != len(writes) {
		db.Fatalf("Commit of %d writes = %d versions, %v", len(writes), len(versions), err)
	}
	return versions
}

func (db rawDB) load(query backend.Query) backend.Result {
	db.Helper()
	result, err := db.backend.Load(db.Context(), query)
	if err != nil || len(result.Records) != len(query.Keys) || len(result.Scans) != len(query.Scans) {
		db.Fatalf("Load = %d records, %d scans, %v", len(result.Records), len(result.Scans), err)
	}
	return result
}

func (db rawDB) get(key backend.Key) backend.Record {
	db.Helper()
	return db.load(backend.Query{Keys: []backend.Key{key}}).Records[0]
}

func (db rawDB) scan(scan backend.Scan) []backend.Record {
	db.Helper()
	return db.load(backend.Query{Scans: []backend.Scan{scan}}).Scans[0]
}

func (db rawDB) expect(what string, got []backend.Record, want ...backend.Record) {
	db.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		db.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (db rawDB) expectStored(want backend.Record) {
	db.Helper()
	db.expect("stored record", []backend.Record{db.get(want.Key)}, want)
}

// recordFrom is what a Put stores.
func recordFrom(put backend.Write, version backend.Version) backend.Record {
	return backend.Record{Key: put.Key, Version: version, Data: put.Data, Rank: put.Rank, Due: put.Due}
}

func (db rawDB) testPutAndLoad() {
	db.commit()
	db.load(backend.Query{})
	full, empty := rawPut("a-_.%Z9", "\x00\xff binary"), rawPut("empty", "")
	full.Rank, full.Due = "rank", "due"
	versions := db.commit(full, empty)
	got := db.load(backend.Query{Keys: []backend.Key{empty.Key, rawKey("EMPTY"), full.Key, empty.Key}})
	db.expect("records in the order asked", got.Records,
		recordFrom(empty, versions[1]), backend.Record{Key: rawKey("EMPTY")}, recordFrom(full, versions[0]), recordFrom(empty, versions[1]))

	replacement := rawPut(full.Key.ID, "new")
	db.expectStored(recordFrom(replacement, db.commit(replacement)[0]))
}

func (db rawDB) testVersions() {
	used := map[backend.Version]bool{backend.Absent: true, backend.Any: true}
	for range 3 {
		for _, data := range []string{"x", "y", "x"} {
			version := db.commit(rawPut("a", data))[0]
			if used[version] {
				db.Fatalf("version %d is used again", version)
			}
			used[version] = true
		}
		db.commit(backend.Write{Op: backend.Delete, Key: rawKey("a"), If: backend.Any})
	}
	// A Put that changes nothing may keep the version, but must report it truly.
	db.commit(rawPut("a", "x"))
	db.expectStored(recordFrom(rawPut("a", "x"), db.commit(rawPut("a", "x"))[0]))
}

// testConditions tries each operation under each condition, on a record that
// exists and on one that was deleted, between two writes that must share its fate.
func (db rawDB) testConditions() {
	for opName, op := range map[string]backend.Op{"put": backend.Put, "delete": backend.Delete, "check": backend.Check} {
		for _, condition := range []string{"any", "absent", "stale", "latest"} {
			for _, exists := range []bool{true, false} {
				id := fmt.Sprintf("%s-if-%s-exists-%t", opName, condition, exists)
				stale, latest := db.commit(rawPut(id, "stale"))[0], db.commit(rawPut(id, "latest"))[0]
				want := recordFrom(rawPut(id, "latest"), latest)
				if !exists {
					db.commit(backend.Write{Op: backend.Delete, Key: rawKey(id), If: backend.Any})
					want = backend.Record{Key: rawKey(id)}
				}
				write := backend.Write{Op: op, Key: rawKey(id)}
				write.If = map[string]backend.Version{"any": backend.Any, "absent": backend.Absent, "stale": stale, "latest": latest}[condition]
				if op == backend.Put {
					write.Data = []byte("new")
				}
				db.tryCondition(write, want)
			}
		}
	}
}

func (db rawDB) tryCondition(write backend.Write, want backend.Record) {
	id := write.Key.ID
	holds := write.If == backend.Any || write.If == want.Version
	before := rawPut(id+"-before", "x")
	after := backend.Write{Op: backend.Count, Key: rawKey(id + "-after"), If: backend.Any, Add: map[string]int64{"n": 1}}
	versions, err := db.backend.Commit(db.Context(), []backend.Write{before, write, after})
	if (holds && err != nil) || (!holds && !errors.Is(err, backend.ErrConflict)) {
		db.Fatalf("%s: Commit = %v, though the condition is %t", id, err, holds)
	}
	wantBefore, wantAfter := backend.Record{Key: before.Key}, backend.Record{Key: after.Key}
	if holds {
		wantBefore = recordFrom(before, versions[0])
		wantAfter.Version, wantAfter.Counters = versions[2], after.Add
		switch write.Op {
		case backend.Put:
			want = recordFrom(write, versions[1])
		case backend.Delete:
			want = backend.Record{Key: write.Key}
		}
		if checksNothing := write.Op == backend.Check && write.If == backend.Any; !checksNothing && versions[1] != want.Version {
			db.Errorf("%s: Commit returned version %d, want %d", id, versions[1], want.Version)
		}
	}
	db.expect(id, db.load(backend.Query{Keys: []backend.Key{before.Key, write.Key, after.Key}}).Records, wantBefore, want, wantAfter)
}

func (db rawDB) testCounters() {
	type counters = map[string]int64
	odd := "a.b-%_" + strings.Repeat("x", 58)
	for _, step := range []struct {
		reset     []string
		add, want counters
	}{
		{reset: []string{"missing"}},
		{add: counters{"a": 2, odd: math.MaxInt64, "zero": 0}, want: counters{"a": 2, odd: math.MaxInt64, "zero": 0}},
		{add: counters{"a": -5, odd: -1}, want: counters{"a": -3, odd: math.MaxInt64 - 1, "zero": 0}},
		{reset: []string{"a", odd, odd}, add: counters{"a": 7}, want: counters{"a": 7, "zero": 0}},
		{want: counters{"a": 7, "zero": 0}},
		{reset: []string{"a", "zero"}},
	} {
		write := backend.Write{Op: backend.Count, Key: rawKey("shard"), If: backend.Any, Reset: step.reset, Add: step.add}
		want := backend.Record{Key: write.Key, Version: db.commit(write)[0], Counters: step.want}
		db.expectStored(want)
		db.expect("scanned shard", db.scan(backend.Scan{Partition: rawPartition, To: "z", Limit: 5}), want)
	}
}

// testConditionalCounts checks a backend that claims to be a ConditionalCounter.
func (db rawDB) testConditionalCounts() {
	if _, claims := db.backend.(backend.ConditionalCounter); !claims {
		return
	}
	add := func(condition backend.Version) backend.Write {
		return backend.Write{Op: backend.Count, Key: rawKey("shard"), If: condition, Add: map[string]int64{"n": 1}}
	}
	first := db.commit(add(backend.Absent))[0]
	second := db.commit(add(first))[0]
	for _, stale := range []backend.Version{backend.Absent, first} {
		if _, err := db.backend.Commit(db.Context(), []backend.Write{add(stale)}); !errors.Is(err, backend.ErrConflict) {
			db.Errorf("a Count on the stale version %d returned %v", stale, err)
		}
	}
	db.commit(backend.Write{Op: backend.Check, Key: rawKey("shard"), If: second})
	db.expectStored(backend.Record{Key: rawKey("shard"), Version: second, Counters: map[string]int64{"n": 2}})
}

func (db rawDB) testPartitions() {
	partitions := []backend.Partition{{App: "a/users/b"}, {App: "a", User: "b"}, {App: "ab"}, {App: "documents", User: "hearth"}}
	for _, name := range []string{
		"a", "A", "a ", "a+", "a/", "a%2F", ".", "..", "__id1__", "@", "%", "records", "`'\"\\;--", "\x00\n",
		"\u00e9", "e\u0301", "🔥", strings.Repeat("/", 256), strings.Repeat("界", 85),
	} {
		partitions = append(partitions, backend.Partition{App: name}, backend.Partition{App: name, User: name})
	}
	var writes []backend.Write
	for i, partition := range partitions {
		key := backend.Key{Partition: partition, ID: "same"}
		writes = append(writes, backend.Write{Key: key, Data: fmt.Append(nil, i), Rank: "r", Due: fmt.Sprintf("%03d", i)})
	}
	var all []backend.Record
	for i, version := range db.commit(writes...) {
		want := recordFrom(writes[i], version)
		got := db.load(backend.Query{Keys: []backend.Key{want.Key}, Scans: []backend.Scan{
			{Order: backend.ByID, Partition: partitions[i], To: "~", Limit: 9},
			{Order: backend.ByRank, Partition: partitions[i], To: "~", Limit: 9},
		}})
		db.expect("by key", got.Records, want)
		db.expect("by id", got.Scans[0], want)
		db.expect("by rank", got.Scans[1], want)
		all = append(all, want)
	}
	db.expect("by due", db.scan(backend.Scan{Order: backend.ByDue, To: "~", Limit: 999}), all...)
}

func (db rawDB) testLargest() {
	partition := backend.Partition{App: strings.Repeat("界", 85), User: strings.Repeat("/", 256)}
	var writes []backend.Write
	var query backend.Query
	for left := backend.MaxCommitBytes; left > 0; left -= backend.MaxRecordBytes {
		id := fmt.Sprint(strings.Repeat("x", backend.MaxIDBytes-1), len(writes))
		key := backend.Key{Partition: partition, ID: id}
		data := bytes.Repeat([]byte{byte(len(writes))}, min(left, backend.MaxRecordBytes))
		writes, query.Keys = append(writes, backend.Write{Key: key, Data: data, Rank: id, Due: id}), append(query.Keys, key)
	}
	db.commit(writes...)
	for _, order := range []backend.Order{backend.ByID, backend.ByRank, backend.ByDue} {
		query.Scans = append(query.Scans, backend.Scan{Order: order, Partition: partition, From: writes[1].Key.ID, To: writes[2].Key.ID, Limit: 9})
	}
	got := db.load(query)
	for i, record := range got.Records {
		if !bytes.Equal(record.Data, writes[i].Data) {
			db.Errorf("record %d came back changed, with %d of %d bytes", i, len(record.Data), len(writes[i].Data))
		}
	}
	for order, records := range got.Scans {
		if len(records) != 1 || records[0].Key != writes[1].Key {
			db.Errorf("order %d: got %d records, want only the second", order, len(records))
		}
	}

	writes = nil
	for i := range 600 { // more than the 500 that Firestore once allowed
		writes = append(writes, rawPut(fmt.Sprint("many", i), "x"))
	}
	db.commit(writes...)
	if n := len(db.scan(backend.Scan{Partition: rawPartition, To: "z", Limit: math.MaxInt})); n != len(writes) {
		db.Errorf("found %d of %d records", n, len(writes))
	}
}

func (db rawDB) testNoSharedMemory() {
	put := rawPut("a", "data")
	count := backend.Write{Op: backend.Count, Key: rawKey("b"), If: backend.Any, Add: map[string]int64{"n": 1}}
	versions := db.commit(put, count)
	put.Data[0], count.Add["n"] = 'X', 99
	query := backend.Query{Keys: []backend.Key{put.Key, count.Key}, Scans: []backend.Scan{{Partition: rawPartition, To: "z", Limit: 2}}}
	for range 2 {
		got := db.load(query)
		for _, records := range [][]backend.Record{got.Records, got.Scans[0]} {
			db.expect("records after their copies were changed", records, recordFrom(rawPut("a", "data"), versions[0]),
				backend.Record{Key: count.Key, Version: versions[1], Counters: map[string]int64{"n": 1}})
			if db.Failed() {
				return
			}
			records[0].Data[0], records[1].Counters["n"] = 'Y', 98
		}
	}
}

func (db rawDB) testCancelled() {
	ctx, cancel := context.WithCancel(db.Context())
	cancel()
	if _, err := db.backend.Commit(ctx, []backend.Write{rawPut("a", "x")}); !errors.Is(err, context.Canceled) {
		db.Errorf("Commit = %v, want context.Canceled", err)
	}
	if _, err := db.backend.Load(ctx, backend.Query{Keys: []backend.Key{rawKey("a")}}); !errors.Is(err, context.Canceled) {
		db.Errorf("Load = %v, want context.Canceled", err)
	}
	db.expectStored(backend.Record{Key: rawKey("a")})
}
