package sessionstore

import (
	"cmp"
	"slices"
)

// spans are runs of seqs, both ends included, in order and apart.
type spans [][2]int64

// around returns the span that holds a seq.
func (s spans) around(seq int64) (span [2]int64, ok bool) {
	i, _ := slices.BinarySearchFunc(s, seq, func(span [2]int64, seq int64) int { return cmp.Compare(span[1], seq) })
	if i == len(s) || s[i][0] > seq {
		return span, false
	}
	return s[i], true
}

func (s spans) hold(seq int64) bool {
	_, ok := s.around(seq)
	return ok
}

// with adds a span that follows all the others.
func (s spans) with(from, to int64) spans {
	if n := len(s); n > 0 && s[n-1][1] == from-1 {
		s, from = s[:n-1], s[n-1][0]
	}
	return append(slices.Clip(s), [2]int64{from, to})
}
