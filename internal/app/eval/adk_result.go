package eval

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file writes the results in ADK's format. ADK refuses most keys that it does not know, so the only one added is "failure".

type adkResult struct {
	ID        string            `json:"eval_set_result_id"`
	Name      string            `json:"eval_set_result_name"`
	SetID     string            `json:"eval_set_id"`
	Runs      []json.RawMessage `json:"eval_case_results"`
	Summaries []adkRunSummary   `json:"multi_run_case_summaries,omitempty"`
	Created   float64           `json:"creation_timestamp"`
}

type adkVerdict struct {
	SetID   string      `json:"eval_set_id"`
	CaseID  string      `json:"eval_id"`
	Status  status      `json:"final_eval_status"`
	Metrics []adkMetric `json:"overall_eval_metric_results"`
}

type adkRun struct {
	adkVerdict
	Turns     []adkTurn       `json:"eval_metric_result_per_invocation"`
	SessionID string          `json:"session_id"`
	UserID    string          `json:"user_id,omitempty"`
	Session   json.RawMessage `json:"session_details,omitempty"`
	Index     int             `json:"repetition_index"`
	Failure   string          `json:"failure,omitempty"`
}

type adkTurn struct {
	Actual   evalset.Turn  `json:"actual_invocation"`
	Expected *evalset.Turn `json:"expected_invocation,omitempty"`
	Metrics  []adkMetric   `json:"eval_metric_results"`
}

type adkMetric struct {
	Name      string        `json:"metric_name"`
	Threshold *float64      `json:"threshold,omitempty"`
	Criterion *adkCriterion `json:"criterion,omitempty"`
	Score     *float64      `json:"score"`
	Status    status        `json:"eval_status"`
	Details   struct {
		Rubrics []rubricScore `json:"rubric_scores,omitempty"`
	} `json:"details"`
}

type adkCriterion struct {
	Threshold float64 `json:"threshold"`
}

type adkRunSummary struct {
	adkVerdict
	Runs         int        `json:"num_runs"`
	Passed       int        `json:"passed_runs"`
	Failed       int        `json:"failed_runs"`
	Crashed      int        `json:"crashed_runs"`
	NotEvaluated int        `json:"not_evaluated_runs"`
	PassRate     *float64   `json:"pass_rate"`
	MaxCrashed   int        `json:"max_crashed_runs"`
	Tallies      []adkTally `json:"cross_run_results,omitempty"`
}

type adkTally struct {
	Name      string   `json:"name"`
	Value     *float64 `json:"value"`
	Threshold *float64 `json:"threshold"`
	Status    status   `json:"status"`
}

// JSON returns the results as ADK's EvalSetResult. Those of several sets share one, and each case names its own.
func JSON(app string, results []*Result, now time.Time) ([]byte, error) {
	out := adkResult{Created: float64(now.UnixMilli()) / 1000}
	var setIDs []string
	for _, r := range results {
		if !slices.Contains(setIDs, r.Case.SetID) {
			setIDs = append(setIDs, r.Case.SetID)
		}
		runs, err := r.adkRuns()
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			data, err := jsonx.Marshal(run)
			if err != nil {
				return nil, err
			}
			out.Runs = append(out.Runs, r.secrets.Hide(data))
		}
		if len(runs) > 1 || len(r.tallies) > 0 {
			out.Summaries = append(out.Summaries, r.adkSummary())
		}
	}
	out.SetID = strings.Join(setIDs, ",")
	out.ID = fmt.Sprintf("%s_%s_%d", app, out.SetID, now.Unix())
	out.Name = out.ID
	return jsonx.MarshalIndented(out)
}

func (r *Result) adkVerdict(s status, marks []mark) adkVerdict {
	return adkVerdict{SetID: r.Case.SetID, CaseID: r.Case.ID, Status: s, Metrics: adkMetrics(marks)}
}

// adkRuns has an item for each run. One that broke off or could not be run has no metrics, as in ADK.
func (r *Result) adkRuns() ([]adkRun, error) {
	var runs []adkRun
	for _, run := range r.runs {
		out, err := r.adkRun(run)
		if err != nil {
			return nil, err
		}
		runs = append(runs, out)
	}
	if r.Err != nil {
		runs = append(runs, adkRun{adkVerdict: r.adkVerdict(failed, nil), Turns: []adkTurn{}, Index: len(runs), Failure: r.Summary()})
	}
	return runs, nil
}

func (r *Result) adkRun(run *run) (adkRun, error) {
	out := adkRun{adkVerdict: r.adkVerdict(run.status(), nil), Turns: []adkTurn{}, Index: run.index, Failure: r.explainRun(run)}
	if run.brokeOff() {
		return out, nil
	}
	var costs []mark
	for _, turn := range run.turns {
		item := adkTurn{Actual: turn.actual, Metrics: adkMetrics(slices.Concat(turn.marks, turn.costs()))}
		if turn.expected != nil {
			item.Expected = new(*turn.expected)
			item.Expected.Extras = evalset.Extras{}
		}
		out.Turns = append(out.Turns, item)
		costs = append(costs, turn.costs()...)
	}
	out.Metrics = adkMetrics(slices.Concat(run.marks, meansOf(costs)))
	out.SessionID = run.session.Key.ID
	out.UserID = run.session.Key.User
	var err error
	out.Session, err = evalset.SnakeCase(run.session)
	return out, err
}

// costs returns the metrics that ADK reports for every turn, and that never fail it.
func (t *turn) costs() []mark {
	modelCalls, tokens := 0, 0
	for _, event := range t.events {
		if event.Usage != nil || event.ModelVersion != "" {
			modelCalls++
		}
		if event.Usage != nil {
			tokens += int(event.Usage.TotalTokenCount)
		}
	}
	return []mark{
		{metric: "tool_call_count_v1", threshold: noThreshold, score: new(float64(len(t.actual.Trajectory())))},
		{metric: "inference_call_count_v1", threshold: noThreshold, score: new(float64(modelCalls))},
		{metric: "token_usage_v1", threshold: noThreshold, score: new(float64(tokens))},
		{metric: "invocation_duration_v1", threshold: noThreshold, score: new(t.actual.Duration)},
	}
}

// meansOf returns one mark for each metric among several.
func meansOf(marks []mark) []mark {
	var means []mark
	for _, m := range marks {
		if markOf(means, m.metric).score == nil {
			ofMetric := slices.DeleteFunc(slices.Clone(marks), func(other mark) bool { return other.metric != m.metric })
			means = append(means, mark{metric: m.metric, threshold: m.threshold, score: mean(scoresOf(ofMetric))})
		}
	}
	return means
}

func adkMetrics(marks []mark) []adkMetric {
	metrics := []adkMetric{}
	for _, m := range marks {
		metric := adkMetric{Name: m.metric, Score: m.score, Status: m.status(), Threshold: m.adkThreshold()}
		metric.Details.Rubrics = m.rubrics
		if metric.Threshold != nil {
			metric.Criterion = &adkCriterion{Threshold: m.threshold}
		}
		metrics = append(metrics, metric)
	}
	return metrics
}

func (m mark) adkThreshold() *float64 {
	if m.threshold == noThreshold {
		return nil
	}
	return &m.threshold
}

func (r *Result) adkSummary() adkRunSummary {
	var statuses []status
	for _, run := range r.runs {
		if !run.brokeOff() {
			statuses = append(statuses, run.status())
		}
	}
	summary := adkRunSummary{
		adkVerdict:   r.adkVerdict(r.status, r.marks),
		Runs:         len(r.runs),
		Passed:       count(statuses, passed),
		Failed:       count(statuses, failed),
		NotEvaluated: count(statuses, notEvaluated),
		Crashed:      len(r.runs) - len(statuses),
		PassRate:     passRate(statuses),
		MaxCrashed:   r.Case.config.Runs.MaxCrashed,
	}
	if r.Err != nil {
		summary.Status = failed
	}
	for _, m := range r.tallies {
		summary.Tallies = append(summary.Tallies, adkTally{Name: m.metric, Value: m.score, Threshold: m.adkThreshold(), Status: m.status()})
	}
	return summary
}
