package history

import (
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// This file fits a history to a budget of bytes. It tightens the renderOptions
// a step at a time, and after each step renders the view again to measure it.

// withResultsCut cuts each result that is larger than the whole budget.
// Fitting renders the history many times, so this is done once beforehand.
func (v View) withResultsCut(budget int) View {
	maxBytes := max(budget, minPartBytes)
	v.earlier = cutResultsOfEach(v.earlier, maxBytes)
	v.later = cutResultsOfEach(v.later, maxBytes)
	v.message = cutResults(v.message, maxBytes)
	return v
}

func cutResultsOfEach(events []*sessionstore.Event, maxBytes int) []*sessionstore.Event {
	cut := slices.Clone(events)
	for i, event := range events {
		cut[i] = cutResults(event, maxBytes)
	}
	return cut
}

// cutResults returns the event with no result larger than maxBytes. It changes a copy, since the log shares the event.
func cutResults(event *sessionstore.Event, maxBytes int) *sessionstore.Event {
	if !hasResults(event) {
		return event
	}
	parts := slices.Clone(event.Content.Parts)
	for i, part := range parts {
		if part.FunctionResponse != nil {
			result := abridge.Result(part.FunctionResponse, maxBytes)
			parts[i] = &genai.Part{FunctionResponse: result}
		}
	}
	cut := *event
	cut.Content = &genai.Content{Role: event.Content.Role, Parts: parts}
	return &cut
}

// joinPausedTurn makes one turn of the running turn and the one before it, if the message brings
// an approval or a result. Otherwise fitting could drop the earlier turn, which states the task.
func (v View) joinPausedTurn(options renderOptions) (View, renderOptions) {
	paused := v.continuedTurn(v.earlier)
	if len(paused) == 0 {
		return v, options
	}
	task := paused[0]
	taskIsShown := startsAfresh(task) && options.repair.reductionOf(task.Seq) != hidden
	if !taskIsShown {
		return v, options
	}

	v.earlier = v.earlier[:len(v.earlier)-len(paused)]
	v.later = slices.Concat(paused[1:], []*sessionstore.Event{v.message}, v.later)
	v.message = task
	v.joined = true

	options.earlier = v.earlier
	options.repair = options.repair.with(noFiles, paused)
	return v, options
}

// fit returns options that keep the history within the budget. It gives up what matters least first:
// earlier files, then the middle of long parts, then older traffic, and last the oldest turns.
func (v View) fit(options renderOptions, budget int) renderOptions {
	options.earlierReduction = noFiles
	uncutSize := v.sizeWith(options)
	if uncutSize <= budget {
		return options
	}

	// Fit the running turn first, but hold back up to a quarter of the budget for what came before it.
	turnAlone := options
	turnAlone.earlier = nil
	turnAlone.summary = ""
	pastSize := uncutSize - v.sizeWith(turnAlone)
	heldBack := min(pastSize, budget/4)
	turnAlone = v.fitRunningTurn(turnAlone, budget-heldBack)
	options.currentBytes = turnAlone.currentBytes
	options.narrated = turnAlone.narrated
	options.dropped = turnAlone.dropped

	options = v.shortenEarlierParts(options, budget)
	return v.dropTurns(options, budget)
}

// sizeWith returns the size of the history that the options give.
func (v View) sizeWith(options renderOptions) int {
	layout := v.render(options)
	return size(layout.Contents)
}

// fitRunningTurn fits the running turn to the budget. It avoids cutting parts to less than an eighth of
// the budget: first it narrates the older events, which lets it cut a call's arguments too, and then it drops the oldest.
func (v View) fitRunningTurn(options renderOptions, budget int) renderOptions {
	tooLarge := func(options renderOptions) bool { return v.sizeWith(options) > budget }
	latestCount := max(len(v.latestExchange()), 1)
	olderCount := max(len(v.later)-latestCount, 0)

	// Choose what to narrate and what to drop, supposing that parts are cut to an eighth of the budget.
	options.currentBytes = max(budget/8, minPartBytes)
	if tooLarge(options) {
		options.narrated = olderCount
	}
	latestAlone := options
	latestAlone.dropped = olderCount
	if tooLarge(options) && tooLarge(latestAlone) {
		options.narrated = len(v.later)
	}
	for options.dropped < olderCount && tooLarge(options) {
		remaining := olderCount - options.dropped
		options.dropped += max(remaining/4, 1)
	}

	// Then cut the parts only as far as is needed.
	options.currentBytes = max(budget, minPartBytes)
	for options.currentBytes > minPartBytes && tooLarge(options) {
		options.currentBytes = shorter(options.currentBytes)
	}
	return options
}

// shortenEarlierParts cuts the parts of earlier turns until the history fits, or they are down to a sixteenth of the budget.
func (v View) shortenEarlierParts(options renderOptions, budget int) renderOptions {
	shortest := max(budget/16, minPartBytes)
	options.earlierBytes = budget
	for options.earlierBytes > shortest && v.sizeWith(options) > budget {
		options.earlierBytes = shorter(options.earlierBytes)
		// Let the summary be longer than any other part, because it stands for many turns.
		options.summaryBytes = max(options.earlierBytes, budget/4)
	}
	return options
}

// shorter returns the next bound to try for a part.
func shorter(bytes int) int { return max(bytes*3/4, minPartBytes) }

// dropTurns keeps the summary if it fits, and then the newest turns. Once a turn does not
// fit whole, it and all older turns lose their traffic, since that is most of a long turn.
func (v View) dropTurns(options renderOptions, budget int) renderOptions {
	turns := turnsOf(options.earlier)
	options.earlier = nil
	if v.sizeWith(options) > budget {
		options.summary = ""
	}

	room := budget - v.sizeWith(options)
	whole, bytesLeft := v.newestThatFit(turns, options, room)
	inSteps := !options.repair.fillsBudget

	// What little a full history has left differs in each turn, so older turns that filled it would come and go.
	isFull := len(whole) > fewTurns && bytesLeft < room/4
	if inSteps && isFull {
		bytesLeft = 0
	}
	older := withoutTraffic(turns[:len(turns)-len(whole)])
	older, _ = v.newestThatFit(older, options, bytesLeft)

	kept := slices.Concat(older, whole)
	if inSteps && len(kept) < len(turns) {
		kept = turnsOf(slices.Concat(kept...)) // A turn that had only traffic is empty by now.
		kept = kept[stepStart(kept, anyStep):]
	}
	options.earlier = slices.Concat(kept...)
	return options
}

// newestThatFit returns as many of the last turns as fit in some bytes, and the bytes that are then left.
func (v View) newestThatFit(turns [][]*sessionstore.Event, options renderOptions, bytes int) ([][]*sessionstore.Event, int) {
	for i, turn := range slices.Backward(turns) {
		turnBytes := v.sizeOfEarlierTurn(turn, options)
		if turnBytes > bytes {
			return turns[i+1:], bytes
		}
		bytes -= turnBytes
	}
	return turns, bytes
}

func withoutTraffic(turns [][]*sessionstore.Event) [][]*sessionstore.Event {
	var reduced [][]*sessionstore.Event
	for _, turn := range turns {
		reduced = append(reduced, slices.DeleteFunc(slices.Clone(turn), hasTraffic))
	}
	return reduced
}

func (v View) sizeOfEarlierTurn(turn []*sessionstore.Event, options renderOptions) int {
	script := &transcript{agent: v.Agent}
	options.addEarlier(script, turn)
	return size(script.contents)
}

func hasTraffic(event *sessionstore.Event) bool {
	return slices.ContainsFunc(event.Content.Parts, isTraffic)
}
