package headers

import (
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// minSecretBytes keeps a short value, such as "v1" or "json", from being hidden in ordinary words.
const minSecretBytes = 6

// Secrets are the texts to keep out of a tool's results.
// A server may echo a credential, and a result is stored where its end user can read it.
type Secrets []string

// NewSecrets returns the texts that are long enough to hide.
func NewSecrets(texts []string) Secrets {
	var secrets Secrets
	for _, text := range texts {
		if len(text) >= minSecretBytes {
			secrets = append(secrets, text)
		}
	}
	return secrets
}

// Hide replaces each secret in a text with [hidden].
func (s Secrets) Hide(text string) string { return s.hide(text, false) }

// HideInCut is Hide for the start of a longer text, which may end within a credential.
func (s Secrets) HideInCut(text string) string { return s.hide(text, true) }

// hide looks for secrets in the text as written, and in the text with its JSON escapes decoded.
// It finds every secret before it replaces any, because one secret may overlap another.
func (s Secrets) hide(text string, isCut bool) string {
	if len(s) == 0 {
		return text
	}
	var plain strings.Builder
	for _, meaning := range pieces(text) {
		plain.WriteString(meaning)
	}
	inText := s.secretBytes(text, isCut)
	inPlain := s.secretBytes(plain.String(), isCut)
	if !slices.Contains(inText, true) && !slices.Contains(inPlain, true) {
		return text
	}

	var out strings.Builder
	textAt, plainAt := 0, 0
	hiding := false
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
		textAt, plainAt = textEnd, plainEnd
		hiding = isSecret
	}
	return out.String()
}

// secretBytes says of each byte of a text whether it is part of a secret.
func (s Secrets) secretBytes(text string, isCut bool) []bool {
	marks := make([]bool, len(text))
	mark := func(start, end int) {
		for i := start; i < end; i++ {
			marks[i] = true
		}
	}
	for _, secret := range s {
		marked := 0
		for _, start := range occurrences(text, secret) {
			end := start + len(secret)
			mark(max(start, marked), end)
			marked = end
		}
		if isCut {
			mark(len(text)-startAtEnd(text, secret), len(text))
		}
	}
	return marks
}

// occurrences returns each place where a secret starts in a text, even within an earlier occurrence.
func occurrences(text, secret string) []int {
	var starts []int
	from := 0
	for from < len(text) {
		i := strings.Index(text[from:], secret)
		if i < 0 {
			break
		}
		starts = append(starts, from+i)
		from += i + 1
	}
	return starts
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

// pieces yields each byte or JSON escape of a text, as written and as decoded.
// Decoding is needed because JSON encoders differ in which characters they escape.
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

// firstPiece returns the first byte or escape of a text. If the text ends within an escape, the meaning is empty.
func firstPiece(text string) (spelling, meaning string) {
	if text[0] != '\\' {
		return text[:1], text[:1]
	}
	// Keep only the longest possible escape, or each escape would cost a search of all the remaining text.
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
