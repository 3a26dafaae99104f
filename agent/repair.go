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

// This file keeps a session usable when a provider refuses its history. A history.Repair says
// what to leave out of a request. Each request is sent with the repair that is known so far. If
// it is refused, plainer histories are tried, and the repair that works is noted on the reply for
// later turns. The history package chooses what to try, and this file makes the calls.

// turnRepairs holds the repairs that this turn has found for one model and one history. They may not be in the log yet.
type turnRepairs struct {
	// searching admits one search at a time, so that parallel agents which are all refused share its result.
	searching chan struct{}
	// lasting is kept for later turns too, and thisTurn is not. attempt.mu guards both.
	lasting, thisTurn history.Repair
}

// A repairKey names a model and a history. An agent that runs as a tool has a history of its own.
type repairKey struct{ model, toolScope string }

// The values of sendRepairing's callerRetries.
const (
	mayAskAgain = true
	lastAsk     = false
)

// sendRepairing sends the prompt. If the history may be why it is refused, it sends ever plainer forms of the history.
// callerRetries says that the caller will ask again after an empty or malformed reply, so that such a reply needs no repair yet.
func (p prompt) sendRepairing(ctx context.Context, callerRetries bool) modelCall {
	for {
		repair := p.currentRepair()
		last := p.send(ctx, p.view.LayOut(repair))
		if !p.needsRepair(last, callerRetries) {
			return last
		}
		outcome, sendAgain := p.searchOrShare(ctx, repair, last)
		if !sendAgain {
			return outcome
		}
	}
}

// needsRepair reports whether a call's failure should start a search for a repair.
func (p prompt) needsRepair(last modelCall, callerRetries bool) bool {
	cause := last.diagnose(p.view).Cause
	if cause == history.NotHistory {
		return false
	}
	unusableReply := cause == history.Recurring && last.err == nil
	if !unusableReply {
		return true
	}
	_, worthRetrying := p.retryHint(last)
	leftToCaller := callerRetries && worthRetrying
	return !leftToCaller && !p.mayBeSilent(last.response)
}

// diagnose says whether the history may be why a call gave no answer. The zero Refusal says that it is not.
func (c modelCall) diagnose(view history.View) history.Refusal {
	if c.replaced || c.request == nil {
		return history.Refusal{}
	}
	if failure, ok := errors.AsType[*ModelError](c.err); ok {
		return view.Diagnose(failure.Status, failure.wording())
	}
	if c.err != nil {
		return history.Refusal{}
	}
	return view.DiagnoseReply(history.Reply{
		Code:            c.response.ErrorCode,
		Finish:          c.response.FinishReason,
		HasContent:      c.response.Content != nil,
		HasCalls:        hasCalls(c.response),
		Usage:           c.response.Usage,
		MaxOutputTokens: configOf(c.request).MaxOutputTokens,
	})
}

// searchOrShare waits for any other branch's search, and then searches for a repair. If the other branch has
// found a repair that changes this history too, it returns sendAgain instead. All the branches that
// waited can then try that repair at once.
func (p prompt) searchOrShare(ctx context.Context, refused history.Repair, last modelCall) (outcome modelCall, sendAgain bool) {
	repairs := p.turnRepairs()
	select {
	case repairs.searching <- struct{}{}:
		defer func() { <-repairs.searching }()
	case <-ctx.Done():
		return modelCall{err: context.Cause(ctx)}, false
	}
	repair := p.currentRepair()
	isNew := !reflect.DeepEqual(repair, refused)
	if isNew && !reflect.DeepEqual(p.view.Contents(repair), p.view.Contents(refused)) {
		return modelCall{}, true
	}
	return p.searchForRepair(ctx, repair, last), false
}

// searchForRepair starts from a call that was refused with the given repair. It sends one step of a
// history.Search after another, until a step is accepted or none is left, and returns the last call.
func (p prompt) searchForRepair(ctx context.Context, repair history.Repair, last modelCall) modelCall {
	attempt := p.inv.attempt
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
		if err := attempt.stopReason(ctx); err != nil {
			return modelCall{err: err}
		}

		if step.Probe {
			// If the message is refused even with no history, no repair can help.
			probe := p.call(ctx, p.view.MessageAlone(), ignorePartial)
			if probe.err != nil {
				return probe
			}
			if probe.diagnose(p.view).Cause != history.NotHistory {
				return last
			}
		}

		last = p.send(ctx, p.view.LayOut(step.Repair))
		accepted := last.err == nil && last.diagnose(p.view).Cause == history.NotHistory
		if accepted && !last.replaced {
			p.keepRepair(search)
			// Do not log the provider's message, which may quote the conversation.
			attempt.runner.logger().WarnContext(ctx, "the model refused a request, and took a plainer one",
				"app", p.inv.Session.App, "agent", p.agent.Name, "model", p.modelName(), "left_out", step.Name)
		}
	}
}

// modelName returns the name of the agent's model. It is empty if the agent has none, and answers from its callbacks alone.
func (p prompt) modelName() string {
	if p.agent.Model == nil {
		return ""
	}
	return p.agent.Model.Name()
}

// turnRepairs returns the attempt's entry for this prompt's model and history, and makes it on first use.
func (p prompt) turnRepairs() *turnRepairs {
	attempt := p.inv.attempt
	key := repairKey{model: p.modelName(), toolScope: branch.ToolScope(p.inv.branch)}
	attempt.mu.Lock()
	defer attempt.mu.Unlock()
	if attempt.repairs[key] == nil {
		attempt.repairs[key] = &turnRepairs{searching: make(chan struct{}, 1)}
	}
	return attempt.repairs[key]
}

// currentRepair returns all that is left out of requests: what the log notes, and what this turn has found.
func (p prompt) currentRepair() history.Repair {
	lasting, thisTurn := p.foundRepairs()
	return p.storedRepair().Merge(lasting).Merge(thisTurn)
}

func (p prompt) storedRepair() history.Repair {
	return history.StoredRepair(p.inv.History(), p.modelName(), p.inv.branch)
}

func (p prompt) foundRepairs() (lasting, thisTurn history.Repair) {
	repairs := p.turnRepairs()
	p.inv.attempt.mu.Lock()
	defer p.inv.attempt.mu.Unlock()
	return repairs.lasting, repairs.thisTurn
}

// keepRepair remembers what a successful search has found.
func (p prompt) keepRepair(search *history.Search) {
	repair := search.Accepted()
	repairs := p.turnRepairs()
	p.inv.attempt.mu.Lock()
	defer p.inv.attempt.mu.Unlock()
	// A search's repair includes the one that it began with. If a part of that was for this turn only, so is the whole.
	if search.Lasting() && repairs.thisTurn.IsZero() {
		repairs.lasting = repairs.lasting.Merge(repair)
	} else {
		repairs.thisTurn = repairs.thisTurn.Merge(repair)
	}
}

// noteRepair puts the lasting repair in the reply's event, so that later turns are not refused again.
func (p prompt) noteRepair(reply *sessionstore.Event) {
	stored := p.storedRepair()
	lasting, _ := p.foundRepairs()
	note := history.Note(p.inv.History(), p.modelName(), stored, stored.Merge(lasting))
	if note != nil {
		reply.Metadata = map[string]json.RawMessage{history.NoteKey: note}
	}
}
