package evalset

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/jsonx"
)

// This file reads test_config.json, which names the metrics and their thresholds. config_runs.go has its rules for several runs.

// ConfigName is the file that applies to the sets beside it.
const ConfigName = "test_config.json"

// The metrics that a config can name.
const (
	Trajectory    = "tool_trajectory_avg_score"
	Rouge         = "response_match_score"
	JudgedMatch   = "final_response_match_v2"
	AnswerRubrics = "rubric_based_final_response_quality_v1"
	ToolRubrics   = "rubric_based_tool_use_quality_v1"
)

// metrics are in the order in which they are reported.
var metrics = []string{Trajectory, Rouge, JudgedMatch, AnswerRubrics, ToolRubrics}

// RubricTypes gives, for each metric of rubrics, the Type of those that it takes from a case or a turn.
var RubricTypes = map[string]string{AnswerRubrics: "FINAL_RESPONSE_QUALITY", ToolRubrics: "TOOL_USE_QUALITY"}

// A Config says how cases are run and scored.
type Config struct {
	Criteria    []Criterion
	Simulator   Simulator
	Runs        Runs
	Parallelism int
}

// A Criterion is a metric, with the score that it needs and its options.
type Criterion struct {
	Metric     string    `json:"-"`
	Threshold  float64   `json:"-"`
	Match      MatchType `json:"match_type"`
	IgnoreArgs bool      `json:"ignore_args"`
	Judge      Judge     `json:"judge_model_options"`
	Rubrics    []Rubric  `json:"rubrics"`
	// WithRemarks shows a judge all that the agents said in the turn, and not only the answer.
	WithRemarks bool `json:"include_intermediate_responses_in_final"`
}

// IsJudged reports whether a model gives the score.
func (c Criterion) IsJudged() bool { return c.Metric != Trajectory && c.Metric != Rouge }

// A Judge is the model that scores a metric.
type Judge struct {
	// Model is empty for the default one.
	Model   string                       `json:"judge_model"`
	Config  *genai.GenerateContentConfig `json:"judge_model_config"`
	Samples *int                         `json:"num_samples"`
	// Parallelism has no effect. It is known so that it gets no warning.
	Parallelism int `json:"parallelism_limit"`
}

// A Simulator is the model that plays the user of a Scenario.
type Simulator struct {
	Type string `json:"type"`
	// Model is empty for the default one.
	Model  string                       `json:"model"`
	Config *genai.GenerateContentConfig `json:"model_configuration"`
	// MaxTurns is negative for no limit.
	MaxTurns  *int `json:"max_allowed_invocations"`
	SeesTools bool `json:"include_function_calls"`
	// Template, if set, replaces the instruction.
	Template string `json:"custom_instructions"`
}

// A MatchType says how an actual trajectory must relate to the expected one.
type MatchType int

// The match types, with ADK's numbers.
const (
	Exact MatchType = iota
	InOrder
	AnyOrder
)

var matchNames = []string{"EXACT", "IN_ORDER", "ANY_ORDER"}

func (m MatchType) String() string { return matchNames[m] }

// UnmarshalJSON takes a name in any case, with hyphens or spaces, or a number.
func (m *MatchType) UnmarshalJSON(data []byte) error {
	name := strings.ToUpper(strings.Trim(string(data), `" `))
	name = strings.NewReplacer("-", "_", " ", "_").Replace(name)
	index := max(slices.Index(matchNames, name), slices.Index([]string{"0", "1", "2"}, name))
	if index < 0 && name != "NULL" {
		return fmt.Errorf("it is %s; use EXACT, IN_ORDER or ANY_ORDER", data)
	}
	*m = MatchType(max(index, 0))
	return nil
}

// DefaultConfig applies where there is no file.
func DefaultConfig() *Config {
	return &Config{Criteria: []Criterion{{Metric: Trajectory, Threshold: 1}, {Metric: Rouge, Threshold: 0.8}}}
}

// ReadConfig reads a config. The warnings name the keys that have no effect.
func ReadConfig(path string) (config *Config, warnings []string, err error) {
	data, err := ReadJSON(path)
	if err != nil {
		return nil, nil, err
	}
	config, ignored, err := parseConfig(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, warningsOf(path, ignored), nil
}

type configFile struct {
	Criteria    map[string]json.RawMessage `json:"criteria"`
	Simulator   Simulator                  `json:"user_simulator_config"`
	Runs        Runs                       `json:"multi_run_config"`
	Parallelism *int                       `json:"parallelism"`
	Custom      map[string]json.RawMessage `json:"custom_metrics"`
	Live        *json.RawMessage           `json:"live_model_config"`
}

func parseConfig(data []byte) (*Config, []jsonx.Member, error) {
	var file configFile
	ignored, err := jsonx.DecodeADK(data, &file)
	if err != nil {
		return nil, nil, err
	}
	if err := file.check(); err != nil {
		return nil, nil, err
	}
	config := &Config{Simulator: file.Simulator, Runs: file.Runs}
	if file.Parallelism != nil {
		config.Parallelism = *file.Parallelism
	}
	for _, metric := range metrics {
		if file.Criteria[metric] == nil {
			continue
		}
		criterion, unknown, err := parseCriterion(metric, file.Criteria[metric])
		if err != nil {
			return nil, nil, fmt.Errorf("criteria.%s: %w", metric, err)
		}
		config.Criteria = append(config.Criteria, criterion)
		for _, member := range unknown {
			ignored = append(ignored, jsonx.Member{Path: slices.Concat(jsonx.Path{"criteria", metric}, member.Path)})
		}
	}
	return config, ignored, nil
}

func (f configFile) check() error {
	for _, metric := range slices.Sorted(maps.Keys(f.Criteria)) {
		if f.Custom[metric] != nil {
			return fmt.Errorf("criteria.%s: it is a custom metric, and Hearth cannot run Python", metric)
		}
		if !slices.Contains(metrics, metric) {
			return fmt.Errorf("criteria.%s: Hearth lacks this metric; it has %s", metric, strings.Join(metrics, ", "))
		}
	}
	simulator := f.Simulator
	switch {
	case f.Criteria == nil:
		return errors.New(`criteria is missing; write "criteria": {} to check only expect and final_session_state`)
	case f.Live != nil:
		return errors.New("live_model_config: Hearth has no live models")
	case f.Parallelism != nil && *f.Parallelism < 1:
		return errors.New("parallelism must be at least 1")
	case simulator.Type != "" && simulator.Type != "llm_backed":
		return fmt.Errorf("user_simulator_config.type is %q, and Hearth has only llm_backed", simulator.Type)
	case simulator.MaxTurns != nil && *simulator.MaxTurns == 0:
		return errors.New("user_simulator_config.max_allowed_invocations is 0, which allows no turn")
	}
	if err := f.Runs.check(slices.Collect(maps.Keys(f.Criteria))); err != nil {
		return fmt.Errorf("multi_run_config.%w", err)
	}
	return nil
}

// parseCriterion reads a threshold, or an object that has one.
func parseCriterion(metric string, data json.RawMessage) (Criterion, []jsonx.Member, error) {
	var in struct {
		Criterion
		Written json.RawMessage `json:"threshold"`
	}
	var unknown []jsonx.Member
	var err error
	if data[0] == '{' {
		unknown, err = jsonx.DecodeADK(data, &in)
	} else {
		in.Written = data
	}
	if err != nil {
		return Criterion{}, nil, err
	}
	in.Metric = metric
	in.Threshold, err = parseThreshold(in.Written)
	if err != nil {
		return Criterion{}, nil, err
	}
	if in.Judge.Samples != nil && *in.Judge.Samples < 1 {
		return Criterion{}, nil, errors.New("judge_model_options.num_samples must be at least 1")
	}
	return in.Criterion, unknown, checkRubrics(in.Rubrics)
}

// parseThreshold also takes a number in quotes, as ADK does.
func parseThreshold(written json.RawMessage) (float64, error) {
	if written == nil {
		return 0, errors.New("threshold is missing")
	}
	var number json.Number
	_ = json.Unmarshal(written, &number) // After a failure the number is empty, which is refused below.
	threshold, err := number.Float64()
	if err != nil || threshold < 0 || threshold > 1 {
		return 0, fmt.Errorf("the threshold is %s, and must be a number from 0 to 1", written)
	}
	return threshold, nil
}
