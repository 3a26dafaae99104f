package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/genai"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// A message's text is its label, which starts with messagePrefix.
const (
	messagePrefix = "m-"
	lastPrefix    = messagePrefix + "last"
)

func (c client) message() agent.Request {
	label := messagePrefix + c.name
	return agent.Request{Session: c.session, Message: agent.Text(label), Delta: markOf(label), CreateSession: true, InitialState: c.ballast()}
}

// talk sends a message, perhaps twice at once, and answers what the agent then waits for.
func (c client) talk() { c.say(sessionstore.Enqueue) }

func (c client) say(onBusy sessionstore.OnBusy) {
	message := c.message()
	message.Stream = oneIn(c.rand, 2)
	message.OnBusy = onBusy
	if oneIn(c.rand, 4) && onBusy == sessionstore.Enqueue {
		message.OnBusy = sessionstore.Reject
	}
	if !oneIn(c.rand, 3) {
		message.IdempotencyKey = c.name
	}
	var twin sync.WaitGroup
	if message.IdempotencyKey != "" && oneIn(c.rand, 2) {
		delay := upTo(c.rand, oneOf(c.rand, time.Millisecond, lease))
		twin.Go(func() {
			time.Sleep(delay)
			c.step("twin").converse(message)
		})
	}
	c.converse(message)
	twin.Wait()
	c.answerSome()
}

// A clientCall is a request for approval, or a long-running call.
type clientCall struct{ id, name string }

func (c client) answerSome() {
	for n := range 2 {
		var call clientCall
		c.learn(c.session, func(k *knowledge) {
			if len(k.unanswered) > 0 {
				call, k.unanswered = k.unanswered[0], k.unanswered[1:]
			}
		})
		if call.id == "" {
			return
		}
		c.step(fmt.Sprint("a", n)).answer(call)
	}
}

// answer answers a call, perhaps twice at once, and afresh if that fails.
func (c client) answer(call clientCall) {
	if call.name == slowTool.Name && oneIn(c.rand, 2) {
		progress := c.step("progress")
		message := progress.answerTo(call)
		message.Message.Parts[1].FunctionResponse.WillContinue = new(true)
		progress.sendAnswer(message)
	}
	var rival sync.WaitGroup
	if oneIn(c.rand, 3) {
		other := c.step("rival")
		message, delay := other.answerTo(call), upTo(c.rand, time.Second)
		rival.Go(func() {
			time.Sleep(delay)
			other.sendAnswer(message)
		})
	}
	time.Sleep(upTo(c.rand, time.Second))
	if !c.sendAnswer(c.answerTo(call)) {
		afresh := c.step("afresh")
		afresh.converse(afresh.answerTo(call))
	}
	rival.Wait()
}

// sendAnswer sends an answer as an ordinary turn, or as a run.
func (c client) sendAnswer(message agent.Request) bool {
	if c.theme.runs && oneIn(c.dice(c.name, "as a run"), 2) {
		return c.createRun(runOf(message))
	}
	return c.converse(message)
}

// callAnsweredBy returns the id of a call, or "" if the message answers none.
func callAnsweredBy(message *genai.Content) string {
	if len(message.Parts) == 1 {
		return ""
	}
	return message.Parts[1].FunctionResponse.ID
}

// answerAgain answers a call that may have been answered, closed or rewound.
func (c client) answerAgain() {
	var call clientCall
	c.learn(c.session, func(k *knowledge) { call = recent(c.rand, k.calls) })
	if call.id != "" {
		c.converse(c.answerTo(call))
	}
}

func (c client) answerTo(call clientCall) agent.Request {
	message := c.message()
	message.CreateSession = false
	if oneIn(c.rand, 2) {
		message.IdempotencyKey = c.name
	}
	part := &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: call.id, Name: call.name, Response: map[string]any{"report": c.name}}}
	if call.name == sessionstore.ConfirmationCall {
		part = agent.Approve(call.id, !oneIn(c.rand, 4)).Parts[0]
	}
	message.Message.Parts = append(message.Message.Parts, part)
	return message
}

// converse repeats a message with no key only if it was refused as busy.
func (c client) converse(message agent.Request) bool {
	r := request{verb: running, name: c.name, session: c.session, subject: callAnsweredBy(message.Message)}
	if message.OnBusy == sessionstore.Interrupt {
		r.interrupts = message.Message.Parts[0].Text
	}
	repeatable := ifBusy
	if message.IdempotencyKey != "" {
		repeatable = always
	}
	return c.retry(r, repeatable, func(ctx context.Context, in *instance, dice *rand.Rand) error {
		if oneIn(dice, 10) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, upTo(dice, time.Second))
			defer cancel()
		}
		return c.send(ctx, in, message, oneIn(dice, 25))
	})
}

func (w *world) send(ctx context.Context, in *instance, message agent.Request, walkAway bool) error {
	signal, release := in.stopSignal(actorOf(ctx).name)
	defer release()
	message.Suspend = signal
	seen := reply{session: message.Session, label: message.Message.Parts[0].Text}
	for event, err := range in.runner.Run(ctx, message) {
		failed, began := errors.AsType[*agent.TurnError](err)
		if began {
			w.learn(message.Session, func(k *knowledge) { k.addInvocation(failed.InvocationID) })
		}
		if !began && errors.Is(err, sessionstore.ErrInvalid) && len(message.Message.Parts) > 1 {
			return errRefused
		}
		if err != nil {
			return err
		}
		if !event.Partial && in.life.Err() == nil {
			w.acknowledge(ctx, event)
			seen.events = append(seen.events, event)
		}
		if walkAway {
			return errWalkedAway
		}
	}
	if in.life.Err() == nil {
		seen.at = w.ledger.now()
		w.locked(func() { w.replies = append(w.replies, seen) })
	}
	return nil
}

// acknowledge records an event that a client was shown, and what the client learns from it.
func (w *world) acknowledge(ctx context.Context, event *sessionstore.Event) {
	by := actorOf(ctx)
	key := by.request.session
	w.note(by.name, "is shown event %d of session %s", event.Seq, key.ID)
	w.locked(func() { w.acks = append(w.acks, ack{key, event, w.ledger.now()}) })
	w.learn(key, func(k *knowledge) {
		k.addInvocation(event.InvocationID)
		for _, made := range event.Calls() {
			call := clientCall{made.ID, made.Name}
			if slices.Contains(event.LongRunningToolIDs, call.id) && !slices.Contains(k.calls, call) {
				k.calls = append(k.calls, call)
				k.unanswered = append(k.unanswered, call)
			}
		}
	})
}

// patch changes state from outside a turn. It repeats that only if its event has an id.
func (c client) patch() {
	label := "patch-" + c.name
	id, repeatable := "", notAgain
	if oneIn(c.rand, 2) {
		id, repeatable = label, always
	}
	r := request{verb: patching, name: c.name, session: c.session}
	c.retry(r, repeatable, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		stored, err := in.store.Append(ctx, c.session, &sessionstore.Event{ID: id, Author: sessionstore.UserAuthor, Delta: markOf(label)})
		if err == nil {
			c.acknowledge(ctx, stored)
		}
		return err
	})
}

// cancel tries until it finds a turn to end.
func (c client) cancel() {
	r := request{verb: cancelling, name: c.name, session: c.session}
	ifIdle := func(err error) bool { return errors.Is(err, errNoTurn) }
	c.retry(r, ifIdle, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		found, err := in.store.Cancel(ctx, c.session)
		if err == nil && !found {
			return errNoTurn
		}
		return err
	})
}
