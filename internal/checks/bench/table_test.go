package main

import (
	"slices"
	"strings"
	"testing"
)

func TestVerdicts(t *testing.T) {
	type values = map[program]float64
	for _, c := range []struct {
		target target
		values values
		want   string
	}{
		{under(64), values{hearth: 63.9}, "met"},
		{under(64), values{hearth: 64, released: 1}, "MISSED"},
		{atMost(2), values{hearth: 2}, "met"},
		{atMost(2), values{hearth: 3}, "MISSED"},
		{atLeast(90), values{hearth: 90}, "met"},
		{atLeast(90), values{hearth: 89.99, adk: 95}, "MISSED"},
		{timesLessThan(adk, 4), values{hearth: 10, adk: 40}, "met"},
		{timesLessThan(adk, 4), values{hearth: 10, released: 100, adk: 39}, "MISSED"},
		{timesLessThan(released, 1.5), values{hearth: 4, released: 6}, "met"},

		// With a figure missing there is no verdict.
		{under(64), values{released: 1}, ""},
		{timesLessThan(adk, 4), values{hearth: 10}, ""},
		{timesLessThan(adk, 4), values{hearth: 0, adk: 40}, ""},
		{target{}, values{hearth: 1}, ""},
	} {
		if got := c.target.verdict(c.values); got != c.want {
			t.Errorf("%q of %v is %q, want %q", c.target, c.values, got, c.want)
		}
	}
}

func TestTheTargetIsForTheFirstFigure(t *testing.T) {
	taken := result{
		measure: measure{name: "Memory", of: allThree, target: timesLessThan(adk, 4)},
		figures: map[program][]figure{
			hearth: {{"MiB", 32}, {"of the heap", 8.126}},
			adk:    {{"MiB", 144}, {"of the heap", 109.4}},
		},
	}
	want := [][]string{
		{"Memory, MiB", "32", "-", "144", "4.50", "4 times less than adk", "met"},
		{"    of the heap", "8.13", "-", "109", "", "", ""},
	}
	if got := taken.rows(); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChoosingMeasures(t *testing.T) {
	all := []measure{{name: "A: one"}, {name: "B: two"}, {name: "Slow", onlyByName: true}}
	for only, want := range map[string]string{
		"":        "A: one;B: two",
		".":       "A: one;B: two",
		"two|Slo": "B: two",
		"Slow":    "Slow",
		"three":   "",
		"(":       "",
	} {
		chosen, err := choose(all, only)
		var names []string
		for _, m := range chosen {
			names = append(names, m.name)
		}
		if got := strings.Join(names, ";"); got != want || (err != nil) != (want == "") {
			t.Errorf("--only %q chose %q (%v), want %q", only, got, err, want)
		}
	}
}
