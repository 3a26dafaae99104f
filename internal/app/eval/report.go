package eval

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/app/terminal"
	"github.com/hearth/hearth/internal/core/abridge"
)

// This file words the results for a person: each failure in full, and then a table.

const (
	// maxFindingBytes and maxDiffLines keep one failure from filling the terminal. The JSON result has the whole texts.
	maxFindingBytes = 2000
	maxDiffLines    = 60
	maxMessageBytes = 200
)

// Word returns PASS, FAIL or ERROR.
func (r *Result) Word() string {
	switch {
	case r.Err != nil:
		return "ERROR"
	case r.Passed():
		return "PASS"
	}
	return "FAIL"
}

// Summary says in a line why a case did not pass.
func (r *Result) Summary() string {
	if r.Err != nil {
		return "could not run: " + r.secrets.HideInText(r.Err.Error())
	}
	if r.isStale() {
		return "the replay differs from the recording"
	}
	if r.crashes() > r.Case.config.Runs.MaxCrashed || r.crashes() == len(r.runs) {
		return "the conversation broke off"
	}
	var shortfalls []string
	for _, m := range slices.Concat(r.marks, r.tallies) {
		if m.status() == failed {
			shortfalls = append(shortfalls, fmt.Sprintf("%s is %s, and needs %v", m.metric, m.shownScore(), m.threshold))
		}
	}
	if len(shortfalls) > 0 {
		return strings.Join(shortfalls, "; ")
	}
	if r.Case.Scenario != nil {
		return "no metric applies: a conversation_scenario has no expected turns, so it needs rubrics or a final_session_state"
	}
	return "no metric applies to any of its turns"
}

// shownScore has two decimals, or more where two would put a score on the wrong side of its threshold.
func (m mark) shownScore() string {
	if m.score == nil {
		return "-"
	}
	const hundredths = 100
	rounded := math.Round(*m.score*hundredths) / hundredths
	if (rounded >= m.threshold) != (*m.score >= m.threshold) {
		return strconv.FormatFloat(*m.score, 'f', -1, 64)
	}
	return strconv.FormatFloat(rounded, 'f', 2, 64)
}

// Explain describes a case that did not pass. The text is safe to print.
func (r *Result) Explain() string {
	page := page{secrets: r.secrets}
	page.add(0, r.Summary())
	shown := map[string]bool{}
	for _, run := range r.runs {
		details := r.explainRun(run)
		if details == "" || shown[details] {
			continue
		}
		shown[details] = true
		if len(r.runs) > 1 {
			page.add(0, fmt.Sprintf("Run %d of %d:", run.index+1, len(r.runs)))
		}
		page.WriteString(details)
	}
	return page.String()
}

func (r *Result) explainRun(run *run) string {
	page := page{secrets: r.secrets}
	switch {
	case run.stale != nil:
		page.addStale(run)
	case run.crash != nil:
		page.addHeading(run.turns[len(run.turns)-1])
		page.addFinding(2, finding{"error", run.crash.Error()})
	default:
		// A turn below the threshold of a metric whose mean passed is not why the case failed.
		counts := func(m mark) bool {
			return m.status() == failed && (markOf(r.marks, m.metric).status() == failed || statusOf(r.tallies) == failed)
		}
		page.addShortfalls(run, counts)
	}
	return page.String()
}

// A page is a report's text. Each line of it is indented and printable, so that no text of a user's or a model's can pass for the report's own.
type page struct {
	strings.Builder
	secrets *secret.Set
}

// clip hides credentials first, since the half of one would not be known.
func (p *page) clip(text string, maxBytes int) string {
	return abridge.Text(p.secrets.HideInText(text), maxBytes)
}

func (p *page) add(depth int, line string) {
	p.WriteString(strings.Repeat("  ", depth) + terminal.OneLine(line) + "\n")
}

func (p *page) addHeading(turn *turn) {
	message := turn.actual.Message.Text()
	for _, result := range turn.actual.Message.Results() {
		message = strings.TrimSpace(message + " (an answer to " + result.Name + ")")
	}
	p.add(1, fmt.Sprintf("Turn %d: %s", turn.number, p.clip(message, maxMessageBytes)))
}

func (p *page) addFinding(depth int, f finding) {
	const labelWidth = len("difference: ")
	label := f.label + ":"
	text := strings.ReplaceAll(strings.TrimSpace(p.clip(f.text, maxFindingBytes)), "\r\n", "\n")
	for line := range strings.SplitSeq(text, "\n") {
		p.add(depth, strings.TrimRight(fmt.Sprintf("%-*s%s", labelWidth, label, line), " "))
		label = ""
	}
}

func (p *page) addMark(m mark) {
	p.add(2, m.metric+": "+m.shownScore())
	for _, f := range m.findings {
		if f.text != "" {
			p.addFinding(3, f)
		}
	}
}

func (p *page) addShortfalls(run *run, counts func(mark) bool) {
	for _, turn := range run.turns {
		short := slices.DeleteFunc(slices.Clone(turn.marks), func(m mark) bool { return !counts(m) })
		if len(short) > 0 {
			p.addHeading(turn)
		}
		for _, m := range short {
			p.addMark(m)
		}
	}
	if m := markOf(run.marks, stateMetric); counts(m) {
		p.add(1, "After the last turn:")
		p.addMark(m)
	}
}

func (p *page) addStale(run *run) {
	for _, turn := range run.turns {
		if turn.stage() == run.stale.Stage {
			p.addHeading(turn)
		}
	}
	p.add(2, "In "+run.stale.Error())
	lines := slices.Collect(strings.Lines(p.secrets.HideInText(run.stale.Diff)))
	for _, line := range lines[:min(len(lines), maxDiffLines)] {
		p.add(3, strings.TrimSuffix(line, "\n"))
	}
	if len(lines) > maxDiffLines {
		p.add(3, fmt.Sprintf("… and %d more lines", len(lines)-maxDiffLines))
	}
	p.add(2, "If the change is meant, run again with --record in place of --replay.")
}

func (t *turn) stage() string { return fmt.Sprintf("turn %d", t.number) }

// columnNames are short, so that a row fits a terminal.
var columnNames = map[string]string{
	evalset.Trajectory:    "TRAJECTORY",
	evalset.Rouge:         "ROUGE",
	evalset.JudgedMatch:   "JUDGED",
	evalset.AnswerRubrics: "ANSWER-RUBRICS",
	evalset.ToolRubrics:   "TOOL-RUBRICS",
	expectMetric:          "EXPECT",
	stateMetric:           "STATE",
}

// Print writes each failure, a table of all the cases, and the totals.
func Print(out io.Writer, results []*Result) error {
	var text strings.Builder
	totals := map[string]int{}
	for _, r := range results {
		totals[r.Word()]++
		if !r.Passed() {
			fmt.Fprintf(&text, "%s %s\n%s\n", r.Word(), terminal.OneLine(r.Case.File+":"+r.Case.ID), indent(r.Explain()))
		}
	}
	writeTable(&text, results)
	fmt.Fprintf(&text, "\n%d passed, %d failed", totals["PASS"], totals["FAIL"])
	if totals["ERROR"] > 0 {
		fmt.Fprintf(&text, ", %d could not run", totals["ERROR"])
	}
	_, err := fmt.Fprintln(out, text.String())
	return err
}

func indent(text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString("  " + line)
	}
	return indented.String()
}

// writeTable puts the case's name last, since its characters may be of any width.
func writeTable(out *strings.Builder, results []*Result) {
	var metrics []string
	header := []string{"RESULT"}
	for _, r := range results {
		for _, m := range slices.Concat(r.marks, r.tallies) {
			if !slices.Contains(metrics, m.metric) {
				metrics = append(metrics, m.metric)
				header = append(header, cmp.Or(columnNames[m.metric], m.metric))
			}
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(append(header, "CASE"), "\t"))
	for _, r := range results {
		row := []string{r.Word()}
		for _, metric := range metrics {
			row = append(row, markOf(slices.Concat(r.marks, r.tallies), metric).shownScore())
		}
		fmt.Fprintln(table, strings.Join(append(row, terminal.OneLine(r.Case.Name())), "\t"))
	}
	_ = table.Flush() // A strings.Builder takes every write.
}
