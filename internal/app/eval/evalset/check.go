package evalset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"
)

// This file finds what a decoded set lacks. Each error begins with the path to the fault.

// checkCases holds the rules that every form shares.
func (s *Set) checkCases() error {
	if len(s.Cases) == 0 {
		return errors.New("it has no cases")
	}
	seen := map[string]bool{}
	for _, c := range s.Cases {
		if seen[c.ID] {
			return fmt.Errorf("two cases have the id %q", c.ID)
		}
		seen[c.ID] = true
	}
	return nil
}

func (s *Set) checkCurrent() error {
	if s.ID == "" {
		return errors.New("eval_set_id is missing, so it is no eval set")
	}
	for i, c := range s.Cases {
		if c.ID == "" {
			return fmt.Errorf("eval_cases[%d].eval_id is missing", i)
		}
		if err := c.check(); err != nil {
			return fmt.Errorf("eval_cases[%d].%w (in the case %q)", i, err, c.ID)
		}
	}
	return nil
}

func (c Case) check() error {
	switch {
	case len(c.Turns) > 0 && c.Scenario != nil:
		return errors.New("conversation_scenario cannot stand beside a conversation")
	case c.Scenario != nil && isBlank(c.Scenario.Opening):
		return errors.New("conversation_scenario.starting_prompt is missing")
	case c.Scenario != nil && isBlank(c.Scenario.Plan):
		return errors.New("conversation_scenario.conversation_plan is missing")
	case c.Start != nil && slices.Contains(c.Start.Events, nil):
		return errors.New("session_input.events has a null")
	}
	for i, turn := range c.Turns {
		if err := turn.check(); err != nil {
			return fmt.Errorf("conversation[%d].%w", i, err)
		}
	}
	return checkRubrics(c.Rubrics)
}

func (t Turn) check() error {
	if len(t.Message.parts()) == 0 {
		return errors.New("user_content is missing, or has no parts")
	}
	if t.Steps != nil {
		if err := t.Steps.check(); err != nil {
			return fmt.Errorf("intermediate_data.%w", err)
		}
	}
	if t.Expect != nil && slices.ContainsFunc(slices.Concat(t.Expect.Contains, t.Expect.Excludes), isBlank) {
		return errors.New("expect has an empty text, which every answer contains")
	}
	return checkRubrics(t.Rubrics)
}

func (s *Steps) check() error {
	hasLists := len(s.Calls)+len(s.Results)+len(s.Remarks) > 0
	if hasLists && len(s.Events) > 0 {
		return errors.New("invocation_events cannot stand beside tool_uses, tool_responses or intermediate_responses")
	}
	lacksName := func(call *genai.FunctionCall) bool { return call == nil || call.Name == "" }
	if i := slices.IndexFunc(s.Calls, lacksName); i >= 0 {
		return fmt.Errorf("tool_uses[%d].name is missing", i)
	}
	if i := slices.Index(s.Results, nil); i >= 0 {
		return fmt.Errorf("tool_responses[%d] is null", i)
	}
	return nil
}

func checkRubrics(rubrics []Rubric) error {
	for i, rubric := range rubrics {
		if rubric.ID == "" || isBlank(rubric.Content.Text) {
			return fmt.Errorf("rubrics[%d] needs rubric_id and rubric_content.text_property", i)
		}
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
