package simulation

import (
	"slices"
	"strings"

	"github.com/hearth/hearth/sessionstore"
)

// This file checks the turns that give way to a message with onBusy "interrupt".

// givesWay tells the notice of such a turn from that of one which had stopped midway. They share a code.
func givesWay(event *sessionstore.Event) bool {
	return event.ErrorCode == sessionstore.CodeInterrupted && strings.Contains(event.ErrorMessage, "newer message")
}

// labelOfResult returns the label of an event's first result, if that is a tool's own.
func labelOfResult(event *sessionstore.Event) string {
	if len(event.Results()) == 0 {
		return ""
	}
	return labelOf(event.Results()[0].Response)
}

// checkGivingWay wants another message to have asked for it, and each tool that the turn's last attempt ran to have its own result.
func (r *reader) checkGivingWay(notice *sessionstore.Event) {
	t := r.turn
	r.reach(turnGaveWay)
	at := r.storedAt[notice.Seq-1]
	asked := slices.ContainsFunc(r.requests, func(other *request) bool {
		return other.interrupts != "" && other.interrupts != t.label && other.session == r.key && other.from <= at
	})
	if !asked {
		r.t.Errorf("%s: %s gave way, and no other message had asked for that", oneAtATime, t.label)
	}

	if len(t.events) > 1 && labelOfResult(t.events[len(t.events)-2]) != "" {
		r.reach(resultKeptOnInterrupt)
	}

	// The result of a tool that an earlier attempt ran may have been lost with that attempt.
	last := r.storedBy[notice.Seq-1]
	for _, call := range t.lost {
		if slices.Contains(r.ranFor[call.label+notice.InvocationID], last) {
			r.t.Errorf("%s: %s gave way, and lost the result of %s", poisonsNothing, t.label, call.label)
		}
	}
}
