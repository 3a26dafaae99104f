package sessionstore_test

import (
	"strings"
	"testing"

	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func TestAShortTurnWritesLittleHoweverFullTheLastPageIs(t *testing.T) {
	for _, answerBytes := range []int{600, 3000, 13_000, 27_000, 60_000} {
		s := newSite(t, memstore.New())
		for range 30 {
			s.turn(saying("tell me more"), answer(strings.Repeat("x", answerBytes)))
			if written := s.measure(func() { s.say() }).bytesWritten; written > 60_000 {
				t.Fatalf("a short turn among answers of %d bytes wrote %d", answerBytes, written)
			}
		}
	}
}

func TestAWindowIsBoundedByItsEventsAndBytesAndNotByItsPages(t *testing.T) {
	for answerBytes, wantEvents := range map[int]int{10: 200, 2000: 200, 10_000: 200, 60_000: 42} {
		db := memstore.New()
		writer := newSite(t, db)
		for range 120 {
			writer.turn(saying("tell me more"), answer(strings.Repeat("x", answerBytes)))
		}
		cold := newSite(t, db)
		var turn *sessionstore.Turn
		seen := cold.measure(func() { turn, _ = cold.turn(saying("and?"), answer("no")) })
		apitest.Equal(t, "events in the window", len(turn.Window()), wantEvents)
		if seen.loads > 2 {
			t.Errorf("a window with answers of %d bytes took %d loads", answerBytes, seen.loads)
		}
	}
}
