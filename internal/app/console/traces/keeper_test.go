package traces

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/internal/base/observe"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/memstore"
)

func open(dir string) *Keeper { return NewKeeper(dir, slog.New(slog.DiscardHandler)) }

// begin starts the trace of a turn in which one request has been sent.
func begin(k *Keeper, user, session, invocation, instruction string) observe.Watcher {
	watcher := k.NewWatcher()
	watcher.Worked(observe.Span{Kind: "store", Name: "commit"})
	watcher.Saw(observe.Began{App: "shop", User: user, Session: session, Invocation: invocation})
	watcher.Saw(&agent.ModelRequest{Agent: "clerk", Instruction: instruction})
	return watcher
}

// onDisk returns how many files a directory has, and all their text.
func onDisk(t *testing.T, dir string) (count int, text string) {
	t.Helper()
	listed, err := os.ReadDir(dir)
	apitest.Equal(t, "listing", err, nil)
	var all strings.Builder
	for _, file := range listed {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		apitest.Equal(t, "reading", err, nil)
		all.Write(data)
	}
	return len(listed), all.String()
}

func asJSON(t *testing.T, report Report) string {
	t.Helper()
	data, err := jsonx.Marshal(report)
	apitest.Equal(t, "encoding", err, nil)
	return string(data)
}

func TestATraceOutlivesACrashAndJoinsTheAttemptThatResumesIt(t *testing.T) {
	dir := t.TempDir()
	begin(open(dir), "ada", "s", "e-1", "first try").Saw(observe.Spent{Agent: "clerk", Input: 7})
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	_, text := onDisk(t, dir)
	apitest.Equal(t, "tearing the file", os.WriteFile(paths[0], []byte(text+`{"request":{"agent":"cl`), 0o600), nil)

	next := open(dir)
	begin(next, "ada", "s", "e-1", "second try").Saw(observe.Spent{Agent: "clerk", Input: 9})
	for _, keeper := range []*Keeper{next, open(dir)} {
		report := keeper.Find("e-1")
		apitest.Equal(t, "spans, requests and counts", fmt.Sprint(len(report.Spans), len(report.Requests), report.Spent), "1 2 [{clerk 7 0 0} {clerk 9 0 0}]")
		apitest.Contains(t, "the first request", string(report.Requests[0].Body), "first try")
	}
	apitest.Equal(t, "another turn's requests", len(next.Find("e-2").Requests), 0)
}

func TestTheOldestTracesGoPastEitherBound(t *testing.T) {
	for bound, c := range map[string]struct{ turns, bytes, kept int }{
		"count": {turns: maxTraces + 2, bytes: 1, kept: maxTraces},
		"size":  {turns: 11, bytes: 7 << 20, kept: 9},
	} {
		dir := t.TempDir()
		apitest.Equal(t, "writing", os.WriteFile(filepath.Join(dir, "0-notes.txt"), nil, 0o600), nil)
		keeper := open(dir)
		for i := range c.turns {
			if i == c.turns/2 {
				keeper = open(dir) // The bounds count an earlier run's files too.
			}
			begin(keeper, "ada", "s", fmt.Sprint(i), strings.Repeat("x", c.bytes))
		}
		count, _ := onDisk(t, dir)
		apitest.Equal(t, bound+": the traces, and a file that is none", count, c.kept+1)
		apitest.Equal(t, bound+": the last to go", len(keeper.Find("1").Requests), 0)
		apitest.Equal(t, bound+": the first to stay", len(keeper.Find("2").Requests), 1)
	}
}

func TestOneLargeTurnStoresOutlines(t *testing.T) {
	dir := t.TempDir()
	begin(open(dir), "ada", "s", "e-1", "small").Saw(&agent.ModelRequest{Agent: "clerk", Instruction: strings.Repeat("x", maxStoredBodyBytes)})
	requests := open(dir).Find("e-1").Requests
	apitest.Equal(t, "what is withheld", fmt.Sprintf("%q %q %d", requests[0].Withheld, requests[1].Withheld, len(requests[1].Body)), `"" "size" 0`)
}

func TestDeletedTracesStayGoneWhileTheirTurnsRunOn(t *testing.T) {
	dir := t.TempDir()
	begin(open(dir), "ada", "old", "e-0", "from an earlier run")
	keeper := open(dir)
	running := begin(keeper, "ada", "monday", "e-1", "on Monday")
	begin(keeper, "ada", "tuesday", "e-2", "on Tuesday")
	begin(keeper, "bo", "monday", "e-3", "somebody else")
	left := func() string {
		_, text := onDisk(t, dir)
		var found []string
		for i := range 4 {
			found = append(found, fmt.Sprint(len(keeper.Find(fmt.Sprint("e-", i)).Requests)))
		}
		return fmt.Sprint(found, strings.Count(text, `"request"`))
	}

	keeper.Delete("shop", "ada", "monday")
	running.Saw(&agent.ModelRequest{Instruction: "late"})
	apitest.Equal(t, "after a session is deleted", left(), "[1 0 1 1] 3")
	keeper.Delete("shop", "ada", "")
	apitest.Equal(t, "after the user is erased", left(), "[0 0 0 1] 1")
}

func TestADirectoryThatCannotBeWrittenCostsOneWarning(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "file")
	apitest.Equal(t, "writing", os.WriteFile(blocked, nil, 0o600), nil)
	var log bytes.Buffer
	keeper := NewKeeper(filepath.Join(blocked, "traces"), slog.New(slog.NewTextHandler(&log, nil)))
	begin(keeper, "ada", "s", "e-1", "hello")
	begin(keeper, "ada", "s", "e-2", "hello")
	apitest.Equal(t, "requests in RAM", len(keeper.Find("e-1").Requests), 1)
	apitest.Equal(t, "warnings", strings.Count(log.String(), "\n"), 1)
}

// thinker calls the first tool that it is offered, and then answers. Most of its output is thoughts.
type thinker struct{}

func (thinker) Name() string { return "thinker" }

func (thinker) Generate(_ context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	content := genai.NewContentFromText("Done.", genai.RoleModel)
	if len(request.Tools) > 0 && len(request.Contents) == 1 {
		content = genai.NewContentFromFunctionCall(request.Tools[0].Name, nil, genai.RoleModel)
	}
	usage := &genai.GenerateContentResponseUsageMetadata{PromptTokenCount: 10, ToolUsePromptTokenCount: 5, CandidatesTokenCount: 2, ThoughtsTokenCount: 100}
	return func(yield func(*agent.ModelResponse, error) bool) {
		yield(&agent.ModelResponse{Content: content, Usage: usage}, nil)
	}
}

// traceTurn runs a turn, and returns its reports before and after a restart.
func traceTurn(t *testing.T, dir string, root agent.Agent, delta sessionstore.Delta) (live, stored Report) {
	t.Helper()
	keeper := open(dir)
	defer observe.WatchTurns(keeper.NewWatcher)()
	runner := &agent.Runner{Agent: root, Store: sessionstore.New(memstore.New(), sessionstore.Options{})}
	request := agent.Request{Session: sessionstore.Key{App: "shop", User: "ada", ID: "s"}, Message: agent.Text("hi"), Delta: delta, CreateSession: true}
	var invocation string
	for event, err := range runner.Run(t.Context(), request) {
		if err != nil {
			t.Fatal(err)
		}
		invocation = event.InvocationID
	}
	return keeper.Find(invocation), open(dir).Find(invocation)
}

func TestTokensAreCountedAsUsageCountsThem(t *testing.T) {
	_, stored := traceTurn(t, t.TempDir(), &agent.LLM{Name: "clerk", Model: thinker{}, Instruction: "Serve."}, nil)
	apitest.Equal(t, "the tokens", fmt.Sprint(stored.Spent), "[{clerk 15 102 0}]")
	apitest.Contains(t, "a turn with no temp: value", asJSON(t, stored), "Serve.")
}

func TestNoTempValueIsStoredHoweverItReachesTheModel(t *testing.T) {
	const secret = "hush-7731"
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	var fromClient sessionstore.Delta
	apitest.Equal(t, "setting", fromClient.Set("temp:key", secret), nil)
	setInCallback := func(_ context.Context, turn *agent.Turn) (*genai.Content, error) {
		return nil, turn.State.Set("temp:key", secret)
	}
	setInTool := agent.NewTool("sign_in", "Signs in.", func(_ context.Context, call *agent.Call, _ struct{}) (string, error) {
		return "ok", call.State.Set("temp:key", secret)
	})
	addEncoded := func(_ context.Context, turn *agent.Turn, request *agent.ModelRequest) (*agent.ModelResponse, error) {
		request.Contents = append(request.Contents, agent.Text(encoded))
		return nil, turn.State.Set("temp:key", func() string { return secret })
	}
	askAside := func(ctx context.Context, _ *agent.Turn) (*genai.Content, error) {
		aside := &agent.Runner{Agent: &agent.LLM{Name: "aside", Model: thinker{}}, Store: sessionstore.New(memstore.New(), sessionstore.Options{})}
		request := agent.Request{Session: sessionstore.Key{App: "a", User: "u", ID: "s"}, Message: agent.Text(secret), CreateSession: true}
		for _, err := range aside.Run(ctx, request) {
			apitest.Equal(t, "the turn within the turn", err, nil)
		}
		return nil, nil
	}

	for way, c := range map[string]struct {
		root  agent.LLM
		delta sessionstore.Delta
		shown string
	}{
		"the client":       {root: agent.LLM{Instruction: "Use {temp:key}."}, delta: fromClient, shown: secret},
		"a callback":       {root: agent.LLM{Instruction: "Use {temp:key}.", BeforeAgent: []agent.Callback{setInCallback}}, shown: secret},
		"a tool":           {root: agent.LLM{Instruction: "Use {temp:key?}.", Tools: []agent.Tool{setInTool}}, shown: secret},
		"another Runner":   {root: agent.LLM{Instruction: "Serve.", BeforeAgent: []agent.Callback{askAside}}, delta: fromClient, shown: secret},
		"code, in base 64": {root: agent.LLM{Instruction: "Serve.", BeforeModel: []agent.BeforeModelCallback{addEncoded}}, shown: encoded},
	} {
		dir := t.TempDir()
		c.root.Name = "clerk"
		c.root.Model = thinker{}
		live, stored := traceTurn(t, dir, &c.root, c.delta)
		apitest.Contains(t, "from "+way+", the trace in RAM", asJSON(t, live), c.shown)
		apitest.Contains(t, "from "+way+", the stored trace", asJSON(t, stored), `"withheld":"temp"`, `"kind":"model"`)
		_, text := onDisk(t, dir)
		apitest.Equal(t, "from "+way+", the value is on disk", strings.Contains(text, c.shown), false)
	}
}
