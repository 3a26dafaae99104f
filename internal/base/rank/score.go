package rank

import (
	"cmp"
	"math"
	"slices"
)

// A Hit is a doc and how well it matches.
type Hit struct {
	Number int
	Score  float64
}

// The weights. docs/recall.md says how they were chosen.
const (
	// saturation and lengthEffect are BM25's k1 and b.
	saturation   = 1.0
	lengthEffect = 0.5
	// A word counts this much for the reply to a question that has it, for the
	// next and the previous message otherwise, and for those two away.
	lentToReply = 0.6
	lentToNext  = 0.2
	lentBack    = 0.2
	lentFar     = 0.15
	// askedWeight is what a word counts in a message that asks, and so may not tell.
	askedWeight = 0.8
	// The rest are relative to the best match by words, which is 1.
	sessionWeight = 0.4
	periodWeight  = 0.7
	meaningWeight = 0.5
	// And these multiply.
	authorBoost = 1.6
	whenBoost   = 1.4
	lengthPrior = 0.15
)

// Best returns the best docs, best first, and none that has nothing to do with the query.
// If an embedder is at hand, similar holds the docs nearest in meaning with their cosines, best first.
// Call it once, after the last Add.
func (s *Search) Best(similar []Hit) []Hit {
	s.linkNeighbours()
	scores, bySession := s.match(s.tellingTerms())
	for at, score := range s.spread(similar) {
		scores[at] += meaningWeight * score
	}

	limit := s.query.limit
	best := make([]Hit, 0, limit+1)
	for at, d := range s.docs {
		if !d.present {
			continue
		}
		score := scores[at]
		if slices.ContainsFunc(s.query.periods, func(p period) bool { return p.holds(d.day) }) {
			score += periodWeight
		}
		if score == 0 {
			continue
		}
		score = (score + sessionWeight*bySession[d.session]) * math.Pow(float64(d.length+1), lengthPrior)
		if d.byNamedAuthor {
			score *= authorBoost
		}
		if s.query.asksWhen && d.tellsWhen {
			score *= whenBoost
		}
		// Of equals the later wins, as it may correct the earlier.
		place, _ := slices.BinarySearchFunc(best, score, func(h Hit, s float64) int { return cmp.Compare(s, h.Score) })
		if place < limit {
			best = slices.Insert(best, place, Hit{s.first + at, score})
			best = best[:min(len(best), limit)]
		}
	}
	return best
}

// linkNeighbours waits until every index is in, since a session's docs may lie in any of them.
func (s *Search) linkNeighbours() {
	latest := slices.Repeat([]int32{none}, len(s.sessionLengths))
	for at := range s.docs {
		d := &s.docs[at]
		if !d.present {
			continue
		}
		d.before, d.after = latest[d.session], none
		if d.before != none {
			s.docs[d.before].after = int32(at)
		}
		latest[d.session] = int32(at)
	}
}

// maxTerms bounds the work of a long query, which keeps its rarest words.
const maxTerms = 32

// tellingTerms leaves out an author's name if there is more to go on: it is mostly said to that author, not by them.
func (s *Search) tellingTerms() []*occurrences {
	var terms, names []*occurrences
	for i, term := range s.query.terms {
		found := &s.found[i]
		switch {
		case found.docs == 0:
		case s.namedAuthors[term.word] || s.namedAuthors[term.owner]:
			names = append(names, found)
		default:
			terms = append(terms, found)
		}
	}
	if len(terms) == 0 {
		return names
	}
	slices.SortStableFunc(terms, func(a, b *occurrences) int { return cmp.Compare(a.docs, b.docs) })
	return terms[:min(len(terms), maxTerms)]
}

// match scores each doc, with what its neighbours lend it, and each session, by BM25. The best of each is 1.
func (s *Search) match(terms []*occurrences) (docs, sessions []float64) {
	docs, sessions = make([]float64, len(s.docs)), make([]float64, len(s.sessionLengths))
	inDoc, inSession := newTally(len(docs)), newTally(len(sessions))
	for _, term := range terms {
		for at, count := range term.all() {
			d := s.docs[at]
			s.lend(at, float64(count)/lengthNorm(d.length, s.words, s.present), inDoc.add)
			inSession.add(d.session, float64(count)/lengthNorm(s.sessionLengths[d.session], s.words, len(sessions)))
		}
		inDoc.settle(docs, rarity(term.docs, s.present))
		inSession.settle(sessions, rarity(len(inSession.touched), len(sessions)))
	}
	return scaled(docs), scaled(sessions)
}

// lend gives an amount to a doc, and shares of it to those around.
func (s *Search) lend(at int32, amount float64, add func(int32, float64)) {
	d := s.docs[at]
	own, next := 1.0, lentToNext
	if d.asks {
		own, next = askedWeight, lentToReply
	}
	add(at, own*amount)
	if d.after != none {
		add(d.after, next*amount)
		add(s.docs[d.after].after, lentFar*amount)
	}
	if d.before != none {
		add(d.before, lentBack*amount)
		add(s.docs[d.before].before, lentFar*amount)
	}
}

// spread turns cosines, whose range depends on the model, into scores from 0 to 1 that neighbours share.
func (s *Search) spread(similar []Hit) map[int32]float64 {
	if len(similar) == 0 {
		return nil
	}
	scores := map[int32]float64{}
	best := 0.0
	floor := min(similar[len(similar)-1].Score, similar[0].Score/1.25)
	for _, hit := range similar {
		s.lend(int32(hit.Number-s.first), max(hit.Score-floor, 0), func(at int32, amount float64) {
			if at != none && amount > 0 {
				scores[at] += amount
				best = max(best, scores[at])
			}
		})
	}
	for at := range scores {
		scores[at] /= best
	}
	return scores
}

func lengthNorm(length int32, total, count int) float64 {
	return 1 - lengthEffect + lengthEffect*float64(length)*float64(count)/float64(total)
}

func rarity(holding, all int) float64 {
	return math.Log(1 + (float64(all-holding)+0.5)/(float64(holding)+0.5))
}

func scaled(scores []float64) []float64 {
	best := 0.0
	for _, score := range scores {
		best = max(best, score)
	}
	for i := 0; best > 0 && i < len(scores); i++ {
		scores[i] /= best
	}
	return scores
}

// A tally sums how often one term occurs in each of many places.
type tally struct {
	counts  []float64
	touched []int32
}

func newTally(size int) *tally {
	return &tally{counts: make([]float64, size), touched: make([]int32, 0, size)}
}

func (t *tally) add(at int32, count float64) {
	if at == none {
		return
	}
	if t.counts[at] == 0 {
		t.touched = append(t.touched, at)
	}
	t.counts[at] += count
}

// settle adds the term's part to the scores, and makes the tally ready for the next.
func (t *tally) settle(scores []float64, weight float64) {
	for _, at := range t.touched {
		scores[at] += weight * t.counts[at] / (t.counts[at] + saturation)
		t.counts[at] = 0
	}
	t.touched = t.touched[:0]
}
