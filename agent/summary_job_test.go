package agent_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// slowCounter is a counter whose answers and summaries take time.
type slowCounter struct {
	answerTime, summaryTime time.Duration
	// started counts the summaries that were asked for.
	started atomic.Int64

	mu sync.Mutex
	counter
}

func (c *slowCounter) Generate(ctx context.Context, request *agent.ModelRequest) iter.Seq2[*agent.ModelResponse, error] {
	return func(yield func(*agent.ModelResponse, error) bool) {
		takes := c.answerTime
		if request.Agent != "bot" {
			takes = c.summaryTime
			c.started.Add(1)
		}
		select {
		case <-time.After(takes):
		case <-ctx.Done():
			yield(nil, ctx.Err())
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.counter.Generate(ctx, request)(yield)
	}
}

func (r *rig) useSlowCounter(answerTime, summaryTime time.Duration) *slowCounter {
	model := &slowCounter{answerTime: answerTime, summaryTime: summaryTime, counter: counter{t: r}}
	r.bot.Model = model
	return model
}

func numbered(i int) agent.Request { return ask(fmt.Sprint("turn ", i)) }

// runThenDie runs a turn on an instance that has no time after its reply.
func (r *rig) runThenDie(request agent.Request) {
	r.Helper()
	ctx, die := context.WithCancel(r.Context())
	defer die()
	request.Completed = die
	if _, err := r.try(ctx, request); err != nil {
		r.Fatal(err)
	}
}

// fillWindow makes a summary due at the next turn, which is the tenth.
func (r *rig) fillWindow() {
	r.runner.Window, r.runner.Summaries.Off = 20, true
	for i := 1; i <= 9; i++ {
		r.run(numbered(i))
	}
	r.runner.Summaries.Off = false
}

func (r *rig) storedSummaries() []*sessionstore.Event {
	return slices.DeleteFunc(r.stored().Events, func(event *sessionstore.Event) bool { return event.Summary == nil })
}

func TestSummariesNeedNoTimeAfterAReply(t *testing.T) {
	inBubble(t, func(r *rig) {
		model := r.useSlowCounter(2*time.Second, time.Second)
		r.runner.Window, r.runner.MaxModelCalls = 20, 1
		for i := 1; i <= 60; i++ {
			start := time.Now()
			r.runThenDie(numbered(i))
			r.equal("the turn's time", time.Since(start), model.answerTime)
			r.equal("the turns that the model knows of", model.covered, i)
		}
	})
}

func TestSlowSummariesKeepUpAndWorkOffABacklog(t *testing.T) {
	inBubble(t, func(r *rig) {
		model := r.useSlowCounter(time.Second, 4500*time.Millisecond)
		r.runner.Summaries.Off = true
		for i := 1; i <= 700; i++ {
			r.run(numbered(i))
		}
		r.runner.Summaries.Off = false
		var summaries sync.WaitGroup
		for i := 701; i <= 850; i++ {
			request, start := numbered(i), time.Now()
			request.Summarizing = func(wait func()) { summaries.Go(wait) }
			r.run(request)
			r.equal("the turn's time", time.Since(start), model.answerTime)
			if i > 720 {
				r.equal("the turns that the model knows of", model.covered, i)
			}
		}
		summaries.Wait()
		r.equal("every summary that was asked for is stored", int(model.started.Load()), len(r.storedSummaries()))
	})
}

func TestALaterTurnTakesUpALostSummary(t *testing.T) {
	inBubble(t, func(r *rig) {
		model := r.useSlowCounter(time.Second, 5*time.Second)
		r.fillWindow()
		r.runThenDie(numbered(10))
		r.equal("summaries begun and stored", []int{int(model.started.Load()), len(r.storedSummaries())}, []int{1, 0})
		r.run(numbered(11))
		r.run(numbered(12))
		r.equal("the turns that the model knows of", model.covered, 12)
	})
}

func TestATurnThatStopsEarlyDoesNotWaitForItsSummary(t *testing.T) {
	stops := map[string]func(r *rig, suspend chan struct{}) error{
		"cancel": func(r *rig, _ chan struct{}) error {
			_, err := r.runner.Store.Cancel(r.Context(), session)
			return err
		},
		"erase": func(r *rig, _ chan struct{}) error { return r.runner.Store.Erase(r.Context(), session.Owner(), nil) },
		"suspend": func(_ *rig, suspend chan struct{}) error {
			close(suspend)
			return nil
		},
	}
	for name, stop := range stops {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				model := r.useSlowCounter(2*time.Second, time.Hour)
				r.fillWindow()
				suspend, stopped := make(chan struct{}), make(chan error, 1)
				time.AfterFunc(time.Second, func() { stopped <- stop(r, suspend) })
				request, start := numbered(10), time.Now()
				request.Suspend = suspend
				_, err := r.try(r.Context(), request)
				r.equal("the turn failed", err != nil, name != "suspend") // A model call that is under way may finish.
				r.equal("summaries begun", model.started.Load(), int64(1))
				r.equal("it ended with the turn", time.Since(start) <= model.answerTime, true)
				r.equal("the stop's error", <-stopped, nil)
			})
		})
	}
}

func TestASummaryThatOutlastsAnEraseLeavesNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		model := r.useSlowCounter(time.Second, 5*time.Second)
		r.fillWindow()
		request := numbered(10)
		request.Completed = func() { r.equal("the erase's error", r.runner.Store.Erase(r.Context(), session.Owner(), nil), nil) }
		r.run(request)
		r.equal("summaries written", model.summaries, 1)
		_, err := r.runner.Store.Get(r.Context(), session)
		r.equal("the session is gone", errors.Is(err, sessionstore.ErrNotFound), true)
	})
}

// untilSummarized follows the session, whose turn is running, until a summary is stored.
func (r *rig) untilSummarized(ctx context.Context, _ *agent.Call) (any, error) {
	for event, err := range r.newStore().Follow(ctx, session, 0) {
		if err != nil || event.Summary != nil {
			return "ok", err
		}
	}
	return nil, errors.New("the turn ended with no summary")
}

func TestASummaryWithinATurnIsNoPartOfIt(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.fillWindow()
		r.tool("wait", r.untilSummarized)
		r.byAgent(map[string][]*scripted.Reply{"bot": {calling("wait")}})
		want := []string{"bot: wait()", `bot: wait={"result":"ok"}`, "bot: I am bot"}
		events := r.run(numbered(10))
		r.wantEvents(events, want...)
		r.wantEvents(r.run(numbered(10)), want...)

		seesSummary := func(key sessionstore.Key) bool {
			request := ask("next")
			request.Session, r.runner.Summaries.Off = key, true
			r.run(request)
			return strings.Contains(toJSON(r.lastRequest().Contents), "summary of the conversation")
		}
		fork := func(before string) sessionstore.Key {
			forked, err := r.runner.Store.Fork(r.Context(), session, before, "")
			if err != nil {
				r.Fatal(err)
			}
			return forked.Key
		}
		r.equal("a fork of all has the summary", seesSummary(fork("")), true)
		r.equal("a fork from before the turn has it", seesSummary(fork(events[0].InvocationID)), false)
		if _, err := r.runner.Store.Rewind(r.Context(), session, events[0].InvocationID); err != nil {
			r.Fatal(err)
		}
		r.equal("a rewind to before the turn keeps it", seesSummary(session), false)
		r.wantIn(toJSON(r.lastRequest().Contents), `"turn 1"`, `"turn 9"`)
	})
}

func TestATurnThatOutgrowsTheWindowIsSummarisedToo(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.fillWindow()
		r.tool("step", returning("ok"))
		r.byAgent(map[string][]*scripted.Reply{"bot": slices.Repeat([]*scripted.Reply{calling("step")}, 12)})
		events := r.run(numbered(10))
		summaries := r.storedSummaries()
		r.equal("summaries", len(summaries), 2)
		r.equal("the last covers the turn", summaries[len(summaries)-1].Summary.Through, events[len(events)-1].Seq)
	})
}
