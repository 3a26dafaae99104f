package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

const (
	clients       = 4
	actionsEach   = 4
	triesEach     = 5
	messagePrefix = "message-"
)

var errWalkedAway = errors.New("the client broke out of the loop")

// runClients lets the clients do their worst, and then asks each session for one last turn with no faults.
func (w *world) runClients() {
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			dice := w.dice("client", client)
			for action := range actionsEach {
				time.Sleep(upTo(dice, time.Second))
				w.act(dice, fmt.Sprintf("%d.%d", client, action))
			}
		})
	}
	running.Wait()

	w.locked(func() { w.calm = true })
	fresh := w.newInstance(len(w.instances), 0)
	for _, key := range sessions {
		label := messagePrefix + "last." + key.ID
		if err := w.send(as(fresh.life, label), fresh, turnRequest(key, label), false); err != nil {
			w.t.Errorf("%s: the last turn on session %s failed: %v", poisonsNothing, key.ID, err)
		}
	}
	// Whatever is stalled or on its way gets its chance to do harm.
	time.Sleep(time.Minute)
	w.background.Wait()
}

func turnRequest(key sessionstore.Key, label string) agent.Request {
	return agent.Request{Session: key, Message: agent.Text(label), Delta: markOf(label), CreateSession: true}
}

func (w *world) act(dice *rand.Rand, name string) {
	key := oneOf(dice, sessions[0], oneOf(dice, sessions...))
	request := turnRequest(key, messagePrefix+name)
	request.Stream, request.OnBusy = dice.IntN(2) == 0, oneOf(dice, "", "", "", sessionstore.Reject)
	switch roll := dice.IntN(10); {
	case roll < 1:
		w.cancel(key, "cancel-"+name)
	case roll < 3:
		w.patch(key, "patch-"+name, dice.IntN(2) == 0)
	case roll < 5:
		w.converse(name, request)
	default:
		request.IdempotencyKey = name
		var twin sync.WaitGroup
		if delay := upTo(dice, oneOf(dice, time.Millisecond, lease)); roll < 8 {
			twin.Go(func() {
				time.Sleep(delay)
				w.converse(name+" twin", request)
			})
		}
		w.converse(name, request)
		twin.Wait()
	}
	w.approve(dice, key, name)
}

// retry makes a request of any instance, and again while it fails and repeatable allows.
func (w *world) retry(name string, repeatable func(error) bool, request func(context.Context, *instance, *rand.Rand) error) {
	dice := w.dice("requests", name)
	for try := range triesEach {
		var in *instance
		w.locked(func() { in = oneOf(dice, w.instances...) })
		ctx := as(in.life, fmt.Sprintf("%s try %d", name, try))
		w.note(actorOf(ctx), "sent to %v", in)
		err := request(ctx, in, dice)
		if in.life.Err() != nil {
			err = errCrashed
		}
		if err == nil {
			w.note(actorOf(ctx), "ok")
			return
		}
		if w.note(actorOf(ctx), "%v", err); !expected(err) {
			w.t.Errorf("%s got an error that no fault explains: %v", actorOf(ctx), err)
		}
		if !repeatable(err) {
			return
		}
		time.Sleep(upTo(dice, time.Second))
	}
}

func expected(err error) bool {
	for _, known := range []error{
		errCrashed, errWalkedAway, errAnswered, context.DeadlineExceeded, agent.ErrSuspended, agent.ErrLimit,
		sessionstore.ErrBusy, sessionstore.ErrUnavailable, sessionstore.ErrLeaseLost, sessionstore.ErrCancelled,
	} {
		if errors.Is(err, known) {
			return true
		}
	}
	_, fromModel := errors.AsType[*agent.ModelError](err)
	return fromModel
}

// converse repeats a request with no key only if it was refused as busy.
func (w *world) converse(name string, request agent.Request) {
	repeatable := func(err error) bool { return request.IdempotencyKey != "" || errors.Is(err, sessionstore.ErrBusy) }
	w.retry(messagePrefix+name, repeatable, func(ctx context.Context, in *instance, dice *rand.Rand) error {
		if dice.IntN(10) == 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, upTo(dice, time.Second))
			defer cancel()
		}
		return w.send(ctx, in, request, dice.IntN(25) == 0)
	})
}

func (w *world) send(ctx context.Context, in *instance, request agent.Request, walkAway bool) error {
	request.Suspend = in.stopping
	seen := reply{label: request.Message.Parts[0].Text}
	for event, err := range in.runner.Run(ctx, request) {
		if errors.Is(err, sessionstore.ErrInvalid) && len(request.Message.Parts) > 1 {
			return errAnswered
		} else if err != nil {
			return err
		}
		if !event.Partial && in.life.Err() == nil {
			w.acknowledge(ctx, request.Session, event)
			seen.events = append(seen.events, event)
		}
		if walkAway {
			return errWalkedAway
		}
	}
	if in.life.Err() == nil {
		w.locked(func() { w.replies = append(w.replies, seen) })
	}
	return nil
}

// patch repeats a change only if its event has an id.
func (w *world) patch(key sessionstore.Key, label string, withID bool) {
	w.retry(label, func(error) bool { return withID }, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		event := &sessionstore.Event{Author: sessionstore.UserAuthor, Delta: markOf(label)}
		if withID {
			event.ID = label
		}
		stored, err := in.runner.Store.Append(ctx, key, event)
		if err == nil {
			w.acknowledge(ctx, key, stored)
		}
		return unlessTooEarly(err)
	})
}

func (w *world) cancel(key sessionstore.Key, label string) {
	w.retry(label, func(error) bool { return false }, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		found, err := in.runner.Store.Cancel(ctx, key)
		if found {
			w.locked(func() { w.cancels++ })
		}
		return unlessTooEarly(err)
	})
}

// unlessTooEarly forgives a request that came before its session's first turn.
func unlessTooEarly(err error) error {
	if errors.Is(err, sessionstore.ErrNotFound) {
		return nil
	}
	return err
}
