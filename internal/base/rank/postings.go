package rank

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

// A term's postings say which docs of one index have it, and how often, in one or two bytes for most docs.
// Each doc is a varint: twice the step from the doc before, plus 1 if a varint with a count follows.
// Otherwise the count is 1.

// maxPostingBytes is the most that one doc takes, short of freak gaps and counts.
const maxPostingBytes = 4

// appendPostings encodes a rising list of docs, in which a doc is repeated as often as it has the term.
func appendPostings(encoded []byte, places []int32) []byte {
	previous := int32(0)
	for len(places) > 0 {
		place, count := places[0], 1
		for count < len(places) && places[count] == place {
			count++
		}
		step := uint64(place - previous)
		if count == 1 {
			encoded = binary.AppendUvarint(encoded, 2*step)
		} else {
			encoded = binary.AppendUvarint(encoded, 2*step+1)
			encoded = binary.AppendUvarint(encoded, uint64(count))
		}
		previous = place
		places = places[count:]
	}
	return encoded
}

// decodePostings yields each doc, counted from first, and how often it has the term.
func decodePostings(encoded []byte, first int32) iter.Seq2[int32, int] {
	return func(yield func(int32, int) bool) {
		rest := encoded
		place := first
		for len(rest) > 0 {
			code, size := binary.Uvarint(rest)
			rest = rest[size:]
			place += int32(code / 2)
			count := uint64(1)
			if code%2 == 1 {
				count, size = binary.Uvarint(rest)
				rest = rest[size:]
			}
			if !yield(place, int(count)) {
				return
			}
		}
	}
}

// occurrences are one term's postings from many indexes. They are copies, so that they keep no index alive.
type occurrences struct {
	docs    int
	encoded []byte
	runs    []run
}

// A run is the part of encoded that came from the index whose first doc is at first.
type run struct{ first, start, end int32 }

func (o *occurrences) add(postings []byte, first int32) {
	if len(postings) == 0 {
		return
	}
	for range decodePostings(postings, first) {
		o.docs++
	}
	start := len(o.encoded)
	o.encoded = append(o.encoded, postings...)
	o.runs = append(o.runs, run{first: first, start: int32(start), end: int32(len(o.encoded))})
}

func (o *occurrences) bytes() int { return cap(o.encoded) + 12*cap(o.runs) }

// all yields the docs in rising order, so that no sum depends on the order in which the indexes came.
func (o *occurrences) all() iter.Seq2[int32, int] {
	slices.SortFunc(o.runs, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	return func(yield func(int32, int) bool) {
		for _, r := range o.runs {
			for place, count := range decodePostings(o.encoded[r.start:r.end], r.first) {
				if !yield(place, count) {
					return
				}
			}
		}
	}
}
