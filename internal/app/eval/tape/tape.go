// Package tape records the model calls and tool calls of one run of a case, and serves them again.
//
// Each call has a place: its stage, such as "turn 2", and its tap.Step within that. A replay looks a call up by its
// place, so it knows which recorded request the call should equal, and can show the difference.
package tape

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hearth/hearth/agent"
	"github.com/hearth/hearth/internal/app/eval/secret"
	"github.com/hearth/hearth/internal/core/tap"
)

// A Tape is one run of a case. A live one passes each call on, and notes it. A replaying one answers from a recording.
type Tape struct {
	secrets *secret.Set
	// public is the case's conversation as JSON. An id in it is no random one.
	public []byte
	// isReplay says that recorded has the answers.
	isReplay bool
	recorded []*exchange

	mu     sync.Mutex
	stages []*Stage
	// made are the calls of a live run, in no fixed order.
	made []*exchange
	// served holds the recorded exchanges that a replay has reached.
	served map[*exchange]bool
	// stale is the earliest call of a replay that was not as recorded.
	stale *StaleError
	// keys gives, for the Key of each call, the one that a Local tool is given instead.
	keys     map[string]string
	toolsets toolsets
}

// An exchange is one call, and its answer.
type exchange struct {
	Stage    string          `json:"at"`
	Step     string          `json:"step"`
	Request  request         `json:"request"`
	Response json.RawMessage `json:"response,omitempty"`

	place place
}

type place struct {
	stage int
	step  tap.Step
}

func (p place) compare(other place) int {
	return cmp.Or(p.stage-other.stage, slices.Compare(p.step, other.step))
}

// Live returns a tape that lets calls through, and adds to secrets those that it meets. conversation is the case's own texts as JSON.
func Live(conversation []byte, secrets *secret.Set) *Tape {
	return &Tape{secrets: secrets, public: conversation, keys: map[string]string{}, toolsets: toolsets{}}
}

// Replay returns a tape that serves a run of the recording, by its index. If there are fewer runs, it starts over at the first.
func (r *Recording) Replay(run int, conversation []byte, secrets *secret.Set) *Tape {
	t := Live(conversation, secrets)
	t.isReplay = true
	t.recorded = r.Runs[run%len(r.Runs)].Exchanges
	t.served = map[*exchange]bool{}
	return t
}

// A Stage is a part of a run, such as a turn. It is the handler that package agent finds in the context.
type Stage struct {
	tape  *Tape
	name  string
	index int
	// Results answer the named tools in their place. Set them before the first call.
	Results map[string]json.RawMessage

	// offered holds the names of the tools that a model was offered. The tape's mu guards it.
	offered map[string]bool
	// modelErr is the error of the last model call. The tape's mu guards it.
	modelErr error
}

// Begin starts a stage, and returns the context for its calls. No two stages of a run may have one name.
func (t *Tape) Begin(ctx context.Context, name string) (context.Context, *Stage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stage := &Stage{tape: t, name: name, index: len(t.stages), offered: map[string]bool{}}
	t.stages = append(t.stages, stage)
	return tap.With(ctx, stage), stage
}

// Offered reports whether any model was offered a tool during the stage.
func (s *Stage) Offered(tool string) bool {
	s.tape.mu.Lock()
	defer s.tape.mu.Unlock()
	return s.offered[tool]
}

// ModelErr returns the error of the stage's last model call, for a caller that is not told of it.
func (s *Stage) ModelErr() error {
	s.tape.mu.Lock()
	defer s.tape.mu.Unlock()
	return s.modelErr
}

func (s *Stage) noteModelErr(err error) {
	s.tape.mu.Lock()
	defer s.tape.mu.Unlock()
	s.modelErr = err
}

func (s *Stage) noteOffer(tools []agent.ToolSpec) {
	s.tape.mu.Lock()
	defer s.tape.mu.Unlock()
	for _, tool := range tools {
		s.offered[tool.Name] = true
	}
}

func (s *Stage) newExchange(step tap.Step, asked request) *exchange {
	return &exchange{Stage: s.name, Step: step.String(), Request: asked, place: place{stage: s.index, step: step}}
}

func (t *Tape) note(made *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.made = append(t.made, made)
}

// serve returns the recorded answer to a call. If the call is not as recorded, it notes that and returns the error.
func (t *Tape) serve(made *exchange) (json.RawMessage, error) {
	recorded := t.recordedAt(made)
	if recorded == nil {
		return nil, t.markStale(made, "the recording has no such call", "")
	}
	if diff := difference(recorded.Request, made.Request, t.secrets); diff != "" {
		return nil, t.markStale(made, "it is not as recorded", diff)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.served[recorded] = true
	return recorded.Response, nil
}

// recordedAt returns the recorded exchange that has a call's place, or nil.
func (t *Tape) recordedAt(made *exchange) *exchange {
	for _, recorded := range t.recorded {
		if recorded.Stage == made.Stage && recorded.Step == made.Step {
			return recorded
		}
	}
	return nil
}

// A StaleError says that a replay has parted from its recording.
type StaleError struct {
	// Stage is where it did.
	Stage string
	Cause string
	// Diff is a unified diff from the recorded request to the present one. It may be empty.
	Diff string

	place place
}

func (e *StaleError) Error() string { return e.Stage + ", " + e.Cause }

func staleAt(e *exchange, cause string) *StaleError {
	return &StaleError{Stage: e.Stage, Cause: fmt.Sprintf("%s: %s", e.describe(), cause), place: e.place}
}

func (e *exchange) describe() string {
	asked := e.Request
	switch {
	case asked.Toolset != "":
		return fmt.Sprintf("the tools of %s", asked.Agent)
	case asked.Tool != "":
		return fmt.Sprintf("step %s, the call of %s by %s", e.Step, asked.Tool, asked.Agent)
	default:
		return fmt.Sprintf("step %s, the request of %s to its model", e.Step, asked.Agent)
	}
}

func (t *Tape) markStale(made *exchange, cause, diff string) error {
	stale := staleAt(made, cause)
	stale.Diff = diff
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stale == nil || stale.place.compare(t.stale.place) < 0 {
		t.stale = stale
	}
	return stale
}

func (t *Tape) markDamaged(made *exchange) error {
	return t.markStale(made, "its recorded response is damaged", "")
}

// Stale returns the first call that was not as recorded, or nil. An agent may have swallowed the error that it got.
func (t *Tape) Stale() *StaleError {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stale
}

// JudgeStage starts the name of each stage that a replay may leave out, since a config may ask for fewer judges than were recorded.
const JudgeStage = "the judge of "

// Unserved returns the first recorded call that a finished replay has not made, or nil.
func (t *Tape) Unserved() *StaleError {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, recorded := range t.recorded {
		began := slices.ContainsFunc(t.stages, func(stage *Stage) bool { return stage.name == recorded.Stage })
		isDue := began || !strings.HasPrefix(recorded.Stage, JudgeStage)
		if isDue && !t.served[recorded] {
			return staleAt(recorded, "it was recorded, and is no longer made")
		}
	}
	return nil
}
