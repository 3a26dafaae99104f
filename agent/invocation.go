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
	progress agentProgress
	held     batch
	// points and runs count calls in this attempt, to match them with those of an earlier one.
	commitPoints int
	runCounts    map[string]int
	escalated    bool
}

// A place is where in a turn an agent runs.
type place struct {
	path, branch string
	// apart are the branches that run beside this one.
	siblings []string
	// root is the top of the tree that transfers stay within, and message is what it was asked.
	root    Agent
	message *genai.Content
	// beforeState is called before each look at state, and may wait.
	beforeState func()
}

// runStep runs an agent, unless an earlier attempt finished it, and returns what is left to commit. It does so with ErrPaused too.
func (r *attempt) runAgent(ctx context.Context, a Agent, at place) (batch, error) {
	r.mu.Lock()
	known := r.checkpoint.Agents[at.path]
	r.mu.Unlock()
	if known.Stage == finished && known.NoAnswerCode != "" {
		return batch{}, noAnswer(known.NoAnswerCode)
	}
	if known.Stage == finished {
		return batch{progress: map[string]agentProgress{at.path: known}}, nil
	}
	inv := &Invocation{
		Turn: Turn{
			Session: r.request.Session, InvocationID: r.turn.InvocationID(), Agent: a.Describe().Name,
			Message: at.message, EndUser: r.request.EndUser, State: r.newState(at.beforeState), attempt: r,
		},
		place: at, progress: known, runCounts: map[string]int{},
	}
	// Validate may never have seen this agent, and one named "user" would mislead every later turn.
	if err := checkName(inv.Agent); err != nil {
		return batch{}, err
	}
	err := a.Run(ctx, inv)
	if err == nil {
		inv.progress.Stage = finished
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
	if inv.progress.Stage < started {
		event, err := inv.runCallbacks(ctx, "before-agent", before)
		if err != nil {
			return err
		}
		if inv.progress.Stage = started; event != nil {
			inv.progress.Stage = finished
			return answer(event)
		}
		if err := inv.commit(nil); err != nil {
			return err
		}
	}
	if inv.progress.Stage < answered {
		if err := body(); err != nil {
			return err
		}
		inv.progress.Stage = answered
	}
	if len(after) == 0 {
		return nil
	}
	if err := inv.commit(nil); err != nil {
		return err
	}
	event, err := inv.runCallbacks(ctx, "after-agent", after)
	if err != nil {
		return err
	}
	inv.progress.Stage = finished
	return inv.hold(event)
}

func (inv *Invocation) runCallbacks(ctx context.Context, when string, callbacks []Callback) (*sessionstore.Event, error) {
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
		inv.showPartial(event)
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
	return slices.Concat(inv.attempt.turn.Window(), inv.attempt.turn.Events())
}

// Escalated reports whether an agent that this one has run, or one within that, gave an event with Actions.Escalate.
func (inv *Invocation) Escalated() bool { return inv.escalated }

// delegate is Run for a caller that has no effect of its own to follow, so the other's last events can stay held.
func (inv *Invocation) delegate(ctx context.Context, a Agent) error {
	if err := inv.commitPending(ctx); err != nil {
		return err
	}
	at := inv.placeOf(a)
	last, err := inv.attempt.runAgent(ctx, a, at)
	inv.noteEscalation(last.progress[at.path])
	inv.held.add(last)
	inv.State.refresh()
	return err
}

// settle commits what is pending, changes to State included, before another agent runs.
// It counts as a point even with nothing pending, since another attempt may have had something.
func (inv *Invocation) commitPending(ctx context.Context) error {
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
	at.path = fmt.Sprintf("%s/%s#%d", inv.path, name, inv.runCounts[name])
	inv.runCounts[name]++
	return at
}

// noteEnd takes over what an agent that this one ran has left for it.
func (inv *Invocation) noteEscalation(inner agentProgress) {
	if inner.Escalated && inner.Stage == finished {
		inv.escalated, inv.progress.Escalated = true, true
	}
}

// commitOnce is commit, unless an earlier attempt came past this point.
func (inv *Invocation) commitOnce(event *sessionstore.Event) error {
	if inv.commitPoints++; inv.commitPoints <= inv.progress.CommitPoints {
		inv.State.takeChanges()
		return inv.flush()
	}
	inv.progress.CommitPoints = inv.commitPoints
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
		inv.progress.Escalated = inv.progress.Escalated || event.Actions.Escalate
		if err := inv.State.merge(changesOf(event.Delta)); err != nil {
			return err
		}
	}
	taken := inv.State.takeChanges()
	if err := inv.attempt.keepTemp(taken); err != nil {
		return err
	}
	if event == nil && len(taken.delta)+len(taken.artifacts) > 0 {
		event = &sessionstore.Event{}
	}
	next := batch{progress: map[string]agentProgress{inv.path: inv.progress}}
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
	return inv.attempt.commit(held)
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
	return inv.attempt.request.Stream && branch.ToolScope(inv.branch) == ""
}

func (inv *Invocation) showPartial(partial *sessionstore.Event) {
	if inv.streams() {
		event := inv.stamp(partial)
		event.Time = time.Now()
		inv.attempt.deliver(event)
	}
}
