package functions_test

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/openai"
	"github.com/hearth/hearth/functions"
	"github.com/hearth/hearth/internal/app/storecopy"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A flatRate is a model that reports the same usage for every call: 125 tokens, of which 105 are input.
type flatRate struct {
	agent.Model
	calls atomic.Int64
}

func (m *flatRate) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		for response, err := range m.Model.Generate(ctx, request) {
			if err == nil && !response.Partial {
				m.calls.Add(1)
				response.Usage = &genai.GenerateContentResponseUsageMetadata{
					PromptTokenCount: 100, ToolUsePromptTokenCount: 5, CachedContentTokenCount: 30, CandidatesTokenCount: 12, ThoughtsTokenCount: 8,
				}
			}
			if !yield(response, err) {
				return
			}
		}
	}
}

func (m *flatRate) attach(s *setup) {
	clerk := s.Apps["shop"].(*agent.LLM)
	if m.Model == nil {
		m.Model = clerk.Model
	}
	clerk.Model = m
}

func flatUsage(turns, calls int64) sessionstore.Usage {
	return sessionstore.Usage{Turns: turns, ModelCalls: calls, InputTokens: 105 * calls, OutputTokens: 20 * calls, CachedTokens: 30 * calls}
}

func withBudget(tokens int64) func(*setup) {
	return func(s *setup) { s.Limits.UserTokensPerDay = tokens }
}

// atNoon keeps a test clear of the day's end.
func atNoon(s *setup) {
	offset := time.Until(time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC))
	s.Now = func() time.Time { return time.Now().Add(offset) }
}

func usageAt(api apitest.API, path string) sessionstore.Usage {
	api.T.Helper()
	var report sessionstore.UsageReport
	api.Do("GET", path, "").OK().Decode(&report)
	return report.Total
}

func TestEveryModelCallCounts(t *testing.T) {
	w, model := inMemory(t), &flatRate{}
	ended := make(chan struct{}, 100)
	api := w.start(model.attach, func(s *setup) {
		clerk := s.Apps["shop"].(*agent.LLM)
		helper := &agent.LLM{Name: "helper", Model: model}
		clerk.Tools = append(clerk.Tools, agent.AsTool(helper), agent.GoogleSearch())
		s.Limits.Window = 8
		s.Flush = func(context.Context) { ended <- struct{}{} }
	})
	w.cloud.Gemini.Respond(nil)
	asked := []string{`Call helper with {"request":"hi"}`, `Call google_search with {"query":"hi"}`, "one", "two", "three", "four", "five"}
	for _, text := range asked {
		api.Say(chat, text).OK()
		<-ended
	}

	callers := map[string]bool{}
	for _, request := range w.cloud.Gemini.Requests() {
		callers[request.Agent] = true
	}
	apitest.Equal(t, "a nested agent, a search and a summary called", callers["helper"] && callers["google_search"] && callers[agent.Summarizer], true)
	want := flatUsage(int64(len(asked)), model.calls.Load())
	apitest.Equal(t, "the user's usage", usageAt(api.API, userPath+"/usage"), want)
	apitest.Equal(t, "the app's usage", usageAt(api.API, "/apps/shop/usage"), want)
}

func TestAReportOfUsageHasTheDaysThatWereAskedFor(t *testing.T) {
	api := inMemory(t).start(atNoon, new(flatRate).attach)
	api.Say(chat, "hi").OK()
	const counts = `"turns":1,"modelCalls":1,"inputTokens":105,"outputTokens":20,"cachedTokens":30`
	const report = `{"days":[{"date":"2030-03-01",` + counts + `}],"total":{` + counts + `}}`
	for _, query := range []string{"", "?from=2030-03-01&to=2030-03-01", "?to=2030-03-30", "?from=2029-03-01"} {
		apitest.Equal(t, query, api.Do("GET", userPath+"/usage"+query, "").Body, report)
	}
	apitest.Equal(t, "a later month", usageAt(api.API, "/apps/shop/usage?to=2030-03-31"), sessionstore.Usage{})
	apitest.Contains(t, "the export", api.Do("GET", userPath+"/export", "").Body, `"usage":[{"date":"2030-03-01",`+counts)

	api.Do("GET", userPath+"/usage?from=1.3.2030", "").Fails(400, "invalid_input", "YYYY-MM-DD")
	api.Do("GET", userPath+"/usage?from=2030-03-02", "").Fails(400, "invalid_input", "after")
	api.Do("GET", userPath+"/usage?from=2029-02-28", "").Fails(400, "invalid_input", "366")
}

func TestABudgetEndsARunningTurnAndRefusesTheNext(t *testing.T) {
	w, model := inMemory(t), &flatRate{}
	d := w.openDesk(atNoon, model.attach, withBudget(375))
	events := d.user.Say(chat, "for ever use order").Events()
	last := events[len(events)-1]
	apitest.Equal(t, "the last event", last.ErrorCode, sessionstore.CodeBudget)
	apitest.Contains(t, "its text", last.ErrorMessage, "budget for today")
	apitest.Equal(t, "model calls", model.calls.Load(), 3)

	before := logOf(d.staff)
	for _, path := range []string{"/run", "/run_sse", runsPath} {
		for _, caller := range []apitest.API{d.user, d.staff} {
			refused := caller.Do("POST", path, apitest.RunBody(chat, "hi")).Fails(429, "budget_exceeded", "budget")
			seconds, _ := strconv.Atoi(refused.Header.Get("Retry-After"))
			apitest.Equal(t, "the hours to wait", (seconds+1800)/3600, 12)
		}
	}
	apitest.Equal(t, "the log", logOf(d.staff), before)

	d.user.Do("DELETE", userPath, "").OK()
	d.user.Say(chat, "hi").Fails(429, "budget_exceeded", "")
	d.user.Do("GET", chatPath, "").Fails(404, "session_not_found", "")
}

func TestTheSweepDeletesAnErasedUsersCountWhenTheDayEnds(t *testing.T) {
	w := inMemory(t)
	api := w.start(atNoon, withBudget(1))
	api.Say(chat, "hi").OK()
	api.Do("DELETE", userPath, "").OK()
	kept := func() bool {
		return strings.Contains(strings.Join(w.recordsOf(sessionstore.User{App: "shop"}), " "), "spent.")
	}
	sweep(api)
	apitest.Equal(t, "kept that day", kept(), true)
	sweep(w.start(func(s *setup) { s.Now = func() time.Time { return api.store.Now().Add(12 * time.Hour) } }))
	apitest.Equal(t, "kept the next", kept(), false)
}

func TestARunThatFindsTheBudgetSpentFailsButWhatStaffApproveIsDone(t *testing.T) {
	w, model := inMemory(t), &flatRate{}
	d := w.openDesk(atNoon, model.attach, withBudget(125))
	asking := createRun(d.user, "use refund")
	late := createRun(d.user, "hi")
	d.doRuns()
	apitest.Equal(t, "the run that asks", getRun(d.user, asking.ID).Status, sessionstore.RunWaiting)
	apitest.Equal(t, "the run after it", getRun(d.user, late.ID).ErrorCode, sessionstore.CodeBudget)
	createRun(d.user, "tomorrow", `"delaySeconds":86400`)

	accepted(d.staff.Do("POST", approvalPath(d.queue()[0].ID), `{"confirmed":true}`))
	d.doRuns()
	apitest.Equal(t, "refunds", w.ran("refund"), 1)
	apitest.Equal(t, "model calls", model.calls.Load(), 1)
}

// A spendingWatch signals each time that a running turn has read a user's spending.
type spendingWatch struct {
	backend.Backend
	read chan struct{}
}

func (s *spendingWatch) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result, err := s.Backend.Load(ctx, query)
	isPoll := len(query.Scans) == 1 && query.Scans[0].KeysOnly
	if isPoll && len(query.Keys) == 2 {
		select {
		case s.read <- struct{}{}:
		default:
		}
	}
	return result, err
}

func TestARunningTurnLearnsOfWhatIsSpentOnAnotherInstance(t *testing.T) {
	w, model := inMemory(t), &flatRate{}
	watch := &spendingWatch{read: make(chan struct{})}
	here := w.start(atNoon, model.attach, withBudget(250), func(s *setup) {
		s.Lease = 4 * time.Second
		s.wrap = func(b backend.Backend) backend.Backend { watch.Backend = b; return watch }
	})
	there := w.start(atNoon, model.attach, withBudget(250))
	slow := w.startSlow(here.API)
	there.Say(sessionstore.Key{App: "shop", User: "u1", ID: "s2"}, "hi").OK()
	<-watch.read // This one may have begun too early.
	<-watch.read
	w.release()
	apitest.Contains(t, "the slow turn", slow().Body, sessionstore.CodeBudget)
	apitest.Equal(t, "model calls", model.calls.Load(), 2)
}

// An endless is a model that streams a text, and then waits until its call is cut off.
type endless struct{ wrote chan struct{} }

func (endless) Name() string { return "endless" }

func (m endless) Generate(ctx context.Context, _ *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		if yield(&agent.ModelResponse{Partial: true, Content: genai.NewContentFromText(strings.Repeat("word ", 800), genai.RoleModel)}, nil) {
			m.wrote <- struct{}{}
			<-ctx.Done()
			yield(nil, ctx.Err())
		}
	}
}

func TestCuttingAnAnswerOffDoesNotMakeItFree(t *testing.T) {
	for _, cut := range [][2]string{{"POST", chatPath + "/cancel"}, {"DELETE", chatPath}, {"DELETE", userPath}} {
		model := endless{wrote: make(chan struct{})}
		d := inMemory(t).openDesk(atNoon, withBudget(1000), func(s *setup) { s.Apps["shop"].(*agent.LLM).Model = model })
		stream := later(func() apitest.Response {
			return d.user.Do("POST", "/run_sse", apitest.RunBody(chat, "hi", `"streaming":true`))
		})
		<-model.wrote
		d.user.Do(cut[0], cut[1], "").OK()
		stream()
		apitest.Equal(t, cut[1]+": is estimated", usageAt(d.staff, "/apps/shop/usage").EstimatedTokens > 1000, true)
		d.user.Say(chat, "hi").Fails(429, "budget_exceeded", "")
	}
}

func TestAStoreThatKeepsNoUsageSaysSoByName(t *testing.T) {
	onEveryStore(t, func(t *testing.T, w *world) {
		api := w.start()
		_, err := functions.New(functions.Config{Store: api.store, Limits: agent.Limits{UserTokensPerDay: 1}})
		if !strings.HasSuffix(t.Name(), "/vertex") {
			apitest.Equal(t, "the error", err, nil)
			return
		}
		apitest.Contains(t, "the error", err.Error(), "Vertex AI Sessions", "budget")
		for _, path := range []string{userPath + "/usage", "/apps/shop/usage", "/apps/shop/sessions"} {
			api.Do("GET", path, "").Fails(501, "not_supported", "Vertex AI Sessions")
		}
	})
}

func TestAFileCountsTowardTheEstimate(t *testing.T) {
	model := endless{wrote: make(chan struct{})}
	d := inMemory(t).openDesk(func(s *setup) { s.Apps["shop"].(*agent.LLM).Model = model })
	file := `{"inlineData":{"mimeType":"text/plain","data":"` + strings.Repeat("YSBi", 200_000) + `"}}`
	body := `{"appName":"shop","userId":"u1","sessionId":"s1","createSession":true,"streaming":true,"newMessage":{"parts":[` + file + `]}}`
	stream := later(func() apitest.Response { return d.user.Do("POST", "/run_sse", body) })
	<-model.wrote
	d.user.Do("POST", chatPath+"/cancel", "").OK()
	stream()
	apitest.Equal(t, "600 KB of text count as 150,000 tokens or more", usageAt(d.staff, userPath+"/usage").EstimatedTokens >= 150_000, true)
}

func TestABudgetHoldsWithAServerThatReportsNoTokens(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		const reply = `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":%q}}]}`
		fmt.Fprintf(w, reply, strings.Repeat("word ", 800))
	}))
	defer provider.Close()
	model, err := openai.New("local", openai.Config{BaseURL: provider.URL, APIKey: "test"})
	apitest.Equal(t, "the error", err, nil)
	d := inMemory(t).openDesk(atNoon, withBudget(1000), func(s *setup) { s.Apps["shop"].(*agent.LLM).Model = model })
	d.user.Say(chat, "hi").OK()
	d.user.Say(chat, "hi").Fails(429, "budget_exceeded", "")
}

func TestACopyHasTheQueueTheFeedbackAndTheUsage(t *testing.T) {
	onEveryStore(t, func(t *testing.T, to *world) {
		from := inMemory(t)
		before := from.openDesk(new(flatRate).attach)
		events := before.user.Say(chat, "use refund").Events()
		before.user.Do("PUT", chatPath+"/feedback/"+events[0].InvocationID, `{"score":1}`).OK()
		before.staff.Say(sessionstore.Key{App: "shop", User: "gone", ID: "s"}, "hi").OK()
		before.staff.Do("DELETE", "/apps/shop/users/gone/sessions/s", "").OK()
		isVertex := strings.HasSuffix(t.Name(), "/vertex")
		_, err := storecopy.Copy{From: from.open(), To: to.open(), WholeSessions: isVertex}.Run(t.Context())
		apitest.Equal(t, "the error", err, nil)

		after := to.openDesk()
		apitest.Equal(t, "the queue", len(after.queue()), 1)
		apitest.Contains(t, "the feedback", after.staff.Do("GET", "/apps/shop/feedback", "").Body, `"score":1`)
		if isVertex {
			return
		}
		apitest.Equal(t, "the app's usage", usageAt(after.staff, "/apps/shop/usage"), flatUsage(2, 2))
		apitest.Equal(t, "the usage of a user with no session", usageAt(after.staff, "/apps/shop/users/gone/usage"), flatUsage(1, 1))
	})
}

func TestACopyKeepsTheUsageOfAStoreThatHasServedOthers(t *testing.T) {
	from, to := inMemory(t), inMemory(t)
	source, destination := from.start(new(flatRate).attach), to.start(new(flatRate).attach)
	for i := range 20 {
		source.Say(sessionstore.Key{App: "shop", User: fmt.Sprint("a", i), ID: "s"}, "hi").OK()
		destination.Say(sessionstore.Key{App: "shop", User: fmt.Sprint("b", i), ID: "s"}, "use order").OK()
	}
	_, err := storecopy.Copy{From: from.open(), To: to.open()}.Run(t.Context())
	apitest.Equal(t, "the error", err, nil)
	apitest.Equal(t, "a copied user's usage", usageAt(destination.API, "/apps/shop/users/a3/usage"), flatUsage(1, 1))
	apitest.Equal(t, "the app keeps its 40 calls", usageAt(destination.API, "/apps/shop/usage").ModelCalls >= 40, true)
}
