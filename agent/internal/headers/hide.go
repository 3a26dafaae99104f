package headers

import (
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// Hide takes out of a text the credentials that came from state. A server may echo that, and a result is stored for its end user to read.
func (f Filled) Hide(text string) string { return f.hide(text, false) }

// HideInCut is Hide for the start of a longer text, which may end within a credential.
func (f Filled) HideInCut(text string) string { return f.hide(text, true) }

// hide finds every echo before it replaces any, since one secret may overlap another.
func (f Filled) hide(text string, isCut bool) string {
	if len(f.secrets) == 0 {
		return text
	}
	var plain strings.Builder
	for _, meaning := range pieces(text) {
		plain.WriteString(meaning)
	}
	inText, inPlain := f.secretBytes(text, isCut), f.secretBytes(plain.String(), isCut)
	if !slices.Contains(inText, true) && !slices.Contains(inPlain, true) {
		return text
	}

	var out strings.Builder
	textAt, plainAt, hiding := 0, 0, false
	for spelling, meaning := range pieces(text) {
		textEnd, plainEnd := textAt+len(spelling), plainAt+len(meaning)
		isSecret := slices.Contains(inText[textAt:textEnd], true) || slices.Contains(inPlain[plainAt:plainEnd], true)
		continuesSecret := hiding && meaning == ""
		switch {
		case !isSecret && !continuesSecret:
			out.WriteString(spelling)
		case !hiding:
			out.WriteString("[hidden]")
		}
		textAt, plainAt, hiding = textEnd, plainEnd, isSecret
	}
	return out.String()
}

// secretBytes says of each byte of a text whether it is part of a secret.
func (f Filled) secretBytes(text string, isCut bool) []bool {
	marks := make([]bool, len(text))
	mark := func(start, end int) {
		for i := start; i < end; i++ {
			marks[i] = true
		}
	}
	for _, secret := range f.secrets {
		end := 0
		for piece := range strings.SplitAfterSeq(text, secret) {
			end += len(piece)
			if strings.HasSuffix(piece, secret) {
				mark(end-len(secret), end)
			}
		}
		if isCut {
			mark(len(text)-startAtEnd(text, secret), len(text))
		}
	}
	return marks
}

// startAtEnd returns the length of the longest start of a secret that a text ends with.
func startAtEnd(text, secret string) int {
	n := min(len(secret), len(text))
	for !strings.HasSuffix(text, secret[:n]) {
		n--
	}
	return n
}

var (
	// A character beyond the first 65,536 is a pair of escapes.
	jsonEscape = regexp.MustCompile(`^(?:\\u[dD][89abAB][[:xdigit:]]{2})?\\u[[:xdigit:]]{4}|^\\["\\/bfnrt]`)
	cutEscape  = regexp.MustCompile(`^\\u[dD][89abAB][[:xdigit:]]{2}$|^(?:\\u[dD][89abAB][[:xdigit:]]{2})?\\(?:u[[:xdigit:]]{0,3})?$`)
)

// pieces yields each byte or JSON escape of a text, as it is spelled and as it is meant. Each JSON encoder escapes other characters.
func pieces(text string) iter.Seq2[string, string] {
	return func(yield func(spelling, meaning string) bool) {
		for rest := text; rest != ""; {
			spelling, meaning := firstPiece(rest)
			if !yield(spelling, meaning) {
				return
			}
			rest = rest[len(spelling):]
		}
	}
}

// firstPiece gives no meaning to an escape that the text ends within.
func firstPiece(text string) (spelling, meaning string) {
	if text[0] != '\\' {
		return text[:1], text[:1]
	}
	// A pattern would otherwise search all the rest, for each escape.
	text = text[:min(len(text), len(`\ud83d\ude00`))]
	if cutEscape.MatchString(text) {
		return text, ""
	}
	spelling = jsonEscape.FindString(text)
	if spelling == "" {
		return text[:1], text[:1]
	}
	_ = json.Unmarshal([]byte(`"`+spelling+`"`), &meaning) // The pattern matches only what is valid.
	return spelling, meaning
}
