package runs_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/testkit/apitest"
	"github.com/hearth/hearth/runs"
	"github.com/hearth/hearth/sessionstore"
)

// waitForApproval starts a run that pauses, and returns it with the id of its question.
func (r *rig) waitForApproval(on instance) (sessionstore.Run, string) {
	run := r.create(on, "use refund", request{})
	r.pass(0)
	r.is(run, "waiting")
	apitest.Equal(r, "news", r.types(), "approval.requested run.waiting")
	for _, delivery := range r.news {
		if delivery.Approval != nil {
			apitest.Equal(r, "the tool", delivery.Approval.Tool, "refund")
			r.news = nil
			return run, delivery.Approval.ID
		}
	}
	return run, ""
}

func TestAnAnswerCarriesAWaitingRunOn(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		run, question := r.waitForApproval(a)
		r.ok(r.say(a, agent.Text("still there?")))
		r.pass(30 * day)
		r.is(run, "waiting")
		r.ok(r.say(a, agent.Approve(question, true)))
		r.pass(0)
		r.is(run, "succeeded done")
		apitest.Equal(r, "news", r.types(), "run.succeeded")
	})
}

func TestAnAnswerThatComesAsARunIsReportedOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		run, question := r.waitForApproval(a)
		answer := r.create(a, "", request{Message: agent.Approve(question, true)})
		r.pass(0)
		r.is(run, "succeeded")
		r.is(answer, "succeeded done")
		apitest.Equal(r, "continued by", r.get(run).ContinuedBy, answer.ID)
		_, err := a.Create(r.Context(), request{Session: chat, Message: agent.Approve(question, true)})
		apitest.Contains(r, "a second answer", fmt.Sprint(err), "answers no open call")
	})
}

func TestACancelledRunsQuestionCannotBeApproved(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		run, question := r.waitForApproval(a)
		_, err := a.Cancel(r.Context(), chat, run.ID)
		r.ok(err)
		r.is(run, "cancelled")
		apitest.Contains(r, "the approval", fmt.Sprint(r.say(a, agent.Approve(question, true))), "answers no open call")
		apitest.Equal(r, "tool runs", r.toolRuns.Load(), 0)
		r.ok(r.say(a, agent.Text("hello")))
	})
}

func TestARewindPastItsQuestionCancelsAWaitingRun(t *testing.T) {
	inBubble(t, func(r *rig) {
		run, _ := r.waitForApproval(r.start())
		_, err := r.store.Rewind(r.Context(), chat, r.get(run).InvocationID)
		r.ok(err)
		r.is(run, "cancelled")
	})
}

func TestAnOrdinaryTurnsRequestForApprovalIsAnnounced(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.ok(r.say(r.start(), agent.Text("use refund")))
		r.pass(0)
		apitest.Equal(r, "news", r.types(), "approval.requested")
	})
}

func TestAnEndUsersAnswerIsResumedWithAnEndUsersRights(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		run, question := r.waitForApproval(a)
		var asEndUser []bool
		a.runner.Agent.(*agent.LLM).InstructionFunc = func(_ context.Context, turn *agent.Turn) (string, error) {
			asEndUser = append(asEndUser, turn.EndUser)
			return "", nil
		}
		r.onAsk(func(context.Context) error { return &agent.ModelError{Status: 503} })
		err := r.turn(a, agent.Request{Message: agent.Approve(question, true), EndUser: true})
		apitest.Equal(r, "the turn failed", err != nil, true)
		r.pass(0)
		r.onAsk(nil)
		r.pass(time.Minute)
		r.is(run, "succeeded done")
		apitest.Equal(r, "each attempt was an end user's", fmt.Sprint(asEndUser), "[true true]")
	})
}

// A flakyToolset cannot be listed while it is down.
type flakyToolset struct{ down atomic.Bool }

func (f *flakyToolset) Functions(context.Context, *agent.Turn) ([]*agent.Function, error) {
	if f.down.Load() {
		return nil, errors.New("down")
	}
	return nil, nil
}

func TestARunWaitsAgainIfItsApprovalCouldNotBeActedOn(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		toolset := new(flakyToolset)
		a.add(toolset)
		run, question := r.waitForApproval(a)
		toolset.down.Store(true)
		apitest.Contains(r, "the answer's error", fmt.Sprint(r.say(a, agent.Approve(question, true))), "down")
		r.pass(29 * time.Second)
		r.is(run, "running")
		r.pass(time.Second)
		r.is(run, "waiting AGENT_ERROR")
		toolset.down.Store(false)
		r.ok(r.say(a, agent.Approve(question, true)))
		r.pass(0)
		r.is(run, "succeeded done")
		apitest.Equal(r, "news", r.types(), "run.succeeded run.waiting")
		apitest.Equal(r, "tool runs", r.toolRuns.Load(), 1)
	})
}

func TestACronRunsQuestionLapsesAtItsNextTime(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		run := r.create(a, "use refund", request{Cron: "0 9 * * *"})
		r.pass(2 * day)
		var questions []string
		for _, delivery := range r.news {
			if delivery.Approval != nil {
				questions = append(questions, delivery.Approval.ID)
			}
		}
		apitest.Contains(r, "the first day's", fmt.Sprint(r.say(a, agent.Approve(questions[0], true))), "answers no open call")
		r.ok(r.say(a, agent.Approve(questions[1], true)))
		r.pass(0)
		apitest.Equal(r, "the last answer", r.get(run).Last.Answer, "done")
		apitest.Equal(r, "the answer in the news", r.news[len(r.news)-1].Run.Answer, "done")
		apitest.Equal(r, "the next time", r.get(run).RunAt.Sub(r.began), 2*day+9*time.Hour)
	})
}

func TestARunThatWaitsWithinAnAgentToolHasNoAnswer(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		delegate := func(context.Context, *agent.Turn, *agent.ModelRequest) (*agent.ModelResponse, error) {
			return &agent.ModelResponse{Content: genai.NewContentFromFunctionCall("clerk", map[string]any{"request": "use refund"}, genai.RoleModel)}, nil
		}
		a.runner.Agent = &agent.LLM{
			Name: "boss", Model: model{r}, Tools: []agent.Tool{agent.AsTool(a.runner.Agent)}, BeforeModel: []agent.BeforeModelCallback{delegate},
		}
		r.waitForApproval(a)
	})
}

func TestTheCancelOfAWaitingRunWaitsForABusySession(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.start()
		run, _ := r.waitForApproval(a)
		go func() { _ = r.say(a, agent.Text("use slow")) }()
		r.pass(time.Second)
		cancelled, err := a.Cancel(r.Context(), chat, run.ID)
		r.ok(err)
		apitest.Equal(r, "the status", cancelled.Status, sessionstore.RunCancelled)
		apitest.Contains(r, "the log", r.outline(), "result:slow clerk:done result:"+sessionstore.ConfirmationCall)
	})
}

func TestARunOutlivesTheProcessThatTookItsApproval(t *testing.T) {
	inBubble(t, func(r *rig) {
		queue := new(punctualQueue)
		run, question := r.waitForApproval(r.startWith(queue))
		r.pass(time.Second)
		dying := &dyingBackend{Backend: r.db}
		api := r.start(func(config *runs.Config) { config.Queue = queue })
		api.runner.Store = sessionstore.New(dying, sessionstore.Options{})
		r.onAsk(func(context.Context) error {
			dying.dead.Store(true)
			return nil
		})
		apitest.Contains(r, "the answer's error", fmt.Sprint(r.say(api, agent.Approve(question, true))), "dead")
		r.pass(16 * time.Second)
		r.is(run, "succeeded done")
		apitest.Equal(r, "tool runs", r.toolRuns.Load(), 1)
	})
}
