package runs_test

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var chat = sessionstore.Key{App: "shop", User: "u1", ID: "s1"}

// A rig is a database, a model and a receiver, on a fake clock that starts at midnight on 1 January 2000, UTC.
//
// Its model calls the tool that a message names after "use", says "done" to a result, and otherwise repeats the message.
type rig struct {
	*testing.T
	db    *countingBackend
	store *sessionstore.Store
	began time.Time

	mu sync.Mutex
	// beforeReply, if set, is called for each request to the model, and may fail it. receive is called for each delivery.
	beforeReply func(ctx context.Context) error
	receive     func(ctx context.Context) error
	// asked and tried hold the times of the model's calls and of the deliveries, since the start.
	asked, tried []time.Duration
	news         []sessionstore.Delivery
	log          strings.Builder

	toolRuns atomic.Int64
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		db := &countingBackend{Backend: memstore.New()}
		test(&rig{T: t, db: db, store: sessionstore.New(db, sessionstore.Options{}), began: time.Now()})
	})
}

type countingBackend struct {
	backend.Backend
	trips, reads atomic.Int64
}

func (b *countingBackend) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	result, err := b.Backend.Load(ctx, query)
	b.trips.Add(1)
	b.reads.Add(int64(len(slices.Concat(result.Scans...)) + len(result.Records)))
	return result, err
}

func (b *countingBackend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	b.trips.Add(1)
	return b.Backend.Commit(ctx, writes)
}

// An instance is one process.
type instance struct {
	*runs.Dispatcher
	runner *agent.Runner
}

func (i instance) add(tool agent.Tool) {
	clerk := i.runner.Agent.(*agent.LLM)
	clerk.Tools = append(clerk.Tools, tool)
}

func (r *rig) start(adjust ...func(*runs.Config)) instance {
	count := func(context.Context, *agent.Call, struct{}) (int64, error) { return r.toolRuns.Add(1), nil }
	slow := func(ctx context.Context, call *agent.Call, none struct{}) (int64, error) {
		time.Sleep(3 * time.Second)
		return count(ctx, call, none)
	}
	logger := slog.New(slog.NewTextHandler(r, nil))
	store := sessionstore.New(r.db, sessionstore.Options{})
	runner := &agent.Runner{Store: store, Logger: logger, Agent: &agent.LLM{Name: "clerk", Model: model{r}, Tools: []agent.Tool{
		agent.NewTool("order", "Orders.", count),
		agent.NewTool("slow", "Takes three seconds.", slow),
		agent.NewTool("refund", "Refunds.", count, agent.RequireApproval()),
	}}}
	config := runs.Config{Store: store, Logger: logger, Deliver: r.deliver, Runner: func(string) *agent.Runner { return runner }}
	for _, f := range adjust {
		f(&config)
	}
	dispatcher := runs.New(config)
	runner.Waker = dispatcher
	dispatcher.Start()
	r.Cleanup(func() { r.ok(dispatcher.Shutdown(context.Background())) })
	return instance{dispatcher, runner}
}

func (r *rig) onAsk(beforeReply func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beforeReply = beforeReply
}

func (r *rig) onDelivery(receive func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.receive = receive
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

type model struct{ *rig }

func (model) Name() string { return "m" }

func (m model) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		m.mu.Lock()
		m.asked = append(m.asked, time.Since(m.began))
		beforeReply := m.beforeReply
		m.mu.Unlock()
		if beforeReply != nil {
			if err := beforeReply(ctx); err != nil {
				yield(nil, err)
				return
			}
		}
		parts := request.Contents[len(request.Contents)-1].Parts
		last := parts[len(parts)-1]
		reply := genai.NewPartFromText("heard " + last.Text)
		if tool, uses := strings.CutPrefix(last.Text, "use "); uses {
			reply = genai.NewPartFromFunctionCall(tool, map[string]any{})
		}
		if last.FunctionResponse != nil || strings.Contains(last.Text, "the tool refund returned") {
			reply = genai.NewPartFromText("done")
		}
		yield(&agent.ModelResponse{Content: genai.NewContentFromParts([]*genai.Part{reply}, genai.RoleModel)}, nil)
	}
}

func (r *rig) deliver(ctx context.Context, delivery sessionstore.Delivery) error {
	r.mu.Lock()
	r.tried = append(r.tried, time.Since(r.began))
	r.news = append(r.news, delivery)
	receive := r.receive
	r.mu.Unlock()
	if receive == nil {
		return nil
	}
	return receive(ctx)
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// pass lets time go by, and everything that is due by then be done.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) create(on instance, text string, request sessionstore.RunRequest) sessionstore.Run {
	r.Helper()
	if request.Session == (sessionstore.Key{}) {
		request.Session = chat
	}
	if request.Message == nil {
		request.Message = agent.Text(text)
	}
	request.Create = true
	run, err := on.Create(r.Context(), request)
	r.ok(err)
	return run
}

func (r *rig) get(run sessionstore.Run) sessionstore.Run {
	r.Helper()
	run, err := r.store.GetRun(r.Context(), run.Session(), run.ID)
	r.ok(err)
	return run
}

// is checks a run's status, followed by its answer or its error's code.
func (r *rig) is(run sessionstore.Run, want string) {
	r.Helper()
	run = r.get(run)
	apitest.Equal(r, "the run", strings.TrimSpace(string(run.Status)+" "+run.Answer+run.ErrorCode), want)
}

// say runs an ordinary turn.
func (r *rig) say(on instance, message *genai.Content) error {
	return r.turn(on, agent.Request{Message: message})
}

func (r *rig) turn(on instance, request agent.Request) (err error) {
	request.Session = chat
	request.CreateSession = true
	for _, err = range on.runner.Run(r.Context(), request) {
		continue
	}
	return err
}

func (r *rig) outline() string {
	r.Helper()
	session, err := r.store.Get(r.Context(), chat)
	r.ok(err)
	return apitest.Outline(session.Events)
}

// types returns the types of the news so far, sorted, since deliveries have no order.
func (r *rig) types() string {
	var types []string
	for _, delivery := range r.news {
		types = append(types, delivery.Type)
	}
	slices.Sort(types)
	return strings.Join(types, " ")
}

// A heldQueue keeps its jobs for the test to bring.
type heldQueue struct {
	mu   sync.Mutex
	jobs []sessionstore.Job
	err  error
}

func (q *heldQueue) Enqueue(_ context.Context, job sessionstore.Job) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = append(q.jobs, job)
	return q.err
}

func (q *heldQueue) use(config *runs.Config) { config.Queue = q }
