package evalset

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// Runs say how often a case is run, and how its runs add up to one verdict.
type Runs struct {
	Count *int `json:"num_runs"`
	// MaxCrashed is how many runs may end in an agent's error.
	MaxCrashed int `json:"max_crashed_runs"`
	// Scoring applies to each metric that is not in ByMetric.
	Scoring  Rule            `json:"cross_run_scoring"`
	ByMetric map[string]Rule `json:"cross_run_scoring_by_metric"`
	// Criteria count the runs that passed as a whole.
	Criteria []Rule                     `json:"cross_run_criteria"`
	Custom   map[string]json.RawMessage `json:"custom_methods"`
}

// The methods of a Rule. The first three combine scores, and the others count the runs that passed.
const (
	MeanOverTurns = "mean_over_invocations"
	MeanOfRuns    = "mean_of_runs"
	MinOverRuns   = "min_over_runs"
	PassRate      = "pass_rate"
	PassAtK       = "pass_at_k"
	PassAllK      = "pass_hat_k"
)

// A Rule makes one number of several runs. In a file it is an object, or only a method's name. The zero Rule is MeanOverTurns.
type Rule struct {
	Method    string   `json:"method"`
	Threshold *float64 `json:"threshold"`
	K         int      `json:"k"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Rule) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &r.Method)
	}
	type fields Rule // It has no UnmarshalJSON.
	unknown, err := jsonx.DecodeADK(data, (*fields)(r))
	if len(unknown) > 0 {
		return fmt.Errorf("%s: there is no such key", unknown[0].Path)
	}
	return err
}

// RuleFor returns the rule that applies to a metric.
func (r Runs) RuleFor(metric string) Rule {
	if rule, ok := r.ByMetric[metric]; ok {
		return rule
	}
	return r.Scoring
}

func (r Runs) check(metrics []string) error {
	switch {
	case r.Count != nil && *r.Count < 1:
		return errors.New("num_runs must be at least 1")
	case r.MaxCrashed < 0:
		return errors.New("max_crashed_runs cannot be negative")
	case len(r.Custom) > 0:
		return errors.New("custom_methods: Hearth cannot run Python")
	}
	forMetrics := []string{MeanOverTurns, MeanOfRuns, MinOverRuns, PassRate}
	if r.Scoring != (Rule{}) {
		if err := r.Scoring.check(forMetrics); err != nil {
			return fmt.Errorf("cross_run_scoring: %w", err)
		}
	}
	for _, metric := range slices.Sorted(maps.Keys(r.ByMetric)) {
		if !slices.Contains(metrics, metric) {
			return fmt.Errorf("cross_run_scoring_by_metric.%s is not among the criteria", metric)
		}
		if err := r.ByMetric[metric].check(forMetrics); err != nil {
			return fmt.Errorf("cross_run_scoring_by_metric.%s: %w", metric, err)
		}
	}
	for i, rule := range r.Criteria {
		if err := rule.check([]string{PassRate, PassAtK, PassAllK}); err != nil {
			return fmt.Errorf("cross_run_criteria[%d]: %w", i, err)
		}
	}
	return nil
}

func (r Rule) check(allowed []string) error {
	takesK := r.Method == PassAtK || r.Method == PassAllK
	countsRuns := takesK || r.Method == PassRate
	switch {
	case !slices.Contains(allowed, r.Method):
		return fmt.Errorf("the method is %q; use one of %s", r.Method, strings.Join(allowed, ", "))
	case takesK && r.K < 1:
		return fmt.Errorf("%s needs k, of at least 1", r.Method)
	case r.Method == PassRate && r.Threshold == nil:
		return fmt.Errorf("%s needs a threshold", r.Method)
	case r.Threshold != nil && !countsRuns:
		return fmt.Errorf("%s takes the metric's own threshold, so give only its name", r.Method)
	case r.Threshold != nil && (*r.Threshold < 0 || *r.Threshold > 1):
		return errors.New("the threshold must be from 0 to 1")
	}
	return nil
}
