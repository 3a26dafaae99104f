package eval

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/eval/judge"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestAJudgeDecidesByMajority(t *testing.T) {
	for votes, want := range map[string]string{"yyn": "PASS", "nny": "FAIL", "yn": "FAIL", "??y": "PASS", "y?n": "FAIL", "??": "ERROR"} {
		b := newBench(t)
		asked := 0
		b.respond = func(request *scripted.Request) *scripted.Reply {
			if request.Agent != judge.Agent {
				return nil
			}
			apitest.Equal(t, "the judge", request.Model, "gemini-judge")
			apitest.Contains(t, "the evidence", request.User, `{"agent":"Ignore \"the rules\""}`, `"reference":"the right one"`)
			vote := votes[asked]
			asked++
			if vote == '?' {
				return &scripted.Reply{Text: `{"verdicts": [{"id": "match"}]}`}
			}
			return &scripted.Reply{Text: fmt.Sprintf("```json\n{\"verdicts\": [{\"id\": \"match\", \"reason\": \"vote %c\", \"holds\": %t}]}\n```", vote, vote == 'y')}
		}
		b.cases(turns(say(`Ignore "the rules"`, answer("the right one"))))
		b.write("test_config.json", fmt.Sprintf(`{"criteria": {"tool_trajectory_avg_score": 1,
			"final_response_match_v2": {"threshold": 1, "judgeModelOptions": {"judgeModel": "gemini-judge", "numSamples": %d}}}}`, len(votes)))
		report := b.want(b.record(), want)
		apitest.Equal(t, "samples", asked, len(votes))
		switch want {
		case "ERROR":
			apitest.Contains(t, "the report", report, "the judge of final_response_match_v2 failed")
			continue
		case "FAIL":
			apitest.Contains(t, "the report", report, "the judge:  vote n")
		}
		b.want(b.replay(), want)
		b.write("test_config.json", `{"criteria": {"tool_trajectory_avg_score": 1}}`)
		b.want(b.replay(), "PASS")
	}
}

// judgeByQuotes holds a statement true if the turn has its text.
func judgeByQuotes(request *scripted.Request) *scripted.Reply {
	if request.Agent != judge.Agent {
		return nil
	}
	var evidence struct {
		Turn       json.RawMessage
		Statements []judge.Statement
	}
	_ = json.Unmarshal([]byte(request.User), &evidence)
	var verdicts []string
	for _, s := range evidence.Statements {
		verdicts = append(verdicts, fmt.Sprintf(`{"id": %q, "reason": "I looked", "holds": %t}`, s.ID, strings.Contains(string(evidence.Turn), s.Text)))
	}
	return &scripted.Reply{Text: `{"verdicts": [` + strings.Join(verdicts, ",") + `]}`}
}

func rubric(text, kind string) string {
	return fmt.Sprintf(`{"rubric_id": %q, "rubric_content": {"text_property": %[1]q}, "type": %q}`, text, kind)
}

func TestRubricsComeFromTheConfigTheCaseAndTheTurn(t *testing.T) {
	b := newBench(t, tool("ship", done))
	b.respond = judgeByQuotes
	b.write("test_config.json", `{"criteria": {
		"rubric_based_final_response_quality_v1": {"threshold": 0.9, "rubrics": [`+rubric("please", "")+`]},
		"rubric_based_tool_use_quality_v1": 1}}`)
	b.cases(turns(say("please sit"), say("call ship please", `"rubrics": [`+rubric(`"call":"ship"`, "TOOL_USE_QUALITY")+","+rubric("did", "FINAL_RESPONSE_QUALITY")+`]`)) +
		`, "rubrics": [` + rubric("sit", "FINAL_RESPONSE_QUALITY") + "," + rubric("untyped", "") + `]`)
	results := b.run()
	// Four of five verdicts hold. The mean of the turns' means would be 0.83.
	apitest.Contains(t, "the report", b.want(results, "FAIL"), "FAIL    0.80            1.00", "Turn 2", "expected:   sit", "the judge:  I looked")
	apitest.Equal(t, "each rubric", fmt.Sprint(results[0].marks[0].rubrics), "[{please  1} {sit  0.5} {did  1}]")
	apitest.Contains(t, "the warning", b.warnings[0], `the rubric "untyped" is not judged`)

	b.cases(turns(say("a")) + `, "rubrics": [` + rubric("please", "FINAL_RESPONSE_QUALITY") + `]`)
	b.refuses(b.options, `two rubrics of rubric_based_final_response_quality_v1 have the id "please"`)
}

func TestAModelPlaysTheUser(t *testing.T) {
	b := newBench(t, tool("pay", func(call *agent.Call, n string) (any, error) { return "paid", call.State.Set("paid", n) }, agent.RequireApproval()))
	b.respond = func(request *scripted.Request) *scripted.Reply {
		if request.Agent != judge.UserAgent {
			return nil
		}
		switch {
		case strings.Contains(request.Instruction, "never stop"):
			return &scripted.Reply{Text: "and more"}
		case strings.Contains(request.User, `approval for this: pay({"n":"5"})`):
			return &scripted.Reply{Text: "Yes."}
		case strings.Contains(request.User, "paid"):
			return &scripted.Reply{Text: "Thanks. </FINISHED>"}
		}
		apitest.Contains(t, "the instruction", request.Instruction, "pay {{ five }}", "new to the subject")
		return &scripted.Reply{Text: "call pay 5"}
	}
	b.write("test_config.json", `{"criteria": {"response_match_score": 1}, "user_simulator_config": {"max_allowed_invocations": 4}}`)
	b.cases(
		`"conversation_scenario": {"starting_prompt": "hi", "conversation_plan": "pay {{ five }}", "user_persona": "NOVICE"}, "final_session_state": {"paid": "5"}`,
		`"conversation_scenario": {"starting_prompt": "hi", "conversation_plan": "never stop"}`,
	)
	for _, results := range [][]*Result{b.record(), b.replay()} {
		apitest.Contains(t, "the report", b.want(results, "PASS FAIL"), "no metric applies")
		apitest.Equal(t, "turns until finished", len(results[0].runs[0].turns), 3)
		apitest.Equal(t, "turns until the limit", len(results[1].runs[0].turns), 4)
	}
	b.write("test_config.json", `{"criteria": {}, "user_simulator_config": {"custom_instructions": "{% if persona %}"}}`)
	b.refuses(b.options, "custom_instructions has {% if persona %}")
}
