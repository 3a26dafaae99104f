package main

// This file says whether a figure meets its target.

import "fmt"

// A target is what this release's figure should be. The zero value is no target.
type target struct {
	relation relation
	value    float64
	// rival is the program that a ratio is taken to.
	rival program
}

type relation string

const (
	isUnder     relation = "under"
	isAtMost    relation = "at most"
	isAtLeast   relation = "at least"
	isTimesLess relation = "times less than"
)

func under(bound float64) target   { return target{relation: isUnder, value: bound} }
func atMost(bound float64) target  { return target{relation: isAtMost, value: bound} }
func atLeast(bound float64) target { return target{relation: isAtLeast, value: bound} }

func timesLessThan(rival program, times float64) target {
	return target{relation: isTimesLess, value: times, rival: rival}
}

func (t target) String() string {
	switch t.relation {
	case "":
		return ""
	case isTimesLess:
		return fmt.Sprintf("%g %s %s", t.value, t.relation, t.rival)
	default:
		return fmt.Sprintf("%s %g", t.relation, t.value)
	}
}

// verdict judges this release's figure. It is empty if there is no target, or if a figure that it needs was not taken.
func (t target) verdict(values map[program]float64) string {
	own, taken := values[hearth]
	if !taken {
		return ""
	}
	switch t.relation {
	case isUnder:
		return metIf(own < t.value)
	case isAtMost:
		return metIf(own <= t.value)
	case isAtLeast:
		return metIf(own >= t.value)
	case isTimesLess:
		times, known := timesLess(values, t.rival)
		if known {
			return metIf(times >= t.value)
		}
	}
	return ""
}

func metIf(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// timesLess returns a rival's figure divided by this release's. A figure of 0 has no ratio.
func timesLess(values map[program]float64, rival program) (times float64, known bool) {
	if values[hearth] == 0 || values[rival] == 0 {
		return 0, false
	}
	return values[rival] / values[hearth], true
}
