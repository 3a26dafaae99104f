package score

import (
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/eval/evalset"
)

// TrajectoryDifference describes the first way in which the actual calls fail a criterion, or returns "" if they match.
func TrajectoryDifference(criterion evalset.Criterion, expected, actual []*genai.FunctionCall) string {
	m := matcher{ignoreArgs: criterion.IgnoreArgs}
	if criterion.Match == evalset.Exact {
		return m.exactly(expected, actual)
	}
	left := slices.Clone(actual)
	for i, wanted := range expected {
		at := m.find(wanted, left)
		if at < 0 {
			return fmt.Sprintf("expected call %d, %s, %s", i+1, wanted.Name, m.whyMissing(criterion.Match, wanted, left, actual))
		}
		if criterion.Match == evalset.InOrder {
			left = left[at+1:]
		} else {
			left = slices.Delete(left, at, at+1)
		}
	}
	return ""
}

// SameCall reports whether two calls have the same name and arguments.
func SameCall(a, b *genai.FunctionCall) bool { return matcher{}.difference(a, b) == "" }

// Call writes a call for a message.
func Call(call *genai.FunctionCall) string {
	if len(call.Args) == 0 {
		return call.Name + "()"
	}
	return call.Name + "(" + JSON(call.Args) + ")"
}

type matcher struct{ ignoreArgs bool }

func (m matcher) exactly(expected, actual []*genai.FunctionCall) string {
	shared := min(len(expected), len(actual))
	for i := range shared {
		if difference := m.difference(expected[i], actual[i]); difference != "" {
			return fmt.Sprintf("call %d: %s", i+1, difference)
		}
	}
	switch {
	case len(actual) < len(expected):
		return fmt.Sprintf("call %d, %s, was not made", shared+1, expected[shared].Name)
	case len(actual) > len(expected):
		return fmt.Sprintf("call %d, %s, was not expected", shared+1, actual[shared].Name)
	}
	return ""
}

func (m matcher) find(wanted *genai.FunctionCall, calls []*genai.FunctionCall) int {
	return slices.IndexFunc(calls, func(call *genai.FunctionCall) bool { return m.difference(wanted, call) == "" })
}

// whyMissing explains why a call is not among those that are left, when the earlier expected calls have taken theirs.
func (m matcher) whyMissing(match evalset.MatchType, wanted *genai.FunctionCall, left, all []*genai.FunctionCall) string {
	namesake := matcher{ignoreArgs: true}.find(wanted, left)
	switch {
	case namesake >= 0:
		return "was made otherwise: " + m.difference(wanted, left[namesake])
	case m.find(wanted, all) < 0:
		return "was not made"
	case match == evalset.InOrder:
		return "was not made after the one before it"
	}
	return "was not made often enough"
}

func (m matcher) difference(expected, actual *genai.FunctionCall) string {
	if expected.Name != actual.Name {
		return fmt.Sprintf("the tool is %s, and should be %s", actual.Name, expected.Name)
	}
	if m.ignoreArgs {
		return ""
	}
	// A call with no arguments decodes to no map, which is as good as an empty one.
	wanted, _ := decoded(expected.Args).(map[string]any)
	got, _ := decoded(actual.Args).(map[string]any)
	return comparison{boolsAreNumbers: true}.firstInObject("args", wanted, got)
}
