package sessionstore

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

// spansOf returns the seqs whose bits are set, counting from 1.
func spansOf(set uint16) spans {
	var s spans
	for bit := range int64(16) {
		if set&(1<<bit) != 0 {
			s = s.with(bit+1, bit+1)
		}
	}
	return s
}

func TestSpansActAsSets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		a, b, n := uint16(random.Uint32()), uint16(random.Uint32()), random.IntN(12)
		lowest := a
		for bits.OnesCount16(lowest) > n {
			lowest &^= 1 << (bits.Len16(lowest) - 1)
		}
		check := func(operation string, got spans, want uint16) {
			if !slices.Equal(got, spansOf(want)) {
				t.Fatalf("%v %s %v (n=%d) is %v, want %v", spansOf(a), operation, spansOf(b), n, got, spansOf(want))
			}
		}
		check("union", spansOf(a).union(spansOf(b)), a|b)
		check("without", spansOf(a).without(spansOf(b)), a&^b)
		check("intersect", spansOf(a).intersect(spansOf(b)), a&b)
		check("firstN", spansOf(a).firstN(int64(n)), lowest)
	}
}
