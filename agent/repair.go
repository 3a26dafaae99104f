package agent

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/hearth/hearth/agent/internal/history"
	"github.com/hearth/hearth/internal/core/branch"
	"github.com/hearth/hearth/sessionstore"
)

// A mender holds what a turn has found out about one model and one history, which may not be in the log yet.
type turnRepairs struct {
	// searching admits one search at a time. Agents that are refused side by side then share its result.
	searching chan struct{}
	// These are guarded by the run's mu. found is for later turns too, and forTurn is not.
	lasting, thisTurn history.Repair
}

type repairKey struct{ model, toolScope string }

// sendRepairing sends the prompt and, if that is refused for what may lie in the history, ever plainer forms of it.
// With patient set an odd reply is left to the caller, if that will ask again.
func (p prompt) sendRepairing(ctx context.Context, patient bool) modelCall {
	for {
		repair := p.currentRepair()
		last := p.send(ctx, p.view.Contents(repair))
		if !p.needsRepair(last, patient) {
			return last
		}
		outcome, searched := p.searchOrShare(ctx, repair, last)
		if searched {
			return outcome
		}
	}
}

func (p prompt) needsRepair(last modelCall, patient bool) bool {
	cause := last.diagnose(p.view).Cause
	if cause != history.Recurring || last.err != nil {
		return cause != history.NotHistory
	}
	_, asksAgain := p.retryHint(last)
	leftToCaller := patient && asksAgain
	return !leftToCaller && !p.mayBeSilent(last.response)
}

// diagnose says whether the history may be why an attempt gave no answer.
func (a modelCall) diagnose(view history.View) history.Refusal {
	if a.replaced || a.request == nil {
		return history.Refusal{}
	}
	if failure, ok := errors.AsType[*ModelError](a.err); ok {
		return view.Diagnose(failure.Status, failure.wording())
	}
	if a.err != nil {
		return history.Refusal{}
	}
	return view.DiagnoseReply(history.Reply{
		Code: a.response.ErrorCode, Finish: a.response.FinishReason, HasContent: a.response.Content != nil,
		HasCalls: hasCalls(a.response), Usage: a.response.Usage, MaxOutputTokens: configOf(a.request).MaxOutputTokens,
	})
}

// searchInTurn waits for any other branch's search. If that has found something for this
// history too, it does not search, so that all the branches that waited can try it at once.
func (p prompt) searchOrShare(ctx context.Context, refused history.Repair, last modelCall) (outcome modelCall, searched bool) {
	m := p.turnRepairs()
	select {
	case m.searching <- struct{}{}:
		defer func() { <-m.searching }()
	case <-ctx.Done():
		return modelCall{err: context.Cause(ctx)}, true
	}
	repair := p.currentRepair()
	isNew := !reflect.DeepEqual(repair, refused)
	if isNew && !reflect.DeepEqual(p.view.Contents(repair), p.view.Contents(refused)) {
		return modelCall{}, false
	}
	return p.searchForRepair(ctx, repair, last), true
}

// search goes on from an attempt that was made with a repair, for as long as attempts are refused.
func (p prompt) searchForRepair(ctx context.Context, repair history.Repair, last modelCall) modelCall {
	search := history.NewSearch(p.view, repair, overheadOf(last.request))
	for {
		refusal := last.diagnose(p.view)
		if refusal.Cause == history.NotHistory {
			return last
		}
		step, ok := search.Next(refusal)
		if !ok {
			return last
		}
		if err := p.inv.attempt.stopReason(ctx); err != nil {
			return modelCall{err: err}
		}
		if step.Probe {
			probe := p.call(ctx, p.view.MessageAlone(), ignorePartial)
			if probe.err != nil {
				return probe
			}
			if probe.diagnose(p.view).Cause != history.NotHistory {
				return last
			}
		}
		last = p.send(ctx, p.view.Contents(step.Repair))
		taken := last.err == nil && last.diagnose(p.view).Cause == history.NotHistory
		if taken && !last.replaced {
			p.keepRepair(search)
			// The provider's words may quote the conversation, so they are not logged.
			p.inv.attempt.runner.logger().WarnContext(ctx, "the model refused a request, and took a plainer one",
				"app", p.inv.Session.App, "agent", p.agent.Name, "model", p.modelName(), "left_out", step.Name)
		}
	}
}

// modelName is empty for an agent that has no model, and answers from its callbacks alone.
func (p prompt) modelName() string {
	if p.agent.Model == nil {
		return ""
	}
	return p.agent.Model.Name()
}

func (p prompt) turnRepairs() *turnRepairs {
	r := p.inv.attempt
	key := repairKey{p.modelName(), branch.ToolScope(p.inv.branch)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.repairs[key] == nil {
		r.repairs[key] = &turnRepairs{searching: make(chan struct{}, 1)}
	}
	return r.repairs[key]
}

// repair returns the repair that is in force.
func (p prompt) currentRepair() history.Repair {
	found, forTurn := p.foundRepairs()
	return p.storedRepair().Merge(found).Merge(forTurn)
}

func (p prompt) storedRepair() history.Repair {
	return history.StoredRepair(p.inv.History(), p.modelName(), p.inv.branch)
}

func (p prompt) foundRepairs() (lasting, forTurn history.Repair) {
	m := p.turnRepairs()
	p.inv.attempt.mu.Lock()
	defer p.inv.attempt.mu.Unlock()
	return m.lasting, m.thisTurn
}

func (p prompt) keepRepair(search *history.Search) {
	repair := search.Accepted()
	m := p.turnRepairs()
	p.inv.attempt.mu.Lock()
	defer p.inv.attempt.mu.Unlock()
	// A search that began from a repair for this turn has that within its own.
	if search.Lasting() && m.thisTurn.IsZero() {
		m.lasting = m.lasting.Merge(repair)
	} else {
		m.thisTurn = m.thisTurn.Merge(repair)
	}
}

// noteRepair puts the repair in the reply's event, so that later turns are not refused again.
func (p prompt) noteRepair(reply *sessionstore.Event) {
	stored := p.storedRepair()
	found, _ := p.foundRepairs()
	note := history.Note(p.inv.History(), p.modelName(), stored, stored.Merge(found))
	if note != nil {
		reply.Metadata = map[string]json.RawMessage{history.NoteKey: note}
	}
}
