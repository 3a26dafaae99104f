package eval

import (
	"time"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/app/eval/tape"
	"github.com/hearth/hearth/sessionstore"
)

// This file has what comes of a case: its Result, the runs of that, and their turns.

// A status is ADK's, and so are its numbers.
type status int

const (
	passed status = iota + 1
	failed
	notEvaluated
	informational
)

// The metrics that are Hearth's own. A case has each if it has the field of that name.
const (
	expectMetric = "expect"
	stateMetric  = "final_session_state"
)

// A Result is the verdict on a case.
type Result struct {
	Case *Case
	// Err says that the case could not be run or scored, for a cause other than the agent.
	Err      error
	Duration time.Duration

	status status
	runs   []*run
	// secrets are kept out of every report.
	secrets *secret.Set
	// marks has one for each metric, over all the runs. tallies has one for each rule that counts whole runs.
	marks, tallies []mark
}

// Passed reports whether the case ran, some metric passed and none failed.
func (r *Result) Passed() bool { return r.Err == nil && r.status == passed }

type run struct {
	index int
	turns []*turn
	// session is the last one, as it ended. It is nil if the run broke off.
	session *sessionstore.Session
	marks   []mark
	// crash is the agent's error in the last of the turns.
	crash error
	// stale is set if a replay was not as recorded.
	stale *tape.StaleError
}

func (r *run) brokeOff() bool { return r.crash != nil || r.stale != nil }

func (r *run) status() status {
	if r.brokeOff() {
		return failed
	}
	return statusOf(r.marks)
}

func (r *run) actualTurns() []evalset.Turn {
	var turns []evalset.Turn
	for _, turn := range r.turns {
		turns = append(turns, turn.actual)
	}
	return turns
}

type turn struct {
	number int
	// expected is nil in a scenario.
	expected *evalset.Turn
	actual   evalset.Turn
	events   []*sessionstore.Event
	// waits says that the turn ended because a call waits for the client.
	waits bool
	marks []mark
}

// A mark is one metric's score: of a turn, of a run, or of all runs.
type mark struct {
	metric    string
	threshold float64
	// score is nil if the metric did not apply.
	score *float64
	// rubrics has a score for each, for a metric of rubrics.
	rubrics []rubricScore
	// findings say how a turn, or a run's final state, fell short.
	findings []finding
}

type rubricScore struct {
	ID     string  `json:"rubric_id"`
	Reason string  `json:"rationale,omitempty"`
	Score  float64 `json:"score"`
}

// A finding is a labelled text in a report, such as the expected answer.
type finding struct{ label, text string }

func (m mark) status() status {
	switch {
	case m.score == nil:
		return notEvaluated
	case m.threshold == noThreshold:
		return informational
	case *m.score >= m.threshold:
		return passed
	}
	return failed
}

// noThreshold is that of a score that is only reported.
const noThreshold = -1

// statusOf returns passed if some mark passed and none failed.
func statusOf(marks []mark) status {
	overall := notEvaluated
	for _, m := range marks {
		switch m.status() {
		case failed:
			return failed
		case passed:
			overall = passed
		}
	}
	return overall
}

// markOf returns a metric's mark, which has no score if there is none.
func markOf(marks []mark, metric string) mark {
	for _, m := range marks {
		if m.metric == metric {
			return m
		}
	}
	return mark{metric: metric}
}
