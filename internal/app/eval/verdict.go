package eval

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"

	"github.com/hearth/hearth/internal/app/eval/evalset"
)

// This file makes one verdict of a case's runs, by the rules of the config's multi_run_config.

func (r *Result) decide() {
	rules := r.Case.config.Runs
	finished := slices.DeleteFunc(slices.Clone(r.runs), (*run).brokeOff)
	if len(finished) > 0 {
		for _, first := range finished[0].marks {
			r.marks = append(r.marks, acrossRuns(first, finished, rules.RuleFor(first.metric)))
		}
	}
	for _, rule := range rules.Criteria {
		r.tallies = append(r.tallies, tally(rule, finished))
	}
	r.status = statusOf(slices.Concat(r.marks, r.tallies))
	if r.crashes() > rules.MaxCrashed || r.isStale() {
		r.status = failed
	}
}

func (r *Result) crashes() int {
	count := 0
	for _, run := range r.runs {
		if run.crash != nil {
			count++
		}
	}
	return count
}

func (r *Result) isStale() bool {
	return slices.ContainsFunc(r.runs, func(run *run) bool { return run.stale != nil })
}

// acrossRuns returns the mark of a metric over all runs. first is its mark in the first.
func acrossRuns(first mark, runs []*run, rule evalset.Rule) mark {
	if len(runs) == 1 && rule.Method != evalset.PassRate {
		return first
	}
	var ofRuns, ofTurns []mark
	var statuses []status
	for _, run := range runs {
		m := markOf(run.marks, first.metric)
		ofRuns = append(ofRuns, m)
		statuses = append(statuses, m.status())
		for _, turn := range run.turns {
			ofTurns = append(ofTurns, markOf(turn.marks, first.metric))
		}
	}
	overall := mark{metric: first.metric, threshold: first.threshold}
	scores := scoresOf(ofRuns)
	switch {
	case len(scores) == 0:
	case rule.Method == evalset.PassRate:
		overall.score = passRate(statuses)
		overall.threshold = *rule.Threshold
	case rule.Method == evalset.MinOverRuns:
		overall.score = new(slices.Min(scores))
	case rule.Method == evalset.MeanOfRuns || first.metric == stateMetric:
		overall.score = exactMean(scores)
	default:
		overall.score = exactMean(scoresOf(ofTurns))
	}
	return overall
}

// exactMean rounds once, as ADK does across runs, so that runs which each reach a threshold reach it together.
func exactMean(values []float64) *float64 {
	sum := new(big.Rat)
	for _, value := range values {
		sum.Add(sum, new(big.Rat).SetFloat64(value))
	}
	result, _ := sum.Quo(sum, big.NewRat(int64(len(values)), 1)).Float64()
	return &result
}

// tally applies a rule that counts the runs that passed as a whole.
func tally(rule evalset.Rule, runs []*run) mark {
	var statuses []status
	for _, run := range runs {
		statuses = append(statuses, run.status())
	}
	m := mark{threshold: *cmp.Or(rule.Threshold, new(float64(noThreshold)))}
	switch rule.Method {
	case evalset.PassAtK:
		m.metric = fmt.Sprintf("pass@%d", rule.K)
		m.score = chance(rule.Method, rule.K, statuses)
	case evalset.PassAllK:
		m.metric = fmt.Sprintf("pass^%d", rule.K)
		m.score = chance(rule.Method, rule.K, statuses)
	default:
		m.metric = rule.Method
		m.score = passRate(statuses)
	}
	return m
}

func passRate(statuses []status) *float64 { return chance(evalset.PassAllK, 1, statuses) }

// chance returns how likely it is that, of k runs drawn from those that passed or failed, one passed (PassAtK) or all did (PassAllK).
func chance(method string, k int, statuses []status) *float64 {
	passes, failures := count(statuses, passed), count(statuses, failed)
	if passes+failures < k {
		return nil
	}
	allFrom := func(some int) float64 {
		ways := new(big.Int).Binomial(int64(some), int64(k))
		all := new(big.Int).Binomial(int64(passes+failures), int64(k))
		share, _ := new(big.Rat).SetFrac(ways, all).Float64()
		return share
	}
	if method == evalset.PassAtK {
		return new(1 - allFrom(failures))
	}
	return new(allFrom(passes))
}

func count(statuses []status, wanted status) int {
	return len(slices.DeleteFunc(slices.Clone(statuses), func(s status) bool { return s != wanted }))
}
