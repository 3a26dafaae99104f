package sessionstore

import (
	"cmp"
	"slices"

	"github.com/hearth/hearth/internal/core/abridge"
)

// This file reads a run's outcome from the events of its turn.

// These keep a run, and its delivery, within one record.
const (
	maxAnswerBytes = 256 << 10
	maxErrorBytes  = 4 << 10
)

// outcomeOf reads how a turn ended from its events, of which the first is its message.
func outcomeOf(events []*Event) (RunStatus, RunResult) {
	result := RunResult{InvocationID: events[0].InvocationID}
	cause := causeOfStop(events)
	switch {
	case cause == nil:
		result.Answer = fitAnswer(cmp.Or(lastAnswer(events), lastWord(events)))
		return RunSucceeded, result
	case cause.ErrorCode == CodeCancelled:
		return RunCancelled, result
	}
	// Give no earlier step's text as the answer. A reply that was cut off has its own.
	result.Answer = fitAnswer(cause.Text())
	result.ErrorCode = cause.ErrorCode
	result.Error = abridge.Text(cause.ErrorMessage, maxErrorBytes)
	return RunFailed, result
}

// causeOfStop returns the event that says why a turn ended early, or nil if it ran to its end.
func causeOfStop(events []*Event) *Event {
	isLast := true
	for _, event := range slices.Backward(events) {
		// Look past what may follow that event: the closing of calls, and changes of state.
		closesCalls := len(event.Results()) > 0 && !event.Actions.SkipSummarization
		saysNothing := event.Content == nil && event.ErrorCode == ""
		if closesCalls || saysNothing || event.InTool() {
			continue
		}
		wasResumed := event.Author == SystemAuthor && !isLast
		isLast = false
		if wasResumed {
			continue
		}
		if event.ErrorCode != "" {
			return event
		}
		// Parallel agents end in any order, and one with no answer stops the turn. So look at them all.
		if event.Branch == "" {
			return nil
		}
	}
	return nil
}

// lastAnswer returns the text of a turn's last answer, or "".
func lastAnswer(events []*Event) string {
	for _, event := range slices.Backward(events) {
		if event.Final() && !event.InTool() && event.Text() != "" {
			return event.Text()
		}
	}
	return ""
}

// lastWord returns the result of a tool that took the place of an answer, or "".
func lastWord(events []*Event) string {
	for _, event := range slices.Backward(events) {
		results := event.Results()
		if !event.Actions.SkipSummarization || event.InTool() || len(results) == 0 {
			continue
		}
		response := results[len(results)-1].Response
		if text, ok := response["result"].(string); ok && len(response) == 1 {
			return text
		}
		return abridge.JSON(response)
	}
	return ""
}

// fitAnswer cuts the middle out of a text that is over maxAnswerBytes, and more if its JSON would be mostly escapes.
func fitAnswer(text string) string {
	fitted := abridge.Text(text, maxAnswerBytes)
	for keep := maxAnswerBytes / 2; abridge.Size(fitted) > 2*maxAnswerBytes; keep /= 2 {
		fitted = abridge.Text(text, keep)
	}
	return fitted
}
