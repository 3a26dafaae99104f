package score

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/eval/evalset"
)

// A test in internal/checks/e2e holds the scores to ADK's own. These hold what needs no Python.

func TestRouge(t *testing.T) {
	for pair, want := range map[[2]string]string{
		{"Your order has shipped.", "We are shipping your orders today."}:   "0.6000",
		{"It's $12.50, paid in two days.", "Pay 12.5 in one day, in cash."}: "0.3750",
		{"明日は東京で雨です。", "東京は明日晴れです。"}:                                        "0.7778",
		{"ΟΔΟΣ ＡＢ", "οδος_ab"}:                                              "1.0000",
		{"", ""}:                                                            "0.0000",
	} {
		if got := fmt.Sprintf("%.4f", Rouge(pair[0], pair[1])); got != want {
			t.Errorf("%q: got %s, want %s", pair, got, want)
		}
	}
}

func FuzzRouge(f *testing.F) {
	f.Add("eeds ions sses ying eing สวัสดี")
	f.Fuzz(func(t *testing.T, text string) {
		if score := Rouge(text, text); score != 1 && len(Words(text)) > 0 {
			t.Errorf("%q scores %v against itself", text, score)
		}
	})
}

// calls reads "a1 b2" as a({"n":"1"}) and b({"n":"2"}).
func calls(text string) []*genai.FunctionCall {
	var all []*genai.FunctionCall
	for _, word := range strings.Fields(text) {
		all = append(all, &genai.FunctionCall{Name: word[:1], Args: map[string]any{"n": word[1:]}})
	}
	return all
}

func TestTheFirstDifferenceOfTwoTrajectories(t *testing.T) {
	for _, c := range []struct {
		match                  evalset.MatchType
		expected, actual, want string
	}{
		{evalset.Exact, "a1 b1", "a1", "call 2, b, was not made"},
		{evalset.Exact, "", "a1", "call 1, a, was not expected"},
		{evalset.Exact, "a1 b1", "b1 a1", "call 1: the tool is b, and should be a"},
		{evalset.InOrder, "a1 b1", "c1 a1 c1 b1", ""},
		{evalset.InOrder, "a1 b1", "b1 a1", "expected call 2, b, was not made after the one before it"},
		{evalset.AnyOrder, "a1 b1", "b1 c1 a1", ""},
		{evalset.AnyOrder, "a1 a1", "a1", "expected call 2, a, was not made often enough"},
		{evalset.AnyOrder, "a1", "a2", `expected call 1, a, was made otherwise: args.n is "2", and should be "1"`},
	} {
		if got := TrajectoryDifference(evalset.Criterion{Match: c.match}, calls(c.expected), calls(c.actual)); got != c.want {
			t.Errorf("%v of %q in %q: got %q, want %q", c.match, c.expected, c.actual, got, c.want)
		}
	}
}
