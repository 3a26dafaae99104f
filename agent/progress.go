package agent

import (
	"maps"
	"strings"

	"github.com/hearth/hearth/sessionstore"
)

// progress is a turn's checkpoint. It is committed with the events that it
// accounts for, so a resume neither repeats nor skips any.
type progress struct {
	// Steps is keyed by path. A step is one run of one agent: "/plan#0/write#2" is
	// the third run of write within the first of plan.
	Steps      map[string]step `json:"steps,omitempty"`
	ModelCalls int             `json:"modelCalls,omitempty"`
	// Temp holds the digests of the temp: keys that the turn has set.
	Temp []string `json:"temp,omitempty"`
	// From is the seq of the message that began the work, if that has paused since.
	From int64 `json:"from,omitempty"`
	// ToolSteps is what agents within calls did before the work paused, oldest first.
	ToolSteps []toolStep `json:"toolSteps,omitempty"`
}

// A step records how far one run of an agent has come.
type step struct {
	Stage stage `json:"stage,omitempty"`
	// Passed counts the calls to Emit and Run.
	Passed int `json:"passed,omitempty"`
	// Calls is the id of the model's reply whose tool calls are being run.
	Calls string `json:"calls,omitempty"`
	// Waits are its calls that wait for the client. Idle says that the model has nothing to add meanwhile.
	Waits []wait `json:"waits,omitempty"`
	Idle  bool   `json:"idle,omitempty"`
	// Transfer names the agent that takes over. Relay says that it had the conversation already, so this one does not run.
	Transfer string `json:"transfer,omitempty"`
	Relay    bool   `json:"relay,omitempty"`
	// TransferBy is the call that set Transfer, while others of its reply have yet to end.
	TransferBy callPlace `json:"transferBy,omitzero"`
	Escalated  bool      `json:"escalated,omitempty"`
	// Unanswered is the ErrorCode that leaves the agent without an answer.
	Unanswered string `json:"unanswered,omitempty"`
}

type stage int

const (
	// started follows the before-agent callbacks.
	started stage = iota + 1
	// answered comes before the after-agent callbacks.
	answered
	finished
)

// with returns the progress after the given steps. A finished step stands for all that ran within it.
func (p progress) with(steps map[string]step) progress {
	merged := map[string]step{}
	maps.Copy(merged, p.Steps)
	maps.Copy(merged, steps)
	for path, s := range steps {
		if s.Stage == finished {
			maps.DeleteFunc(merged, func(inner string, _ step) bool { return strings.HasPrefix(inner, path+"/") })
		}
	}
	p.Steps = merged
	return p
}

// A batch is events and progress that wait to be committed together. Holding an
// answer back until the turn's next effect lets one commit store it and free the session.
type batch struct {
	events []*sessionstore.Event
	steps  map[string]step
}

func (b *batch) add(other batch) {
	b.events = append(b.events, other.events...)
	if b.steps == nil {
		b.steps = map[string]step{}
	}
	maps.Copy(b.steps, other.steps)
}
