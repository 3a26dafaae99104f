package eval

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/judge"
	"github.com/hearth/hearth/internal/app/eval/score"
	"github.com/hearth/hearth/internal/app/eval/tape"
	"github.com/hearth/hearth/sessionstore"
)

// This file scores a run that has reached its end: each turn by each metric, and then the run by the means of those.

func (d *dialogue) score(ctx context.Context) error {
	criteria := slices.Clone(d.c.config.Criteria)
	if slices.ContainsFunc(d.c.Turns, hasExpectations) {
		criteria = append(criteria, evalset.Criterion{Metric: expectMetric, Threshold: 1})
	}
	for _, criterion := range criteria {
		var marks []mark
		for _, turn := range d.result.turns {
			m, err := d.scoreTurn(ctx, criterion, turn)
			if err != nil {
				return fmt.Errorf("turn %d could not be scored, because the judge of %s failed: %w", turn.number, criterion.Metric, err)
			}
			m.metric = criterion.Metric
			m.threshold = criterion.Threshold
			turn.marks = append(turn.marks, m)
			marks = append(marks, m)
		}
		d.result.marks = append(d.result.marks, markOfRun(criterion, marks))
	}
	if len(d.c.FinalState) > 0 {
		m := markOfDifferences(score.StateDifferences(d.c.FinalState, d.result.session.State))
		m.metric = stateMetric
		m.threshold = 1
		d.result.marks = append(d.result.marks, m)
	}
	return nil
}

func hasExpectations(turn evalset.Turn) bool {
	return turn.Expect != nil && len(turn.Expect.Contains)+len(turn.Expect.Excludes) > 0
}

// scoreTurn returns a mark with a score and findings, or an empty one if the metric does not apply to the turn.
func (d *dialogue) scoreTurn(ctx context.Context, criterion evalset.Criterion, turn *turn) (mark, error) {
	if _, takesRubrics := evalset.RubricTypes[criterion.Metric]; takesRubrics {
		return d.scoreRubrics(ctx, criterion, turn)
	}
	switch {
	case turn.expected == nil:
		return mark{}, nil
	case criterion.Metric == evalset.Trajectory:
		return scoreTrajectory(criterion, turn), nil
	case criterion.Metric == expectMetric:
		return scoreExpectations(turn), nil
	case !turn.hasAnswerToCompare():
		return mark{}, nil
	case criterion.Metric == evalset.Rouge:
		return d.scoreRouge(turn), nil
	}
	return d.scoreMatch(ctx, criterion, turn)
}

// hasAnswerToCompare is false for a turn that checks its answer with expect alone, and for one that only waits, as it should.
func (t *turn) hasAnswerToCompare() bool {
	if t.expected.Answer == nil && t.expected.Expect != nil {
		return false
	}
	onlyWaits := t.waits && t.expected.Answer.Text() == ""
	return !onlyWaits
}

func scoreTrajectory(criterion evalset.Criterion, turn *turn) mark {
	expected, actual := turn.expected.Trajectory(), turn.actual.Trajectory()
	difference := score.TrajectoryDifference(criterion, expected, actual)
	if difference == "" {
		return mark{score: new(1.0)}
	}
	return mark{score: new(0.0), findings: []finding{
		{"expected", listOfCalls(expected)},
		{"actual", listOfCalls(actual)},
		{"difference", fmt.Sprintf("%s (%s)", difference, criterion.Match)},
	}}
}

func listOfCalls(calls []*genai.FunctionCall) string {
	if len(calls) == 0 {
		return "no calls"
	}
	var lines []string
	for _, call := range calls {
		lines = append(lines, score.Call(call))
	}
	return strings.Join(lines, "\n")
}

func (d *dialogue) scoreRouge(turn *turn) mark {
	expected, actual := turn.expected.Answer.Text(), turn.actual.Answer.Text()
	return mark{score: new(score.Rouge(expected, actual)), findings: []finding{
		{"expected", expected},
		turn.answerFinding(),
		// Hide credentials first, since a word of one is no longer known for what it is.
		{"difference", score.TextDifference(d.secrets.HideInText(expected), d.secrets.HideInText(actual))},
	}}
}

func scoreExpectations(turn *turn) mark {
	if !hasExpectations(*turn.expected) {
		return mark{}
	}
	unmet := score.Unmet(*turn.expected.Expect, turn.actual.Answer.Text())
	if turn.causeOfNoAnswer() != nil {
		unmet = append(unmet, "the model gave no answer") // No answer has any excluded text, and that must not pass.
	}
	m := markOfDifferences(unmet)
	m.findings = slices.Insert(m.findings, 0, turn.answerFinding())
	return m
}

func markOfDifferences(differences []string) mark {
	if len(differences) == 0 {
		return mark{score: new(1.0)}
	}
	return mark{score: new(0.0), findings: []finding{{"difference", strings.Join(differences, "\n")}}}
}

// answerFinding shows the actual answer, or says why there is none.
func (t *turn) answerFinding() finding {
	if text := t.actual.Answer.Text(); text != "" {
		return finding{"actual", text}
	}
	if t.waits {
		return finding{"actual", "(no words: the turn waits for an approval or a result)"}
	}
	if cause := t.causeOfNoAnswer(); cause != nil {
		return finding{"actual", fmt.Sprintf("(no words: %s %s)", cause.ErrorCode, cause.ErrorMessage)}
	}
	return finding{"actual", "(no words)"}
}

// causeOfNoAnswer returns the event that says why the turn has no words, such as a block, or nil.
func (t *turn) causeOfNoAnswer() *sessionstore.Event {
	for _, event := range slices.Backward(t.events) {
		if event.ErrorCode != "" && !event.InTool() && t.actual.Answer.Text() == "" {
			return event
		}
	}
	return nil
}

func (d *dialogue) scoreMatch(ctx context.Context, criterion evalset.Criterion, turn *turn) (mark, error) {
	reference := turn.expected.Answer.Text()
	if criterion.WithRemarks {
		reference = turn.expected.AllText()
	}
	verdicts, err := d.askJudge(ctx, turn, judge.Question{Criterion: criterion, Reference: reference, Statements: []judge.Statement{judge.Matches}})
	if err != nil {
		return mark{}, err
	}
	findings := []finding{{"expected", reference}, turn.answerFinding(), {"the judge", verdicts[0].Reason}}
	return mark{score: new(scoreOf(verdicts[0])), findings: findings}, nil
}

func (d *dialogue) scoreRubrics(ctx context.Context, criterion evalset.Criterion, turn *turn) (mark, error) {
	statements := d.c.rubricsFor(criterion, turn.number-1)
	if len(statements) == 0 {
		return mark{}, nil
	}
	verdicts, err := d.askJudge(ctx, turn, judge.Question{Criterion: criterion, Statements: statements})
	if err != nil {
		return mark{}, err
	}
	m := mark{findings: []finding{turn.answerFinding()}}
	if criterion.Metric == evalset.ToolRubrics {
		m.findings = []finding{{"actual", listOfCalls(turn.actual.Trajectory())}}
	}
	for i, verdict := range verdicts {
		m.rubrics = append(m.rubrics, rubricScore{ID: verdict.ID, Reason: verdict.Reason, Score: scoreOf(verdict)})
		if !verdict.Holds {
			m.findings = append(m.findings, finding{"expected", statements[i].Text}, finding{"the judge", verdict.Reason})
		}
	}
	m.score = meanOfRubrics(m.rubrics)
	return m, nil
}

func (d *dialogue) askJudge(ctx context.Context, turn *turn, question judge.Question) ([]judge.Verdict, error) {
	question.Turns = d.result.actualTurns()[:turn.number]
	ctx, ask := d.asker(ctx, fmt.Sprintf("%s%s, turn %d", tape.JudgeStage, question.Criterion.Metric, turn.number), question.Criterion.Judge.Model)
	return judge.Decide(ctx, ask, question)
}

func scoreOf(verdict judge.Verdict) float64 {
	if verdict.Holds {
		return 1
	}
	return 0
}

// markOfRun returns the mean of a metric over the turns. For rubrics it is the mean over every verdict, as in ADK.
func markOfRun(criterion evalset.Criterion, ofTurns []mark) mark {
	overall := mark{metric: criterion.Metric, threshold: criterion.Threshold, score: mean(scoresOf(ofTurns))}
	var verdicts []rubricScore
	for _, m := range ofTurns {
		verdicts = append(verdicts, m.rubrics...)
	}
	if len(verdicts) == 0 {
		return overall
	}
	overall.score = meanOfRubrics(verdicts)
	for _, verdict := range verdicts {
		isSame := func(other rubricScore) bool { return other.ID == verdict.ID }
		if !slices.ContainsFunc(overall.rubrics, isSame) {
			ofRubric := slices.DeleteFunc(slices.Clone(verdicts), func(other rubricScore) bool { return !isSame(other) })
			overall.rubrics = append(overall.rubrics, rubricScore{ID: verdict.ID, Score: *meanOfRubrics(ofRubric)})
		}
	}
	return overall
}

func scoresOf(marks []mark) []float64 {
	var scores []float64
	for _, m := range marks {
		if m.score != nil {
			scores = append(scores, *m.score)
		}
	}
	return scores
}

func meanOfRubrics(rubrics []rubricScore) *float64 {
	var scores []float64
	for _, rubric := range rubrics {
		scores = append(scores, rubric.Score)
	}
	return mean(scores)
}

// mean returns nil for no values. It adds them in order, and so rounds as ADK does within a run.
func mean(values []float64) *float64 {
	if len(values) == 0 {
		return nil
	}
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return new(sum / float64(len(values)))
}
