// Package gist reduces a text to its terms, and says how much each tells. Forgetting uses it to find, with no model,
// the texts that say the same as another. It knows the stems of English only.
package gist

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/sentences"

	"github.com/hearth/hearth/internal/base/rank"
)

// A Role says how much a term tells of its text. The examples are from "Son lives in Tartu with 2 cats".
type Role int

const (
	// Framing is for a word that goes with any subject, such as "lives".
	Framing Role = iota + 1
	// Figure is for a small number or a part of a date, such as "2".
	Figure
	// Doubtful is for a word that tells in English, and is a stop word in another language, such as "son".
	Doubtful
	// Telling is for most other words, such as "cats".
	Telling
	// Naming is for a name or a long number, such as "Tartu".
	Naming
)

// A Gist has the role of each term of a text.
type Gist map[string]Role

// AtLeast returns the terms whose role is the given one or tells more.
func (g Gist) AtLeast(least Role) Gist {
	kept := Gist{}
	for term, role := range g {
		if role >= least {
			kept[term] = role
		}
	}
	return kept
}

// Tells reports whether the text has a subject, as "I like it" has not.
func (g Gist) Tells() bool { return len(g.AtLeast(Doubtful)) > 0 }

// Includes reports whether g has every term of another gist, which has at least one.
func (g Gist) Includes(other Gist) bool {
	for term := range other {
		if g[term] == 0 {
			return false
		}
	}
	return len(other) > 0
}

// Meets reports whether two gists share a term.
func (g Gist) Meets(other Gist) bool {
	for term := range g {
		if other[term] != 0 {
			return true
		}
	}
	return false
}

// Restates reports whether g has every term of a statement, and no other that tells.
func (g Gist) Restates(statement Gist) bool {
	return g.Includes(statement) && (!g.Tells() || statement.Includes(g.AtLeast(Doubtful)))
}

// A Reader makes gists. It remembers the words that it has met, since stemming is slow. The zero value is ready.
// It is not safe for concurrent use.
type Reader struct {
	terms map[string]string
}

// mostRemembered bounds a Reader's memory to a few MiB.
const mostRemembered = 1 << 15

// Read returns the gist of a text.
func (r *Reader) Read(text string) Gist { return slices.Concat(r.Sentences(text)...).Gist() }

// MayHave reports whether a text may have a term that a test accepts. It is several times quicker than Read, and errs only toward true.
func (r *Reader) MayHave(text string, accepts func(term string) bool) bool {
	isAccepted := func(word string) bool { return accepts(cmp.Or(r.termOf(word), word)) }
	// Cut the text where Read does. Otherwise the two numbers in "5551234，1990" would be one word.
	endsField := func(c rune) bool { return strings.ContainsRune(fieldEnds, c) }
	split := sentences.FromString(text)
	for split.Next() {
		for part := range strings.FieldsFuncSeq(split.Value(), endsField) {
			if slices.ContainsFunc(rank.Words(part), isAccepted) {
				return true
			}
		}
	}
	return false
}

// Join returns the gist of several texts together.
func Join(parts ...Gist) Gist {
	whole := Gist{}
	for _, part := range parts {
		for term, role := range part {
			whole[term] = max(whole[term], role)
		}
	}
	return whole
}

func (r *Reader) addTerms(g Gist, field string, isName bool) {
	for _, word := range rank.Words(field) {
		term := r.termOf(word)
		if term == "" && isName && !neverNames[word] {
			term = word // "Will" and "IT" are no stop words.
		}
		if term != "" && !fillers[term] {
			g[term] = max(g[term], roleOf(word, term, isName))
		}
	}
}

func (r *Reader) termOf(word string) string {
	if term, known := r.terms[word]; known {
		return term
	}
	if r.terms == nil || len(r.terms) == mostRemembered {
		r.terms = map[string]string{}
	}
	term := stem(word)
	r.terms[strings.Clone(word)] = term // The word may be a substring of a large text.
	return term
}

// stem goes a step further than a search does, so that "allergy" and "allergic" meet.
func stem(word string) string {
	const shortestStem = 5
	term := rank.Term(word)
	if strings.HasSuffix(term, "i") && len(term) > shortestStem {
		return strings.TrimSuffix(term, "i")
	}
	return term
}

// smallFigure matches 7, 21st and 2026.
var smallFigure = regexp.MustCompile(`^(\d\d?(st|nd|rd|th)?|(19|20)\d\d)$`)

func roleOf(word, term string, isName bool) Role {
	hasDigit := strings.ContainsFunc(term, unicode.IsDigit)
	isOneLetter := len(term) == 1 && term[0] < utf8.RuneSelf
	switch {
	case dates[term], isOneLetter, hasDigit && smallFigure.MatchString(term):
		return Figure
	case isName, hasDigit:
		return Naming
	case framing[term]:
		return Framing
	case isStopWordElsewhere(word):
		return Doubtful
	}
	return Telling
}
