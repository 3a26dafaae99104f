package rag

import (
	"testing"

	"github.com/hearth/hearth/internal/provider/vertexpb"
	"github.com/hearth/hearth/memorybank"
)

func TestAFileWithNoDescriptionStandsOnlyForTheBatchThatStartsWithIt(t *testing.T) {
	uploaded := memorybank.Batch{Incarnation: "i", Entries: []memorybank.Entry{{Seq: 1}, {Seq: 2}}}
	later := memorybank.Batch{Incarnation: "i", Entries: []memorybank.Entry{{Seq: 3}}}
	files := []*vertexpb.RagFile{{DisplayName: nameOf(uploaded)}}
	if missing := missingFrom(files, uploaded); len(missing) != 0 {
		t.Errorf("its own batch lacks %v", missing)
	}
	if missing := missingFrom(files, later); len(missing) != 1 {
		t.Errorf("a later batch lacks %v, want its one entry", missing)
	}
}
