package builtin

import (
	"errors"
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank/builtin/internal/facts"
	"github.com/hearth/hearth/sessionstore"
)

func TestABookMayFillItsVolumesAndNotAByteMore(t *testing.T) {
	bare, err := jsonx.Marshal(facts.Fact{})
	if err != nil {
		t.Fatal(err)
	}
	factOf := func(bytes int) facts.Fact { return facts.Fact{Text: strings.Repeat("x", bytes-len(bare))} }
	first := factOf(4000)
	rest := 900<<10 - len(record.Header+"[") - 4000
	bookWith := func(more int) *facts.Book {
		return &facts.Book{Facts: []facts.Fact{first, factOf(rest), first, factOf(rest), first, factOf(rest + more)}}
	}
	if err := checkRoom(bookWith(0)); err != nil {
		t.Errorf("a full book: %v", err)
	}
	if err := checkRoom(bookWith(1)); !errors.Is(err, sessionstore.ErrTooLarge) {
		t.Errorf("a book with a byte more: %v", err)
	}
}
