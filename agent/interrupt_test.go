package agent_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/emulator/scripted"
	"github.com/hearth/hearth/sessionstore"
)

// A burst sends messages that interrupt, each after a delay, through this instance or another.
type burst struct {
	*rig
	senders sync.WaitGroup
	mu      sync.Mutex
	// errs holds the error of each request, by its text.
	errs map[string]error
}

func (b *burst) send(runner *agent.Runner, after time.Duration, request agent.Request) {
	request.OnBusy = sessionstore.Interrupt
	b.senders.Go(func() {
		time.Sleep(after)
		var last error
		for _, last = range runner.Run(b.Context(), request) {
			continue
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.errs[request.Message.Parts[0].Text] = errors.Join(b.errs[request.Message.Parts[0].Text], last)
	})
}

// onOneAndTwoInstances gives a test the Runner for its later messages: the rig's own, and then one with another Store.
func onOneAndTwoInstances(t *testing.T, test func(b *burst, other *agent.Runner)) {
	for _, name := range []string{"one", "two"} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				other := *r.runner
				if name == "two" {
					other.Store = r.newStore()
				}
				test(&burst{rig: r, errs: map[string]error{}}, &other)
			})
		})
	}
}

// answerSlowly has the model take a minute, unless its call is dropped.
func (r *rig) answerSlowly() {
	r.model.Respond(func(ctx context.Context, _ *scripted.Request) *scripted.Reply {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
		return &scripted.Reply{Text: "done"}
	})
}

func (r *rig) slowTool(name string, takes time.Duration) {
	r.tool(name, func(ctx context.Context, _ *agent.Call) (any, error) {
		time.Sleep(takes)
		return "booked", ctx.Err()
	})
}

func TestOfABurstOfInterruptingMessagesTheLastIsAnsweredWithAllInView(t *testing.T) {
	for _, keyed := range []bool{true, false} {
		onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
			b.answerSlowly()
			start := time.Now()
			for i, text := range []string{"one", "two", "three", "four"} {
				request := ask(text)
				if !keyed {
					request.IdempotencyKey = ""
				}
				b.send([]*agent.Runner{b.runner, other, other, other}[i], time.Duration(i)*10*time.Millisecond, request)
			}
			b.senders.Wait()
			const stopped = "system: INTERRUPTED"
			b.wantLog("user: one", stopped, "user: two", stopped, "user: three", stopped, "user: four", "bot: done")
			b.wantIn(toJSON(b.lastRequest().Contents), "one", "two", "three", "four")
			b.equal("the first's error", errors.Is(b.errs["one"], sessionstore.ErrInterrupted), true)
			b.equal("the last's error", b.errs["four"], nil)
			b.equal("the time", time.Since(start).Truncate(5*time.Second), time.Minute)
		})
	}
}

func TestAnInterruptedTurnFinishesAndStoresItsRunningTool(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.slowTool("book", 10*time.Second)
		b.script(calling("book"))
		b.send(b.runner, 0, ask("one"))
		b.send(other, time.Second, ask("two"))
		b.senders.Wait()
		b.wantLog("user: one", "bot: book()", `bot: book={"result":"booked"}`, "system: INTERRUPTED", "user: two", "bot: done")
		b.wantIn(toJSON(b.lastRequest().Contents), "one", "booked", "two")
	})
}

func TestAnAgentThatRunsAsAToolIsLeftToFinish(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.slowTool("book", 10*time.Second)
		helper := &agent.LLM{Name: "helper", Model: b.bot.Model, Tools: b.bot.Tools}
		b.bot.Tools = []agent.Tool{agent.AsTool(helper)}
		b.script(calling(`helper {"request":"go"}`), calling("book"), &scripted.Reply{Text: "all booked"})
		b.send(b.runner, 0, ask("one"))
		b.send(other, time.Second, ask("two"))
		b.senders.Wait()
		b.equal("the first's error", errors.Is(b.errs["one"], sessionstore.ErrInterrupted), true)
		b.wantIn(toJSON(b.lastRequest().Contents), "all booked", "two")
	})
}

func TestADoubleSendDoesNotInterruptItself(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.answerSlowly()
		b.send(b.runner, 0, ask("one"))
		b.send(b.runner, time.Second, ask("two"))
		b.send(other, time.Second, ask("two"))
		b.send(other, 30*time.Second, ask("two"))
		b.senders.Wait()
		b.wantLog("user: one", "system: INTERRUPTED", "user: two", "bot: done")
		b.equal("the error", b.errs["two"], nil)
	})
}

func TestATurnGoesOnIfTheMessageThatInterruptsGivesUp(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.slowTool("book", 2*time.Minute)
		b.script(calling("book"))
		b.send(b.runner, 0, ask("one"))
		b.send(other, time.Second, ask("two"))
		b.senders.Wait()
		b.equal("the second's error", errors.Is(b.errs["two"], sessionstore.ErrBusy), true)
		b.wantLog("user: one", "bot: book()", `bot: book={"result":"booked"}`, "bot: done")
	})
}

func TestAMessageThatIsRefusedInterruptsNothing(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.answerSlowly()
		b.send(b.runner, 0, ask("one"))
		b.send(other, 5*time.Second, agent.Request{Session: session, Message: agent.Approve("stale", true)})
		b.senders.Wait()
		b.equal("the second's error", errors.Is(b.errs[""], sessionstore.ErrInvalid), true)
		b.wantLog("user: one", "bot: done")
	})
}

func TestABurstKeepsItsOrderWhicheverInstancesItReaches(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.slowTool("book", 20*time.Second)
		b.script(calling("book"))
		b.send(b.runner, 0, ask("one"))
		b.senders.Go(func() {
			time.Sleep(500 * time.Millisecond)
			_, _ = b.try(b.Context(), ask("only waits"))
		})
		b.send(b.runner, time.Second, ask("two"))
		b.send(other, 2*time.Second, ask("three"))
		b.send(b.runner, 3*time.Second, ask("four"))
		b.senders.Wait()
		var messages []string
		for _, event := range b.stored().Events {
			if event.Text() != "" {
				messages = append(messages, event.Text())
			}
		}
		b.equal("the texts", messages, []string{"one", "only waits", "two", "three", "four", "done"})
	})
}

func TestATurnOnAnotherInstanceIsInterruptedWithinASecond(t *testing.T) {
	onOneAndTwoInstances(t, func(b *burst, other *agent.Runner) {
		b.answerSlowly()
		b.send(other, 100*time.Millisecond, ask("two"))
		start := time.Now()
		b.fail(ask("one"), sessionstore.ErrInterrupted)
		b.equal("it took over a second", time.Since(start) > time.Second, false)
		b.senders.Wait()
	})
}
