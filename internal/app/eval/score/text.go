package score

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/hearth/hearth/internal/app/eval/evalset"
)

// TextDifference says where two texts first part, or returns "" if their words are the same.
func TextDifference(expected, actual string) string {
	wanted, got := Words(expected), Words(actual)
	same := 0
	for same < min(len(wanted), len(got)) && wanted[same] == got[same] {
		same++
	}
	switch {
	case len(wanted) == 0:
		return "the turn expects no words, and that always scores 0; give it a final_response, or an expect"
	case len(got) == 0:
		return "the answer has no words"
	case same == len(wanted) && same == len(got):
		return ""
	case same == len(got):
		return fmt.Sprintf("the answer ends before word %d, %q", same+1, wanted[same])
	case same == len(wanted):
		return fmt.Sprintf("the answer goes on at word %d, %q", same+1, got[same])
	}
	return fmt.Sprintf("word %d is %q, and should be %q", same+1, got[same], wanted[same])
}

// Unmet returns a line for each text that an answer lacks and must have, or has and must not.
// Letter case, the kind of white space and the kind of quotes make no difference.
func Unmet(expect evalset.Expect, answer string) []string {
	answer = loose(" " + answer + " ")
	var unmet []string
	for _, text := range expect.Contains {
		if !strings.Contains(answer, loose(text)) {
			unmet = append(unmet, fmt.Sprintf("the answer lacks %q", text))
		}
	}
	for _, text := range expect.Excludes {
		if strings.Contains(answer, loose(text)) {
			unmet = append(unmet, fmt.Sprintf("the answer has %q", text))
		}
	}
	return unmet
}

var straightQuotes = strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`)

// loose keeps a space at either end of a text, so that " not " can ask for a whole word.
func loose(text string) string {
	folded := straightQuotes.Replace(cases.Fold().String(norm.NFKC.String(text)))
	return whiteSpace.ReplaceAllString(folded, " ")
}

var whiteSpace = regexp.MustCompile(`\s+`)
