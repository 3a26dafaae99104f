package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/base/inside"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// This file runs one agent of any kind, and is how that agent gives events and runs others.
//
// An event takes two steps to the store. hold adds it to the agent's next commit, and flush makes
// that commit. An agent's last events stay held and pass to the agent that ran it. That is how
// a single commit can store the turn's answer and free the session.

// An Invocation is one run of one agent within a turn. It belongs to the goroutine that it was given to.
type Invocation struct {
	Turn

	place
	// progress is this run's entry in the checkpoint. Changes to it are stored with the next commit.
	progress agentProgress
	// held waits for the next commit.
	held batch
	// commitPoints counts the calls of commitOnce in this attempt, and runCounts the runs of each agent by
	// name. A resumed agent makes the same calls in the same order, so the counts match those of the checkpoint.
	commitPoints int
	runCounts    map[string]int
	// escalated is what Escalated returns.
	escalated bool
	// hasCallbacks says that the agent has run through withCallbacks.
	hasCallbacks bool
}

// A place is where in a turn an agent runs.
type place struct {
	// path is the run's key in checkpoint.Agents.
	path string
	// branch goes on the run's events, and decides which agents see them.
	branch string
	// siblings are the branches that run in parallel with this one.
	siblings []string
	// root is the top of the tree that transfers stay within, and message is what root was asked.
	root    Agent
	message *genai.Content
	// beforeState is called each time the agent's State loads, and may wait.
	beforeState func()
	// filterState is set only in an evaluation, for an agent that runs in parallel with others.
	filterState stateFilter
}

// runAgent runs an agent, unless an earlier attempt finished it. Every agent is run through here.
// It returns what the agent still holds, for the caller to commit, and does so along with ErrPaused too.
func (a *attempt) runAgent(ctx context.Context, agent Agent, at place) (batch, error) {
	a.mu.Lock()
	known := a.checkpoint.Agents[at.path]
	a.mu.Unlock()
	if known.Stage == finished {
		if known.NoAnswerCode != "" {
			return batch{}, noAnswer(known.NoAnswerCode)
		}
		return batch{progress: map[string]agentProgress{at.path: known}}, nil
	}

	inv := &Invocation{
		Turn:      a.newTurn(agent.Describe().Name, at.message, at.beforeState),
		place:     at,
		progress:  known,
		runCounts: map[string]int{},
	}
	if at.filterState != nil {
		inv.State = inv.State.filtered(at.filterState)
	}
	// Validate may never have seen this agent, and an agent named "user" would mislead every later turn.
	if err := checkName(inv.Agent); err != nil {
		return batch{}, err
	}

	var runErr error
	if a.runner.Plugins == nil {
		runErr = agent.Run(ctx, inv)
	} else {
		runErr = inv.runWithPlugins(ctx, agent)
	}
	paused := errors.Is(runErr, ErrPaused)
	if runErr != nil && !paused {
		return batch{}, runErr
	}
	if !paused {
		inv.progress.Stage = finished
	}
	if err := inv.hold(nil); err != nil {
		return inv.held, err
	}
	return inv.held, runErr
}

var namePattern = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) || utf8.RuneCountInString(name) > maxNameLength {
		return fmt.Errorf("the agent name %q is not an identifier: use up to %d letters, digits and _", name, maxNameLength)
	}
	if name == sessionstore.UserAuthor || name == sessionstore.SystemAuthor {
		return fmt.Errorf("the agent name %q is reserved", name)
	}
	return nil
}

// withCallbacks runs an agent's body between its callbacks, and skips the stages that an earlier attempt finished.
// If a before-agent callback answers in the body's place, holdAnswer is given that answer.
func (inv *Invocation) withCallbacks(ctx context.Context, before, after []Callback,
	holdAnswer func(*sessionstore.Event) error, body func() error,
) error {
	inv.hasCallbacks = true
	if inv.progress.Stage < started {
		answer, err := inv.runCallbacks(ctx, "before-agent", before)
		if err != nil {
			return err
		}
		if answer != nil {
			inv.progress.Stage = finished
			return holdAnswer(answer)
		}
		inv.progress.Stage = started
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
	return inv.runAfterAgent(ctx, after)
}

// runAfterAgent runs the plugins' after-agent hooks and then the agent's own callbacks, and holds what one returns.
func (inv *Invocation) runAfterAgent(ctx context.Context, own []Callback) error {
	after := slices.Concat(inv.attempt.runner.plugins().afterAgent, own)
	if len(after) == 0 {
		return nil
	}
	// Store the answer first, so that it is kept even if a callback fails.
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

// runCallbacks runs callbacks until one returns content, and returns that as an event. With no content it returns nil.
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
		return inv.showPartial(event)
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
// The events must not be changed. A large event in the window may lack the bytes of its files.
func (inv *Invocation) History() []*sessionstore.Event {
	return slices.Concat(inv.attempt.turn.Window(), inv.attempt.turn.Events())
}

// Escalated reports whether an agent that this one has run, at any depth, gave an event with Actions.Escalate.
func (inv *Invocation) Escalated() bool { return inv.escalated }

// delegate runs another agent and holds its last events. Use it in place of Run where the
// caller reads neither those events nor State afterwards: State lacks their changes until they are stored.
func (inv *Invocation) delegate(ctx context.Context, a Agent) error {
	if err := inv.commitPending(ctx); err != nil {
		return err
	}
	at := inv.nextPlace(a)
	last, err := inv.attempt.runAgent(ctx, a, at)
	inv.noteEscalation(last.progress[at.path])
	inv.held.add(last)
	inv.State.refresh()
	return err
}

// nextPlace counts one more run of an agent within this one, and returns the place of that run.
func (inv *Invocation) nextPlace(a Agent) place {
	name := a.Describe().Name
	at := inv.place
	at.path = fmt.Sprintf("%s/%s#%d", inv.path, name, inv.runCounts[name])
	inv.runCounts[name]++
	return at
}

// commitPending commits what is held, and the changes to State, before another agent runs. It counts
// as a commit point even if nothing is pending, because something may have been pending in another attempt.
func (inv *Invocation) commitPending(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := inv.commitOnce(nil); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// noteEscalation passes an escalation up from an agent that this one has run to its end.
func (inv *Invocation) noteEscalation(inner agentProgress) {
	if inner.Escalated && inner.Stage == finished {
		inv.escalated = true
		inv.progress.Escalated = true
	}
}

// commitOnce commits an event, which may be nil, unless an earlier attempt came past this point.
// In that case it drops the changes to State, since they are stored already.
func (inv *Invocation) commitOnce(event *sessionstore.Event) error {
	inv.commitPoints++
	if inv.commitPoints <= inv.progress.CommitPoints {
		inv.State.takeChanges()
		return inv.flush()
	}
	inv.progress.CommitPoints = inv.commitPoints
	return inv.commit(event)
}

// commit holds an event, which may be nil, and then commits all that is held.
func (inv *Invocation) commit(event *sessionstore.Event) error {
	if err := inv.hold(event); err != nil {
		return err
	}
	return inv.flush()
}

// hold adds an event and the agent's progress to the next commit. The changes to State go in
// the event. If the event is nil and there are changes, they get an event of their own.
func (inv *Invocation) hold(event *sessionstore.Event) error {
	if event != nil {
		if event.Actions.Escalate {
			inv.progress.Escalated = true
		}
		if err := inv.State.merge(changesOf(event.Delta)); err != nil {
			return err
		}
	}
	changes := inv.State.takeChanges()
	if err := inv.attempt.keepTemp(changes); err != nil {
		return err
	}
	hasChanges := len(changes.delta) > 0 || len(changes.artifacts) > 0 || len(changes.runs) > 0
	if event == nil && hasChanges {
		event = &sessionstore.Event{}
	}

	next := batch{progress: map[string]agentProgress{inv.path: inv.progress}, runs: changes.runs}
	if event != nil {
		stamped := inv.stamp(event)
		stamped.Delta = changes.visible()
		stamped.Artifacts = slices.Concat(changes.artifacts, event.Artifacts)
		next.events = []*sessionstore.Event{stamped}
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

// stamp returns a copy of an event with the invocation id, the author, the branch and an id filled in.
func (inv *Invocation) stamp(event *sessionstore.Event) *sessionstore.Event {
	stamped := *event
	stamped.InvocationID = inv.InvocationID
	stamped.Author = inv.Agent
	stamped.Branch = inv.branch
	if stamped.ID == "" {
		stamped.ID = uuid.NewString()
	}
	return &stamped
}

// nested reports whether the agent runs within a tool call, as with AsTool.
func (inv *Invocation) nested() bool { return branch.ToolScope(inv.branch) != "" }

// stopReason returns why the agent must stop before its next model call or tool, or nil.
// A nested agent is not interrupted, since a tool that has begun is left to finish.
func (inv *Invocation) stopReason(ctx context.Context) error {
	if err := inv.attempt.stopReason(ctx); err != nil {
		return err
	}
	if !inv.nested() && inside.Of(inv.attempt.turn).Interrupted() {
		return sessionstore.ErrInterrupted
	}
	return nil
}

// wrote reports whether an event is this agent's, on this branch.
func (inv *Invocation) wrote(event *sessionstore.Event) bool {
	return event.Author == inv.Agent && event.Branch == inv.branch
}

// streams reports whether the agent's partial events go to the client.
func (inv *Invocation) streams() bool {
	return inv.attempt.request.Stream && !inv.nested() && !inv.attempt.runner.plugins().wholeTexts
}

// showPartial passes a partial event to the client, if the agent streams. The event is not stored.
func (inv *Invocation) showPartial(partial *sessionstore.Event) error {
	if !inv.streams() {
		return nil
	}
	event := inv.stamp(partial)
	event.Time = time.Now()
	event, err := inv.attempt.runner.ScreenEvent(inv.attempt.turn.Context(), inv.Session, event)
	if err != nil {
		return err
	}
	inv.attempt.deliver(event)
	return nil
}
