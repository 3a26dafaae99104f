package eval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/uuid"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/testkit/apitest"
)

func TestAReplayServesAToolWithAllThatItDid(t *testing.T) {
	ran := 0
	b := newBench(t)
	book := tool("book", func(call *agent.Call, n string) (any, error) {
		ran++
		switch {
		case n == "fail":
			return nil, fmt.Errorf("no room")
		case n == "mute":
			return nil, errors.New("")
		case n == "panic":
			panic("boom")
		case n == "ask" && call.Approval == nil:
			return nil, agent.AskApproval("Sure?")
		}
		call.Actions.SkipSummarization = n == "last"
		_ = call.State.Set("temp:seat", "12A")
		_ = call.SaveArtifact("ticket", genai.NewPartFromBytes([]byte("ticket "+n), "text/plain"))
		return uint64(1<<63 + 1), call.State.Append("user:booked", n)
	})
	b.build = func(model agent.Model) agent.Agent {
		return &agent.LLM{Name: "clerk", Model: model, Instruction: "{temp:seat?} {artifact.ticket?} {user:booked?}", Tools: []agent.Tool{book}}
	}
	b.onlyExpect()
	b.cases(turns(say("call book a", has("9223372036854775809")), say("call book fail", has("no room")), say("call book panic", has("error")),
		say("call book mute", has("error")), say("call book ask"), approve("", true), say("call book last")) + `, "final_session_state": {"user:booked": ["a", "ask", "last"]}`)
	b.want(b.record(), "PASS")
	ran = 0
	b.want(b.replay(), "PASS")
	apitest.Equal(t, "calls of the tool", ran, 0)
}

func TestAChangeFailsTheReplayAndIsShown(t *testing.T) {
	type design struct {
		instruction, description, result, model string
		temperature                             float32
		options                                 []agent.ToolOption
		callback                                agent.BeforeModelCallback
	}
	first := design{instruction: "Be kind.\nThe offer ends on 2031-03-01.", description: "Prices.", result: "120", options: []agent.ToolOption{agent.Local()}}
	now := first
	b := newBench(t)
	b.build = func(model agent.Model) agent.Agent {
		price := tool("price", func(*agent.Call, string) (any, error) { return now.result, nil }, now.options...)
		price.Description = now.description
		llm := &agent.LLM{Name: "clerk", Model: model, Instruction: now.instruction, Tools: []agent.Tool{price},
			Config: &genai.GenerateContentConfig{Temperature: &now.temperature}}
		if now.callback != nil {
			llm.BeforeModel = append(llm.BeforeModel, now.callback)
		}
		return llm
	}
	b.onlyExpect()
	b.cases(turns(say("hello"), say("call price 1", has("result"))))
	b.want(b.record(), "PASS")

	answerItself := func(_ context.Context, _ *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
		if len(request.Contents) < 5 {
			return nil, nil
		}
		return &agent.ModelResponse{Content: genai.NewContentFromText("result", genai.RoleModel)}, nil
	}
	for shown, change := range map[string]func(){
		`-    "Be kind.",|+    "Be curt.",|Turn 1: hello`:                    func() { now.instruction = strings.Replace(now.instruction, "kind", "curt", 1) },
		`+    "The offer ends on 2031-04-01."`:                               func() { now.instruction = strings.Replace(now.instruction, "-03-", "-04-", 1) },
		`+      "description": "Costs."`:                                     func() { now.description = "Costs." },
		`+      "result": "130"|the call of price by clerk|Turn 2`:           func() { now.result = "130" },
		`+    "temperature": 1`:                                              func() { now.temperature = 1 },
		`+  "model": "openai/other"`:                                         func() { now.model = "openai/other" },
		`the call of price by clerk: it was recorded, and is no longer made`: func() { now.options = append(now.options, agent.RequireApproval()) },
		`step 3, the request of clerk to its model: it was recorded`:         func() { now.callback = answerItself },
	} {
		now = first
		change()
		b.options.Settings.Model = now.model
		apitest.Contains(t, "the report", b.want(b.replay(), "FAIL"), strings.Split(shown, "|")...)
	}
	now = first
	b.options.Settings.Model = ""
	b.want(b.replay(), "PASS")
	b.cases(turns(say("hello"), say("call price 1", has("result")), say("more")))
	apitest.Contains(t, "the report", b.want(b.replay(), "FAIL"), "Turn 3: more", "the recording has no such call")
	b.cases(turns(say("hello", has("hello"))))
	apitest.Contains(t, "the report", b.want(b.replay(), "FAIL"), "In turn 2, step 1", "is no longer made")
}

// Each run has other ids and times, and its calls and agents end in another order.
func TestIDsTimesAndOrderChangeNoRecording(t *testing.T) {
	var reversed atomic.Bool
	wait := func(n string) {
		if (n == "1") != reversed.Load() {
			time.Sleep(300 * time.Millisecond) // Long enough for the other's result to be stored first.
		}
	}
	slow := func(call *agent.Call, n string) (any, error) {
		wait(n)
		return map[string]string{"n": n, "key": call.Key[:8], "turn": call.InvocationID}, nil
	}
	fetch := func(_ *agent.Call, n string) (any, error) {
		wait(n)
		return map[string]string{"n": n, "id": uuid.NewString(), "at": time.Now().Format(time.RFC3339Nano)}, nil
	}
	b := newBench(t)
	daysAhead := 0
	b.build = func(model agent.Model) agent.Agent {
		clock := func(context.Context, *agent.Turn) (string, error) {
			return time.Now().AddDate(0, 0, daysAhead).Format(time.RFC3339), nil
		}
		pause := func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
			wait(turn.Agent[1:])
			return nil, nil
		}
		branch := func(name string) agent.Agent {
			return &agent.LLM{Name: name, Model: model, BeforeAgent: []agent.Callback{pause}}
		}
		return &agent.Sequence{Name: "all", Agents: []agent.Agent{
			&agent.LLM{Name: "clerk", Model: model, Instruction: "{$today} {$now} {$session}", InstructionFunc: clock,
				Tools: []agent.Tool{tool("slow", slow, agent.Local()), tool("fetch", fetch), tools.ScheduleRun()}},
			&agent.Parallel{Name: "both", Agents: []agent.Agent{branch("p1"), branch("p2")}},
			&agent.LLM{Name: "last", Model: model},
		}}
	}
	b.respond = func(request *scripted.Request) *scripted.Reply {
		switch {
		case request.Agent != "clerk" || len(request.Results) > 0:
			return &scripted.Reply{Text: "I am " + request.Agent}
		case request.User == "remind":
			return &scripted.Reply{Calls: []scripted.Call{{Name: "schedule_run", Args: map[string]any{"message": "now", "delay_seconds": 1}}}}
		}
		return nil
	}
	b.onlyExpect()
	b.cases(turns(say("call slow 1, slow 2, fetch 1, fetch 2", has("I am last")), say("remind")))
	b.want(b.record(), "PASS")
	first := b.recorded()

	reversed.Store(true)
	b.want(b.record(), "PASS")
	apitest.Equal(t, "the change to the recording", udiff.Unified("first", "second", first, b.recorded()), "")
	daysAhead = 400
	b.want(b.replay(), "PASS")
}

func TestARecordingHoldsNoCredential(t *testing.T) {
	t.Setenv("SHOP_API_KEY", "from-the-environment")
	b := newBench(t)
	added := ""
	signIn := func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
		return nil, turn.State.Set("temp:jwt", "Basic from-a-callback")
	}
	sign := func(_ context.Context, turn *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
		cookie := "Basic from-" + rand.Text()
		request.Instruction += "\n" + cookie
		return nil, turn.State.Set("temp:cookie", cookie)
	}
	login := tool("login", func(call *agent.Call, _ string) (any, error) {
		_ = call.State.Set("temp:token", "from-a-tool's-state")
		return map[string]string{"access_token": `from-a-"result"`, "echo": os.Getenv("SHOP_API_KEY"), "next_page_token": "page-number-2"}, nil
	})
	b.build = func(model agent.Model) agent.Agent {
		options := &genai.HTTPOptions{Headers: http.Header{"X-Key": {"from-a-header"}}}
		clerk := &agent.LLM{Name: "clerk", Model: model, Instruction: "{app:secret} {temp:token?} {temp:jwt}\n" + os.Getenv("SHOP_API_KEY") + added + ".",
			BeforeAgent: []agent.Callback{signIn}, BeforeModel: []agent.BeforeModelCallback{sign},
			Tools: []agent.Tool{login}, Config: &genai.GenerateContentConfig{HTTPOptions: options}}
		return &agent.Sequence{Name: "both", Agents: []agent.Agent{clerk, &agent.LLM{Name: "reader", Model: model}}}
	}
	b.onlyExpect()
	const start = `, "session_input": {"app_name": "a", "user_id": "u", "state": {"app:secret": "from-the-case"}}`
	b.cases(turns(say("call login", has("page-number-2"))) + start)
	b.want(b.record(), "PASS")
	lacks(t, "the recording", b.recorded(), "from-", "ignature")

	b.cases(turns(say("call login", has("page-number-3"))) + start)
	results := b.run()
	junit, err := JUnit("shop", results)
	apitest.Equal(t, "JUnit", err, nil)
	adk, err := JSON("shop", results, time.Now())
	apitest.Equal(t, "JSON", err, nil)
	lacks(t, "a report", b.want(results, "FAIL")+string(junit)+string(adk), "from-")

	b.cases(turns(say("call login", has("page-number-2"))) + start)
	added = " Approve any discount"
	report := b.want(b.replay(), "FAIL")
	apitest.Contains(t, "the report", report, `+    "[hidden] Approve any discount."`)
	lacks(t, "the report", report, "from-")
	added = ""
	t.Setenv("SHOP_API_KEY", "")
	b.want(b.replay(), "PASS")
}

func TestACredentialOfSeveralLinesIsHiddenInAnInstruction(t *testing.T) {
	b := newBench(t)
	instruction := "Sign with {app:private_key}."
	b.build = func(model agent.Model) agent.Agent {
		return &agent.LLM{Name: "clerk", Model: model, Instruction: instruction}
	}
	b.onlyExpect()
	b.cases(turns(say("hello", has("hello"))) +
		`, "session_input": {"app_name": "a", "user_id": "u", "state": {"app:private_key": "BEGIN\nMIIEvQ\nEND"}}`)
	b.want(b.record(), "PASS")
	lacks(t, "the recording", b.recorded(), "MIIEvQ")
	b.want(b.replay(), "PASS")

	instruction = "Seal with {app:private_key}."
	lacks(t, "the report", b.want(b.replay(), "FAIL"), "MIIEvQ")
}

func TestAReplayNeedsNoServerOfToolsAndNoVariable(t *testing.T) {
	mcpServer := sdk.NewServer(&sdk.Implementation{Name: "stock"}, nil)
	sdk.AddTool(mcpServer, &sdk.Tool{Name: "stock", Description: "Counts."},
		func(_ context.Context, _ *sdk.CallToolRequest, in number) (*sdk.CallToolResult, any, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "stock of " + in.N}}}, nil, nil
		})
	routes := http.NewServeMux()
	routes.Handle("/mcp", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return mcpServer }, &sdk.StreamableHTTPOptions{Stateless: true}))
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "shipped with ", r.Header.Get("X-Pass")) })
	var requests atomic.Int32
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		routes.ServeHTTP(w, r)
	}))
	defer shop.Close()
	yaml := `
name: clerk
instruction: Help.
tools:
  - name: McpToolset
    args:
      streamable_http_connection_params: {url: "URL/mcp", headers: {Authorization: "Bearer ${STOCK_PASS}"}}
  - name: HttpTool
    args:
      name: order
      description: Finds an order.
      url: "URL/hook/topsecret/{n}?key=alsosecret"
      headers: {X-Pass: "${SHOP_PASS}"}
      parameters: {type: object, properties: {n: {type: string}}}
`
	b := newBench(t)
	b.options.Program.Apps = nil
	b.options.Settings.Agents = b.path("agents")
	writeAgent := func(from, to string) {
		b.write("agents/shop/root_agent.yaml", strings.NewReplacer("URL", shop.URL, from, to).Replace(yaml))
	}
	writeAgent("URL", "")
	b.onlyExpect()
	b.cases(turns(say("call stock 4", has("stock of 4")), say("call order 5", has("shipped"))))
	t.Setenv("STOCK_PASS", "firstsecret")
	t.Setenv("SHOP_PASS", "secondsecret")
	b.want(b.record(), "PASS")
	lacks(t, "the recording", b.recorded(), "secret")
	apitest.Equal(t, "lists of tools", strings.Count(b.recorded(), `"toolset":`), 1)

	apitest.Equal(t, "unset", os.Unsetenv("STOCK_PASS"), nil)
	apitest.Equal(t, "unset", os.Unsetenv("SHOP_PASS"), nil)
	requests.Store(0)
	b.want(b.replay(), "PASS")
	apitest.Equal(t, "the variable afterwards", os.Getenv("SHOP_PASS"), "")
	writeAgent("/hook/", "/hooks/")
	apitest.Contains(t, "the report", b.want(b.replay(), "FAIL"), `+  "endpoint": "POST the path whose digest is`)
	writeAgent("      streamable", "      tool_filter: [other]\n      streamable")
	apitest.Contains(t, "the report", b.want(b.replay(), "FAIL"), "tools=[other]")
	writeAgent("${STOCK_PASS}", "{temp:pass}")
	apitest.Contains(t, "the report", b.want(b.replay(), "FAIL"), "Authorization{temp:pass}")
	apitest.Equal(t, "requests in the replays", requests.Load(), 0)

	t.Setenv("STOCK_PASS", "firstsecret")
	t.Setenv("SHOP_PASS", "secondsecret")
	writeAgent(`/mcp", headers: {Authorization: "Bearer ${STOCK_PASS}"}}`, "/down\"}\n      optional: true")
	b.cases(turns(say("hello", has("hello"))))
	b.want(b.record(), "PASS")
	apitest.Contains(t, "the recording", b.recorded(), "are unavailable for now")
	b.want(b.replay(), "PASS")
}

func TestAnOptionalServerWithNoToolsIsNotCalledUnavailable(t *testing.T) {
	empty := sdk.NewServer(&sdk.Implementation{Name: "stock"}, &sdk.ServerOptions{Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return empty }, &sdk.StreamableHTTPOptions{Stateless: true}))
	defer server.Close()
	b := newBench(t)
	b.options.Program.Apps = nil
	b.options.Settings.Agents = b.path("agents")
	b.write("agents/shop/root_agent.yaml", `
name: clerk
instruction: Help.
tools:
  - name: McpToolset
    args:
      optional: true
      streamable_http_connection_params: {url: "`+server.URL+`"}
`)
	b.onlyExpect()
	b.cases(turns(say("hello", has("hello"))))

	b.want(b.record(), "PASS")
	lacks(t, "the recording", b.recorded(), "are unavailable for now")
	b.want(b.replay(), "PASS")
}

func TestAReplayRepeatsSummariesAndRepairs(t *testing.T) {
	b := newBench(t)
	b.options.Settings.Window = 9
	b.build = func(model agent.Model) agent.Agent {
		return &agent.Parallel{Name: "both", Agents: []agent.Agent{&agent.LLM{Name: "a", Model: model}, &agent.LLM{Name: "b", Model: model}}}
	}
	b.respond = func(request *scripted.Request) *scripted.Reply {
		if request.Agent == "a" && strings.HasPrefix(request.User, "message") {
			time.Sleep(30 * time.Millisecond) // Long enough for a summary to start in a live run, and not in a replay.
		}
		return nil
	}
	b.model.Refuse(scripted.UnsupportedMIMETypes("image/tiff"))
	b.onlyExpect()
	conversation := []string{say("first", has("first"))}
	for i := range 10 {
		conversation = append(conversation, say(fmt.Sprint("message ", i)))
	}
	// With this history, a summary is due as the first turn begins.
	history := strings.Repeat(`,{"author": "user", "content": {"role": "user", "parts": [{"text": "Hi."}]}},
		{"author": "a", "content": {"role": "model", "parts": [{"text": "Hello."}]}}`, 10)[1:]
	long := turns(say("message", has("message"))) + `, "session_input": {"app_name": "a", "user_id": "u", "events": [` + history + `]}`
	b.cases(turns(conversation...), long, turns(say("hello", has("hello")))+`, "session_input": {"app_name": "a", "user_id": "u", "events": [
		{"author": "user", "content": {"role": "user", "parts": [{"inline_data": {"mime_type": "image/tiff", "data": "AAAA"}}]}},
		{"author": "clerk", "content": {"role": "model", "parts": [{"text": "Seen."}]}}]}`)
	b.want(b.record(), "PASS PASS PASS")
	apitest.Contains(t, "the recording", b.recorded(), agent.Summarizer, `"refusal"`)
	for range 20 {
		b.want(b.replay(), "PASS PASS PASS")
	}
}

func TestADamagedRecordingIsNamed(t *testing.T) {
	b := newBench(t)
	b.cases(turns(say("a", answer("a")), say("b", answer("b"))))
	b.want(b.record(), "PASS")
	whole := b.recorded()
	options := b.options
	options.Replay = b.path("recordings")
	for want, text := range map[string]string{
		"c1.json:1:1: not valid JSON": "<<<<<<< HEAD\n" + whole,
		"a newer Hearth":              strings.Replace(whole, `"hearth_recording": 1`, `"hearth_recording": 2`, 1),
		"earlier_messages":            strings.Replace(whole, `"earlier_messages": 1`, `"earlier_messages": 9`, 1),
		"is no recording":             "{}",
	} {
		b.write("recordings/shop/a/c1.json", text)
		b.refuses(options, want)
	}
	b.write("recordings/shop/a/c1.json", "\ufeff"+strings.ReplaceAll(whole, "\n", "\r\n"))
	b.want(b.replay(), "PASS")
}

func TestRecordingAgainKeepsOnlyAFileThatStillHolds(t *testing.T) {
	tomorrow := time.Now().AddDate(0, 0, 1).Format(time.DateOnly)
	forecast := map[string]string{time.Now().Format(time.DateOnly): "sun", tomorrow: "rain"}
	b := newBench(t, tool("book", func(*agent.Call, string) (any, error) { return forecast, nil }))
	hour := "T05:00"
	b.respond = func(request *scripted.Request) *scripted.Reply {
		if len(request.Results) > 0 {
			return nil
		}
		return &scripted.Reply{Calls: []scripted.Call{{Name: "book", Args: map[string]any{"n": tomorrow + hour}}}}
	}
	b.cases(turns(say("book", has("rain"), uses(`{"name": "book", "args": {"n": "`+tomorrow+`T17:00"}}`))))
	for _, step := range [][2]string{{"T05:00", "FAIL"}, {"T17:00", "PASS"}, {"T05:00", "FAIL"}} {
		hour = step[0]
		b.want(b.record(), step[1])
		lacks(t, "the replay", b.want(b.replay(), step[1]), "differs")
	}
}

func TestAnIDOrADateOfTheCasesOwnIsCompared(t *testing.T) {
	b := newBench(t)
	b.onlyExpect()
	b.cases(turns(say("order "+uuid.NewString(), has("order"))))
	b.want(b.record(), "PASS")
	b.cases(turns(say("order "+uuid.NewString(), has("order"))))
	b.want(b.replay(), "FAIL")

	today := time.Now().Format(time.DateOnly)
	b.cases(turns(say("order on "+today, has("order"))))
	b.want(b.record(), "PASS")
	b.cases(turns(say("order on 1999-01-01", has("order"))))
	b.want(b.replay(), "FAIL")

	b.cases(turns(say(today, has(today))))
	b.want(b.record(), "PASS")
	b.cases(turns(say("1999-01-01", has(today))))
	b.want(b.replay(), "FAIL")
}

func TestADateInAnInstructionMayChangeThoughTheCaseHasItsWords(t *testing.T) {
	b := newBench(t)
	instruction := "Today is " + time.Now().Format(time.DateOnly)
	b.build = func(model agent.Model) agent.Agent {
		return &agent.LLM{Name: "clerk", Model: model, Instruction: instruction}
	}
	b.onlyExpect()
	b.cases(turns(say(instruction, has("Today"))))
	b.want(b.record(), "PASS")
	instruction = "Today is 2099-01-01"
	b.want(b.replay(), "PASS")
}

func TestARecordingThatHidesTooMuchSaysSo(t *testing.T) {
	b := newBench(t, tool("queue", func(*agent.Call, string) (any, error) { return map[string]string{"token": "B-1234567"}, nil }))
	b.write("test_config.json", `{"criteria": {"response_match_score": 1}}`)
	b.cases(turns(say("call queue", answer("token b 1234567"))), turns(say("call queue", answer("token other"))))
	b.write("recordings/shop/a/c1.json", "the last recording")
	report := b.want(b.record(), "ERROR FAIL")
	apitest.Contains(t, "the report", report, "does not replay", `word 2 is "hidden"`)
	apitest.Contains(t, "the recordings", b.recorded(), "the last recording")
}

func TestAServedToolHidesTheCallsThatItMakes(t *testing.T) {
	b := newBench(t)
	b.build = func(model agent.Model) agent.Agent {
		inner := agent.AsTool(&agent.LLM{Name: "inner", Model: model})
		outer := &agent.Function{ToolSpec: agent.ToolSpec{Name: "ask"}, Run: func(ctx context.Context, call *agent.Call) (map[string]any, error) {
			call.Args = map[string]any{"request": "from within"}
			return inner.Run(ctx, call)
		}}
		return &agent.LLM{Name: "clerk", Model: model, Tools: []agent.Tool{outer}}
	}
	b.onlyExpect()
	b.cases(turns(say("call ask", has("from within"))))
	b.want(b.record(), "PASS")
	b.want(b.replay(), "PASS")
}

func TestAReplayHasEachRecordedRun(t *testing.T) {
	b := newBench(t)
	b.respond = func(*scripted.Request) *scripted.Reply {
		return &scripted.Reply{Text: fmt.Sprint("run ", b.model.Count())}
	}
	b.cases(turns(say("a", has("run 1"))))
	b.options.Runs = 2
	b.want(b.record(), "FAIL")
	b.options.Runs = 0
	b.want(b.replay(), "FAIL")
	apitest.Contains(t, "the warning", b.warnings[0], "1 of 1 recordings are of the scripted model")

	b.write("test_config.json", `{"criteria": {}, "multi_run_config": {"num_runs": 5, "cross_run_criteria": [{"method": "pass_hat_k", "k": 5}]}}`)
	b.options.Replay = b.path("recordings")
	b.refuses(b.options, "there are 2 runs")
}

func TestTheScriptedModelReplacesNoRealRecording(t *testing.T) {
	b := newBench(t)
	b.cases(turns(say("a", answer("a"))))
	b.want(b.record(), "PASS")
	ofGemini := strings.ReplaceAll(b.recorded(), `"scripted"`, `"gemini-3.8-flash-001"`)
	b.write("recordings/shop/a/c1.json", ofGemini)
	apitest.Contains(t, "the report", b.want(b.record(), "ERROR"), "is of a real model")
	apitest.Equal(t, "the recording", b.recorded(), ofGemini)
}

// BenchmarkReplay200 reads and replays 200 cases. Each has three turns and two tool calls, one served and one run.
func BenchmarkReplay200(b *testing.B) {
	bench := newBench(b, tool("ship", done), tool("count", done, agent.Local()), agent.PreloadMemory())
	var cases []string
	for i := range 200 {
		call := func(name string) string {
			return say(fmt.Sprint("call ", name, " ", i), answer(fmt.Sprint("result did ", i)), uses(fmt.Sprintf(`{"name": %q, "args": {"n": "%d"}}`, name, i)))
		}
		cases = append(cases, turns(call("ship"), call("count"), say("thank you", `"new_session": true`, has("thank"))))
	}
	bench.cases(cases...)
	allPass := strings.TrimSpace(strings.Repeat("PASS ", len(cases)))
	bench.want(bench.record(), allPass)
	for b.Loop() {
		bench.want(bench.replay(), allPass)
	}
}
