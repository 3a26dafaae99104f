// Package score compares what an agent did with what a case expects, as ADK does.
// Each comparison also words its first difference.
package score

import (
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// Rouge returns the ROUGE-1 F-measure of two texts.
func Rouge(expected, actual string) float64 {
	wanted, got := Tokens(expected), Tokens(actual)
	overlap := overlapOf(wanted, got)
	if overlap == 0 {
		return 0
	}
	// Take ADK's steps, since 2*overlap/(wanted+got) can round to the other side of a threshold.
	precision := float64(overlap) / float64(len(got))
	recall := float64(overlap) / float64(len(wanted))
	return 2 * precision * recall / (precision + recall)
}

// overlapOf counts each token as often as the list that has fewer of it does.
func overlapOf(wanted, got []string) int {
	available := map[string]int{}
	for _, token := range got {
		available[token]++
	}
	overlap := 0
	for _, token := range wanted {
		if available[token] > 0 {
			available[token]--
			overlap++
		}
	}
	return overlap
}

// Tokens returns the Words of a text, with each ASCII word of over three characters reduced to its stem.
// ADK has NLTK's variant of Porter's stemmer. Snowball's is closer to that than Porter's own, which parts "days" from "day".
func Tokens(text string) []string {
	tokens := Words(text)
	for i, word := range tokens {
		isASCII := !strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII })
		if isASCII && len(word) > 3 {
			tokens[i] = english.Stem(word, true)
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
