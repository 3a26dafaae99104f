package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/sessionstore"
)

// maxSessions keeps a sweep within the chores that it runs at once. Beyond that it picks at random, and a seed would not decide the run.
const maxSessions = 6

// race starts a save or a fork, and something that may get in its way, within the time that a few commits take.
func (c client) race() {
	rivals := []action{
		oneOf(c.rand, client.end, client.end, client.sweep, client.branch),
		oneOf(c.rand, client.erase, client.erase, client.delete, client.regret, client.end),
	}
	var racing sync.WaitGroup
	for i, act := range rivals {
		rival := c.step(fmt.Sprint("race", i))
		rival.rand = c.dice(rival.name)
		racing.Go(func() {
			time.Sleep(upTo(rival.rand, 40*time.Millisecond))
			act(rival)
		})
	}
	racing.Wait()
}

// regret rewinds a session, and may go on to save it, to answer a call again, and to undo a rewind.
func (c client) regret() {
	var target string
	c.learn(c.session, func(k *knowledge) { target = recent(c.rand, k.invocations) })
	if !c.rewind(target) {
		return
	}
	if oneIn(c.rand, 2) {
		c.step("end").end()
	}
	if oneIn(c.rand, 2) {
		c.learn(c.session, func(k *knowledge) { target = recent(c.rand, k.rewinds) })
		c.step("undo").rewind(target)
	}
	c.step("again").answerAgain()
}

func (c client) rewind(before string) bool {
	if before == "" {
		return false
	}
	r := request{verb: rewinding, name: c.name, session: c.session, subject: before}
	return c.retry(r, ifBusy, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		event, err := in.store.Rewind(ctx, c.session, before)
		if err != nil {
			return err
		}
		c.acknowledge(ctx, event)
		c.learn(c.session, func(k *knowledge) { k.rewinds = append(k.rewinds, event.InvocationID) })
		return nil
	})
}

// branch forks a session, and may go on to delete the source and to use the fork.
func (c client) branch() {
	fork := c.step("fork")
	fork.session.ID = "f" + c.name[:1] + c.name[2:3]
	if !c.fork(fork.session) {
		return
	}
	if oneIn(c.rand, 3) {
		c.step("delete").delete()
	}
	oneOf(c.rand, client.end, client.end, client.regret, client.answerAgain)(fork)
}

func (c client) fork(target sessionstore.Key) bool {
	r := request{verb: forking, name: c.name, session: c.session}
	room := false
	c.learn(c.session, func(k *knowledge) {
		if oneIn(c.rand, 2) {
			r.subject = recent(c.rand, k.invocations)
		}
		room = len(c.sessions) < maxSessions
		if room {
			c.sessions = append(slices.Clip(c.sessions), target)
		}
	})
	if !room {
		return false
	}
	return c.retry(r, always, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		if _, err := in.store.Fork(ctx, c.session, r.subject, target.ID); err != nil {
			return err
		}
		c.learn(c.session, func(k *knowledge) {
			c.known[target] = &knowledge{invocations: slices.Clone(k.invocations), rewinds: slices.Clone(k.rewinds), calls: slices.Clone(k.calls)}
		})
		if !c.ledger.everExisted(target) {
			c.t.Errorf("%s: the fork %s succeeded and made no session", acknowledged, c.name)
		}
		return nil
	})
}

func (c client) delete() {
	r := request{verb: deleting, name: c.name, session: c.session}
	c.retry(r, oneOf(c.rand, always, notAgain), func(ctx context.Context, in *instance, _ *rand.Rand) error {
		err := in.store.Delete(ctx, c.session)
		if err == nil {
			c.learn(c.session, func(k *knowledge) { *k = knowledge{} })
		}
		return err
	})
}

// end has a session saved to memory.
func (c client) end() {
	r := request{verb: ending, name: c.name, session: c.session}
	c.retry(r, oneOf(c.rand, always, notAgain), func(ctx context.Context, in *instance, _ *rand.Rand) error {
		status, err := in.keeper.End(ctx, c.session)
		if err == nil && status != memorybank.Saved {
			return errDeferred
		}
		return err
	})
}

func (c client) sweep() {
	c.retry(request{verb: sweeping, name: c.name}, notAgain, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		report, err := in.keeper.Sweep(ctx)
		if err == nil && (report.Failed > 0 || !report.Complete) {
			return errDeferred
		}
		return err
	})
}

// forget removes one of the user's memories, after a save if there is none.
func (c client) forget() {
	user := c.session.Owner()
	if len(c.ledger.memoriesOf(user)) == 0 {
		c.step("end").end()
	}
	id := recent(c.rand, c.ledger.memoriesOf(user)).ID
	if id == "" {
		return
	}
	r := request{verb: forgetting, name: c.name, session: c.session, subject: id}
	c.retry(r, always, func(ctx context.Context, in *instance, _ *rand.Rand) error {
		err := in.keeper.Forget(ctx, user, id)
		if errors.Is(err, memorybank.ErrNotFound) {
			return nil // It is gone all the same, which is checked.
		}
		return err
	})
}

func (c client) erase() {
	user := c.session.Owner()
	r := request{verb: erasing, name: c.name, session: sessionstore.Key{App: user.App, User: user.ID}}
	c.retry(r, oneOf(c.rand, always, notAgain), func(ctx context.Context, in *instance, _ *rand.Rand) error {
		if err := in.keeper.Erase(ctx, user); err != nil {
			return err
		}
		if left := c.ledger.writtenBy(user, actorOf(ctx).request.from); len(left) > 0 {
			c.t.Errorf("%s: the erase %s left the records %q", staysTheirs, c.name, left)
		}
		return nil
	})
}
