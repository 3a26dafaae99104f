package tools_test

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/agent/tools"
	"github.com/hearth/hearth/internal/base/jsonx"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
	"github.com/hearth/hearth/sessionstore/memstore"
)

var chat = sessionstore.Key{App: "shop", User: "ada", ID: "chat"}

// A scheduler is one process, with an agent that has the three tools. It is also the agent's model.
// That reads each line of a message, such as `list_runs {}`, as a call, and answers with the calls' results.
type scheduler struct {
	t          *testing.T
	runner     *agent.Runner
	dispatcher *runs.Dispatcher

	mu sync.Mutex
	// lastID is the latest id in any result. It takes the place of LAST in a call.
	lastID string
	// delivered has the time and the answer of each delivery.
	delivered []string
}

// withScheduler runs a test on a fake clock, which starts on Saturday 1 January 2000 at 00:00 UTC.
func withScheduler(t *testing.T, test func(*scheduler)) {
	synctest.Test(t, func(t *testing.T) { test(newScheduler(t, memstore.New())) })
}

func newScheduler(t *testing.T, db backend.Backend) *scheduler {
	s := &scheduler{t: t}
	logger := slog.New(slog.DiscardHandler)
	store := sessionstore.New(db, sessionstore.Options{})
	offered := []agent.Tool{tools.ScheduleRun(), tools.ListRuns(), tools.CancelRun(), tools.GetSessionState()}
	s.dispatcher = runs.New(runs.Config{Store: store, Runner: func(string) *agent.Runner { return s.runner }, Deliver: s.deliver, Logger: logger})
	s.runner = &agent.Runner{Agent: &agent.LLM{Name: "bot", Model: s, Tools: offered}, Store: store, Waker: s.dispatcher, Logger: logger}
	s.dispatcher.Start()
	t.Cleanup(s.stop)
	return s
}

func (s *scheduler) stop() { must(s.t, s.dispatcher.Shutdown(context.Background())) }

func (s *scheduler) deliver(_ context.Context, delivery sessionstore.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := delivery.Run.Answer
	if delivery.Run.Last != nil {
		answer = delivery.Run.Last.Answer
	}
	s.delivered = append(s.delivered, time.Now().UTC().Format("Jan 2 15:04 ")+answer)
	return nil
}

// after lets time pass, and returns all that has been delivered.
func (s *scheduler) after(wait time.Duration) string {
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.delivered, "\n")
}

func message(text string) agent.Request {
	return agent.Request{Session: chat, Message: agent.Text(text), CreateSession: true}
}

// try runs a turn, and returns its last event.
func (s *scheduler) try(request agent.Request) (last *sessionstore.Event, _ error) {
	for event, err := range s.runner.Run(s.t.Context(), request) {
		if err != nil {
			return nil, err
		}
		last = event
	}
	return last, nil
}

func (s *scheduler) run(request agent.Request) *sessionstore.Event {
	s.t.Helper()
	last, err := s.try(request)
	must(s.t, err)
	return last
}

func (s *scheduler) say(text string) string {
	s.t.Helper()
	return s.run(message(text)).Text()
}

// set changes a state key.
func (s *scheduler) set(key, value string) {
	request := message("hello")
	must(s.t, request.Delta.Set(key, value))
	s.run(request)
}

func (s *scheduler) Name() string { return "caller" }

var idField = regexp.MustCompile(`"id":"([^"]*)",`)

func (s *scheduler) Generate(_ context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	s.mu.Lock()
	defer s.mu.Unlock()
	heard := request.Contents[len(request.Contents)-1].Parts
	reply := s.replyTo(heard[len(heard)-1].Text)
	if heard[0].FunctionResponse != nil {
		reply = []*genai.Part{{Text: s.report(heard)}}
	}
	return func(yield func(*agent.ModelResponse, error) bool) {
		yield(&agent.ModelResponse{Content: &genai.Content{Role: genai.RoleModel, Parts: reply}}, nil)
	}
}

func (s *scheduler) replyTo(text string) []*genai.Part {
	var calls []*genai.Part
	for line := range strings.Lines(text) {
		name, args, _ := strings.Cut(line, " ")
		call := &genai.FunctionCall{Name: name}
		if name == "cancel_run" {
			args = strings.ReplaceAll(args, "LAST", s.lastID)
		}
		if err := jsonx.Unmarshal([]byte(args), &call.Args); err != nil {
			return []*genai.Part{{Text: "heard " + text}}
		}
		calls = append(calls, &genai.Part{FunctionCall: call})
	}
	return calls
}

// report returns a line for each result, without the ids, which are random.
func (s *scheduler) report(results []*genai.Part) string {
	var lines []string
	for _, part := range results {
		line := encode(s.t, part.FunctionResponse.Response)
		if failure, failed := part.FunctionResponse.Response["error"]; failed {
			line = fmt.Sprint("error: ", failure)
		}
		if match := idField.FindStringSubmatch(line); match != nil {
			s.lastID = match[1]
		}
		lines = append(lines, idField.ReplaceAllString(line, ""))
	}
	return strings.Join(lines, "\n")
}

// A dyingBackend is a process's connection to a database. The process dies as it is about to make one commit too many.
type dyingBackend struct {
	backend.Backend
	mu          sync.Mutex
	commitsLeft int
}

func (d *dyingBackend) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.commitsLeft == 0 {
		return nil, backend.ErrUnavailable
	}
	d.commitsLeft--
	return d.Backend.Commit(ctx, writes)
}
