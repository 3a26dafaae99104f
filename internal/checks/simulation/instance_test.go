package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/core/record"
	"github.com/hearth/hearth/memorybank"
	"github.com/hearth/hearth/memorybank/builtin"
	"github.com/hearth/hearth/runs"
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
	listing      boundary = "while tools are listed"
	beforeModel  boundary = "before the model replies"
	midReply     boundary = "within the model's reply"
	beforeTool   boundary = "before a tool's effect"
	afterTool    boundary = "after a tool's effect"
	enqueuing    boundary = "at the queue"
	receiving    boundary = "at the receiver"
)

var (
	turnBoundaries = []boundary{beforeLoad, afterLoad, beforeCommit, afterCommit, listing, beforeModel, midReply, beforeTool, afterTool}
	runBoundaries  = []boundary{enqueuing, receiving}
)

type fault string

const (
	crash   fault = "crash"
	stall   fault = "stall"
	suspend fault = "suspend"
	// slow holds up one call, while the rest of its instance goes on.
	slow fault = "slow"
	// failure is the boundary's own error: a lost request or reply, a 429, a cut stream, a tool's error.
	failure fault = "failure"
	// outage keeps the store out of reach, perhaps for longer than it is retried.
	outage fault = "outage"
	// late reports a commit as failed and delivers it afterwards.
	late   fault = "late"
	panics fault = "panic"
	// missing leaves a tool out of a listing.
	missing fault = "missing"
	// lost, repeated and delayed are what becomes of a wake that the queue has accepted.
	lost     fault = "lost"
	repeated fault = "repeated"
	delayed  fault = "delayed"
	// unanswered is for a queue or a receiver that acts, and whose reply is lost.
	unanswered fault = "unanswered"
	// hang keeps a sender waiting for as long as it will.
	hang fault = "hang"
)

// commonFaults can strike at every boundary.
var commonFaults = []fault{crash, stall, suspend, slow}

var faultsAt = map[boundary][]fault{
	beforeLoad:   {failure, outage},
	afterLoad:    {failure},
	beforeCommit: {failure, outage, late, late},
	afterCommit:  {failure, failure, failure, outage},
	listing:      {failure, failure, missing},
	beforeModel:  {failure, failure},
	midReply:     {failure, failure},
	beforeTool:   {failure, panics},
	afterTool:    {failure, panics},
	enqueuing:    {failure, unanswered, lost, lost, repeated, repeated, repeated, delayed, delayed},
	receiving:    {failure, failure, failure, unanswered, unanswered, hang},
}

type strike struct {
	at boundary
	fault
}

// losesWakes reports whether a strike can leave work that only a sweep or a restart will find.
func (w *world) losesWakes(s strike) bool {
	switch s.fault {
	case crash, outage, late, lost:
		return true
	case suspend:
		return w.waking == byTimers
	}
	return s == strike{enqueuing, failure}
}

var errCrashed = errors.New("the instance crashed")

// An instance is one process. It is the backend of its own Store and bank.
type instance struct {
	*world
	slot, generation int
	runner           *agent.Runner
	store            *sessionstore.Store
	keeper           *memorybank.Keeper
	// dispatcher is nil unless runs are under way.
	dispatcher *runs.Dispatcher
	// life ends with a crash. From then on the backend, the model and the tools do nothing.
	life context.Context
	kill context.CancelCauseFunc
	// serving ends when the instance is told to stop, or crashes.
	serving context.Context
	stop    context.CancelFunc

	// These are guarded by world.mu.
	stalledUntil, cutOffUntil time.Time
}

func (w *world) newInstance(slot, generation int) *instance {
	in := &instance{world: w, slot: slot, generation: generation}
	in.life, in.kill = context.WithCancelCause(w.t.Context())
	in.serving, in.stop = context.WithCancel(context.Background())
	dice := w.dice("instance", slot, generation)
	skew := upTo(dice, w.maxSkew) - w.maxSkew/2
	quiet := slog.New(slog.DiscardHandler)
	in.store = sessionstore.New(in, sessionstore.Options{Lease: lease, Now: func() time.Time { return time.Now().Add(skew) }})
	in.keeper = &memorybank.Keeper{Store: in.store, Bank: builtin.New(in, builtin.Options{Logger: quiet}), IdleAfter: time.Second, Logger: quiet}
	in.runner = &agent.Runner{
		Agent: w.shape.agent, Store: in.store, Memory: in.keeper, Logger: quiet,
		// No log outgrows the window, so the model is always shown every message.
		Limits: agent.Limits{Timeout: 5*lease + upTo(dice, time.Second), Window: 1000, UserTokensPerDay: w.tokensPerDay},
	}
	if w.theme.runs && w.queueOpen.Err() == nil {
		in.startDispatcher()
	}
	return in
}

func (in *instance) runnerOf(string) *agent.Runner { return in.runner }

func (in *instance) String() string { return fmt.Sprintf("i%d.%d", in.slot, in.generation) }

// stopSignal tells a request that the instance is stopping. Each hears at an instant of its own, or those that wait in one line would race.
func (in *instance) stopSignal(name string) (signal <-chan struct{}, release func() bool) {
	heard := make(chan struct{})
	return heard, context.AfterFunc(in.serving, func() {
		time.Sleep(upTo(in.dice("stop", name), 100*time.Microsecond))
		close(heard)
	})
}

// cross takes a little time and may meet a fault. It deals with those of the whole
// process, and returns any other. An error means that the work must go no further.
//
// subject tells apart the goroutines of one actor that cross at the same instant.
func (in *instance) cross(ctx context.Context, at boundary, subject int) (fault, error) {
	if err := in.stopped(ctx); err != nil {
		return "", err
	}
	name := actorOf(ctx).name
	dice := in.dice(name, string(at), subject, time.Now().UnixNano())
	time.Sleep(upTo(dice, 6*time.Millisecond))
	var f fault
	if oneIn(dice, in.odds(actorOf(ctx).request, at)) && in.stopped(ctx) == nil {
		f = in.suffer(strike{at, oneOf(dice, slices.Concat(commonFaults, faultsAt[at])...)}, upTo(dice, 3*lease))
	}
	if f != "" {
		in.note(name, "%s %s on %v", f, at, in)
		// Let whatever the fault has woken go first, since those that run at one instant have no fixed order.
		time.Sleep(upTo(dice, time.Millisecond))
	}
	if f == slow {
		time.Sleep(upTo(dice, 3*lease))
	}
	for in.stallLeft() > 0 {
		time.Sleep(in.stallLeft() + upTo(dice, time.Millisecond))
	}
	return f, in.stopped(ctx)
}

// odds returns how many crossings there are to a fault.
func (w *world) odds(r *request, at boundary) int {
	isLoad := at == beforeLoad || at == afterLoad
	switch {
	case at == listing && r.subject != "":
		return 4 // This is the one step between an approval and its call.
	case at == enqueuing || at == receiving:
		return max(w.oneIn/5, 4)
	case slices.Contains(w.victims, r.verb):
		return 12
	case isLoad:
		return 10 * w.oneIn // Polls would otherwise draw nearly every fault.
	}
	return w.oneIn
}

func (in *instance) stallLeft() time.Duration {
	in.mu.Lock()
	defer in.mu.Unlock()
	return time.Until(in.stalledUntil)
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
	if in.calm || in.gentle && in.losesWakes(s) {
		return ""
	}
	in.wakesMayBeLost = in.wakesMayBeLost || in.losesWakes(s)
	if len(in.struck) == 0 {
		in.troubled = time.Now()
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
			in.stop()
		}
	}
	return s.fault
}

// callStore crosses a boundary with the store.
func (in *instance) callStore(ctx context.Context, at boundary, subject int) (fault, error) {
	f, err := in.cross(ctx, at, subject)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil && (f == failure || f == late || time.Now().Before(in.cutOffUntil)) {
		err = backend.ErrUnavailable
	}
	if err != nil {
		actorOf(ctx).request.cutOff = true
	}
	return f, err
}

func (in *instance) Load(ctx context.Context, query backend.Query) (backend.Result, error) {
	ctx = in.orTimers(ctx)
	subject := in.ledger.fingerprint(query)
	if _, err := in.callStore(ctx, beforeLoad, subject); err != nil {
		return backend.Result{}, err
	}
	load := in.ledger.database.Load
	if query.MayTear {
		load = in.loadTorn
	}
	result, err := load(ctx, query)
	if _, err := in.callStore(ctx, afterLoad, subject); err != nil {
		return backend.Result{}, err
	}
	return result, err
}

func (in *instance) Commit(ctx context.Context, writes []backend.Write) ([]backend.Version, error) {
	commit := func() ([]backend.Version, error) {
		by := actorOf(ctx)
		versions, err := in.ledger.commit(by.request, writes)
		if err == nil && record.IsFormat2(backend.Record{Data: writes[0].Data}) {
			in.count(stateApart)
		}
		if in.tracing {
			in.note(by.name, "commit from %v of %s, applied: %t, tick %d", in, describe(writes), err == nil, in.ledger.now())
		}
		return versions, err
	}
	f, err := in.callStore(ctx, beforeCommit, 0)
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
	if _, err := in.callStore(ctx, afterCommit, 0); err != nil {
		// A caller that has run out of time cannot find out that it has jobs to wake.
		in.locked(func() { in.wakesMayBeLost = in.wakesMayBeLost || ctx.Err() != nil })
		return nil, err
	}
	return versions, err
}

func (in *instance) Close() error { return nil }

// describe names the kinds of record that a commit writes, since their ids may be random.
func describe(writes []backend.Write) []string {
	var kinds []string
	for _, write := range writes {
		kind, _, _ := strings.Cut(write.Key.ID, ".")
		if strings.HasPrefix(write.Key.ID, headPrefix) {
			kind = write.Key.ID
		}
		if name := nameInSession(write.Key); name != "" {
			kind, _, _ = strings.Cut(name, ".")
		}
		kinds = append(kinds, map[backend.Op]string{backend.Delete: "-", backend.Check: "?"}[write.Op]+kind)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
