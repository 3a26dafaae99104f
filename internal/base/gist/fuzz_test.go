package gist_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hearth/hearth/internal/base/gist"
)

// A text's clauses make up all of it, since a forgetting stores some of them in its place.
// And the quick look that a forgetting takes first misses none of its terms.
func FuzzClauses(f *testing.F) {
	f.Add("I live in Oulu, and I'm allergic to peanuts. Call +358 40 123!\nÉmile's İzmir")
	f.Add("我住在北京。私は猫が好き、でも… 3.5 kg")
	f.Add("号码是5551234，1990年起；6661234；2")
	f.Add("猫、\u1067も")
	f.Add("أسكن في تارتو.عندي قطة")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return // Messages come from JSON.
		}
		var reader gist.Reader
		var joined strings.Builder
		for _, clause := range slices.Concat(reader.Sentences(text)...) {
			joined.WriteString(clause.Text)
		}
		if joined.String() != text {
			t.Fatalf("the clauses of %q make %q", text, joined.String())
		}
		for term := range reader.Read(text) {
			if !reader.MayHave(text, func(found string) bool { return found == term }) {
				t.Fatalf("the quick look misses %q in %q", term, text)
			}
		}
	})
}
