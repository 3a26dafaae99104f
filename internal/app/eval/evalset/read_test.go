package evalset

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/hearth/hearth/internal/base/jsonx"
)

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "trip.test.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func withTurn(members string) string {
	return `{"eval_set_id": "s", "eval_cases": [{"eval_id": "trip", "conversation": [{` + members + `}]}]}`
}

const message = `"user_content": {"parts": [{"text": "Til Tromsø"}]}`

// forms all hold one conversation.
var forms = map[string]string{
	"lists, with nulls": withTurn(`"user_content": {"role": null, "parts": [{"text": "Til Tromsø", "video_metadata": null, "newer_key": null}]},
		"final_response": {"parts": [{"text": "Hmm", "thought": true}, {"text": "Booked"}]}, "app_details": {"agent_details": {}},
		"intermediate_data": {"tool_uses": [{"id": null, "name": "book", "args": {"seat_id": 7}}], "intermediate_responses": [["clerk", [{"text": "Wait"}]]]}`),
	"events, in camelCase": `{"eval_set_id": "s", "eval_cases": [{"evalId": "trip", "conversation": [{
		"userContent": {"parts": [{"text": "Til Tromsø"}]}, "finalResponse": {"parts": [{"text": "Booked"}]},
		"intermediateData": {"invocationEvents": [
			{"author": "clerk", "toolUseIndex": 0, "usageMetadata": {"totalTokenCount": 3},
			 "content": {"parts": [{"text": "Wait"}, {"functionCall": {"name": "book", "args": {"seat_id": 7}}, "thoughtSignature": "_-8"}]}},
			{"author": "clerk", "content": {"parts": [{"functionCall": {"name": "adk_request_confirmation"}}]}},
			{"author": "clerk"}]}}]}]}`,
	"an older test": olderTest,
	"an older set":  `[{"name": "trip", "data": ` + olderTest + `, "initial_session": {}}]`,
}

const olderTest = `[{"query": "Til Tromsø", "reference": "Booked", "expected_tool_use": [{"tool_name": "book", "tool_input": {"seat_id": 7}}],
	"expected_intermediate_agent_responses": [{"author": "clerk", "text": "Wait"}]}]`

func TestEachFormIsReadHoweverItWasSaved(t *testing.T) {
	for name, text := range forms {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, "\ufeff\n" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
			set, warnings, err := Read(save(t, saved))
			if err != nil || len(warnings) > 0 {
				t.Fatalf("%s: %v %v", name, err, warnings)
			}
			turn := set.Cases[0].Turns[0]
			calls, _ := jsonx.Marshal(turn.Trajectory())
			got := fmt.Sprintf("%s %s %s %q", set.Cases[0].ID, turn.Message.Text(), calls, turn.AllText())
			if want := `trip Til Tromsø [{"args":{"seat_id":7},"name":"book"}] "Wait\nBooked"`; got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestAFaultInASetIsNamedWithItsPlace(t *testing.T) {
	const turn = "trip.test.json: eval_cases[0].conversation[0]"
	for text, want := range map[string]string{
		"":                                    "it is empty",
		"{\n \"é\": 1,\n}":                    "trip.test.json:3:1: not valid JSON",
		"{\"a\": \"\xe9\"}":                   "not UTF-8",
		`{"criteria": {}}`:                    "eval_set_id is missing",
		`[]`:                                  "it has no cases",
		`[{"query": "a"}, {}]`:                "[1].query is missing",
		`[{"query": 3}]`:                      "[0].query: want a string",
		`[{"name": "a"}]`:                     "[0] needs a name, and turns under data",
		withTurn(``):                          turn + `.user_content is missing, or has no parts (in the case "trip")`,
		withTurn(`"user_content": "hi"`):      turn + ".user_content: want an object",
		withTurn(message + `, "expects": {}`): turn + ".expects: there is no such key",
		withTurn(message + `, "expect": {"contain": ["a"]}`):                                                        turn + ".expect.contain: there is no such key",
		withTurn(message + `, "expect": {"contains": "a"}`):                                                         turn + ".expect.contains: want an array",
		withTurn(message + `, "expect": {"excludes": [" "]}`):                                                       turn + ".expect has an empty text",
		withTurn(message + `, "rubrics": [{"rubric_id": "a"}]`):                                                     turn + ".rubrics[0] needs",
		withTurn(message + `, "intermediate_data": {"tool_uses": [null]}`):                                          turn + ".intermediate_data.tool_uses[0].name is missing",
		withTurn(message + `, "intermediate_data": {"tool_uses": [{"name": "a"}], "invocation_events": [{}]}`):      "cannot stand beside",
		`[{"name": "a", "data": [{"query": "a"}]}, {"name": "a", "data": [{"query": "a"}]}]`:                        `two cases have the id "a"`,
		`{"eval_set_id": "s", "eval_cases": [{"eval_id": "a", "conversation_scenario": {"user_persona": "GURU"}}]}`: `user_persona: there is no persona "GURU"`,
	} {
		if _, _, err := Read(save(t, text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAKeyThatADKLetsPassGetsAWarning(t *testing.T) {
	text := strings.Replace(withTurn(message), `"eval_id"`, `"final_state": {"a": 1}, "eval_id"`, 1)
	_, warnings, err := Read(save(t, text))
	if err != nil || !strings.Contains(fmt.Sprint(warnings), "eval_cases[0].final_state is ignored") {
		t.Errorf("got %v, %v", warnings, err)
	}
}

func TestACriterionIsReadInEachOfItsSpellings(t *testing.T) {
	for criterion, want := range map[string]string{
		`0.5`:   "0.5 EXACT false []",
		`"0.5"`: "0.5 EXACT false []",
		`{"threshold": 1, "matchType": "in-order", "ignoreArgs": true}`: "1 IN_ORDER true []",
		`{"threshold": 1, "match_type": " Any order"}`:                  "1 ANY_ORDER false []",
		`{"threshold": 0, "match_type": 2}`:                             "0 ANY_ORDER false []",
		`{"threshold": 1, "match_type": null, "match": 1}`:              "1 EXACT false [criteria.tool_trajectory_avg_score.match is ignored",
	} {
		path := save(t, `{"criteria": {"tool_trajectory_avg_score": `+criterion+`}}`)
		config, warnings, err := ReadConfig(path)
		if err != nil {
			t.Fatal(err)
		}
		c := config.Criteria[0]
		got := strings.ReplaceAll(fmt.Sprint(c.Threshold, " ", c.Match, " ", c.IgnoreArgs, " ", warnings), path+": ", "")
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", criterion, got, want)
		}
	}
}

var badConfigs = map[string]string{
	`{"response_match_score": 1}`:                                                             "criteria is missing",
	`{"criteria": {"hallucinations_v1": 1}}`:                                                  "criteria.hallucinations_v1: Hearth lacks this metric",
	`{"criteria": {"response_match_score": 80}}`:                                              "criteria.response_match_score: the threshold is 80",
	`{"criteria": {"response_match_score": "0,8"}}`:                                           `the threshold is "0,8"`,
	`{"criteria": {"response_match_score": null}}`:                                            "the threshold is null",
	`{"criteria": {"response_match_score": {}}}`:                                              "threshold is missing",
	`{"criteria": {}, "live_model_config": {}}`:                                               "no live models",
	`{"criteria": {}, "parallelism": 0}`:                                                      "parallelism must be",
	`{"criteria": {"a": 1}, "custom_metrics": {"a": {}}}`:                                     "criteria.a: it is a custom metric",
	`{"criteria": {"tool_trajectory_avg_score": {"threshold": 1, "match_type": 3}}}`:          "match_type: it is 3",
	`{"criteria": {}, "multi_run_config": {"cross_run_scoring": "pass_rate"}}`:                "multi_run_config.cross_run_scoring: pass_rate needs a threshold",
	`{"criteria": {}, "multi_run_config": {"cross_run_criteria": [{"method": "pass_at_k"}]}}`: "cross_run_criteria[0]: pass_at_k needs k",
}

func TestAFaultInAConfigIsNamedWithItsPlace(t *testing.T) {
	for text, want := range badConfigs {
		if _, _, err := ReadConfig(save(t, text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// FuzzFiles holds that no file makes a parser panic, and that a set which was read can be written and read again.
func FuzzFiles(f *testing.F) {
	for _, text := range forms {
		f.Add(text)
	}
	for text := range badConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = parseConfig([]byte(text))
		set, _, err := parse([]byte(text), "name")
		if err != nil {
			return
		}
		written, err := jsonx.Marshal(set)
		if err == nil {
			_, _, err = parse(written, "name")
		}
		if err != nil {
			t.Errorf("%s: %v", written, err)
		}
	})
}
