package eval

import (
	"fmt"
	"slices"

	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/judge"
)

// This file gathers the rubrics of a turn, which may come from the config, the case and the turn itself.

// rubricsFor returns the rubrics of a metric for a turn, by its index: the config's, and those of the case and the turn that have its type.
func (c *Case) rubricsFor(criterion evalset.Criterion, index int) []judge.Statement {
	own := slices.Clone(c.Rubrics)
	if index < len(c.Turns) {
		own = append(own, c.Turns[index].Rubrics...)
	}
	own = slices.DeleteFunc(own, func(rubric evalset.Rubric) bool { return rubric.Type != evalset.RubricTypes[criterion.Metric] })
	var statements []judge.Statement
	for _, rubric := range slices.Concat(criterion.Rubrics, own) {
		statements = append(statements, judge.Statement{ID: rubric.ID, Text: rubric.Content.Text})
	}
	return statements
}

// checkRubrics refuses rubrics that clash, and a metric of rubrics that has none. It warns of those that no metric takes.
func (p *Plan) checkRubrics(c *Case) error {
	var typesInUse []string
	for _, criterion := range c.config.Criteria {
		rubricType, takesRubrics := evalset.RubricTypes[criterion.Metric]
		if !takesRubrics {
			continue
		}
		typesInUse = append(typesInUse, rubricType)
		count := 0
		for turn := range max(len(c.Turns), 1) {
			statements := c.rubricsFor(criterion, turn)
			count += len(statements)
			if id, ok := repeatedID(statements); ok {
				return fmt.Errorf("two rubrics of %s have the id %q", criterion.Metric, id)
			}
		}
		if count == 0 {
			p.options.Warn(fmt.Sprintf("%s: %s has no rubric: give it some in the config, or some of the type %s in the case",
				c.Name(), criterion.Metric, rubricType))
		}
	}
	own := slices.Clone(c.Rubrics)
	for _, turn := range c.Turns {
		own = append(own, turn.Rubrics...)
	}
	for _, rubric := range own {
		if !slices.Contains(typesInUse, rubric.Type) {
			p.options.Warn(fmt.Sprintf("%s: the rubric %q is not judged, since no metric of the config takes the type %q", c.Name(), rubric.ID, rubric.Type))
		}
	}
	return nil
}

func repeatedID(statements []judge.Statement) (string, bool) {
	seen := map[string]bool{}
	for _, statement := range statements {
		if seen[statement.ID] {
			return statement.ID, true
		}
		seen[statement.ID] = true
	}
	return "", false
}
