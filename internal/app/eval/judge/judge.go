// Package judge has a model score a turn, or play the user of a scenario.
package judge

import (
	"context"
	_ "embed" // for the instructions
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/base/jsonx"
)

// Ask sends a request to a model, and returns the text of its answer.
type Ask func(ctx context.Context, request *agent.ModelRequest) (string, error)

// Agent is the name under which a judge asks, so that a scripted model's rules can answer it.
const Agent = "judge"

// defaultSamples is how often a judge is asked, unless a config says otherwise.
const defaultSamples = 5

//go:embed judge_instruction.txt
var judgeInstruction string

// tasks say, for each metric, what a judge is to look at.
var tasks = map[string]string{
	evalset.JudgedMatch: "The reference is an answer that is known to be right. Wording, layout, language and added detail do not matter. " +
		"A fact, a number, a unit or a decision that is missing or differs from the reference does.",
	evalset.AnswerRubrics: "Judge the answer. The tools' results are the evidence for what it claims, and its own claims are no evidence.",
	evalset.ToolRubrics:   "Judge the calls of tools: which were made, in what order and with what arguments.",
}

// verdictsSchema requires every field and allows no other, as OpenAI's strict mode demands.
var verdictsSchema = json.RawMessage(`{"type": "object", "additionalProperties": false, "required": ["verdicts"], "properties": {
	"verdicts": {"type": "array", "items": {
		"type": "object", "additionalProperties": false, "required": ["id", "reason", "holds"], "properties": {
			"id": {"type": "string"},
			"reason": {"type": "string"},
			"holds": {"type": "boolean"}}}}}}`)

// A Statement is what a judge finds true or false.
type Statement struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

// Matches is the statement of evalset.JudgedMatch.
var Matches = Statement{ID: "match", Text: "The answer tells the user what the reference tells them, and contradicts nothing in it."}

// A Verdict is what most samples said of a statement.
type Verdict struct {
	ID     string
	Holds  bool
	Reason string
}

// A Question is a turn to judge.
type Question struct {
	Criterion evalset.Criterion
	// Turns are the conversation so far. The last is judged.
	Turns []evalset.Turn
	// Reference is the expected answer, for evalset.JudgedMatch.
	Reference  string
	Statements []Statement
}

// evidence is what a judge is sent. As JSON, no text of the user's or the agent's can pass for an instruction's.
type evidence struct {
	Earlier    []line      `json:"earlier,omitempty"`
	Turn       []line      `json:"turn"`
	Reference  string      `json:"reference,omitempty"`
	Statements []Statement `json:"statements"`
}

// Decide asks a judge several times, and returns a verdict for each statement. A tie counts against the statement.
// It passes over an answer that cannot be read, and fails if none can.
func Decide(ctx context.Context, ask Ask, question Question) ([]Verdict, error) {
	request, err := question.request()
	if err != nil {
		return nil, err
	}
	count := defaultSamples
	if question.Criterion.Judge.Samples != nil {
		count = *question.Criterion.Judge.Samples
	}
	var samples [][]Verdict
	var answer string
	for range count {
		answer, err = ask(ctx, request)
		if err != nil {
			return nil, err
		}
		if verdicts, ok := parseVerdicts(answer, question.Statements); ok {
			samples = append(samples, verdicts)
		}
	}
	if len(samples) == 0 {
		return nil, fmt.Errorf("none of its %d answers had a verdict for each statement; the last was %.300q", count, answer)
	}
	return majority(samples), nil
}

func (q Question) request() (*agent.ModelRequest, error) {
	last := len(q.Turns) - 1
	detail := detail{tools: q.Criterion.Metric != evalset.JudgedMatch, remarks: q.Criterion.WithRemarks}
	text, err := jsonx.Marshal(evidence{
		Earlier:    detail.transcript(q.Turns[:last]),
		Turn:       detail.transcript(q.Turns[last:]),
		Reference:  q.Reference,
		Statements: q.Statements,
	})
	if err != nil {
		return nil, err
	}
	var config genai.GenerateContentConfig
	if q.Criterion.Judge.Config != nil {
		config = *q.Criterion.Judge.Config
	}
	config.ResponseMIMEType = "application/json"
	config.ResponseJsonSchema = verdictsSchema
	return &agent.ModelRequest{
		Agent:       Agent,
		Instruction: identity(Agent) + judgeInstruction + "\n" + tasks[q.Criterion.Metric],
		Contents:    []*genai.Content{agent.Text(string(text))},
		Config:      &config,
	}, nil
}

func identity(name string) string { return fmt.Sprintf("You are the agent %q.\n\n", name) }

// parseVerdicts returns an answer's verdicts in the order of the statements, if it has one for each.
func parseVerdicts(answer string, statements []Statement) ([]Verdict, bool) {
	type written struct {
		ID     string `json:"id"`
		Reason string `json:"reason"`
		Holds  *bool  `json:"holds"`
	}
	var parsed struct {
		Verdicts []written `json:"verdicts"`
	}
	// A model that is not held to the schema may put a code fence or a sentence around the JSON.
	start := max(strings.Index(answer, "{"), 0)
	if err := json.NewDecoder(strings.NewReader(answer[start:])).Decode(&parsed); err != nil {
		return nil, false
	}
	var verdicts []Verdict
	for _, statement := range statements {
		at := slices.IndexFunc(parsed.Verdicts, func(w written) bool { return w.ID == statement.ID && w.Holds != nil })
		if at < 0 {
			return nil, false
		}
		found := parsed.Verdicts[at]
		verdicts = append(verdicts, Verdict{ID: found.ID, Holds: *found.Holds, Reason: found.Reason})
	}
	return verdicts, true
}

// majority returns, for each statement, the first verdict on the side that won.
func majority(samples [][]Verdict) []Verdict {
	var verdicts []Verdict
	for i := range samples[0] {
		sides := map[bool][]Verdict{}
		for _, sample := range samples {
			sides[sample[i].Holds] = append(sides[sample[i].Holds], sample[i])
		}
		holds := len(sides[true]) > len(sides[false])
		verdicts = append(verdicts, sides[holds][0])
	}
	return verdicts
}
