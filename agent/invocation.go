package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// An Invocation is one run of one agent within a turn. It belongs to the goroutine that it was given to.
type Invocation struct {
	Turn

	place
	step step
	held batch
	// points and runs count calls in this attempt, to match them with those of an earlier one.
	points    int
	runs      map[string]int
	escalated bool
}

// A place is where in a turn an agent runs.
type place struct {
	path, branch string
	// apart are the branches that run beside this one.
	apart []string
	// root is the top of the tree that transfers stay within, and message is what it was asked.
	root    Agent
	message *genai.Content
	// beforeState is called before each look at state, and may wait.
	beforeState func()
}

// runStep runs an agent, unless an earlier attempt finished it, and returns what is left to commit. It does so with ErrPaused too.
func (r *run) runStep(ctx context.Context, a Agent, at place) (batch, error) {
	r.mu.Lock()
	known := r.progress.Steps[at.path]
	r.mu.Unlock()
	if known.Stage == finished && known.Unanswered != "" {
		return batch{}, noAnswer(known.Unanswered)
	}
	if known.Stage == finished {
		return batch{steps: map[string]step{at.path: known}}, nil
	}
	inv := &Invocation{
		Turn: Turn{
			Session: r.request.Session, InvocationID: r.turn.InvocationID(), Agent: a.Describe().Name,
			Message: at.message, EndUser: r.request.EndUser, State: r.newState(at.beforeState), run: r,
		},
		place: at, step: known, runs: map[string]int{},
	}
	// Validate may never have seen this agent, and one named "user" would mislead every later turn.
	if err := checkName(inv.Agent); err != nil {
		return batch{}, err
	}
	err := a.Run(ctx, inv)
	if err == nil {
		inv.step.Stage = finished
	} else if !errors.Is(err, ErrPaused) {
		return batch{}, err
	}
	err = cmp.Or(inv.hold(nil), err)
	return inv.held, err
}

// withCallbacks runs an agent's body between its callbacks, skipping what an
// earlier attempt finished. answer commits to an answer that a callback gave in the body's place.
func (inv *Invocation) withCallbacks(ctx context.Context, before, after []Callback,
	answer func(*sessionstore.Event) error, body func() error,
) error {
	if inv.step.Stage < started {
		event, err := inv.callBack(ctx, "before-agent", before)
		if err != nil {
			return err
		}
		if inv.step.Stage = started; event != nil {
			inv.step.Stage = finished
			return answer(event)
		}
		if err := inv.commit(nil); err != nil {
			return err
		}
	}
	if inv.step.Stage < answered {
		if err := body(); err != nil {
			return err
		}
		inv.step.Stage = answered
	}
	if len(after) == 0 {
		return nil
	}
	if err := inv.commit(nil); err != nil {
		return err
	}
	event, err := inv.callBack(ctx, "after-agent", after)
	if err != nil {
		return err
	}
	inv.step.Stage = finished
	return inv.hold(event)
}

func (inv *Invocation) callBack(ctx context.Context, when string, callbacks []Callback) (*sessionstore.Event, error) {
	for _, callback := range callbacks {
		content, err := callback(ctx, &inv.Turn)
		if err != nil {
			return nil, fmt.Errorf("%s callback of %s: %w", when, inv.Agent, err)
		}
		if content != nil {
			return &sessionstore.Event{Content: &genai.Content{Role: genai.RoleModel, Parts: content.Parts}}, nil
		}
	}
	return nil, nil
}

// Emit commits an event, with any changes made to State since the last, and
// passes it to the client. It fills in the author and the ids. A partial event
// is passed on only if the client asked for a stream, and is not stored.
func (inv *Invocation) Emit(ctx context.Context, event *sessionstore.Event) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if event.Partial {
		inv.show(event)
		return nil
	}
	return inv.commitOnce(withAnswerNoted(event))
}

// Run runs another agent to its end, as a part of this one.
func (inv *Invocation) Run(ctx context.Context, a Agent) error {
	if err := inv.delegate(ctx, a); err != nil {
		return err
	}
	return inv.flush()
}

// History returns the window of earlier turns and this turn's stored events, oldest first.
// A large event in the window may lack its files' bytes. They must not be changed.
func (inv *Invocation) History() []*sessionstore.Event {
	return slices.Concat(inv.run.turn.Window(), inv.run.turn.Events())
}

// Escalated reports whether an agent that this one has run, or one within that, gave an event with Actions.Escalate.
func (inv *Invocation) Escalated() bool { return inv.escalated }

// delegate is Run for a caller that has no effect of its own to follow, so the other's last events can stay held.
func (inv *Invocation) delegate(ctx context.Context, a Agent) error {
	if err := inv.settle(ctx); err != nil {
		return err
	}
	at := inv.placeOf(a)
	last, err := inv.run.runStep(ctx, a, at)
	inv.noteEnd(last.steps[at.path])
	inv.held.add(last)
	inv.State.refresh()
	return err
}

// settle commits what is pending, changes to State included, before another agent runs.
// It counts as a point even with nothing pending, since another attempt may have had something.
func (inv *Invocation) settle(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := inv.commitOnce(nil); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func (inv *Invocation) placeOf(a Agent) place {
	at, name := inv.place, a.Describe().Name
	at.path = fmt.Sprintf("%s/%s#%d", inv.path, name, inv.runs[name])
	inv.runs[name]++
	return at
}

// noteEnd takes over what an agent that this one ran has left for it.
func (inv *Invocation) noteEnd(inner step) {
	if inner.Escalated && inner.Stage == finished {
		inv.escalated, inv.step.Escalated = true, true
	}
}

// commitOnce is commit, unless an earlier attempt came past this point.
func (inv *Invocation) commitOnce(event *sessionstore.Event) error {
	if inv.points++; inv.points <= inv.step.Passed {
		inv.State.take()
		return inv.flush()
	}
	inv.step.Passed = inv.points
	return inv.commit(event)
}

func (inv *Invocation) commit(event *sessionstore.Event) error {
	if err := inv.hold(event); err != nil {
		return err
	}
	return inv.flush()
}

// hold adds the event and the step's progress to the next commit. Changes to
// State go in the event; if that is nil, they get one of their own.
func (inv *Invocation) hold(event *sessionstore.Event) error {
	if event != nil {
		inv.step.Escalated = inv.step.Escalated || event.Actions.Escalate
		if err := inv.State.merge(changesOf(event.Delta)); err != nil {
			return err
		}
	}
	taken := inv.State.take()
	if err := inv.run.keepTemp(taken); err != nil {
		return err
	}
	if event == nil && len(taken.delta)+len(taken.artifacts) > 0 {
		event = &sessionstore.Event{}
	}
	next := batch{steps: map[string]step{inv.path: inv.step}}
	if event != nil {
		event = inv.stamp(event)
		event.Delta, event.Artifacts = taken.visible(), slices.Concat(taken.artifacts, event.Artifacts)
		next.events = []*sessionstore.Event{event}
	}
	inv.held.add(next)
	return nil
}

// flush commits what is held.
func (inv *Invocation) flush() error {
	held := inv.held
	inv.held = batch{}
	defer inv.State.refresh()
	return inv.run.commit(held)
}

func (inv *Invocation) stamp(event *sessionstore.Event) *sessionstore.Event {
	stamped := *event
	stamped.InvocationID, stamped.Author, stamped.Branch = inv.InvocationID, inv.Agent, inv.branch
	if stamped.ID == "" {
		stamped.ID = uuid.NewString()
	}
	return &stamped
}

// wrote reports whether an event is this agent's, on this branch.
func (inv *Invocation) wrote(event *sessionstore.Event) bool {
	return event.Author == inv.Agent && event.Branch == inv.branch
}

func (inv *Invocation) streams() bool {
	return inv.run.request.Stream && branch.ToolScope(inv.branch) == ""
}

func (inv *Invocation) show(partial *sessionstore.Event) {
	if inv.streams() {
		event := inv.stamp(partial)
		event.Time = time.Now()
		inv.run.deliver(event)
	}
}
