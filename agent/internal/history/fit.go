package history

import (
	"slices"

	"google.golang.org/genai"

	"github.com/hearth/hearth/internal/core/abridge"
	"github.com/hearth/hearth/sessionstore"
)

// withResultsCut cuts each result that is larger than the room, once, since fitting measures the history many times.
func (v View) withResultsCut(room int) View {
	maxBytes := max(room, minPartBytes)
	cut := func(events []*sessionstore.Event) []*sessionstore.Event {
		events = slices.Clone(events)
		for i, event := range events {
			events[i] = cutResults(event, maxBytes)
		}
		return events
	}
	v.earlier, v.since = cut(v.earlier), cut(v.since)
	v.message = cutResults(v.message, maxBytes)
	return v
}

func cutResults(event *sessionstore.Event, maxBytes int) *sessionstore.Event {
	if len(event.Results()) == 0 {
		return event
	}
	parts := slices.Clone(event.Content.Parts)
	for i, part := range parts {
		if part.FunctionResponse != nil {
			parts[i] = &genai.Part{FunctionResponse: abridge.Result(part.FunctionResponse, maxBytes)}
		}
	}
	cut := *event
	cut.Content = &genai.Content{Role: event.Content.Role, Parts: parts}
	return &cut
}

// reopen joins a turn that brings an approval or a result to the turn before it, so that the two are fitted as one, and the task is not dropped.
func (v View) joinPausedTurn(t renderOptions) (View, renderOptions) {
	paused := v.continuedTurn(v.earlier)
	if len(paused) == 0 {
		return v, t
	}
	if !startsAfresh(paused[0]) || t.repair.reductionOf(paused[0].Seq) == hidden {
		return v, t
	}
	v.earlier = v.earlier[:len(v.earlier)-len(paused)]
	v.since = slices.Concat(paused[1:], []*sessionstore.Event{v.message}, v.since)
	v.message, v.joined = paused[0], true
	t.earlier, t.repair = v.earlier, t.repair.with(noFiles, paused)
	return v, t
}

// fit gives up what matters least until the history is within its room:
// earlier files, the middle of long parts, older tool traffic, and last the oldest turns.
func (v View) fit(t renderOptions, room int) renderOptions {
	t.earlierReduction = noFiles
	uncut := size(v.render(t))
	if uncut <= room {
		return t
	}

	// The running turn comes first, but leaves the conversation up to a quarter of the room.
	alone := t
	alone.earlier, alone.summary = nil, ""
	conversation := uncut - size(v.render(alone))
	alone = v.fitTurn(alone, room-min(conversation, room/4))
	t.currentBytes, t.narrated, t.dropped = alone.currentBytes, alone.narrated, alone.dropped

	shortest := max(room/16, minPartBytes)
	t.earlierBytes = room
	for t.earlierBytes > shortest && size(v.render(t)) > room {
		t.earlierBytes = shorter(t.earlierBytes)
		// It stands for many turns, so it may be longer than a part of one.
		t.summaryBytes = max(t.earlierBytes, room/4)
	}
	return v.dropTurns(t, room)
}

// fitTurn fits the running turn. Rather than cut its parts to less than an eighth of the room, it tells
// the older steps as text, in which a call's arguments can be cut too, and then drops the oldest.
func (v View) fitTurn(t renderOptions, room int) renderOptions {
	over := func() bool { return size(v.render(t)) > room }
	older := max(len(v.since)-max(len(v.latestExchange()), 1), 0)

	t.currentBytes = max(room/8, minPartBytes)
	if over() {
		t.narrated = older
	}
	latestAlone := t
	latestAlone.dropped = older
	if over() && size(v.render(latestAlone)) > room {
		t.narrated = len(v.since)
	}
	for t.dropped < older && over() {
		t.dropped += max((older-t.dropped)/4, 1)
	}

	t.currentBytes = max(room, minPartBytes)
	for t.currentBytes > minPartBytes && over() {
		t.currentBytes = shorter(t.currentBytes)
	}
	return t
}

func shorter(bytes int) int { return max(bytes*3/4, minPartBytes) }

// dropTurns keeps the summary, if there is room for it, and then the latest turns that fit.
// From the first that does not, it keeps only what was said, since tool traffic is most of a long turn.
func (v View) dropTurns(t renderOptions, room int) renderOptions {
	all := t.earlier
	t.earlier = nil
	if size(v.render(t)) > room {
		t.summary = ""
	}
	room -= size(v.render(t))
	sizeOf := func(turn []*sessionstore.Event) int {
		script := transcript{agent: v.Agent}
		t.addEarlier(&script, turn)
		return size(script.contents)
	}
	talkOnly := false
	for _, turn := range slices.Backward(turnsOf(all)) {
		talkOnly = talkOnly || sizeOf(turn) > room
		if talkOnly {
			turn = slices.DeleteFunc(slices.Clone(turn), hasTraffic)
		}
		room -= sizeOf(turn)
		if room < 0 {
			break
		}
		t.earlier = slices.Concat(turn, t.earlier)
	}
	return t
}

func hasTraffic(event *sessionstore.Event) bool {
	return slices.ContainsFunc(event.Content.Parts, isTraffic)
}
