//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/app/eval/evalset"
	"github.com/hearth/hearth/internal/app/eval/score"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

// This file holds the scores and the files of "hearth eval" to the real ADK Python.

var evalTexts = flag.String("eval-texts", "", "a JSON array of texts; each is scored against the next, in place of the test's own pairs")

func askADK(t *testing.T, command, path string, answer any) {
	t.Helper()
	apitest.Equal(t, "ADK's answer", json.Unmarshal([]byte(runScript(t, "adk_eval.py", command, path)), answer), nil)
}

// phrases are what the pairs of texts are made of. The English ones have several forms of their words, for the stemmers.
var phrases = [][]string{
	{"Your order has shipped.", "We are shipping your orders today", "It ships in two days", "pay $12.50 by Friday", "it's paid: 12.5 a day",
		"the refund wasn't approved", "approval of refunds", "skies", "the sky", "dying plants died", "booking_id=A100", "I booked 3 rooms"},
	{"reply quickly", "a quick reply", "replies were generated", "generally available", "check availability", "he tried", "they try", "news", "new keys", "a key"},
	{"Ihre Bestellung wurde versandt.", "Straße", "STRASSE", "café", "cafe\u0301", "İstanbul'da", "ıslak", "Đơn hàng đã được gửi", "ﬁle", "ǅ"},
	{"Ваш заказ отправлен.", "заказы", "ЗАКАЗ", "Η ΟΔΟΣ", "οδός", "οδος", "Σ", "ΑΣ.Α", "Պատվեր", "შეკვეთა"},
	{"明日は東京で雨です。", "東京は晴れ", "ｶﾀｶﾅ", "カタカナ・ラーメン", "您的订单已发货", "订单A100号", "㐀㐁𠀀", "々", "か\u3099", "\u3099"},
	{"주문이 발송되었습니다", "주문", "\u1112\u1161\u11ab", "ㅋㅋ", "ＡＢＣ１２３", "①②", "½", "x²", "Ⅻ"},
	{"สวัสดีครับ", "คำสั่งซื้อ123abc", "น้ำ", "ສະບາຍດີ", "សួស្តី", "မင်္ဂလာပါ။", "๑๒", "฿50", "abcก"},
	{"تم شحن طلبك.", "طَلَب", "١٢٣", "می\u200cخواهم", "ההזמנה נשלחה", "आपका ऑर्डर भेज दिया गया।", "ऑर्डर", "உங்கள் ஆர்டர்", "ትዕዛዝ"},
	{"👍", "❤\ufe0f", "1\ufe0f\u20e3", "👨\u200d👩", "", "\u00a0", "**bold**", "a\u00adb", "https://example.com/a_b?c=1"},
}

func pairsOfTexts(t *testing.T) [][2]string {
	var pairs [][2]string
	if *evalTexts != "" {
		data, err := os.ReadFile(*evalTexts)
		apitest.Equal(t, "read", err, nil)
		var texts []string
		apitest.Equal(t, "the texts", json.Unmarshal(data, &texts), nil)
		for i := 1; i < len(texts); i++ {
			pairs = append(pairs, [2]string{texts[i-1], texts[i]})
		}
		return pairs
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 900 {
		from := slices.Concat(phrases[i%len(phrases)], pick(random, phrases)[:3])
		text := func() string {
			var out strings.Builder
			for range 1 + random.IntN(5) {
				out.WriteString(pick(random, from) + pick(random, []string{" ", " ", ", ", "\n", ""}))
			}
			return out.String()
		}
		pairs = append(pairs, [2]string{text(), text()})
	}
	return pairs
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// groups numbers each token by the first that equals it, so that two stemmers can be compared whatever their stems.
func groups(tokens []string) []int {
	var numbers []int
	for _, token := range tokens {
		numbers = append(numbers, slices.Index(tokens, token))
	}
	return numbers
}

func TestRougeEqualsADKsButForTheStemmer(t *testing.T) {
	pairs := pairsOfTexts(t)
	data, err := json.Marshal(pairs)
	apitest.Equal(t, "encode", err, nil)
	var theirs []struct {
		Score        float64
		Words, Stems []string
	}
	askADK(t, "texts", filepath.Join(writeFiles(t, map[string]string{"pairs": string(data)}), "pairs"), &theirs)

	differing, partial, largest := 0, 0, 0.0
	for i, pair := range pairs {
		if words := slices.Concat(score.Words(pair[0]), score.Words(pair[1])); !slices.Equal(words, theirs[i].Words) {
			t.Errorf("%q: the words are %q, and ADK's are %q", pair, words, theirs[i].Words)
		}
		ours := score.Rouge(pair[0], pair[1])
		if 0 < ours && ours < 1 {
			partial++
		}
		if ours == theirs[i].Score {
			continue
		}
		differing++
		largest = max(largest, math.Abs(ours-theirs[i].Score))
		if stems := slices.Concat(score.Tokens(pair[0]), score.Tokens(pair[1])); slices.Equal(groups(stems), groups(theirs[i].Stems)) {
			t.Errorf("%q: the score is %v and ADK's is %v, though the stemmers agree", pair, ours, theirs[i].Score)
		}
	}
	t.Logf("of %d pairs, %d score between 0 and 1, and the stemmers make %d differ, by at most %.3f", len(pairs), partial, differing, largest)
	if *evalTexts == "" {
		apitest.Equal(t, "the pairs that differ, as docs/eval-scores.md has it", differing, 15)
	}
}

// randomTurn returns a turn in either form, with arguments that are equal in Python though they are written differently.
func randomTurn(names, spellings *rand.Rand) string {
	arguments := [][]string{
		{``, `, "args": null`, `, "args": {}`},
		{`, "args": {"n": 1}`, `, "args": {"n": 1.0}`, `, "args": {"n": true}`, `, "args": {"n": 1e0}`, `, "args": {"n": "1"}`},
		{`, "args": {"n": 9007199254740993}`, `, "args": {"n": 9007199254740993}`, `, "args": {"n": 9007199254740993.0}`},
		{`, "args": {"a": [0.1, {"b": null}], "都市": "東京"}`, `, "args": {"\u90fd\u5e02": "東京", "a": [0.10, {"b": null}]}`, `, "args": {"a": [0.1, {}], "都市": "東京"}`},
	}
	var calls []string
	for range names.IntN(4) {
		name, kind := pick(names, []string{"a", "поиск", "transfer_to_agent"}), pick(names, arguments)
		calls = append(calls, fmt.Sprintf(`{"id": "%d", "name": %q%s}`, spellings.Int(), name, pick(spellings, kind)))
	}
	if spellings.IntN(3) == 0 {
		extra := `{"name": "` + pick(spellings, []string{"a", "b", "adk_request_confirmation", "adk_request_credential"}) + `"}`
		calls = slices.Insert(calls, spellings.IntN(len(calls)+1), extra)
	}
	if spellings.IntN(3) == 0 {
		slices.Reverse(calls)
	}
	steps := `{"tool_uses": [` + strings.Join(calls, ",") + `]}`
	if len(calls) == 0 {
		steps = "null"
	} else if spellings.IntN(2) == 0 {
		steps = `{"invocationEvents": [{"author": "x", "content": {"parts": [{"functionCall": ` + strings.Join(calls, `}, {"function_call": `) + `}]}}]}`
	}
	return `{"user_content": {"parts": [{"text": "hi"}]}, "intermediate_data": ` + steps + `}`
}

func TestTrajectoryScoresEqualADKs(t *testing.T) {
	spellings := rand.New(rand.NewPCG(2, 2))
	var cases []string
	for i := range uint64(400) {
		// Both turns draw the same names, so that they are near enough to match at times.
		expected, actual := randomTurn(rand.New(rand.NewPCG(i, 0)), spellings), randomTurn(rand.New(rand.NewPCG(i, 0)), spellings)
		cases = append(cases, fmt.Sprintf(`{"eval_id": "%d", "conversation": [%s, %s]}`, i, expected, actual))
	}
	files := map[string]string{"set": `{"eval_set_id": "s", "eval_cases": [` + strings.Join(cases, ",") + `]}`}
	for _, match := range []string{`"exact"`, `"In-Order"`, `2`} {
		for _, ignore := range []bool{false, true} {
			files[fmt.Sprint("config", len(files))] = fmt.Sprintf(
				`{"criteria": {"tool_trajectory_avg_score": {"threshold": 1, "match_type": %s, "ignoreArgs": %t}}}`, match, ignore)
		}
	}
	dir := writeFiles(t, files)
	var theirs map[string][]float64
	askADK(t, "trajectories", dir, &theirs)
	apitest.Equal(t, "configs", len(theirs), 6)

	set, _, err := evalset.Read(filepath.Join(dir, "set"))
	apitest.Equal(t, "reading the set", err, nil)
	for name, scores := range theirs {
		config, _, err := evalset.ReadConfig(filepath.Join(dir, name))
		apitest.Equal(t, "reading the config", err, nil)
		matches := 0
		for i, c := range set.Cases {
			difference := score.TrajectoryDifference(config.Criteria[0], c.Turns[0].Trajectory(), c.Turns[1].Trajectory())
			if (difference == "") != (scores[i] == 1) {
				t.Errorf("%s: ADK gives %v, and the difference is %q, for %s", files[name], scores[i], difference, cases[i])
			}
			matches += int(scores[i])
		}
		apitest.Equal(t, fmt.Sprintf("%d matches are neither few nor nearly all", matches), 40 < matches && matches < 360, true)
	}
}

func TestADKReadsTheResultAndReachesTheSameVerdicts(t *testing.T) {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	var mu sync.Mutex
	asked := map[string]int{}
	// A message lists its answer for each run.
	cloud.Gemini.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
		if len(request.Results) == 0 {
			return &scripted.Reply{Calls: []scripted.Call{{Name: "save_note", Args: map[string]any{"title": "camelCase", "content": "x"}}}}
		}
		mu.Lock()
		defer mu.Unlock()
		asked[request.User]++
		return &scripted.Reply{Thought: "Hmm", Text: strings.Split(request.User, "|")[asked[request.User]-1]}
	})
	turn := func(answers string) string {
		return `{"user_content": {"parts": [{"text": "` + answers + `"}, {"inline_data": {"mime_type": "image/png", "data": "_-8="}}]},
			"final_response": {"parts": [{"text": "a b c"}]}, "expect": {"contains": ["a"]},
			"intermediate_data": {"tool_uses": [{"name": "save_note"}], "intermediate_responses": [["x", [{"text": "y"}]]]}}`
	}
	dir := writeFiles(t, map[string]string{
		"agents/notes/root_agent.yaml": "name: notes\ninstruction: Help.\ntools: [{name: save_note}]\n",
		"a.evalset.json": `{"eval_set_id": "s", "eval_cases": [
			{"eval_id": "1", "conversation": [` + turn("a b c|a b c|a b c") + `,` + turn("a b|a b|a b") + `], "final_session_state": {"gone": null}},
			{"eval_id": "2", "conversation": [` + turn("a b c|a|a b c") + `]},
			{"eval_id": "3", "conversation": [` + turn("a|a x|a b c") + `]}]}`,
		"test_config.json": `{"criteria": {"response_match_score": 0.8, "tool_trajectory_avg_score": {"threshold": 1, "ignore_args": true}},
			"multi_run_config": {"cross_run_scoring_by_metric": {"tool_trajectory_avg_score": {"method": "pass_rate", "threshold": 0.5}},
			"cross_run_criteria": [{"method": "pass_at_k", "k": 2, "threshold": 0.9}, {"method": "pass_hat_k", "k": 2}]}}`,
	})
	output, status := evaluate(t, cloud.Env(), "notes", dir+"/a.evalset.json", "--agents", dir+"/agents", "--runs=3", "--json", dir+"/result.json")
	apitest.Equal(t, "the status after "+output, status, 1)

	type summary struct {
		ID      string  `json:"eval_id"`
		Status  int     `json:"final_eval_status"`
		Passed  int     `json:"passed_runs"`
		Rate    float64 `json:"pass_rate"`
		Metrics []struct {
			Name   string  `json:"metric_name"`
			Score  float64 `json:"score"`
			Status int     `json:"eval_status"`
		} `json:"overall_eval_metric_results"`
		Tallies []struct {
			Name   string
			Value  float64
			Status int
		} `json:"cross_run_results"`
	}
	var theirs []summary
	askADK(t, "verdicts", dir, &theirs)
	for i := range theirs {
		const informational = 4
		theirs[i].Metrics = theirs[i].Metrics[:len(theirs[i].Metrics)-informational]
	}
	data, err := os.ReadFile(dir + "/result.json")
	apitest.Equal(t, "read", err, nil)
	var ours struct {
		Summaries []summary `json:"multi_run_case_summaries"`
	}
	apitest.Equal(t, "decode", json.Unmarshal(data, &ours), nil)
	apitest.Equal(t, "the summaries", fmt.Sprint(ours.Summaries), fmt.Sprint(theirs))
	apitest.Contains(t, "the table", output, "2 passed, 1 failed")
	apitest.Contains(t, "the result", string(data), `"function_call"`, `"mime_type"`, `"research_notes"`, `"last_update_time"`)
}
