package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
	"github.com/hearth/hearth/sessionstore/backend"
)

// A boundary is a place where an instance meets the world.
type boundary string

const (
	beforeLoad   boundary = "before a load"
	afterLoad    boundary = "after a load"
	beforeCommit boundary = "before a commit"
	afterCommit  boundary = "after a commit"
	beforeModel  boundary = "before the model replies"
	midReply     boundary = "within the model's reply"
	beforeTool   boundary = "before a tool's effect"
	afterTool    boundary = "after a tool's effect"
)

type fault string

const (
	crash   fault = "crash"
	stall   fault = "stall"
	suspend fault = "suspend"
	// failure is the boundary's own error: a lost request or reply, a 429, a cut stream, a tool's error.
	failure fault = "failure"
	// outage keeps the store out of reach, perhaps for longer than it is retried.
	outage fault = "outage"
	// late reports a commit as failed and delivers it afterwards.
	late   fault = "late"
	panics fault = "panic"
)

// processFaults can strike at every boundary.
var processFaults = []fault{crash, stall, suspend}

var faultsAt = map[boundary][]fault{
	beforeLoad:   {failure, outage},
	afterLoad:    {failure},
	beforeCommit: {failure, outage, late, late},
	afterCommit:  {failure, failure, failure, outage},
	beforeModel:  {failure, failure},
	midReply:     {failure, failure},
	beforeTool:   {failure, panics},
	afterTool:    {failure, panics},
}

type strike struct {
	at boundary
	fault
}

var errCrashed = errors.New("the instance crashed")

// An instance is one process. It is its own Store's backend and its own agent's model.
type instance struct {
	*world
	slot, generation int
	runner           *agent.Runner
	// life ends with a crash. From then on the backend, the model and the tools do nothing.
	life     context.Context
	kill     context.CancelCauseFunc
	stopping chan struct{}

	// These are guarded by world.mu.
	stalledUntil, cutOffUntil time.Time
}

func (w *world) newInstance(slot, generation int) *instance {
	in := &instance{world: w, slot: slot, generation: generation, stopping: make(chan struct{})}
	in.life, in.kill = context.WithCancelCause(w.t.Context())
	dice := w.dice("instance", slot, generation)
	skew := upTo(dice, w.maxSkew) - w.maxSkew/2
	in.runner = &agent.Runner{
		Agent:  w.shape.build(in),
		Store:  sessionstore.New(in, sessionstore.Options{Lease: lease, Now: func() time.Time { return time.Now().Add(skew) }}),
		Limits: agent.Limits{Timeout: 5*lease + upTo(dice, time.Second)},
		Logger: slog.New(slog.DiscardHandler),
	}
	return in
}

func (in *instance) String() string { return fmt.Sprintf("i%d.%d", in.slot, in.generation) }

// cross takes a little time and may meet a fault. It deals with those of the whole
// process, and returns any other. An error means that the work must go no further.
func (in *instance) cross(ctx context.Context, at boundary) (fault, error) {
	if err := in.stopped(ctx); err != nil {
		return "", err
	}
	dice := in.dice(actorOf(ctx), at, time.Now().UnixNano())
	time.Sleep(upTo(dice, 5*time.Millisecond))
	var f fault
	odds := in.oneIn
	if at == beforeLoad || at == afterLoad {
		odds *= 10 // Polls would otherwise draw nearly every fault.
	}
	if dice.IntN(odds) == 0 && in.stopped(ctx) == nil {
		f = in.suffer(strike{at, oneOf(dice, slices.Concat(processFaults, faultsAt[at])...)}, upTo(dice, 3*lease))
	}
	if f != "" {
		in.note(actorOf(ctx), "%s %s on %v", f, at, in)
	}
	for wait := time.Duration(0); ; {
		time.Sleep(wait + upTo(dice, time.Millisecond))
		if in.locked(func() { wait = time.Until(in.stalledUntil) }); wait <= 0 {
			return f, in.stopped(ctx)
		}
	}
}

func (in *instance) stopped(ctx context.Context) error {
	if err := context.Cause(in.life); err != nil {
		return err
	}
	return ctx.Err()
}

func (in *instance) suffer(s strike, length time.Duration) fault {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.calm {
		return ""
	}
	in.struck[s]++
	switch s.fault {
	case stall:
		in.stalledUntil = time.Now().Add(lease + length)
	case outage:
		in.cutOffUntil = time.Now().Add(length)
	case crash:
		in.kill(errCrashed)
		fallthrough
	case suspend:
		if in.instances[in.slot] == in {
			in.instances[in.slot] = in.newInstance(in.slot, in.generation+1)
			close(in.stopping)
		}
	}
	return s.fault
}

// reach crosses a boundary with the store.
func (in *instance) reach(ctx context.Context, at boundary) (fault, error) {
	f, err := in.cross(ctx, at)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil && (f == failure || f == late || time.Now().Before(in.cutOffUntil)) {
		err = backend.ErrUnavailable
	}
	return f, err
}

func (in *instance) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	if _, err := in.reach(ctx, beforeLoad); err != nil {
		return backend.Result{}, err
	}
	result, err := in.database.Load(ctx, query)
	if _, err := in.reach(ctx, afterLoad); err != nil {
		return backend.Result{}, err
	}
	return result, err
}

func (in *instance) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	commit := func() ([]backend.Version, error) {
		versions, err := in.database.Commit(ctx, writes)
		in.note(actorOf(ctx), "commit from %v, applied: %t", in, err == nil)
		return versions, err
	}
	f, err := in.reach(ctx, beforeCommit)
	if f == late {
		// The short delays race with the Store's own second attempt.
		dice := in.dice("late", time.Now().UnixNano())
		delay := upTo(dice, oneOf(dice, 25*time.Millisecond, 25*time.Millisecond, 2*lease))
		in.background.Go(func() {
			time.Sleep(delay)
			_, _ = commit() // Nobody waits for the reply.
		})
	}
	if err != nil {
		return nil, err
	}
	versions, err := commit()
	if _, err := in.reach(ctx, afterCommit); err != nil {
		return nil, err
	}
	return versions, err
}

func (in *instance) Close() error { return nil }
