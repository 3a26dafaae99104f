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

// between returns the seqs from one to another, which may be none.
func between(from, to int64) spans {
	if from > to {
		return nil
	}
	return spans{{from, to}}
}

// first and last return 0 if there are no seqs.
func (s spans) first() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[0][0]
}

func (s spans) last() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1][1]
}

func (s spans) union(other spans) spans {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	var joined spans
	for _, span := range all {
		if n := len(joined); n > 0 && span[0] <= joined[n-1][1]+1 {
			joined[n-1][1] = max(joined[n-1][1], span[1])
			continue
		}
		joined = append(joined, span)
	}
	return joined
}

func (s spans) without(other spans) spans {
	var rest spans
	for _, span := range s {
		from, to := span[0], span[1]
		for len(other) > 0 && other[0][1] < from {
			other = other[1:]
		}
		for _, hole := range other {
			if hole[0] > to {
				break
			}
			rest = append(rest, between(from, hole[0]-1)...)
			from = hole[1] + 1
		}
		rest = append(rest, between(from, to)...)
	}
	return rest
}

func (s spans) within(other spans) spans { return s.without(s.without(other)) }

// take returns the first n seqs.
func (s spans) take(n int64) spans {
	var taken spans
	for _, span := range s {
		if n == 0 {
			break
		}
		count := min(n, span[1]-span[0]+1)
		taken = append(taken, [2]int64{span[0], span[0] + count - 1})
		n -= count
	}
	return taken
}
