package rag

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
)

// This file works out which entries each file of the corpus holds, so that a save that is
// repeated uploads only the entries that are missing.

// A position is an entry's place in its session.
type position struct {
	seq  int64
	part int
}

func positionOf(entry memorybank.Entry) position { return position{seq: entry.Seq, part: entry.Part} }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.seq, other.seq), cmp.Compare(p.part, other.part))
}

// descriptionFormat is a file's description, which gives its last entry. The file's name gives the first.
const descriptionFormat = "through %d-%d"

func descriptionOf(batch memorybank.Batch) string {
	last := batch.Entries[len(batch.Entries)-1]
	return fmt.Sprintf(descriptionFormat, last.Seq, last.Part)
}

// An extent is the first and the last entry of a file.
type extent struct{ first, last position }

func (e extent) holds(entry memorybank.Entry) bool {
	at := positionOf(entry)
	return e.first.compare(at) <= 0 && at.compare(e.last) <= 0
}

// extentOf returns a file's extent. It reports false for a file that is not known to hold entries of the batch's session.
func extentOf(file *vertexpb.RagFile, batch memorybank.Batch) (extent, bool) {
	rest, sameSession := strings.CutPrefix(file.GetDisplayName(), sessionPrefixOf(batch))
	if !sameSession {
		return extent{}, false
	}
	var e extent
	if _, err := fmt.Sscanf(rest, "%d-%d", &e.first.seq, &e.first.part); err != nil {
		return extent{}, false
	}
	if _, err := fmt.Sscanf(file.GetDescription(), descriptionFormat, &e.last.seq, &e.last.part); err != nil {
		// An earlier release wrote no description. Such a file holds the whole batch if both start at the same entry.
		e.last = position{seq: math.MaxInt64}
		return e, e.first == positionOf(batch.Entries[0])
	}
	return e, true
}

// missingFrom returns the entries of a batch that none of the files has.
func missingFrom(files []*vertexpb.RagFile, batch memorybank.Batch) []memorybank.Entry {
	missing := slices.Clone(batch.Entries)
	for _, file := range files {
		e, known := extentOf(file, batch)
		if known {
			missing = slices.DeleteFunc(missing, e.holds)
		}
	}
	return missing
}
