package compat

// This file holds the fixtures to the table of stored records in docs/architecture.md.

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A kind is one name in the table, in one kind of partition.
type kind struct {
	partition, name string
	ids             *regexp.Regexp
}

func (k kind) has(r backend.Record) bool {
	partition := "user"
	if r.Key.Partition == record.CatchUpKey.Partition {
		partition = "store"
	} else if r.Key.User == "" {
		partition = "app"
	}
	return k.partition == partition && k.ids.MatchString(r.Key.ID)
}

var (
	partitionName = regexp.MustCompile(`^user, app|^user|^app|store`)
	quotedName    = regexp.MustCompile("`(.+?)`")
	variablePart  = regexp.MustCompile(`[A-Z]+`)
)

func documentedKinds() []kind {
	page := string(must(os.ReadFile("../../docs/architecture.md")))
	_, table, _ := strings.Cut(page, "| Partition | Record | Holds |\n|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var kinds []kind
	for row := range strings.Lines(table) {
		cells := strings.Split(row, " | ")
		partitions := partitionName.FindString(strings.TrimPrefix(cells[0], "| "))
		for partition := range strings.SplitSeq(partitions, ", ") {
			for _, name := range quotedName.FindAllStringSubmatch(cells[1], -1) {
				kinds = append(kinds, kind{partition: partition, name: name[1], ids: patternOf(name[1])})
			}
		}
	}
	return kinds
}

// patternOf matches the ids that a name stands for. The table leaves out the start of a name that begins with a dot.
func patternOf(name string) *regexp.Regexp {
	pattern := variablePart.ReplaceAllString(regexp.QuoteMeta(name), `[^.]+`)
	pattern = strings.ReplaceAll(pattern, "…", ".+")
	if !strings.HasPrefix(name, ".") {
		pattern = "^" + pattern
	}
	return regexp.MustCompile(pattern + "$")
}

// recordsIn finds the partitions through the due index, as a copy of the store does.
func recordsIn(t testing.TB, b backend.Backend) []backend.Record {
	db := record.DB{Backend: b}
	partitions := map[backend.Partition]bool{record.CatchUpKey.Partition: true}
	for r, err := range db.All(t.Context(), backend.Scan{Order: backend.ByDue, From: "A", To: "zz", Limit: 500}) {
		partitions[must(r, err).Key.Partition] = true
	}
	var records []backend.Record
	for partition := range partitions {
		for r, err := range db.All(t.Context(), backend.Scan{Partition: partition, From: "A", To: "zz", Limit: 500}) {
			records = append(records, must(r, err))
		}
	}
	return records
}

// One store stands for all, since the same requests fill each.
func TestTheFixturesHaveEachKindOfRecordAndNoOther(t *testing.T) {
	var records []backend.Record
	for _, format := range must(os.ReadDir("testdata")) {
		d := databases["sqlite.db"](t)
		d.restore(readFixture(format.Name() + "/sqlite.db"))
		records = append(records, recordsIn(t, d.open(t))...)
	}
	kinds := documentedKinds()
	for _, k := range kinds {
		if !slices.ContainsFunc(records, k.has) {
			t.Errorf("no fixture has a record %s in a partition of the kind %q", k.name, k.partition)
		}
	}
	for _, r := range records {
		if !slices.ContainsFunc(kinds, func(k kind) bool { return k.has(r) }) {
			t.Errorf("the table has no row for the record %s", r.Key.ID)
		}
	}

	// These forms lie within a record, and have no row.
	for _, form := range []string{"hearth/2\n", `"short":`, `"shortBlob":`} {
		if !slices.ContainsFunc(records, func(r backend.Record) bool { return bytes.Contains(r.Data, []byte(form)) }) {
			t.Errorf("no fixture has a record with %q", form)
		}
	}
}
