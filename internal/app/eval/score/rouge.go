// Package score compares what an agent did with what a case expects, as ADK does.
// Each comparison also words its first difference.
package score

import (
	"strings"
	"unicode"

	porterstemmer "github.com/blevesearch/go-porterstemmer"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// Rouge returns the ROUGE-1 F-measure of two texts.
func Rouge(expected, actual string) float64 {
	wanted, got := Tokens(expected), Tokens(actual)
	overlap := len(wanted) - len(unmatched(wanted, got))
	if overlap == 0 {
		return 0
	}
	// Take ADK's steps, since 2*overlap/(wanted+got) can round to the other side of a threshold.
	precision := float64(overlap) / float64(len(got))
	recall := float64(overlap) / float64(len(wanted))
	return 2 * precision * recall / (precision + recall)
}

// unmatched returns the indexes of the tokens that are left when each of the others has taken one that equals it.
func unmatched(tokens, others []string) []int {
	available := map[string]int{}
	for _, token := range others {
		available[token]++
	}
	var left []int
	for i, token := range tokens {
		if available[token] == 0 {
			left = append(left, i)
			continue
		}
		available[token]--
	}
	return left
}

// Tokens returns the Words of a text, with each ASCII word of over three characters reduced to its stem.
func Tokens(text string) []string {
	tokens := Words(text)
	for i, word := range tokens {
		isASCII := !strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII })
		if isASCII && len(word) > 3 {
			tokens[i] = porterstemmer.StemString(word)
		}
	}
	return tokens
}

var (
	// Each character of oneByOne is a word.
	oneByOne = &unicode.RangeTable{R16: []unicode.Range16{
		{Lo: 0x3040, Hi: 0x30FF, Stride: 1}, // Hiragana and Katakana
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, // Han
		{Lo: 0xAC00, Hi: 0xD7AF, Stride: 1}, // Hangul
	}}
	// In unspaced scripts, a word is a character and its marks.
	unspaced = &unicode.RangeTable{R16: []unicode.Range16{
		{Lo: 0x0E00, Hi: 0x0EFF, Stride: 1}, // Thai and Lao
		{Lo: 0x1000, Hi: 0x109F, Stride: 1}, // Myanmar
		{Lo: 0x1780, Hi: 0x17FF, Stride: 1}, // Khmer
	}}
)

// Words splits a text as ADK does, in lower case.
func Words(text string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range fold(text) {
		if !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) {
			r = ' '
		}
		if startsWord(previous, r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(r)
		previous = r
	}
	return strings.Fields(spaced.String())
}

// startsWord reports whether a word ends between two characters, though no space stands there.
func startsWord(previous, r rune) bool {
	if unicode.Is(oneByOne, previous) || unicode.Is(oneByOne, r) {
		return true
	}
	return !unicode.IsMark(r) && (unicode.Is(unspaced, previous) || unicode.Is(unspaced, r))
}

func fold(text string) string { return cases.Lower(language.Und).String(norm.NFKC.String(text)) }
