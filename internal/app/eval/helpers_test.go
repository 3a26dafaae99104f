package eval

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/server"
)

// A bench has an app, its files and a scripted model.
type bench struct {
	t   testing.TB
	dir string
	// build makes the app's agent.
	build   func(agent.Model) agent.Agent
	options Options
	model   *scripted.Server
	// respond, if set, answers before echo does.
	respond func(*scripted.Request) *scripted.Reply

	mu       sync.Mutex
	warnings []string
}

func newBench(t testing.TB, tools ...agent.Tool) *bench {
	cloud := emulator.New(t, emulator.Options{InMemory: true})
	b := &bench{t: t, dir: t.TempDir(), model: cloud.Gemini}
	b.build = func(model agent.Model) agent.Agent { return &agent.LLM{Name: "clerk", Model: model, Tools: tools} }
	cloud.Gemini.Respond(func(_ context.Context, request *scripted.Request) *scripted.Reply {
		if b.respond != nil {
			if reply := b.respond(request); reply != nil {
				return reply
			}
		}
		return echo(request)
	})
	settings, err := server.ParseSettings(nil)
	apitest.Equal(t, "settings", err, nil)
	apps := func(models agent.Models) (server.Apps, error) {
		model, err := models("")
		if err != nil {
			return nil, err
		}
		return server.Apps{"shop": b.build(model)}, nil
	}
	b.options = Options{
		Program:  server.Program{Apps: apps, Models: cloud.Models(), Logger: slog.New(slog.DiscardHandler)},
		Settings: settings,
		App:      "shop",
		Files:    []string{b.path("a.evalset.json")},
		Warn: func(warning string) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.warnings = append(b.warnings, warning)
		},
	}
	return b
}

// echo repeats the results that have come back. To "call a 1, b 2" it calls a and b, each with {"n": …}. It repeats any other message.
func echo(request *scripted.Request) *scripted.Reply {
	if len(request.Results) > 0 {
		var said []string
		for _, result := range request.Results {
			data, _ := jsonx.Marshal(result.Response)
			said = append(said, string(data))
		}
		return &scripted.Reply{Text: strings.Join(said, " ")}
	}
	calls, ok := strings.CutPrefix(request.User, "call ")
	if !ok {
		return &scripted.Reply{Text: request.User}
	}
	reply := &scripted.Reply{}
	for call := range strings.SplitSeq(calls, ", ") {
		name, n, _ := strings.Cut(call, " ")
		reply.Calls = append(reply.Calls, scripted.Call{Name: name, Args: map[string]any{"n": n}})
	}
	return reply
}

type number struct {
	N string `json:"n"`
}

func tool(name string, run func(*agent.Call, string) (any, error), options ...agent.ToolOption) *agent.Function {
	return agent.NewTool(name, "A tool.", func(_ context.Context, call *agent.Call, in number) (any, error) { return run(call, in.N) }, options...)
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) write(name, text string) {
	apitest.Equal(b.t, "mkdir", os.MkdirAll(filepath.Dir(b.path(name)), 0o755), nil)
	apitest.Equal(b.t, "write", os.WriteFile(b.path(name), []byte(text), 0o600), nil)
}

// cases writes the set. Each case is given as its members, less the id, and is named c1, c2 and so on.
func (b *bench) cases(cases ...string) {
	for i := range cases {
		cases[i] = fmt.Sprintf(`{"eval_id": "c%d", %s}`, i+1, cases[i])
	}
	b.write("a.evalset.json", `{"eval_set_id": "a", "eval_cases": [`+strings.Join(cases, ",")+`]}`)
}

// onlyExpect writes a config with no metric of ADK's.
func (b *bench) onlyExpect() { b.write("test_config.json", `{"criteria": {}}`) }

func turns(turns ...string) string { return `"conversation": [` + strings.Join(turns, ",") + `]` }

// say returns a turn, with any more members.
func say(text string, members ...string) string {
	return sendPart(`{"text": `+apitest.Quote(text)+`}`, members...)
}

func sendPart(part string, members ...string) string {
	return "{" + strings.Join(append([]string{`"user_content": {"parts": [` + part + `]}`}, members...), ",") + "}"
}

func approve(id string, confirmed bool, members ...string) string {
	return sendPart(fmt.Sprintf(`{"function_response": {"id": %q, "name": "adk_request_confirmation", "response": {"confirmed": %t}}}`, id, confirmed), members...)
}

func has(text string) string { return `"expect": {"contains": [` + apitest.Quote(text) + `]}` }

func answer(text string) string {
	return `"final_response": {"parts": [{"text": ` + apitest.Quote(text) + `}]}`
}

func uses(calls string) string { return `"intermediate_data": {"tool_uses": [` + calls + `]}` }

func (b *bench) runWith(options Options) []*Result {
	b.t.Helper()
	plan, err := Open(b.t.Context(), options)
	if err != nil {
		b.t.Fatal(err)
	}
	results := make([]*Result, len(plan.Cases))
	plan.Each(func(i int, c *Case) { results[i] = plan.Run(b.t.Context(), c) })
	apitest.Equal(b.t, "close", plan.Close(), nil)
	return results
}

func (b *bench) run() []*Result {
	b.t.Helper()
	return b.runWith(b.options)
}

func (b *bench) record() []*Result {
	b.t.Helper()
	options := b.options
	options.Record = b.path("recordings")
	return b.runWith(options)
}

// replay fails the test if a model is asked for, or asked.
func (b *bench) replay() []*Result {
	b.t.Helper()
	options := b.options
	options.Replay = b.path("recordings")
	options.Program.Models = func(string) (agent.Model, error) { return nil, fmt.Errorf("there is no key") }
	before := b.model.Count()
	results := b.runWith(options)
	apitest.Equal(b.t, "model calls in a replay", b.model.Count(), before)
	return results
}

// recorded returns the text of all the recordings.
func (b *bench) recorded() string {
	var all strings.Builder
	err := filepath.WalkDir(b.path("recordings"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all.Write(data)
		return err
	})
	apitest.Equal(b.t, "reading the recordings", err, nil)
	return all.String()
}

// want checks each result's word, such as "PASS FAIL", and returns the report.
func (b *bench) want(results []*Result, words string) string {
	b.t.Helper()
	var got []string
	for _, result := range results {
		got = append(got, result.Word())
	}
	var report strings.Builder
	apitest.Equal(b.t, "print", Print(&report, results), nil)
	if strings.Join(got, " ") != words {
		b.t.Fatalf("got %v, want %s\n%s", got, words, report.String())
	}
	return report.String()
}

func (b *bench) refuses(options Options, parts ...string) {
	b.t.Helper()
	_, err := Open(b.t.Context(), options)
	apitest.Contains(b.t, "the error", fmt.Sprint(err), parts...)
}

func lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s has %q:\n%s", what, part, text)
		}
	}
}
