package storetest

import (
	"testing"
)

func TestAGapSkipsOnlyTheTestsThatNeedIt(t *testing.T) {
	gaps := []Gap{{OneTurnAtATime, "the service has no conditional write"}}
	for name, test := range map[string]struct {
		needs []Promise
		runs  bool
	}{
		"NoNeed":      {nil, true},
		"AnotherNeed": {[]Promise{AtomicCommits}, true},
		"ThatNeed":    {[]Promise{AtomicCommits, OneTurnAtATime}, false},
	} {
		ran := false
		t.Run(name, func(t *testing.T) {
			skipGaps(t, gaps, test.needs)
			ran = true
		})
		if ran != test.runs {
			t.Errorf("%s ran: %v, want %v", name, ran, test.runs)
		}
	}
}
