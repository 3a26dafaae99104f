package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

// This file has what clients do with runs, and the themes that mix it with all else.

var runThemes = []theme{
	{
		name: "runs and turns", runs: true, clients: 3, actions: 2, maxRounds: 2, pause: time.Second, shapes: shapes,
		mix: slices.Concat(
			times(4, client.schedule, client.interrupt), times(3, client.retract), times(1, client.talk, client.cancelRun, client.patch)),
	},
	{
		name: "runs that wait", runs: true, clients: 2, actions: 3, maxRounds: 2, pause: lease, shapes: pausingShapes,
		mix: slices.Concat(
			times(4, client.schedule, client.follow), times(1, client.talk, client.interrupt, client.regretRun, client.retract, client.cancelRun)),
	},
	{
		name: "runs and rewinds", runs: true, clients: 2, actions: 3, maxRounds: 2, pause: lease, shapes: shapes,
		mix: slices.Concat(times(6, client.regretRun), times(2, client.schedule, client.talk), times(1, client.follow, client.branch, client.end)),
	},
	{
		name: "runs and erases", runs: true, clients: 3, actions: 3, maxRounds: 1, pause: lease, shapes: shapes,
		mix: slices.Concat(
			times(5, client.schedule), times(2, client.delete), times(1, client.erase, client.race, client.branch, client.talk, client.sweepRuns, client.cancelRun)),
	},
	{
		name: "cron", runs: true, clients: 2, actions: 3, maxRounds: 1, pause: 40 * time.Second, shapes: shapes,
		mix: slices.Concat(times(3, client.scheduleCron), times(2, client.follow, client.sweepRuns), times(1, client.schedule, client.talk, client.cancelRun, client.regretRun)),
	},
}

// An order is what a client or a tool asked for, and when it first did.
type order struct {
	sessionstore.RunRequest
	sent time.Time
}

func (w *world) noteOrder(request sessionstore.RunRequest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	label := request.Message.Parts[0].Text
	if _, repeated := w.orders[label]; !repeated {
		w.orders[label] = order{request, time.Now()}
	}
}

// A sighting is a run as a request was shown it.
type sighting struct {
	sessionstore.Run
	by *request
}

func (c client) see(ctx context.Context, runs ...sessionstore.Run) {
	for _, run := range runs {
		c.locked(func() { c.sightings = append(c.sightings, sighting{run, actorOf(ctx).request}) })
	}
}

func runOf(message agent.Request) sessionstore.RunRequest {
	return sessionstore.RunRequest{
		Session: message.Session, Message: message.Message, Delta: message.Delta, Create: message.CreateSession, IdempotencyKey: message.IdempotencyKey,
	}
}

// schedule asks for a run, at once or for later, and may stay to see what comes of it.
func (c client) schedule() {
	request := runOf(c.message())
	switch c.rand.IntN(12) {
	case 0, 1:
		request.Delay = upTo(c.rand, 2*lease)
	case 2, 3:
		// Whole seconds make runs that share a time. Some have passed.
		request.At = time.Now().Add(upTo(c.rand, 2*lease) - time.Second).Truncate(2 * time.Second)
	case 4:
		request.Cron = everyMinute
	}
	c.sendRun(request)
	if oneIn(c.rand, 2) || c.shape.pauses() {
		time.Sleep(upTo(c.rand, lease))
		c.step("follow").follow()
	}
}

const everyMinute = "* * * * *"

func (c client) scheduleCron() {
	request := runOf(c.message())
	request.Cron = oneOf(c.rand, everyMinute, everyMinute, "*/2 * * * *")
	request.TimeZone = oneOf(c.rand, "", "Europe/Oslo")
	c.sendRun(request)
}

// sendRun may give the request a trigger and a key, and with a key may send it twice at once.
func (c client) sendRun(request sessionstore.RunRequest) {
	if oneIn(c.rand, 4) {
		request.Trigger = "shipping"
	}
	if !oneIn(c.rand, 3) {
		request.IdempotencyKey = c.name
	}
	var twin sync.WaitGroup
	if request.IdempotencyKey != "" && oneIn(c.rand, 3) {
		delay := upTo(c.rand, oneOf(c.rand, time.Millisecond, time.Second))
		twin.Go(func() {
			time.Sleep(delay)
			c.step("twin").createRun(request)
		})
	}
	c.createRun(request)
	twin.Wait()
}

func (c client) createRun(wanted sessionstore.RunRequest) bool {
	r := request{verb: scheduling, name: c.name, session: c.session, subject: callAnsweredBy(wanted.Message)}
	repeatable := notAgain
	if wanted.IdempotencyKey != "" {
		repeatable = always
	}
	c.noteOrder(wanted)
	return c.retry(r, repeatable, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		created, err := in.dispatcher.Create(ctx, wanted)
		if errors.Is(err, sessionstore.ErrInvalid) && r.subject != "" {
			return errRefused
		}
		if err != nil {
			return err
		}
		if created.Preview != wanted.Message.Parts[0].Text {
			c.t.Errorf("%s: %s was given the run %s", acknowledged, c.name, created.Preview)
		}
		c.see(ctx, created)
		return nil
	})
}

// look lists the session's runs, and reads the events of their turns. It returns the runs, the oldest first.
func (c client) look() (found []sessionstore.Run) {
	r := request{verb: reading, name: c.name, session: c.session}
	c.retry(r, notAgain, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		listed, _, err := in.store.ListRuns(ctx, c.session, sessionstore.Page{})
		if err != nil {
			return err
		}
		c.see(ctx, listed...)
		slices.Reverse(listed)
		found = listed
		session, err := in.store.Get(ctx, c.session)
		if err != nil {
			return err
		}
		for _, event := range session.Events {
			reports := func(run sessionstore.Run) bool { return resultOf(run).InvocationID == event.InvocationID }
			if slices.ContainsFunc(listed, reports) {
				c.acknowledge(ctx, event)
			}
		}
		return nil
	})
	return found
}

// resultOf returns what has come of a run's latest turn.
func resultOf(run sessionstore.Run) sessionstore.RunResult {
	if run.Last != nil {
		return run.Last.RunResult
	}
	return run.RunResult
}

// follow answers what the session's runs wait for, and may cancel one of those runs at the same time.
func (c client) follow() {
	found := c.step("look").look()
	found = slices.DeleteFunc(found, func(run sessionstore.Run) bool { return run.Status != sessionstore.RunWaiting })
	var rival sync.WaitGroup
	if len(found) > 0 && oneIn(c.rand, 2) {
		other := c.step("cancel")
		other.rand = c.dice(other.name)
		rival.Go(func() {
			time.Sleep(upTo(other.rand, time.Second))
			other.cancelRunWithID(oneOf(other.rand, found...).ID)
		})
	}
	c.answerSome()
	rival.Wait()
}

// regretRun rewinds a session, once it has learned what the runs did there.
func (c client) regretRun() {
	c.step("look").look()
	c.regret()
}

// retract asks for a run, and soon cancels one, or the session's turn.
func (c client) retract() {
	c.step("first").sendRun(runOf(c.message()))
	time.Sleep(upTo(c.rand, oneOf(c.rand, 300*time.Millisecond, lease)))
	oneOf(c.rand, client.cancelRun, client.cancel)(c)
}

// cancelRun most often picks a run that had not ended when it looked.
func (c client) cancelRun() {
	found := c.step("look").look()
	if !oneIn(c.rand, 5) {
		found = slices.DeleteFunc(found, func(run sessionstore.Run) bool { return run.Status.Ended() })
	}
	if len(found) > 0 {
		c.cancelRunWithID(oneOf(c.rand, found...).ID)
	}
}

func (c client) cancelRunWithID(id string) {
	r := request{verb: cancellingRun, name: c.name, session: c.session, subject: id}
	c.retry(r, oneOf(c.rand, always, ifBusy), func(ctx context.Context, in *instance, _ *rand.Rand) error {
		cancelled, err := in.dispatcher.Cancel(ctx, c.session, id)
		if err == nil {
			c.see(ctx, cancelled)
		}
		return err
	})
}

// interrupt sends a message, and soon a second that asks whatever runs to give way.
func (c client) interrupt() {
	first := c.step("first")
	first.rand = c.dice(first.name)
	var earlier sync.WaitGroup
	earlier.Go(func() { oneOf(first.rand, client.talk, client.schedule)(first) })
	time.Sleep(upTo(c.rand, time.Second))
	c.say(sessionstore.Interrupt)
	earlier.Wait()
}

func (c client) sweepRuns() {
	c.retry(request{verb: sweepingRuns, name: c.name}, notAgain, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		report, err := in.dispatcher.Sweep(ctx)
		c.locked(func() { c.reached[sweptUp] += report.Ran + report.Delivered })
		if err == nil && (report.Failed > 0 || !report.Complete) {
			return errDeferred
		}
		return err
	})
}
