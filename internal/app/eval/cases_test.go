package eval

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/plugins"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
)

func done(_ *agent.Call, n string) (any, error) { return "did " + n, nil }

func TestAFailureShowsTheTurnAndTheFirstDifference(t *testing.T) {
	b := newBench(t, tool("ship", done))
	b.cases(
		turns(say("good morning", answer("Good morning!")), say("call ship 7", answer("result did 7"), uses(`{"name": "ship", "args": {"n": "7"}}`))),
		turns(say("fine", answer("fine")), say("call ship 8", answer("result was 9"), uses(`{"name": "ship", "args": {"n": "9"}}`))),
	)
	report := b.want(b.run(), "PASS FAIL")
	apitest.Contains(t, "the report", report,
		"tool_trajectory_avg_score is 0.50, and needs 1; response_match_score is 0.67, and needs 0.8",
		"Turn 2: call ship 8", `expected:   ship({"n":"9"})`, `actual:     ship({"n":"8"})`, `args.n is "8", and should be "9"`,
		"expected:   result was 9", `word 2 is "did", and should be "was"`, "FAIL    0.50        0.67   a:c2", "1 passed, 1 failed")
	lacks(t, "the report", report, "Turn 1")
}

func TestAScoreIsTheMeanOverTurns(t *testing.T) {
	b := newBench(t)
	b.cases(turns(say("a b", answer("a b")), say("a b", answer("c d"))))
	b.write("test_config.json", `{"criteria": {"response_match_score": 0.5}}`)
	b.want(b.run(), "PASS")
	b.write("strict.json", `{"criteria": {"response_match_score": 0.51}}`)
	b.options.Config = b.path("strict.json")
	b.want(b.run(), "FAIL")
}

func TestExpectChecksWordsAndSparesRouge(t *testing.T) {
	b := newBench(t)
	const refund = "The refund was NOT\napproved."
	b.cases(
		turns(say(refund, answer("The refund was approved."))),
		turns(say(refund, answer("The refund was approved."), `"expect": {"excludes": ["not approved"]}`)),
		turns(say(refund, has("Refund"))),
		turns(say(refund, has("voucher"))),
		turns(say(refund)),
	)
	report := b.want(b.run(), "PASS FAIL PASS FAIL FAIL")
	apitest.Contains(t, "the report", report, `the answer has "not approved"`, `the answer lacks "voucher"`, "give it a final_response, or an expect")
}

func TestCasesRunSideBySideAndShareNoState(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(4)
	b := newBench(t, tool("count", func(call *agent.Call, _ string) (any, error) {
		arrived.Done()
		arrived.Wait()
		return "ok", errors.Join(call.State.Add("app:n", 1), call.State.Add("user:n", 1))
	}))
	b.onlyExpect()
	count := turns(say("call count")) + `, "session_input": {"app_name": "other", "user_id": "u", "state": {"user:n": 5, "cart": [1]}}`
	b.cases(
		count+`, "final_session_state": {"app:n": 1.0, "user:n": 6, "gone": null}`,
		count+`, "final_session_state": {"app:n": 1}`,
		count+`, "final_session_state": {"cart": [2], "absent": 1}`,
		count+`, "final_session_state": {"app:n": true}`,
	)
	report := b.want(b.run(), "PASS PASS FAIL FAIL")
	apitest.Contains(t, "the report", report, "cart[0] is 1, and should be 2", "absent is missing, and should be 1")
}

func TestANewSessionRecallsTheLastAndHasNoneOfItsHistory(t *testing.T) {
	b := newBench(t, agent.PreloadMemory(), tools.GetSessionState(), tool("set", func(call *agent.Call, n string) (any, error) {
		return "ok", errors.Join(call.State.Set("own", n), call.State.Set("user:shared", n))
	}))
	b.respond = func(request *scripted.Request) *scripted.Reply {
		// Any history would come before the memories.
		if request.User == "my boat?" && request.Contents[0].Parts[0].Text == request.Recalled {
			return &scripted.Reply{Text: request.Recalled}
		}
		return nil
	}
	b.onlyExpect()
	b.options.Settings.MemoryModel = "gemini-3.8-flash"
	start := `, "session_input": {"app_name": "shop", "user_id": "u", "state": {"own": "first", "user:shared": "first"}}`
	b.cases(
		turns(say("my boat is Tern"), say("call set second"), say("my boat?", `"new_session": true`, has("my boat is Tern")))+
			start+`, "final_session_state": {"own": "first", "user:shared": "second"}`,
		turns(say("my boat?", has("Tern"))),
	)
	b.want(b.record(), "PASS FAIL")
	apitest.Contains(t, "the recording", b.recorded(), "the save before turn 3", agent.FactExtractor, `"recalled": [`)
	lacks(t, "the replay", b.want(b.replay(), "PASS FAIL"), "differs")
}

func TestASessionCanStartWithEvents(t *testing.T) {
	b := newBench(t)
	b.respond = func(request *scripted.Request) *scripted.Reply {
		return &scripted.Reply{Text: request.Contents[0].Parts[0].Text}
	}
	b.cases(turns(say("hello", answer("earlier words"))) + `, "final_session_state": {"user:a": 1, "b": 2},
		"session_input": {"app_name": "shop", "user_id": "u", "session_id": "s7", "events": [
			{"author": "user", "content": {"role": "user", "parts": [{"text": "earlier words"}]}},
			{"author": "clerk", "content": {"role": "model", "parts": [{"text": "yes"}]}, "actions": {"state_delta": {"user:a": 1, "b": 2}}}]}`)
	results := b.run()
	b.want(results, "PASS")
	apitest.Equal(t, "session", results[0].runs[0].session.Key, sessionstore.Key{App: "shop", User: "u", ID: "s7"})
}

func TestToolResultsAnswerInTheToolsPlace(t *testing.T) {
	var ran atomic.Int32
	counted := func(call *agent.Call, n string) (any, error) {
		ran.Add(1)
		return done(call, n)
	}
	b := newBench(t, tool("ship", counted), tool("pay", counted, agent.RequireApproval()))
	b.onlyExpect()
	b.cases(
		turns(say("call ship 1", `"tool_results": {"ship": {"late": true}}`, has(`{"late":true}`)), say("call ship 2", has("did 2"))),
		turns(say("call ship 1", `"tool_results": {"ship": [1], "shipp": 2}`, has(`{"result":[1]}`))),
		turns(say("call pay 1", `"tool_results": {"pay": "pretended"}`), say("how long?"), approve("", true, has("pretended"))),
	)
	b.want(b.record(), "PASS PASS PASS")
	b.want(b.replay(), "PASS PASS PASS")
	apitest.Equal(t, "real calls", ran.Load(), 1)
	apitest.Contains(t, "the warning", strings.Join(b.warnings, "\n"), `a:c2: turn 1 has tool_results for "shipp"`)
}

func TestTheNextTurnAnswersAnApproval(t *testing.T) {
	mark := func(call *agent.Call, n string) (any, error) { return "did " + n, call.State.Append("paid", n) }
	b := newBench(t, tool("pay", mark, agent.RequireApproval()), tool("refund", mark, agent.RequireStaffApproval()),
		tool("render", func(*agent.Call, string) (any, error) { return nil, nil }, agent.LongRunning()))
	pay := func(n string) string { return `{"name": "pay", "args": {"n": "` + n + `"}}` }
	question := func(id, call string) string {
		return `{"id": "` + id + `", "name": "adk_request_confirmation", "args": {"originalFunctionCall": ` + call + `}}`
	}
	b.cases(
		turns(say("call pay 1", uses(pay("1"))), approve("an-old-id", true, answer("result did 1"))),
		turns(say("call pay 1", uses(pay("1"))), approve("", false, has("declined")))+`, "final_session_state": {"paid": null}`,
		turns(say("call refund 1", uses(`{"name": "refund", "args": {"n": "1"}}`)), say("later", answer("later")), approve("", true, has("did 1"))),
		turns(say("call pay 1, pay 2", uses(pay("1")+","+pay("2")+","+question("q1", pay("1"))+","+question("q2", pay("2")))),
			approve("q2", true), approve("q1", false, has("declined")))+`, "final_session_state": {"paid": ["2"]}`,
		turns(say("call render 1", uses(`{"name": "render", "args": {"n": "1"}}`)),
			sendPart(`{"function_response": {"name": "render", "response": {"film": "ready"}}}`, has("ready"))),
		turns(say("hello", answer("hello")), approve("", true)),
		turns(say("call refund 1", uses(question("q1", pay("1")))), approve("q1", true)),
	)
	const words = "PASS PASS PASS PASS PASS FAIL FAIL"
	report := b.want(b.record(), words)
	apitest.Contains(t, "the report", report, "the agent has not made one", "it answers the call of pay, and the call that waits is of refund")
	b.options.Files[0] += ":c1,c2,c3,c4,c5"
	b.want(b.replay(), "PASS PASS PASS PASS PASS")
}

func TestAnAgentAsAToolIsOneCallAndMayAskForApproval(t *testing.T) {
	b := newBench(t)
	b.build = func(model agent.Model) agent.Agent {
		inner := &agent.LLM{Name: "cashier", Model: model, Tools: []agent.Tool{tool("pay", done, agent.RequireApproval())}}
		return &agent.LLM{Name: "clerk", Model: model, Tools: []agent.Tool{agent.AsTool(inner)}}
	}
	b.respond = func(request *scripted.Request) *scripted.Reply {
		if request.User == "go" && len(request.Results) == 0 {
			return &scripted.Reply{Calls: []scripted.Call{{Name: "cashier", Args: map[string]any{"request": "call pay 3"}}}}
		}
		return nil
	}
	b.cases(turns(say("go", uses(`{"name": "cashier", "args": {"request": "call pay 3"}}`)), approve("", true, has("did 3"))))
	b.want(b.record(), "PASS")
	b.want(b.replay(), "PASS")
}

func TestAnAgentsErrorFailsItsCaseAndSparesTheRecording(t *testing.T) {
	b := newBench(t)
	b.cases(turns(say("one", answer("one"))))
	b.want(b.record(), "PASS")
	before := b.recorded()
	b.model.Inject(scripted.Fault{Status: 401})
	apitest.Contains(t, "the report", b.want(b.record(), "FAIL"), "the conversation broke off", "Turn 1: one", "401")
	apitest.Equal(t, "the recording", b.recorded(), before)
	apitest.Contains(t, "the warning", strings.Join(b.warnings, "\n"), "a:c1 is not recorded")
}

func TestPluginsAndConfigureApplyButNoRealStoreDoes(t *testing.T) {
	b := newBench(t)
	closed := 0
	b.options.Program.Plugins = []agent.Plugin{plugins.Redact(plugins.CardNumbers()), {Name: "mine", Close: func() error { closed++; return nil }}}
	b.options.Program.Configure = func(config *functions.Config) {
		config.InitialState = sessionstore.State{"plan": []byte(`"free"`)}
		config.Store = nil
	}
	b.options.Settings.Store = "postgres://production"
	card := turns(say("4111 1111 1111 1111", `"expect": {"excludes": ["4111"]}`)) + `, "final_session_state": {"plan": "free"}`
	b.cases(card, card)
	b.want(b.run(), "PASS PASS")
	apitest.Equal(t, "times closed", closed, 1)
}

func TestSeveralRunsMakeOneVerdict(t *testing.T) {
	for config, want := range map[string]string{
		``:                                     "PASS",
		`"cross_run_scoring": "min_over_runs"`: "FAIL",
		`"cross_run_scoring": {"method": "pass_rate", "threshold": 0.8}`:                                "FAIL",
		`"cross_run_scoring_by_metric": {"response_match_score": "min_over_runs"}`:                      "FAIL",
		`"cross_run_criteria": [{"method": "pass_at_k", "k": 2, "threshold": 1}]`:                       "PASS",
		`"cross_run_criteria": [{"method": "pass_hat_k", "k": 2, "threshold": 0.51}]`:                   "FAIL",
		`"cross_run_criteria": [{"method": "pass_hat_k", "k": 4}], "cross_run_scoring": "mean_of_runs"`: "PASS",
	} {
		b := newBench(t)
		b.respond = func(*scripted.Request) *scripted.Reply {
			if b.model.Count() == 2 {
				return &scripted.Reply{Text: "wrong"}
			}
			return nil
		}
		b.cases(turns(say("right", answer("right"))))
		b.write("test_config.json", `{"criteria": {"response_match_score": 0.75}, "multi_run_config": {`+strings.TrimSuffix(`"num_runs": 4,`+config, ",")+`}}`)
		live := b.want(b.record(), want)
		apitest.Equal(t, "the replay's report", b.want(b.replay(), want), live)
		if want == "FAIL" {
			apitest.Contains(t, config, live, "Run 2 of 4:", "actual:     wrong")
		}
	}
}

func TestAnInterruptIsNoFailureOfTheAgent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	b := newBench(t, tool("stop", func(*agent.Call, string) (any, error) { cancel(); return "", nil }))
	b.cases(turns(say("call stop")))
	plan, err := Open(ctx, b.options)
	apitest.Equal(t, "open", err, nil)
	apitest.Equal(t, "the error", plan.Run(ctx, plan.Cases[0]).Err, errInterrupted)
	apitest.Equal(t, "close", plan.Close(), nil)
}

func TestCasesAreChosenByFileAndID(t *testing.T) {
	b := newBench(t)
	hello := turns(say("a", answer("a")))
	b.cases(hello, hello, hello)
	b.write("more/b.test.json", `[{"query": "a", "reference": "b"}]`)
	b.write("more/test_config.json", `{"criteria": {"response_match_score": 0}}`)
	b.write("odd.json", `{"eval_set_id": "x", "eval_cases": [{"eval_id": "../a:b,c", `+hello+`}]}`)
	b.options.Files = []string{b.path("a.evalset.json:c3, c1"), b.path("a.evalset.json:c1"), b.path("more"), b.path("odd.json") + ":../a:b,c"}
	var names []string
	for _, result := range b.record() {
		names = append(names, result.Word()+" "+result.Case.Name())
	}
	apitest.Equal(t, "cases", strings.Join(names, "; "), "PASS a:c3; PASS a:c1; PASS b:b; PASS odd:../a:b,c")
	b.want(b.replay(), "PASS PASS PASS PASS")
}

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	b := newBench(t)
	b.cases(turns(say("a")))
	b.write("lacking.json", `{"criteria": {"safety_v1": 0.8}}`)
	b.write("k.json", `{"criteria": {}, "multi_run_config": {"cross_run_criteria": [{"method": "pass_at_k", "k": 3}]}}`)
	b.write("twin/A.test.json", `[{"name": "c1", "data": [{"query": "a"}]}]`)
	for want, change := range map[string]func(*Options){
		`a.evalset.json: there is no case "c2"; it has ["c1"]`: func(o *Options) { o.Files = []string{b.path("a.evalset.json:c2")} },
		"b.json: there is no such file":                        func(o *Options) { o.Files = []string{b.path("b.json")} },
		"has no .evalset.json":                                 func(o *Options) { o.Files = []string{t.TempDir()} },
		"missing.json":                                         func(o *Options) { o.Config = b.path("missing.json") },
		"criteria.safety_v1: Hearth lacks this metric":         func(o *Options) { o.Config = b.path("lacking.json") },
		"has k = 3, and there are 1 runs":                      func(o *Options) { o.Config = b.path("k.json") },
		`no app named "shops"; there are: shop`:                func(o *Options) { o.App = "shops" },
		"it has no recording at":                               func(o *Options) { o.Replay = b.dir },
		"not both":                                             func(o *Options) { o.Replay, o.Record = b.dir, b.dir },
		"would share the recording":                            func(o *Options) { o.Files, o.Record = []string{b.dir}, b.dir },
	} {
		options := b.options
		change(&options)
		b.refuses(options, want)
	}
	apitest.Equal(t, "model calls", b.model.Count(), 0)
}

func TestParallelAgentsCannotCountOnEachOthersState(t *testing.T) {
	b := newBench(t)
	needs := "{draft?}{user:n}"
	b.build = func(model agent.Model) agent.Agent {
		count := func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
			return nil, turn.State.Add("user:n", 1)
		}
		return &agent.Sequence{Name: "all", Agents: []agent.Agent{
			&agent.Parallel{Name: "both", Agents: []agent.Agent{
				&agent.LLM{Name: "writer", Model: model, OutputKey: "draft", BeforeAgent: []agent.Callback{count}},
				&agent.Sequence{Name: "steps", Agents: []agent.Agent{
					&agent.LLM{Name: "reader", Model: model, Instruction: "[" + needs + "]", OutputKey: "notes", BeforeAgent: []agent.Callback{count}},
					&agent.LLM{Name: "checker", Model: model, Instruction: "{notes} {user:n}", OutputKey: "checked"},
				}},
			}},
			&agent.LLM{Name: "last", Model: model, Instruction: "{draft} {checked} {user:n}"},
		}}
	}
	b.respond = func(request *scripted.Request) *scripted.Reply {
		_, instruction, _ := strings.Cut(request.Instruction, "\n\n")
		return &scripted.Reply{Text: cmp.Or(instruction, "text")}
	}
	b.onlyExpect()
	b.cases(turns(say("go", has("text [6] 6 7"))) + `, "session_input": {"app_name": "a", "user_id": "u", "state": {"user:n": 5}}`)
	b.want(b.run(), "PASS")
	needs = "{draft}"
	apitest.Contains(t, "the report", b.want(b.run(), "FAIL"), `missing state key "draft"`)
}

func TestNoAnswerIsNoPass(t *testing.T) {
	b := newBench(t, tool("pay", done, agent.RequireApproval()))
	b.respond = func(request *scripted.Request) *scripted.Reply {
		if request.User == "blocked" {
			return &scripted.Reply{FinishReason: genai.FinishReasonSafety}
		}
		return nil
	}
	b.cases(
		turns(say("blocked", `"expect": {"excludes": ["refund"]}`)),
		turns(say("call pay 1", uses(`{"name": "pay", "args": {"n": "1"}}`)), say("an answer is due here")),
		turns(),
		turns(say("a", answer("a")))+`, "final_session_state": {"temp:a": 1}`,
	)
	report := b.want(b.run(), "FAIL FAIL ERROR PASS")
	apitest.Contains(t, "the report", report, "(no words: SAFETY", "Turn 2: an answer is due here", "its conversation is missing or empty")
	apitest.Contains(t, "the warning", b.warnings[0], "final_session_state.temp:a is not checked")
}

func TestEachTurnHasTheCasesTempKeys(t *testing.T) {
	b := newBench(t, tool("read", func(call *agent.Call, _ string) (any, error) {
		var pass string
		_, err := call.State.Get("temp:pass", &pass)
		return pass, err
	}))
	b.onlyExpect()
	b.cases(turns(say("call read", has("sesame")), say("call read", `"new_session": true`, has("sesame"))) +
		`, "session_input": {"app_name": "a", "user_id": "u", "state": {"temp:pass": "sesame"}}`)
	b.want(b.run(), "PASS")
}

func TestAFailureToDistilFactsIsAnError(t *testing.T) {
	b := newBench(t)
	b.options.Settings.MemoryModel = "gemini-3.8-flash"
	b.respond = func(*scripted.Request) *scripted.Reply {
		b.model.Inject(scripted.Fault{Status: 401, Times: 1})
		return nil
	}
	b.cases(turns(say("I keep bees", answer("I keep bees")), say("b", `"new_session": true`, answer("b"))))
	apitest.Contains(t, "the report", b.want(b.run(), "ERROR"), "facts could not be distilled")
}
