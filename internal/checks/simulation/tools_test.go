package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/sessionstore"
)

var (
	// unsafeTool must never run twice for one call. safeTool may.
	unsafeTool = agent.NewTool("pay", "", runTool)
	safeTool   = agent.NewTool("look", "", runTool, agent.Idempotent())
	// gatedTool is as unsafe, and needs approval too.
	gatedTool = agent.NewTool("refund", "", runTool, agent.RequireApproval())
	// slowTool gives a first report, and leaves its result to the client.
	slowTool = agent.NewTool("export", "", runTool, agent.LongRunning())
)

var errInjected = errors.New("injected")

type toolArgs struct {
	Label string `json:"label"`
}

// An effect is one run of a tool that got far enough to change the world.
type effect struct{ tool, label, key, invocation string }

// runTool can fail after it has marked state, which must then be taken back.
func runTool(ctx context.Context, call *agent.Call, args toolArgs) (toolArgs, error) {
	ctx = asPart(ctx, args.Label)
	in := actorOf(ctx).instance
	step := func(at boundary) error {
		dice := in.dice(args.Label, at)
		sleep(ctx, upTo(dice, oneOf(dice, time.Millisecond, 50*time.Millisecond, lease/4)))
		f, err := in.cross(ctx, at, 0)
		if errors.Is(context.Cause(ctx), sessionstore.ErrInterrupted) {
			in.t.Errorf("%s: an interrupt stopped the running call %s", poisonsNothing, args.Label)
		}
		switch f {
		case panics:
			panic(errInjected)
		case failure:
			return errInjected
		}
		return err
	}
	invoked := args.Label + call.InvocationID
	in.locked(func() { in.ranFor[invoked] = append(in.ranFor[invoked], actorOf(ctx).request) })
	if err := step(beforeTool); err != nil {
		return args, err
	}
	in.note(actorOf(ctx).name, "%s takes effect on %v", call.Name, in)
	in.locked(func() { in.effects = append(in.effects, effect{call.Name, args.Label, call.Key, call.InvocationID}) })
	if in.callMarks(args.Label) {
		if err := mark(&call.Turn, args.Label); err != nil {
			return args, err
		}
	}
	if err := step(afterTool); err != nil {
		return args, err
	}
	in.locked(func() { in.returned[invoked] = time.Now() })
	return args, nil
}

// callMarks reports whether a call marks state. One that does not can finish ahead of the calls before it.
func (w *world) callMarks(label string) bool { return !oneIn(w.dice(label, "marks"), 3) }

// gatedToolset offers gatedTool as a remote server would: it may fail, or lack the tool for a while.
type gatedToolset struct{}

func (gatedToolset) Functions(ctx context.Context, turn *agent.Turn) ([]*agent.Function, error) {
	in := actorOf(ctx).instance
	f, err := in.cross(ctx, listing, 0)
	switch {
	case err != nil:
		return nil, err
	case f == failure:
		return nil, errInjected
	case f == missing:
		in.locked(func() { in.wentMissing = true })
		return nil, nil
	}
	in.locked(func() { in.listed[turn.InvocationID] = append(in.listed[turn.InvocationID], actorOf(ctx).request) })
	return []*agent.Function{gatedTool}, nil
}
