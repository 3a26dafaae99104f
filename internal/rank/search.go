package rank

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Query is a search.
type Query struct {
	Text string
	// Now is what "yesterday" is counted from.
	Now   time.Time
	Limit int
	// Similar, if an embedder is at hand, holds the docs nearest in meaning with their cosines, best first.
	Similar []Hit
}

// A Hit is a doc and how well it matches.
type Hit struct {
	Doc   int
	Score float64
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

// maxTerms bounds the work of a long query, which keeps its rarest words.
const maxTerms = 32

// firstPerson words name the user as the author.
var firstPerson = setOf("i i'm i've me my mine")

// Search returns the best docs, best first, and none that has nothing to do with the query.
func (x *Index) Search(q Query) []Hit {
	words := wordsOf(fold(q.Text))
	named := x.namedAuthors(words)
	byWords, bySession := x.match(x.termsOf(words))
	byMeaning := x.spread(q.Similar)
	periods := periodsOf(words, q.Now)
	asksWhen := slices.Contains(words, "when") || len(words) > 1 && words[0] == "how" && words[1] == "long"

	best := make([]Hit, 0, q.Limit+1)
	for i, d := range x.docs {
		score := byWords[i] + meaningWeight*byMeaning[i]
		if slices.ContainsFunc(periods, func(p period) bool { return p.holds(d.day) }) {
			score += periodWeight
		}
		if score == 0 {
			continue
		}
		score = (score + sessionWeight*bySession[d.session]) * math.Pow(float64(d.length+1), lengthPrior)
		if named[d.author] {
			score *= authorBoost
		}
		if asksWhen && d.tellsWhen {
			score *= whenBoost
		}
		// Of equals the later wins, as it may correct the earlier.
		if at, _ := slices.BinarySearchFunc(best, score, func(h Hit, s float64) int { return cmp.Compare(s, h.Score) }); at < q.Limit {
			best = slices.Insert(best, at, Hit{i, score})[:min(len(best)+1, q.Limit)]
		}
	}
	return best
}

func (x *Index) namedAuthors(words []string) []bool {
	named := make([]bool, len(x.authors))
	for i, author := range x.authors {
		named[i] = slices.ContainsFunc(words, func(word string) bool {
			return word == author || word == author+"'s" || author == "user" && firstPerson[word]
		})
	}
	return named
}

// termsOf leaves out an author's name if there is more to go on: it is mostly said to that author, not by them.
func (x *Index) termsOf(words []string) []*postings {
	var terms, names []*postings
	seen := map[*postings]bool{nil: true}
	for _, word := range words {
		list := x.terms[termOf(word)]
		if seen[list] {
			continue
		}
		if seen[list] = true; slices.ContainsFunc(x.authors, func(a string) bool { return word == a || word == a+"'s" }) {
			names = append(names, list)
		} else {
			terms = append(terms, list)
		}
	}
	if len(terms) == 0 {
		return names
	}
	slices.SortStableFunc(terms, func(a, b *postings) int { return cmp.Compare(len(*a), len(*b)) })
	return terms[:min(len(terms), maxTerms)]
}

// match scores each doc, with what its neighbours lend it, and each session, by BM25. The best of each is 1.
func (x *Index) match(terms []*postings) (docs, sessions []float64) {
	docs, sessions = make([]float64, len(x.docs)), make([]float64, len(x.sessions))
	inDoc, inSession := newTally(len(x.docs)), newTally(len(x.sessions))
	for _, list := range terms {
		for _, p := range *list {
			d := x.docs[p.doc]
			x.lend(p.doc, float64(p.count)/lengthNorm(d.length, x.words, len(x.docs)), inDoc.add)
			inSession.add(d.session, float64(p.count)/lengthNorm(x.sessions[d.session].length, x.words, len(x.sessions)))
		}
		inDoc.settle(docs, rarity(len(*list), len(x.docs)))
		inSession.settle(sessions, rarity(len(inSession.touched), len(x.sessions)))
	}
	return scaled(docs), scaled(sessions)
}

// lend gives an amount to a doc, and shares of it to those around.
func (x *Index) lend(at int32, amount float64, add func(int32, float64)) {
	d := x.docs[at]
	own, next := 1.0, lentToNext
	if d.asks {
		own, next = askedWeight, lentToReply
	}
	add(at, own*amount)
	if d.after != none {
		add(d.after, next*amount)
		add(x.docs[d.after].after, lentFar*amount)
	}
	if d.before != none {
		add(d.before, lentBack*amount)
		add(x.docs[d.before].before, lentFar*amount)
	}
}

// spread turns cosines, whose range depends on the model, into scores from 0 to 1 that neighbours share.
func (x *Index) spread(similar []Hit) []float64 {
	scores := make([]float64, len(x.docs))
	if len(similar) == 0 {
		return scores
	}
	floor := min(similar[len(similar)-1].Score, similar[0].Score/1.25)
	for _, hit := range similar {
		x.lend(int32(hit.Doc), max(hit.Score-floor, 0), func(at int32, amount float64) {
			if at != none {
				scores[at] += amount
			}
		})
	}
	return scaled(scores)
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

func newTally(size int) *tally { return &tally{counts: make([]float64, size)} }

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
